"""What an export answered in its own runtime: a plot, its errors at the threshold that it carries, and the pictures."""

from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from lenscast.cast.result import Exported, evaluation_of
from lenscast.core.errors import LenscastError
from lenscast.core.wording import counted
from lenscast.project import Project
from lenscast.runs.run import Run
from lenscast.runtime.bundle import Bundle
from lenscast.runtime.metrics.evaluation import Outcome
from lenscast_ui.evaluate.run_evaluation import DataChanges, RunEvaluation
from lenscast_ui.evaluate.samples import SampleList
from lenscast_ui.evaluate.views import EvaluationView, MatrixView, ScatterView
from lenscast_ui.outcomes.inspection import InspectionFigures
from lenscast_ui.outcomes.threshold_plots import ScoreHistogram
from lenscast_ui.widgets.layout import column, row
from lenscast_ui.widgets.panels import Card
from lenscast_ui.widgets.text import Text, plain_tip

_MAX_CLASSES = 8  # of a confusion matrix that fits


def load_evidence(project: Project, run: Path, export: Exported) -> tuple[RunEvaluation, DataChanges] | None:
    """Return None if the export never ran, or its answers or its run are gone. Call it on a thread."""
    with suppress(LenscastError):
        if (evaluation := evaluation_of(project, export)) and evaluation.outcomes:
            result = RunEvaluation.of(Run(run), evaluation, Bundle(export.path).manifest)
            assert result
            return result, DataChanges.of(project, export.split, result, {})
    return None


class CarriedVerdict(EvaluationView):
    def __init__(self) -> None:
        super().__init__()
        self.figures, self.plot = InspectionFigures(), ScoreHistogram(("Good", "Bad"), movable=False)
        self.setLayout(column(self.figures, (self.plot, 1), gap=6))
        self.figures.chosen.connect(self._pick)

    @staticmethod
    def title(result: RunEvaluation) -> str | None:
        rules = len(result.signature.details.rules.sentences())
        with_rules = f" and {counted(rules, 'rule')}" if rules else ""
        return f"With its threshold of {result.threshold:g}{with_rules}" if result.inspection else None

    def present(self, result: RunEvaluation) -> None:
        assert result.inspection
        self._inspection = inspection = result.inspection
        self._result, self.marks_style = result, inspection.style
        self.setToolTip(plain_tip("\n".join(inspection.rules.sentences())))
        self.figures.show_counts(inspection)
        self.figures.select_errors(inspection.counts)
        self.plot.draw(inspection.curve.good_alarms, inspection.curve.bad_alarms)
        inspection.shade(self.plot)
        self._pick()

    def _pick(self) -> None:
        self.picked.emit(*self._result.samples_behind(self._inspection, self.figures.side))


class ConfidenceView(EvaluationView):
    def __init__(self) -> None:
        super().__init__()
        self.plot = ScoreHistogram(("Correct", "Wrong"), movable=False)
        self.setLayout(column(self.plot))

    @staticmethod
    def title(result: RunEvaluation) -> str | None:
        threshold = result.evaluation.threshold
        return "Scores of its answers" + ("" if threshold is None else f", with its threshold of {threshold:g}")

    def present(self, result: RunEvaluation) -> None:
        outcomes, threshold = result.whole.outcomes, result.evaluation.threshold
        if result.has_marks:
            scored = [(m.score, m.verdict == "right") for o in outcomes for m in o.found if m.verdict != "ignored"]
        else:
            scored = [(o.score, o.answer == o.truth) for o in outcomes]
        correct, wrong = ([s for s, right in scored if s is not None and right == side] for side in (True, False))
        self.plot.draw(correct, wrong)
        self.plot.rule.setVisible(threshold is not None)
        self.plot.rule.setValue(threshold or 0)


class ExportEvidence(QWidget):
    opened = Signal(int)  # a sample's id

    def __init__(self, project: Project, result: RunEvaluation, changes: DataChanges) -> None:
        super().__init__()
        self._result, self._changes = result, changes
        matrix = not result.has_marks and len(result.evaluation.classes) <= _MAX_CLASSES
        views = CarriedVerdict, *[MatrixView] * matrix, ScatterView, ConfidenceView
        self.view = next(view for view in views if view.title(result))()
        self.samples = SampleList(project, result)
        self.samples.set_narrow(True)
        self.samples.captions_verdicts = result.inspection is not None
        left, right = (
            column(Text(self.view.title(result) or "", "strong"), (self.view, 1), margin=(0, 6, 0, 0)),
            self.samples,
        )
        self.setLayout(column(Card(row((left, 4), (right, 5), gap=20), margin=(20, 8, 10, 10))))
        self.setMinimumHeight(260)
        self._show("Its answers, worst first", sorted(result.evaluation.outcomes, key=lambda outcome: -outcome.loss))
        if isinstance(self.view, CarriedVerdict):
            self.view.picked.connect(self._show)
        self.view.present(result)
        if not isinstance(self.view, CarriedVerdict):  # from now on, a click in the plot picks the samples
            self.view.picked.connect(self._show)
        self.samples.opened.connect(self.opened)

    def _show(self, heading: str, outcomes: list[Outcome]) -> None:
        self.samples.present(self._result, self._changes, (heading, outcomes), self.view.marks_style, "None")
