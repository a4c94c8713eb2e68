"""A scrolling view of cells whose cost does not grow with their number.

Qt's item views lay out, and ask the model about, every row; with a million rows in Python that takes seconds.
"""

import numpy as np
from PySide6.QtCore import QEvent, QPoint, QRect, QSize, Qt, Signal
from PySide6.QtGui import (
    QContextMenuEvent,
    QFocusEvent,
    QHelpEvent,
    QKeyEvent,
    QKeySequence,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
)
from PySide6.QtWidgets import QAbstractScrollArea, QFrame, QToolTip

from lenscast_ui.theme import theme
from lenscast_ui.widgets.text import plain_tip

Key, Modifier = Qt.Key, Qt.KeyboardModifier


class VirtualView(QAbstractScrollArea):
    """Cells in rows, selected as in a file browser. A subclass gives their size and paints them."""

    selection_changed = Signal()
    activated = Signal(int)  # a cell's position, on Enter or a double click
    menu_requested = Signal(QPoint)

    def __init__(self, name: str) -> None:
        super().__init__()
        self.chosen = np.zeros(0, bool)
        self.current = 0
        self._anchor = 0
        self._pitch = 1.0  # pixels of scrolling for each cell
        self._by_keyboard = False
        self.setAccessibleName(name)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.viewport().setAutoFillBackground(False)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)  # or its coming would resize the cells
        self.verticalScrollBar().setSingleStep(36)
        theme.changed.connect(self.viewport().update)

    def columns(self) -> int:
        raise NotImplementedError

    def cell_size(self) -> QSize:
        raise NotImplementedError

    def paint_cells(self, painter: QPainter, positions: range) -> None:
        raise NotImplementedError

    def describe(self, position: int) -> str:
        """Describe a cell for its tooltip and for screen readers."""
        raise NotImplementedError

    def count(self) -> int:
        return len(self.chosen)

    def selected_rows(self) -> list[int]:
        return np.flatnonzero(self.chosen).tolist()

    def has_focus_ring(self, position: int) -> bool:
        """Whether the cell has the focus ring, which is shown only during keyboard navigation."""
        return self._by_keyboard and self.hasFocus() and position == self.current

    def cell_rect(self, position: int) -> QRect:
        line, place = divmod(position, self.columns())
        size = self.cell_size()
        left = place * size.width() - self.horizontalScrollBar().value()
        return QRect(QPoint(left, line * size.height() - self.verticalScrollBar().value()), size)

    def position_at(self, point: QPoint) -> int | None:
        size = self.cell_size()
        place = (point.x() + self.horizontalScrollBar().value()) // size.width()
        position = (point.y() + self.verticalScrollBar().value()) // size.height() * self.columns() + place
        return position if 0 <= place < self.columns() and 0 <= position < self.count() else None

    def visible(self) -> range:
        top, height, columns = self.verticalScrollBar().value(), self.cell_size().height(), self.columns()
        last = (top + self.viewport().height()) // height + 1
        return range(min(top // height * columns, self.count()), min(last * columns, self.count()))

    def set_cells(self, chosen: np.ndarray, current: int) -> None:
        self.chosen = chosen
        if (current := max(0, min(current, len(chosen) - 1))) != self.current:
            self.current = self._anchor = current
        self.lay_out()
        self.selection_changed.emit()

    def lay_out(self) -> None:
        """Call when the cells' number or size has changed. What was at the top stays there."""
        size, view, bar = self.cell_size(), self.viewport().size(), self.verticalScrollBar()
        pitch, before = size.height() / self.columns(), self._pitch
        top, self._pitch = round(bar.value() / before * pitch), pitch
        lines = -(-self.count() // self.columns())
        bar.setRange(0, max(0, min(lines * size.height() - view.height(), 2**31 - 1)))
        bar.setPageStep(view.height())
        bar.setEnabled(bar.maximum() > 0)  # which hides its handle
        bar.setValue(min(top, bar.maximum()))
        self.horizontalScrollBar().setRange(0, max(0, self.columns() * size.width() - view.width()))
        self.horizontalScrollBar().setPageStep(view.width())
        self.viewport().update()

    def go_to(self, position: int, modifiers: Qt.KeyboardModifier = Modifier.NoModifier) -> None:
        """Make a cell current and show it. Shift selects up to it; Ctrl keeps the selection."""
        if not self.count():
            return
        self.current = position = max(0, min(position, self.count() - 1))
        if not modifiers & Modifier.ControlModifier:
            self.chosen[:] = False
        if modifiers & Modifier.ShiftModifier:
            self.chosen[min(self._anchor, position) : max(self._anchor, position) + 1] = True
        else:
            self._anchor = position
            self.chosen[position] |= not modifiers & Modifier.ControlModifier
        self.scroll_to(position)
        self.setAccessibleDescription(self.describe(position))
        self._announce()

    def scroll_to(self, position: int) -> None:
        cell, bar = self.cell_rect(position), self.verticalScrollBar()
        bar.setValue(bar.value() + min(cell.top(), max(0, cell.bottom() + 1 - self.viewport().height())))

    def select_all(self, chosen: bool = True) -> None:
        self.chosen[:] = chosen
        self._announce()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self.viewport()) as painter:
            painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
            self.paint_cells(painter, self.visible())

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.lay_out()

    def focusInEvent(self, event: QFocusEvent) -> None:
        self._by_keyboard = event.reason() in (Qt.FocusReason.TabFocusReason, Qt.FocusReason.BacktabFocusReason)
        self.viewport().update()

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self.viewport().update()

    def viewportEvent(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and (position := self.position_at(event.pos())) is not None:
            QToolTip.showText(event.globalPos(), plain_tip(self.describe(position)), self, self.cell_rect(position))
            return True
        return super().viewportEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        position = self.position_at(event.position().toPoint())
        if position is None:
            self.select_all(False)
        elif event.button() == Qt.MouseButton.LeftButton or not self.chosen[position]:
            if event.modifiers() == Modifier.ControlModifier:
                self.chosen[position] ^= True
            self.go_to(position, event.modifiers())

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        position = self.position_at(event.position().toPoint())
        if event.buttons() & Qt.MouseButton.LeftButton and position is not None and position != self.current:
            self.go_to(position, event.modifiers() | Modifier.ShiftModifier)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if (position := self.position_at(event.position().toPoint())) is not None and not event.modifiers():
            self.go_to(position)
            self.activated.emit(position)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if self.chosen.any():
            self.menu_requested.emit(event.globalPos())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        columns, key = self.columns(), event.key()
        page = columns * max(1, self.viewport().height() // self.cell_size().height())
        steps: dict[int, int] = {Key.Key_Up: -columns, Key.Key_Down: columns, Key.Key_PageUp: -page}
        steps |= {Key.Key_PageDown: page, Key.Key_Home: -self.count(), Key.Key_End: self.count()}
        if not self.horizontalScrollBar().maximum():
            steps |= {Key.Key_Left: -1, Key.Key_Right: 1}
        if not self.count():
            event.ignore()
        elif key in steps:
            self._by_keyboard = True
            starting = abs(steps[key]) <= columns and not self.chosen.any() and not event.modifiers()
            self.go_to(self.current + (0 if starting else steps[key]), event.modifiers())
        elif key == Key.Key_Space:
            self.chosen[self.current] ^= True
            self._announce()
        elif key in (Key.Key_Return, Key.Key_Enter):
            self.activated.emit(self.current)
        elif event.matches(QKeySequence.StandardKey.SelectAll) or (key == Key.Key_Escape and self.chosen.any()):
            self.select_all(key != Key.Key_Escape)
        else:
            super().keyPressEvent(event)

    def _announce(self) -> None:
        self.viewport().update()
        self.selection_changed.emit()
