"""The batches of a stage: a function of the seed and the step alone, so that a resumed run sees the same."""

import itertools
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import cast

import numpy as np
from torch import Tensor

from lenscast.aug import Chain
from lenscast.aug.rng import keyed_rng
from lenscast.datasets.loading.loader import Picks
from lenscast.datasets.loading.sampler import Order
from lenscast.runs.plan import FineTuning
from lenscast.training.data.feature_augment import Jolts, Seen, jolted
from lenscast.training.data.sources import ImageData
from lenscast.training.hooks.schedule import seed_step
from lenscast.training.loop import Batch
from lenscast.training.session import Session


class Batches:
    def __init__(self, session: Session, stage: FineTuning, chain: Chain) -> None:
        self.session, self.views, self.chain = session, stage.views, chain
        self.chosen = _fair_part(session, stage.samples or len(session.train))
        records, core, task = [session.train.records[at] for at in self.chosen], session.config.core, session.task
        self.order = Order(
            len(records), session.step_size, core.seed, core.shuffle, task.shares(records), task.lengths(records)
        )

    def starting_at(self, first: int) -> Generator[Batch, None, None]:
        session, team = self.session, self.session.team
        ours, loaders = itertools.tee(enumerate(self.order.steps(first), first))
        picks = (
            (self._draw(step, epoch), [self.chosen[at] for at in positions[team.rank :: team.size] or positions[:1]])
            for step, (epoch, positions) in loaders
        )
        made = (
            self._on_maps(picks, itertools.count(first)) if self.views else session.train.augmented(picks, self.chain)
        )
        with closing(made) as loaded:
            for (step, (_, positions)), (inputs, targets) in zip(ours, loaded, strict=False):
                seed_step(session, step, purpose=1)
                yield Batch(inputs, targets, len(positions[team.rank :: team.size]) * team.size / len(positions))

    def _draw(self, step: int, epoch: int) -> int:
        """A sample that is drawn several times in an epoch should look different each time, unless views are kept."""
        return epoch % self.views if self.views else epoch if self.order.weights is None else step

    def _on_maps(self, picks: Picks, steps: Iterator[int]) -> Generator[tuple[Tensor, Tensor], None, None]:
        session, data = self.session, cast(ImageData, self.session.train)
        jolts = Jolts.of(self.chain)
        with closing(data.drawn(picks, self.chain)) as drawn:
            for step, (pixels, samples) in zip(steps, drawn, strict=False):
                seen = Seen(pixels, session.network.backbone(pixels).maps)
                if jolts:
                    rng = keyed_rng(session.config.core.seed, step, session.team.rank)
                    seen, samples = jolted(seen, samples, rng, jolts)
                yield cast(Tensor, seen), data.targets_of(samples)


def _fair_part(session: Session, count: int) -> list[int]:
    """So many positions among the training records, those of rare classes the likelier."""
    if count >= len(session.train):
        return list(range(len(session.train)))
    shares = session.task.shares(session.train.records)
    waits = np.random.default_rng(0).exponential(size=len(session.train)) / (1 if shares is None else shares)
    return sorted(waits.argsort()[:count].tolist())
