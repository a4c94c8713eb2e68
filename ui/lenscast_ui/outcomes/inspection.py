"""A model's verdicts on a set of pictures: the counts of its errors, and the pictures behind each count."""

from collections.abc import Mapping
from dataclasses import dataclass

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtWidgets import QButtonGroup, QPushButton, QSizePolicy, QWidget

from lenscast.runtime.decoders.verdict import Verdict, VerdictRules
from lenscast.runtime.metrics.evaluation import Evaluation, Outcome
from lenscast.runtime.metrics.inspection import InspectionCounts, InspectionCurve
from lenscast.runtime.metrics.rates import percent
from lenscast_ui.outcomes.marks import MarkStyle
from lenscast_ui.outcomes.threshold_plots import ScoreHistogram
from lenscast_ui.widgets.layout import column, row
from lenscast_ui.widgets.text import ElidedLabel, plain_tip

VERDICT_TONES = {"pass": "success", "review": "warning", "fail": "error"}
_CLOSEST = 12  # pictures that are shown where there is no error


@dataclass(frozen=True, slots=True)
class Inspection:
    curve: InspectionCurve
    rules: VerdictRules
    threshold: float
    outcomes: Mapping[int, Outcome]  # by id, with all their marks; those that are drawn lack the weak ones

    @classmethod
    def of(cls, evaluation: Evaluation, good: str | None, rules: VerdictRules, threshold: float) -> "Inspection":
        outcomes = {outcome.id: outcome for outcome in evaluation.outcomes}
        return cls(InspectionCurve(evaluation, good, rules), rules, threshold, outcomes)

    @property
    def lowest_limit(self) -> float:
        """No prediction under this score changes a verdict."""
        return min(self.rules.listed_from(label, self.threshold) for label in ("", *self.rules.class_thresholds))

    @property
    def counts(self) -> InspectionCounts:
        return self.curve.at(self.threshold)

    @property
    def style(self) -> MarkStyle:
        return MarkStyle(threshold=self.threshold, judge=self.verdict)

    def verdict(self, outcome: Outcome) -> Verdict:
        return self.curve.verdict(self.outcomes.get(outcome.id, outcome), self.threshold)

    def shade(self, histogram: ScoreHistogram) -> None:
        start = self.rules.review_from
        histogram.rule.setValue(self.threshold)
        histogram.shade(self.threshold, None if start is None else (min(start, self.threshold), self.threshold))

    def samples(self, side: str) -> tuple[str, list[Outcome]]:
        """Return a heading and the pictures behind a count. Where there are none, those that came closest."""
        curve = self.curve
        if side == "reviews":
            return "For review", curve.reviewed(self.threshold)
        if side == "escapes":
            errors = curve.escaped(self.threshold)
            return ("Bad, and passed", errors) if errors else ("Nearest to passing", curve.escaped(2)[:_CLOSEST])
        errors = curve.falsely_rejected(self.threshold)
        return ("Good, and failed", errors) if errors else ("Nearest to failing", curve.falsely_rejected(0)[:_CLOSEST])


class CountButton(QPushButton):
    """A count, with its name above it and a note below. It selects the pictures that it counts."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name, self.value = ElidedLabel(name, "caption"), ElidedLabel("–", "figure")
        self.note = ElidedLabel("", "caption")
        self._lines = column(self.name, self.value, self.note, gap=0, margin=(9, 5, 3, 5))
        self.setLayout(self._lines)
        self.setCheckable(True)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)

    def set(self, value: str, note: str, tip: str = "") -> None:
        self.value.setText(value)
        self.note.setText(note)
        self.setAccessibleName(f"{self.name.text()}: {value}, {note}")
        self.setToolTip(plain_tip(tip))

    def sizeHint(self) -> QSize:
        return self._lines.sizeHint()

    def minimumSizeHint(self) -> QSize:
        return self._lines.minimumSize()


class InspectionFigures(QWidget):
    """The count is the headline and the rate is not, since '0.0%' of two parts would flatter."""

    chosen = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.escapes, self.rejects = CountButton("Escapes"), CountButton("False rejects")
        self.reviews = CountButton("For review")
        self._sides = {"escapes": self.escapes, "rejects": self.rejects, "reviews": self.reviews}
        self._group = QButtonGroup(self)
        for button in self._sides.values():
            self._group.addButton(button)
        self.escapes.setChecked(True)
        self._group.buttonClicked.connect(self.chosen)
        self.setLayout(row(*((button, 1) for button in self._sides.values()), gap=6))

    @property
    def side(self) -> str:
        return next(side for side, button in self._sides.items() if button.isChecked())

    def select_errors(self, counts: InspectionCounts) -> None:
        """Escapes matter most, unless there are only false rejects to see."""
        only_rejects = not counts.bad or (counts.false_rejects and not counts.escapes)
        (self.rejects if only_rejects else self.escapes).setChecked(True)

    def show_counts(self, inspection: Inspection) -> None:
        counts, has_band = inspection.counts, inspection.rules.review_from is not None
        for button, rate, kind in ((self.escapes, counts.escaped, "bad"), (self.rejects, counts.rejected, "good")):
            if rate.total:
                bound = f"{'Up to' if has_band else 'Could be as high as'} {percent(rate.high)}"
                button.set(rate.counted, bound, f"{rate.cell} of the {kind} pictures, with 95% confidence")
            else:
                button.set("–", f"No {kind} pictures")
        sides = f"{counts.reviewed_bad:,} bad, {counts.reviewed_good:,} good"
        self.reviews.set(f"{counts.reviewed_bad + counts.reviewed_good:,}", sides, f"{sides} go to a person")
        self.reviews.setVisible(has_band)
        if self.reviews.isChecked() and not has_band:
            self.select_errors(counts)
