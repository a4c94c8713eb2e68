"""Asks before a project's or a pipeline's own Python runs."""

from pathlib import Path

from PySide6.QtWidgets import QWidget

from lenscast.project import Project, trust
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.dialogs import Dialog, show_in_folder
from lenscast_ui.widgets.layout import STRETCH, row

_WARNING = (
    "which can do anything that you can do on this computer. "
    "Trust it only if you wrote it, have read it, or trust its author."
)


def may_run_code(parent: QWidget, project: Project) -> bool:
    """True if the project has no code of its own, or the user trusts it."""
    files = trust.code_files(project)
    if not files or trust.is_trusted(project):
        return True
    names = " and ".join(path.relative_to(project.folder).as_posix() for path in files)
    text = f"{project.name} has Python code of its own ({names}), {_WARNING} You can browse the data either way."
    if _confirm(parent, "Run this project's code?", text, project.folder):
        trust.trust(project)
    return trust.is_trusted(project)


def may_run_files(parent: QWidget, files: list[Path]) -> bool:
    """True if the user trusts each of a pipeline's code files as it now is."""
    untrusted = [path for path in files if not trust.is_script_trusted(path)]
    text = f"This pipeline has Python code of its own ({' and '.join(map(str, untrusted))}), {_WARNING}"
    if untrusted and not _confirm(parent, "Run this pipeline's code?", text, untrusted[0]):
        return False
    for path in untrusted:
        trust.trust_script(path)
    return True


def _confirm(parent: QWidget, heading: str, text: str, path: Path) -> bool:
    show = Button("Show the files", "folder", on_click=lambda: show_in_folder(path))
    dialog = Dialog(parent, heading, text, row(show, STRETCH), answers=("Trust",), cancel="Not now")
    dialog.buttons["Not now"].setFocus()  # a stray Enter must not grant it
    return bool(dialog.ask())
