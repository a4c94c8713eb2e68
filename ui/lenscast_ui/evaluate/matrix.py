"""A confusion matrix widget that scrolls under fixed class names, so that it suits two classes or hundreds."""

import numpy as np
from PySide6.QtCore import QEvent, QPoint, QRect, QRectF, Qt, Signal
from PySide6.QtGui import QFont, QHelpEvent, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QAbstractScrollArea, QFrame, QToolTip

from lenscast_ui.theme import theme
from lenscast_ui.widgets.text import plain_tip

_SMALLEST, _LARGEST = 24, 120  # side of a cell
_AXIS, _LONGEST_NAME = 20, 84  # room for an axis's title, and for a class's name
_Align, _Key = Qt.AlignmentFlag, Qt.Key
_STEPS: dict[int, tuple[int, int]] = {
    _Key.Key_Up: (-1, 0),
    _Key.Key_Down: (1, 0),
    _Key.Key_Left: (0, -1),
    _Key.Key_Right: (0, 1),
}


class ConfusionMatrix(QAbstractScrollArea):
    """A row for each label and a column for each answer. Classes are given by their numbers in the whole matrix."""

    chosen = Signal(int, int)

    def __init__(self) -> None:
        super().__init__()
        self.names: list[str] = []
        self.counts = np.zeros((0, 0), int)
        self.shown: list[int] = []
        self.current = (0, 0)
        self._side, self._corner, self._upright = _SMALLEST, QPoint(), True
        self.setAccessibleName("Confusion matrix")
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.viewport().setAutoFillBackground(False)
        self.viewport().setMouseTracking(True)
        font = self.font()
        font.setPixelSize(12)
        self.setFont(font)
        theme.changed.connect(self.viewport().update)

    def show_counts(self, names: list[str], counts: list[list[int]]) -> None:
        self.names, self.counts = names, np.array(counts, int)
        self.show_classes(list(range(len(names))))

    def show_classes(self, numbers: list[int]) -> None:
        self.shown = numbers
        self._lay_out()

    def choose(self, truth: int, answer: int) -> None:
        self.current = truth, answer
        self._scroll_to_current()
        self.setAccessibleDescription(self._describe(truth, answer))
        self.viewport().update()
        self.chosen.emit(truth, answer)

    def cell_rect(self, truth: int, answer: int) -> QRect:
        place = QPoint(self.shown.index(answer), self.shown.index(truth)) * self._side
        return QRect(0, 0, self._side, self._side).translated(self._corner + place - self._scrolled())

    def paintEvent(self, event: QPaintEvent) -> None:
        body = QRect(self._corner, self.viewport().rect().bottomRight())
        first, last = self._scrolled() / self._side, (self._scrolled() + body.bottomRight()) / self._side
        rows, columns = (
            self.shown[max(first.y() - 1, 0) : last.y() + 1],
            self.shown[max(first.x() - 1, 0) : last.x() + 1],
        )
        if not rows or not columns:
            return
        with QPainter(self.viewport()) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self._paint_titles(painter, body)
            painter.setClipRect(0, body.top(), body.left(), body.height())
            for truth in rows:
                cell = self.cell_rect(truth, columns[0])
                area = QRect(_AXIS, cell.top(), body.left() - _AXIS - 6, self._side)
                self._paint_name(painter, area, _Align.AlignRight, truth, truth == self.current[0])
            painter.setClipRect(body.left(), 0, body.width(), body.top())
            for answer in columns:
                self._paint_column_name(painter, self.cell_rect(rows[0], answer).left(), answer)
            painter.setClipRect(body)
            for truth in rows:
                total = self.counts[truth].sum()
                for answer in columns:
                    self._paint_cell(painter, truth, answer, total)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._lay_out()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if cell := self._cell_at(event.position().toPoint()):
            self.choose(*cell)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        cell = self._cell_at(event.position().toPoint())
        filled = cell and self.counts[cell]
        self.viewport().setCursor(Qt.CursorShape.PointingHandCursor if filled else Qt.CursorShape.ArrowCursor)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in _STEPS and self._current_is_shown():
            places = (self.shown.index(at) + step for at, step in zip(self.current, _STEPS[event.key()], strict=True))
            self.choose(*(self.shown[min(max(place, 0), len(self.shown) - 1)] for place in places))
        else:
            super().keyPressEvent(event)

    def viewportEvent(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and (cell := self._cell_at(event.pos())):
            QToolTip.showText(event.globalPos(), plain_tip(self._describe(*cell)), self, self.cell_rect(*cell))
            return True
        return super().viewportEvent(event)

    def _lay_out(self) -> None:
        count, room = max(len(self.shown), 1), self.maximumViewportSize()
        longest = max((self.fontMetrics().horizontalAdvance(self.names[at]) for at in self.shown), default=0) + 4
        left = _AXIS + min(longest, _LONGEST_NAME) + 6
        self._upright = min(longest, _LONGEST_NAME) <= min(room.width() - left, room.height() - 2 * _AXIS) // count
        self._corner = QPoint(left, 2 * _AXIS + 2 if self._upright else left)
        spare = QPoint(room.width(), room.height()) - self._corner
        self._side = min(max(min(spare.x(), spare.y()) // count, _SMALLEST), _LARGEST)
        view = QPoint(self.viewport().width(), self.viewport().height()) - self._corner
        for bar, seen in ((self.horizontalScrollBar(), view.x()), (self.verticalScrollBar(), view.y())):
            fits = count * self._side <= min(spare.x(), spare.y())
            bar.setRange(0, 0 if fits else max(count * self._side - seen, 0))
            bar.setPageStep(seen)
            bar.setSingleStep(self._side)
        self._scroll_to_current()
        self.viewport().update()

    def _scroll_to_current(self) -> None:
        body = QRect(self._corner, self.viewport().rect().bottomRight())
        if self._current_is_shown():
            cell = self.cell_rect(*self.current)
            for bar, before, beyond in (
                (self.horizontalScrollBar(), cell.left() - body.left(), cell.right() - body.right()),
                (self.verticalScrollBar(), cell.top() - body.top(), cell.bottom() - body.bottom()),
            ):
                if before < 0 or beyond > 0:
                    bar.setValue(bar.value() + (before + beyond) // 2)

    def _current_is_shown(self) -> bool:
        return set(self.current) <= set(self.shown)

    def _scrolled(self) -> QPoint:
        return QPoint(self.horizontalScrollBar().value(), self.verticalScrollBar().value())

    def _cell_at(self, point: QPoint) -> tuple[int, int] | None:
        inside = point - self._corner
        on_sheet = inside + self._scrolled()
        row, place = on_sheet.y() // self._side, on_sheet.x() // self._side
        if min(inside.x(), inside.y()) < 0 or max(row, place) >= len(self.shown):
            return None
        return self.shown[row], self.shown[place]

    def _describe(self, truth: int, answer: int) -> str:
        count, total = self.counts[truth, answer], self.counts[truth].sum()
        return f"Labelled {self.names[truth]}, answered {self.names[answer]}: {count:,} of {total:,}"

    def _paint_titles(self, painter: QPainter, body: QRect) -> None:
        whole = len(self.shown) * self._side
        painter.setPen(theme.colour("muted"))
        painter.drawText(QRect(body.left(), 0, min(whole, body.width()), _AXIS), _Align.AlignCenter, "Model's answer")
        painter.rotate(-90)
        height = min(whole, body.height())
        painter.drawText(QRect(-body.top() - height, 0, height, _AXIS - 4), _Align.AlignCenter, "Label")
        painter.rotate(90)

    def _paint_column_name(self, painter: QPainter, left: int, answer: int) -> None:
        current, height = answer == self.current[1], self._corner.y() - _AXIS
        if self._upright:
            self._paint_name(painter, QRect(left, _AXIS, self._side, height), _Align.AlignHCenter, answer, current)
            return
        painter.rotate(-90)
        self._paint_name(
            painter, QRect(6 - self._corner.y(), left, height - 6, self._side), _Align.AlignLeft, answer, current
        )
        painter.rotate(90)

    def _paint_name(self, painter: QPainter, area: QRect, side: Qt.AlignmentFlag, number: int, current: bool) -> None:
        painter.setPen(theme.colour("text" if current else "muted"))
        name = self.fontMetrics().elidedText(self.names[number], Qt.TextElideMode.ElideMiddle, area.width())
        painter.drawText(area, side | _Align.AlignVCenter, name)

    def _paint_cell(self, painter: QPainter, truth: int, answer: int, total: int) -> None:
        count, area = int(self.counts[truth, answer]), QRectF(self.cell_rect(truth, answer)).adjusted(1, 1, -1, -1)
        share = count / max(total, 1)
        right, radius = truth == answer, min(self._side / 8, 6)
        # The root lets one error in a hundred show beside a full diagonal.
        opacity = 0.15 + 0.8 * share if right else 0.14 + 0.5 * share**0.5
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(
            theme.colour("accent" if right else "error", opacity) if count else theme.colour("border", 0.35)
        )
        painter.drawRoundedRect(area, radius, radius)
        if (truth, answer) == self.current:
            pen = painter.pen()
            pen.setStyle(Qt.PenStyle.SolidLine)
            pen.setColor(theme.colour("accent_text" if self.hasFocus() else "text"))
            pen.setWidthF(2)
            painter.setPen(pen)
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawRoundedRect(area.adjusted(0.5, 0.5, -0.5, -0.5), radius, radius)
        if count:
            text = f"{count:,}" if count < (1000 if self._side < 48 else 100_000) else _abbreviate(count)
            font = QFont(self.font())
            font.setPixelSize(min(10 + self._side // 16, 17))
            font.setWeight(QFont.Weight.Medium)
            painter.setFont(font)
            painter.setPen(theme.colour("on_accent" if right and opacity > 0.6 else "text"))
            painter.drawText(area, _Align.AlignCenter, text)


def _abbreviate(count: int) -> str:
    size, unit = (1e9, "G") if count >= 1e9 else (1e6, "M") if count >= 1e6 else (1e3, "k")
    return f"{count / size:.0f}{unit}"
