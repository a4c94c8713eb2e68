"""Where a model looked: how much its answer weakens as each part of the picture is covered.

Covering needs only the model's outputs, so it is true to any network, head and runtime.
"""

import numpy as np
from numpy.typing import NDArray

from lenscast.core.errors import LenscastError, suggestion
from lenscast.core.images import ImageSource
from lenscast.runtime.decoders.outputs import OUTPUT, named
from lenscast.runtime.model import Model
from lenscast.runtime.signature import ImageInput

_CELLS, _COVER = 8, 2  # across the picture, and across what is covered at a time


def heat_of(model: Model, image: ImageSource, label: str | None = None) -> NDArray[np.float32]:
    """A coarse grid over the whole upright picture, from 0 to 1, for a class or else for the model's answer."""
    if label is not None and label not in model.classes:
        raise LenscastError(f"The model has no class '{label}'.{suggestion(label, model.classes)}")
    spec = model.signature.input
    if not isinstance(spec, ImageInput) or model.signature.task != "classify":
        raise LenscastError("Only a model that classifies pictures has a heat map.")
    prepared = spec.prepare(image)
    whole, (left, top, right, bottom) = prepared.inputs, spec.place(spec.windows(prepared.size)[0])
    outputs, plain = (
        named(model.backend(whole))[OUTPUT],
        np.median(whole[0, :, top:bottom, left:right], (1, 2), keepdims=True),
    )
    chosen = int(outputs.argmax()) if label is None else model.classes.index(label)

    def lead(rows: NDArray[np.float32]) -> NDArray[np.float32]:
        return rows[:, chosen] - np.delete(rows, chosen, 1).mean(1)

    ys, xs = (np.linspace(*ends, _CELLS + 1).round().astype(int) for ends in ((top, bottom), (left, right)))
    starts = range(_CELLS - _COVER + 1)
    total, counts = np.zeros((2, _CELLS, _CELLS), np.float32)
    for y in starts:
        covered = whole.repeat(len(starts), 0)
        for x in starts:
            covered[x, :, ys[y] : ys[y + _COVER], xs[x] : xs[x + _COVER]] = plain
        for x, drop in zip(starts, lead(outputs) - lead(named(model.backend(covered))[OUTPUT]), strict=True):
            total[y : y + _COVER, x : x + _COVER] += drop
            counts[y : y + _COVER, x : x + _COVER] += 1
    heat = (total / counts).clip(min=0)
    return heat / (heat.max() or 1)
