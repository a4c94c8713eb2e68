"""Builds a backbone by its name, and times those of the catalog on this computer."""

import json
import statistics
import time

import torch

from lenscast.backbones.base import Backbone, CustomBackbone
from lenscast.backbones.catalog import CATALOG, LATENCIES_FILE, PPOCR
from lenscast.backbones.dinov2 import Dinov2, Dinov2Maps
from lenscast.backbones.ppocr import DetectorBackbone
from lenscast.config import Config
from lenscast.core import home, storage
from lenscast.core.progress import Progress, silent

_DINOV2_WIDTHS = {"dinov2-small": 384, "dinov2-base": 768}


def build_backbone(name: str, size: int) -> Backbone:
    """With random weights, and for the input side nearest to `size` that it accepts."""
    if name in _DINOV2_WIDTHS:
        return Dinov2(_DINOV2_WIDTHS[name], size, CATALOG[name].source)

    from lenscast.backbones.timm_net import TimmBackbone  # slow to import

    return TimmBackbone(_timm_name(name), size)


def build_for_maps(config: Config, name: str, shape: tuple[int, int], deepest: int) -> Backbone:
    """For inputs of this width and height. Stages with a longer stride than `deepest` are left out."""
    if config.backbones.net is not None:
        return CustomBackbone(config.backbones.net, max(shape))
    if name == PPOCR:
        return DetectorBackbone(max(shape))
    if name in _DINOV2_WIDTHS:
        return Dinov2Maps(_DINOV2_WIDTHS[name], shape, CATALOG[name].source)

    from lenscast.backbones.timm_net import TimmMaps

    return TimmMaps(_timm_name(name), shape, deepest)


def _timm_name(name: str) -> str:
    return CATALOG[name].source.removeprefix("timm/") if name in CATALOG else name


def measure_latencies(progress: Progress = silent) -> dict[str, float]:
    """Milliseconds for one 224 px image in PyTorch on the CPU. Nothing is downloaded, and the result is kept."""
    latencies = {}
    for done, name in enumerate(CATALOG):
        progress(f"Timing {name}", done, len(CATALOG))
        backbone = build_backbone(name, 224).eval()
        backbone.fold()
        image, times = torch.zeros(1, 3, 224, 224), []
        with torch.inference_mode():
            for _ in range(6):
                start = time.perf_counter()
                backbone(image)
                times.append(time.perf_counter() - start)
        latencies[name] = round(1000 * statistics.median(times[1:]), 1)
    home.settings_folder().mkdir(parents=True, exist_ok=True)
    storage.write_text(home.settings_folder() / LATENCIES_FILE, json.dumps(latencies))
    return latencies
