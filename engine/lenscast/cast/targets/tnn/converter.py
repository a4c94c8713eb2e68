"""Converts each ONNX operator to TNN layers. Only those that TNN has on ARM are used. Pairs are height, width."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from lenscast.cast.graph import names_of_outputs
from lenscast.cast.target import ConversionJob
from lenscast.cast.targets.tnn.nodes import OnnxNode, Operand, fuse_gelu, nodes_of
from lenscast.cast.targets.tnn.writer import TnnWriter, integer, tensor, text
from lenscast.core.errors import ConversionError

_EXPLICIT_PADDING = -1  # and not TensorFlow's SAME or VALID
_MAX, _AVERAGE = 0, 1
_RESIZING = {  # ONNX's mode and coordinates: TNN's mode, and whether the corners are aligned
    (b"nearest", b"asymmetric"): (1, 0),
    (b"linear", b"half_pixel"): (2, 0),
    (b"linear", b"pytorch_half_pixel"): (2, 0),
    (b"linear", b"align_corners"): (2, 1),
}
_LARGEST = float(np.finfo(np.float32).max)


def _add_reshape(net: TnnWriter, source: Operand, shape: Sequence[int], output: str = "") -> str:
    return net.add("Reshape", [source], output, [0, len(shape), len(shape), *shape, 0])


def reshape(net: TnnWriter, node: OnnxNode) -> None:
    _add_reshape(net, node.source, node.shape(node.output), node.output)


def cast(net: TnnWriter, node: OnnxNode) -> None:
    node.require(node.attributes["to"] == onnx.TensorProto.FLOAT, "to anything but float")
    reshape(net, node)


def transpose(net: TnnWriter, node: OnnxNode) -> None:
    order = node.attributes["perm"]
    net.add("Permute", [node.source], node.output, [len(order), *order])


def concat(net: TnnWriter, node: OnnxNode) -> None:
    if len(node.inputs) == 1:
        reshape(net, node)
    else:
        net.add("Concat", node.inputs, node.output, [node.axis(0)])


def expand(net: TnnWriter, node: OnnxNode) -> None:
    net.add("Mul", [node.source], node.output, [1], tensor(np.ones(node.shape(node.output))))


def slice_(net: TnnWriter, node: OnnxNode) -> None:
    shape, starts, ends = node.shape(node.source), node.constant(1), node.constant(2)
    axes, steps = node.constant(3, range(len(starts))), node.constant(4, [1] * len(starts))
    node.require(min(steps) > 0, "that runs backwards")
    spans = {
        int(axis) % len(shape): range(shape[axis])[start:end:step]
        for axis, start, end, step in zip(axes, starts, ends, steps, strict=True)
    }
    _strided_slice(net, node.source, spans, node.output)


def split(net: TnnWriter, node: OnnxNode) -> None:
    axis, start = node.axis(0), 0
    for output in node.outputs:
        end = start + node.shape(output)[axis]
        _strided_slice(net, node.source, {axis: range(start, end)}, output)
        start = end


def gather(net: TnnWriter, node: OnnxNode) -> None:
    axis, index = node.axis(0), node.constant(1)
    node.require(index.size == 1, "of several places")
    start = index.item() % node.shape(node.source)[axis]
    _add_reshape(
        net, _strided_slice(net, node.source, {axis: range(start, start + 1)}), node.shape(node.output), node.output
    )


def _strided_slice(net: TnnWriter, source: Operand, spans: dict[int, range], output: str = "") -> str:
    lists = zip(*((span.start, span.stop, axis, span.step) for axis, span in spans.items()), strict=True)
    return net.add("StridedSliceV2", [source], output, [value for each in lists for value in (len(each), *each)])


def convolution(net: TnnWriter, node: OnnxNode) -> None:
    source, pads = node.source, _pads(node)
    if pads[:2] != pads[2:]:
        source, pads = _add_padding(net, source, pads), [0, 0]
    _add_convolution("Convolution", net, node, source, pads[:2])


def deconvolution(net: TnnWriter, node: OnnxNode) -> None:
    pads = _pads(node)
    node.require(pads[:2] == pads[2:] and not any(node.attributes.get("output_padding", ())), "with uneven padding")
    _add_convolution("Deconvolution", net, node, node.source, pads[:2])


def pool(net: TnnWriter, node: OnnxNode) -> None:
    source, pads, attributes = node.source, _pads(node), node.attributes
    node.require(max(attributes.get("dilations", [1])) == 1, "with dilation")
    if any(pads) and attributes.get("count_include_pad"):  # TNN's mean leaves the padding out
        source, pads = _add_padding(net, source, pads), [0] * 4
    node.require(pads[:2] == pads[2:], "with uneven padding")
    window = [*attributes["kernel_shape"], *attributes.get("strides", (1, 1)), *pads[:2]]
    settings = [_MAX if node.kind == "MaxPool" else _AVERAGE, *window, -1, -1, _EXPLICIT_PADDING]
    net.add("Pooling", [source], node.output, [*settings, attributes.get("ceil_mode", 0)])


def global_average(net: TnnWriter, node: OnnxNode) -> None:
    net.add("ReduceMean", [node.source], node.output, [1, *range(2, len(node.shape(node.source)))])


def pad(net: TnnWriter, node: OnnxNode) -> None:
    pads = node.constant(1).tolist()
    node.require(node.attributes.get("mode", b"constant") == b"constant" and min(pads) >= 0, "that is not constant")
    node.require(len(pads) == 8 and not any(pads[:2] + pads[4:6]), "of anything but a picture's sides")
    _add_padding(net, node.source, pads[2:4] + pads[6:], float(node.constant(2, 0)), node.output)


def resize(net: TnnWriter, node: OnnxNode) -> None:
    method = (
        node.attributes.get("mode", b"nearest"),
        node.attributes.get("coordinate_transformation_mode", b"half_pixel"),
    )
    before, after = node.shape(node.source), node.shape(node.output)
    node.require(method in _RESIZING and len(before) == 4, "that is neither nearest nor bilinear")
    mode, corners = _RESIZING[method]
    net.add(
        "Upsample", [node.source], node.output, [mode, after[2] / before[2], after[3] / before[3], corners, *after[2:]]
    )


def _add_convolution(kind: str, net: TnnWriter, node: OnnxNode, source: Operand, pads: Sequence[int]) -> None:
    weights, bias, groups = node.constant(1), node.constant(2), node.attributes.get("group", 1)
    channels = node.shape(node.source)[1] // groups, node.shape(node.output)[1]
    window = [*weights.shape[2:], *node.attributes.get("strides", (1, 1)), *pads]
    biased, dilations = int(bias is not None), node.attributes.get("dilations", (1, 1))
    node.require(dilations[0] == dilations[1], "with two different dilations")  # its plain device reads only one
    settings = [groups, *channels, *window, biased, _EXPLICIT_PADDING, *dilations]
    stored = text("") + integer(biased) + net.layer_weights(weights) + (tensor(bias) if biased else b"")
    net.add(kind, [source], node.output, settings, stored)


def _pads(node: OnnxNode) -> list[int]:
    """Top, left, bottom and right."""
    node.require(len(node.shape(node.source)) == 4, "over anything but a picture")
    attributes = node.attributes
    if (automatic := attributes.get("auto_pad", b"NOTSET")) in (b"NOTSET", b"VALID"):
        return attributes.get("pads", [0] * 4)
    node.require(node.kind == "Conv" and automatic == b"SAME_UPPER", "with automatic padding")
    reach = (np.array(node.constant(1).shape[2:]) - 1) * attributes.get("dilations", 1) + 1
    covered = (np.array(node.shape(node.output)[2:]) - 1) * attributes.get("strides", 1) + reach
    total = np.maximum(covered - node.shape(node.source)[2:], 0)
    return [*(total // 2).tolist(), *(total - total // 2).tolist()]


def _add_padding(net: TnnWriter, source: Operand, pads: Sequence[int], value: float = 0, output: str = "") -> str:
    return net.add("PadV2", [source], output, [4, 0, 0, *pads[:2], 0, 0, *pads[2:], 0, value])


def _unary(kind: str, net: TnnWriter, node: OnnxNode) -> None:
    net.add(kind, [node.source], node.output)


def _arithmetic(kind: str, net: TnnWriter, node: OnnxNode) -> None:
    node.require(len(node.inputs) == 2, "of more than two tensors")
    for position, value in enumerate(node.inputs):
        if not isinstance(value, str):
            widened = value.reshape([1] * (len(node.shape(node.output)) - value.ndim) + list(value.shape))
            net.add(kind, [node.inputs[1 - position]], node.output, [position], tensor(widened))
            return
    net.add(kind, node.inputs, node.output, [-1])


def _power(net: TnnWriter, node: OnnxNode) -> None:
    exponent = node.constant(1)
    node.require(exponent.size == 1, "with several exponents")
    net.add("Power", [node.source], node.output, [exponent.item(), 1, 0])


def _clip(net: TnnWriter, node: OnnxNode) -> None:
    limits = node.constant(1, -_LARGEST), node.constant(2, _LARGEST)
    net.add("Clip", [node.source], node.output, [np.asarray(limit).item() for limit in limits])


def _hard_sigmoid(net: TnnWriter, node: OnnxNode) -> None:
    settings = [node.attributes.get("alpha", 0.2), node.attributes.get("beta", 0.5)]
    net.add("HardSigmoid", [node.source], node.output, settings)


def _hard_swish(net: TnnWriter, node: OnnxNode) -> None:
    net.add("HardSwish", [node.source], node.output, [1 / 6, 0.5])


def _leaky_relu(net: TnnWriter, node: OnnxNode) -> None:
    slope = np.full([1] * len(node.shape(node.source)), node.attributes.get("alpha", 0.01))
    node.require(slope.item() <= 1, "with a slope above 1")
    net.add("Maximum", [node.source, net.add("Mul", [node.source], "", [1], tensor(slope))], node.output, [-1])


def _softmax(net: TnnWriter, node: OnnxNode) -> None:
    net.add("Softmax", [node.source], node.output, [node.axis(-1)])


def _reduce(kind: str, net: TnnWriter, node: OnnxNode) -> None:
    shape = node.shape(node.source)
    axes = sorted(int(axis) % len(shape) for axis in node.attributes.get("axes", node.constant(1, range(len(shape)))))
    if node.attributes.get("keepdims", 1):
        net.add(kind, [node.source], node.output, [1, *axes])
    else:  # TNN's devices pack the second axis, and are surest when it stays in its place
        _add_reshape(net, net.add(kind, [node.source], "", [1, *axes]), node.shape(node.output), node.output)


def _batch_norm(net: TnnWriter, node: OnnxNode) -> None:
    gain, bias, mean, variance = (node.constant(position) for position in range(1, 5))
    scale = gain / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
    net.add("BatchNormCxx", [node.source], node.output, weights=tensor(scale) + tensor(bias - mean * scale))


def _layer_norm(net: TnnWriter, node: OnnxNode) -> None:
    gain = node.constant(1)
    inputs = [node.source, gain, node.constant(2, np.zeros_like(gain))]
    net.add("LayerNorm", inputs, node.output, [gain.ndim, node.attributes.get("epsilon", 1e-5)])


def _matrix_product(net: TnnWriter, node: OnnxNode) -> None:
    for position, value in enumerate(node.inputs):
        if not isinstance(value, str):
            net.add("MatMul", [node.inputs[1 - position]], node.output, [position], net.layer_weights(value))
            return
    stacks = [node.shape(value)[:-2] for value in node.inputs]
    node.require(stacks[0] == stacks[1] or not all(stacks), "between stacks of different sizes")
    net.add("MatMul", node.inputs, node.output, [-1])


def _linear(net: TnnWriter, node: OnnxNode) -> None:
    settings = {"transA": 0, "transB": 0, "alpha": 1, "beta": 1} | node.attributes
    node.require(not settings["transA"], "of a transposed input")
    weights = (node.constant(1) if settings["transB"] else node.constant(1).T) * settings["alpha"]
    bias = np.broadcast_to(node.constant(2, 0) * settings["beta"], (1, len(weights)))[0]
    stored = text("") + net.layer_weights(weights) + tensor(bias)
    net.add("InnerProduct", [node.source], node.output, [len(weights), 1, 0, 1], stored)


LAYERS: dict[str, Callable[[TnnWriter, OnnxNode], None]] = {
    **{kind: partial(_unary, kind) for kind in ("Abs", "Cos", "Exp", "Log", "Neg", "Sigmoid", "Sin", "Sqrt", "Tanh")},
    **{kind: partial(_arithmetic, kind) for kind in ("Add", "Div", "Mul", "Sub")},
    **{kind: partial(_reduce, kind) for kind in ("ReduceL2", "ReduceMax", "ReduceMean", "ReduceSum")},
    **dict.fromkeys(("Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"), reshape),
    "AveragePool": pool,
    "BatchNormalization": _batch_norm,
    "Cast": cast,
    "Clip": _clip,
    "Concat": concat,
    "Conv": convolution,
    "ConvTranspose": deconvolution,
    "Expand": expand,
    "Gather": gather,
    "Gelu": partial(_unary, "GELU"),
    "Gemm": _linear,
    "GlobalAveragePool": global_average,
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": _hard_swish,
    "LayerNormalization": _layer_norm,
    "LeakyRelu": _leaky_relu,
    "MatMul": _matrix_product,
    "Max": partial(_arithmetic, "Maximum"),
    "MaxPool": pool,
    "Min": partial(_arithmetic, "Minimum"),
    "Pad": pad,
    "Pow": _power,
    "Relu": partial(_unary, "ReLU"),
    "Resize": resize,
    "Slice": slice_,
    "Softmax": _softmax,
    "Split": split,
    "Transpose": transpose,
}


def convert(job: ConversionJob, path: Path) -> None:
    write(job.graph(), path, half=job.precision == "fp16")


def write(model: onnx.ModelProto, path: Path, half: bool = False) -> None:
    """`model` is folded, with fixed shapes. With `half`, the large weights are stored in 16 bits."""
    nodes = fuse_gelu(nodes_of(model.graph))
    if unknown := sorted({node.kind for node in nodes} - LAYERS.keys()):
        raise ConversionError(f"Lenscast has no TNN layer for the network's {', '.join(unknown)}. Try NCNN or MNN.")
    net = TnnWriter(half)
    for node in nodes:
        LAYERS[node.kind](net, node)
    (model_input,) = model.graph.input
    shape = [side.dim_value for side in model_input.type.tensor_type.shape.dim]
    path.write_bytes(net.proto(model_input.name, shape, names_of_outputs(model.graph)))
    path.with_suffix(".tnnmodel").write_bytes(net.model())
