"""A virtual view whose cells are samples of a project."""

from collections.abc import Iterable

import numpy as np
from PySide6.QtCore import Signal

from lenscast.datasets.queries import Ids
from lenscast.labels.records import Record
from lenscast.project import Project
from lenscast_ui.dataset.browse.virtual import VirtualView

_MAX_CACHED = 2000  # records


class SampleView(VirtualView):
    """Holds only ids, and reads the visible records from the index."""

    opened = Signal(int)  # a sample's id

    def __init__(self, project: Project, name: str) -> None:
        super().__init__(name)
        self.project = project
        self.ids: Ids = np.zeros(0, np.int64)
        self._records: dict[int, Record | None] = {}
        self.activated.connect(self._open)

    def show_ids(self, ids: Iterable[int], from_top: bool = False) -> None:
        """Samples that were shown before stay selected."""
        ids = np.asarray(ids if isinstance(ids, np.ndarray) else list(ids), np.int64)
        chosen, had_one = np.isin(ids, self.selected_ids()), np.count_nonzero(self.chosen) == 1
        same = np.flatnonzero(ids == self.ids[self.current]) if self.count() else ids[:0]
        current = 0 if from_top else int(same[0]) if len(same) else min(self.current, len(ids) - 1)
        if had_one and not from_top and len(ids) and not chosen.any():
            chosen[current] = True  # one that was labelled and left the filter hands the selection to the next
        self.ids, self.chosen = ids, chosen
        self.refresh()
        self.set_cells(chosen, current)
        if from_top:
            self.verticalScrollBar().setValue(0)

    def refresh(self) -> None:
        """Read the labels again."""
        self._records.clear()
        self.viewport().update()

    def selected_ids(self) -> Ids:
        return self.ids[self.chosen]

    def records(self, positions: range) -> dict[int, Record]:
        """Return the records by position. Samples that are no longer in the index are omitted."""
        ids = self.ids[positions.start : positions.stop].tolist()
        if len(self._records) > _MAX_CACHED:
            self._records.clear()
        if unknown := [sample for sample in ids if sample not in self._records]:
            self._records |= dict.fromkeys(unknown) | {record.id: record for record in self.read(unknown)}
        return {place: record for place, sample in enumerate(ids, positions.start) if (record := self._records[sample])}

    def read(self, ids: list[int]) -> list[Record]:
        return self.project.index.get(ids)

    def record(self, position: int) -> Record | None:
        return self.records(range(position, position + 1)).get(position)

    def _open(self, position: int) -> None:
        self.opened.emit(int(self.ids[position]))
