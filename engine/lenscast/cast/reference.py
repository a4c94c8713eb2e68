"""What the checkpoint gives on a group of samples, which every export is held against."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lenscast.cast.tolerances import spread_of
from lenscast.core.errors import LenscastError
from lenscast.core.progress import Progress
from lenscast.datasets.loading.sampler import mixed
from lenscast.labels.records import Record
from lenscast.runtime.backends import Backend
from lenscast.runtime.decoders.base import Outputs
from lenscast.runtime.model import Model, input_of

KEPT_BYTES = 256 << 20
_TRAINING_ROWS = 32


@dataclass
class Reference:
    records: Sequence[Record]
    metrics: dict[str, float]  # empty for unlabelled samples
    rows: Outputs  # every `stride`-th row of its raw outputs; all of them, unless they are dense and many
    stride: int
    spread: float  # of those, or of some training rows if that is more: a few samples, or one class, have next to none

    @classmethod
    def of(
        cls, checkpoint: Model, records: Sequence[Record], train: Sequence[Record], progress: Progress
    ) -> "Reference":
        kept: list[Outputs] = []
        stride = 1

        def keep(number: int, row: Outputs) -> None:
            nonlocal stride
            _require_numbers(row)
            if number % stride == 0:
                kept.append(row.copy())  # a view would hold its whole batch
                if len(kept) * row.nbytes > KEPT_BYTES and len(kept) > 2:
                    kept[:], stride = kept[::2], 2 * stride

        metrics = score(checkpoint, records, keep, "Scoring the checkpoint", progress)
        rows = np.stack(kept)
        if not train:
            return cls(records, metrics, rows, stride, spread_of(rows))
        positions = mixed(len(train))[: min(_TRAINING_ROWS, max(2, KEPT_BYTES // rows[0].nbytes))]
        others = np.concatenate([checkpoint.run(middle_row(checkpoint, train[at])) for at in positions])
        _require_numbers(others)
        return cls(records, metrics, rows, stride, max(spread_of(rows), spread_of(others)))


def middle_row(model: Model, record: Record) -> NDArray[np.float32]:
    """A sample's prepared input, or its middle tile, as a batch of one."""
    rows = model.prepare([input_of(record)])
    return rows[len(rows) // 2][None]


def _require_numbers(outputs: Outputs) -> None:
    if not np.isfinite(outputs).all():
        raise LenscastError(
            "The model gives outputs that are NaN or infinite, so no export can be checked against it. "
            "Train it again, with a lower learning rate or core.precision=fp32."
        )


def score(
    model: Model, records: Sequence[Record], see: Callable[[int, Outputs], None], doing: str, progress: Progress
) -> dict[str, float]:
    """The task's metrics, if the samples have labels. `see` is shown each row of raw outputs, with its number."""
    watched = Model(model.signature, _Watched(model.backend, see))
    if not model.decoder.can_score(records[0]):
        for number, record in enumerate(records):
            progress(doing, number, len(records))
            watched.run(watched.prepare([input_of(record)]))
        return {}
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

    def run(self, batch: NDArray[np.float32]) -> dict[str, NDArray[np.float32]]:
        return {"output": self(batch)}
