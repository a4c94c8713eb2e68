"""Chooses the backbone where the config does not, and estimates what it costs on this device."""

import statistics
import time

import torch

from lenscast.backbones.catalog import CATALOG, FROM_SCRATCH, PPOCR
from lenscast.backbones.dinov2 import PATCH, Block
from lenscast.config import Config
from lenscast.models.device import autocast
from lenscast.runs.plan import Plan
from lenscast.runs.presets import Preset

DINOV2_SMALL, DINOV2_BASE = "dinov2-small", "dinov2-base"
_CUSTOM_NETWORK, _TABLE_NETWORK = "own network", "table network"


def is_builtin_backbone(plan: Plan) -> bool:
    """Whether the backbone is one that our tests train and export."""
    return plan.backbone in (*CATALOG, PPOCR, _TABLE_NETWORK)


def choose_backbone(config: Config, preset: Preset, earlier: Plan | None) -> str:
    """`earlier` is the plan of the run whose weights this one starts from."""
    if config.backbones.net is not None:
        return _CUSTOM_NETWORK
    if not preset.backbone:
        return _TABLE_NETWORK
    default = preset.backbone if config.backbones.pretrained else FROM_SCRATCH
    return config.backbones.name or (earlier.backbone if earlier else default)


def dinov2_gflop(backbone: str, side: int) -> float:
    """Returns the cost of one forward pass. Any other backbone is assumed to cost as much as DINOv2 small."""
    tokens, width = (side // PATCH) ** 2 + 1, 768 if backbone == DINOV2_BASE else 384
    return 12 * tokens * (24 * width**2 + 4 * tokens * width) / 1e9


def measure_gflop_per_second(device: torch.device, precision: str) -> float:
    """Times one transformer block. Only a run with a time budget depends on a clock."""
    count, side = 16 if device.type == "cpu" else 128, 140
    block, tokens = Block(384).to(device), torch.randn(count, (side // PATCH) ** 2 + 1, 384, device=device)
    times = []
    with torch.no_grad(), autocast(device, precision):
        for _ in range(8):
            started = time.perf_counter()
            block(tokens).sum().item()
            times.append(time.perf_counter() - started)
    efficiency = 0.8  # decoding and pooling take the rest
    return efficiency * count * dinov2_gflop(DINOV2_SMALL, side) / 12 / statistics.median(times[2:])
