"""Asks before a project's own Python runs."""

from PySide6.QtWidgets import QWidget

from lenscast import trust
from lenscast.project import Project
from lenscast_ui.widgets import STRETCH, Button, Dialog, row, show_in_folder


def may_run_code(parent: QWidget, project: Project) -> bool:
    """True if the project has no code of its own, or the user trusts it."""
    files = trust.code_files(project)
    if not files or trust.is_trusted(project):
        return True
    names = " and ".join(path.relative_to(project.folder).as_posix() for path in files)
    text = (
        f"{project.name} has Python code of its own ({names}), which can do anything that you can do on this "
        "computer. Trust it only if you wrote it, have read it, or trust its author. "
        "You can browse the data either way."
    )
    look = Button("Show the files", "folder", on_click=lambda: show_in_folder(project.folder))
    dialog = Dialog(parent, "Run this project's code?", text, row(look, STRETCH), answers=("Trust",), cancel="Not now")
    dialog.buttons["Not now"].setFocus()  # a stray Enter must not grant it
    if dialog.ask():
        trust.trust(project)
    return trust.is_trusted(project)
