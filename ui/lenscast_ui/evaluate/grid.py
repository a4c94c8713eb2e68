"""The grid of scored pictures, each captioned with its outcome and drawn with its marks."""

from collections.abc import Sequence

from PySide6.QtGui import QImage

from lenscast.labels.records import Record
from lenscast.project import Project
from lenscast.runtime.metrics.evaluation import Outcome
from lenscast.runtime.metrics.review import answer_text
from lenscast_ui.dataset.browse.grid import SampleGrid
from lenscast_ui.dataset.browse.tiles import Tile
from lenscast_ui.evaluate.scored import Drift, Scored
from lenscast_ui.outcomes.marks import Marked, Style, mistake_words, mistakes_of, verdict_colour


class OutcomeGrid(SampleGrid):
    def __init__(self, project: Project, marked: bool) -> None:
        super().__init__(project)
        self._marked = marked
        self._outcomes: dict[int, Outcome] = {}
        self._fixed: dict[int, str] = {}
        self.set_tile(180 if marked else 128)

    def show_outcomes(self, outcomes: Sequence[Outcome], scored: Scored, style: Style) -> None:
        self.select_all(False)
        self._outcomes = {outcome.id: outcome for outcome in outcomes}
        if self._marked:
            self.pictures.drawings = {outcome.id: Marked(outcome, style) for outcome in outcomes}
        self.show_ids(self._outcomes, from_top=True)

    def mark(self, drift: Drift) -> None:
        """Show the labels that have been fixed, and keep the tiles where they are."""
        self._fixed = drift.relabelled
        self.refresh()

    def caption(self, record: Record) -> str:
        outcome = self._outcomes[record.id]
        if record.id in self._fixed:
            return self._fixed[record.id]
        if self._marked:
            return mistake_words(outcome)
        return answer_text(outcome) if outcome.truth == outcome.answer else f"{outcome.truth} → {outcome.answer}"

    def tile(self, record: Record, image: QImage | None) -> Tile:
        tile = super().tile(record, image)
        if self._marked:
            verdicts = dict.fromkeys(mark.verdict for mark in mistakes_of(self._outcomes[record.id]))
            tile.dots, tile.quiet = list(map(verdict_colour, verdicts or ["right"])), False
        return tile
