"""Accuracy against latency, with a dot for each export whose area grows with its size."""

from collections.abc import Sequence
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QFont

from lenscast.cast.result import Exported
from lenscast.runtime.metrics.review import metric_text, metric_title, number_text
from lenscast_ui.export.wording import VERDICTS
from lenscast_ui.theme import theme
from lenscast_ui.widgets.plot import Plot

_WIDEST, _NARROWEST = 36, 17  # pixels; the number has to fit inside
_LEAST_SPAN = 0.02  # of the metric, so that a tiny difference does not look large


class TradeoffPlot(Plot):
    chosen = Signal(int)  # a result's place in the list

    def __init__(self) -> None:
        super().__init__()
        self._metric = ""
        self._shown: dict[int, tuple[float, float, Exported]] = {}
        self._selected = -1
        self.dots = pg.ScatterPlotItem()
        self.dots.sigClicked.connect(self._announce)
        self.left.text_of = self._tick
        self.bottom.text_of = lambda value: f"{number_text(value)} ms"
        self.bottom.set_title("Latency. A larger dot is a larger file; the line is the checkpoint")
        theme.changed.connect(self._draw)

    def fill(self, results: Sequence[Exported], metric: str) -> None:
        """Hides itself where nothing was timed."""
        self._metric = metric
        self.setAccessibleName(f"{metric_title(metric)} against latency")
        self.left.set_title(metric_title(metric))
        self._shown = {
            number: (result.latency_ms, result.metrics[self._metric], result)
            for number, result in enumerate(results)
            if result.latency_ms is not None and self._metric in result.metrics
        }
        self.setVisible(bool(self._shown))
        self._draw()

    def select(self, number: int) -> None:
        self._selected = number
        self._draw()

    def _draw(self) -> None:
        self.view.clear()
        if not self._shown:
            return
        latencies, scores, results = zip(*self._shown.values(), strict=True)
        before = results[0].checkpoint_metrics.get(self._metric, scores[0])
        self.view.addItem(pg.InfiniteLine(before, 0, pg.mkPen(theme.colour("faint"), style=Qt.PenStyle.DashLine)))
        self.view.addItem(self.dots)
        largest, spots = max(1, *(result.bytes for result in results)), []
        font = self.font()
        font.setPixelSize(11)
        font.setWeight(QFont.Weight.DemiBold)
        for number, (latency, score, result) in self._shown.items():
            tone, selected = VERDICTS[result.status][1], number == self._selected
            spots.append(
                {
                    "pos": (latency, score),
                    "data": number,
                    "size": max(_WIDEST * (result.bytes / largest) ** 0.5, _NARROWEST),
                    "brush": theme.colour(tone, 0.3),
                    "pen": pg.mkPen(theme.colour("accent_text" if selected else tone), width=2.5 if selected else 1),
                }
            )
            label = pg.TextItem(str(number + 1), theme.colour("text"), anchor=(0.5, 0.5))
            label.setFont(font)
            label.setPos(latency, score)
            self.view.addItem(label)
        self.dots.setData(spots)
        low, high = min(before, *scores), max(before, *scores)
        margin = 0.3 * max(high - low, _LEAST_SPAN * high) or _LEAST_SPAN
        self.view.setRange(xRange=(0, 1.15 * max(latencies)), yRange=(low - margin, high + margin), padding=0)

    def _tick(self, value: float) -> str:
        text = metric_text(self._metric, value)
        return "" if text.endswith("%") and not -1e-9 < value < 1 + 1e-9 else text  # that room is only for the dots

    def _announce(self, _: object, spots: Any) -> None:
        self.chosen.emit(min(spots, key=lambda spot: spot.size()).data())  # a small one may lie within a large one
