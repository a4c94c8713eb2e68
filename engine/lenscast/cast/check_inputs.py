"""Inputs for the check on the device. A bundle is handed to others, so they are synthetic."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lenscast.cast.reference import middle_row
from lenscast.datasets.loading.sampler import mixed
from lenscast.labels.records import Record
from lenscast.runtime.backends.coreml import pixels_of
from lenscast.runtime.model import Model
from lenscast.runtime.signature import ImageInput

_COUNT, _RECTANGLES, _TABLE_ROWS = 3, 60, 64


def check_inputs(model: Model, records: Sequence[Record]) -> NDArray[np.float32]:
    """Prepared rows whose values lie where those of the records do, since INT8 is calibrated for no others."""
    rng, seen = np.random.default_rng(0), model.signature.input
    if isinstance(seen, ImageInput):
        pictures = (pixels_of(middle_row(model, records[at]), seen) for at in mixed(len(records))[:_COUNT])
        return seen.normalised([_rectangles(picture, rng) for picture in pictures])
    rows = np.concatenate([middle_row(model, records[at]) for at in mixed(len(records))[:_TABLE_ROWS]])
    return rng.normal(rows.mean(0), rows.std(0), (_COUNT, rows.shape[1])).astype(np.float32)


def _rectangles(picture: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    """Random ones, large to small, in colours that the picture has; with a little noise."""
    colours = rng.choice(picture.reshape(-1, 3), _RECTANGLES + 1)
    drawn, sides = np.full(picture.shape, colours[0], np.int16), np.array(picture.shape[:2])
    for number, colour in enumerate(colours[1:]):
        top, left = rng.integers(sides)
        height, width = 1 + rng.integers(1 + sides // (1 + number // 8))
        drawn[top : top + height, left : left + width] = colour
    return (drawn + rng.integers(-2, 3, drawn.shape)).clip(0, 255).astype(np.uint8)
