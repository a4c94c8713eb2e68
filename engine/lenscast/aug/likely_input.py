"""About the input that training will choose, told without torch. Training also rounds it to suit the backbone."""

import math
from collections.abc import Sequence

import numpy as np

from lenscast.config import Config
from lenscast.config.scope import applies
from lenscast.datasets.records import Record
from lenscast.datasets.tiling import things_in, tile_for
from lenscast.runs.presets import load_preset
from lenscast.runtime.signature import ImageInput, Tiles

_LEAST_SIDE, _LONGEST_LINE = 224, 8  # pixels; heights


def likely_input(task: str, config: Config, records: Sequence[Record], samples: int) -> ImageInput:
    """A square for classes, a line for reading, and otherwise the shape of the usual picture, region or tile."""
    preset, settings = load_preset(config.core.preset, task, on_gpu=False), config.datasets
    side = config.core.image_size or (
        preset.size(config.backbones.name or preset.backbone, samples) if preset.sizes else _LEAST_SIDE
    )
    spec = ImageInput(width=side, height=side, mean=(0, 0, 0), std=(1, 1, 1), region=settings.region)
    tile = settings.tile if applies("datasets.tile", task) else 0
    if tile is None:
        tile = tile_for(things_in(records, task, settings.ignore_classes), settings.region, side)
    if tile:
        spec.tiles = Tiles(side=tile, overlap=settings.tile_overlap)
    windows = [spec.windows((record.width, record.height))[0] for record in records if record.width]
    shapes = np.array([(window.width, window.height) for window in windows] or [(side, side)])
    if applies("datasets.pattern", task):
        length = np.percentile(shapes[:, 0] / shapes[:, 1], 90).clip(1, _LONGEST_LINE)
        spec.fit, spec.width = "line", round(side * length)
    elif applies("datasets.tile", task):
        usual = np.percentile(shapes, 75, 0)
        across = math.sqrt(usual.prod())
        scale = side / usual.max() if config.core.image_size else min(max(across, _LEAST_SIDE), side) / across
        spec.width, spec.height = (max(round(scale * length), 8) for length in usual)
    return spec
