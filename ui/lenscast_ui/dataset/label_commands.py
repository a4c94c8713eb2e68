"""The commands that act on the selected samples in the grid, the table and the image editor."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QMenu, QWidget

from lenscast.datasets import edits
from lenscast.datasets.queries import Counts, Ids
from lenscast.project import Project
from lenscast_ui.dataset.browse.choice_list import ChoiceItem
from lenscast_ui.dataset.dialogs import ask_class
from lenscast_ui.dataset.edit_queue import EditQueue
from lenscast_ui.dataset.label_editing import label_editing
from lenscast_ui.theme import theme

NO_LABELS, NOT_LABELLED = "None of them", "Not labelled"  # the empty set of labels, and no set
SPLIT_NAMES = {"train": "Train", "val": "Validation", "test": "Test"}
_SPLIT_KEYS = {"train": "T", "val": "V", "test": "Shift+T"}
_CLASS_KEYS = "1234567890"
_MAX_MENU_CLASSES = 20  # classes
_MAX_COMPARED = 2000  # selected images whose labels the menu ticks


def class_keys(project: Project) -> dict[str, str]:
    """Map each number key to a class. A class that is named by a digit gets that key."""
    if not label_editing(project).classes:
        return {}
    background = project.background_class
    keys = {key: key for key in _CLASS_KEYS if key in project.classes and key != background}
    names = (name for name in project.classes if name != background and name not in keys)
    return keys | dict(zip([key for key in _CLASS_KEYS if key not in keys], names, strict=False))


def class_choices(project: Project, counts: Counts | None = None) -> list[ChoiceItem]:
    keys = {name: key for key, name in class_keys(project).items()}
    return [
        ChoiceItem(
            name,
            name,
            f"{counts.classes[name].total():,}" if counts and name in counts.classes else "",
            theme.class_colour(number),
            keys.get(name, ""),
        )
        for number, name in enumerate(project.classes)
        if name != project.background_class
    ]


class LabelCommands(QObject):
    """`selected` returns the selected samples, and `assign` assigns a class to the owner's selection."""

    def __init__(
        self, owner: QWidget, editor: EditQueue, selected: Callable[[], Ids], assign: Callable[[str], None]
    ) -> None:
        super().__init__(owner)
        self._owner, self._editor, self._selected, self._assign = owner, editor, selected, assign
        self.project = editor.project
        self.min_score: Callable[[], float | None] = lambda: None  # of the proposals on show, which a toggle corrects
        self.class_menu, self.split_menu = QMenu("Class", owner), QMenu("Move to", owner)
        self.class_menu.aboutToShow.connect(self._fill_class_menu)
        for split, name in SPLIT_NAMES.items():
            self.split_menu.addAction(f"{name}\t{_SPLIT_KEYS[split]}", partial(self.move, split))

    def handle_key(self, event: QKeyEvent) -> bool:
        """Run the command for a key, and return whether there was one."""
        modifiers = Qt.KeyboardModifier
        if event.modifiers() & (modifiers.ControlModifier | modifiers.AltModifier | modifiers.MetaModifier):
            return False
        if name := class_keys(self.project).get(event.text()):
            self._assign(name)
        elif event.key() == Qt.Key.Key_L and label_editing(self.project).classes:
            self.choose_class()
        elif event.key() == Qt.Key.Key_E and label_editing(self.project).toggles:
            self.set_no_labels()
        elif event.key() == Qt.Key.Key_T:
            self.move("test" if event.modifiers() & modifiers.ShiftModifier else "train")
        elif event.key() == Qt.Key.Key_V:
            self.move("val")
        elif event.key() == Qt.Key.Key_X:
            self.toggle_excluded()
        else:
            return False
        return True

    def choose_class(self) -> None:
        if name := ask_class(self._owner, "Choose a class", "Type the name of a class, or a new name.", self.project):
            self._assign(name)

    def toggle(self, name: str) -> None:
        self.apply(edits.toggle_label, name, self.min_score())

    def set_no_labels(self) -> None:
        self.apply(edits.set_labels, [])

    def move(self, split: str) -> None:
        self.apply(edits.move_to_split, split)

    def toggle_excluded(self) -> None:
        if first := self.project.index.get(self._selected()[:1]):
            self.apply(edits.include if first[0].excluded else edits.exclude)

    def apply(self, edit: Callable[..., object], *args: object) -> None:
        if len(ids := self._selected()):
            self._editor.apply(edit, ids, *args)

    def _fill_class_menu(self) -> None:
        editing = label_editing(self.project)
        self.class_menu.clear()
        records = self.project.index.get(self._selected()[:_MAX_COMPARED]) if editing.toggles else []
        for choice in class_choices(self.project)[:_MAX_MENU_CLASSES]:
            action = self.class_menu.addAction(
                f"{choice.text.replace('&', '&&')}\t{choice.key}", partial(self._assign, choice.value)
            )
            action.setCheckable(editing.toggles)
            action.setChecked(bool(records) and all(choice.value in record.image_classes for record in records))
        self.class_menu.addSeparator()
        self.class_menu.addAction("Another class…\tL", self.choose_class)
        if editing.toggles:
            self.class_menu.addAction(f"{NO_LABELS}\tE", self.set_no_labels)
            self.class_menu.addAction(NOT_LABELLED, partial(self.apply, edits.set_labels, None))
        elif editing.classes == "sample":
            self.class_menu.addAction("No class", partial(self.apply, edits.set_label, None))
        elif editing.draws_objects:
            self.class_menu.addAction("No objects", partial(self.apply, edits.set_shapes, [], "Mark as empty"))
