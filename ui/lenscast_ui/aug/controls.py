"""One control for each kind of parameter. `edited` is sent only for the user's own change."""

import math
from typing import Any

from PySide6.QtCore import QLocale, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QLineEdit, QSlider, QStyle, QStyleOptionSlider, QWidget

from lenscast.aug.language.syntax import ChainError, Step, parse, spell
from lenscast.aug.op_info import Parameter
from lenscast_ui.widgets import Line, Select, plain_tip, restyle, row

_LABEL, _NUMBER = 84, 58


class Control(QWidget):
    edited = Signal(object)
    released = Signal()

    def _lay_out(self, parameter: Parameter, *fields: QWidget) -> None:
        words = parameter.name.replace("_", " ").capitalize()
        label = Line(words, "muted")
        label.setFixedWidth(_LABEL)
        for field in fields:
            field.setAccessibleName(words)
        self.setToolTip(plain_tip(f"{words}: {parameter.doc}" if parameter.doc else ""))
        self.setLayout(row(label, (fields[0], 1), *fields[1:]))
        self.setMinimumHeight(26)

    def show_value(self, value: Any) -> None:
        raise NotImplementedError


def control_for(parameter: Parameter) -> Control:
    if parameter.choices:
        return Choice(parameter)
    kinds: dict[type, type[Switch | Number | Typed]] = {bool: Switch, int: Number, float: Number}
    return kinds.get(type(parameter.value), Typed)(parameter)


class _Slider(QSlider):
    def mousePressEvent(self, event: QMouseEvent) -> None:
        """The handle comes to the pointer and can be dragged on, where most styles would only step towards it."""
        option, style = QStyleOptionSlider(), self.style()
        self.initStyleOption(option)
        handle = style.subControlRect(QStyle.ComplexControl.CC_Slider, option, QStyle.SubControl.SC_SliderHandle, self)
        if event.button() == Qt.MouseButton.LeftButton and not handle.contains(event.position().toPoint()):
            along, span = round(event.position().x() - handle.width() / 2), self.width() - handle.width()
            self.setValue(QStyle.sliderValueFromPosition(self.minimum(), self.maximum(), along, span))
        super().mousePressEvent(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # scrolling past a form must not change it


class _Box(QDoubleSpinBox):
    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()

    def textFromValue(self, value: float) -> str:
        return f"{value:g}"


class Number(Control):
    """A slider, and a box for an exact value. Without limits, the slider spans a few times the first value."""

    def __init__(self, parameter: Parameter) -> None:
        super().__init__()
        self._whole = isinstance(parameter.value, int)
        reach = 4 * abs(parameter.value) or (10 if self._whole else 1)
        low = (-reach if parameter.value < 0 else 0) if parameter.low is None else parameter.low
        high = max(reach, low + 1e-6) if parameter.high is None else parameter.high
        self._step = 1 if self._whole else 10.0 ** math.floor(math.log10(max(high - low, 1e-6) / 40))
        self.slider = _Slider(Qt.Orientation.Horizontal)
        self.slider.setRange(math.ceil(low / self._step - 1e-9), math.floor(high / self._step + 1e-9))
        self.slider.setPageStep(max(1, (self.slider.maximum() - self.slider.minimum()) // 10))
        self.box = _Box(decimals=0 if self._whole else 6, singleStep=self._step)
        self.box.setKeyboardTracking(False)
        self.box.setLocale(QLocale.c())  # as in the chain's text
        self.box.setRange(-1e9 if parameter.low is None else low, 1e9 if parameter.high is None else high)
        self.box.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)
        self.box.setAlignment(Qt.AlignmentFlag.AlignRight)
        self.box.setFixedWidth(_NUMBER)
        self.box.setStyleSheet("QAbstractSpinBox { min-height: 24px; padding: 0 4px; }")
        self._lay_out(parameter, self.slider, self.box)
        self.slider.valueChanged.connect(self._slid)
        self.slider.sliderReleased.connect(self.released)
        self.box.valueChanged.connect(self._announce)

    def show_value(self, value: Any) -> None:
        if isinstance(value, int | float):
            with QSignalBlocker(self.slider), QSignalBlocker(self.box):
                self.slider.setValue(round(min(max(value / self._step, -(2**30)), 2**30)))
                if value != self.box.value():  # leave alone what is being typed
                    self.box.setValue(value)

    def _slid(self, ticks: int) -> None:
        self._announce(ticks * self._step)

    def _announce(self, value: float) -> None:
        value = round(value, 6)
        self.edited.emit(int(value) if self._whole or value == int(value) else value)


class Switch(Control):
    def __init__(self, parameter: Parameter) -> None:
        super().__init__()
        self.box = QCheckBox()
        self._lay_out(parameter, self.box)
        self.box.clicked.connect(self._announce)

    def _announce(self) -> None:
        self.edited.emit(self.box.isChecked())

    def show_value(self, value: Any) -> None:
        self.box.setChecked(bool(value))


class Choice(Control):
    def __init__(self, parameter: Parameter) -> None:
        super().__init__()
        self.select = Select({choice: str(choice).capitalize() for choice in parameter.choices})
        self.select.setStyleSheet("QComboBox { min-height: 24px; }")
        self._lay_out(parameter, self.select)
        self.select.chosen.connect(self.edited)

    def show_value(self, value: Any) -> None:
        self.select.set_value(value)


class Typed(Control):
    """Any other value, written as in a chain."""

    def __init__(self, parameter: Parameter) -> None:
        super().__init__()
        self.field = QLineEdit()
        self.field.setStyleSheet("QLineEdit { min-height: 24px; }")
        self._lay_out(parameter, self.field)
        self.field.editingFinished.connect(self._announce)

    def show_value(self, value: Any) -> None:
        if not self.field.isModified():
            self.field.setText(spell(value))

    def _announce(self) -> None:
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
