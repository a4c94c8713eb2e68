"""Dynamic batching: concurrent requests for one model are run together."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenscast.runtime.decoders.outputs import OUTPUT, Outputs, row_count, take_rows

_MAX_BATCH_BYTES = 4 << 20  # a larger batch is no faster, and keeps its first request waiting


@dataclass(slots=True, eq=False)
class _PendingRequest:
    rows: NDArray[Any]
    result: Outputs | Exception | None = None


class DynamicBatcher:
    """The thread that finds the model idle runs whatever has queued, so no request waits for a batch to fill.

    The model runs on one thread at a time, which most runtimes need.
    """

    def __init__(self, run: Callable[[NDArray[Any]], Outputs], max_bytes: int = _MAX_BATCH_BYTES) -> None:
        self._run, self._max_bytes = run, max_bytes
        self._changed = threading.Condition(threading.Lock())
        self._waiting: list[_PendingRequest] = []
        self._busy = False

    def __call__(self, rows: NDArray[Any]) -> Outputs:
        request = _PendingRequest(rows)
        with self._changed:
            self._waiting.append(request)
        while batch := self._next_batch(request):
            try:
                self._run_batch(batch)
            finally:
                with self._changed:
                    self._busy = False
                    self._changed.notify_all()
        if request.result is None or isinstance(request.result, Exception):
            raise request.result or RuntimeError("The batch was interrupted.")
        return request.result

    def run_rows(self, rows: Sequence[NDArray[Any]]) -> Iterator[tuple[int, NDArray[Any]]]:
        """Yield each row's index and main output. Rows are batched by shape, and only one batch is held at a time."""
        for shape in dict.fromkeys(row.shape for row in rows):
            indices = [index for index, row in enumerate(rows) if row.shape == shape]
            size = max(self._max_bytes // max(rows[indices[0]].nbytes, 1), 1)
            for start in range(0, len(indices), size):
                chunk = indices[start : start + size]
                batch = np.stack([rows[index] for index in chunk]) if chunk[1:] else rows[chunk[0]][None]
                yield from zip(chunk, self(batch)[OUTPUT], strict=True)

    def _next_batch(self, own: _PendingRequest) -> list[_PendingRequest]:
        """Wait for the model, and take the oldest request with those that fit its batch. Empty once `own` has run."""
        with self._changed:
            self._changed.wait_for(lambda: own.result is not None or not self._busy)
            if own not in self._waiting:
                return []
            first, *others = self._waiting
            batch, size = [first], first.rows.nbytes
            for request in others:
                if request.rows.shape[1:] == first.rows.shape[1:] and size + request.rows.nbytes <= self._max_bytes:
                    batch.append(request)
                    size += request.rows.nbytes
            self._waiting = [request for request in others if request not in batch]
            self._busy = True
            return batch

    def _run_batch(self, batch: Sequence[_PendingRequest]) -> None:
        rows = np.concatenate([request.rows for request in batch]) if batch[1:] else batch[0].rows
        try:
            outputs = self._run(rows)
            if row_count(outputs) != len(rows):
                raise ValueError(f"the model gave {row_count(outputs)} outputs for {len(rows)} inputs")
        except Exception as error:
            if len(batch) == 1:
                batch[0].result = error
            else:  # retry one by one, so that only the bad request fails
                for request in batch:
                    self._run_batch([request])
            return
        start = 0
        for request in batch:
            request.result = take_rows(outputs, slice(start, start + len(request.rows)))
            start += len(request.rows)
