"""The pyqtgraph view inside a `CurvePlot`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor

from lenscast_ui.theme import theme
from lenscast_ui.widgets.plot import Plot
from lenscast_ui.widgets.series import Series

_MAX_MARKERS = 60


@dataclass
class PlotCurve:
    series: Series
    colour: QColor
    marks: bool


class CurveCanvas(Plot):
    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str, pg.PlotCurveItem] = {}
        self._unsmoothed: dict[str, pg.PlotCurveItem] = {}
        self.rule, self._dots = pg.InfiniteLine(), pg.ScatterPlotItem()
        self._dots.setZValue(1)
        self.view.setMouseEnabled(True, False)
        self.view.disableAutoRange()
        for item in (self.rule, self._dots):
            self.view.addItem(item, ignoreBounds=True)
        self.left.setWidth(54)

    def draw(
        self, curves: Mapping[str, PlotCurve], smoothing: float, log: bool, ring: tuple[float, float] | None
    ) -> None:
        """Draws what lies in the view's span of x, and fits the height to it. No curve may be empty."""

        def scaled(y: np.ndarray) -> np.ndarray:
            return np.log10(np.where(y > 0, y, math.nan)) if log else y

        self._keep_items_for(curves)
        left, right = self.view.viewRange()[0]
        span = left, right, max(int(self.view.width()), 50)
        heights = []
        dots: list[dict[str, Any]] = []
        for name, curve in curves.items():
            x, y = curve.series.outline(*span)
            heights.append(y := scaled(y))
            width = 2 if len(x) < span[2] / 2 else 1  # Qt is slow at wide lines that zigzag
            if smoothing and not curve.marks and len(x) > 2:
                faded = QColor(curve.colour)
                faded.setAlphaF(0.3)
                self._unsmoothed[name].setData(x, y, pen=pg.mkPen(faded), connect="finite")
                x, means = curve.series.smoothed(*span, smoothing)
                y, width = scaled(means), 2
            else:
                self._unsmoothed[name].setData([], [])
            self.lines[name].setData(x, y, pen=pg.mkPen(curve.colour, width=width), connect="finite")
            if (curve.marks or len(x) == 1) and len(x) <= _MAX_MARKERS:
                dots += [{"pos": at, "size": 6, "pen": None, "brush": curve.colour} for at in zip(x, y, strict=True)]
        if ring:
            place = ring[0], float(scaled(np.array(ring[1])))
            dots.append({"pos": place, "size": 13, "pen": theme.colour("text"), "brush": None})
        self._dots.setData([dot for dot in dots if math.isfinite(dot["pos"][1])])
        self.rule.setPen(pg.mkPen(theme.colour("faint"), style=Qt.PenStyle.DashLine))
        self._fit_height(np.concatenate(heights), log)

    def _keep_items_for(self, curves: Mapping[str, PlotCurve]) -> None:
        for items in (self._unsmoothed, self.lines):
            for name in items.keys() - curves.keys():
                self.view.removeItem(items.pop(name))
            for name in [name for name in curves if name not in items]:
                items[name] = pg.PlotCurveItem(antialias=items is self.lines)
                self.view.addItem(items[name], ignoreBounds=True)

    def _fit_height(self, heights: np.ndarray, log: bool) -> None:
        heights = heights[np.isfinite(heights)]
        low, high = (heights.min(), heights.max()) if len(heights) else (0, 1)
        margin = 0.1 * (high - low) or 0.05 * abs(high) or 1
        self.left.setLogMode(log)
        self.left.setStyle(maxTickLevel=int(log and high - low < 2))
        bottom = low - margin if log or low < 0 else max(low - margin, -0.06 * (high + margin))  # room for a dot at 0
        headroom = margin / 10 if low == high > 0 and not log else margin  # or a steady 100% would get a tick at 104%
        self.view.setYRange(bottom, high + headroom, padding=0)
