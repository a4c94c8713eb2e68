"""The cached-maps recipe trains the head on a frozen backbone's cached feature maps, and then fine-tunes if it pays."""

import itertools
import math
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any, ClassVar, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lenscast.aug import Chain
from lenscast.aug.rng import keyed_rng
from lenscast.backbones.base import Features
from lenscast.backbones.dinov2 import PATCH
from lenscast.datasets.loading.loader import BatchIndices
from lenscast.datasets.loading.sampler import fixed_permutation
from lenscast.labels.records import Record
from lenscast.models.dense import DenseTask
from lenscast.models.device import autocast
from lenscast.models.network import Network
from lenscast.models.pyramid import pyramids_in
from lenscast.runs.plan import Plan, StageName, StagePlan
from lenscast.runtime.signature import Signature
from lenscast.training.context import RunContext
from lenscast.training.data.batches import StageBatches
from lenscast.training.data.feature_augment import FeatureAugment, FeatureBatch, HeadOnly, augment_features
from lenscast.training.data.sources import ImageData
from lenscast.training.hooks.schedule import Overhead
from lenscast.training.inference import Inference
from lenscast.training.initial_weights import InitialWeights
from lenscast.training.loop import Hook
from lenscast.training.planning import DINOV2_BASE, DINOV2_SMALL, dinov2_gflop
from lenscast.training.recipes.base import Stage, StageCost
from lenscast.training.recipes.end_to_end import HEAD_LR, HEAD_SLOWDOWN, VALIDATION_SHARE, EndToEndRecipe, JointStage
from lenscast.training.recipes.feature_cache import FeatureCache

_HEAD_SHARE = 0.15  # of the compute budget, if fine-tuning follows
_ONE_VIEW_SHARE = 0.81  # of the budget for maps; the input shrinks until one view of each sample fits
_MIN_SIDE = 256
_MAX_VIEWS, _MIN_IMAGES, _STATISTICS_IMAGES = 24, 64, 16


class CachedBackbone:
    """Replaces the backbone's `forward`.

    Each image goes through alone and its maps are rounded to 16 bits whether or not they are stored, so the cache never
    changes a result.
    """

    def __init__(self, context: RunContext, expected_images: int) -> None:
        """`expected_images` counts in training inputs, so an input of twice their area counts twice."""
        self._context, self._expected_images = context, expected_images
        self._forward, settings = context.network.backbone.forward, context.config.datasets
        self._cache = FeatureCache(
            context, "maps", settings.disk_cache_mb << 20, settings.memory_cache_mb << 20, "summary"
        )
        self._shapes: dict[torch.Size, list[torch.Size]] = {}  # of the summary and the maps, by the shape of an input
        self._areas: dict[str, int] = {}  # of the inputs so far, by their keys
        self._compute_seconds = 0.0

    def overhead(self) -> Overhead:
        seen = sum(self._areas.values()) / min(self._areas.values()) if self._areas else 1
        return Overhead(self._compute_seconds, max(0, self._expected_images - seen) * self._compute_seconds / seen)

    @contextmanager
    def installed(self) -> Iterator[None]:
        self._cache.trim(free_share=0.5)
        self._context.network.backbone.forward = self
        try:
            yield
        finally:
            del self._context.network.backbone.forward

    def __call__(self, inputs: Tensor) -> Features:
        if inputs.shape[1:] not in self._shapes:
            self._shapes[inputs.shape[1:]] = [each.shape[1:] for each in self._compute(inputs[:1])]
        shapes = self._shapes[inputs.shape[1:]]
        rows = torch.from_numpy(np.stack([self._flat_maps(image) for image in inputs.split(1)])).to(inputs.device)
        parts = zip(rows.split([shape.numel() for shape in shapes], 1), shapes, strict=True)
        summary, *maps = (part.float().unflatten(1, shape) for part, shape in parts)
        return Features(summary, [each.permute(0, 3, 1, 2) for each in maps])

    def _flat_maps(self, image: Tensor) -> NDArray[np.float16]:
        key = self._cache.key(image.half())
        self._areas[key] = image.numel()
        if (row := self._cache.read(key)) is None:
            started = time.perf_counter()
            row = torch.cat([each.flatten() for each in self._compute(image)]).half().cpu().numpy()
            self._cache.write(key, row)
            self._compute_seconds += time.perf_counter() - started
        return row

    def _compute(self, image: Tensor) -> list[Tensor]:
        """Returns the summary of one image, and then its maps, each of shape 1, H, W, C."""
        self._context.network.backbone.eval()
        with torch.no_grad(), autocast(self._context.device, self._context.plan.precision):
            summary, maps = self._forward(image)
        return [summary, *(each.permute(0, 2, 3, 1) for each in maps)]


class CachedViewBatches(StageBatches):
    """Cycles through a few augmented views of each sample, and augments their feature maps anew at each step."""

    def _augmentation_key(self, step: int, epoch: int) -> int:
        return epoch % self.plan.views

    def _load(self, picks: BatchIndices, first_step: int) -> Generator[tuple[Any, Tensor], None, None]:
        context, data, augment = self.context, cast(ImageData, self.context.train), FeatureAugment.of(self.chain)
        if augment and isinstance(context.task, DenseTask) and not context.task.mirrors_maps(data.signature):
            augment = replace(augment, flips=(False, False))
        with closing(data.augmented_samples(picks, self.chain)) as batches:
            for step, (pixels, samples) in zip(itertools.count(first_step), batches, strict=False):
                batch = FeatureBatch(pixels, context.network.backbone(pixels).maps)
                if augment:
                    rng = keyed_rng(context.config.core.seed, step, context.group.rank)
                    batch, samples = augment_features(batch, samples, rng, augment)
                yield batch, data.targets_of(samples)


class WholeInputStatistics(Hook):
    """A head that learns from crops is validated and kept with the feature statistics of whole inputs.

    A backbone's features depend on all that it sees. With the statistics of crops, boxes come out too large.
    """

    def __init__(self, context: RunContext) -> None:
        self._context = context

    @contextmanager
    def validating(self) -> Iterator[None]:
        network, train = self._context.network, self._context.train
        positions = fixed_permutation(len(train))[:_STATISTICS_IMAGES]
        with closing(train.inputs([[at] for at in positions], keep=False)) as tiled:
            inputs = torch.stack([tiles[at % len(tiles)] for at, tiles in zip(positions, tiled, strict=True)])
        maps = network.backbone(inputs).maps
        for pyramid in pyramids_in(network.head):
            pyramid.standardise_by(maps)
        yield


class CachedHeadStage(Stage):
    batches_class = CachedViewBatches
    feeds_network = False
    title = "Training the head"
    is_skipped = False  # `core.epoch_num=0` asks for this stage alone

    def __init__(self, context: RunContext, plan: StagePlan) -> None:
        super().__init__(context, plan)
        views = plan.views * len(self.batches.positions)
        self._backbone = CachedBackbone(context, views + round(context.val.rows / context.plan.seen))

    @classmethod
    def cost(cls, plan: Plan, trainable: float = 0) -> StageCost:
        head = HEAD_SLOWDOWN * plan.head_gflop
        return StageCost(3 * head * plan.seen, head)

    def model(self) -> nn.Module:
        return HeadOnly(self.context.network)

    def hooks(self) -> list[Hook]:
        return super().hooks() + ([WholeInputStatistics(self.context)] if self.context.plan.crop else [])

    @contextmanager
    def running(self) -> Iterator[None]:
        with self._backbone.installed():
            yield

    def overhead(self) -> Overhead:
        return self._backbone.overhead()

    def validation_seconds(self, inference: Inference) -> float:
        return 0  # the backbone's part is counted as overhead


class CachedMapsRecipe(EndToEndRecipe):
    stages: ClassVar[Mapping[StageName, type[Stage]]] = {"head": CachedHeadStage, "fine-tune": JointStage}
    augments_features = True

    def affordable_size(self, plan: Plan, samples: int) -> int:
        side = super().affordable_size(plan, samples)
        if plan.backbone in (DINOV2_SMALL, DINOV2_BASE):
            gflop_per_sample = _ONE_VIEW_SHARE * self.preset.maps_share * self._budget_gflop(plan) / samples
            while side > _MIN_SIDE and dinov2_gflop(plan.backbone, side * PATCH // 16) > gflop_per_sample:
                side -= 16
        return side

    def complete_plan(
        self,
        plan: Plan,
        network: Network,
        features: Features,
        signature: Signature,
        val: Sequence[Record],
        initial: InitialWeights,
    ) -> None:
        super().complete_plan(plan, network, features, signature, val, initial)
        if plan.crop and not self.config.core.train_batch_size:  # a few crops hold too few objects for a step
            plan.batch_size = max(plan.batch_size, DenseTask.batch_size)

    def _affordable_val_rows(self, plan: Plan) -> float:
        """Validation goes through the backbone only once, but its maps may fill only a fifth of the cache."""
        rows = VALIDATION_SHARE * 1.5 * self._budget_gflop(plan) / (plan.gflop + plan.head_gflop)
        return min(rows, self._cache_capacity(plan) / 5)

    def _cache_capacity(self, plan: Plan) -> float:
        """Returns how many inputs' maps can be kept. The other half of the disk cache holds those of earlier runs."""
        return (self.config.datasets.disk_cache_mb / 2 or self.config.datasets.memory_cache_mb) / plan.maps_mb

    def _plan_stages(self, context: RunContext, chain: Chain, initial: InitialWeights) -> dict[StageName, StagePlan]:
        continues_head = initial.checkpoint and "__head_" in initial.checkpoint.name
        if (
            self._trains_head_only(initial)
            or continues_head
            or (initial.pretrained and not self._tunes(context, initial))
        ):
            return {"head": self._plan_head(context, chain, initial, 1)}
        if not initial.pretrained or initial.includes_head:
            return super()._plan_stages(context, chain, initial)
        return {
            "head": self._plan_head(context, chain, initial, _HEAD_SHARE),
            "fine-tune": self._plan_fine_tuning(context, chain, initial, 1 - _HEAD_SHARE),
        }

    def _tunes(self, context: RunContext, initial: InitialWeights) -> bool:
        """Whether fine-tuning is requested, or is a better use of the budget than training the head alone."""
        core, plan = self.config.core, context.plan
        if core.epoch_num or core.qat or core.checkpoint_suffix or core.trainer or self.config.backbones.trainable:
            return True
        images = self._budget_gflop(plan) / JointStage.cost(plan, self._trainable(initial)).training
        cache_too_small = self._cache_capacity(plan) / plan.seen < min(context.labelled_count, images / 2)
        backbone = context.network.backbone
        needed = max(backbone.min_finetune_epochs * len(context.train), backbone.min_finetune_images)
        return cache_too_small or images * plan.seen >= needed  # a crop is only a part of an image

    def _plan_head(self, context: RunContext, chain: Chain, initial: InitialWeights, share: float) -> StagePlan:
        core, plan, labelled, val_rows = self.config.core, context.plan, context.labelled_count, context.val.rows
        gflop, capacity = share * self._budget_gflop(plan), self._cache_capacity(plan)
        affordable = self.preset.maps_share * gflop / plan.gflop
        images = max((min(affordable, capacity) - val_rows) / plan.seen, min(labelled, _MIN_IMAGES))
        samples, max_views = min(labelled, int(images)), round(_MAX_VIEWS / plan.seen)
        views = max(1, min(round(images / samples), int((capacity - val_rows) / plan.seen / samples), max_views))
        for_steps = max(gflop - plan.gflop * (val_rows + plan.seen * samples * views), 0.3 * gflop)
        steps, validate_every = self._stage_length(context, for_steps, CachedHeadStage.cost(plan), samples)
        if share < 1 and not core.epoch_num:
            steps = min(steps, math.ceil(share * self._max_steps(context, samples)))
        epochs = math.ceil(steps * context.global_batch_size / samples)
        if samples < labelled and share == 1:
            remedy = "More time" if affordable < capacity else "A larger datasets.disk_cache_mb"
            context.log.notice(f"The run uses {samples:,} of the {labelled:,} images. {remedy} would help.")
        lr = core.lr if share == 1 and core.lr else self.default_lr(HEAD_LR)
        return self.stage_plan(
            chain,
            initial,
            steps=steps,
            validate_every=validate_every,
            trainable=0,
            lr=lr,
            head_lr=lr,
            views=max(1, min(views, epochs // 3)),
            samples=samples,
            share=share,
        )
