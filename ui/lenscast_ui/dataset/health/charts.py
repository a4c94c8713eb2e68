"""The charts of Health. Each bar opens its samples, by a click or by Enter."""

import numpy as np
from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QFont, QMouseEvent, QPainter

from lenscast.datasets.health.histograms import Histogram
from lenscast.datasets.queries import Counts
from lenscast_ui.dataset.browse.cells import LEFT, RIGHT, elided, set_font
from lenscast_ui.dataset.browse.virtual import VirtualView
from lenscast_ui.dataset.label_commands import SPLIT_NAMES
from lenscast_ui.dataset.overlay import Overlay
from lenscast_ui.theme import theme

_ROW, _ROWS = 24, 10
_SHADES = {"train": 1, "val": 0.55, "test": 0.3, None: 0.15}


class _Chart(VirtualView):
    def __init__(self, name: str, bars: int, height: int) -> None:
        super().__init__(name)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAsNeeded)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFixedHeight(height)
        self.viewport().setCursor(Qt.CursorShape.PointingHandCursor)
        self.chosen = np.zeros(bars, bool)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (position := self.position_at(event.position().toPoint())) is not None:
            self.activated.emit(position)

    def _cell(self, painter: QPainter, position: int) -> QRectF:
        cell = QRectF(self.cell_rect(position))
        painter.fillRect(cell, theme.colour("hover", self.has_focus_ring(position)))
        set_font(painter, 11, QFont.Weight.Normal)
        return cell


class BalanceChart(_Chart):
    """The images or objects of each class, largest first, shaded by split."""

    def __init__(self, counts: Counts, classes: list[str]) -> None:
        self._overlay = Overlay(classes)
        self.unit, self._sizes = counts.balance()
        self.names = list(self._sizes)
        super().__init__("Class balance", len(self.names), _ROW * min(len(self.names), _ROWS))

    def columns(self) -> int:
        return 1

    def cell_size(self) -> QSize:
        return QSize(max(self.viewport().width(), 1), _ROW)

    def describe(self, position: int) -> str:
        name = self.names[position]
        parts = [f"{title} {number:,}" for split, title in SPLIT_NAMES.items() if (number := self._sizes[name][split])]
        return f"{name}, {self.unit}: {' · '.join(parts) or 'in no split'}"

    def paint_cells(self, painter: QPainter, positions: range) -> None:
        for position in positions:
            cell, name = self._cell(painter, position), self.names[position]
            splits, most = self._sizes[name], self._sizes[self.names[0]].total()
            painter.setPen(theme.colour("muted"))
            painter.drawText(cell.adjusted(0, 0, -2, 0), RIGHT, f"{splits.total():,}")
            left, room = 104.0, cell.width() - 116 - painter.fontMetrics().horizontalAdvance(f"{most:,}")
            set_font(painter, 12, QFont.Weight.Normal)
            painter.setPen(theme.colour("text"))
            painter.drawText(cell, LEFT, elided(painter, name, left - 8))
            painter.setPen(Qt.PenStyle.NoPen)
            for split, shade in _SHADES.items():
                if splits[split]:
                    colour, width = self._overlay.colour(name), max(room * splits[split] / most, 2)
                    colour.setAlphaF(shade)
                    painter.setBrush(colour)
                    painter.drawRoundedRect(QRectF(left, cell.top() + 6, width - 1, _ROW - 12), 2, 2)
                    left += width


class HistogramChart(_Chart):
    def __init__(self, histogram: Histogram) -> None:
        self.histogram = histogram
        super().__init__(histogram.title, len(histogram.bars), 112)

    def columns(self) -> int:
        return len(self.histogram.bars)

    def cell_size(self) -> QSize:
        return QSize(max(min(self.viewport().width() // self.columns(), 96), 1), max(self.viewport().height(), 1))

    def describe(self, position: int) -> str:
        bar = self.histogram.bars[position]
        span = f"{bar.low:,.10g} to under {bar.high:,.10g}"
        return f"{self.histogram.title} from {span} ({self.histogram.unit}): {bar.count:,}"

    def paint_cells(self, painter: QPainter, positions: range) -> None:
        bars = self.histogram.bars
        most, every = max(bar.count for bar in bars), -(-36 // self.cell_size().width())
        for position in positions:
            cell, bar = self._cell(painter, position), bars[position]
            floor = cell.bottom() - 18
            height = max((floor - 16) * bar.count / most, 2 * bool(bar.count))
            painter.fillRect(QRectF(cell.left(), floor, cell.width(), 1), theme.colour("outline"))
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.class_colour(0))
            painter.drawRoundedRect(QRectF(cell.left() + 1, floor - height, cell.width() - 2, height), 2, 2)
            painter.setPen(theme.colour("muted"))
            if position % every == 0:
                painter.drawText(QRectF(cell.left(), floor + 2, 80, 16), LEFT, _short(bar.low))
            if bar.count:
                set_font(painter, 10, QFont.Weight.Normal)
                above = QRectF(cell.left() - 10, floor - height - 15, cell.width() + 20, 14)
                painter.drawText(above, Qt.AlignmentFlag.AlignCenter, _short(bar.count, 2))


def _short(number: float, digits: int = 4) -> str:
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(number) >= size and (digits < 4 or abs(number) >= 1e4):
            return f"{float(f'{number / size:.{digits}g}'):g}{letter}"
    return f"{number:.6g}"
