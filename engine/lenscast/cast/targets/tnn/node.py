"""An ONNX node with its attributes, constants and shapes at hand."""

from dataclasses import dataclass
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from lenscast.cast.job import ConversionError

Value = str | NDArray[Any]
"""The name of a tensor that is computed, or a constant."""


@dataclass
class Node:
    kind: str
    inputs: list[Value]  # '' for an optional one that is left out
    outputs: list[str]
    attributes: dict[str, Any]
    shapes: dict[str, list[int]]  # of all the graph's computed tensors

    @property
    def source(self) -> Value:
        return self.inputs[0]

    @property
    def output(self) -> str:
        return self.outputs[0]

    def shape(self, value: Value) -> list[int]:
        if not isinstance(value, str):
            return list(value.shape)
        self.require(value in self.shapes, "whose size depends on the picture")
        return self.shapes[value]

    def constant(self, place: int, default: Any = None) -> Any:
        value = self.inputs[place] if place < len(self.inputs) else ""
        self.require(not (isinstance(value, str) and value), "whose weights or settings are computed")
        return default if isinstance(value, str) else value

    def axis(self, default: int) -> int:
        return self.attributes.get("axis", default) % len(self.shape(self.source))

    def require(self, condition: object, otherwise: str) -> None:
        if not condition:
            raise ConversionError(f"TNN cannot hold the network's {self.kind} {otherwise}. Try NCNN or MNN.")


def nodes_of(graph: onnx.GraphProto) -> list[Node]:
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    shapes = {}
    for value in (*graph.input, *graph.value_info, *graph.output):
        tensor = value.type.tensor_type
        if tensor.HasField("shape") and all(side.HasField("dim_value") for side in tensor.shape.dim):
            shapes[value.name] = [side.dim_value for side in tensor.shape.dim]
    return [
        Node(
            node.op_type,
            [constants.get(name, name) for name in node.input],
            list(node.output),
            {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute},
            shapes,
        )
        for node in graph.node
    ]
