"""A control for each type of op parameter. `edited` is emitted only for changes that the user makes."""

import math
from typing import Any

from PySide6.QtCore import QLocale, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QLineEdit, QSlider, QStyle, QStyleOptionSlider, QWidget

from lenscast.aug.language.syntax import ChainError, Step, format_value, parse
from lenscast.aug.op_info import Parameter
from lenscast_ui.widgets.buttons import Select
from lenscast_ui.widgets.layout import row
from lenscast_ui.widgets.text import ElidedLabel, plain_tip, restyle

_LABEL_WIDTH, _NUMBER_WIDTH = 84, 58


class Control(QWidget):
    edited = Signal(object)
    released = Signal()

    def _lay_out(self, parameter: Parameter, *fields: QWidget) -> None:
        title = parameter.name.replace("_", " ").capitalize()
        label = ElidedLabel(title, "muted")
        label.setFixedWidth(_LABEL_WIDTH)
        for field in fields:
            field.setAccessibleName(title)
        self.setToolTip(plain_tip(f"{title}: {parameter.doc}" if parameter.doc else ""))
        self.setLayout(row(label, (fields[0], 1), *fields[1:]))
        self.setMinimumHeight(26)

    def show_value(self, value: Any) -> None:
        raise NotImplementedError


def control_for(parameter: Parameter) -> Control:
    if parameter.choices:
        return ChoiceControl(parameter)
    kinds: dict[type, type[BoolControl | NumberControl | TextControl]] = {
        bool: BoolControl,
        int: NumberControl,
        float: NumberControl,
    }
    return kinds.get(type(parameter.value), TextControl)(parameter)


class _Slider(QSlider):
    def mousePressEvent(self, event: QMouseEvent) -> None:
        """Jump the handle to the pointer. Most styles would only step towards it."""
        option, style = QStyleOptionSlider(), self.style()
        self.initStyleOption(option)
        handle = style.subControlRect(QStyle.ComplexControl.CC_Slider, option, QStyle.SubControl.SC_SliderHandle, self)
        if event.button() == Qt.MouseButton.LeftButton and not handle.contains(event.position().toPoint()):
            along, span = round(event.position().x() - handle.width() / 2), self.width() - handle.width()
            self.setValue(QStyle.sliderValueFromPosition(self.minimum(), self.maximum(), along, span))
        super().mousePressEvent(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # scrolling past a form must not change it


class _SpinBox(QDoubleSpinBox):
    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()

    def textFromValue(self, value: float) -> str:
        return f"{value:g}"


class NumberControl(Control):
    """A slider with a spin box. Without limits, the slider spans a few times the initial value."""

    def __init__(self, parameter: Parameter) -> None:
        super().__init__()
        self._is_integer = isinstance(parameter.value, int)
        span_guess = 4 * abs(parameter.value) or (10 if self._is_integer else 1)
        low = (-span_guess if parameter.value < 0 else 0) if parameter.low is None else parameter.low
        high = max(span_guess, low + 1e-6) if parameter.high is None else parameter.high
        self._step = 1 if self._is_integer else 10.0 ** math.floor(math.log10(max(high - low, 1e-6) / 40))
        self.slider = _Slider(Qt.Orientation.Horizontal)
        self.slider.setRange(math.ceil(low / self._step - 1e-9), math.floor(high / self._step + 1e-9))
        self.slider.setPageStep(max(1, (self.slider.maximum() - self.slider.minimum()) // 10))
        self.box = _SpinBox(decimals=0 if self._is_integer else 6, singleStep=self._step)
        self.box.setKeyboardTracking(False)
        self.box.setLocale(QLocale.c())  # as in the chain's text
        self.box.setRange(-1e9 if parameter.low is None else low, 1e9 if parameter.high is None else high)
        self.box.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)
        self.box.setAlignment(Qt.AlignmentFlag.AlignRight)
        self.box.setFixedWidth(_NUMBER_WIDTH)
        self.box.setStyleSheet("QAbstractSpinBox { min-height: 24px; padding: 0 4px; }")
        self._lay_out(parameter, self.slider, self.box)
        self.slider.valueChanged.connect(self._on_slider_moved)
        self.slider.sliderReleased.connect(self.released)
        self.box.valueChanged.connect(self._emit_change)

    def show_value(self, value: Any) -> None:
        if isinstance(value, int | float):
            with QSignalBlocker(self.slider), QSignalBlocker(self.box):
                self.slider.setValue(round(min(max(value / self._step, -(2**30)), 2**30)))
                if value != self.box.value():  # leave alone what is being typed
                    self.box.setValue(value)

    def _on_slider_moved(self, ticks: int) -> None:
        self._emit_change(ticks * self._step)

    def _emit_change(self, value: float) -> None:
        value = round(value, 6)
        self.edited.emit(int(value) if self._is_integer or value == int(value) else value)


class BoolControl(Control):
    def __init__(self, parameter: Parameter) -> None:
        super().__init__()
        self.box = QCheckBox()
        self._lay_out(parameter, self.box)
        self.box.clicked.connect(self._emit_change)

    def _emit_change(self) -> None:
        self.edited.emit(self.box.isChecked())

    def show_value(self, value: Any) -> None:
        self.box.setChecked(bool(value))


class ChoiceControl(Control):
    def __init__(self, parameter: Parameter) -> None:
        super().__init__()
        self.select = Select({choice: str(choice).capitalize() for choice in parameter.choices})
        self.select.setStyleSheet("QComboBox { min-height: 24px; }")
        self._lay_out(parameter, self.select)
        self.select.chosen.connect(self.edited)

    def show_value(self, value: Any) -> None:
        self.select.set_value(value)


class TextControl(Control):
    """A text field for any other value, in the syntax of the chain language."""

    def __init__(self, parameter: Parameter) -> None:
        super().__init__()
        self.field = QLineEdit()
        self.field.setStyleSheet("QLineEdit { min-height: 24px; }")
        self._lay_out(parameter, self.field)
        self.field.editingFinished.connect(self._emit_change)

    def show_value(self, value: Any) -> None:
        if not self.field.isModified():
            self.field.setText(format_value(value))

    def _emit_change(self) -> None:
        if not self.field.isModified():
            return
        try:
            step = parse(f"Op(value={self.field.text()})")[0]
        except ChainError:
            step = None
        restyle(self.field, invalid=not isinstance(step, Step))
        if isinstance(step, Step):
            self.field.setModified(False)
            self.edited.emit(step.params["value"])
