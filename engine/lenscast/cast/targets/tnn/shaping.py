"""The layers that only move values."""

from collections.abc import Sequence

import numpy as np
import onnx

from lenscast.cast.targets.tnn.net import Net, tensor
from lenscast.cast.targets.tnn.node import Node, Value


def reshaped(net: Net, source: Value, shape: Sequence[int], output: str = "") -> str:
    return net.add("Reshape", [source], output, [0, len(shape), len(shape), *shape, 0])


def reshape(net: Net, node: Node) -> None:
    reshaped(net, node.source, node.shape(node.output), node.output)


def cast(net: Net, node: Node) -> None:
    node.require(node.attributes["to"] == onnx.TensorProto.FLOAT, "to anything but float")
    reshape(net, node)


def transpose(net: Net, node: Node) -> None:
    order = node.attributes["perm"]
    net.add("Permute", [node.source], node.output, [len(order), *order])


def concat(net: Net, node: Node) -> None:
    if len(node.inputs) == 1:
        reshape(net, node)
    else:
        net.add("Concat", node.inputs, node.output, [node.axis(0)])


def expand(net: Net, node: Node) -> None:
    net.add("Mul", [node.source], node.output, [1], tensor(np.ones(node.shape(node.output))))


def part(net: Net, node: Node) -> None:
    shape, starts, ends = node.shape(node.source), node.constant(1), node.constant(2)
    axes, steps = node.constant(3, range(len(starts))), node.constant(4, [1] * len(starts))
    node.require(min(steps) > 0, "that runs backwards")
    spans = {
        int(axis) % len(shape): range(shape[axis])[start:end:step]
        for axis, start, end, step in zip(axes, starts, ends, steps, strict=True)
    }
    _cut(net, node.source, spans, node.output)


def split(net: Net, node: Node) -> None:
    axis, start = node.axis(0), 0
    for output in node.outputs:
        end = start + node.shape(output)[axis]
        _cut(net, node.source, {axis: range(start, end)}, output)
        start = end


def gather(net: Net, node: Node) -> None:
    axis, index = node.axis(0), node.constant(1)
    node.require(index.size == 1, "of several places")
    start = index.item() % node.shape(node.source)[axis]
    reshaped(net, _cut(net, node.source, {axis: range(start, start + 1)}), node.shape(node.output), node.output)


def _cut(net: Net, source: Value, spans: dict[int, range], output: str = "") -> str:
    lists = zip(*((span.start, span.stop, axis, span.step) for axis, span in spans.items()), strict=True)
    return net.add("StridedSliceV2", [source], output, [value for each in lists for value in (len(each), *each)])
