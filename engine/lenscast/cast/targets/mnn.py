"""MNN, for one sample at a time.

The converter is reached through `_tools`. `MNN.tools`, which wraps it, installs packages and reports usage.
"""

import json
import shutil
from contextlib import chdir
from pathlib import Path
from typing import Any

import _tools
import onnx
from onnx import helper, numpy_helper

from lenscast.cast.graph import consumers_of, replace_all
from lenscast.cast.int8.calibration import Calibration, ChannelStats
from lenscast.cast.int8.qdq import bias_correction, quantize_weight, scale_and_zero_point
from lenscast.cast.target import ConversionJob
from lenscast.core.storage import Scratch

_LEVELS = 64  # seven bits, since eight overflow on x86 processors without VNNI


def convert(job: ConversionJob, path: Path) -> None:
    model, options = job.graph(), []
    with Scratch() as scratch, chdir(scratch):  # on Windows, MNN opens no path with an accent
        source, params, converted = Path("model.onnx"), Path("int8.json"), Path("model.mnn")
        if job.calibration:
            params.write_text(json.dumps(_compression_params(model.graph, job.calibration)), encoding="utf-8")
            options = ["--compressionParamsFile", str(params)]
        elif job.precision == "fp16":
            options = ["--fp16"]
        else:
            _keep_gelu_exact(model.graph)
        onnx.save(model, source)
        files = "--modelFile", str(source), "--MNNModel", str(converted)
        _tools.mnnconvert(["mnnconvert", "-f", "ONNX", *files, *options])
        if converted.exists():  # it also returns after a failure
            shutil.move(converted, path)


def _keep_gelu_exact(graph: onnx.GraphProto) -> None:
    """MNN swaps a GELU that it recognises for an estimate, which moves DINOv2's outputs by more than fp32 may. It does
    not recognise -erf(-x)."""
    nodes = []
    for node in graph.node:
        if node.op_type != "Erf":
            nodes.append(node)
            continue
        names = node.input[0], f"{node.name}/negated", f"{node.name}/erf", node.output[0]
        nodes += [
            helper.make_node(kind, [a], [b], b)
            for kind, a, b in zip(("Neg", "Erf", "Neg"), names, names[1:], strict=False)
        ]
    replace_all(graph.node, nodes)


def _compression_params(graph: onnx.GraphProto, calibration: Calibration) -> dict[str, Any]:
    """MNN's compression parameters. Convolutions are computed in INT8; linear layers only store their weights so."""
    nodes, readers = {node.name: node for node in graph.node}, consumers_of(graph)
    constants = {tensor.name: tensor for tensor in graph.initializer}
    entries: list[dict[str, Any]] = []
    for layer in calibration.layers:
        node = nodes[layer.name]
        # MNN finds a layer by the name of its result, which is that of the next node if it merges the two.
        merged = ("Relu", "Clip") if layer.kind == "Conv" else ("Add",)
        results = [node.output[0], *(each.output[0] for each in readers[node.output[0]] if each.op_type in merged)]
        if layer.kind != "Conv":
            names = [f"{result}{end}" for result in results for end in ("", "__matmul_converted")]
            entries += [{"opName": name, "weight": [{"name": name, "bits": 8, "blockSize": -1}]} for name in names]
            continue
        weight, stats = numpy_helper.to_array(constants[node.input[1]]), calibration.tensors[layer.source]
        integers, scales = quantize_weight(weight, 0, _LEVELS)
        if len(node.input) > 2:
            bias = numpy_helper.to_array(constants[node.input[2]]) - bias_correction(
                integers * scales - weight, stats.mean
            )
            constants[node.input[2]].CopyFrom(numpy_helper.from_array(bias, node.input[2]))
        weights = {
            "name": node.input[1],
            "bits": 8,
            "scales": scales.ravel().tolist(),
            "clampMin": -127,
            "clampMax": 127,
        }
        entries += [
            {
                "input": [_activation_params(layer.source, stats)],
                "weight": [weights],
                "output": [_activation_params(name, calibration.tensors[name])],
            }
            for name in results
        ]
    return {"version": "3.0.0", "algo": [{"type": "QUANTIZE", "quantParams": {"layer": entries}}]}


def _activation_params(name: str, stats: ChannelStats) -> dict[str, Any]:
    """Centred on zero: with any other zero point, MNN's pooling gives wrong maxima on x86."""
    scale, _ = scale_and_zero_point(stats.span, symmetric=True)
    return {"name": name, "bits": 8, "scales": [float(scale)], "zeroPoint": 0, "clampMin": -127, "clampMax": 127}
