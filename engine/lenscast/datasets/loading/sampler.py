"""Chooses the samples of each step. The order depends only on the seed and the step, so a resume repeats it."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass
class StepSampler:
    count: int
    batch_size: int  # of a step, over all processes
    seed: int
    shuffle: bool = True
    weights: NDArray[np.float64] | None = None  # how often each sample is drawn, with a mean of 1
    lengths: NDArray[np.float64] | None = None  # samples of like length share a batch

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.count / self.batch_size)

    def steps(self, first: int = 0) -> Iterator[tuple[int, list[int]]]:
        """Yield (epoch, indices) endlessly. An epoch's batches have near-equal sizes, so the last is never tiny."""
        epoch, skipped = divmod(first, self.steps_per_epoch)
        while True:
            for batch in self._batches(epoch)[skipped:]:
                yield epoch, batch.tolist()
            epoch, skipped = epoch + 1, 0

    def _batches(self, epoch: int) -> list[NDArray[np.int64]]:
        rng = np.random.default_rng([self.seed, epoch])
        drawn = np.arange(self.count)
        if self.weights is not None:  # systematic sampling: each is drawn its due number of times, give or take one
            drawn = np.searchsorted(np.cumsum(self.weights), drawn + rng.random()).clip(max=self.count - 1)
        if not self.shuffle:
            return np.array_split(drawn, self.steps_per_epoch)
        drawn = rng.permutation(drawn)
        if self.lengths is None:
            return np.array_split(drawn, self.steps_per_epoch)
        jittered = self.lengths[drawn] * rng.uniform(0.85, 1.15, self.count)  # or a batch would always be the same
        batches = np.array_split(drawn[jittered.argsort()], self.steps_per_epoch)
        return [batches[at] for at in rng.permutation(len(batches))]


def in_batches(positions: Sequence[int], size: int) -> list[Sequence[int]]:
    return [positions[start : start + size] for start in range(0, len(positions), size)]


def fixed_permutation(count: int) -> list[int]:
    """Return a fixed permutation of the indices, so that any prefix is a random sample."""
    return np.random.default_rng(0).permutation(count).tolist()


def stratified_subset(labels: Sequence[object], most: int) -> list[int]:
    """Return at most `most` shuffled indices.

    A quarter are divided equally among the classes, so that none is missed.
    """
    order, seen = fixed_permutation(len(labels)), Counter[object]()
    quota, is_surplus = max(1, most // 4 // len(set(labels))), []
    for position in order:
        seen[labels[position]] += 1
        is_surplus.append(seen[labels[position]] > quota)
    return [order[at] for at in np.sort(np.argsort(is_surplus, kind="stable")[:most])]
