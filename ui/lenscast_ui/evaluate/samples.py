"""The samples that a view has picked: pictures in a grid, or the rows of a table."""

from pathlib import PurePath

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QStackedLayout, QWidget

from lenscast.datasets.records import Record
from lenscast.project import Project
from lenscast.runtime.evaluation import Outcome
from lenscast.runtime.review import answer_text, number_text
from lenscast_ui.dataset.grid import SampleGrid
from lenscast_ui.evaluate.scored import Drift, Scored
from lenscast_ui.widgets import EmptyState, Line, Table, Text, column, row
from lenscast_ui.wording import counted

_MOST_ROWS = 200


class Samples(QWidget):
    selection_changed = Signal()

    def __init__(self, project: Project) -> None:
        super().__init__()
        self.heading, self.count = Line("", "strong"), Text("", "muted")
        self.grid, self.table = SampleGrid(project), Table("Rows")
        self.empty = EmptyState("success", "")
        self.outcomes: list[Outcome] = []
        self._captions: dict[int, str] = {}
        self._stack = QStackedLayout()
        for widget in (self.empty, self.grid, self.table):
            self._stack.addWidget(widget)
        self.setLayout(column(row((self.heading, 1), self.count, margin=(6, 6, 12, 0)), (self._stack, 1), gap=6))
        self.grid.set_tile(128)
        self.grid.selection_changed.connect(self.selection_changed)
        self.table.itemSelectionChanged.connect(self.selection_changed)

    def present(self, scored: Scored, drift: Drift, heading: str, outcomes: list[Outcome], when_empty: str) -> None:
        self.outcomes = [outcome for outcome in outcomes if outcome.id not in drift.strangers]
        self.heading.setText(heading)
        self.count.setText(counted(len(self.outcomes), scored.noun))
        self.empty.say(when_empty if not outcomes else "These samples are no longer in the project")
        self._stack.setCurrentWidget(self.empty if not self.outcomes else self.grid if scored.pictures else self.table)
        self._captions = {}
        self.grid.select_all(False)
        self.table.clearSelection()
        if scored.pictures:
            self.mark(drift)
            self.grid.show_samples([outcome.id for outcome in self.outcomes], self._captions)
        else:
            self._fill_table()

    def mark(self, drift: Drift) -> None:
        """Show the labels that have been fixed, and keep the tiles where they are."""
        for outcome in self.outcomes:
            if outcome.id in drift.relabelled:
                caption = f"Now {drift.relabelled[outcome.id] or 'unlabelled'}"
            elif outcome.truth == outcome.answer:
                caption = answer_text(outcome)
            else:
                caption = f"{number_text(outcome.truth)} → {number_text(outcome.answer)}"
            self._captions[outcome.id] = caption
        self.grid.refresh()

    def selected(self) -> list[Outcome]:
        if self._stack.currentWidget() is self.grid:
            return [self.outcomes[at] for at in self.grid.chosen.nonzero()[0]]
        return [self.outcomes[at] for at in self.table.selected_rows()]

    def _fill_table(self) -> None:
        if len(self.outcomes) > _MOST_ROWS:
            self.count.setText(f"The first {_MOST_ROWS} of {self.count.text()}")
        shown = self.outcomes[:_MOST_ROWS]
        records = {record.id: record for record in self.grid.project.index.get(outcome.id for outcome in shown)}
        rows = [[place_of(records.get(o.id)), number_text(o.truth), answer_text(o), number_text(o.loss)] for o in shown]
        self.table.fill(["Sample", "True", "Predicted", "Error"], rows, range(1, 4))


def place_of(record: Record | None) -> str:
    """A row of a table, as its file and its number there."""
    return f"{PurePath(record.path).name}, row {record.part:,}" if record else ""
