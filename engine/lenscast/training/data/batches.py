"""The batches of a stage. They depend only on the seed and the step, so a resumed run gets the same ones."""

import itertools
from collections.abc import Generator
from contextlib import closing
from typing import Any

import numpy as np
from torch import Tensor

from lenscast.aug import Chain
from lenscast.datasets.loading.loader import BatchIndices
from lenscast.datasets.loading.sampler import StepSampler
from lenscast.runs.plan import StagePlan
from lenscast.training.context import RunContext
from lenscast.training.loop import Batch


class StageBatches:
    """Chooses each step's samples. The run's `SplitData` has them loaded and augmented by `datasets.loading`."""

    def __init__(self, context: RunContext, plan: StagePlan) -> None:
        self.context, self.plan, self.chain = context, plan, Chain(plan.chain, catalog=context.chain.catalog)
        self.positions = self._choose_positions()
        records, core, task = [context.train.records[at] for at in self.positions], context.config.core, context.task
        weights, lengths = task.sample_weights(records), task.aspect_ratios(records)
        self.order = StepSampler(len(records), context.global_batch_size, core.seed, core.shuffle, weights, lengths)

    def starting_at(self, first_step: int) -> Generator[Batch, None, None]:
        rank, size = self.context.group.rank, self.context.group.size
        steps, for_loader = itertools.tee(enumerate(self.order.steps(first_step), first_step))
        picks = (
            (self._augmentation_key(step, epoch), [self.positions[at] for at in rows[rank::size] or rows[:1]])
            for step, (epoch, rows) in for_loader
        )
        with closing(self._load(picks, first_step)) as loaded:
            for (step, (_, rows)), (inputs, targets) in zip(steps, loaded, strict=False):
                self.context.seed_step(step, stream=1)
                yield Batch(inputs, targets, len(rows[rank::size]) * size / len(rows))

    def _choose_positions(self) -> list[int]:
        return _weighted_subset(self.context, self.plan.samples or len(self.context.train))

    def _augmentation_key(self, step: int, epoch: int) -> int:
        """Weighted sampling may draw a sample several times in an epoch, and it should look different each time."""
        return epoch if self.order.weights is None else step

    def _load(self, picks: BatchIndices, first_step: int) -> Generator[tuple[Any, Tensor], None, None]:
        return self.context.train.augmented(picks, self.chain)


def _weighted_subset(context: RunContext, count: int) -> list[int]:
    """Returns `count` positions among the training records, sampled without replacement in favour of rare classes."""
    if count >= len(context.train):
        return list(range(len(context.train)))
    weights = context.task.sample_weights(context.train.records)
    keys = np.random.default_rng(0).exponential(size=len(context.train)) / (1 if weights is None else weights)
    labelled = keys[: context.labelled_count]
    labelled[labelled.argsort()[: count // 2]] = 0  # or a great many unlabelled samples would crowd them out
    return sorted(keys.argsort()[:count].tolist())
