"""What the Data page asks the user."""

from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QCompleter, QFileDialog, QLineEdit, QSpinBox, QWidget

from lenscast import storage
from lenscast.datasets.splits import table_columns
from lenscast.project import Project
from lenscast_ui.widgets import Button, Dialog, Select, Text, column, form, row

_GROUPS = {
    None: "Duplicates only",
    r"^.*/": "Files in the same folder",
    r"([^/]+)[-_][^/]*$": "Names alike up to the last _ or -",
}
_OTHER = "\0"

_KEYS = {
    "Everywhere": {
        "1 to 9, 0": "Give a class",
        "L": "Give a class by name",
        "T, V, Shift+T": "Move to train, validation, test",
        "X": "Exclude, or include again",
        "H": "Hide or show the labels",
        "F2": "Type the text",
        "Ctrl+Z, Ctrl+Shift+Z": "Undo, redo",
        "Ctrl+F": "Search",
    },
    "Grid": {"Shift, Ctrl, Ctrl+A": "Select several", "Enter": "Open"},
    "Single view": {
        "A, D": "Previous, next image",
        "S, B, P, M, E": "Select, box, polygon, brush, eraser",
        "[ and ]": "Brush size",
        "N, Insert, Delete": "Next object, new box, remove",
        "Arrows, Shift+arrows": "Move, resize the selected objects",
        "Wheel, +, -, F": "Zoom, fit; the right button pans",
        "Esc": "Back to the grid",
    },
}


def ask_class(parent: QWidget, heading: str, text: str, project: Project, name: str = "", answer: str = "OK") -> str:
    """A class's name, old or new; '' is a cancel."""
    field = QLineEdit(name, accessibleName="Class", maxLength=200)
    field.selectAll()
    completer = QCompleter(project.classes, field)
    completer.setCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
    completer.setFilterMode(Qt.MatchFlag.MatchContains)
    field.setCompleter(completer)
    dialog = Dialog(parent, heading, text, field, answers=(answer,))
    field.setFocus()
    return field.text().strip() if dialog.ask() else ""


def ask_split(parent: QWidget, project: Project) -> dict[str, Any] | None:
    """The arguments of `edits.split_again`."""
    now = project.config.datasets
    val = QSpinBox(minimum=1, maximum=90, suffix="%", value=round(now.val_fraction * 100))
    test = QSpinBox(minimum=0, maximum=90, suffix="%", value=round(now.test_fraction * 100))
    seed = QSpinBox(maximum=2**31 - 1, value=min(now.split_seed, 2**31 - 1))
    columns = table_columns(project.index.db)
    groups = {None: _GROUPS[None]} | {name: f"Rows with the same {name}" for name in columns} if columns else _GROUPS
    group = Select({**groups, _OTHER: "Paths with the same match of a pattern"})
    group.set_value(now.group if now.group in groups else _OTHER)
    pattern = QLineEdit(now.group or "", placeholderText=r"A regular expression, such as patient\d+")
    everything = QCheckBox("Also move samples that the source or I placed")
    fields = form(("Validation", val), ("Test", test), ("Seed", seed), ("Keep together", group), ("Pattern", pattern))
    text = "Each class is divided in these shares. Duplicates always stay on one side, and so can a group, such as "
    dialog = Dialog(parent, "Split again", text + "one patient or one video.", fields, everything, answers=("Split",))
    group.currentIndexChanged.connect(lambda: fields.setRowVisible(pattern, group.value() == _OTHER))
    fields.setRowVisible(pattern, group.value() == _OTHER)
    if not dialog.ask():
        return None
    return {
        "everything": everything.isChecked(),
        "val_fraction": val.value() / 100,
        "test_fraction": test.value() / 100,
        "split_seed": seed.value(),
        "group": (pattern.text() or None) if group.value() == _OTHER else group.value(),
    }


def ask_destination(parent: QWidget, project: Project, formats: dict[str, str]) -> tuple[Path, str] | None:
    """The folder and the format in which to write the project's data."""
    choice, folder = Select(formats), QLineEdit(accessibleName="Folder")

    def suggest(within: Path) -> None:
        folder.setText(str(storage.unused(within / f"{project.name}-{choice.value()}")))

    def browse() -> None:
        if within := QFileDialog.getExistingDirectory(dialog, "Write the data into"):
            suggest(Path(within))

    suggest(project.folder.parent)
    choice.chosen.connect(lambda: folder.isModified() or suggest(Path(folder.text()).parent))
    fields = form(("Format", choice), ("New folder", row((folder, 1), Button("Choose…", on_click=browse))))
    text = "A copy with your labels and splits, and without the excluded samples. The source files stay as they are."
    dialog = Dialog(parent, "Write the data in another format", text, fields, answers=("Write",))
    dialog.setMinimumWidth(560)
    if dialog.ask() and folder.text().strip():
        return project.folder.parent / Path(folder.text().strip()).expanduser(), choice.value()
    return None


def show_keys(parent: QWidget) -> None:
    parts = {}
    for place, keys in _KEYS.items():
        lines = form(*((key, Text(meaning)) for key, meaning in keys.items()))
        parts[place] = column(Text(place, "strong"), lines, None)
    layout = row(column(parts["Everywhere"], 8, parts["Grid"]), parts["Single view"], gap=36)
    Dialog(parent, "Keys", "", layout, answers=(), cancel="Close").ask()
