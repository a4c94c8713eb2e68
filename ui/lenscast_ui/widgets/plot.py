"""A pyqtgraph plot in the theme's colours."""

import html
from collections.abc import Callable

import pyqtgraph as pg
from PySide6.QtCore import QRectF, QSize, Qt

from lenscast.runtime.metrics.review import number_text
from lenscast_ui.theme import theme

_GRID = 0.14  # opacity
_MIN_TICK_GAP = 15  # pixels, for a line of text


class Axis(pg.AxisItem):
    def __init__(self, side: str, view: pg.ViewBox) -> None:
        super().__init__(side, linkView=view, maxTickLength=0)
        self.text_of: Callable[[float], str] = number_text
        self._title = ""
        self.enableAutoSIPrefix(False)
        self.setZValue(-1000)

    def set_title(self, title: str) -> None:
        self._title = title
        self.recolour()

    def recolour(self) -> None:
        self.setPen(theme.colour("outline", self.orientation == "bottom"))
        self.setTickPen(theme.colour("muted"))
        self.setTextPen(theme.colour("muted"))
        if self._title:
            self.setLabel(html.escape(self._title), **{"color": theme.colour("muted").name(), "font-size": "11px"})

    def tickSpacing(self, low: float, high: float, size: float) -> list[tuple[float, float]]:
        levels: list[tuple[float, float]] = super().tickSpacing(low, high, size)
        crowded = levels and levels[0][0] * size < _MIN_TICK_GAP * abs(high - low)
        return [(2 * spacing, offset) for spacing, offset in levels] if crowded else levels

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        return [self.text_of(10**value if self.logMode else value) for value in values]

    def boundingRect(self) -> QRectF:
        return super().boundingRect().adjusted(0, -8, 10, 0)  # or a label near an end is left out


class Plot(pg.GraphicsView):
    """A view and two axes, made to sit on a `Card`. pyqtgraph's `PlotWidget` takes long enough to build to be felt."""

    def __init__(self, upright_grid: bool = False) -> None:
        super().__init__(background=None)
        self.view = pg.ViewBox(enableMenu=False, enableMouse=False)
        self.left, self.bottom = Axis("left", self.view), Axis("bottom", self.view)
        self.left.setTickDensity(1.9)
        self.left.setGrid(_GRID)
        self.bottom.setGrid(upright_grid and _GRID)
        font = self.font()
        font.setPixelSize(11)
        for axis in (self.left, self.bottom):
            axis.setStyle(tickFont=font, tickTextOffset=6, maxTickLevel=0, tickAlpha=None if axis.grid else 0)
        for item, place in ((self.left, (0, 0)), (self.view, (0, 1)), (self.bottom, (1, 1))):
            self.centralLayout.addItem(item, *place)
        self.centralLayout.setContentsMargins(0, 8, 10, 0)
        self.centralLayout.setSpacing(0)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setAntialiasing(True)
        theme.changed.connect(self._recolour)
        self._recolour()

    def sizeHint(self) -> QSize:
        return QSize(240, 120)

    def _recolour(self) -> None:
        self.left.recolour()
        self.bottom.recolour()
