"""The TNN layer for each ONNX operator. Only layers that TNN has on ARM are used, since it is made for phones."""

from collections.abc import Callable
from functools import partial

import numpy as np

from lenscast.cast.targets.tnn import shaping, spatial
from lenscast.cast.targets.tnn.net import Net, tensor, text
from lenscast.cast.targets.tnn.node import Node

_LARGEST = float(np.finfo(np.float32).max)


def _plain(kind: str, net: Net, node: Node) -> None:
    net.add(kind, [node.source], node.output)


def _arithmetic(kind: str, net: Net, node: Node) -> None:
    node.require(len(node.inputs) == 2, "of more than two tensors")
    for place, value in enumerate(node.inputs):
        if not isinstance(value, str):
            widened = value.reshape([1] * (len(node.shape(node.output)) - value.ndim) + list(value.shape))
            net.add(kind, [node.inputs[1 - place]], node.output, [place], tensor(widened))
            return
    net.add(kind, node.inputs, node.output, [-1])


def _power(net: Net, node: Node) -> None:
    exponent = node.constant(1)
    node.require(exponent.size == 1, "with several exponents")
    net.add("Power", [node.source], node.output, [exponent.item(), 1, 0])


def _clip(net: Net, node: Node) -> None:
    limits = node.constant(1, -_LARGEST), node.constant(2, _LARGEST)
    net.add("Clip", [node.source], node.output, [np.asarray(limit).item() for limit in limits])


def _hard_sigmoid(net: Net, node: Node) -> None:
    settings = [node.attributes.get("alpha", 0.2), node.attributes.get("beta", 0.5)]
    net.add("HardSigmoid", [node.source], node.output, settings)


def _hard_swish(net: Net, node: Node) -> None:
    net.add("HardSwish", [node.source], node.output, [1 / 6, 0.5])


def _leaky_relu(net: Net, node: Node) -> None:
    slope = np.full([1] * len(node.shape(node.source)), node.attributes.get("alpha", 0.01))
    node.require(slope.item() <= 1, "with a slope above 1")
    net.add("Maximum", [node.source, net.add("Mul", [node.source], "", [1], tensor(slope))], node.output, [-1])


def _softmax(net: Net, node: Node) -> None:
    net.add("Softmax", [node.source], node.output, [node.axis(-1)])


def _reduce(kind: str, net: Net, node: Node) -> None:
    shape = node.shape(node.source)
    axes = sorted(int(axis) % len(shape) for axis in node.attributes.get("axes", node.constant(1, range(len(shape)))))
    if node.attributes.get("keepdims", 1):
        net.add(kind, [node.source], node.output, [1, *axes])
    else:  # TNN's devices pack the second axis, and are surest when it stays in its place
        shaping.reshaped(net, net.add(kind, [node.source], "", [1, *axes]), node.shape(node.output), node.output)


def _batch_norm(net: Net, node: Node) -> None:
    gain, bias, mean, variance = (node.constant(place) for place in range(1, 5))
    scale = gain / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
    net.add("BatchNormCxx", [node.source], node.output, weights=tensor(scale) + tensor(bias - mean * scale))


def _layer_norm(net: Net, node: Node) -> None:
    gain = node.constant(1)
    inputs = [node.source, gain, node.constant(2, np.zeros_like(gain))]
    net.add("LayerNorm", inputs, node.output, [gain.ndim, node.attributes.get("epsilon", 1e-5)])


def _matrix_product(net: Net, node: Node) -> None:
    for place, value in enumerate(node.inputs):
        if not isinstance(value, str):
            net.add("MatMul", [node.inputs[1 - place]], node.output, [place], net.large(value))
            return
    stacks = [node.shape(value)[:-2] for value in node.inputs]
    node.require(stacks[0] == stacks[1] or not all(stacks), "between stacks of different sizes")
    net.add("MatMul", node.inputs, node.output, [-1])


def _linear(net: Net, node: Node) -> None:
    settings = {"transA": 0, "transB": 0, "alpha": 1, "beta": 1} | node.attributes
    node.require(not settings["transA"], "of a transposed input")
    weights = (node.constant(1) if settings["transB"] else node.constant(1).T) * settings["alpha"]
    bias = np.broadcast_to(node.constant(2, 0) * settings["beta"], (1, len(weights)))[0]
    stored = text("") + net.large(weights) + tensor(bias)
    net.add("InnerProduct", [node.source], node.output, [len(weights), 1, 0, 1], stored)


LAYERS: dict[str, Callable[[Net, Node], None]] = {
    **{kind: partial(_plain, kind) for kind in ("Abs", "Cos", "Exp", "Log", "Neg", "Sigmoid", "Sin", "Sqrt", "Tanh")},
    **{kind: partial(_arithmetic, kind) for kind in ("Add", "Div", "Mul", "Sub")},
    **{kind: partial(_reduce, kind) for kind in ("ReduceL2", "ReduceMax", "ReduceMean", "ReduceSum")},
    **dict.fromkeys(("Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"), shaping.reshape),
    "AveragePool": spatial.pool,
    "BatchNormalization": _batch_norm,
    "Cast": shaping.cast,
    "Clip": _clip,
    "Concat": shaping.concat,
    "Conv": spatial.convolution,
    "ConvTranspose": spatial.deconvolution,
    "Expand": shaping.expand,
    "Gather": shaping.gather,
    "Gelu": partial(_plain, "GELU"),
    "Gemm": _linear,
    "GlobalAveragePool": spatial.global_average,
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": _hard_swish,
    "LayerNormalization": _layer_norm,
    "LeakyRelu": _leaky_relu,
    "MatMul": _matrix_product,
    "Max": partial(_arithmetic, "Maximum"),
    "MaxPool": spatial.pool,
    "Min": partial(_arithmetic, "Minimum"),
    "Pad": spatial.pad,
    "Pow": _power,
    "Relu": partial(_plain, "ReLU"),
    "Resize": spatial.resize,
    "Slice": shaping.part,
    "Softmax": _softmax,
    "Split": shaping.split,
    "Transpose": shaping.transpose,
}
