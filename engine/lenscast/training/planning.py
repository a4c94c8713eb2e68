"""Chooses the backbone and its input size where the config is silent. Only a time budget looks at a clock."""

import statistics
import time
from collections import Counter
from collections.abc import Sequence

import torch

from lenscast.backbones.catalog import CATALOG, FROM_SCRATCH
from lenscast.backbones.dinov2 import PATCH, Block
from lenscast.backbones.download import downloaded
from lenscast.config import Config
from lenscast.labels.records import Record
from lenscast.models.device import autocast
from lenscast.models.task import useful_size
from lenscast.runs.plan import Plan
from lenscast.runs.presets import Preset

SMALL, BASE, OWN, TABLE = "dinov2-small", "dinov2-base", "own network", "table network"
_LADDER = [*((SMALL, side) for side in (84, 112, 140, 168, 196, 224)), (BASE, 168), (BASE, 196), (BASE, 224)]
_FEATURES_SHARE, _VALIDATION_SHARE = 0.7, 0.15  # of a time budget
_ENOUGH, _LEAST_VALIDATED = 2000, 250  # samples; beyond the first, sharper pictures help a head more than more do
_SHARP, _FEWEST, _FEWEST_OF_A_CLASS = 168, 300, 30  # up to this side, sharpness is worth leaving samples out for
_MAPS_SHARE, _LEAST_FOR_MAPS, _OPENING_SECONDS = 0.22, 256, 15


def is_familiar(plan: Plan) -> bool:
    """Whether the backbone is one that our tests train and export."""
    return plan.backbone in (*CATALOG, TABLE)


def choose_backbone(config: Config, preset: Preset, earlier: Plan | None) -> str:
    """`earlier` is the plan of the run whose weights this one starts from."""
    if config.backbones.net is not None:
        return OWN
    if not preset.backbone:
        return TABLE
    default = preset.backbone if config.backbones.pretrained else FROM_SCRATCH
    return config.backbones.name or (earlier.backbone if earlier else default)


def gflop_allowed(plan: Plan, config: Config, preset: Preset) -> float:
    """For a run whose head is trained in steps."""
    minutes = config.core.minutes
    return 1000 * preset.tflop if minutes is None else plan.speed * max(60 * minutes - _OPENING_SECONDS, 30 * minutes)


def affordable_size(plan: Plan, config: Config, preset: Preset, samples: int) -> int:
    """The side of the largest square input. Frozen features have to be paid for twice over for every sample."""
    side = preset.size(plan.backbone, samples)
    if preset.in_steps and preset.frozen_first and plan.backbone in (SMALL, BASE):
        each = _MAPS_SHARE * gflop_allowed(plan, config, preset) / samples
        while side > _LEAST_FOR_MAPS and _gflop(plan.backbone, side * PATCH // 16) > each:
            side -= 16
    return side


def fit_to_budget(plan: Plan, config: Config, train: Sequence[Record], seconds: float) -> None:
    """Take the strongest features that leave time to use them, and as many validation samples as there is time for."""
    speed = plan.speed
    free = not (
        config.backbones.name or config.backbones.weights or config.core.model_path or config.core.checkpoint_suffix
    )
    if free and plan.backbone in (SMALL, BASE):
        # A download would take longer than many a budget, so the larger backbone has to be asked for or at hand.
        names = (SMALL, BASE) if plan.backbone == BASE or downloaded(f"facebook/{BASE}") else (SMALL,)
        useful = useful_size(train)
        rungs = [(name, config.core.image_size or min(side, useful)) for name, side in _LADDER if name in names]
        samples = min(len(train), _ENOUGH) + min(plan.val_samples, 2 * _LEAST_VALIDATED)
        fewest = samples * _least_share(train)
        fitting = [
            (name, side)
            for name, side in rungs
            if (fewest if name == SMALL and side <= _SHARP else samples) * _gflop(name, side) / speed
            <= _FEATURES_SHARE * seconds
        ]
        plan.backbone, plan.image_size = fitting[-1] if fitting else rungs[0]
    if plan.image_size:
        affordable = int(_VALIDATION_SHARE * seconds * speed / _gflop(plan.backbone, plan.image_size))
        plan.val_samples = min(plan.val_samples, max(affordable, _LEAST_VALIDATED))


def _least_share(train: Sequence[Record]) -> float:
    """How much of the samples a head needs in order to see enough of them, and of the rarest class."""
    rarest = min(Counter(record.label for record in train).values())
    return min(1, max(_FEWEST, len(train) * _FEWEST_OF_A_CLASS / rarest) / min(len(train), _ENOUGH))


def _gflop(backbone: str, side: int) -> float:
    """Of a DINOv2; any other backbone is taken to cost what the small one does."""
    tokens, width = (side // PATCH) ** 2 + 1, 768 if backbone == BASE else 384
    return 12 * tokens * (24 * width**2 + 4 * tokens * width) / 1e9


def gflop_per_second(device: torch.device, precision: str) -> float:
    count, side = 16 if device.type == "cpu" else 128, 140
    block, tokens = Block(384).to(device), torch.randn(count, (side // PATCH) ** 2 + 1, 384, device=device)
    times = []
    with torch.no_grad(), autocast(device, precision):
        for _ in range(8):
            began = time.perf_counter()
            block(tokens).sum().item()
            times.append(time.perf_counter() - began)
    return 0.8 * count * _gflop(SMALL, side) / 12 / statistics.median(times[2:])  # decoding and pooling take the rest
