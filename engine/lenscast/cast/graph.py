"""Constant folding and other operations on ONNX graphs, for the converters and the quantiser."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from lenscast.runtime.backends.base import INPUT
from lenscast.runtime.backends.onnx import cpu_session


def fold_constants(model: onnx.ModelProto, shape: Sequence[int] | None = None) -> onnx.ModelProto:
    """Returns a copy in which every tensor that does not depend on the input's values is an initializer.

    With a `shape` for the input, that includes every size, and each tensor's shape is in `value_info`.
    """
    model = copy_model(model)
    graph, varying, kept = model.graph, {INPUT}, []
    for node in graph.node:
        if (varying.intersection(node.input) and not (shape and node.op_type in ("Shape", "Size"))) or _has_subgraph(
            node
        ):
            varying.update(node.output)
            kept.append(node)
    if any(map(_has_subgraph, kept)):  # their bodies read tensors that no node names
        return model
    needed = {name for node in kept for name in node.input if name} - varying
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            constants[node.output[0]] = node.attribute[0].t
    tensors = [_with_name(constants[name], name) for name in sorted(needed & constants.keys())]
    if computed := sorted(needed - constants.keys()):
        probe_model = with_outputs(model, computed)
        feed = {INPUT: np.zeros(shape, np.float32)} if shape else {}
        if not shape:
            prune(probe_model.graph)
            del probe_model.graph.input[:]
        tensors += map(numpy_helper.from_array, run_once(probe_model, feed), computed)
    replace_all(graph.node, kept)
    replace_all(graph.initializer, tensors)
    prune(graph)
    if not shape:
        return model
    graph.input[0].CopyFrom(onnx.helper.make_tensor_value_info(INPUT, onnx.TensorProto.FLOAT, shape))
    for output in graph.output:
        output.type.tensor_type.ClearField("shape")
    del graph.value_info[:]
    return onnx.shape_inference.infer_shapes(model)


def shapes_of(model: onnx.ModelProto) -> dict[str, list[int]]:
    graph = model.graph
    values = (*graph.input, *graph.value_info, *graph.output)
    found = {value.name: [side.dim_value for side in value.type.tensor_type.shape.dim] for value in values}
    return found | {tensor.name: list(tensor.dims) for tensor in graph.initializer}


def names_of_outputs(graph: onnx.GraphProto) -> list[str]:
    return [output.name for output in graph.output]


def consumers_of(graph: onnx.GraphProto) -> dict[str, list[onnx.NodeProto]]:
    readers = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)
    return readers


def with_outputs(model: onnx.ModelProto, names: Iterable[str]) -> onnx.ModelProto:
    """Returns a copy whose outputs are these tensors."""
    model = copy_model(model)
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


def copy_model(model: onnx.ModelProto) -> onnx.ModelProto:
    duplicate = onnx.ModelProto()
    duplicate.CopyFrom(model)
    return duplicate


def _has_subgraph(node: onnx.NodeProto) -> bool:
    return node.op_type in ("If", "Loop", "Scan")


def _with_name(tensor: onnx.TensorProto, name: str) -> onnx.TensorProto:
    tensor.name = name
    return tensor


def replace_all(field: Any, items: Sequence[Any]) -> None:
    del field[:]
    field.extend(items)
