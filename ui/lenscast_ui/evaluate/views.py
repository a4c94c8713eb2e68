"""The tabs of the Evaluate page that select samples. Each is offered only if it suits the kind of answer."""

from typing import ClassVar

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QWidget

from lenscast.labels.task_spec import AnswerKind
from lenscast.runtime.metrics import review
from lenscast_ui.evaluate.matrix import ConfusionMatrix
from lenscast_ui.evaluate.run_evaluation import RunEvaluation, class_rank
from lenscast_ui.outcomes.marks import MarkStyle
from lenscast_ui.theme import theme
from lenscast_ui.widgets.buttons import Button, SegmentedControl
from lenscast_ui.widgets.layout import STRETCH, boxed, column, row
from lenscast_ui.widgets.plot import Plot
from lenscast_ui.widgets.table import TableWidget

_MAX_CLASSES_SHOWN = 12  # classes
_MAX_DOTS = 5000
_WHOLE_IMAGE = AnswerKind.CLASS, AnswerKind.LABELS


class EvaluationView(QWidget):
    """A tab of the page. It emits `picked` with a heading and the outcomes that the user has selected."""

    picked = Signal(str, object)
    threshold_chosen = Signal(object, object, object)  # to keep with the run, or None to undo; the good class; rules
    marks_style = MarkStyle()  # of the samples that it has picked
    place: ClassVar[str] = "beside"  # where its samples show: beside, below, filtered, alone or nowhere
    shares: ClassVar[tuple[int, int] | None] = None  # of the room, for it and its samples, if not the place's usual
    empty_text: ClassVar[str] = "No samples"

    @staticmethod
    def title(result: RunEvaluation) -> str | None:
        """Return the tab's title, or None if this view does not apply to the evaluation."""
        raise NotImplementedError

    def present(self, result: RunEvaluation) -> None:
        raise NotImplementedError


class MatrixView(EvaluationView):
    def __init__(self) -> None:
        super().__init__()
        self.matrix = ConfusionMatrix()
        self.scope = SegmentedControl({"confused": "Most confused", "all": "All classes"})
        self.next = Button("Next", "chevron-right", "quiet", self._choose_next, "The next commonest error")
        self._tools = boxed(row(self.scope, STRETCH, self.next))
        self.setLayout(column(self._tools, (self.matrix, 1)))
        self.matrix.chosen.connect(self._pick)
        self.scope.chosen.connect(self._rescope)

    @staticmethod
    def title(result: RunEvaluation) -> str | None:
        title = "Confused pixels" if result.has_marks else "Confusion matrix"
        return title if result.evaluation.confusion else None

    def present(self, result: RunEvaluation) -> None:
        self._evaluation = evaluation = result.evaluation
        self._errors = [cell[:2] for cell in review.common_confusions(evaluation)]
        self._many = len(evaluation.classes) > _MAX_CLASSES_SHOWN and bool(self._errors)
        self._tools.setVisible(self._many)
        self.matrix.show_counts([figures.name for figures in evaluation.classes], evaluation.confusion)
        self._choose(self._errors[0] if self._errors else (0, 0))

    def _choose_next(self) -> None:
        current = self.matrix.current
        self._choose(
            self._errors[(self._errors.index(current) + 1) % len(self._errors) if current in self._errors else 0]
        )

    def _rescope(self) -> None:
        self._choose(self.matrix.current)

    def _choose(self, cell: tuple[int, int]) -> None:
        numbers = list(range(len(self.matrix.names)))
        if self._many and self.scope.value() == "confused":
            involved = dict.fromkeys(number for pair in (cell, *self._errors) for number in pair)
            numbers = sorted(list(involved)[:_MAX_CLASSES_SHOWN])
        self.matrix.show_classes(numbers)
        self.matrix.choose(*cell)

    def _pick(self, truth: int, answer: int) -> None:
        label, predicted = self.matrix.names[truth], self.matrix.names[answer]
        heading = f"{label}, classified correctly" if truth == answer else f"{label} taken for {predicted}"
        self.picked.emit(heading, review.outcomes_of(self._evaluation, label, predicted))


class ClassesView(EvaluationView):
    place = "below"

    def __init__(self) -> None:
        super().__init__()
        self.table = TableWidget("Classes", optional=(4, 1))  # F1 and the count follow from the two rates
        self.table.itemSelectionChanged.connect(self._pick)
        self.setLayout(column(self.table))

    @staticmethod
    def title(result: RunEvaluation) -> str | None:
        return "Classes" if result.evaluation.classes else None

    def present(self, result: RunEvaluation) -> None:
        self._evaluation = result.evaluation
        self._classes = sorted(result.evaluation.classes, key=class_rank)
        headings, rows = review.class_table(result.evaluation.model_copy(update={"classes": self._classes}))
        self.table.clearSelection()
        rows = [[name, *(cell.replace("; ", ")\n").removesuffix(")") for cell in cells)] for name, *cells in rows]
        self.table.verticalHeader().setDefaultSectionSize(42 if any("\n" in cells[2] for cells in rows) else 32)
        self.table.fill(headings, rows, range(1, len(headings)))
        self.setMaximumHeight(self.table.whole_height())
        self.table.selectRow(0)

    def _pick(self) -> None:
        for number in self.table.selected_rows():
            name = self._classes[number].name
            self.marks_style = MarkStyle(label=name)
            self.picked.emit(f"{name}, worst first", review.outcomes_of(self._evaluation, name))


class ScatterView(EvaluationView):
    place = "nowhere"

    def __init__(self) -> None:
        super().__init__()
        self.plot = Plot(upright_grid=True)
        self.plot.left.set_title("Predicted")
        self.plot.setAccessibleName("Predicted against true")
        self.plot.view.setMouseEnabled(True, True)
        self.plot.setToolTip("Click a dot to see its row. The wheel zooms, and a double click shows all.")
        self.plot.scene().sigMouseClicked.connect(lambda event: event.double() and self.plot.view.autoRange())
        self.dots, self._ring = pg.ScatterPlotItem(size=6, pen=None), pg.ScatterPlotItem(size=13, brush=None)
        self._diagonal = pg.InfiniteLine(angle=45)
        self._ring.setAcceptedMouseButtons(Qt.MouseButton.NoButton)
        for item in (self.dots, self._diagonal, self._ring):
            self.plot.view.addItem(item, ignoreBounds=item is not self.dots)
        self.dots.sigClicked.connect(lambda _, spots, event: self._pick(spots[0].index()))
        self.setLayout(column(self.plot))
        theme.changed.connect(self._recolour)

    @staticmethod
    def title(result: RunEvaluation) -> str | None:
        outcomes = result.evaluation.outcomes
        return "Predicted against true" if outcomes and not isinstance(outcomes[0].truth, str) else None

    def present(self, result: RunEvaluation) -> None:
        outcomes = result.evaluation.outcomes
        self.outcomes = outcomes[:: 1 + len(outcomes) // _MAX_DOTS]
        truth, answers = np.array([(outcome.truth, outcome.answer) for outcome in self.outcomes], float).T
        self.dots.setData(truth, answers)
        self._recolour()
        self.plot.view.autoRange()
        self.plot.bottom.set_title(f"True {result.signature.details.target or 'value'}")
        self._ring.setData([], [])
        self.picked.emit("", [])

    def _recolour(self) -> None:
        self.dots.setBrush(theme.colour("accent_text", 0.35 if len(self.dots.data) > 300 else 0.8))
        self._diagonal.setPen(pg.mkPen(theme.colour("muted"), style=Qt.PenStyle.DashLine))
        self._ring.setPen(pg.mkPen(theme.colour("text"), width=2))

    def _pick(self, number: int) -> None:
        outcome = self.outcomes[number]
        self._ring.setData([outcome.truth], [outcome.answer])
        self.picked.emit("", [outcome])


class ErrorsView(EvaluationView):
    place = "alone"
    empty_text = "The model got every sample right"

    @staticmethod
    def title(result: RunEvaluation) -> str | None:
        return "Worst errors" if result.evaluation.outcomes and not (result.has_marks or result.has_heat) else None

    def present(self, result: RunEvaluation) -> None:
        self.picked.emit("Errors, worst first", result.errors)


class ScoresView(EvaluationView):
    place = "alone"

    @staticmethod
    def title(result: RunEvaluation) -> str | None:
        return "All pictures" if result.has_heat else None

    def present(self, result: RunEvaluation) -> None:
        self.picked.emit("Highest score first", sorted(result.evaluation.outcomes, key=lambda each: -(each.score or 0)))


class UnfamiliarView(EvaluationView):
    place = "alone"

    @staticmethod
    def title(result: RunEvaluation) -> str | None:
        count = sum(outcome.unfamiliar for outcome in result.evaluation.outcomes)
        return f"Unfamiliar ({count:,})" if count else None

    def present(self, result: RunEvaluation) -> None:
        unfamiliar = [outcome for outcome in result.evaluation.outcomes if outcome.unfamiliar]
        self.picked.emit("Unlike the training data, so the answer cannot be trusted", unfamiliar)


class WrongLabelsView(EvaluationView):
    place = "alone"
    empty_text = "No label looks wrong in this split"

    @staticmethod
    def title(result: RunEvaluation) -> str | None:
        count = f" ({len(result.likely_wrong):,})" if result.likely_wrong else ""
        offered = result.likely_wrong or (result.kind in _WHOLE_IMAGE and result.evaluation.outcomes)
        return f"Likely wrong labels{count}" if offered else None

    def present(self, result: RunEvaluation) -> None:
        self.picked.emit("The model is sure that the label is wrong; look before you agree", result.likely_wrong)
