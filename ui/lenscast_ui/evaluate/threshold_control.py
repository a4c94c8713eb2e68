"""The controls of a threshold, which is set by dragging a plot's line, with a slider or in a field."""

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QDoubleSpinBox, QSlider

from lenscast_ui.evaluate.run_evaluation import RunEvaluation
from lenscast_ui.outcomes.threshold_plots import ThresholdPlot
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.layout import row

_STEPS = 100


class ThresholdControl(QObject):
    """The owner adds `controls`, `save_buttons` and `plot` to its own layout."""

    moved = Signal()
    keep_requested = Signal(object)  # the threshold; None asks for the one that training chose

    def __init__(self, owner: QObject, plot: ThresholdPlot) -> None:
        super().__init__(owner)
        self.plot, self.rule = plot, plot.rule
        self._kept: float | None = None
        self._current, self._rules_changed = 0.5, False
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
        self.slider.valueChanged.connect(lambda step: self.field.setValue(step / _STEPS))
        self.rule.sigDragged.connect(lambda rule: self.field.setValue(round(rule.value(), 2)))
        self.field.valueChanged.connect(self._sync_controls)

    @property
    def value(self) -> float:
        return self.field.value()

    @property
    def has_unsaved_change(self) -> bool:
        """Whether the control is visible and differs from the model's current threshold."""
        return self.keep.isVisible() and (self._rules_changed or self.value != round(self._current, 4))

    def begin(self, result: RunEvaluation, may_keep: bool, own: float | None = None) -> None:
        """Show the model's current threshold, or a label's `own`, without emitting `moved`."""
        self._current = current = result.threshold if own is None else own
        self._rules_changed = False
        self._kept = current if result.signature.details.inspects or own is not None else None
        self.keep.setVisible(may_keep)
        self.reset.setVisible(may_keep and result.threshold_was_chosen)
        self.blockSignals(True)
        self.field.setValue(current)
        self._sync_controls()
        self.blockSignals(False)

    def forget_kept(self) -> None:
        """Treat the threshold as unsaved, because the good class or the rules have changed."""
        self._kept, self._rules_changed = None, True
        self._sync_controls()

    def _sync_controls(self) -> None:
        self.slider.blockSignals(True)
        self.slider.setValue(round(self.value * _STEPS))
        self.slider.blockSignals(False)
        self.rule.setValue(self.value)
        kept = self._kept is not None and round(self._kept, 4) == self.value
        self.keep.set(*("Kept", "check") if kept else ("Keep threshold", "pin"))
        self.keep.setEnabled(not kept)
        self.moved.emit()
