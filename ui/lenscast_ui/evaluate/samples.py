"""The samples that a view has picked: pictures in a grid, lines of text in a list, or the rows of a table."""

from pathlib import PurePath

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QStackedWidget, QWidget

from lenscast.core.wording import counted
from lenscast.labels.records import Record
from lenscast.labels.task_spec import AnswerKind
from lenscast.project import Project
from lenscast.runtime.metrics.evaluation import Outcome
from lenscast.runtime.metrics.review import answer_text, number_text
from lenscast_ui.evaluate.grid import OutcomeGrid
from lenscast_ui.evaluate.readings import Readings
from lenscast_ui.evaluate.scored import Drift, Scored
from lenscast_ui.outcomes.marks import Style
from lenscast_ui.widgets import EmptyState, Line, Table, Text, column, row

_MOST_ROWS = 200


class Samples(QWidget):
    selection_changed = Signal()
    opened = Signal(int)  # a picture's id

    def __init__(self, project: Project, scored: Scored) -> None:
        super().__init__()
        self.heading, self.count = Line("", "strong"), Text("", "muted")
        self.view: OutcomeGrid | Readings | Rows
        if scored.pictures:
            self.view = Readings(project) if scored.kind == AnswerKind.TEXT else OutcomeGrid(project, scored.has_marks)
            self.view.opened.connect(self.opened)
        else:
            self.view = Rows(project)
        self.empty = EmptyState("success", "")
        self.outcomes: list[Outcome] = []
        self._stack = QStackedWidget()
        for widget in (self.empty, self.view):
            self._stack.addWidget(widget)
        self.setLayout(column(row((self.heading, 1), self.count, margin=(6, 6, 12, 0)), (self._stack, 1), gap=6))
        self.view.selection_changed.connect(self.selection_changed)

    def present(
        self, scored: Scored, drift: Drift, picked: tuple[str, list[Outcome]], style: Style, empty: str
    ) -> None:
        heading, outcomes = picked
        self.outcomes = [outcome for outcome in outcomes if outcome.id not in drift.strangers]
        cut = f"The first {_MOST_ROWS} of " if self.outcomes[_MOST_ROWS:] and not scored.pictures else ""
        self.heading.setText(heading)
        self.count.setText(cut + counted(len(self.outcomes), scored.noun))
        self.empty.say("These samples are no longer in the project" if outcomes else empty)
        self._stack.setCurrentWidget(self.view if self.outcomes else self.empty)
        self.view.show_outcomes(self.outcomes, scored, style)

    def selected(self) -> list[Outcome]:
        return [self.outcomes[at] for at in self.view.selected_rows()]

    def step(self, by: int) -> None:
        """Select a neighbour of the current picture."""
        if not isinstance(self.view, Rows):
            self.view.go_to(self.view.current + by)


class Rows(Table):
    selection_changed = Signal()

    def __init__(self, project: Project) -> None:
        super().__init__("Rows")
        self._project = project
        self.itemSelectionChanged.connect(self.selection_changed)

    def show_outcomes(self, outcomes: list[Outcome], scored: Scored, style: Style) -> None:
        self.clearSelection()
        shown = outcomes[:_MOST_ROWS]
        records = {record.id: record for record in self._project.index.get(outcome.id for outcome in shown)}
        rows = [[place_of(records.get(o.id)), number_text(o.truth), answer_text(o), number_text(o.loss)] for o in shown]
        self.fill(["Sample", "True", "Predicted", "Error"], rows, range(1, 4))

    def mark(self, drift: Drift) -> None:
        """A row's values cannot be changed."""


def place_of(record: Record | None) -> str:
    """A row of a table, as its file and its number there."""
    return f"{PurePath(record.path).name}, row {record.part:,}" if record else ""
