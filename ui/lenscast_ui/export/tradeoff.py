"""Accuracy against latency, with a dot for each model whose area grows with its size."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyqtgraph as pg
from PySide6.QtCore import QLineF, QPointF, Qt, Signal
from PySide6.QtGui import QFont

from lenscast.cast.result import Exported
from lenscast.runtime.metrics.review import metric_text, metric_title, number_text
from lenscast_ui.export.wording import VERDICTS
from lenscast_ui.theme import theme
from lenscast_ui.widgets.plot import Plot

_WIDEST, _NARROWEST = 36, 17  # pixels; the number has to fit inside
_LABEL_PX = 13  # labels any closer would overlap
_TITLE = "Latency. A larger dot is a larger file; the line is the checkpoint"
_LEAST_SPAN = 0.02  # of the metric, so that a tiny difference does not look large


class Dot(NamedTuple):
    latency_ms: float
    score: float
    bytes: int
    tone: str
    label: str


class TradeoffPlot(Plot):
    """`log` suits latencies that differ many times over."""

    chosen = Signal(int)  # a dot's key

    def __init__(self, title: str = _TITLE, log: bool = False) -> None:
        super().__init__()
        self._metric, self._log = "", log
        self._shown: dict[int, Dot] = {}
        self._selected, self._before = -1, 0.0
        self._max_ms: float | None = None
        self.dots = pg.ScatterPlotItem()
        self.labels: list[pg.TextItem] = []
        self.view.sigResized.connect(self._place_labels)
        self.dots.sigClicked.connect(self._announce)
        self.left.text_of = self._tick
        self.bottom.text_of = lambda value: f"{number_text(value)} ms"
        self.bottom.set_title(title)
        theme.changed.connect(self._draw)

    def fill(self, results: Sequence[Exported], metric: str) -> None:
        """Hides itself where nothing was timed."""
        timed = {at: each for at, each in enumerate(results) if each.latency_ms is not None and metric in each.metrics}
        dots = {
            at: Dot(each.latency_ms or 0, each.metrics[metric], each.bytes, VERDICTS[each.status][1], str(at + 1))
            for at, each in timed.items()
        }
        before = next((each.checkpoint_metrics.get(metric, each.metrics[metric]) for each in timed.values()), 0)
        self.show_dots(dots, metric, before)

    def show_dots(self, dots: dict[int, Dot], metric: str, before: float, max_ms: float | None = None) -> None:
        """Lines mark the score to compare with, and any limit on the latency."""
        self._shown, self._metric, self._before, self._max_ms = dots, metric, before, max_ms
        self.setAccessibleName(f"{metric_title(metric)} against latency")
        self.left.set_title(metric_title(metric))
        self.setVisible(bool(dots))
        self._draw()

    def select(self, number: int) -> None:
        self._selected = number
        self._draw()

    def _across(self, latency: float) -> float:
        return math.log10(latency) if self._log else latency

    def _draw(self) -> None:
        self.view.clear()
        self.labels = []
        if not self._shown:
            return
        latencies, scores, sizes, _, _ = zip(*self._shown.values(), strict=True)
        before, dashed = self._before, pg.mkPen(theme.colour("faint"), style=Qt.PenStyle.DashLine)
        self.view.addItem(pg.InfiniteLine(before, 0, dashed))
        if self._max_ms:
            latencies = (*latencies, self._max_ms)
            self.view.addItem(pg.InfiniteLine(self._across(self._max_ms), 90, pg.mkPen(theme.colour("warning"))))
        self.view.addItem(self.dots)
        spots = []
        for number, dot in self._shown.items():
            place, selected = (self._across(dot.latency_ms), dot.score), number == self._selected
            pen = pg.mkPen(theme.colour("accent_text" if selected else dot.tone), width=2.5 if selected else 1)
            size = max(_WIDEST * (dot.bytes / max(1, *sizes)) ** 0.5, _NARROWEST)
            spots.append({"pos": place, "data": number, "size": size, "brush": theme.colour(dot.tone, 0.3), "pen": pen})
        self.dots.setData(spots)
        high = max(before, *scores)
        low = min(before, *scores, (1 - _LEAST_SPAN) * high)
        margin = 0.3 * (high - low) or _LEAST_SPAN
        across = (0.0, 1.15 * max(latencies))
        if self._log:
            across = math.log10(min(latencies) / 1.6), math.log10(1.6 * max(latencies))
            ticks = [step * 10.0**power for power in range(-2, 6) for step in (1, 2, 5)]
            self.bottom.setTicks([[(math.log10(tick), f"{tick:,g}") for tick in ticks]])
        self.view.setRange(xRange=across, yRange=(low - margin, high + margin), padding=0)
        self._place_labels()

    def _place_labels(self) -> None:
        """Dots that cover each other share one label, which stands under them."""
        for label in self.labels:
            self.view.removeItem(label)
        groups: list[tuple[QPointF, list[str]]] = []
        for dot in self._shown.values():
            place = self.view.mapFromView(QPointF(self._across(dot.latency_ms), dot.score))
            if near := [texts for other, texts in groups if QLineF(place, other).length() < _LABEL_PX]:
                near[0].append(dot.label)
            else:
                groups.append((place, [dot.label]))
        self.labels, font = [], self.font()
        font.setPixelSize(11)
        font.setWeight(QFont.Weight.DemiBold)
        for place, texts in groups:
            label = pg.TextItem(", ".join(texts), theme.colour("text"), anchor=(0.5, -0.7 if texts[1:] else 0.5))
            label.setFont(font)
            label.setPos(self.view.mapToView(place))
            self.view.addItem(label)
            self.labels.append(label)

    def _tick(self, value: float) -> str:
        text = metric_text(self._metric, value)
        return "" if text.endswith("%") and not -1e-9 < value < 1 + 1e-9 else text  # that room is only for the dots

    def _announce(self, _: object, spots: Any) -> None:
        self.chosen.emit(min(spots, key=lambda spot: spot.size()).data())  # a small one may lie within a large one
