"""The tab that sets how pictures pass or fail: the threshold and the rules, with the errors that they give."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QMenu

from lenscast.core.errors import LenscastError
from lenscast.core.wording import counted
from lenscast.labels.class_names import says_good
from lenscast.labels.task_spec import AnswerKind
from lenscast.runtime.decoders.verdict import VerdictRules
from lenscast.runtime.metrics.inspection import InspectionCurve, good_class, has_alarms
from lenscast_ui.evaluate.rules_dialog import RulesDialog
from lenscast_ui.evaluate.run_evaluation import RunEvaluation
from lenscast_ui.evaluate.threshold_control import ThresholdControl
from lenscast_ui.evaluate.views import EvaluationView
from lenscast_ui.outcomes.inspection import Inspection, InspectionFigures
from lenscast_ui.outcomes.threshold_plots import ScoreHistogram
from lenscast_ui.widgets.buttons import Button, Select
from lenscast_ui.widgets.layout import STRETCH, boxed, column, row
from lenscast_ui.widgets.text import Text, plain_tip

_LIMITS = 0, 0.001, 0.01, 0.05, 0.1  # rates
_DEFAULT_GOAL = {"max_escapes": 0.01}
_NO_GOOD = "Every picture here has something labelled. Add good ones, with nothing in them, to count false rejects."
_NO_GOOD_LABELS = "Every picture here has a defect. Untick the labels that are no defects, or add good pictures."
_MAX_NAMES = 32  # characters


class VerdictView(EvaluationView):
    shares = 7, 3
    empty_text = "None"

    def __init__(self) -> None:
        super().__init__()
        self.figures, self.plot = InspectionFigures(), ScoreHistogram(("Good", "Bad"), movable=True)
        self.dial, self.good = ThresholdControl(self, self.plot), Select(name="Class of good pictures")
        self.note = Text("", "caption", wrap=True)
        self.find_button = Button("Find", "spark", "quiet", tip="The best threshold for a limit on one of the two")
        self.find_button.setMenu(menu := QMenu(self.find_button))
        menu.aboutToShow.connect(self._offer_thresholds)
        self.rules_button = Button("Rules", "sliders", "quiet", self._ask_for_rules)
        self._goal = _DEFAULT_GOAL  # the rate that the note is about
        self._good_part = boxed(row(Text("Good class", "muted"), (self.good, 1)))
        self.defects = Button("", "chevron-down", tip="The labels that make a picture fail")
        self.defects.setMenu(labels_menu := QMenu(self.defects))
        labels_menu.aboutToShow.connect(self._offer_labels)
        self._defects_part = boxed(row(Text("Defects", "muted"), (self.defects, 1)))
        self._debounce = QTimer(self, singleShot=True, interval=150)  # the pictures wait for the threshold to rest
        controls = row((self.dial.controls, 1), self.find_button)
        foot = row(self.rules_button, STRETCH, self.dial.save_buttons, gap=0)
        self.setLayout(
            column(self._good_part, self._defects_part, self.figures, self.note, (self.plot, 1), controls, foot, gap=6)
        )
        self.good.chosen.connect(self._choose_good)
        self.figures.chosen.connect(self._pick)
        self._debounce.timeout.connect(self._pick)
        self.dial.moved.connect(self._show_counts)
        self.dial.moved.connect(self._debounce.start)
        self.dial.keep_requested.connect(self._keep)

    @staticmethod
    def title(result: RunEvaluation) -> str | None:
        one_class_each = result.kind == AnswerKind.CLASS and result.evaluation.confusion and result.evaluation.outcomes
        return "Pass or reject" if one_class_each or has_alarms(result.evaluation) else None

    @property
    def inspection(self) -> Inspection:
        return replace(self._inspection, threshold=self.dial.value)

    def present(self, result: RunEvaluation) -> None:
        self._result, self.rules = result, result.signature.details.rules
        classes = result.evaluation.classes if result.kind == AnswerKind.CLASS else []
        names = [figures.name for figures in sorted(classes, key=lambda each: -each.samples)]
        self.good.set_choices({name: name for name in names})
        self.good.set_value(result.signature.details.good or good_class(names))
        self._good_part.setVisible(len(names) > 2 or bool(names and self.good.value() != good_class(names)))
        self._defects_part.setVisible(has_labels := result.kind == AnswerKind.LABELS)
        if has_labels and not result.signature.details.inspects:
            self.rules = replace(self.rules, good_labels=list(filter(says_good, result.signature.classes)))
        self.dial.begin(result, may_keep=True)
        self._draw()
        self.figures.select_errors(self.inspection.counts)
        self._pick()

    def _keep(self, threshold: float | None) -> None:
        self.threshold_chosen.emit(threshold, self.good.value(), None if threshold is None else self.rules)

    def _curve_for(self, rules: VerdictRules) -> InspectionCurve:
        return InspectionCurve(self._result.held_out, self.good.value(), rules)

    def _choose_good(self) -> None:
        limits = {name: limit for name, limit in self.rules.class_thresholds.items() if name != self.good.value()}
        self._change(replace(self.rules, class_thresholds=limits))

    def _defect_labels(self) -> list[str]:
        return [name for name in self._result.signature.classes if name not in self.rules.good_labels]

    def _offer_labels(self) -> None:
        menu, defects = self.defects.menu(), self._defect_labels()
        menu.clear()
        for name in self._result.signature.classes:
            action = menu.addAction(name.replace("&", "&&"), partial(self._toggle_defect, name))
            action.setCheckable(True)
            action.setChecked(name in defects)
            action.setEnabled(defects != [name])  # with no defect, no picture could fail

    def _toggle_defect(self, name: str) -> None:
        self._change(replace(self.rules, good_labels=sorted({name}.symmetric_difference(self.rules.good_labels))))

    def _ask_for_rules(self) -> None:
        signature, good = self._result.signature, self.good.value()
        first_is_good = signature.details.background is not None or self._result.has_heat
        defects = [name for name in signature.classes[first_is_good:] if name != good]
        has_areas = good is None and self._result.kind != AnswerKind.LABELS
        dialog = RulesDialog(self, self.rules, self.dial.value, defects, has_areas, self._curve_for)
        if dialog.ask() and dialog.rules() != self.rules:
            self._change(dialog.rules())

    def _change(self, rules: VerdictRules) -> None:
        self.rules = rules
        self._draw()
        self.dial.forget_kept()
        self.figures.select_errors(self.inspection.counts)
        self._pick()

    def _draw(self) -> None:
        self._inspection = Inspection.of(self._result.held_out, self.good.value(), self.rules, self.dial.value)
        curve = self._inspection.curve
        self.plot.draw(curve.good_alarms, curve.bad_alarms, self._result.training_scores)
        self.plot.setToolTip(plain_tip(curve.source if self._result.is_validation else ""))
        self.find_button.setEnabled(bool(curve.good or curve.bad))
        defects = self._defect_labels()
        names = ", ".join(defects) if self.rules.good_labels else "Every label"
        self.defects.set(
            names.replace("&", "&&") if len(names) <= _MAX_NAMES else counted(len(defects), "label"), "chevron-down"
        )
        sentences = replace(self.rules, good_labels=[]).sentences()
        self.rules_button.set(f"Rules ({len(sentences)})" if sentences else "Rules", "sliders")
        self.rules_button.setToolTip(plain_tip("\n".join(sentences) or "A least area, limits by class, and review"))
        self._show_counts()

    def _offer_thresholds(self) -> None:
        """List thresholds with their errors. Limits that cannot be met are omitted."""
        curve, menu = self._inspection.curve, self.find_button.menu()
        menu.clear()

        def offer(words: str, threshold: float, goal: dict[str, float]) -> None:
            counts = curve.at(threshold)
            rates = (counts.escaped, "escape"), (counts.rejected, "rejected")
            cost = ", ".join(f"{rate.counted} {verb}" for rate, verb in rates if rate.total)
            menu.addAction(f"{words}\t{cost}", partial(self._aim, threshold, goal))

        sides = (
            ("escapes", "max_escapes", curve.for_escapes),
            ("false rejects", "max_false_rejects", curve.for_false_rejects),
        )
        for name, goal, find in sides:
            for limit in _LIMITS:
                with suppress(LenscastError):
                    words = f"At most {100 * limit:g}% {name}" if limit else f"No {name}"
                    offer(words, find(limit), {goal: limit or 0.01})
            menu.addSeparator()
        if curve.good and curve.bad:
            offer("The best balance", curve.balanced(), _DEFAULT_GOAL)

    def _aim(self, threshold: float, goal: dict[str, float]) -> None:
        self._goal = goal
        self.dial.field.setValue(threshold)
        self._show_counts()

    def _show_counts(self) -> None:
        inspection = self.inspection
        counts = inspection.counts
        self.figures.show_counts(inspection)
        inspection.shade(self.plot)
        no_good = _NO_GOOD_LABELS if self._result.kind == AnswerKind.LABELS else _NO_GOOD
        source = "Counted by cross-validation. " if counts.folds else ""
        self.note.setText(source + counts.proof(**self._goal) if counts.good or self.good.count() else no_good)

    def _pick(self) -> None:
        if not self.isHidden():  # or another tab was chosen while the pictures waited
            self.marks_style = self.inspection.style
            self.picked.emit(*self._result.samples_behind(self.inspection, self.figures.side))
