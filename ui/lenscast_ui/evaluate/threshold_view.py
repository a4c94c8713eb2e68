"""The tab that shows precision and recall as a threshold moves."""

from dataclasses import replace

import numpy as np

from lenscast.core.wording import counted
from lenscast.runtime.metrics.evaluation import Evaluation
from lenscast.runtime.metrics.multi_label import label_limits
from lenscast.runtime.metrics.rates import Rate
from lenscast.runtime.metrics.review import OperatingPoint, PrecisionRecallCurve
from lenscast_ui.evaluate.run_evaluation import RunEvaluation, class_rank
from lenscast_ui.evaluate.threshold_control import ThresholdControl
from lenscast_ui.evaluate.views import EvaluationView
from lenscast_ui.outcomes.metrics import rate_note
from lenscast_ui.outcomes.threshold_plots import THRESHOLD_GRID, RatePlot
from lenscast_ui.widgets.buttons import Select
from lenscast_ui.widgets.layout import column, row
from lenscast_ui.widgets.panels import Stat
from lenscast_ui.widgets.text import Text


class ThresholdView(EvaluationView):
    place = "nowhere"

    def __init__(self) -> None:
        super().__init__()
        self.plot = RatePlot(("Precision", "Recall"))
        self.subject, self.dial = Select(name="Class"), ThresholdControl(self, self.plot)
        self.subject.setMinimumWidth(130)
        self.accepted, self.precision, self.recall = Stat("At or above it"), Stat("Precision"), Stat("Recall")
        self.meaning = Text("", "muted", wrap=True)
        figures = row((self.accepted, 2), (self.precision, 3), (self.recall, 3))
        top, foot = row(self.subject, (self.dial.controls, 1), gap=12), row((self.meaning, 1), self.dial.save_buttons)
        self.setLayout(column(top, figures, (self.plot, 1), foot, gap=10))
        self.subject.chosen.connect(self._draw)
        self.dial.moved.connect(self._show_point)
        self.dial.keep_requested.connect(self._keep)

    @staticmethod
    def title(result: RunEvaluation) -> str | None:
        outcomes = result.whole.outcomes
        objects = any(mark.match is not None for outcome in outcomes for mark in outcome.found)
        scored = outcomes and outcomes[0].score is not None and not result.has_heat
        return "Threshold" if objects or scored else None

    def present(self, result: RunEvaluation) -> None:
        self._result, self._marks = result, result.has_marks
        names = {each.name: each.name for each in result.evaluation.classes}
        self._limits, before = label_limits(result.signature), self.subject.value()
        everything = {} if self._limits else {None: "All classes" if self._marks else "Any answer"}
        self.subject.set_choices({**everything, **names})
        if self._limits:
            self.subject.set_value(before if before in names else min(result.evaluation.classes, key=class_rank).name)
        self.subject.setVisible(len(names) > 1)
        self.dial.begin(result, may_keep=self._marks)
        self._draw()
        self.picked.emit("", [])

    def _keep(self, threshold: float | None) -> None:
        """With a threshold for each label, it keeps that of the label on show."""
        if threshold is None or not self._limits:
            self.threshold_chosen.emit(threshold, None, None)
            return
        rules = self._result.signature.details.rules
        limits = rules.class_thresholds | {self.subject.value(): threshold}
        self.threshold_chosen.emit(None, None, replace(rules, class_thresholds=limits))

    def _draw(self) -> None:
        result, name = self._result, self.subject.value()
        if self._limits:
            self.dial.begin(result, may_keep=True, own=self._limits[name])
        curve = _ObjectThresholds if self._marks else PrecisionRecallCurve
        self._thresholds = curve(result.held_out if self._limits else result.whole, name)
        self.plot.draw(self._thresholds.curves(THRESHOLD_GRID))
        self._show_point()

    def _show_point(self) -> None:
        point = self._thresholds.at(self.dial.value)
        self.accepted.set(f"{point.accepted:,}")
        for stat, total in ((self.precision, point.accepted), (self.recall, point.positives)):
            if total:
                stat.set(f"{point.right / total:.1%}", rate_note(Rate(point.right, total)))
            else:
                stat.set("–", "No samples")
        wrong = point.accepted - point.right
        if self.subject.value() is None and not self._marks:
            left = counted(point.positives - point.accepted, self._result.noun)
            self.meaning.setText(f"{counted(wrong, 'wrong answer')} would pass, and {left} would go to a person.")
        else:
            missed = point.positives - point.right
            source = ", by cross-validation" if self._limits and self._result.held_out.folds else ""
            self.meaning.setText(
                f"{counted(wrong, 'false alarm')}, and {missed:,} of {point.positives:,} missed{source}."
            )


class _ObjectThresholds(PrecisionRecallCurve):
    """Counts the objects that were found, in place of the samples."""

    def __init__(self, evaluation: Evaluation, name: str | None) -> None:
        labelled, found = (
            [mark for marks in side for mark in marks if mark.verdict != "ignored" and name in (None, mark.label)]
            for side in ([o.labelled for o in evaluation.outcomes], [o.found for o in evaluation.outcomes])
        )
        self._scores = np.array([mark.score for mark in found], float)
        self._right, self._positives = np.array([mark.verdict == "right" for mark in found], bool), len(labelled)

    def at(self, threshold: float) -> OperatingPoint:
        accepted = self._scores >= threshold
        return OperatingPoint(threshold, int(accepted.sum()), int(self._right[accepted].sum()), self._positives)
