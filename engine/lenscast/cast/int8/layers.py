"""The layers of a graph that are worth computing in INT8."""

import math
from dataclasses import dataclass

import onnx

from lenscast.cast.graph import OUTPUT, shapes_of

_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")


@dataclass(frozen=True)
class Layer:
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


def layers_of(model: onnx.ModelProto) -> list[Layer]:
    """Of a graph with fixed shapes. Left out are the last layers, which weigh small differences between large values,
    and the parts of a head that look at the pixels themselves, which are there for the faintest marks."""
    graph, shapes = model.graph, shapes_of(model)
    weighted = {node.name: node for node in weighted_nodes(graph)}
    last = {OUTPUT}
    for node in reversed(graph.node):
        if node.name not in weighted and last.intersection(node.output):
            last.update(node.input)
    deep: set[str] = set()
    for node in graph.node:
        if (node.name in weighted and not node.name.startswith("/head/")) or deep.intersection(node.input):
            deep.update(node.output)
    layers = []
    for node in weighted.values():
        weight, result = shapes[node.input[1]], node.output[0]
        if result in last or result not in deep or result not in shapes or node.op_type == "ConvTranspose":
            continue
        if len(weight) == (4 if node.op_type == "Conv" else 2):
            transposed = any(each.name == "transB" and each.i for each in node.attribute)
            axis = 0 if node.op_type == "Conv" or transposed else 1
            work = math.prod(shapes[result]) * math.prod(weight) // weight[axis]
            layers.append(Layer(node.name, node.op_type, node.input[0], axis, work))
    return layers
