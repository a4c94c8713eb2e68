"""The wizard's second page: targets, precision and place."""

from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QButtonGroup, QFileDialog

from lenscast.cast.targets import TARGETS
from lenscast_ui.widgets import STRETCH, Button, Card, Line, Text, Tile, row

DEFAULT_TARGET = "onnx"
PRECISIONS = {
    "fp32": "The same answers as the checkpoint",
    "fp16": "Half the size; made for GPUs",
    "int8": "A quarter of the size; may lose accuracy",
}
_IN_PROJECT = "The project's exports folder"


class Options(Card):
    changed = Signal()

    def __init__(self) -> None:
        self.targets = {name: Tile(TARGETS[name].title, TARGETS[name].description, height=56) for name in TARGETS}
        self.precisions = {name: Tile(name.upper(), note, height=56) for name, note in PRECISIONS.items()}
        self.out: Path | None = None
        self._place, self._limits = Line(_IN_PROJECT, "muted"), Text("", "caption")
        self._home_button = Button("Use the project's", kind="quiet", on_click=lambda: self.set_out(None))
        super().__init__(
            Text("Where will the model run?", "heading"),
            *self.targets.values(),
            10,
            row(Text("Precision", "heading"), STRETCH, self._limits),
            row(*((tile, 1) for tile in self.precisions.values())),
            10,
            Text("Save in", "heading"),
            row((self._place, 1), self._home_button, Button("Choose a folder", "folder", on_click=self._choose_out)),
            gap=8,
            margin=20,
        )
        self._group = QButtonGroup(self)
        for tile in self.precisions.values():
            self._group.addButton(tile)
        self.targets[DEFAULT_TARGET].setChecked(True)
        self.precisions["fp32"].setChecked(True)
        for tile in self.targets.values():
            tile.toggled.connect(self._limit)
        self._home_button.hide()

    def chosen_targets(self) -> list[str]:
        return [name for name, tile in self.targets.items() if tile.isChecked()]

    def precision(self) -> str:
        return next(name for name, tile in self.precisions.items() if tile.isChecked())

    def set_out(self, folder: Path | None) -> None:
        self.out = folder
        self._place.setText(str(folder or _IN_PROJECT))
        self._home_button.setVisible(folder is not None)

    def _choose_out(self) -> None:
        if chosen := QFileDialog.getExistingDirectory(self, "Choose where the export goes"):
            self.set_out(Path(chosen))

    def _limit(self) -> None:
        chosen = [TARGETS[name] for name in self.chosen_targets()]
        for name, tile in self.precisions.items():
            tile.setEnabled(all(name in target.precisions for target in chosen))
        if not self.precisions[self.precision()].isEnabled():
            self.precisions["fp32"].setChecked(True)
        narrow = [target for target in chosen if len(target.precisions) < len(PRECISIONS)]
        self._limits.setText("; ".join(f"{t.title} takes {' or '.join(t.precisions).upper()} only" for t in narrow))
        self.changed.emit()
