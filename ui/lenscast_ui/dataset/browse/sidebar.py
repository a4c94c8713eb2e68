"""The filters beside the grid, with their counts, and the commands on classes."""

from dataclasses import replace

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QMenu

from lenscast.datasets import edits
from lenscast.datasets.queries import Counts
from lenscast_ui.dataset.browse.choice_list import ROW, ChoiceItem, ChoiceList
from lenscast_ui.dataset.browse.split_dialog import SplitDialog
from lenscast_ui.dataset.dialogs import ask_class
from lenscast_ui.dataset.edit_queue import EditQueue
from lenscast_ui.dataset.label_commands import NO_LABELS, NOT_LABELLED, SPLIT_NAMES, class_choices
from lenscast_ui.dataset.label_editing import label_editing, sample_noun
from lenscast_ui.jobs import in_thread
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.dialogs import ask
from lenscast_ui.widgets.layout import STRETCH, boxed, column, row
from lenscast_ui.widgets.panels import Card
from lenscast_ui.widgets.text import Text

_STATES = {
    "unlabelled": "No label",
    "proposed": "Proposals",
    "mislabelled": "Probably mislabelled",
    "missed": "Missed objects",
    "empty": "No objects",
    "duplicates": "Duplicates",
    "edited": "Edited",
    "excluded": "Excluded",
}
_STATES_OF_SETS = {"unlabelled": NOT_LABELLED, "empty": NO_LABELS}


class Sidebar(Card):
    changed = Signal()

    def __init__(self, editor: EditQueue) -> None:
        super().__init__(gap=2, margin=8)
        self._editor, self.project = editor, editor.project
        self._counts = Counts()
        self._class_counts: dict[str | None, int] | None = None
        self.states = ChoiceList("Show")
        self.splits = ChoiceList("Splits", optional=True)
        self.classes = ChoiceList("Classes", optional=True)
        self.split_button = Button("", "sliders", "quiet", self.split_again, tip="Split again…")
        self.add_button = Button("", "plus", "quiet", self.add_class, tip="Add a class…")
        self.more_button = Button("", "more", "quiet", self._open_menu, tip="Rename, merge or remove the chosen class")
        self.menu = QMenu(self)
        self.menu.addAction("Rename…\tF2", self.rename_class)
        self.menu.addAction("Merge into…", self.merge_class)
        self.menu.addAction("Remove", lambda: editor.apply(edits.remove_class, self.classes.value()))
        self._heading = Text("Classes", "caption")
        heading = row(8, self._heading, STRETCH, self.more_button, self.add_button, gap=0)
        self._no_classes = Text("None yet. Each class that you add gets a key to label with.", "muted", wrap=True)
        self._no_classes.setContentsMargins(8, 0, 8, 0)
        self._class_part = boxed(column(heading, self._no_classes, (self.classes, 1), gap=2))
        self.body.addWidget(self.states)
        self.body.addSpacing(6)
        self.body.addLayout(row(8, Text("Splits", "caption"), STRETCH, self.split_button, gap=0))
        self.body.addWidget(self.splits)
        self.body.addSpacing(6)
        self.body.addWidget(self._class_part, 1000)
        self.body.addStretch(1)
        self.setFixedWidth(216)
        for choices in (self.states, self.splits, self.classes):
            choices.picked.connect(self.changed)
        self.classes.menu_requested.connect(self.menu.popup)
        self.classes.selection_changed.connect(lambda: self.more_button.setEnabled(bool(self.classes.values())))
        self.show_counts(Counts())

    def show_counts(self, counts: Counts, state: str = "") -> None:
        """With `state`, choose that filter."""
        self._counts, state, label = counts, state or self.states.value() or "in use", self.classes.value()
        names = {"in use": f"All {sample_noun(self.project)}s"}
        names |= {name: text for name, text in _STATES.items() if counts.states[name] or name == state}
        if label_editing(self.project).toggles:
            names = {name: _STATES_OF_SETS.get(name, text) for name, text in names.items()}
        self.states.set_choices(
            [ChoiceItem(name, text, f"{counts.states[name]:,}") for name, text in names.items()], state
        )
        splits = [ChoiceItem(split, name, f"{counts.splits[split]:,}") for split, name in SPLIT_NAMES.items()]
        self.splits.set_choices(splits, self.splits.value())
        for choices in (self.states, self.splits):
            choices.setFixedHeight(ROW * choices.count())
        self.show_class_counts(self._class_counts)
        self._no_classes.setVisible(not self.classes.count())
        self._class_part.setVisible(bool(label_editing(self.project).classes))
        if label != self.classes.value():  # it was renamed, merged or removed
            self.changed.emit()

    def show_class_counts(self, counts: dict[str | None, int] | None) -> None:
        """Show other counts than those of the labels, or with None those again."""
        self._class_counts, choices = counts, class_choices(self.project, self._counts)
        self._heading.setText("Classes" if counts is None else "Proposed as")
        if counts is not None:
            choices = [replace(choice, figure=f"{counts.get(choice.value, 0):,}") for choice in choices]
        self.classes.set_choices(choices, self.classes.value())

    def reset(self) -> None:
        self.states.set_values("in use")
        self.splits.set_values()
        self.classes.set_values()

    def split_again(self) -> None:
        self.split_button.setEnabled(False)
        job = in_thread(self, self.project.index.splits.fixed_count).then(self._ask_split, self._editor.failed.emit)
        job.ended.connect(lambda: self.split_button.setEnabled(True))

    def add_class(self) -> None:
        if name := ask_class(self, "Add a class", "", self.project, answer="Add"):
            self._editor.apply(edits.add_class, name)

    def rename_class(self) -> None:
        old = self.classes.value()
        new = ask_class(self, f"Rename {old}", "", self.project, old, "Rename")
        taken = new != old and new in self.project.classes
        if new and (not taken or ask(self, f"There is a class named {new}", f"Merge {old} into it?", "Merge")):
            self._editor.apply(edits.rename_class, old, new)

    def merge_class(self) -> None:
        old = self.classes.value()
        if new := ask_class(self, f"Merge {old} into", "Its samples take this class.", self.project, answer="Merge"):
            self._editor.apply(edits.rename_class, old, new)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_F2 and self.classes.values():
            self.rename_class()
        else:
            super().keyPressEvent(event)

    def _ask_split(self, numbers: tuple[int, int]) -> None:
        dialog = SplitDialog(self, self.project, *numbers)
        if dialog.ask():
            self._editor.apply(edits.split_again, **dialog.settings())

    def _open_menu(self) -> None:
        self.menu.popup(self.more_button.mapToGlobal(QPoint(0, self.more_button.height())))
