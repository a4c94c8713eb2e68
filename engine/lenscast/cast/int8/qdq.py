"""Writes INT8 into an ONNX graph as pairs of QuantizeLinear and DequantizeLinear, which runtimes fuse into kernels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from lenscast.cast.graph import consumers_of, copy_model, names_of_outputs, prune, replace_all
from lenscast.cast.int8.calibration import Calibration, QuantizableLayer

Range = tuple[float, float]


def quantize_weight(
    weight: NDArray[np.float32], axis: int | None, levels: int
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Returns integers within ±levels, and their scale: one for each channel along `axis`, or one for all."""
    others = tuple(each for each in range(weight.ndim) if each != axis)
    scale = np.maximum(np.abs(weight).max(others, keepdims=True), 1e-6) / np.float32(levels)
    return np.rint(weight / scale).astype(np.int8), scale


def scale_and_zero_point(value_range: Range, symmetric: bool) -> tuple[np.float32, np.int8 | np.uint8]:
    """The scale and the zero point for activations in this range."""
    low, high = min(value_range[0], 0), max(value_range[1], 1e-6)
    if symmetric:
        return np.float32(max(-low, high) / 127), np.int8(0)
    scale = (high - low) / 255
    return np.float32(scale), np.uint8(round(-low / scale))


def bias_correction(error: NDArray[np.float32], means: NDArray[np.float32]) -> NDArray[np.float32]:
    """How far the error in a convolution's quantised weights moves the mean of each output channel."""
    groups = means.reshape(-1, 1, error.shape[1])
    return (error.sum((2, 3)).reshape(len(groups), -1, error.shape[1]) * groups).sum(2).ravel()


@dataclass(frozen=True)
class QuantizationScheme:
    levels: int  # of a weight, on each side of zero
    symmetric: bool  # activations are signed and centred on zero, biases are floats, and only inputs are quantised
    integer_products: bool = False  # MatMulInteger, where a runtime does not fuse the pairs around a MatMul


CPU = QuantizationScheme(levels=64, symmetric=False)
"""Weights get seven bits, since eight overflow on x86 processors without VNNI."""
ONNX_RUNTIME = QuantizationScheme(levels=64, symmetric=False, integer_products=True)
GPU = QuantizationScheme(levels=127, symmetric=True)


def quantize_graph(model: onnx.ModelProto, calibration: Calibration, scheme: QuantizationScheme) -> onnx.ModelProto:
    """`model` is folded; its shapes may be free."""
    model = copy_model(model)
    _QdqWriter(model.graph, calibration, scheme).write()
    return model


class _QdqWriter:
    def __init__(self, graph: onnx.GraphProto, calibration: Calibration, scheme: QuantizationScheme) -> None:
        self.graph, self.tensors, self.scheme = graph, calibration.tensors, scheme
        self.qat = calibration.qat
        self.layers = {layer.name: layer for layer in calibration.layers}
        self.constants = {tensor.name: tensor for tensor in graph.initializer}
        self.readers = consumers_of(graph)
        self.nodes: list[onnx.NodeProto] = []
        self.int8_ranges: dict[str, Range] = {}  # the tensors that come out of an INT8 kernel

    def write(self) -> None:
        for node in self.graph.node:
            sources, layer = list(node.input), self.layers.get(node.name)
            if not self.scheme.symmetric:
                self._keep_in_int8(node, layer)
            if layer:
                self._quantize_layer(node, layer)
            for at, name in enumerate(sources):
                if name in self.int8_ranges and node.input[at] == name:
                    node.input[at] = self._qdq_pair(name, self.int8_ranges[name])[0]
            self.nodes.append(node)
        replace_all(self.graph.node, self.nodes)
        prune(self.graph)

    def _keep_in_int8(self, node: onnx.NodeProto, layer: QuantizableLayer | None) -> None:
        result = node.output[0]
        inputs_are_int8 = all(name in self.int8_ranges for name in node.input)
        if node.op_type == "MaxPool" and inputs_are_int8:
            self.int8_ranges[result] = self.int8_ranges[node.input[0]]
        elif (layer and layer.kind == "Conv") or (node.op_type == "Add" and inputs_are_int8):
            if [reader.op_type for reader in self.readers[result]] in (["Relu"], ["Clip"]):
                result = self.readers[result][0].output[0]
            if result not in names_of_outputs(self.graph) and result in self.tensors:
                self.int8_ranges[result] = self.tensors[result].span

    def _quantize_layer(self, node: onnx.NodeProto, layer: QuantizableLayer) -> None:
        source, stats = node.input[0], self.tensors[layer.source]
        weight = numpy_helper.to_array(self.constants[node.input[1]])
        span = self.int8_ranges.get(source) or stats.span
        if layer.kind != "Conv" and not self.qat:
            # A transformer's few very large channels would take the whole range, so the weights take over a part of
            # their size (SmoothQuant; Xiao et al., 2023).
            weight_peak = np.abs(weight).max(layer.axis)
            smoothing = np.sqrt(np.maximum(stats.peak, 0.01 * stats.peak.max() + 1e-6) / np.maximum(weight_peak, 1e-6))
            weight, span = (
                weight * np.expand_dims(smoothing, layer.axis),
                ((stats.low / smoothing).min(), (stats.high / smoothing).max()),
            )
            source = self._add("Mul", f"{node.name}/smoothed", source, 1 / smoothing)
        node.input[0], input_scale = self._qdq_pair(source, span)
        integers, scale = quantize_weight(weight, layer.axis, self.scheme.levels)
        scales = scale.ravel()
        if layer.kind == "MatMul" and self.scheme.integer_products:
            zeros = f"{source}/int8:2", np.zeros_like(scales, np.int8)
            product = self._add("MatMulInteger", f"{node.name}/product", f"{source}/int8", integers, *zeros)
            node.op_type = "Mul"
            node.input[0] = self._add("Cast", f"{node.name}/float", product, to=onnx.TensorProto.FLOAT)
            node.input[1] = self._constant(f"{node.name}/steps", scales * input_scale)
            return
        node.input[1] = self._add(
            "DequantizeLinear", f"{node.name}/weight", integers, scales, np.zeros_like(scales, np.int8), axis=layer.axis
        )
        if len(node.input) < 3 or node.input[2] not in self.constants:
            return
        bias = numpy_helper.to_array(self.constants[node.input[2]])
        if layer.kind == "Conv":
            bias = bias - bias_correction(integers * scale - weight, stats.mean)
        if self.scheme.symmetric or bias.shape != scales.shape:
            node.input[2] = self._constant(f"{node.name}/bias", bias)
        else:
            scales = scales * input_scale
            integers = np.rint(bias.astype(np.float64) / scales).clip(-(2**30), 2**30).astype(np.int32)
            node.input[2] = self._add("DequantizeLinear", f"{node.name}/bias", integers, scales, axis=0)

    def _qdq_pair(self, name: str, span: Range) -> tuple[str, np.float32]:
        """Quantises and dequantises a tensor. Returns the name of the result, and the scale."""
        scale, zero = scale_and_zero_point(span, self.scheme.symmetric)
        if f"{name}/rounded:1" not in self.constants:
            self._add(
                "DequantizeLinear",
                f"{name}/rounded",
                self._add("QuantizeLinear", f"{name}/int8", name, scale, zero),
                scale,
                zero,
            )
        return f"{name}/rounded", scale

    def _add(self, kind: str, result: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node whose inputs are names of tensors, or values."""
        names = [
            each if isinstance(each, str) else self._constant(f"{result}:{at}", each) for at, each in enumerate(inputs)
        ]
        self.nodes.append(helper.make_node(kind, names, [result], result, **attributes))
        return result

    def _constant(self, name: str, values: Any) -> str:
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        self.constants[name] = self.graph.initializer[-1]
        return name
