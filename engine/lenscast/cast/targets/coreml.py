"""Core ML: an ML Program that takes a picture as it comes from the camera, and knows the names of its classes."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import coremltools
import numpy as np
import torch
from coremltools.converters.mil import Builder, register_torch_op
from coremltools.converters.mil.frontend.torch.ops import _get_kwinputs
from coremltools.converters.mil.mil.scope import ScopeSource
from torch import Tensor, nn

from lenscast.cast.target import ConversionJob
from lenscast.labels.task_spec import TASKS, AnswerKind
from lenscast.models.network import named_outputs
from lenscast.runtime.backends.base import INPUT
from lenscast.runtime.backends.coreml import IMAGE, denormalise
from lenscast.runtime.decoders.outputs import OUTPUT
from lenscast.runtime.signature import ImageInput


class WithNormalisation(nn.Module):
    """Core ML's image input has one scale for all three colours, so the network has to normalise for itself."""

    def __init__(self, network: nn.Module, spec: ImageInput, classifies: bool) -> None:
        super().__init__()
        self.network, self.classifies = network, classifies
        self.mean, self.std = (255 * torch.tensor(values)[:, None, None] for values in (spec.mean, spec.std))
        self.padded = spec.fit == "line"
        self.padding = torch.from_numpy(denormalise(np.zeros((1, 3, 1, 1), np.float32), spec)).float().reshape(3, 1, 1)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        inputs = (image - self.mean) / self.std
        if self.padded:  # the zeros after a line lie between two grey levels, and come as columns of the nearest
            inputs = inputs * (image - self.padding).abs().sum((1, 2), keepdim=True).clamp(max=1)
        outputs = named_outputs(self.network(inputs))
        return (*outputs.values(), outputs[OUTPUT].softmax(1)) if self.classifies else tuple(outputs.values())


def convert(job: ConversionJob, path: Path) -> None:
    with job.source.open("rb") as file:
        network: nn.Module = torch.export.unflatten(torch.export.load(file))  # with the names of its modules
    signature = job.signature
    shape, classifier = (1, *signature.input.shape), None
    model_input, example = coremltools.TensorType(INPUT, shape, dtype=np.float32), torch.zeros(shape)
    outputs = named_outputs(network(example))
    if isinstance(signature.input, ImageInput):
        if outputs[OUTPUT].shape == (1, len(signature.classes)) and TASKS[signature.task].answer != AnswerKind.LABELS:
            classifier = coremltools.ClassifierConfig(signature.classes, "label")  # it takes the last output
        network = WithNormalisation(network, signature.input, bool(classifier))
        model_input = coremltools.ImageType(IMAGE, shape, color_layout=coremltools.colorlayout.RGB)
    in_fp32 = {"familiarity", "head"} if outputs[OUTPUT].dim() == 2 else {"familiarity"}  # as in ONNX
    fp16 = coremltools.transform.FP16ComputePrecision(partial(_is_outside, in_fp32))
    model = coremltools.convert(
        _program(network, example),
        inputs=[model_input],
        classifier_config=classifier,
        convert_to="mlprogram",
        compute_precision=fp16 if job.precision == "fp16" else coremltools.precision.FLOAT32,
        minimum_deployment_target=coremltools.target.iOS15,
        skip_model_load=True,
    )
    spec = model.get_spec()
    arrays = [each.name for each in spec.description.output if each.type.HasField("multiArrayType")]
    for generated, name in zip(arrays, outputs, strict=True):
        coremltools.utils.rename_feature(spec, generated, name)
    model = coremltools.models.MLModel(spec, weights_dir=model.weights_dir, skip_model_load=True)
    model.user_defined_metadata["classes"] = json.dumps(signature.classes, ensure_ascii=False)
    model.user_defined_metadata["input"] = signature.input.model_dump_json()
    model.save(str(path))


def _program(network: nn.Module, example: Tensor) -> torch.export.ExportedProgram:
    """coremltools keeps only an operation's stack trace, so that is replaced by the path of its module."""
    program = torch.export.export(network, (example,)).run_decompositions({})
    for node in program.graph.nodes:
        node.meta["stack_trace"] = ".".join(path for path, _ in node.meta.get("nn_module_stack", {}).values())
    return program


def _is_outside(modules: set[str], operation: Any) -> bool:
    paths = operation.scopes.get(ScopeSource.EXIR_STACK_TRACE, ())
    return all(modules.isdisjoint(str(path).split(".")) for path in paths)


@register_torch_op(override=True)
def addcmul(context: Any, node: Any) -> None:
    """DINOv2 uses it, and coremltools lacks it."""
    start, first, second = (context[name] for name in node.inputs)
    (factor,) = _get_kwinputs(context, node, "value", default=[1])
    product = Builder.mul(x=first, y=Builder.mul(x=second, y=float(getattr(factor, "val", factor))))
    context.add(Builder.add(x=start, y=product, name=node.name))
