"""Collects a run's events into curves, and writes them as CSV."""

import heapq
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, repeat
from operator import itemgetter
from os import PathLike

from lenscast.core.tables.cells import Cell
from lenscast.core.tables.writing import write_csv
from lenscast.runs.diagnosis import Diagnosis
from lenscast.runs.events import Event, EventReader, Notice, Started, Stepped, Validated
from lenscast.runs.run import Run

LOSS, RATE, VAL_LOSS = "loss", "lr", "val_loss"
"""Curves that every run has. Each validation metric adds one, as `val_NAME`."""


class MetricCurve:
    def __init__(self) -> None:
        self.steps, self.seconds, self.values = array("q"), array("d"), array("d")

    def add(self, event: Stepped | Validated, value: float) -> None:
        self.steps.append(event.step)
        self.seconds.append(event.seconds)
        self.values.append(value)

    def truncate(self, step: int) -> None:
        kept = bisect_right(self.steps, step)
        del self.steps[kept:], self.seconds[kept:], self.values[kept:]


class History:
    """A run's logged curves, without the steps that a resume repeated. `update` reads new events."""

    def __init__(self, run: Run) -> None:
        self.curves: dict[str, MetricCurve] = defaultdict(MetricCurve)
        self.stages: list[tuple[int, str]] = []  # the first step of each
        self.notices: list[str] = []
        self.started: Started | None = None
        self.diagnosis = Diagnosis()
        self._reader = EventReader(run.events_path)
        self.update()

    def update(self) -> None:
        for event in self._reader.read():
            self.diagnosis.add(event)
            self._add(event)

    def write_csv(self, path: str | PathLike[str]) -> None:
        """Write a row for each logged step. The validation columns are blank where there was no validation."""
        write_csv(path, ["step", "stage", "seconds", *self.curves], self._rows())

    def _add(self, event: Event) -> None:
        match event:
            case Started():
                self.started = event
                last = event.step or -1  # a start from nothing voids a validation at step 0 too
                self.stages = [stage for stage in self.stages if stage[0] <= last]
                for curve in self.curves.values():
                    curve.truncate(last)
            case Notice() if event.message not in self.notices:
                self.notices.append(event.message)
            case Stepped():
                self._extend(event, {LOSS: event.loss, RATE: event.lr})
            case Validated():
                self._extend(event, {VAL_LOSS: event.loss, **{f"val_{k}": v for k, v in event.metrics.items()}})

    def _extend(self, event: Stepped | Validated, values: dict[str, float]) -> None:
        if not self.stages or self.stages[-1][1] != event.stage:
            self.stages.append((event.step, event.stage))
        for name, value in values.items():
            self.curves[name].add(event, value)

    def _rows(self) -> Iterator[list[Cell]]:
        columns = [zip(c.steps, c.seconds, repeat(name), c.values) for name, c in self.curves.items()]
        for step, group in groupby(heapq.merge(*columns, key=itemgetter(0)), itemgetter(0)):
            points = list(group)
            values = {name: value for _, _, name, value in points}
            stage = self.stages[bisect_right(self.stages, step, key=itemgetter(0)) - 1][1]
            yield [step, stage, max(point[1] for point in points), *map(values.get, self.curves)]
