"""What a threshold on the score does to precision and recall."""

import numpy as np

from lenscast.core.wording import counted
from lenscast.runtime.decoders.classify import wilson
from lenscast.runtime.metrics.evaluation import Evaluation
from lenscast.runtime.metrics.review import OperatingPoint, Thresholds
from lenscast_ui.evaluate.choosers import View
from lenscast_ui.evaluate.dial import ACROSS, Dial
from lenscast_ui.evaluate.scored import Scored
from lenscast_ui.widgets import Select, Stat, Text, column, row


class ThresholdView(View):
    place = "nowhere"

    def __init__(self) -> None:
        super().__init__()
        self.subject, self.dial = Select(name="Class"), Dial(self, ("Precision", "Recall"))
        self.subject.setMinimumWidth(130)
        self.accepted, self.precision, self.recall = Stat("Reach it"), Stat("Precision"), Stat("Recall")
        self.meaning = Text("", "muted", wrap=True)
        figures = row((self.accepted, 2), (self.precision, 3), (self.recall, 3))
        top = row(self.subject, (self.dial.controls, 1), self.dial.keeping, gap=12)
        self.setLayout(column(top, figures, self.meaning, (self.dial.plot, 1), gap=10))
        self.subject.chosen.connect(self._draw)
        self.dial.moved.connect(self._show_point)
        self.dial.keep_asked.connect(lambda threshold: self.threshold_chosen.emit(threshold, None))

    @staticmethod
    def title(scored: Scored) -> str | None:
        outcomes = scored.whole.outcomes
        objects = any(mark.match is not None for outcome in outcomes for mark in outcome.found)
        return "Threshold" if objects or (outcomes and outcomes[0].score is not None) else None

    def present(self, scored: Scored) -> None:
        self._scored, self._marks = scored, scored.has_marks
        names = {each.name: each.name for each in scored.evaluation.classes}
        self.subject.set_choices({None: "All classes" if self._marks else "Any answer", **names})
        self.subject.setVisible(len(names) > 1)
        self.dial.begin(scored, may_keep=self._marks)
        self._draw()
        self.picked.emit("", [])

    def _draw(self) -> None:
        self._thresholds = (_OfObjects if self._marks else Thresholds)(self._scored.whole, self.subject.value())
        self.dial.draw(self._thresholds.curves(ACROSS))
        self._show_point()

    def _show_point(self) -> None:
        point = self._thresholds.at(self.dial.value)
        self.accepted.set(f"{point.accepted:,}")
        for stat, total in ((self.precision, point.accepted), (self.recall, point.positives)):
            if total:
                low, high = wilson(point.right, total)
                stat.set(f"{point.right / total:.1%}", f"95% interval {low:.1%} to {high:.1%}")
            else:
                stat.set("–", "No samples")
        wrong = point.accepted - point.right
        if self.subject.value() is None and not self._marks:
            left = counted(point.positives - point.accepted, self._scored.noun)
            self.meaning.setText(f"{counted(wrong, 'wrong answer')} would pass, and {left} would go to a person.")
        else:
            missed = point.positives - point.right
            self.meaning.setText(f"{counted(wrong, 'false alarm')}, and {missed:,} of {point.positives:,} missed.")


class _OfObjects(Thresholds):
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
