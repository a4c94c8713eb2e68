"""The Data page's dialogs."""

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCompleter, QFileDialog, QLineEdit, QWidget

from lenscast.core import storage
from lenscast.project import Project
from lenscast_ui.dataset.importing.formats import format_title
from lenscast_ui.rail import task_title
from lenscast_ui.widgets.buttons import Button, Select
from lenscast_ui.widgets.dialogs import Dialog
from lenscast_ui.widgets.layout import form, row


def ask_class(parent: QWidget, heading: str, text: str, project: Project, name: str = "", answer: str = "OK") -> str:
    """Ask for an existing or a new class name. Return '' if the user cancels."""
    field = QLineEdit(name, maxLength=200)
    field.setAccessibleName("Class")
    field.selectAll()
    completer = QCompleter(project.classes, field)
    completer.setCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
    completer.setFilterMode(Qt.MatchFlag.MatchContains)
    field.setCompleter(completer)
    dialog = Dialog(parent, heading, text, field, answers=(answer,))
    field.setFocus()
    return field.text().strip() if dialog.ask() else ""


def ask_destination(parent: QWidget, project: Project, formats: dict[str, str]) -> tuple[Path, str] | None:
    """Ask for the folder and the format in which to export the project's data."""
    choice, folder = Select(formats), QLineEdit()
    folder.setAccessibleName("Folder")

    def suggest(within: Path) -> None:
        folder.setText(str(storage.unused_path(within / f"{project.name}-{choice.value()}")))

    def browse() -> None:
        if within := QFileDialog.getExistingDirectory(dialog, "Export the data into"):
            suggest(Path(within))

    suggest(project.folder.parent)
    choice.chosen.connect(lambda: None if folder.isModified() else suggest(Path(folder.text()).parent))
    fields = form(("Format", choice), ("New folder", row((folder, 1), Button("Choose…", on_click=browse))))
    text = "A copy with your labels and splits, and without the excluded samples. The source files stay as they are."
    dialog = Dialog(parent, "Export the data", text, fields, answers=("Export",))
    dialog.setMinimumWidth(560)
    if dialog.ask() and folder.text().strip():
        return project.folder.parent / Path(folder.text().strip()).expanduser(), choice.value()
    return None


def ask_format(
    parent: QWidget, origin: str, alternatives: list[tuple[str, str]], current: tuple[str, str]
) -> dict[str, str]:
    """Ask for one of the (format, task) pairs in `alternatives`. Return the import options, or {} for no change."""
    titles = {(format, task): f"{task_title(task)}: {format_title(format)}" for format, task in alternatives}
    choice = Select(titles)
    choice.set_value(current)
    text = f"“{Path(origin).name}” can be imported in these ways. Choosing another one imports it again."
    dialog = Dialog(parent, "Task and format", text, form(("Import as", choice)), answers=("Import",))
    if not dialog.ask() or choice.value() in (current, None):
        return {}
    return dict(zip(("format", "task"), choice.value(), strict=True))
