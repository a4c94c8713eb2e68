"""A virtual list whose items have a colour, a shortcut key and a count."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PySide6.QtCore import QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QFont, QKeyEvent, QMouseEvent, QPainter

from lenscast_ui.dataset.browse.cells import LEFT, RIGHT, elided, set_font
from lenscast_ui.dataset.browse.virtual import VirtualView
from lenscast_ui.theme import theme

ROW = 28


@dataclass(frozen=True, slots=True)
class ChoiceItem:
    value: Any
    text: str
    figure: str = ""
    colour: QColor | None = None
    key: str = ""


class ChoiceList(VirtualView):
    """Selects one item, or many with `several`. With `optional`, a second click clears the selection."""

    picked = Signal()  # by the user

    def __init__(self, name: str, optional: bool = False, several: bool = False) -> None:
        super().__init__(name)
        self.choices: Sequence[ChoiceItem] = ()
        self._optional, self._several = optional, several
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAsNeeded)
        self.setMinimumHeight(ROW)

    def set_choices(self, choices: Sequence[ChoiceItem], *values: Any) -> None:
        self.choices = choices
        self.set_values(*values)

    def set_values(self, *values: Any) -> None:
        chosen = np.array([choice.value in values for choice in self.choices], bool)
        self.set_cells(chosen, int(chosen.argmax()) if chosen.sum() == 1 else self.current)

    def values(self) -> list[Any]:
        return [self.choices[position].value for position in self.selected_rows()]

    def value(self) -> Any:
        return next(iter(self.values()), None)

    def columns(self) -> int:
        return 1

    def cell_size(self) -> QSize:
        return QSize(max(self.viewport().width(), 1), ROW)

    def sizeHint(self) -> QSize:
        return QSize(160, ROW * self.count())

    def minimumSizeHint(self) -> QSize:
        return QSize(60, ROW)

    def describe(self, position: int) -> str:
        choice = self.choices[position]
        return " · ".join(filter(None, [choice.text, choice.figure, choice.key and f"key {choice.key}"]))

    def go_to(self, position: int, modifiers: Qt.KeyboardModifier = Qt.KeyboardModifier.NoModifier) -> None:
        super().go_to(position, modifiers if self._several else Qt.KeyboardModifier.NoModifier)
        self.picked.emit()

    def select_all(self, chosen: bool = True) -> None:
        if self._several or (self._optional and not chosen):
            super().select_all(chosen)
            self.picked.emit()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        position = self.position_at(event.position().toPoint())
        again = position is not None and self.chosen[position] and event.button() == Qt.MouseButton.LeftButton
        if self._optional and again:
            self.select_all(False)
        else:
            super().mousePressEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Space and self.count():
            self.select_all(False) if self.chosen[self.current] else self.go_to(self.current)
        elif event.key() == Qt.Key.Key_Escape and not self._optional:
            event.ignore()
        else:
            super().keyPressEvent(event)

    def paint_cells(self, painter: QPainter, positions: range) -> None:
        for position in positions:
            cell, choice, chosen = QRectF(self.cell_rect(position)), self.choices[position], self.chosen[position]
            painter.setPen(theme.colour("accent_text", self.has_focus_ring(position)))
            painter.setBrush(theme.colour("accent_soft", bool(chosen)))
            painter.drawRoundedRect(cell.adjusted(0.5, 0.5, -0.5, -0.5), 6, 6)
            cell.adjust(8, 0, -8, 0)
            if choice.colour:
                self._paint_swatch(painter, cell, choice)
            set_font(painter, 12, QFont.Weight.Normal)
            painter.setPen(theme.colour("accent_text" if chosen else "muted"))
            painter.drawText(cell, RIGHT, choice.figure)
            room = cell.width() - painter.fontMetrics().horizontalAdvance(choice.figure) - 8
            set_font(painter, 13, QFont.Weight.Medium if chosen else QFont.Weight.Normal)
            painter.setPen(theme.colour("accent_text" if chosen else "text"))
            painter.drawText(cell, LEFT, elided(painter, choice.text, room))

    def _paint_swatch(self, painter: QPainter, cell: QRectF, choice: ChoiceItem) -> None:
        """Draw a key cap in the item's colour, or a dot if it has no key, and shrink `cell` by its width."""
        middle = QPointF(cell.left() + 8, cell.center().y())
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(choice.colour or QColor())
        if choice.key:
            cap = QRectF(middle - QPointF(8, 8), middle + QPointF(8, 8))
            painter.drawRoundedRect(cap, 4, 4)
            set_font(painter, 10, QFont.Weight.Bold)
            painter.setPen(Qt.GlobalColor.white)
            painter.drawText(cap, Qt.AlignmentFlag.AlignCenter, choice.key)
        else:
            painter.drawEllipse(middle, 4.5, 4.5)
        cell.setLeft(cell.left() + 24)
