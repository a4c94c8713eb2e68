"""TNN, which has no converter to install: its two files are written here from the ONNX graph."""

from pathlib import Path

import onnx

from lenscast.cast.job import ConversionError, Job
from lenscast.cast.targets.tnn.gelu import with_gelu
from lenscast.cast.targets.tnn.layers import LAYERS
from lenscast.cast.targets.tnn.net import Net
from lenscast.cast.targets.tnn.node import nodes_of


def convert(job: Job, path: Path) -> None:
    write(job.graph(), path, half=job.precision == "fp16")


def write(model: onnx.ModelProto, path: Path, half: bool = False) -> None:
    """`model` is folded, with fixed shapes. With `half`, the large weights are stored in 16 bits."""
    nodes = with_gelu(nodes_of(model.graph))
    if unknown := sorted({node.kind for node in nodes} - LAYERS.keys()):
        raise ConversionError(f"Lenscast has no TNN layer for the network's {', '.join(unknown)}. Try NCNN or MNN.")
    net = Net(half)
    for node in nodes:
        LAYERS[node.kind](net, node)
    (given,), (output,) = model.graph.input, model.graph.output
    shape = [side.dim_value for side in given.type.tensor_type.shape.dim]
    path.write_bytes(net.proto(given.name, shape, output.name))
    path.with_suffix(".tnnmodel").write_bytes(net.model())
