"""Lets threads that need the same model share its batches."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenscast.runtime.decoders.outputs import OUTPUT, Outputs, row_count, take_rows

_MOST_BYTES = 4 << 20  # a larger batch is no faster, and keeps its first request waiting


@dataclass(slots=True, eq=False)
class _Share:
    rows: NDArray[Any]
    result: Outputs | Exception | None = None


class SharedBatches:
    """Nobody waits for a batch to fill: the thread that finds the model free takes along whatever has queued.

    So the model runs on one thread at a time, which most runtimes need.
    """

    def __init__(self, run: Callable[[NDArray[Any]], Outputs], most_bytes: int = _MOST_BYTES) -> None:
        self._run, self._most_bytes = run, most_bytes
        self._changed = threading.Condition(threading.Lock())
        self._waiting: list[_Share] = []
        self._busy = False

    def __call__(self, rows: NDArray[Any]) -> Outputs:
        share = _Share(rows)
        with self._changed:
            self._waiting.append(share)
        while batch := self._turn(share):
            try:
                self._answer(batch)
            finally:
                with self._changed:
                    self._busy = False
                    self._changed.notify_all()
        if share.result is None or isinstance(share.result, Exception):
            raise share.result or RuntimeError("The batch was interrupted.")
        return share.result

    def each(self, rows: Sequence[NDArray[Any]]) -> Iterator[tuple[int, NDArray[Any]]]:
        """Each single row's number and output, a batch at a time, since outputs can be large. Rows go by shape."""
        for shape in dict.fromkeys(row.shape for row in rows):
            numbers = [number for number, row in enumerate(rows) if row.shape == shape]
            size = max(self._most_bytes // max(rows[numbers[0]].nbytes, 1), 1)
            for start in range(0, len(numbers), size):
                some = numbers[start : start + size]
                batch = np.stack([rows[number] for number in some]) if some[1:] else rows[some[0]][None]
                yield from zip(some, self(batch)[OUTPUT], strict=True)

    def _turn(self, own: _Share) -> list[_Share]:
        """The oldest share and those that fit with it, once the model is free; none once `own` has been run."""
        with self._changed:
            self._changed.wait_for(lambda: own.result is not None or not self._busy)
            if own not in self._waiting:
                return []
            first, *others = self._waiting
            batch, size = [first], first.rows.nbytes
            for share in others:
                if share.rows.shape[1:] == first.rows.shape[1:] and size + share.rows.nbytes <= self._most_bytes:
                    batch.append(share)
                    size += share.rows.nbytes
            self._waiting = [share for share in others if share not in batch]
            self._busy = True
            return batch

    def _answer(self, batch: Sequence[_Share]) -> None:
        rows = np.concatenate([share.rows for share in batch]) if batch[1:] else batch[0].rows
        try:
            outputs = self._run(rows)
            if row_count(outputs) != len(rows):
                raise ValueError(f"the model gave {row_count(outputs)} outputs for {len(rows)} inputs")
        except Exception as error:
            if len(batch) == 1:
                batch[0].result = error
            else:  # alone, only the one at fault fails
                for share in batch:
                    self._answer([share])
            return
        start = 0
        for share in batch:
            share.result = take_rows(outputs, slice(start, start + len(share.rows)))
            start += len(share.rows)
