"""Loads a project's records as augmented uint8 batches on threads. This module does not import torch."""

import copy
import math
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import TypeVar

from lenscast.aug import Chain
from lenscast.aug.fusion.lazy_sample import LazySample
from lenscast.aug.op import Rng
from lenscast.aug.plan import run_ops
from lenscast.aug.rng import keyed_rng
from lenscast.config import Config
from lenscast.core.parallel import cores, ordered_map, quit_if_stopped
from lenscast.datasets.loading.cache import SampleCache
from lenscast.datasets.loading.framing import Framing
from lenscast.labels.geometry import Size
from lenscast.labels.records import Record
from lenscast.project import Project

T = TypeVar("T")

BatchIndices = Iterable[tuple[int, Sequence[int]]]
"""The epoch and the record indices of each batch."""

_ZOOMS = (1.75, 3.5, math.inf)  # how much finer than the result the cached pixels are
MAX_PREFETCH = 12  # batches; each costs its pixels in memory


class Loader:
    """`size` is the width and height of every result. `classes` numbers the labels, and defaults to the project's."""

    def __init__(
        self,
        project: Project,
        records: Sequence[Record],
        config: Config,
        size: Size,
        chain: Chain,
        classes: list[str] | None = None,
        framing: Framing | None = None,
    ) -> None:
        self.framing = framing
        self.records, self.size, self.seed = records, size, config.core.seed
        self.workers = cores() if config.core.num_workers is None else config.core.num_workers
        self.cache = SampleCache(project, records, config, classes)
        self._set_chain(chain)

    def _set_chain(self, chain: Chain) -> None:
        """The cached resolution depends on this chain alone, so that earlier chains cannot change the results."""
        zoom = next(zoom for zoom in _ZOOMS if zoom >= chain.zoom)
        self.chain, self._max_size = chain, (self.size[0] * zoom, self.size[1] * zoom)

    def with_chain(self, chain: Chain) -> "Loader":
        """Return a loader with another chain that shares this loader's cache."""
        loader = copy.copy(self)
        loader._set_chain(chain)
        return loader

    def gather(self, picks: BatchIndices, finish: Callable[[list[LazySample]], T]) -> Generator[T, None, None]:
        """Yield the result of `finish` for each batch of samples.

        It runs on the loader's threads, ahead of the caller.
        """
        ahead = min(self.workers + 2, MAX_PREFETCH)
        return ordered_map(lambda pick: finish(self.load_batch(*pick)), picks, self.workers, ahead)

    def load_batch(self, epoch: int, positions: Sequence[int]) -> list[LazySample]:
        samples, repeats = [], dict.fromkeys(positions, 0)
        for position in positions:
            quit_if_stopped()
            rng = self.rng(epoch, position, repeats[position])
            repeats[position] += 1  # a balanced epoch repeats the samples of rare classes
            # Unlike `augment`, this samples the ops before the crop; a resumed run relies on that order.
            samples.append(run_ops(self.chain.plan(rng), self.load_crop(position, rng), rng, self.random_sample))
        return samples

    def augment(self, lazy: LazySample, rng: Rng) -> LazySample:
        """Apply the chain to a sample that is already loaded."""
        return run_ops(self.chain.plan(rng), lazy, rng, self.random_sample)

    def rng(self, epoch: int, position: int, repeat: int = 0) -> Rng:
        return keyed_rng(self.seed, epoch, position, repeat)

    def load(self, position: int) -> LazySample:
        return LazySample(*self.cache.get(position, self._max_size), self.size)

    def load_crop(self, position: int, rng: Rng) -> LazySample:
        """Load a sample and crop it to the part that a training step sees."""
        if not self.framing:
            return self.load(position)
        size = self.records[position].width, self.records[position].height
        across, down = size / self.framing.part(size) * self._max_size
        return self.framing(LazySample(*self.cache.get(position, (across, down)), self.size), rng)

    def random_sample(self, rng: Rng) -> LazySample:
        return self.load_crop(int(rng.integers(len(self.records))), rng)
