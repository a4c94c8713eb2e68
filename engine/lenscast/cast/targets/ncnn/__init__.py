"""NCNN, through pnnx: model.param, with the weights in model.bin. Its tensors have no batch axis."""

import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lenscast.cast.graph import INPUT, replace_all, shapes_of
from lenscast.cast.job import ConversionError, Job
from lenscast.cast.targets.ncnn.int8 import quantise
from lenscast.core.storage import Scratch


def convert(job: Job, path: Path) -> None:
    model = job.graph()
    _pool_maxima(model)
    if len(shape := job.signature.input.shape) == 1:
        _mark_batch_axis(model.graph, shape[0])
    with Scratch() as scratch:
        onnx.save(model, Path(scratch, "model.onnx"))
        command = [_pnnx(), "model.onnx", f"fp16={int(job.precision == 'fp16')}"]
        done = subprocess.run(
            command, cwd=scratch, capture_output=True, encoding="utf-8", errors="replace", check=False
        )
        if done.returncode:
            raise ConversionError(
                f"pnnx ended with status {done.returncode}. " + done.stderr.strip().rpartition("\n")[2]
            )
        # It reports success all the same, and writes a layer that NCNN does not have.
        if unknown := {line.split()[1] for line in done.stderr.splitlines() if line.startswith("ignore ")}:
            raise ConversionError(f"NCNN has no layer for {', '.join(sorted(unknown))}.")
        shutil.copyfile(Path(scratch, "model.ncnn.param"), path)
        shutil.copyfile(Path(scratch, "model.ncnn.bin"), path.with_suffix(".bin"))
    if job.calibration:
        quantise(path, path.with_suffix(".bin"), model.graph, job.calibration)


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


def _pool_maxima(model: onnx.ModelProto) -> None:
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
