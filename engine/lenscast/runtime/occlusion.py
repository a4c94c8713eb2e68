"""Occlusion sensitivity: how much a model's answer weakens as each part of the image is covered.

It needs only the model's outputs, so it works with any network, head and runtime.
"""

import numpy as np
from numpy.typing import NDArray

from lenscast.core.errors import LenscastError, suggestion
from lenscast.core.images import ImageSource
from lenscast.labels.task_spec import TASKS, AnswerKind
from lenscast.runtime.decoders.outputs import OUTPUT
from lenscast.runtime.model import Model
from lenscast.runtime.signature import ImageInput

_CELLS, _PATCH = 8, 2  # the side of the image, and of the covering patch, in cells


def occlusion_map(model: Model, image: ImageSource, label: str | None = None) -> NDArray[np.float32]:
    """Gives a coarse grid over the upright image, from 0 to 1, for a class or else for the model's answer."""
    if label is not None and label not in model.classes:
        raise LenscastError(f"The model has no class '{label}'.{suggestion(label, model.classes)}")
    spec, kind = model.signature.input, TASKS[model.signature.task].answer
    if not isinstance(spec, ImageInput) or kind not in (AnswerKind.CLASS, AnswerKind.LABELS):
        raise LenscastError("Only a model that classifies pictures has a heat map.")
    prepared = spec.prepare(image)
    inputs, (left, top, right, bottom) = prepared.inputs, spec.place(spec.windows(prepared.size)[0])
    outputs, fill = (
        model.run(inputs)[OUTPUT],
        np.median(inputs[0, :, top:bottom, left:right], (1, 2), keepdims=True),
    )
    chosen = int(outputs.argmax()) if label is None else model.classes.index(label)

    def margin(rows: NDArray[np.float32]) -> NDArray[np.float32]:
        """Classes compete with each other, and labels do not."""
        return rows[:, chosen] - (np.delete(rows, chosen, 1).mean(1) if kind == AnswerKind.CLASS else 0)

    ys, xs = (np.linspace(*ends, _CELLS + 1).round().astype(int) for ends in ((top, bottom), (left, right)))
    starts = range(_CELLS - _PATCH + 1)
    total, counts = np.zeros((2, _CELLS, _CELLS), np.float32)
    for y in starts:
        covered = inputs.repeat(len(starts), 0)
        for x in starts:
            covered[x, :, ys[y] : ys[y + _PATCH], xs[x] : xs[x + _PATCH]] = fill
        for x, drop in zip(starts, margin(outputs) - margin(model.run(covered)[OUTPUT]), strict=True):
            total[y : y + _PATCH, x : x + _PATCH] += drop
            counts[y : y + _PATCH, x : x + _PATCH] += 1
    heat = (total / counts).clip(min=0)
    return heat / (heat.max() or 1)
