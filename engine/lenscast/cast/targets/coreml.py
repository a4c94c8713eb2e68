"""Core ML: an ML Program that takes a picture as it comes from the camera, and knows the names of its classes."""

import json
from pathlib import Path
from typing import Any

import coremltools
import numpy as np
import torch
from coremltools.converters.mil import Builder, register_torch_op
from coremltools.converters.mil.frontend.torch.ops import _get_kwinputs
from coremltools.converters.mil.mil.scope import ScopeSource
from torch import Tensor, nn

from lenscast.cast.graph import INPUT, OUTPUT
from lenscast.cast.job import Job
from lenscast.runtime.backends.coreml import IMAGE, pixels_of
from lenscast.runtime.signature import ImageInput


class OnPixels(nn.Module):
    """Core ML's image input has one scale for all three colours, so the network has to normalise for itself."""

    def __init__(self, network: nn.Module, seen: ImageInput, classifies: bool) -> None:
        super().__init__()
        self.network, self.classifies = network, classifies
        self.mean, self.std = (255 * torch.tensor(values)[:, None, None] for values in (seen.mean, seen.std))
        self.padded = seen.fit == "line"
        self.padding = torch.from_numpy(pixels_of(np.zeros((1, 3, 1, 1), np.float32), seen)).float().reshape(3, 1, 1)

    def forward(self, image: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        inputs = (image - self.mean) / self.std
        if self.padded:  # the zeros after a line lie between two grey levels, and come as columns of the nearest
            inputs = inputs * (image - self.padding).abs().sum((1, 2), keepdim=True).clamp(max=1)
        outputs = self.network(inputs)
        return (outputs, outputs.softmax(1)) if self.classifies else outputs


def convert(job: Job, path: Path) -> None:
    with job.source.open("rb") as file:
        network: nn.Module = torch.export.unflatten(torch.export.load(file))  # with the names of its modules
    signature = job.signature
    shape, classifier = (1, *signature.input.shape), None
    given, example = coremltools.TensorType(INPUT, shape, dtype=np.float32), torch.zeros(shape)
    outputs = network(example)
    if isinstance(signature.input, ImageInput):
        if outputs.shape == (1, len(signature.classes)) and not signature.details.get("multi_label"):
            classifier = coremltools.ClassifierConfig(signature.classes, "label")  # it takes the last output
        network = OnPixels(network, signature.input, bool(classifier))
        given = coremltools.ImageType(IMAGE, shape, color_layout=coremltools.colorlayout.RGB)
    halved = coremltools.transform.FP16ComputePrecision(_outside_the_head if outputs.dim() == 2 else None)
    model = coremltools.convert(
        _program(network, example),
        inputs=[given],
        classifier_config=classifier,
        convert_to="mlprogram",
        compute_precision=halved if job.precision == "fp16" else coremltools.precision.FLOAT32,
        minimum_deployment_target=coremltools.target.iOS15,
        skip_model_load=True,
    )
    spec = model.get_spec()
    (raw,) = (each.name for each in spec.description.output if each.type.HasField("multiArrayType"))
    coremltools.utils.rename_feature(spec, raw, OUTPUT)
    named = coremltools.models.MLModel(spec, weights_dir=model.weights_dir, skip_model_load=True)
    named.user_defined_metadata["classes"] = json.dumps(signature.classes, ensure_ascii=False)
    named.user_defined_metadata["input"] = signature.input.model_dump_json()
    named.save(str(path))


def _program(network: nn.Module, example: Tensor) -> torch.export.ExportedProgram:
    """Of where an operation came from, coremltools keeps only the stack trace. So that is made to name its modules."""
    program = torch.export.export(network, (example,)).run_decompositions({})
    for node in program.graph.nodes:
        node.meta["stack_trace"] = ".".join(path for path, _ in node.meta.get("nn_module_stack", {}).values())
    return program


def _outside_the_head(operation: Any) -> bool:
    """A head that gives one vector stays in float32, as it does in ONNX."""
    return all("head" not in str(path).split(".") for path in operation.scopes.get(ScopeSource.EXIR_STACK_TRACE, ()))


@register_torch_op(override=True)
def addcmul(context: Any, node: Any) -> None:
    """DINOv2 uses it, and coremltools lacks it."""
    start, first, second = (context[name] for name in node.inputs)
    (factor,) = _get_kwinputs(context, node, "value", default=[1])
    product = Builder.mul(x=first, y=Builder.mul(x=second, y=float(getattr(factor, "val", factor))))
    context.add(Builder.add(x=start, y=product, name=node.name))
