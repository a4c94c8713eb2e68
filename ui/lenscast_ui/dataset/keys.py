"""The list of the Data page's keys."""

from PySide6.QtWidgets import QWidget

from lenscast_ui.widgets import STRETCH, Dialog, Text, column, form, row

_CLASSES = ("classify", "detect", "segment")
_DRAWN = ("detect", "segment", "text-detect")
_BOXES = ("detect", "text-detect")
_IMAGES = ("classify", "text-recognize", *_DRAWN)
_ALL = (*_IMAGES, "regress")
_KEYS = {  # each with the tasks that have it
    "Browsing and labelling": [
        ("Shift or Ctrl, and a click", "Select several", _ALL),
        ("Ctrl+A", "Select all", _ALL),
        ("Enter", "Open the image", _IMAGES),
        ("1 to 9, 0", "Give the class with that key", _CLASSES),
        ("L", "Give a class by name", _CLASSES),
        ("F2", "Type the text", ("text-detect", "text-recognize")),
        ("T, V, Shift+T", "Move to train, validation, test", _ALL),
        ("X", "Exclude, or include again", _ALL),
        ("H", "Hide or show the labels", _DRAWN),
        ("Ctrl+Z, Ctrl+Shift+Z", "Undo, redo", _ALL),
        ("Ctrl+F", "Search", _ALL),
    ],
    "An open image": [
        ("A, D", "Previous, next image", _IMAGES),
        ("Wheel, +, -, F", "Zoom, fit", _IMAGES),
        ("Right button", "Pan", _IMAGES),
        ("S, B, P", "Select, box, polygon", _BOXES),
        ("K", "Place landmarks", ("detect",)),
        ("M, E, P, S", "Brush, eraser, polygon, select", ("segment",)),
        ("[ and ]", "Smaller, larger brush", ("segment",)),
        ("N", "Select the next object", _DRAWN),
        ("Insert", "Add a box", _BOXES),
        ("Delete", "Remove the selected objects", _DRAWN),
        ("Arrows, Shift+arrows", "Move, resize them", _DRAWN),
        ("Space, arrows, Space", "Show a pointer, move it, click", _DRAWN),
        ("Esc", "Back to the grid", _IMAGES),
    ],
}


def show_keys(parent: QWidget, task: str) -> None:
    parts = []
    for place, keys in _KEYS.items():
        if lines := [(key, Text(meaning)) for key, meaning, tasks in keys if task in tasks]:
            parts.append(column(Text(place, "strong"), form(*lines), STRETCH))
    Dialog(parent, "Keys", "", 4, row(*parts, gap=40), answers=(), cancel="Close").ask()
