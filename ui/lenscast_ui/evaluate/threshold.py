"""What a threshold on the score does to precision and recall."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSlider

from lenscast.runtime.decoders.classify import wilson
from lenscast.runtime.review import Thresholds
from lenscast_ui.evaluate.choosers import View
from lenscast_ui.evaluate.scored import Scored
from lenscast_ui.theme import theme
from lenscast_ui.widgets import Select, Stat, Text, column, row
from lenscast_ui.widgets.plot import Plot
from lenscast_ui.wording import counted

_STEPS = 100


class ThresholdView(View):
    place = "nowhere"

    def __init__(self) -> None:
        super().__init__()
        self.subject = Select(name="Class")
        self.subject.setMinimumWidth(170)
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setRange(0, _STEPS)
        self.slider.setValue(_STEPS // 2)
        self.slider.setAccessibleName("Threshold")
        self.threshold, self.precision, self.recall = Stat("Threshold"), Stat("Precision"), Stat("Recall")
        self.meaning = Text("", "muted", wrap=True)
        self.plot = Plot()
        self.plot.bottom.set_title("Threshold")
        self.plot.view.setRange(xRange=(-0.02, 1.02), yRange=(-0.04, 1.06), padding=0)
        self.plot.left.text_of = lambda value: f"{value:.0%}"
        self._legend = pg.LegendItem(offset=(12, -12))
        self._legend.setParentItem(self.plot.view)
        self._curves = [pg.PlotCurveItem(pen=pg.mkPen(theme.class_colour(n), width=2), antialias=True) for n in (0, 1)]
        for curve, name in zip(self._curves, ("Precision", "Recall"), strict=True):
            self.plot.view.addItem(curve)
            self._legend.addItem(curve, name)
        self._rule = pg.InfiniteLine(movable=True, bounds=(0, 1))
        self.plot.view.addItem(self._rule)
        figures = row((self.threshold, 2), (self.precision, 3), (self.recall, 3))
        self.setLayout(
            column(row(self.subject, (self.slider, 1), gap=16), figures, self.meaning, (self.plot, 1), gap=10)
        )
        self.subject.chosen.connect(self._draw)
        self.slider.valueChanged.connect(self._show_point)
        self._rule.sigDragged.connect(lambda rule: self.slider.setValue(round(rule.value() * _STEPS)))
        theme.changed.connect(self._recolour)
        self._recolour()

    @staticmethod
    def title(scored: Scored) -> str | None:
        outcomes = scored.evaluation.outcomes
        return "Threshold" if outcomes and outcomes[0].score is not None else None

    def present(self, scored: Scored) -> None:
        self._scored = scored
        self.subject.set_choices({None: "Any answer", **{each.name: each.name for each in scored.evaluation.classes}})
        self._draw()
        self.picked.emit("", [])

    def _draw(self) -> None:
        self._thresholds = Thresholds(self._scored.evaluation, self.subject.value())
        across = np.arange(_STEPS + 1) / _STEPS
        for curve, heights in zip(self._curves, self._thresholds.curves(across), strict=True):
            curve.setData(across, heights, connect="finite")
        self._show_point()

    def _show_point(self) -> None:
        point, name = self._thresholds.at(self.slider.value() / _STEPS), self.subject.value()
        self._rule.setValue(point.threshold)
        self.threshold.set(f"{point.threshold:.2f}", f"{point.accepted:,} reach it")
        for stat, total in ((self.precision, point.accepted), (self.recall, point.positives)):
            if total:
                low, high = wilson(point.right, total)
                stat.set(f"{point.right / total:.1%}", f"95% interval {low:.1%} to {high:.1%}")
            else:
                stat.set("–", "No samples")
        wrong = point.accepted - point.right
        if name is None:
            left = counted(point.positives - point.accepted, self._scored.noun)
            self.meaning.setText(f"{counted(wrong, 'wrong answer')} would pass, and {left} would go to a person.")
        else:
            missed = point.positives - point.right
            self.meaning.setText(f"{counted(wrong, 'false alarm')}, and {missed:,} of {point.positives:,} missed.")

    def _recolour(self) -> None:
        self._rule.setPen(pg.mkPen(theme.colour("muted"), style=Qt.PenStyle.DashLine))
        self._rule.setHoverPen(pg.mkPen(theme.colour("text"), width=2))
        for _, label in self._legend.items:
            label.setText(label.text, color=theme.colour("muted"))
