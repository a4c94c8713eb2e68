"""What the checkpoint gives on the validation samples, which every export is held against."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lenscast.cast.tolerances import spread_of
from lenscast.datasets.records import Record
from lenscast.progress import Progress
from lenscast.runtime.backends import Backend
from lenscast.runtime.decoders.base import Outputs
from lenscast.runtime.model import Model

KEPT_BYTES = 256 << 20


@dataclass
class Reference:
    records: Sequence[Record]
    metrics: dict[str, float]
    rows: Outputs  # every `stride`-th row of its raw outputs; all of them, unless they are dense and many
    stride: int
    spread: float

    @classmethod
    def of(cls, checkpoint: Model, records: Sequence[Record], progress: Progress) -> "Reference":
        kept: list[Outputs] = []
        stride = 1

        def keep(number: int, row: Outputs) -> None:
            nonlocal stride
            if number % stride == 0:
                kept.append(row.copy())  # a view would hold its whole batch
                if len(kept) * row.nbytes > KEPT_BYTES and len(kept) > 2:
                    kept[:], stride = kept[::2], 2 * stride

        metrics = score(checkpoint, records, keep, "Scoring the checkpoint", progress)
        rows = np.stack(kept)
        return cls(records, metrics, rows, stride, spread_of(rows))


def score(
    model: Model, records: Sequence[Record], see: Callable[[int, Outputs], None], doing: str, progress: Progress
) -> dict[str, float]:
    """The task's metrics, from the samples' files. `see` is shown each row of raw outputs, with its number."""
    watched = Model(model.signature, _Watched(model.backend, see))
    return watched.evaluate(records, lambda _, done, total: progress(doing, done, total)).metrics


class _Watched:
    def __init__(self, backend: Backend, see: Callable[[int, Outputs], None]) -> None:
        self.provider, self._backend, self._see, self._count = backend.provider, backend, see, 0

    def __call__(self, batch: NDArray[np.float32]) -> Outputs:
        outputs = self._backend(batch)
        if len(outputs) != len(batch):
            raise ValueError(f"It gives {len(outputs)} rows of outputs for {len(batch)} inputs.")
        for row in outputs:
            self._see(self._count, row)
            self._count += 1
        return outputs
