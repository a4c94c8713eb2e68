"""Loads a PP-OCR network from its ONNX file, and proves that it then computes what the file does."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from lenscast.backbones.ppocr import LINE_HEIGHT, PublishedBackbone
from lenscast.backbones.ppocr_files import read_onnx
from lenscast.core.errors import LenscastError
from lenscast.runtime.backends.onnx import cpu_session

_NEGLIGIBLE = 1e-12  # weight decay left dead channels near 1e-38, where a CPU's arithmetic is a hundred times slower
_TOLERANCE = 1e-2  # of the logits, relative to the largest; other weights or another order of layers are off by about 1
_WEIGHTED = nn.Conv2d | nn.ConvTranspose2d | nn.Linear | nn.LayerNorm


@dataclass
class Layer:
    weight: Tensor  # laid out as in torch
    bias: Tensor | None = None


def load_onnx(backbone: PublishedBackbone, path: Path, logits_of: Callable[[Tensor, Layer], Tensor]) -> Layer:
    """Loads all but the file's last layer, which it returns. `logits_of` applies that layer to the backbone's map."""
    model = read_onnx(path)
    modules = [module for module in backbone.modules() if isinstance(module, _WEIGHTED)]
    try:
        *layers, last = _layers(model.graph)
        for module, layer in zip(modules, layers, strict=True):
            module.load_state_dict({name: value for name, value in vars(layer).items() if value is not None})
        with torch.no_grad():
            backbone.stem.first.weight.copy_(backbone.stem.first.weight.flip(1))  # from BGR to RGB
            inputs = torch.rand(1, 3, *_trial_shape(model), generator=torch.Generator().manual_seed(0)) * 2 - 1
            ours, theirs = logits_of(backbone(inputs).maps[0], last), _logits(model, inputs.flip(1))
        torch.testing.assert_close(ours, theirs, rtol=0, atol=_TOLERANCE * float(theirs.abs().max()))
    except Exception as error:  # a foreign graph can fail anywhere, and ONNX Runtime's errors have no common base
        raise LenscastError(
            f"{path} is not the network of {backbone.source}, which is the only ONNX file that this task can be "
            "trained from. A pipeline can run other ONNX models as they are."
        ) from error
    return last


def _layers(graph: onnx.GraphProto) -> Iterator[Layer]:
    """Yields the layers with weights in the graph's order, each with its bias or batch norm folded in."""
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    layers: list[Layer] = []
    ends: dict[str, Layer] = {}  # by the name of each value that is a layer's output so far
    for node in graph.node:
        source, result = node.input[0] if node.input else "", node.output[0]
        if node.op_type == "Constant":
            tensors[result] = node.attribute[0].t
        elif node.op_type in ("Identity", "Reshape") and source in tensors:  # only biases and gains are reshaped
            tensors[result] = tensors[source]
        given = [_values(tensors[name]) for name in node.input[1:] if name in tensors]
        if node.op_type in ("Conv", "ConvTranspose", "LayerNormalization"):
            layers.append(Layer(*given))
        elif node.op_type == "MatMul" and given:
            layers.append(Layer(given[0].T))
        elif node.op_type == "Mul" and given and given[0].numel() > 1:  # the gain of a layer norm that is spelt out
            layers.append(Layer(given[0].flatten()))
        elif source in ends and node.op_type == "Add" and given:
            ends[source].bias = given[0].flatten()
        elif source in ends and node.op_type == "BatchNormalization":
            epsilon = next((each.f for each in node.attribute if each.name == "epsilon"), 1e-5)
            _fold_batch_norm(ends[source], *given, epsilon=epsilon)
        elif not (source in ends and node.op_type == "Identity"):
            continue
        ends[result] = ends[source] if node.op_type in ("Add", "BatchNormalization", "Identity") else layers[-1]
    yield from layers


def _values(tensor: onnx.TensorProto) -> Tensor:
    if tensor.external_data:
        raise ValueError("Weights in other files are not read.")
    return _flushed(torch.from_numpy(numpy_helper.to_array(tensor).astype(np.float32)))


def _flushed(values: Tensor) -> Tensor:
    return values.where(values.abs() >= _NEGLIGIBLE, 0)


def _fold_batch_norm(layer: Layer, *statistics: Tensor, epsilon: float) -> None:
    gain, bias, mean, variance = statistics
    scale = gain / (variance + epsilon).sqrt()
    layer.weight = _flushed(layer.weight * scale[:, None, None, None])
    layer.bias = bias + ((0 if layer.bias is None else layer.bias) - mean) * scale


def _trial_shape(model: onnx.ModelProto) -> tuple[int, int]:
    height, width = (side.dim_value for side in model.graph.input[0].type.tensor_type.shape.dim[2:])
    return height or (LINE_HEIGHT if model.graph.node[-1].op_type == "Softmax" else 64), width or 64


def _logits(model: onnx.ModelProto, inputs: Tensor) -> Tensor:
    """Runs the file without its last activation, which would hide most differences."""
    last = next(node for node in reversed(model.graph.node) if node.op_type in ("Sigmoid", "Softmax"))
    model.graph.output.append(onnx.ValueInfoProto(name=last.input[0]))
    session = cpu_session(model.SerializeToString(), optimise=False)
    return torch.from_numpy(session.run([last.input[0]], {session.get_inputs()[0].name: inputs.numpy()})[0])
