"""Which layers to keep in float when plain INT8 loses too much. It looks at training samples only."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from lenscast.cast.graph import INPUT
from lenscast.cast.int8.calibration import Calibration
from lenscast.cast.int8.layers import Layer
from lenscast.cast.int8.qdq import ONNX_RUNTIME, quantised
from lenscast.core.progress import Progress
from lenscast.runtime.backends.onnx import cpu_session

_NOISE_LEFT = (1 / 2, 1 / 4, 1 / 10)  # after each further try
_MOST_IN_FLOAT = 0.5  # of the work; beyond that, the model would be INT8 only in name
_PROBED_BYTES, _FEWEST_PROBED = 4 << 20, 6


def noise_of_layers(source: Path, calibration: Calibration, progress: Progress) -> dict[Layer, float]:
    """The mean squared change in the outputs when one layer alone is rounded. These changes add up, roughly."""
    model = onnx.load(source)
    rows = calibration.rows[: max(_FEWEST_PROBED, _PROBED_BYTES // calibration.rows[0].nbytes)]

    def outputs(graph: onnx.ModelProto) -> NDArray[np.float32]:
        session = cpu_session(graph.SerializeToString())
        return np.concatenate([session.run(None, {INPUT: row[None]})[0] for row in rows])

    exact, noise = outputs(model), {}
    for number, layer in enumerate(calibration.layers):
        progress("Finding the layers that INT8 hurts", number, len(calibration.layers))
        noise[layer] = float(np.square(outputs(quantised(model, calibration.of([layer]), ONNX_RUNTIME)) - exact).mean())
    return noise


def float_choices(noise: dict[Layer, float]) -> Iterator[list[Layer]]:
    """Growing sets of layers to keep in float: first those that add the most noise for the work that they do."""
    waiting = sorted(noise, key=lambda layer: noise[layer] / layer.work, reverse=True)
    total, left = sum(noise.values()), sum(noise.values())
    room = _MOST_IN_FLOAT * sum(layer.work for layer in noise)
    kept: list[Layer] = []
    for share in _NOISE_LEFT:
        before = len(kept)
        while waiting and left > share * total:
            if (layer := waiting.pop(0)).work <= room:
                kept.append(layer)
                left, room = left - noise[layer], room - layer.work
        if len(kept) > before:
            yield kept.copy()
