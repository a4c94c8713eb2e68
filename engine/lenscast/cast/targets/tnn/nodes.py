"""An ONNX graph as a list of nodes with their attributes, constants and shapes."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from lenscast.core.errors import ConversionError

Operand = str | NDArray[Any]
"""The name of a tensor that is computed, or a constant."""


@dataclass
class OnnxNode:
    kind: str
    inputs: list[Operand]  # '' for an optional one that is left out
    outputs: list[str]
    attributes: dict[str, Any]
    shapes: dict[str, list[int]]  # of all the graph's computed tensors

    @property
    def source(self) -> Operand:
        return self.inputs[0]

    @property
    def output(self) -> str:
        return self.outputs[0]

    def shape(self, value: Operand) -> list[int]:
        if not isinstance(value, str):
            return list(value.shape)
        self.require(value in self.shapes, "whose size depends on the picture")
        return self.shapes[value]

    def constant(self, position: int, default: Any = None) -> Any:
        value = self.inputs[position] if position < len(self.inputs) else ""
        self.require(not (isinstance(value, str) and value), "whose weights or settings are computed")
        return default if isinstance(value, str) else value

    def axis(self, default: int) -> int:
        return self.attributes.get("axis", default) % len(self.shape(self.source))

    def require(self, condition: object, otherwise: str) -> None:
        if not condition:
            raise ConversionError(f"TNN cannot hold the network's {self.kind} {otherwise}. Try NCNN or MNN.")


def nodes_of(graph: onnx.GraphProto) -> list[OnnxNode]:
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    shapes = {}
    for value in (*graph.input, *graph.value_info, *graph.output):
        tensor = value.type.tensor_type
        if tensor.HasField("shape") and all(side.HasField("dim_value") for side in tensor.shape.dim):
            shapes[value.name] = [side.dim_value for side in tensor.shape.dim]
    return [
        OnnxNode(
            node.op_type,
            [constants.get(name, name) for name in node.input],
            list(node.output),
            {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute},
            shapes,
        )
        for node in graph.node
    ]


def fuse_gelu(nodes: list[OnnxNode]) -> list[OnnxNode]:
    """Replaces each (erf(x / √2) + 1) * x * 0.5 by one node. On ARM, TNN has GELU but no error function."""
    readers = defaultdict(list)
    for node in nodes:
        for name in node.inputs:
            if isinstance(name, str):
                readers[name].append(node)
    kept = []
    absorbed: set[int] = set()
    for node in nodes:
        chain = [node]
        while len(chain) < 5 and len(following := readers[chain[-1].output]) == 1:
            chain += following
        if _is_gelu(chain):
            absorbed.update(map(id, chain))
            kept.append(replace(node, kind="Gelu", inputs=[node.source], outputs=chain[-1].outputs))
        elif id(node) not in absorbed:
            kept.append(node)
    return kept


def _is_gelu(chain: list[OnnxNode]) -> bool:
    if [node.kind for node in chain] != ["Div", "Erf", "Add", "Mul", "Mul"]:
        return False
    divide, _, add, gate, halve = chain
    gated = str(divide.source) in map(str, gate.inputs)
    return (
        gated
        and _equals(divide.inputs[1], math.sqrt(2))
        and _equals(add.inputs[1], 1)
        and _equals(halve.inputs[1], 0.5)
    )


def _equals(value: Operand, number: float) -> bool:
    return not isinstance(value, str) and value.size == 1 and bool(np.allclose(value, number))
