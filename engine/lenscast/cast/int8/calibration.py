"""What values a network's tensors take on training samples."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from lenscast.cast.graph import INPUT, watching
from lenscast.cast.int8.layers import Layer, layers_of
from lenscast.core.progress import Progress
from lenscast.runtime.backends.onnx import cpu_session

_MAKERS = ("Conv", "Add", "Relu", "Clip", "MaxPool")  # whose results a runtime can keep in INT8


@dataclass
class Channels:
    low: NDArray[np.float32]
    high: NDArray[np.float32]
    mean: NDArray[np.float32]

    @property
    def span(self) -> tuple[float, float]:
        return float(self.low.min()), float(self.high.max())

    @property
    def peak(self) -> NDArray[np.float32]:
        return np.maximum(-self.low, self.high)


@dataclass
class Calibration:
    layers: list[Layer]  # those to compute in INT8
    tensors: dict[str, Channels]
    rows: NDArray[np.float32]  # the inputs that it was measured on
    aware: bool = False  # the weights were trained on the INT8 grid, and so must not be rescaled

    @property
    def blank(self) -> bool:
        """Whether its inputs are all the same, and so tell nothing of which layers are sensitive."""
        return not np.ptp(self.rows, axis=0).any()

    def of(self, layers: list[Layer]) -> "Calibration":
        return replace(self, layers=layers)


def calibrate(graph: Path, rows: NDArray[np.float32], progress: Progress) -> Calibration:
    """Ranges reach to the extremes: the rare large value is often the defect that the model is looking for."""
    model = onnx.load(graph)
    layers = layers_of(model)
    ranks = {value.name: len(value.type.tensor_type.shape.dim) for value in model.graph.value_info}
    axes = {
        node.output[0]: 1 for node in model.graph.node if node.op_type in _MAKERS and ranks.get(node.output[0]) == 4
    }
    axes |= {layer.source: 1 if layer.kind == "Conv" else -1 for layer in layers}
    if not layers:
        return Calibration([], {}, rows)
    session = cpu_session(watching(model, axes).SerializeToString(), optimise=False)
    tensors: dict[str, Channels] = {}
    for number, row in enumerate(rows):
        progress("Calibrating", number, len(rows))
        for (name, axis), values in zip(axes.items(), session.run(None, {INPUT: row[None]}), strict=True):
            others = tuple(each for each in range(values.ndim) if each != axis % values.ndim)
            low, high, share = values.min(others), values.max(others), values.mean(others) / len(rows)
            if seen := tensors.get(name):
                low, high, share = np.minimum(seen.low, low), np.maximum(seen.high, high), seen.mean + share
            tensors[name] = Channels(low, high, share)
    return Calibration(layers, tensors, rows)
