"""For an expert: a tick for each target at each precision."""

from collections.abc import Collection

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QCheckBox, QGridLayout, QWidget

from lenscast.cast.places import Pick
from lenscast.cast.target import PRECISIONS
from lenscast.cast.targets import TARGETS
from lenscast_ui.export.inventory import Model, Stock
from lenscast_ui.export.wording import described
from lenscast_ui.widgets import Badge, Text, plain_tip

_PRECISIONS = {
    "fp32": "The same answers as the checkpoint",
    "fp16": "Half the size; made for GPUs and phones",
    "int8": "A quarter of the size, and often faster; may lose accuracy",
}


class Options(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.ticks = {Pick(name, bits): QCheckBox(bits.upper()) for name in TARGETS for bits in PRECISIONS}
        self.notes = {name: Text("", "caption", wrap=True) for name in TARGETS}
        self.badges = {name: Badge() for name in TARGETS}
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setHorizontalSpacing(16)
        grid.setVerticalSpacing(6)
        grid.setColumnStretch(len(PRECISIONS) + 1, 1)
        for line, name in enumerate(TARGETS):
            ticks = [self.ticks[Pick(name, precision)] for precision in PRECISIONS]
            for place, part in enumerate([Text(TARGETS[name].title, "strong"), *ticks, self.notes[name]]):
                grid.addWidget(part, line, place)
            grid.setRowMinimumHeight(line, 32)
            grid.addWidget(self.badges[name], line, len(ticks) + 2, Qt.AlignmentFlag.AlignRight)
        for pick, tick in self.ticks.items():
            tick.setAccessibleName(f"{TARGETS[pick.target].title} {tick.text()}")
            tick.clicked.connect(self.changed)

    def value(self) -> list[Pick]:
        return [pick for pick, tick in self.ticks.items() if tick.isChecked()]

    def set_value(self, picks: Collection[Pick]) -> None:
        for pick, tick in self.ticks.items():
            tick.setChecked(pick in picks)

    def offer(self, model: Model, stock: Stock) -> None:
        for pick, tick in self.ticks.items():
            tick.setEnabled(pick not in model.refusals)
            tick.setChecked(tick.isChecked() and tick.isEnabled())
            tick.setToolTip(plain_tip(model.refusals.get(pick, _PRECISIONS[pick.precision])))
        for name, note in self.notes.items():
            target = TARGETS[name]
            refused = [model.refusals.get(Pick(name, precision)) for precision in target.precisions]
            lacking = " ".join(f"No {precision.upper()}: {why}" for precision, why in target.lacks.items())
            reasons = " ".join(dict.fromkeys(filter(None, refused)))
            note.setText(reasons or f"{described(name)}\n{lacking}".strip())
            if all(refused):
                self.badges[name].say("Not available", "error")
            elif stock.missing[name]:
                self.badges[name].say("Not installed", "info")
            elif stock.absent[name]:
                self.badges[name].say("Checked on the device", "warning")
            else:
                self.badges[name].say("Checked here", "success")
