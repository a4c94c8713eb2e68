"""Which layers to keep in float when plain INT8 loses too much. It looks at training samples only."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from lenscast.cast import tolerances
from lenscast.cast.graph import names_of_outputs
from lenscast.cast.int8.calibration import Calibration, QuantizableLayer
from lenscast.cast.int8.qdq import ONNX_RUNTIME, quantize_graph
from lenscast.core.progress import Progress
from lenscast.runtime.backends.base import INPUT
from lenscast.runtime.backends.onnx import cpu_session
from lenscast.runtime.decoders.outputs import UNFAMILIARITY

_NOISE_LEFT = (1 / 2, 1 / 4, 1 / 10)  # after each further try
_MAX_FLOAT_WORK = 0.5  # of the work; beyond that, the model would be INT8 only in name
_PROBED_BYTES, _MIN_PROBED = 4 << 20, 6


def layer_sensitivity(source: Path, calibration: Calibration, progress: Progress) -> dict[QuantizableLayer, float]:
    """The mean squared change in the outputs when one layer alone is quantised. These changes add up, roughly."""
    model = onnx.load(source)
    rows = calibration.rows[: max(_MIN_PROBED, _PROBED_BYTES // calibration.rows[0].nbytes)]

    def outputs(graph: onnx.ModelProto) -> list[NDArray[np.float32]]:
        session = cpu_session(graph.SerializeToString())
        results = [session.run(None, {INPUT: row[None]}) for row in rows]
        return [np.concatenate(parts) for parts in zip(*results, strict=True)]

    exact, noise = outputs(model), {}
    named = zip(names_of_outputs(model.graph), exact, strict=True)
    spreads = [1 if name == UNFAMILIARITY else tolerances.spread(values) for name, values in named]
    for index, layer in enumerate(calibration.layers):
        progress("Finding the layers that INT8 hurts", index, len(calibration.layers))
        changed = zip(
            outputs(quantize_graph(model, calibration.only([layer]), ONNX_RUNTIME)), exact, spreads, strict=True
        )
        noise[layer] = sum(
            float(np.square((values - expected) / spread).mean()) for values, expected, spread in changed
        )
    return noise


def float_fallbacks(noise: dict[QuantizableLayer, float]) -> Iterator[list[QuantizableLayer]]:
    """Growing sets of layers to keep in float: first those that add the most noise for the work that they do."""
    candidates = sorted(noise, key=lambda layer: noise[layer] / layer.work, reverse=True)
    total, remaining = sum(noise.values()), sum(noise.values())
    budget = _MAX_FLOAT_WORK * sum(layer.work for layer in noise)
    kept: list[QuantizableLayer] = []
    for fraction in _NOISE_LEFT:
        before = len(kept)
        while candidates and remaining > fraction * total:
            if (layer := candidates.pop(0)).work <= budget:
                kept.append(layer)
                remaining, budget = remaining - noise[layer], budget - layer.work
        if len(kept) > before:
            yield kept.copy()
