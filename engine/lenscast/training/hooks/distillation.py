"""A student learns to answer as another run does, on unlabelled samples too."""

from typing import cast

import torch
from torch import Tensor
from torch.nn import functional

from lenscast.core.errors import LenscastError
from lenscast.loss.choice import Criterion
from lenscast.models.device import autocast
from lenscast.models.load import load_network, locate
from lenscast.runs.run import Run
from lenscast.runtime.signature import ImageInput
from lenscast.training.loop import Batch, Hook, Loop
from lenscast.training.session import Session


class Distillation(Hook):
    """The teacher sees the very picture that the student does, augmentation included."""

    def __init__(self, session: Session) -> None:
        self.session, core = session, session.config.core
        self.run = Run(locate(core.teacher or "", session.project))
        network, self._theirs = load_network(self.run)
        self._teacher, self._ours = network.place(session.device), session.decoder.signature
        if self._theirs.task != self._ours.task or sorted(self._theirs.classes) != sorted(self._ours.classes):
            theirs, ours = (", ".join(each.classes) or each.task for each in (self._theirs, self._ours))
            raise LenscastError(f"{self.run.name} cannot teach this run: it knows {theirs}, not {ours}.")
        if self._ours.input.kind == "table" and self._theirs != self._ours:
            raise LenscastError(f"{self.run.name} cannot teach this run: it was trained on other rows.")
        self._columns = [self._theirs.classes.index(name) for name in self._ours.classes] or slice(None)

    def adjust_loss(self, loop: Loop, loss: Tensor, batch: Batch, outputs: Tensor) -> Tensor:
        with torch.no_grad(), autocast(loop.device, loop.precision):
            answers = self._teacher(self._for_teacher(batch.inputs)).float()[:, self._columns]
        weight = self.session.config.core.teacher_weight
        return (1 - weight) * loss + weight * self.session.task.imitation(outputs, answers)

    def _for_teacher(self, inputs: Tensor) -> Tensor:
        if self._theirs.input == self._ours.input:
            return inputs
        ours, theirs = cast(ImageInput, self._ours.input), cast(ImageInput, self._theirs.input)
        mean, std, new_mean, new_std = inputs.new_tensor([ours.mean, ours.std, theirs.mean, theirs.std])[
            ..., None, None
        ]
        resized = functional.interpolate(inputs, theirs.shape[1:], mode="bilinear", antialias=True)
        return (resized * std + mean - new_mean) / new_std


def on_labelled(criterion: Criterion) -> Criterion:
    """The loss over a batch in which the samples without a label, whose targets are NaN, count for nothing."""

    def loss(outputs: Tensor, targets: Tensor) -> Tensor:
        known = ~targets.flatten(1).isnan().any(1)
        return criterion(outputs[known], targets[known]) * known.float().mean() if known.any() else 0 * outputs.sum()

    return loss
