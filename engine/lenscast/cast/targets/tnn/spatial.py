"""The layers that work on the two sides of a picture. Pairs are written as height, then width."""

from collections.abc import Sequence

import numpy as np

from lenscast.cast.targets.tnn.net import Net, integer, tensor, text
from lenscast.cast.targets.tnn.node import Node, Value

_GIVEN_PADDING = -1  # and not TensorFlow's SAME or VALID
_MAX, _AVERAGE = 0, 1
_RESIZING = {  # ONNX's mode and coordinates: TNN's mode, and whether the corners are aligned
    (b"nearest", b"asymmetric"): (1, 0),
    (b"linear", b"half_pixel"): (2, 0),
    (b"linear", b"pytorch_half_pixel"): (2, 0),
    (b"linear", b"align_corners"): (2, 1),
}


def convolution(net: Net, node: Node) -> None:
    source, pads = node.source, _pads(node)
    if pads[:2] != pads[2:]:
        source, pads = _padded(net, source, pads), [0, 0]
    _filter("Convolution", net, node, source, pads[:2])


def deconvolution(net: Net, node: Node) -> None:
    pads = _pads(node)
    node.require(pads[:2] == pads[2:] and not any(node.attributes.get("output_padding", ())), "with uneven padding")
    _filter("Deconvolution", net, node, node.source, pads[:2])


def pool(net: Net, node: Node) -> None:
    source, pads, attributes = node.source, _pads(node), node.attributes
    node.require(max(attributes.get("dilations", [1])) == 1, "with dilation")
    if any(pads) and attributes.get("count_include_pad"):  # TNN's mean leaves the padding out
        source, pads = _padded(net, source, pads), [0] * 4
    node.require(pads[:2] == pads[2:], "with uneven padding")
    window = [*attributes["kernel_shape"], *attributes.get("strides", (1, 1)), *pads[:2]]
    settings = [_MAX if node.kind == "MaxPool" else _AVERAGE, *window, -1, -1, _GIVEN_PADDING]
    net.add("Pooling", [source], node.output, [*settings, attributes.get("ceil_mode", 0)])


def global_average(net: Net, node: Node) -> None:
    net.add("ReduceMean", [node.source], node.output, [1, *range(2, len(node.shape(node.source)))])


def pad(net: Net, node: Node) -> None:
    pads = node.constant(1).tolist()
    node.require(node.attributes.get("mode", b"constant") == b"constant" and min(pads) >= 0, "that is not constant")
    node.require(len(pads) == 8 and not any(pads[:2] + pads[4:6]), "of anything but a picture's sides")
    _padded(net, node.source, pads[2:4] + pads[6:], float(node.constant(2, 0)), node.output)


def resize(net: Net, node: Node) -> None:
    way = node.attributes.get("mode", b"nearest"), node.attributes.get("coordinate_transformation_mode", b"half_pixel")
    before, after = node.shape(node.source), node.shape(node.output)
    node.require(way in _RESIZING and len(before) == 4, "that is neither nearest nor bilinear")
    mode, corners = _RESIZING[way]
    net.add(
        "Upsample", [node.source], node.output, [mode, after[2] / before[2], after[3] / before[3], corners, *after[2:]]
    )


def _filter(kind: str, net: Net, node: Node, source: Value, pads: Sequence[int]) -> None:
    weights, bias, groups = node.constant(1), node.constant(2), node.attributes.get("group", 1)
    channels = node.shape(node.source)[1] // groups, node.shape(node.output)[1]
    window = [*weights.shape[2:], *node.attributes.get("strides", (1, 1)), *pads]
    biased, dilations = int(bias is not None), node.attributes.get("dilations", (1, 1))
    node.require(dilations[0] == dilations[1], "with two different dilations")  # its plain device reads only one
    settings = [groups, *channels, *window, biased, _GIVEN_PADDING, *dilations]
    stored = text("") + integer(biased) + net.large(weights) + (tensor(bias) if biased else b"")
    net.add(kind, [source], node.output, settings, stored)


def _pads(node: Node) -> list[int]:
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


def _padded(net: Net, source: Value, pads: Sequence[int], value: float = 0, output: str = "") -> str:
    return net.add("PadV2", [source], output, [4, 0, 0, *pads[:2], 0, 0, *pads[2:], 0, value])
