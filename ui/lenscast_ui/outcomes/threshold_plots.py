"""Plots over the scores from 0 to 1, with a line at the threshold: two rates, or two histograms."""

from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike, NDArray
from PySide6.QtCore import Qt

from lenscast_ui.theme import theme
from lenscast_ui.widgets.plot import Plot

THRESHOLD_GRID = np.linspace(0, 1, 201)
_LEGEND = 32  # pixels
_EDGES = np.linspace(0, 1, 41)
_LOWEST_BAR = 0.08  # of the highest, so that a single picture shows beside thousands
_REVIEW_TINT = 255, 176, 31, 60
_TITLE = 20  # pixels beyond a histogram's highest bar, for its name


class ThresholdPlot(Plot):
    def __init__(self, movable: bool) -> None:
        super().__init__()
        self.rule = pg.InfiniteLine(movable=movable, bounds=(0, 1))
        self.rule.setZValue(10)
        if movable:
            self.rule.addMarker("o", 0.5, 6)
            self.rule.setCursor(Qt.CursorShape.SizeHorCursor)
        self.view.addItem(self.rule)
        theme.changed.connect(self._tint)

    def _tint(self) -> None:
        self.rule.setPen(pg.mkPen(theme.colour("text", 0.8), width=1.5, style=Qt.PenStyle.DashLine))
        self.rule.setHoverPen(pg.mkPen(theme.colour("text"), width=2))


class RatePlot(ThresholdPlot):
    def __init__(self, names: tuple[str, str]) -> None:
        super().__init__(movable=True)
        self.bottom.set_title("Threshold")
        self.left.text_of = lambda value: f"{value:.0%}" if value <= 1 else ""
        self._legend = pg.LegendItem(offset=(4, 1), colCount=2, horSpacing=6, verSpacing=0)
        self._legend.setParentItem(self.view)
        self._curves = [pg.PlotCurveItem(pen=pg.mkPen(theme.class_colour(n), width=2), antialias=True) for n in (0, 1)]
        for curve, name in zip(self._curves, names, strict=True):
            self.view.addItem(curve)
            self._legend.addItem(curve, name)
        self.view.sigResized.connect(self._fit_legend)
        self._tint()
        self._fit_legend()

    def draw(self, curves: Sequence[NDArray[np.float64]]) -> None:
        """Each curve has one value for each point of `THRESHOLD_GRID`."""
        for curve, heights in zip(self._curves, curves, strict=True):
            curve.setData(THRESHOLD_GRID, heights, connect="finite")

    def _fit_legend(self) -> None:
        """Leave space for the legend above 100%."""
        top = 1 + 1.04 * _LEGEND / max(self.view.height() - _LEGEND, _LEGEND)
        self.view.setRange(xRange=(-0.02, 1.02), yRange=(-0.04, top), padding=0)
        self.rule.setSpan(0, 1.04 / (top + 0.04))

    def _tint(self) -> None:
        super()._tint()
        for _, label in self._legend.items:
            label.setText(label.text, color=theme.colour("muted"))


class ScoreHistogram(ThresholdPlot):
    """Two groups of scores, one above the axis and one below it. Each has its own scale, since one is often small."""

    def __init__(self, names: tuple[str, str], movable: bool) -> None:
        super().__init__(movable)
        self._names = names
        self.counts = [np.zeros(len(_EDGES) - 1, int)] * 2
        self._bars = [pg.BarGraphItem(x=[], height=[], width=0, pen=pg.mkPen(None)) for _ in range(3)]
        self._titles = [pg.TextItem(anchor=(0, side)) for side in (0, 1)]
        self._rejected, self._reviewed = (pg.LinearRegionItem(movable=False, pen=pg.mkPen(None)) for _ in range(2))
        self._axis = pg.InfiniteLine(0, 0)
        font = self.font()
        font.setPixelSize(11)
        for title in self._titles:
            title.setFont(font)
        for item in (self._rejected, self._reviewed, self._axis, *self._bars, *self._titles):
            self.view.addItem(item)
        self.left.hide()
        self.centralLayout.setContentsMargins(6, 0, 6, 0)
        self.view.sigResized.connect(self._fit_titles)
        self._fit_titles()
        self.setMinimumHeight(96)
        self.shade(None)
        self._tint()

    def draw(self, upper: ArrayLike, lower: ArrayLike, training: ArrayLike = ()) -> None:
        """The scores of `training` pictures are stacked, paler, on the upper ones."""
        above, below, more = (np.histogram(np.clip(scores, 0, 1), _EDGES)[0] for scores in (upper, lower, training))
        self.counts = [above, below]
        stacks = (above + more, above + more, 1), (above, above + more, 1), (below, below, -1)
        for bars, (counts, whole, side) in zip(self._bars, stacks, strict=True):
            heights = np.where(counts, np.maximum(counts / max(whole.max(), 1), _LOWEST_BAR), 0)
            bars.setOpts(x=(_EDGES[1:] + _EDGES[:-1]) / 2, height=side * heights, width=0.84 * _EDGES[1])
        extra = f", and {more.sum():,} from training" if more.any() else ""
        self._titles[0].setText(f"{self._names[0]}: {above.sum():,}{extra}")
        self._titles[1].setText(f"{self._names[1]}: {below.sum():,}")
        self.setAccessibleName("Histograms of scores. " + ", ".join(title.toPlainText() for title in self._titles))

    def shade(self, fail_from: float | None, review: tuple[float, float] | None = None) -> None:
        """Tint the scores that fail, and those that go to a person."""
        self._rejected.setVisible(fail_from is not None)
        self._rejected.setRegion((fail_from or 0, 1.02))
        self._reviewed.setVisible(review is not None)
        self._reviewed.setRegion(review or (0, 0))

    def _fit_titles(self) -> None:
        top = 1 + _TITLE / max(self.view.height() / 2 - _TITLE, _TITLE / 2)
        self.view.setRange(xRange=(-0.02, 1.02), yRange=(-top, top), padding=0)
        for title, side in zip(self._titles, (1, -1), strict=True):
            title.setPos(0, side * top)

    def _tint(self) -> None:
        super()._tint()
        self._axis.setPen(theme.colour("outline"))
        for bars, colour in zip(self._bars, (("success", 0.35), ("success", 0.85), ("error", 0.85)), strict=True):
            bars.setOpts(brush=theme.colour(*colour))
        for title, tone in zip(self._titles, ("success", "error"), strict=True):
            title.setColor(theme.colour(tone))
        self._rejected.setBrush(theme.colour("error", 0.07))
        self._reviewed.setBrush(pg.mkBrush(_REVIEW_TINT))
