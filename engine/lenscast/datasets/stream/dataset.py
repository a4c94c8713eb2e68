"""`Stream`, the torch `IterableDataset` that wraps the torch-free stream."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.utils.data import ChainDataset, IterableDataset, get_worker_info

from lenscast.datasets.stream.batches import stack_arrays
from lenscast.datasets.stream.graph import shard_for_worker
from lenscast.datasets.stream.plain import PlainStream, elements


def _stack_tensors(values: Sequence[Any]) -> torch.Tensor:
    return torch.stack(list(values)) if torch.is_tensor(values[0]) else torch.from_numpy(stack_arrays(values))


class Stream(PlainStream, IterableDataset):
    """A lazy input pipeline, with tf.data's names and meanings. Its batches are tensors.

    Start from a source, add steps, and loop over it as often as you like:

        Stream.csv("parts/*.csv").shuffle(10_000, seed=0).map(to_pair).batch(32).prefetch()

    The workers of a `DataLoader` divide the elements between them.
    """

    _stack = staticmethod(_stack_tensors)

    def __iter__(self) -> Iterator[Any]:
        worker = get_worker_info()
        if worker is None:
            return super().__iter__()
        # A worker's copy of the stream forgets its passes, so the loader's seed for this epoch reshuffles it.
        key = (*self._begin(), self._default_seed())
        loaded = worker.dataset.datasets if isinstance(worker.dataset, ChainDataset) else [worker.dataset]
        divided = any(dataset is self for dataset in loaded)  # not a stream that a step reads for itself
        return elements(shard_for_worker(self._node, worker.id, worker.num_workers) if divided else self._node, key)

    @staticmethod
    def _default_seed() -> int:
        worker = get_worker_info()
        return worker.seed - worker.id if worker else PlainStream._default_seed()  # all workers must shuffle alike
