"""Knowledge distillation: a student learns to match another run's outputs, on unlabelled samples too."""

from typing import cast

import torch
from torch import Tensor
from torch.nn import functional

from lenscast.core.errors import LenscastError
from lenscast.loss import Criterion
from lenscast.models.device import autocast
from lenscast.models.load import load_network, resolve_model_path
from lenscast.runs.run import Run
from lenscast.runtime.signature import ImageInput, Signature
from lenscast.training.context import RunContext
from lenscast.training.loop import Batch, Hook, Loop


class Distillation(Hook):
    """The teacher gets the same augmented image as the student."""

    def __init__(self, context: RunContext) -> None:
        self.context, core = context, context.config.core
        self.run = Run(resolve_model_path(core.teacher or "", context.project))
        network, signature = load_network(self.run)
        network.familiarity = None
        self._teacher_signature = signature.model_copy(update={"familiar": context.evaluator.signature.familiar})
        self._teacher, self._signature = network.place(context.device), context.evaluator.signature
        if self._teacher_signature.task != self._signature.task or sorted(self._teacher_signature.classes) != sorted(
            self._signature.classes
        ):
            theirs, ours = (", ".join(each.classes) or each.task for each in (self._teacher_signature, self._signature))
            raise LenscastError(f"{self.run.name} cannot teach this run: it knows {theirs}, not {ours}.")
        if self._signature.input.kind == "table" and self._teacher_signature != self._signature:
            raise LenscastError(f"{self.run.name} cannot teach this run: it was trained on other rows.")
        self._columns = [self._teacher_signature.classes.index(name) for name in self._signature.classes] or slice(None)

    def adjust_loss(self, loop: Loop, loss: Tensor, batch: Batch, outputs: Tensor) -> Tensor:
        with torch.no_grad(), autocast(loop.device, loop.precision):
            teacher_outputs = self._teacher(self._for_teacher(batch.inputs)).float()[:, self._columns]
        weight = self.context.config.core.teacher_weight
        return (1 - weight) * loss + weight * self.context.task.distillation_loss(outputs, teacher_outputs)

    def _for_teacher(self, inputs: Tensor) -> Tensor:
        if self._teacher_signature.input == self._signature.input:
            return inputs
        ours, theirs = cast(ImageInput, self._signature.input), cast(ImageInput, self._teacher_signature.input)
        mean, std, new_mean, new_std = inputs.new_tensor([ours.mean, ours.std, theirs.mean, theirs.std])[
            ..., None, None
        ]
        resized = functional.interpolate(inputs, theirs.shape[1:], mode="bilinear", antialias=True)
        return (resized * std + mean - new_mean) / new_std


def match_teacher_framing(student: Signature, teacher: Run) -> None:
    """Makes a new student pad or stretch its images as its teacher does, since both get the same pixels."""
    theirs = teacher.record.signature
    if theirs and isinstance(theirs.input, ImageInput) and isinstance(student.input, ImageInput):
        if theirs.input.region != student.input.region:
            raise LenscastError(f"{teacher.name} cannot teach this run: it was trained with another datasets.region.")
        student.input.padding = theirs.input.padding


def ignoring_unlabelled(criterion: Criterion) -> Criterion:
    """Wraps a loss so that unlabelled samples, whose targets are NaN, contribute zero."""

    def loss(outputs: Tensor, targets: Tensor) -> Tensor:
        known = ~targets.flatten(1).isnan().any(1)
        return criterion(outputs[known], targets[known]) * known.float().mean() if known.any() else 0 * outputs.sum()

    return loss
