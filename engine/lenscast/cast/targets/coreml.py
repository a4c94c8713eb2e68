"""Core ML: an ML Program that takes a picture as it comes from the camera, and knows the names of its classes."""

import json
from pathlib import Path

import coremltools
import numpy as np
import torch
from torch import Tensor, nn

from lenscast.cast.graph import INPUT, OUTPUT
from lenscast.cast.job import Job
from lenscast.runtime.backends.coreml import IMAGE
from lenscast.runtime.signature import ImageInput


class _Wrapped(nn.Module):
    """Core ML's image input has one scale for all three colours, so the network has to normalise for itself."""

    def __init__(self, network: nn.Module, seen: ImageInput, classifies: bool) -> None:
        super().__init__()
        self.network, self.classifies = network, classifies
        self.mean, self.std = (255 * torch.tensor(values)[:, None, None] for values in (seen.mean, seen.std))

    def forward(self, image: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        outputs = self.network((image - self.mean) / self.std)
        return (outputs, outputs.softmax(1)) if self.classifies else outputs


def convert(job: Job, path: Path) -> None:
    signature, network = job.signature, torch.jit.load(job.source, map_location="cpu").eval()
    example, outputs, classifier = torch.zeros(1, *signature.input.shape), [OUTPUT], None
    given = coremltools.TensorType(INPUT, tuple(example.shape), dtype=np.float32)
    if isinstance(signature.input, ImageInput):
        if network(example).shape == (1, len(signature.classes)) and not signature.details.get("multi_label"):
            outputs, classifier = [OUTPUT, "scores"], coremltools.ClassifierConfig(signature.classes, "label", "scores")
        network = torch.jit.trace(
            _Wrapped(network, signature.input, bool(classifier)).eval(), example, check_trace=False
        )
        given = coremltools.ImageType(IMAGE, tuple(example.shape), color_layout=coremltools.colorlayout.RGB)
    model = coremltools.convert(
        network,
        inputs=[given],
        outputs=[coremltools.TensorType(name, dtype=np.float32) for name in outputs],
        classifier_config=classifier,
        convert_to="mlprogram",
        compute_precision=coremltools.precision.FLOAT16 if job.precision == "fp16" else coremltools.precision.FLOAT32,
        minimum_deployment_target=coremltools.target.iOS16,
        skip_model_load=True,
    )
    model.user_defined_metadata["classes"] = json.dumps(signature.classes, ensure_ascii=False)
    model.user_defined_metadata["input"] = signature.input.model_dump_json()
    model.save(str(path))
