"""A threshold control with two rates plotted over it. The threshold is set by dragging, a slider or a field."""

from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QDoubleSpinBox, QSlider

from lenscast_ui.evaluate.run_evaluation import RunEvaluation
from lenscast_ui.theme import theme
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.layout import row
from lenscast_ui.widgets.plot import Plot

_STEPS = 100
_LEGEND = 32  # pixels
THRESHOLD_GRID = np.linspace(0, 1, 201)


class ThresholdControl(QObject):
    """The owner adds `controls`, `save_buttons` and `plot` to its own layout."""

    moved = Signal()
    keep_requested = Signal(object)  # the threshold; None asks for the one that training chose

    def __init__(self, owner: QObject, names: tuple[str, str]) -> None:
        super().__init__(owner)
        self._kept: float | None = None
        self._current = 0.5
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setMaximum(_STEPS)
        self.field = QDoubleSpinBox(decimals=4, maximum=1, singleStep=1 / _STEPS)
        self.field.setKeyboardTracking(False)
        for control in (self.slider, self.field):
            control.setAccessibleName("Threshold")
        tip = "The run answers by this threshold from now on, and so does every export made from it"
        self.keep = Button("Keep", "pin", on_click=lambda: self.keep_requested.emit(self.value), tip=tip)
        self.reset = Button("", "undo", "quiet", lambda: self.keep_requested.emit(None), "Back to what training chose")
        self.controls, self.save_buttons = row((self.slider, 1), self.field), row(self.reset, self.keep, gap=2)
        self.plot = Plot()
        self.plot.bottom.set_title("Threshold")
        self.plot.view.sigResized.connect(self._fit_legend)
        self.plot.left.text_of = lambda value: f"{value:.0%}" if value <= 1 else ""
        self._legend = pg.LegendItem(offset=(4, 1), colCount=2, horSpacing=6, verSpacing=0)
        self._legend.setParentItem(self.plot.view)
        self._curves = [pg.PlotCurveItem(pen=pg.mkPen(theme.class_colour(n), width=2), antialias=True) for n in (0, 1)]
        for curve, name in zip(self._curves, names, strict=True):
            self.plot.view.addItem(curve)
            self._legend.addItem(curve, name)
        self.rule = pg.InfiniteLine(movable=True, bounds=(0, 1))
        self.rule.addMarker("o", 0.5, 6)
        self.rule.setCursor(Qt.CursorShape.SizeHorCursor)
        self.plot.view.addItem(self.rule)
        self.slider.valueChanged.connect(lambda step: self.field.setValue(step / _STEPS))
        self.rule.sigDragged.connect(lambda rule: self.field.setValue(round(rule.value(), 2)))
        self.field.valueChanged.connect(self._sync_controls)
        theme.changed.connect(self._recolour)
        self._recolour()
        self._fit_legend()

    @property
    def value(self) -> float:
        return self.field.value()

    @property
    def has_unsaved_change(self) -> bool:
        """Whether the control is visible and differs from the model's current threshold."""
        return self.keep.isVisible() and self.value != round(self._current, 4)

    def begin(self, result: RunEvaluation, may_keep: bool) -> None:
        """Show the model's current threshold, without emitting `moved`."""
        self._current = current = result.signature.thresholds.get("score", 0.5)
        self._kept = current if result.signature.details.inspects else None
        self.keep.setVisible(may_keep)
        self.reset.setVisible(may_keep and self._kept is not None)
        self.blockSignals(True)
        self.field.setValue(current)
        self._sync_controls()
        self.blockSignals(False)

    def forget_kept(self) -> None:
        """Treat the threshold as unsaved, because the good class has changed."""
        self._kept = None
        self._sync_controls()

    def draw(self, curves: Sequence[NDArray[np.float64]]) -> None:
        """Plot the curves. Each has one value for each point of `THRESHOLD_GRID`."""
        for curve, heights in zip(self._curves, curves, strict=True):
            curve.setData(THRESHOLD_GRID, heights, connect="finite")

    def _fit_legend(self) -> None:
        """Leave space for the legend above 100%."""
        top = 1 + 1.04 * _LEGEND / max(self.plot.view.height() - _LEGEND, _LEGEND)
        self.plot.view.setRange(xRange=(-0.02, 1.02), yRange=(-0.04, top), padding=0)
        self.rule.setSpan(0, 1.04 / (top + 0.04))

    def _sync_controls(self) -> None:
        self.slider.blockSignals(True)
        self.slider.setValue(round(self.value * _STEPS))
        self.slider.blockSignals(False)
        self.rule.setValue(self.value)
        kept = self._kept is not None and round(self._kept, 4) == self.value
        self.keep.set(*("Kept", "check") if kept else ("Keep threshold", "pin"))
        self.keep.setEnabled(not kept)
        self.moved.emit()

    def _recolour(self) -> None:
        self.rule.setPen(pg.mkPen(theme.colour("muted"), width=1.5, style=Qt.PenStyle.DashLine))
        self.rule.setHoverPen(pg.mkPen(theme.colour("text"), width=2))
        for _, label in self._legend.items:
            label.setText(label.text, color=theme.colour("muted"))
