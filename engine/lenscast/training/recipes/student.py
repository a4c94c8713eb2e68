"""The student recipe trains a small copy of `core.teacher`. It serves every task that takes gradient steps.

A teacher costs many times what its student does, so its side is computed once unless there is time to spare. Pooled
outputs hardly change under augmentation: the teacher sees each plain picture, and the student a new view in every
epoch. Maps move with the picture: both see a few cached views, which are warped anew at each step.
"""

import math
from collections.abc import Generator, Iterator, Mapping, Sequence, Set
from contextlib import closing, contextmanager, nullcontext
from typing import Any, ClassVar, cast

import numpy as np
import torch
from torch import Tensor, nn

from lenscast.aug import Chain
from lenscast.aug.language.syntax import walk
from lenscast.aug.op import MixingOp
from lenscast.backbones.base import Features
from lenscast.backbones.dinov2 import Dinov2
from lenscast.backbones.shortcuts import count_blocks, fit_shortcuts
from lenscast.datasets.loading.sampler import fixed_permutation, in_batches
from lenscast.labels.records import Record
from lenscast.labels.task_spec import RecipeKind
from lenscast.loss import Criterion
from lenscast.models.network import Network, PooledHead, profile_module
from lenscast.models.state_file import tensor_checksum
from lenscast.models.student import copy_matching
from lenscast.runs.plan import Plan, StageName, StagePlan
from lenscast.runtime.signature import ImageInput, Signature
from lenscast.training.context import RunContext
from lenscast.training.data.batches import StageBatches
from lenscast.training.data.sources import ImageData
from lenscast.training.hooks.distillation import Distillation, StudentTargets, Teacher, ignoring_unlabelled
from lenscast.training.hooks.schedule import Overhead
from lenscast.training.inference import Inference
from lenscast.training.initial_weights import InitialWeights
from lenscast.training.loop import Batch, Hook
from lenscast.training.recipes.aug_check import checked_chain, without_steps_that_hurt
from lenscast.training.recipes.base import Recipe, Stage
from lenscast.training.recipes.cached_maps import CachedBackbone, CachedViewBatches
from lenscast.training.recipes.end_to_end import HEAD_LR, HEAD_SLOWDOWN
from lenscast.training.recipes.feature_cache import FeatureCache
from lenscast.training.recipes.linear_probe import ProbeFineTuning
from lenscast.training.recipes.probe_stages import LinearProbe
from lenscast.training.validation import Validator

_TFLOP = 60  # the compute budget of a run without a time budget
_TEACHER_SHARE, _VALIDATION_SHARE = 0.35, 0.06  # of the compute budget
_SLOWDOWN = 2  # depthwise convolutions run this far below the speed of a transformer
_TRAINABLE = 2 / 3  # the first layers take half of a backward pass, and need not change
_MIN_SAMPLES, _MAX_VIEWS, _VALIDATIONS = 32, 24, range(2, 9)
_SHORTCUT_PIXELS = 1 << 20  # some 4,000 tokens
_BATCH_SIZE, _CACHE_BYTES = 12, 1 << 30  # for the teacher
_MIN_BATCH_SIZE = 4


def inherit_weights(context: RunContext) -> None:
    """Gives a new student the teacher's backbone if it has the same one, and what fits of a head that takes steps."""
    network, teacher = context.network, Teacher(context)
    if same_backbone := context.plan.backbone == teacher.plan.backbone:
        copy_matching(network.backbone, teacher.network.backbone)
    if not context.task.spec.good_only and (same_backbone or not isinstance(network.head, PooledHead)):
        copy_matching(network.head, teacher.network.head)
    if same_backbone and count_blocks(network.backbone) < count_blocks(teacher.network.backbone):
        context.log.working("Replacing blocks")
        rows = math.ceil(_SHORTCUT_PIXELS / math.prod(context.evaluator.signature.input.shape[1:]))
        with closing(context.train.inputs([fixed_permutation(len(context.train))[:rows]], keep=False)) as batches:
            inputs = next(batches)
        backbone, whole = cast(Dinov2, network.backbone), cast(Dinov2, teacher.network.backbone)
        fit_shortcuts(backbone, whole, inputs[:: max(1, len(inputs) // rows)])


class StudentBatches(StageBatches):
    """Says which samples of a batch are labelled, and adds the teacher's side where that is cached."""

    def __init__(self, context: RunContext, plan: StagePlan, teacher: Teacher) -> None:
        super().__init__(context, plan)
        self.views = CachedViewBatches(teacher.context, plan) if plan.views else None
        self._pooled = _pooled_side(context, teacher, self.positions, plan.taught) if plan.taught else None

    def _choose_positions(self) -> list[int]:
        """A labelled sample is worth having even if the teacher has no time for it."""
        if not (self.plan.taught and self.plan.samples):
            return super()._choose_positions()
        labelled = self.context.labelled_count
        unlabelled = [labelled + at for at in fixed_permutation(len(self.context.train) - labelled)]
        return [*unlabelled[: self.plan.samples - labelled], *fixed_permutation(labelled)]

    def starting_at(self, first_step: int) -> Generator[Batch, None, None]:
        context, rank, size = self.context, self.context.group.rank, self.context.group.size
        plain = self.views.starting_at(first_step) if self.views else super().starting_at(first_step)
        with closing(plain) as batches:
            for batch, (_, all_rows) in zip(batches, self.order.steps(first_step), strict=False):
                rows, inputs = all_rows[rank::size] or all_rows[:1], cast(Any, batch.inputs)
                labelled = [self.positions[at] < context.labelled_count for at in rows]
                features = outputs = None
                if self.views:
                    features, inputs = Features(inputs.pixels[:, :0], inputs.maps), inputs.pixels
                elif self._pooled:
                    summaries, outputs = (each[rows].to(context.device) for each in self._pooled)
                    features = Features(summaries, [])
                targets = StudentTargets(batch.targets, inputs.new_tensor(labelled).bool(), features, outputs)
                yield Batch(inputs, targets, batch.weight)


def _pooled_side(context: RunContext, teacher: Teacher, positions: Sequence[int], count: int) -> tuple[Tensor, Tensor]:
    """Returns the teacher's summaries and outputs for these training pictures, and NaN after the first `count`."""
    network, inference, train = teacher.network, Inference(context), context.train
    data = ImageData(train.project, train.config, train.task, teacher.signature, train.records, train.device)
    cache = FeatureCache(teacher.context, "teacher", _CACHE_BYTES, variant=tensor_checksum(network.head.state_dict()))
    cache.trim(0.5)

    def compute(inputs: Tensor) -> Tensor:
        features = network.backbone(inputs)
        return torch.cat([features.summary, network.head(features, inputs)], 1)

    rows = []
    with closing(data.inputs(in_batches(positions[:count], _BATCH_SIZE), keep=False)) as batches:
        for number, inputs in enumerate(batches):
            if (stored := cache.read(key := cache.key(inputs))) is None:
                context.check_stop()
                context.budget.report("Asking the teacher", number * _BATCH_SIZE / count, None)
                cache.write(key, stored := inference(compute, inputs).numpy())
            rows.append(stored)
    rows.append(np.full((max(0, len(positions) - count), rows[0].shape[1]), np.nan, np.float32))
    both, classes = torch.from_numpy(np.concatenate(rows)), len(teacher.signature.classes)
    return both[:, :-classes], both[:, -classes:]


class StudentStage(ProbeFineTuning):
    title = "Learning from the teacher"
    fills_time_budget = False

    def __init__(self, context: RunContext, plan: StagePlan) -> None:
        self.context, self.plan, self._teacher = context, plan, Teacher(context)
        self.batches = batches = StudentBatches(context, plan, self._teacher)
        self._cache = batches.views and CachedBackbone(self._teacher.context, plan.views * len(batches.positions))

    def freeze(self, unfrozen: Set[nn.Parameter]) -> None:
        """Pretrained batch norms stay as they are, because the statistics of a few pictures would undo the features."""
        layers = self.context.network.backbone.modules() if self.plan.pretrained else ()
        norms = {each for layer in layers if isinstance(layer, nn.BatchNorm2d) for each in layer.parameters()}
        super().freeze(unfrozen - norms)

    def criterion(self, criterion: Criterion) -> Criterion:
        return ignoring_unlabelled(criterion)

    def hooks(self) -> list[Hook]:
        return [Distillation(self.context, self._teacher)]

    @contextmanager
    def running(self) -> Iterator[None]:
        with self._cache.installed() if self._cache else nullcontext():
            yield

    def overhead(self) -> Overhead:
        return self._cache.overhead() if self._cache else Overhead()


class StudentRecipe(Recipe):
    stages: ClassVar[Mapping[StageName, type[Stage]]] = {"fine-tune": StudentStage}

    def complete_plan(
        self,
        plan: Plan,
        network: Network,
        features: Features,
        signature: Signature,
        val: Sequence[Record],
        initial: InitialWeights,
    ) -> None:
        _, plan.head_gflop = profile_module(network.head, features, torch.zeros(1, *signature.input.shape))
        plan.fitted = isinstance(network.head, PooledHead) and initial.pretrained and not initial.includes_head
        if not self.config.core.train_batch_size:  # a short run gains more from more steps than from larger ones
            plan.batch_size = max(_MIN_BATCH_SIZE, plan.batch_size // 2)

    def needs_gradients(self, plan: Plan) -> bool:
        return self.config.core.epoch_num != 0

    def fit(self, context: RunContext, validator: Validator, initial: InitialWeights) -> dict[StageName, StagePlan]:
        teacher = Teacher(context)
        inherits = context.plan.backbone == teacher.plan.backbone
        probe = LinearProbe(validator) if context.plan.fitted and not inherits else None
        if probe:
            probe.fit()
        elif inherits or self.config.core.epoch_num == 0:
            validator.validate("start")
        if self.config.core.epoch_num == 0:
            return {}
        chain = self._chain(context, teacher)
        if probe and not teacher.plan.stages:
            chain = without_steps_that_hurt(context, validator.inference, chain, probe.positions)
        return {"fine-tune": self._plan_stage(context, teacher, chain, initial, initial.pretrained or inherits)}

    def _chain(self, context: RunContext, teacher: Teacher) -> Chain:
        """Takes the teacher's, which has been checked. Samples are mixed only if all have labels and maps."""
        stage = next(iter(teacher.plan.stages.values()), None)
        if stage and self.config.aug.chain == teacher.run.config.aug.chain:
            chain = Chain(stage.chain, catalog=context.chain.catalog)
        else:
            chain = checked_chain(context)
        if context.labelled_count == len(context.train) and not isinstance(context.network.head, PooledHead):
            return chain
        mixing = {path[0] for path, _ in walk(chain.steps) if isinstance(chain.ops.get(path), MixingOp)}
        return chain.only(step for number, step in enumerate(chain.steps) if number not in mixing)

    def _plan_stage(
        self, context: RunContext, teacher: Teacher, chain: Chain, initial: InitialWeights, pretrained: bool
    ) -> StagePlan:
        """The steps are a limit, which a time budget lowers by the clock."""
        core, plan, batch_size = self.config.core, context.plan, context.global_batch_size
        trainable = self.config.backbones.trainable
        trainable = trainable if trainable is not None else _TRAINABLE if pretrained else 1
        seconds = context.budget.seconds_left()
        gflop = 1000 * _TFLOP if seconds is None else max(seconds, 1) * plan.speed
        forward = _SLOWDOWN * plan.gflop + HEAD_SLOWDOWN * plan.head_gflop
        per_step = batch_size * plan.seen * ((1 + 2 * trainable) * forward + teacher.plan.head_gflop)
        per_epoch = math.ceil(len(context.train) / batch_size)
        steps = (
            core.epoch_num * per_epoch if core.epoch_num else max(self.preset.epochs * per_epoch, self.preset.min_steps)
        )
        expected = min(steps, math.ceil((1 - _TEACHER_SHARE) * gflop / per_step))
        if not core.minutes:
            steps = expected = steps if core.epoch_num else expected
        validations = int(_VALIDATION_SHARE * expected * per_step / (context.val.rows * forward))
        lr = context.network.backbone.lr * self.preset.lr_multiplier if pretrained else HEAD_LR
        stage = self.stage_plan(
            chain,
            initial,
            steps=steps,
            validate_every=math.ceil(expected / min(max(validations, _VALIDATIONS[0]), _VALIDATIONS[-1])),
            trainable=trainable,
            lr=core.lr or self.default_lr(lr),
            head_lr=core.lr or self.default_lr(HEAD_LR / 2),
        )
        _plan_views(context, teacher, stage, _TEACHER_SHARE * gflop, expected * batch_size)
        return stage


def _plan_views(context: RunContext, teacher: Teacher, stage: StagePlan, gflop: float, images: int) -> None:
    """Decides how many views of how many samples `gflop` lets the teacher see. With neither, it sees each batch."""
    ours, theirs = cast(ImageInput, context.evaluator.signature.input), cast(ImageInput, teacher.signature.input)
    pooled = isinstance(context.network.head, PooledHead)
    area = 1 if pooled else context.plan.seen * math.prod(ours.shape) / math.prod(theirs.shape)
    affordable = int(gflop / (area * teacher.plan.gflop or 1))
    warps = context.task.spec.recipe == RecipeKind.CACHED_MAPS and (ours.mean, ours.std) == (theirs.mean, theirs.std)
    if affordable >= images or not (pooled or warps):
        return
    total, labelled, affordable = len(context.train), context.labelled_count, max(affordable, _MIN_SAMPLES)
    if pooled:
        stage.samples = min(total, max(affordable, labelled + affordable // 2))
        stage.taught = min(stage.samples, affordable)
    else:
        stage.samples = min(total, affordable)
        stage.views = min(affordable // stage.samples, _MAX_VIEWS)
        own = teacher.plan.head_training
        if own and own.samples and own.views * own.samples > affordable and labelled == total:
            reused = stage.model_copy(update={"views": own.views, "samples": min(own.samples, total)})
            if _is_cached(teacher, reused):
                stage.samples, stage.views = reused.samples or total, reused.views
    if stage.samples < len(context.train):
        context.log.notice(
            f"The student learns from {stage.samples:,} of the {len(context.train):,} images. More time would help."
        )


def _is_cached(teacher: Teacher, stage: StagePlan) -> bool:
    """Whether the maps that the teacher's head was trained on are still there, judged by a batch of the last view."""
    batches = CachedViewBatches(teacher.context, stage)
    cache = CachedBackbone(teacher.context, 0)
    with cache.installed(), closing(batches.starting_at((stage.views - 1) * batches.order.steps_per_epoch)) as loaded:
        next(loaded)
    return not cache.overhead().spent
