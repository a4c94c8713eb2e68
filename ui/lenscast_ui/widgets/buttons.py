"""Buttons, a segmented control and a drop-down list."""

from collections.abc import Callable, Mapping
from typing import Any

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QIcon, QKeyEvent, QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QButtonGroup, QComboBox, QFrame, QPushButton, QStyledItemDelegate

from lenscast_ui import icons
from lenscast_ui.theme import theme
from lenscast_ui.widgets.layout import row
from lenscast_ui.widgets.text import plain_tip

_ICON_COLOURS = {"normal": "text", "primary": "on_accent", "quiet": "muted", "danger": "error"}


class Button(QPushButton):
    """Kinds: normal, primary, quiet, danger. One with no text needs a `tip`, which also names it to a screen reader."""

    def __init__(
        self,
        text: str = "",
        icon: str = "",
        kind: str = "normal",
        on_click: Callable[[], object] | None = None,
        tip: str = "",
    ) -> None:
        super().__init__()
        self.setProperty("kind", kind)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # the focus ring is for the keyboard
        self.setAutoDefault(False)
        self.setToolTip(plain_tip(tip))
        self.set(text, icon)
        theme.changed.connect(self._tint)
        if on_click:
            self._on_click = on_click
            self.clicked.connect(self._call)
        if not text:
            self.setAccessibleName(tip)

    def set(self, text: str, icon: str = "") -> None:
        self.setText(text.replace("&", "&&"))
        self._icon = icon
        self._tint()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.click()
        else:
            super().keyPressEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """A primary button often changes its meaning when pressed: a second click on Train would queue a run."""
        if self.property("kind") != "primary":
            super().mouseDoubleClickEvent(event)

    def _call(self) -> None:
        self._on_click()

    def _tint(self) -> None:
        gap = 4 if self.text() else 0
        self.setIconSize(QSize(16 + gap, 16))
        self.setIcon(icons.icon(self._icon, _ICON_COLOURS[self.property("kind")], gap=gap) if self._icon else QIcon())


class SegmentedControl(QFrame):
    """A few choices side by side, given as value to text. `chosen` is sent only for the user's own choice."""

    chosen = Signal(object)

    def __init__(self, choices: Mapping[Any, str]) -> None:
        super().__init__()
        self.buttons = {value: Button(text) for value, text in choices.items()}
        self._group = QButtonGroup(self)
        for number, button in enumerate(self.buttons.values()):
            button.setCheckable(True)
            button.setChecked(number == 0)
            self._group.addButton(button, number)
        self._group.idClicked.connect(self._announce)
        self.setLayout(row(*self.buttons.values(), gap=2, margin=1))

    def value(self) -> Any:
        return list(self.buttons)[self._group.checkedId()]

    def set_value(self, value: Any) -> None:
        self.buttons[value].setChecked(True)

    def _announce(self) -> None:
        self.chosen.emit(self.value())


class Select(QComboBox):
    """A drop-down of value to text. `chosen` is sent only for the user's own choice."""

    chosen = Signal(object)

    def __init__(self, choices: Mapping[Any, str] | None = None, name: str = "") -> None:
        super().__init__()
        self._values: list[Any] = []
        self.setAccessibleName(name)
        self.setItemDelegate(QStyledItemDelegate(self))  # the default one ignores the style sheet
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(10)
        self.setMaxVisibleItems(16)
        self.set_choices(choices or {})
        self.activated.connect(self._announce)

    def set_choices(self, choices: Mapping[Any, str]) -> None:
        """Keeps the present value where it is still on offer."""
        before = self.value()
        self.clear()
        self._values = list(choices)
        self.addItems(list(choices.values()))
        self.set_value(before)

    def value(self) -> Any:
        return self._values[self.currentIndex()] if self.currentIndex() >= 0 else None

    def set_value(self, value: Any) -> None:
        if value in self._values:
            self.setCurrentIndex(self._values.index(value))

    def showPopup(self) -> None:
        self.view().setMinimumWidth(min(self.view().sizeHintForColumn(0) + 24, 640))
        super().showPopup()

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # scrolling past a form must not change it

    def _announce(self) -> None:
        self.chosen.emit(self.value())
