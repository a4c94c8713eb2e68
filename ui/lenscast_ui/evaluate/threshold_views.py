"""The tabs that explore a threshold: precision against recall, and escapes against false rejects."""

from contextlib import suppress
from functools import partial

import numpy as np
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QMenu

from lenscast.core.errors import LenscastError
from lenscast.core.wording import counted
from lenscast.labels.task_spec import AnswerKind
from lenscast.runtime.metrics.evaluation import Evaluation, wilson_interval
from lenscast.runtime.metrics.inspection import InspectionCurve, good_class, has_alarms
from lenscast.runtime.metrics.review import OperatingPoint, PrecisionRecallCurve
from lenscast_ui.evaluate.run_evaluation import RunEvaluation
from lenscast_ui.evaluate.threshold_control import THRESHOLD_GRID, ThresholdControl
from lenscast_ui.evaluate.views import EvaluationView
from lenscast_ui.widgets.buttons import Button, SegmentedControl, Select
from lenscast_ui.widgets.layout import STRETCH, boxed, column, row
from lenscast_ui.widgets.panels import Stat
from lenscast_ui.widgets.text import Text

_SIDES = {"escapes": "Escapes", "rejects": "False rejects"}
_LIMITS = 0, 0.01, 0.05, 0.1  # shares
_NO_GOOD = "Every picture here has something labelled. Add good ones, with nothing in them, to count false rejects."


class EscapesView(EvaluationView):
    empty_text = "None"

    def __init__(self) -> None:
        super().__init__()
        self.dial, self.good = (
            ThresholdControl(self, ("Escapes", "False rejects")),
            Select(name="Class of good pictures"),
        )
        self.escapes, self.rejects = Stat("Escapes"), Stat("False rejects")
        self.side, self.note = SegmentedControl(_SIDES), Text(_NO_GOOD, "caption", wrap=True)
        self.find_button = Button("Find", "spark", "quiet", tip="The best threshold for a limit on one of the two")
        self.find_button.setMenu(menu := QMenu(self.find_button))
        menu.aboutToShow.connect(self._offer_thresholds)
        self._good_part = boxed(row(Text("Good class", "muted"), (self.good, 1)))
        self._debounce = QTimer(
            self, singleShot=True, interval=150
        )  # reload the pictures once the threshold stops moving
        figures, controls = row((self.escapes, 1), (self.rejects, 1)), row((self.dial.controls, 1), self.find_button)
        foot = row(self.side, STRETCH, self.dial.save_buttons)
        self.setLayout(column(self._good_part, figures, self.note, (self.dial.plot, 1), controls, foot, gap=6))
        self.good.chosen.connect(self._choose_good)
        self.side.chosen.connect(self._pick)
        self._debounce.timeout.connect(self._pick)
        self.dial.moved.connect(self._show_cut)
        self.dial.moved.connect(self._debounce.start)
        self.dial.keep_requested.connect(lambda threshold: self.threshold_chosen.emit(threshold, self.good.value()))

    @staticmethod
    def title(result: RunEvaluation) -> str | None:
        one_class_each = result.kind == AnswerKind.CLASS and result.evaluation.confusion and result.evaluation.outcomes
        return "Pass or reject" if one_class_each or has_alarms(result.evaluation) else None

    def present(self, result: RunEvaluation) -> None:
        self._evaluation = result.evaluation
        classes = (
            sorted(result.evaluation.classes, key=lambda each: -each.samples) if result.kind == AnswerKind.CLASS else []
        )
        names = [figures.name for figures in classes]
        self.good.set_choices({name: name for name in names})
        self.good.set_value(result.signature.details.good or good_class(names))
        self._good_part.setVisible(bool(names))
        self.dial.begin(result, may_keep=True)
        self._draw()

    def _choose_good(self) -> None:
        self._draw()
        self.dial.forget_kept()

    def _draw(self) -> None:
        self._tradeoff = InspectionCurve(self._evaluation, self.good.value())
        self.dial.draw(self._tradeoff.curves(THRESHOLD_GRID))
        self.note.setVisible(not (self._tradeoff.good or self.good.count()))
        self.find_button.setEnabled(bool(self._tradeoff.good or self._tradeoff.bad))
        self._show_cut()
        self._pick()

    def _offer_thresholds(self) -> None:
        """List thresholds with their errors. Limits that cannot be met, or that repeat a threshold, are omitted."""
        tradeoff, menu = self._tradeoff, self.find_button.menu()
        menu.clear()

        def offer(words: str, threshold: float) -> None:
            cut = tradeoff.at(threshold)
            cost = f"{cut.escapes:,} of {cut.bad:,} escape, {cut.false_rejects:,} of {cut.good:,} rejected"
            menu.addAction(f"{words}\t{cost}", partial(self.dial.field.setValue, threshold))

        for name, find in (("escapes", tradeoff.for_escapes), ("false rejects", tradeoff.for_false_rejects)):
            offered = set()
            for share in _LIMITS:
                with suppress(LenscastError):
                    if (threshold := find(share)) not in offered:
                        offered.add(threshold)
                        offer(f"At most {share:.0%} {name}" if share else f"No {name}", threshold)
            menu.addSeparator()
        if tradeoff.good and tradeoff.bad:
            offer("The best balance", tradeoff.balanced())

    def _show_cut(self) -> None:
        cut = self._tradeoff.at(self.dial.value)
        sides = (self.escapes, cut.escapes, cut.bad, "bad"), (self.rejects, cut.false_rejects, cut.good, "good")
        for stat, count, total, kind in sides:
            stat.set(f"{count / total:.1%}" if total else "–", f"{count:,} of {total:,} {kind} pictures")
            stat.setToolTip("95% interval {:.1%} to {:.1%}".format(*wilson_interval(count, total)) if total else "")

    def _pick(self) -> None:
        if self.isHidden():  # another tab was chosen while the pictures waited
            return
        if self.side.value() == "escapes":
            self.picked.emit("Bad, and passed", self._tradeoff.escaped(self.dial.value))
        else:
            self.picked.emit("Good, and rejected", self._tradeoff.falsely_rejected(self.dial.value))


class ThresholdView(EvaluationView):
    place = "nowhere"

    def __init__(self) -> None:
        super().__init__()
        self.subject, self.dial = Select(name="Class"), ThresholdControl(self, ("Precision", "Recall"))
        self.subject.setMinimumWidth(130)
        self.accepted, self.precision, self.recall = Stat("Reach it"), Stat("Precision"), Stat("Recall")
        self.meaning = Text("", "muted", wrap=True)
        figures = row((self.accepted, 2), (self.precision, 3), (self.recall, 3))
        top = row(self.subject, (self.dial.controls, 1), self.dial.save_buttons, gap=12)
        self.setLayout(column(top, figures, self.meaning, (self.dial.plot, 1), gap=10))
        self.subject.chosen.connect(self._draw)
        self.dial.moved.connect(self._show_point)
        self.dial.keep_requested.connect(lambda threshold: self.threshold_chosen.emit(threshold, None))

    @staticmethod
    def title(result: RunEvaluation) -> str | None:
        outcomes = result.whole.outcomes
        objects = any(mark.match is not None for outcome in outcomes for mark in outcome.found)
        return "Threshold" if objects or (outcomes and outcomes[0].score is not None) else None

    def present(self, result: RunEvaluation) -> None:
        self._result, self._marks = result, result.has_marks
        names = {each.name: each.name for each in result.evaluation.classes}
        self.subject.set_choices({None: "All classes" if self._marks else "Any answer", **names})
        self.subject.setVisible(len(names) > 1)
        self.dial.begin(result, may_keep=self._marks)
        self._draw()
        self.picked.emit("", [])

    def _draw(self) -> None:
        self._thresholds = (_ObjectThresholds if self._marks else PrecisionRecallCurve)(
            self._result.whole, self.subject.value()
        )
        self.dial.draw(self._thresholds.curves(THRESHOLD_GRID))
        self._show_point()

    def _show_point(self) -> None:
        point = self._thresholds.at(self.dial.value)
        self.accepted.set(f"{point.accepted:,}")
        for stat, total in ((self.precision, point.accepted), (self.recall, point.positives)):
            if total:
                low, high = wilson_interval(point.right, total)
                stat.set(f"{point.right / total:.1%}", f"95% interval {low:.1%} to {high:.1%}")
            else:
                stat.set("–", "No samples")
        wrong = point.accepted - point.right
        if self.subject.value() is None and not self._marks:
            left = counted(point.positives - point.accepted, self._result.noun)
            self.meaning.setText(f"{counted(wrong, 'wrong answer')} would pass, and {left} would go to a person.")
        else:
            missed = point.positives - point.right
            self.meaning.setText(f"{counted(wrong, 'false alarm')}, and {missed:,} of {point.positives:,} missed.")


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
