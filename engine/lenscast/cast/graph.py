"""Puts an ONNX graph into the plain form that converters and the quantiser read."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from lenscast.runtime.backends.onnx import cpu_session

INPUT, OUTPUT = "input", "output"


def folded(model: onnx.ModelProto, shape: Sequence[int] | None = None) -> onnx.ModelProto:
    """A copy in which all that does not depend on the input's values is an initializer.

    With a `shape` for the input, that includes every size, and each tensor's shape is in `value_info`.
    """
    model = copy_of(model)
    graph, varying, kept = model.graph, {INPUT}, []
    for node in graph.node:
        if (varying.intersection(node.input) and not (shape and node.op_type in ("Shape", "Size"))) or _branches(node):
            varying.update(node.output)
            kept.append(node)
    if any(map(_branches, kept)):  # their bodies read tensors that no node names
        return model
    needed = {name for node in kept for name in node.input if name} - varying
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            stored[node.output[0]] = node.attribute[0].t
    tensors = [_renamed(stored[name], name) for name in sorted(needed & stored.keys())]
    if computed := sorted(needed - stored.keys()):
        probe = watching(model, computed)
        feed = {INPUT: np.zeros(shape, np.float32)} if shape else {}
        if not shape:
            prune(probe.graph)
            del probe.graph.input[:]
        tensors += map(numpy_helper.from_array, run_once(probe, feed), computed)
    replace_all(graph.node, kept)
    replace_all(graph.initializer, tensors)
    prune(graph)
    if not shape:
        return model
    graph.input[0].CopyFrom(onnx.helper.make_tensor_value_info(INPUT, onnx.TensorProto.FLOAT, shape))
    graph.output[0].type.tensor_type.ClearField("shape")
    del graph.value_info[:]
    return onnx.shape_inference.infer_shapes(model)


def shapes_of(model: onnx.ModelProto) -> dict[str, list[int]]:
    graph = model.graph
    values = (*graph.input, *graph.value_info, *graph.output)
    found = {value.name: [side.dim_value for side in value.type.tensor_type.shape.dim] for value in values}
    return found | {tensor.name: list(tensor.dims) for tensor in graph.initializer}


def readers_of(graph: onnx.GraphProto) -> dict[str, list[onnx.NodeProto]]:
    readers = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)
    return readers


def watching(model: onnx.ModelProto, names: Iterable[str]) -> onnx.ModelProto:
    """A copy that gives these tensors in place of its output."""
    model = copy_of(model)
    replace_all(model.graph.output, [onnx.ValueInfoProto(name=name) for name in names])
    return model


def run_once(model: onnx.ModelProto, feed: dict[str, Any]) -> list[Any]:
    return cpu_session(model.SerializeToString(), optimise=False).run(None, feed)


def prune(graph: onnx.GraphProto) -> None:
    """Drops the nodes and initializers that no output needs."""
    needed, kept = {output.name for output in graph.output}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(node.input)
            kept.append(node)
    replace_all(graph.node, kept[::-1])
    for at in reversed(range(len(graph.initializer))):
        if graph.initializer[at].name not in needed:
            del graph.initializer[at]


def copy_of(model: onnx.ModelProto) -> onnx.ModelProto:
    twin = onnx.ModelProto()
    twin.CopyFrom(model)
    return twin


def _branches(node: onnx.NodeProto) -> bool:
    return node.op_type in ("If", "Loop", "Scan")


def _renamed(tensor: onnx.TensorProto, name: str) -> onnx.TensorProto:
    tensor.name = name
    return tensor


def replace_all(field: Any, items: Sequence[Any]) -> None:
    del field[:]
    field.extend(items)
