"""Finds the layers of a graph to compute in INT8, and the ranges of their tensors on training samples."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from lenscast.cast.graph import names_of_outputs, shapes_of, with_outputs
from lenscast.core.progress import Progress
from lenscast.runtime.backends.base import INPUT
from lenscast.runtime.backends.onnx import cpu_session
from lenscast.runtime.decoders.outputs import UNFAMILIARITY

_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_INT8_PRODUCERS = ("Conv", "Add", "Relu", "Clip", "MaxPool")  # operators whose results a runtime can keep in INT8


@dataclass(frozen=True)
class QuantizableLayer:
    name: str  # of its node, which tells the module that it came from
    kind: str  # Conv, Gemm or MatMul
    source: str  # the tensor that it reads
    axis: int  # of the output channels, in its weight
    work: int  # multiplications for one sample

    @property
    def title(self) -> str:
        """'/backbone/layer1/layer1.0/conv1/Conv' is 'backbone.layer1.0.conv1'."""
        scopes = self.name.split("/")[1:-1]
        inner = [*scopes[1:], ""]
        return (
            ".".join(s for s, next_ in zip(scopes, inner, strict=False) if not next_.startswith(f"{s}.")) or self.name
        )


def weighted_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    stored = {tensor.name for tensor in graph.initializer}
    return [node for node in graph.node if node.op_type in _WEIGHTED and node.input[1] in stored]


def quantizable_layers(model: onnx.ModelProto) -> list[QuantizableLayer]:
    """The layers that are worth computing in INT8, in a graph with fixed shapes.

    The last layers stay in float, since they weigh small differences between large values. So do the parts of a head
    that read the pixels directly, which are there to see faint defects, and the familiarity.
    """
    graph, shapes = model.graph, shapes_of(model)
    weighted = {node.name: node for node in weighted_nodes(graph) if not node.name.startswith("/familiarity/")}
    final_tensors = set(names_of_outputs(graph)) - {UNFAMILIARITY}
    for node in reversed(graph.node):
        if node.name not in weighted and final_tensors.intersection(node.output):
            final_tensors.update(node.input)
    after_backbone: set[str] = set()
    for node in graph.node:
        if (node.name in weighted and not node.name.startswith("/head/")) or after_backbone.intersection(node.input):
            after_backbone.update(node.output)
    layers = []
    for node in weighted.values():
        weight, result = shapes[node.input[1]], node.output[0]
        if (
            result in final_tensors
            or result not in after_backbone
            or result not in shapes
            or node.op_type == "ConvTranspose"
        ):
            continue
        if len(weight) == (4 if node.op_type == "Conv" else 2):
            transposed = any(each.name == "transB" and each.i for each in node.attribute)
            axis = 0 if node.op_type == "Conv" or transposed else 1
            work = math.prod(shapes[result]) * math.prod(weight) // weight[axis]
            layers.append(QuantizableLayer(node.name, node.op_type, node.input[0], axis, work))
    return layers


@dataclass
class ChannelStats:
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
    layers: list[QuantizableLayer]  # those to compute in INT8
    tensors: dict[str, ChannelStats]
    rows: NDArray[np.float32]  # the inputs that it was measured on
    qat: bool = False  # the weights were trained on the INT8 grid, and so must not be rescaled

    @property
    def constant_inputs(self) -> bool:
        """Whether its inputs are all the same, and so tell nothing of which layers are sensitive."""
        return not np.ptp(self.rows, axis=0).any()

    def only(self, layers: list[QuantizableLayer]) -> "Calibration":
        return replace(self, layers=layers)


def calibrate(graph: Path, rows: NDArray[np.float32], progress: Progress) -> Calibration:
    """Min-max calibration. It clips nothing, since a rare large value is often the defect that is sought."""
    model = onnx.load(graph)
    layers = quantizable_layers(model)
    ranks = {value.name: len(value.type.tensor_type.shape.dim) for value in model.graph.value_info}
    axes = {
        node.output[0]: 1
        for node in model.graph.node
        if node.op_type in _INT8_PRODUCERS and ranks.get(node.output[0]) == 4
    }
    axes |= {layer.source: 1 if layer.kind == "Conv" else -1 for layer in layers}
    if not layers:
        return Calibration([], {}, rows)
    session = cpu_session(with_outputs(model, axes).SerializeToString(), optimise=False)
    tensors: dict[str, ChannelStats] = {}
    for number, row in enumerate(rows):
        progress("Calibrating", number, len(rows))
        for (name, axis), values in zip(axes.items(), session.run(None, {INPUT: row[None]}), strict=True):
            others = tuple(each for each in range(values.ndim) if each != axis % values.ndim)
            low, high, mean = values.min(others), values.max(others), values.mean(others) / len(rows)
            if earlier := tensors.get(name):
                low, high, mean = np.minimum(earlier.low, low), np.maximum(earlier.high, high), earlier.mean + mean
            tensors[name] = ChannelStats(low, high, mean)
    return Calibration(layers, tensors, rows)
