"""Writes INT8 into an ONNX graph as pairs of QuantizeLinear and DequantizeLinear, which runtimes fuse into kernels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lenscast.cast.graph import OUTPUT, copy_of, prune, readers_of, replace_all
from lenscast.cast.int8.calibration import Calibration
from lenscast.cast.int8.layers import Layer
from lenscast.cast.int8.rounding import Range, drift, grid_of, rounded


@dataclass(frozen=True)
class Scheme:
    levels: int  # of a weight, on each side of zero
    symmetric: bool  # activations are signed and centred on zero, biases are floats, and only inputs are rounded
    integer_products: bool = False  # MatMulInteger, where a runtime does not fuse the pairs around a MatMul


CPU = Scheme(levels=64, symmetric=False)
"""Weights get seven bits, since eight overflow on x86 processors without VNNI."""
ONNX_RUNTIME = Scheme(levels=64, symmetric=False, integer_products=True)
GPU = Scheme(levels=127, symmetric=True)


def quantised(model: onnx.ModelProto, calibration: Calibration, scheme: Scheme) -> onnx.ModelProto:
    """`model` is folded; its shapes may be free."""
    model = copy_of(model)
    _Writer(model.graph, calibration, scheme).write()
    return model


class _Writer:
    def __init__(self, graph: onnx.GraphProto, calibration: Calibration, scheme: Scheme) -> None:
        self.graph, self.tensors, self.scheme = graph, calibration.tensors, scheme
        self.aware = calibration.aware
        self.layers = {layer.name: layer for layer in calibration.layers}
        self.stored = {tensor.name: tensor for tensor in graph.initializer}
        self.readers = readers_of(graph)
        self.nodes: list[onnx.NodeProto] = []
        self.made: dict[str, Range] = {}  # the tensors that come out of an INT8 kernel

    def write(self) -> None:
        for node in self.graph.node:
            sources, layer = list(node.input), self.layers.get(node.name)
            if not self.scheme.symmetric:
                self._keep_in_int8(node, layer)
            if layer:
                self._round_layer(node, layer)
            for at, name in enumerate(sources):
                if name in self.made and node.input[at] == name:
                    node.input[at] = self._pair(name, self.made[name])[0]
            self.nodes.append(node)
        replace_all(self.graph.node, self.nodes)
        prune(self.graph)

    def _keep_in_int8(self, node: onnx.NodeProto, layer: Layer | None) -> None:
        result = node.output[0]
        fed = all(name in self.made for name in node.input)
        if node.op_type == "MaxPool" and fed:
            self.made[result] = self.made[node.input[0]]
        elif (layer and layer.kind == "Conv") or (node.op_type == "Add" and fed):
            if [reader.op_type for reader in self.readers[result]] in (["Relu"], ["Clip"]):
                result = self.readers[result][0].output[0]
            if result != OUTPUT and result in self.tensors:
                self.made[result] = self.tensors[result].span

    def _round_layer(self, node: onnx.NodeProto, layer: Layer) -> None:
        source, seen = node.input[0], self.tensors[layer.source]
        weight = numpy_helper.to_array(self.stored[node.input[1]])
        span = self.made.get(source) or seen.span
        if layer.kind != "Conv" and not self.aware:
            # A transformer's few very large channels would take the whole range, so the weights take over a part of
            # their size (SmoothQuant; Xiao et al., 2023).
            reach = np.abs(weight).max(layer.axis)
            shift = np.sqrt(np.maximum(seen.peak, 0.01 * seen.peak.max() + 1e-6) / np.maximum(reach, 1e-6))
            weight, span = (
                weight * np.expand_dims(shift, layer.axis),
                ((seen.low / shift).min(), (seen.high / shift).max()),
            )
            source = self._add("Mul", f"{node.name}/smoothed", source, 1 / shift)
        node.input[0], input_step = self._pair(source, span)
        whole, step = rounded(weight, layer.axis, self.scheme.levels)
        steps = step.ravel()
        if layer.kind == "MatMul" and self.scheme.integer_products:
            zeros = f"{source}/int8:2", np.zeros_like(steps, np.int8)
            product = self._add("MatMulInteger", f"{node.name}/product", f"{source}/int8", whole, *zeros)
            node.op_type = "Mul"
            node.input[0] = self._add("Cast", f"{node.name}/float", product, to=onnx.TensorProto.FLOAT)
            node.input[1] = self._constant(f"{node.name}/steps", steps * input_step)
            return
        node.input[1] = self._add(
            "DequantizeLinear", f"{node.name}/weight", whole, steps, np.zeros_like(steps, np.int8), axis=layer.axis
        )
        if len(node.input) < 3 or node.input[2] not in self.stored:
            return
        bias = numpy_helper.to_array(self.stored[node.input[2]])
        if layer.kind == "Conv":
            bias = bias - drift(whole * step - weight, seen.mean)
        if self.scheme.symmetric or bias.shape != steps.shape:
            node.input[2] = self._constant(f"{node.name}/bias", bias)
        else:
            steps = steps * input_step
            whole = np.rint(bias.astype(np.float64) / steps).clip(-(2**30), 2**30).astype(np.int32)
            node.input[2] = self._add("DequantizeLinear", f"{node.name}/bias", whole, steps, axis=0)

    def _pair(self, name: str, span: Range) -> tuple[str, np.float32]:
        """The tensor once rounded, and its step."""
        step, zero = grid_of(span, self.scheme.symmetric)
        if f"{name}/rounded:1" not in self.stored:
            self._add(
                "DequantizeLinear",
                f"{name}/rounded",
                self._add("QuantizeLinear", f"{name}/int8", name, step, zero),
                step,
                zero,
            )
        return f"{name}/rounded", step

    def _add(self, kind: str, result: str, *inputs: Any, **attributes: Any) -> str:
        """A node whose inputs are names of tensors, or values."""
        names = [
            each if isinstance(each, str) else self._constant(f"{result}:{at}", each) for at, each in enumerate(inputs)
        ]
        self.nodes.append(helper.make_node(kind, names, [result], result, **attributes))
        return result

    def _constant(self, name: str, values: Any) -> str:
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        self.stored[name] = self.graph.initializer[-1]
        return name
