"""Lists the samples that a tab has selected: images in a grid, lines of text in a list, or rows in a table."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePath

from PySide6.QtCore import Signal
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QStackedWidget, QWidget

from lenscast.core.wording import counted
from lenscast.labels.records import Record
from lenscast.labels.task_spec import AnswerKind
from lenscast.project import Project
from lenscast.runtime.decoders.verdict import Verdict
from lenscast.runtime.metrics.evaluation import Outcome
from lenscast.runtime.metrics.review import answer_text, label_errors, number_text
from lenscast_ui.dataset.browse.cells import GridCell
from lenscast_ui.dataset.browse.grid import SampleGrid
from lenscast_ui.dataset.label_editing import label_editing
from lenscast_ui.evaluate.run_evaluation import DataChanges, RunEvaluation
from lenscast_ui.evaluate.text_lines import TextLineList
from lenscast_ui.outcomes.heat import HeatOverlay
from lenscast_ui.outcomes.inspection import VERDICT_TONES
from lenscast_ui.outcomes.marks import MarkStyle, OutcomeOverlay, error_marks, error_summary, verdict_colour
from lenscast_ui.theme import theme
from lenscast_ui.widgets.layout import column, row
from lenscast_ui.widgets.panels import EmptyState
from lenscast_ui.widgets.table import TableWidget
from lenscast_ui.widgets.text import ElidedLabel, Text

_MAX_ROWS = 200


class OutcomeGrid(SampleGrid):
    """A grid of evaluated images, each with its outcome as a caption and its marks drawn."""

    def __init__(self, project: Project, marked: bool) -> None:
        super().__init__(project)
        self._marked = marked
        self._outcomes: dict[int, Outcome] = {}
        self._fixed: dict[int, str] = {}
        self._judge: Callable[[Outcome], Verdict] | None = None
        self.captions_verdicts = False
        self.set_narrow(False)

    def set_narrow(self, narrow: bool) -> None:
        self.set_tile(160 if (self._marked or label_editing(self.project).toggles) and not narrow else 128)

    def show_outcomes(self, outcomes: Sequence[Outcome], result: RunEvaluation, style: MarkStyle) -> None:
        self.select_all(False)
        self._outcomes = {outcome.id: outcome for outcome in outcomes}
        if self._marked:
            style = replace(style, skeleton=result.signature.details.skeleton)
            self.pictures.drawings = {outcome.id: OutcomeOverlay(outcome, style) for outcome in outcomes}
        elif result.has_heat:  # only validation samples have one
            threshold = result.threshold if style.threshold is None else style.threshold
            self.pictures.drawings = {o.id: HeatOverlay(result.run, o.id, result.region, threshold) for o in outcomes}
        else:
            self.pictures.drawings = {}
        self._judge = style.judge if self.captions_verdicts or result.has_heat else None
        self.show_ids(self._outcomes, from_top=True)

    def mark(self, changes: DataChanges) -> None:
        """Show the labels that were fixed, without moving any tile."""
        self._fixed = changes.relabelled
        self.refresh()

    def caption(self, record: Record) -> str:
        outcome = self._outcomes[record.id]
        if record.id in self._fixed:
            return self._fixed[record.id]
        if self._judge:
            return _verdict_caption(outcome, self._judge(outcome))
        if outcome.unfamiliar:
            return "Unfamiliar"
        if self._marked:
            return error_summary(outcome)
        error = label_errors(outcome) or f"{outcome.truth} → {outcome.answer}"
        return answer_text(outcome) if outcome.truth == outcome.answer else error

    def tile(self, record: Record, image: QImage | None) -> GridCell:
        tile = super().tile(record, image)
        if self._judge and record.id not in self._fixed:
            tile.dots, tile.quiet = [theme.colour(VERDICT_TONES[self._judge(self._outcomes[record.id]).result])], False
            tile.corner = record.label or ""
        elif self._marked:
            verdicts = dict.fromkeys(mark.verdict for mark in error_marks(self._outcomes[record.id]))
            tile.dots, tile.quiet = list(map(verdict_colour, verdicts or ["right"])), False
        elif wrong := set((outcome := self._outcomes[record.id]).labels or ()) ^ set(outcome.named or ()):
            tile.dots, tile.quiet = list(map(self.pictures.look.overlay.colour, sorted(wrong))), False
        return tile


def _verdict_caption(outcome: Outcome, verdict: Verdict) -> str:
    why = "unfamiliar" if outcome.unfamiliar else "" if outcome.alarm is None else f"{outcome.alarm:.0%}"
    if outcome.labels is not None and verdict.result == "fail":
        why = verdict.cause or ""
    return ", ".join(filter(None, (verdict.result.capitalize(), why)))


class SampleList(QWidget):
    selection_changed = Signal()
    opened = Signal(int)  # a picture's id

    def __init__(self, project: Project, result: RunEvaluation) -> None:
        super().__init__()
        self.heading, self.count = ElidedLabel("", "strong"), Text("", "muted")
        self.view: OutcomeGrid | TextLineList | OutcomeTable
        if result.pictures:
            self.view = (
                TextLineList(project) if result.kind == AnswerKind.TEXT else OutcomeGrid(project, result.has_marks)
            )
            self.view.opened.connect(self.opened)
        else:
            self.view = OutcomeTable(project)
        self.empty = EmptyState("success", "")
        self.outcomes: list[Outcome] = []
        self.captions_verdicts = False  # in place of the answers
        self._stack = QStackedWidget()
        for widget in (self.empty, self.view):
            self._stack.addWidget(widget)
        self.setLayout(column(row((self.heading, 1), self.count, margin=(6, 6, 12, 0)), (self._stack, 1), gap=6))
        self.view.selection_changed.connect(self.selection_changed)

    def present(
        self,
        result: RunEvaluation,
        changes: DataChanges,
        picked: tuple[str, list[Outcome]],
        style: MarkStyle,
        empty: str,
    ) -> None:
        heading, outcomes = picked
        self.outcomes = [outcome for outcome in outcomes if outcome.id not in changes.missing]
        cut = f"The first {_MAX_ROWS} of " if self.outcomes[_MAX_ROWS:] and not result.pictures else ""
        self.heading.setText(heading)
        self.count.setText(cut + counted(len(self.outcomes), result.noun))
        self.empty.say("These samples are no longer in the project" if outcomes else empty)
        self._stack.setCurrentWidget(self.view if self.outcomes else self.empty)
        if isinstance(self.view, OutcomeGrid):
            self.view.captions_verdicts = self.captions_verdicts
        self.view.show_outcomes(self.outcomes, result, style)

    def set_narrow(self, narrow: bool) -> None:
        """Beside a view there is room for small pictures only, and none for their number."""
        self.count.setVisible(not narrow)
        if isinstance(self.view, OutcomeGrid):
            self.view.set_narrow(narrow)

    def selected(self) -> list[Outcome]:
        return [self.outcomes[at] for at in self.view.selected_rows()]

    def step(self, by: int) -> None:
        """Select a neighbour of the current picture."""
        if not isinstance(self.view, OutcomeTable):
            self.view.go_to(self.view.current + by)


class OutcomeTable(TableWidget):
    selection_changed = Signal()

    def __init__(self, project: Project) -> None:
        super().__init__("Rows")
        self._project = project
        self.itemSelectionChanged.connect(self.selection_changed)

    def show_outcomes(self, outcomes: list[Outcome], result: RunEvaluation, style: MarkStyle) -> None:
        self.clearSelection()
        shown = outcomes[:_MAX_ROWS]
        records = {record.id: record for record in self._project.index.get(outcome.id for outcome in shown)}
        rows = [[row_name(records.get(o.id)), number_text(o.truth), answer_text(o), number_text(o.loss)] for o in shown]
        self.fill(["Sample", "True", "Predicted", "Error"], rows, range(1, 4))

    def mark(self, changes: DataChanges) -> None:
        """A row's values cannot be changed."""


def row_name(record: Record | None) -> str:
    """Name a table's row by its file and its number."""
    return f"{PurePath(record.path).name}, row {record.part:,}" if record else ""
