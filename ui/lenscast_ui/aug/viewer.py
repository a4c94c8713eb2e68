"""The preview, with its buttons and its warnings."""

from collections.abc import Sequence

from PySide6.QtCore import Signal

from lenscast.aug.advice import Advice
from lenscast_ui.aug.canvas import Canvas
from lenscast_ui.widgets import Banner, Button, Card, Line, row

_SHOWN = 3  # warnings; each of the others is still marked on its step


class Viewer(Card):
    changed = Signal()  # something else is to be drawn

    def __init__(self) -> None:
        self.roll = 0
        self.pinned: int | None = None
        self.canvas = Canvas()
        self.warnings = Banner(closable=False)
        self.stop = Button("Up to step", "pause", "quiet", tip="Stop the preview after the selected step")
        self.pin = Button("Pin", "pin", "quiet", self._toggle_pin, tip="Draw from one sample; or click a picture")
        self.reroll = Button("Re-roll", "refresh", "quiet", self._reroll, tip="Draw again (Ctrl+R)")
        header = row(4, (Line("Preview", "heading"), 1), self.stop, self.pin, self.reroll, gap=2)
        super().__init__(header, (self.canvas, 1), self.warnings, gap=4, margin=(10, 8, 10, 10))
        self.stop.setCheckable(True)
        self.pin.setCheckable(True)
        self.reroll.setShortcut("Ctrl+R")
        self.stop.toggled.connect(self.changed)
        self.canvas.reshaped.connect(self.changed)
        self.canvas.picked.connect(self._pick)

    def warn(self, advice: Sequence[Advice]) -> None:
        lines = [message for _, message in advice[:_SHOWN]]
        lines += [f"And {len(advice) - _SHOWN} more, marked on their steps."] if len(advice) > _SHOWN else []
        if not lines:
            self.warnings.hide()
        elif self.warnings.isHidden() or self.warnings.message.text() != "\n".join(lines):
            self.warnings.say("\n".join(lines), "warning")

    def _reroll(self) -> None:
        self.roll += 1
        self.changed.emit()

    def _toggle_pin(self) -> None:
        self._pick(self.canvas.originals[0].id if self.canvas.originals else None)

    def _pick(self, sample: int | None) -> None:
        self.pinned = sample if self.pinned is None else None
        self.pin.setChecked(self.pinned is not None)
        self.changed.emit()
