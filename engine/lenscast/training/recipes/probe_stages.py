"""The stages of the linear-probe recipe that keep the backbone frozen: the probe itself, and the detail network."""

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
from lenscast.datasets.loading.sampler import StepSampler, fixed_permutation, in_batches, stratified_subset
from lenscast.models.network import DetailBranch, PooledHead
from lenscast.models.solvers import Adam
from lenscast.runs.events import Stepped
from lenscast.training.hooks.schedule import ProgressReporter, Scheduler
from lenscast.training.inference import RowBuffer, to_arrays
from lenscast.training.loop import Batch, Diverged, Loop
from lenscast.training.recipes.feature_extractor import FeatureExtractor, Inputs
from lenscast.training.validation import Validator

_MAX_SAMPLES = 10_000  # a linear head gains little from more, and their features must fit in memory
_MAX_SAMPLES_WITH_PIXELS = 1000  # with more, the detail stage sees each too seldom for its pixels to be worth keeping
_BATCH_SIZE = 12  # keeps the activations in the processor's cache
_FIRST_FIT_SAMPLES = 32
_FIT_SECONDS = 3.0  # reserved from a time budget
_REFINE_STEPS, _REFINE_BATCH_SIZE = 120, 128
_DETAIL_BATCH_SIZE, _DETAIL_LR, _DETAIL_EPOCHS, _DETAIL_MAX_STEPS = 16, 1e-2, 24, 400


class LinearProbe:
    """Passes each image through the frozen backbone once, and fits the head to the pooled features."""

    def __init__(self, validator: Validator, int8: bool = False) -> None:
        self.validator, self.context, self._int8 = validator, validator.context, int8
        self.head = cast(PooledHead, self.context.network.head)
        labels = [record.image_classes for record in self.context.train.records[: self.context.labelled_count]]
        self.positions = stratified_subset(labels, _MAX_SAMPLES)  # among the training records
        self.pooled, self.held_out, self.val_pooled = torch.empty(0), torch.empty(0), torch.empty(0)
        self.caches_pixels = len(self.positions) <= _MAX_SAMPLES_WITH_PIXELS
        self.refined = False  # whether the kept head has gone through `descend`
        self.score = 0.0  # on the validation samples and the leave-one-out training outputs together
        self._augmented: tuple[RowBuffer[Tensor], RowBuffer[Tensor]] | None = (
            None  # features and targets, the clean ones first
        )

    def fit(self) -> None:
        """Fits again each time the number of samples has doubled, so that a usable model exists within seconds."""
        context = self.context
        with closing(context.train.inputs([self.positions[:64]])) as first:
            self._extractor = FeatureExtractor(context, self.validator.inference, next(first), self._int8)
        val_order = fixed_permutation(len(context.val))
        total, started, next_fit = len(self.positions) + len(val_order), time.perf_counter(), _FIRST_FIT_SAMPLES
        had_model = context.run.has_model  # a fit to only some of the samples must not replace it
        with closing(self._growing_features(val_order)) as features:
            for train, val in features:
                context.log.step += 1
                done, left = len(train) + len(val), context.budget.seconds_left()
                context.log.images_per_s = rate = done / (time.perf_counter() - started)
                message = f"Fitting the head: {done:,} of {total:,} images"
                context.budget.report(message, done / total, (total - done) / rate, images_per_s=rate)
                if (left is not None and left < _FIT_SECONDS) or context.run.stop_requested:
                    break
                if next_fit <= len(train) < 0.7 * len(self.positions) and not had_model:
                    next_fit = 2 * len(train)
                    self._solve(train, val, val_order)
        if had_model:
            context.check_stop()
        self._solve(train, val, val_order)
        for data, positions, pooled in (context.train, self.positions, train), (context.val, val_order, val):
            if (summaries := self.head.summary_in(pooled)) is not None:
                data.summaries.update(zip(positions, summaries.clone().split(1), strict=False))
        self._extractor.cache.trim()
        context.check_stop()
        if done < total:
            context.log.notice(f"The time allowed for {done:,} of the {total:,} images. More time would help.")
        self.positions = self.positions[: len(train)]

    def add_augmented(self, chain: Chain, reserve: float | None) -> None:
        """Adds the features of one augmented copy of each image, or of as many as leave `reserve` seconds of budget."""
        context, count = self.context, len(self.positions)
        order = StepSampler(count, _BATCH_SIZE, context.config.core.seed)
        steps = order.steps_per_epoch * (1 if reserve is None else max(1, 4 * _MAX_SAMPLES // count))
        picks = (
            (epoch, [self.positions[at] for at in batch]) for epoch, batch in itertools.islice(order.steps(), steps)
        )

        def has_time(_: object) -> bool:
            left = context.budget.seconds_left()
            return left is None or reserve is None or left - self._extractor.latency(_BATCH_SIZE) > reserve

        capacity = count + steps * _BATCH_SIZE
        self._augmented = all_pooled, all_targets = RowBuffer[Tensor](capacity), RowBuffer[Tensor](capacity)
        all_pooled.add(self.pooled)
        all_targets.add(context.train.targets(self.positions))
        with closing(context.train.augmented(picks, chain)) as batches:
            for_targets, for_inputs = itertools.tee(itertools.takewhile(has_time, batches))
            with closing(self._extractor.map((Inputs(inputs) for inputs, _ in for_inputs), cached=False)) as features:
                for done, (pooled, (_, targets)) in enumerate(zip(features, for_targets, strict=True), 1):
                    context.check_stop()
                    left = (steps - done) * self.validator.inference.seconds_per_sample * len(pooled)
                    context.budget.report("Adding augmented images", done / steps, left)
                    all_pooled.add(pooled)
                    all_targets.add(targets)

    def refine(self, tolerance: float = 0) -> None:
        """Continues from the least-squares fit with the configured loss, and keeps what validation prefers."""
        context, head = self.context, self.head
        clean = self.pooled, context.train.targets(self.positions)
        both = [buffer.rows for buffer in self._augmented] if self._augmented else clean
        before = copy.deepcopy(head.state_dict())
        self.descend(head, *both)
        self.refined = self.validator.validate("head", self.val_outputs(), self.val_positions, tolerance)
        if not self.refined:
            head.load_state_dict(before)

    def descend(self, head: PooledHead, inputs: Tensor, targets: Tensor) -> None:
        """Takes the gradient steps of `refine`. Those of a copy of the head are not reported."""
        context, weights = self.context, None
        inputs, targets = inputs.to(context.device), targets.to(context.device)
        if context.config.datasets.balance:
            shares = torch.cat([targets, (1 - targets.sum(1, keepdim=True)).clamp(min=0)], 1)  # the last: no label
            weights = (shares / shares.sum(0).clamp(min=1)).sum(1).cpu().double().numpy()
            weights /= weights.mean()
        order = StepSampler(len(inputs), _REFINE_BATCH_SIZE, context.config.core.seed, weights=weights)
        parameters = [parameter for parameter in head.parameters() if parameter.requires_grad]
        scheduler = Scheduler(context, _REFINE_STEPS, "cosine", 0.1)
        reporters = [ProgressReporter(scheduler, "head", "Refining the head", 3)] if head is self.head else []
        hooks = [scheduler, *reporters]
        optimizer = cast(torch.optim.Optimizer, Adam(parameters, fitted_head_lr(head)))
        loop = Loop(_HeadOnPooled(head), optimizer, self.validator.criterion, context.device, hooks=hooks)
        loop.run(Batch(inputs[rows], targets[rows]) for _, rows in order.steps())

    def val_outputs(self) -> Tensor:
        with torch.no_grad():
            return self.head.answer(self.val_pooled.to(self.context.device)).cpu()

    def _growing_features(self, val_order: list[int]) -> Generator[tuple[Tensor, Tensor], None, None]:
        """Yields all features so far after each training batch. Validation batches are interleaved in proportion."""
        context = self.context
        size = _BATCH_SIZE if context.device.type == "cpu" else context.val_batch_size
        train_batches, val_batches = in_batches(self.positions, size), in_batches(val_order, size)
        turns = sorted(
            [((at + 1) / len(train_batches), False) for at in range(len(train_batches))]
            + [(at / len(val_batches), True) for at in range(len(val_batches))]
        )
        buffers = RowBuffer[Tensor](len(self.positions)), RowBuffer[Tensor](len(val_order))
        with (
            closing(context.train.inputs(train_batches, self.caches_pixels)) as train,
            closing(context.val.inputs(val_batches, self.caches_pixels)) as val,
            closing(
                self._extractor.map(Inputs(next(val if is_val else train), is_val) for _, is_val in turns)
            ) as features,
        ):
            for (_, is_val), pooled in zip(turns, features, strict=True):
                if not pooled.isfinite().all():
                    raise Diverged("The backbone gives features that are not numbers. Check its code and its weights.")
                buffers[is_val].add(pooled)
                if not is_val:
                    yield buffers[0].rows, buffers[1].rows

    def _solve(self, pooled: Tensor, val_pooled: Tensor, val_order: Sequence[int]) -> None:
        context, positions = self.context, self.positions[: len(pooled)]
        records, targets = [context.train.records[at] for at in positions], context.train.targets(positions)
        sample_weights = context.task.sample_weights(records)
        weights = torch.ones(len(records)) if sample_weights is None else torch.from_numpy(sample_weights).float()
        self.pooled, self.held_out = pooled, self.head.fit(pooled, targets, weights)
        in_order = torch.tensor(val_order[: len(val_pooled)]).sort()
        self.val_positions, self.val_pooled = in_order.values.tolist(), val_pooled[in_order.indices]
        outputs, loss = self.val_outputs(), self.validator.loss(self.held_out, targets)
        if math.isfinite(loss):
            context.log.write(Stepped(stage="head", step=context.log.step, loss=loss, lr=0))
        self.validator.validate("head", outputs, self.val_positions, tolerance=math.inf)
        records += [context.val.records[at] for at in self.val_positions]
        evaluation = context.evaluator.evaluate(records, [to_arrays(self.held_out), to_arrays(outputs)])
        (self.score,) = context.evaluator.fitness(evaluation.metrics)


def fitted_head_lr(head: nn.Module) -> float:
    """Returns a learning rate in proportion to the fitted weights."""
    weight = next(head.parameters()).detach()
    return 0.02 * weight[weight != 0].square().mean().sqrt().nan_to_num(0.01).item()


def fit_detail(probe: LinearProbe, detail: DetailBranch, reserve: float | None, fill: bool) -> None:
    """Trains a small network on the pixels to correct the probe's errors. `reserve` and `fill` are the scheduler's."""
    context, validator = probe.context, probe.validator
    records = [context.train.records[at] for at in probe.positions]
    order = StepSampler(
        len(records), _DETAIL_BATCH_SIZE, context.config.core.seed, weights=context.task.sample_weights(records)
    )
    # The head has nearly memorised the training samples, so its leave-one-out outputs are used in its place.
    pairs = torch.stack([probe.held_out, context.train.targets(probe.positions)], 1).to(context.device)

    def batches() -> Generator[Batch, None, None]:
        for_targets, for_inputs = itertools.tee(rows for _, rows in order.steps())
        picks = ([probe.positions[at] for at in rows] for rows in for_inputs)
        with closing(context.train.inputs(picks, probe.caches_pixels)) as images:
            for rows, inputs in zip(for_targets, images, strict=False):
                context.check_stop()
                yield Batch(inputs, pairs[rows])

    def loss(outputs: Tensor, pair: Tensor) -> Tensor:
        return validator.criterion(outputs + pair[:, 0], pair[:, 1])

    steps = min(_DETAIL_EPOCHS * order.steps_per_epoch, _DETAIL_MAX_STEPS)
    scheduler = Scheduler(context, steps, "cosine", 0.1, reserve=reserve, fill=fill)
    hooks = [scheduler, ProgressReporter(scheduler, "detail", "Learning fine detail", 4)]
    optimizer = torch.optim.AdamW(detail.requires_grad_().train().parameters(), _DETAIL_LR, weight_decay=0.05)
    with closing(batches()) as loaded:
        Loop(detail, optimizer, loss, context.device, hooks=hooks, notify=context.log.notice).run(loaded)
    detail.requires_grad_(False).eval()

    corrections = RowBuffer[Tensor](len(probe.val_positions))
    with torch.no_grad():
        for inputs in context.val.inputs(in_batches(probe.val_positions, _DETAIL_BATCH_SIZE), probe.caches_pixels):
            corrections.add(detail(inputs))
    outputs = probe.val_outputs() + corrections.rows
    detail.active.fill_(True)
    kept = validator.validate("detail", outputs, probe.val_positions)
    detail.active.fill_(kept)
    probe.head.load_state_dict(probe.head.state_dict())  # the head reads `active` when it is loaded
    if kept:
        (probe.score,) = context.evaluator.fitness(validator.metrics)


class _HeadOnPooled(nn.Module):
    def __init__(self, head: PooledHead) -> None:
        super().__init__()
        self._forward = head.answer

    def forward(self, pooled: Tensor) -> Tensor:
        return self._forward(pooled)
