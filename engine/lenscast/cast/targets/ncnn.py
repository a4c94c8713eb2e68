"""NCNN, through pnnx: model.param, with the weights in model.bin. Its tensors have no batch axis."""

import re
import shutil
import struct
import subprocess
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from lenscast.cast.graph import names_of_outputs, replace_all, shapes_of
from lenscast.cast.int8.calibration import Calibration, ChannelStats, weighted_nodes
from lenscast.cast.int8.qdq import bias_correction, quantize_weight, scale_and_zero_point
from lenscast.cast.target import ConversionJob
from lenscast.core.errors import ConversionError
from lenscast.core.storage import Scratch
from lenscast.runtime.backends.base import INPUT
from lenscast.runtime.decoders.outputs import OUTPUT

_FLOATS, _INTEGERS = struct.pack("<I", 0), struct.pack("<I", 0x000D4B38)  # the tags before an array
_WEIGHT_COUNT = {"Convolution": "6", "ConvolutionDepthWise": "6", "InnerProduct": "2"}
_HAS_BIAS = {"Convolution": "5", "ConvolutionDepthWise": "5", "InnerProduct": "1"}


def convert(job: ConversionJob, path: Path) -> None:
    model = job.graph()
    _reduce_max_to_pooling(model)
    if len(shape := job.signature.input.shape) == 1:
        _mark_batch_axis(model.graph, shape[0])
    with Scratch() as scratch:
        onnx.save(model, Path(scratch, "model.onnx"))
        command = [_pnnx(), "model.onnx", f"fp16={int(job.precision == 'fp16')}"]
        process = subprocess.run(
            command, cwd=scratch, capture_output=True, encoding="utf-8", errors="replace", check=False
        )
        if process.returncode:
            raise ConversionError(
                f"pnnx ended with status {process.returncode}. " + process.stderr.strip().rpartition("\n")[2]
            )
        # It reports success all the same, and writes a layer that NCNN does not have.
        if unknown := {line.split()[1] for line in process.stderr.splitlines() if line.startswith("ignore ")}:
            raise ConversionError(f"NCNN has no layer for {', '.join(sorted(unknown))}.")
        layers = Path(scratch, "model.ncnn.param").read_text(encoding="utf-8")
        path.write_bytes(_name_blobs(layers, names_of_outputs(model.graph)).encode())
        shutil.copyfile(Path(scratch, "model.ncnn.bin"), path.with_suffix(".bin"))
    if job.calibration:
        quantize_files(path, path.with_suffix(".bin"), model.graph, job.calibration)


def _name_blobs(layers: str, outputs: list[str]) -> str:
    """pnnx numbers the outputs. The main one is to be `out0`, and the others get their own names."""
    names = {f"out{index}": "out0" if name == OUTPUT else name for index, name in enumerate(outputs)}
    return re.sub(r"(?<= )out\d+\b", lambda blob: names[blob[0]], layers)


def _pnnx() -> str:
    """The program in the package, whose import would load torch."""
    package = find_spec("pnnx")
    return str(shutil.which("pnnx", path=Path(str(package and package.origin)).parent))


def _mark_batch_axis(graph: onnx.GraphProto, width: int) -> None:
    """pnnx learns which axis to drop from convolutions and batch norms. A table's network gets an idle one."""
    for node in graph.node:
        node.input[:] = ["rows" if name == INPUT else name for name in node.input]
    for name, value in {"ones": 1, "zeros": 0}.items():
        graph.initializer.append(numpy_helper.from_array(np.full(width, value, np.float32), name))
    inputs = [INPUT, "ones", "zeros", "zeros", "ones"]
    graph.node.insert(0, helper.make_node("BatchNormalization", inputs, ["rows"], "rows", epsilon=0.0))


def _reduce_max_to_pooling(model: onnx.ModelProto) -> None:
    """pnnx knows no maximum over two axes, but it knows pooling over a whole map."""
    nodes, shapes = [], shapes_of(model)
    for node in model.graph.node:
        axes = [list(each.ints) for each in node.attribute if each.name == "axes"]
        if node.op_type != "ReduceMax" or axes != [[2, 3]] or len(shapes.get(node.input[0], ())) != 4:
            nodes.append(node)
            continue
        pooled, shape = f"{node.name}/pooled", f"{node.name}/shape"
        model.graph.initializer.append(numpy_helper.from_array(np.array(shapes[node.output[0]], np.int64), shape))
        nodes += [
            helper.make_node("GlobalMaxPool", node.input, [pooled], pooled),
            helper.make_node("Reshape", [pooled, shape], node.output, node.name),
        ]
    replace_all(model.graph.node, nodes)


class _ParamLine:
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


def quantize_files(param: Path, weights: Path, graph: onnx.GraphProto, calibration: Calibration) -> None:
    """Rewrites an fp32 model as INT8, since NCNN's own tools for that are in no package.

    model.bin holds each layer's arrays in turn, with no names or sizes, so they are found there by their values.
    """
    lines, data = list(map(_ParamLine, param.read_text(encoding="utf-8").splitlines())), weights.read_bytes()
    layers = {layer.name: layer for layer in calibration.layers}
    parts, done = [], 0
    for start, line, name, weight in _locate_weights(lines, data, graph):
        if name in layers:
            rewrite = _quantize_gemm if line.kind == "Gemm" else _quantize_convolution
            end = start + len(_FLOATS) + weight.nbytes
            arrays, rest = rewrite(line, weight, memoryview(data)[end:], calibration.tensors[layers[name].source])
            parts += [data[done:start], arrays]
            done = end + rest
    if not parts:
        raise ConversionError("None of its layers could be turned into INT8.")
    weights.write_bytes(b"".join([*parts, data[done:]]))
    param.write_text("".join(f"{line.text}\n" for line in lines), encoding="utf-8")


def _locate_weights(
    lines: list[_ParamLine], data: bytes, graph: onnx.GraphProto
) -> list[tuple[int, _ParamLine, str, NDArray[np.float32]]]:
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
        same_size = [line for line in lines if line.weights == size]
        if len(same_size) == len(starts):  # or else pnnx has changed one of them, and they stay in float
            located += [(start, line, *starts[start]) for start, line in zip(sorted(starts), same_size, strict=True)]
    return sorted(located, key=lambda each: each[0])


def _quantize_convolution(
    line: _ParamLine, weight: NDArray[np.float32], after: memoryview, stats: ChannelStats
) -> tuple[bytes, int]:
    """The new arrays, and how many bytes after the weights they replace. Also for an inner product."""
    groups = line["7"] if line.kind == "ConvolutionDepthWise" else len(weight)  # each has one scale
    integers, weight_scales = quantize_weight(weight.reshape(groups, -1), 0, 127)
    bias = np.frombuffer(after, "<f4", len(weight) * line[_HAS_BIAS[line.kind]])
    if len(bias) and weight.ndim == 4:
        bias = bias - bias_correction((integers * weight_scales).reshape(weight.shape) - weight, stats.mean)
    line.text += " 8=1"
    scales = np.append(1 / weight_scales, 1 / scale_and_zero_point(stats.span, symmetric=True)[0])
    return _tagged(integers) + np.concatenate([bias, scales], dtype="<f4").tobytes(), bias.nbytes


def _quantize_gemm(
    line: _ParamLine, weight: NDArray[np.float32], after: memoryview, stats: ChannelStats
) -> tuple[bytes, int]:
    """NCNN finds the range of each token as it runs, and has one scale for all of the weights."""
    integers, scale = quantize_weight(weight, None, 127)
    bias = len(_FLOATS) + 4 * len(weight) if line["6"] and line["10"] == 4 else 0
    line.text += " 18=2"
    return _tagged(integers) + after[:bias] + (1 / scale).astype("<f4").tobytes(), bias


def _tagged(integers: NDArray[np.int8]) -> bytes:
    return _INTEGERS + integers.tobytes() + bytes(-integers.size % 4)
