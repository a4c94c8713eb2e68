"""Rewrites an fp32 NCNN model as INT8. NCNN's own tools for that are in no package.

model.bin holds each layer's arrays in turn, with no names or sizes, so a layer's are found there by their values.
"""

import struct
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

from lenscast.cast.int8.calibration import Calibration, Channels
from lenscast.cast.int8.layers import weighted_nodes
from lenscast.cast.int8.rounding import drift, grid_of, rounded
from lenscast.cast.job import ConversionError

_FLOATS, _INTEGERS = struct.pack("<I", 0), struct.pack("<I", 0x000D4B38)  # the tags before an array
_WEIGHT_COUNT = {"Convolution": "6", "ConvolutionDepthWise": "6", "InnerProduct": "2"}
_HAS_BIAS = {"Convolution": "5", "ConvolutionDepthWise": "5", "InnerProduct": "1"}


class _Line:
    """A layer in model.param: its kind, its name, its blobs, and then numbered parameters."""

    def __init__(self, text: str) -> None:
        self.text, self.kind = text, text.split()[0]
        self._values = dict(word.split("=") for word in text.split()[2:] if "=" in word)

    def __getitem__(self, key: str) -> int:
        return int(self._values.get(key, 0))

    @property
    def weights(self) -> int:
        if self.kind == "Gemm":
            return self["8"] * self["9"] if self["5"] and self["3"] else 0  # N by K, if B is stored, and transposed
        return self[_WEIGHT_COUNT[self.kind]] if self.kind in _WEIGHT_COUNT else 0


def quantise(param: Path, weights: Path, graph: onnx.GraphProto, calibration: Calibration) -> None:
    lines, data = list(map(_Line, param.read_text(encoding="utf-8").splitlines())), weights.read_bytes()
    layers = {layer.name: layer for layer in calibration.layers}
    parts, done = [], 0
    for start, line, name, weight in _located(lines, data, graph):
        if name in layers:
            rewrite = _gemm if line.kind == "Gemm" else _convolution
            end = start + len(_FLOATS) + weight.nbytes
            arrays, rest = rewrite(line, weight, memoryview(data)[end:], calibration.tensors[layers[name].source])
            parts += [data[done:start], arrays]
            done = end + rest
    if not parts:
        raise ConversionError("None of its layers could be turned into INT8.")
    weights.write_bytes(b"".join([*parts, data[done:]]))
    param.write_text("".join(f"{line.text}\n" for line in lines), encoding="utf-8")


def _located(
    lines: list[_Line], data: bytes, graph: onnx.GraphProto
) -> list[tuple[int, _Line, str, NDArray[np.float32]]]:
    """Where each node's weights start, and its line. Layers of one size come in the same order in both files."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    found: dict[int, dict[int, tuple[str, NDArray[np.float32]]]] = defaultdict(dict)
    for node in weighted_nodes(graph):
        weight = numpy_helper.to_array(stored[node.input[1]])
        weight = weight.T if node.op_type == "MatMul" else weight
        if node.op_type != "ConvTranspose" and (start := data.find(_FLOATS + weight.tobytes())) >= 0:
            found[weight.size][start] = node.name, weight
    located = []
    for size, starts in found.items():
        alike = [line for line in lines if line.weights == size]
        if len(alike) == len(starts):  # or else pnnx has changed one of them, and they stay in float
            located += [(start, line, *starts[start]) for start, line in zip(sorted(starts), alike, strict=True)]
    return sorted(located, key=lambda each: each[0])


def _convolution(line: _Line, weight: NDArray[np.float32], after: memoryview, seen: Channels) -> tuple[bytes, int]:
    """The new arrays, and how many bytes after the weights they replace. Also for an inner product."""
    groups = line["7"] if line.kind == "ConvolutionDepthWise" else len(weight)  # each has one scale
    whole, steps = rounded(weight.reshape(groups, -1), 0, 127)
    bias = np.frombuffer(after, "<f4", len(weight) * line[_HAS_BIAS[line.kind]])
    if len(bias) and weight.ndim == 4:
        bias = bias - drift((whole * steps).reshape(weight.shape) - weight, seen.mean)
    line.text += " 8=1"
    scales = np.append(1 / steps, 1 / grid_of(seen.span, symmetric=True)[0])
    return _tagged(whole) + np.concatenate([bias, scales], dtype="<f4").tobytes(), bias.nbytes


def _gemm(line: _Line, weight: NDArray[np.float32], after: memoryview, seen: Channels) -> tuple[bytes, int]:
    """NCNN finds the range of each token as it runs, and has one scale for all of the weights."""
    whole, step = rounded(weight, None, 127)
    bias = len(_FLOATS) + 4 * len(weight) if line["6"] and line["10"] == 4 else 0
    line.text += " 18=2"
    return _tagged(whole) + after[:bias] + (1 / step).astype("<f4").tobytes(), bias


def _tagged(whole: NDArray[np.int8]) -> bytes:
    return _INTEGERS + whole.tobytes() + bytes(-whole.size % 4)
