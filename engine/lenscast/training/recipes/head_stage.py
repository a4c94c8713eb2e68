"""The first stage: the backbone is frozen, each picture goes through it once, and the head is fitted on the result."""

import copy
import itertools
import math
import time
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import cast

import torch
from torch import Tensor, nn

from lenscast.aug import Chain
from lenscast.datasets.loading.sampler import Order, in_batches, mixed, with_every_class
from lenscast.models.adam import Adam
from lenscast.models.network import PooledHead
from lenscast.runs.events import Stepped
from lenscast.training.hooks.schedule import Pace, Reporter
from lenscast.training.loop import Batch, Diverged, Loop
from lenscast.training.recipes.features import Extractor
from lenscast.training.session import Rows, Session

MAX_SAMPLES = 10_000  # a linear head gains little from more, and their features must fit in memory
_BATCH = 12  # keeps the activations in the processor's cache
_FIRST_FIT = 32
_REVISITED = 1000  # of more pictures, the next stage sees each too seldom for its pixels to be worth keeping
_REFINING_STEPS, _REFINING_BATCH = 120, 128
_FITTING_SECONDS = 3.0  # kept back from a time budget


class HeadStage:
    def __init__(self, session: Session) -> None:
        self.session, self.head = session, cast(PooledHead, session.network.head)
        labels = [record.label for record in session.train.records[: session.labelled]]
        self.positions = with_every_class(labels, MAX_SAMPLES)  # among the training records
        self.pooled, self.held_out, self.val_pooled = torch.empty(0), torch.empty(0), torch.empty(0)
        self.keeps_pixels = len(self.positions) <= _REVISITED
        self.score = 0.0  # on the validation samples and the held-out training samples together
        self._augmented: tuple[Rows, Rows] | None = None  # features and targets: the clean ones, then the views'

    def fit(self) -> None:
        """Fits again each time the samples seen have doubled, so that a usable model exists within seconds."""
        session = self.session
        with closing(session.train.plain([self.positions[:64]])) as first:
            self.extract = Extractor(session, next(first))
        val_order = mixed(len(session.val))
        total, began, due = len(self.positions) + len(val_order), time.monotonic(), _FIRST_FIT
        again = session.run.has_model  # which a fit to only some of the samples must not replace
        with closing(self._features(val_order)) as so_far:
            for train, val in so_far:
                session.step += 1
                seen, left = len(train), session.seconds_left()
                done = seen + len(val)
                session.images_per_s = rate = done / (time.monotonic() - began)
                message = f"Fitting the head: {done:,} of {total:,} images"
                session.working(message, done / total, (total - done) / rate, images_per_s=rate)
                if (left is not None and left < _FITTING_SECONDS) or session.run.stop_requested:
                    break
                if due <= seen < 0.7 * len(self.positions) and not again:
                    due = 2 * seen
                    self._fit(train, val, val_order)
        if again:
            session.check_stop()
        self._fit(train, val, val_order)
        self.extract.store.trim()
        session.check_stop()
        if done < total:
            session.journal.notice(f"The time allowed for {done:,} of the {total:,} images. More time would help.")
        self.positions = self.positions[:seen]

    def add_views(self, chain: Chain, until_left: float | None) -> None:
        """Features of augmented pictures too: one of each, or with a time budget as many as fit."""
        session, count = self.session, len(self.positions)
        order = Order(count, _BATCH, session.config.core.seed)
        steps = order.steps_per_epoch * (1 if until_left is None else max(1, 4 * MAX_SAMPLES // count))
        picks = (
            (epoch, [self.positions[at] for at in batch]) for epoch, batch in itertools.islice(order.steps(), steps)
        )

        def in_time(_: object) -> bool:
            left = session.seconds_left()
            return left is None or until_left is None or left - self.extract.lag(_BATCH) > until_left

        self._augmented = all_pooled, all_targets = Rows(count + steps * _BATCH), Rows(count + steps * _BATCH)
        all_pooled.add(self.pooled)
        all_targets.add(session.train.targets(self.positions))
        with closing(session.train.augmented(picks, chain)) as batches:
            ours, theirs = itertools.tee(itertools.takewhile(in_time, batches))
            with closing(self.extract.map((inputs for inputs, _ in theirs), cached=False)) as features:
                for done, (pooled, (_, targets)) in enumerate(zip(features, ours, strict=True), 1):
                    session.check_stop()
                    left = (steps - done) * session.seconds_per_forward * len(pooled)
                    session.working("Adding augmented images", done / steps, left)
                    all_pooled.add(pooled)
                    all_targets.add(targets)

    def refine(self, grace: float = 0) -> None:
        """Goes on from the least-squares fit with the loss that was asked for, and keeps what validation prefers."""
        session, head = self.session, self.head
        clean = self.pooled, session.train.targets(self.positions)
        both = [rows.joined for rows in self._augmented] if self._augmented else clean
        inputs, targets = (each.to(session.device) for each in both)
        weights = None
        if session.config.datasets.balance:
            weights = (targets / targets.sum(0).clamp(min=1)).sum(1).cpu().double().numpy()
            weights /= weights.mean()
        order = Order(len(inputs), _REFINING_BATCH, session.config.core.seed, weights=weights)
        before = copy.deepcopy(head.state_dict())
        parameters = [parameter for parameter in head.parameters() if parameter.requires_grad]
        pace = Pace(session, _REFINING_STEPS, "cosine", 0.1)
        hooks = [pace, Reporter(session, pace, "head", "Refining the head", 3)]
        optimizer = cast(torch.optim.Optimizer, Adam(parameters, head_rate(head)))
        loop = Loop(_Answering(head), optimizer, session.criterion, session.device, hooks=hooks)
        loop.run(Batch(inputs[rows], targets[rows]) for _, rows in order.steps())
        if not session.validate("head", self.val_outputs(), positions=self.val_positions, grace=grace):
            head.load_state_dict(before)

    def val_outputs(self) -> Tensor:
        with torch.no_grad():
            return self.head.answer(self.val_pooled.to(self.session.device)).cpu()

    def _features(self, val_order: list[int]) -> Generator[tuple[Tensor, Tensor], None, None]:
        """After each training batch, all features so far. Those of validation come first, and then keep pace."""
        session = self.session
        size = _BATCH if session.device.type == "cpu" else session.val_batch_size
        train_batches, val_batches = in_batches(self.positions, size), in_batches(val_order, size)
        turns = sorted(
            [((at + 1) / len(train_batches), False) for at in range(len(train_batches))]
            + [(at / len(val_batches), True) for at in range(len(val_batches))]
        )
        so_far = Rows(len(self.positions)), Rows(len(val_order))
        with (
            closing(session.train.plain(train_batches, self.keeps_pixels)) as train,
            closing(session.val.plain(val_batches, self.keeps_pixels)) as val,
            closing(self.extract.map(next(val if is_val else train) for _, is_val in turns)) as features,
        ):
            for (_, is_val), pooled in zip(turns, features, strict=True):
                if not pooled.isfinite().all():
                    raise Diverged("The backbone gives features that are not numbers. Check its code and its weights.")
                so_far[is_val].add(pooled)
                if not is_val:
                    yield so_far[0].joined, so_far[1].joined

    def _fit(self, pooled: Tensor, val_pooled: Tensor, val_order: Sequence[int]) -> None:
        session = self.session
        positions = self.positions[: len(pooled)]
        records, targets = [session.train.records[at] for at in positions], session.train.targets(positions)
        shares = session.task.shares(records)
        weights = torch.ones(len(records)) if shares is None else torch.from_numpy(shares).float()
        self.pooled, self.held_out = pooled, self.head.fit(pooled, targets, weights)
        in_order = torch.tensor(val_order[: len(val_pooled)]).sort()
        self.val_positions, self.val_pooled = in_order.values.tolist(), val_pooled[in_order.indices]
        outputs = self.val_outputs()
        loss = session.loss_of(self.held_out, targets)
        if math.isfinite(loss):
            session.journal.write(Stepped(stage="head", step=session.step, loss=loss, lr=0))
        session.validate("head", outputs, positions=self.val_positions, grace=math.inf)
        records += [session.val.records[at] for at in self.val_positions]
        evaluation = session.decoder.evaluate(records, torch.cat([self.held_out, outputs]).numpy())
        (self.score,) = session.decoder.fitness(evaluation.metrics)


def head_rate(head: nn.Module) -> float:
    """A learning rate in proportion to the weights that the fit gave."""
    weight = next(head.parameters()).detach()
    return 0.02 * weight[weight != 0].square().mean().sqrt().nan_to_num(0.01).item()


class _Answering(nn.Module):
    def __init__(self, head: PooledHead) -> None:
        super().__init__()
        self.answer = head.answer

    def forward(self, pooled: Tensor) -> Tensor:
        return self.answer(pooled)
