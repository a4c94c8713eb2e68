"""A list of classes in which a click or Space ticks one, or clears its tick."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter

from lenscast_ui.dataset.browse.choice_list import ChoiceItem, ChoiceList
from lenscast_ui.dataset.browse.virtual import VirtualView
from lenscast_ui.icons import paint_icon
from lenscast_ui.theme import theme

_TICK = 14  # pixels


class TickList(ChoiceList):
    """It only asks, by `toggled`. Its owner shows the result with `show_ticks`."""

    toggled = Signal(object)  # an item's value

    def show_ticks(self, choices: Sequence[ChoiceItem], ticked: Collection[object]) -> None:
        current = self.current
        self.set_choices([replace(choice, figure=" " * 4) for choice in choices], *ticked)  # room for the tick
        self.set_cells(self.chosen, current)

    def describe(self, position: int) -> str:
        choice = self.choices[position]
        parts = choice.text, "ticked" if self.chosen[position] else "not ticked", choice.key and f"key {choice.key}"
        return " · ".join(filter(None, parts))

    def go_to(self, position: int, modifiers: Qt.KeyboardModifier = Qt.KeyboardModifier.NoModifier) -> None:
        """Moves the focus, and changes no tick."""
        VirtualView.go_to(self, position, Qt.KeyboardModifier.ControlModifier)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        position = self.position_at(event.position().toPoint())
        if position is not None and event.button() == Qt.MouseButton.LeftButton:
            self.go_to(position)
            self.toggled.emit(self.choices[position].value)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Space and self.count():
            self.toggled.emit(self.choices[self.current].value)
        else:
            super().keyPressEvent(event)

    def paint_cells(self, painter: QPainter, positions: range) -> None:
        super().paint_cells(painter, positions)
        for position in positions:
            cell, ticked = QRectF(self.cell_rect(position)), bool(self.chosen[position])
            place = QRectF(cell.right() - 8 - _TICK, cell.center().y() - _TICK / 2, _TICK, _TICK)
            painter.setPen(theme.colour("accent_text" if ticked else "faint"))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawRoundedRect(place, 3, 3)
            if ticked:
                paint_icon(painter, "check", place.adjusted(1, 1, -1, -1), "accent_text")
