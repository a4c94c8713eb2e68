"""Which samples each step sees: a function of the seed and the step alone, so that a resumed run sees the same."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lenscast.datasets.records import Record


@dataclass
class Order:
    count: int
    batch_size: int  # of a step, over all processes
    seed: int
    shuffle: bool = True
    weights: NDArray[np.float64] | None = None  # how often each sample is drawn, with a mean of 1

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.count / self.batch_size)

    def steps(self, first: int = 0) -> Iterator[tuple[int, list[int]]]:
        """Endless (epoch, positions). An epoch's batches are evened out, so that its last is never a stray sample."""
        epoch, skipped = divmod(first, self.steps_per_epoch)
        while True:
            for batch in np.array_split(self._epoch(epoch), self.steps_per_epoch)[skipped:]:
                yield epoch, batch.tolist()
            epoch, skipped = epoch + 1, 0

    def _epoch(self, epoch: int) -> NDArray[np.int64]:
        rng = np.random.default_rng([self.seed, epoch])
        drawn = np.arange(self.count)
        if self.weights is not None:  # systematic sampling: each is drawn its due number of times, give or take one
            drawn = np.searchsorted(np.cumsum(self.weights), drawn + rng.random()).clip(max=self.count - 1)
        return rng.permutation(drawn) if self.shuffle else drawn


def balancing_weights(records: Sequence[Record]) -> NDArray[np.float64]:
    counts = Counter(record.label for record in records)
    return np.array([len(records) / len(counts) / counts[record.label] for record in records])


def in_batches(positions: Sequence[int], size: int) -> list[Sequence[int]]:
    return [positions[start : start + size] for start in range(0, len(positions), size)]


def mixed(count: int) -> list[int]:
    """All positions in one fixed order, of which any start is a fair sample."""
    return np.random.default_rng(0).permutation(count).tolist()
