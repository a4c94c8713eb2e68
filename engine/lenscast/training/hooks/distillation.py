"""Knowledge distillation: a student learns to match another run's outputs and features, on unlabelled samples too."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from lenscast.backbones.base import Features
from lenscast.core.errors import LenscastError
from lenscast.loss import Criterion
from lenscast.models.device import autocast
from lenscast.models.load import load_network, resolve_model_path
from lenscast.models.network import NetworkOutput, PooledHead, map_outputs, named_outputs
from lenscast.models.pyramid import pyramids_in
from lenscast.runs.run import Run
from lenscast.runtime.signature import ImageInput, Signature
from lenscast.training.context import RunContext
from lenscast.training.loop import Batch, Hook, Loop

_PYRAMID_WEIGHT = 3


@dataclass(frozen=True)
class StudentTargets:
    """A batch's labels, and what is already known of the teacher's side. It can be sliced like a tensor."""

    labels: Tensor
    labelled: Tensor  # N: false for a sample whose `labels` mean nothing
    features: Features | None = None  # of the teacher's backbone
    outputs: Tensor | None = None  # NaN for a sample that the teacher has not seen

    def __getitem__(self, rows: slice) -> "StudentTargets":
        features = self.features and Features(self.features.summary[rows], [each[rows] for each in self.features.maps])
        outputs = None if self.outputs is None else self.outputs[rows]
        return StudentTargets(self.labels[rows], self.labelled[rows], features, outputs)


class Teacher:
    """The network of the run that `core.teacher` names."""

    def __init__(self, context: RunContext) -> None:
        self.run = Run(resolve_model_path(context.config.core.teacher or "", context.project))
        network, signature = load_network(self.run)
        network.familiarity = None
        self._student = ours = context.evaluator.signature
        self.network, self.signature = network.place(context.device), signature
        if signature.task != ours.task or sorted(signature.classes) != sorted(ours.classes):
            its, own = (", ".join(each.classes) or each.task for each in (signature, ours))
            raise LenscastError(f"{self.run.name} cannot teach this run: it knows {its}, not {own}.")
        if ours.input.kind == "table" and signature.model_copy(update={"familiar": ours.familiar}) != ours:
            raise LenscastError(f"{self.run.name} cannot teach this run: it was trained on other rows.")
        reordered = signature.classes != ours.classes
        self.columns = [signature.classes.index(name) for name in ours.classes] if reordered else slice(None)
        self.plan = self.run.record.plan or context.plan
        # With this context, caches find what the teacher's own training has stored.
        self.context = replace(context, network=self.network, plan=self.plan.model_copy())
        self.context.plan.precision = context.plan.precision
        self.context.plan.batch_size, self.context.plan.processes = context.plan.batch_size, context.plan.processes

    def convert(self, inputs: Tensor) -> Tensor:
        """Turns the student's inputs into the teacher's. Maps have to match cell by cell, so theirs keep their size."""
        if self.signature.input == self._student.input:
            return inputs
        ours, theirs = cast(ImageInput, self._student.input), cast(ImageInput, self.signature.input)
        mean, std, new_mean, new_std = inputs.new_tensor([ours.mean, ours.std, theirs.mean, theirs.std])[
            ..., None, None
        ]
        if isinstance(self.network.head, PooledHead):
            inputs = functional.interpolate(inputs, theirs.shape[1:], mode="bilinear", antialias=True)
        return (inputs * std + mean - new_mean) / new_std


class Distillation(Hook):
    """The teacher gets the same augmented image as the student, unless the batch brings its side along.

    With `core.student`, features are matched too: those of the heads' pyramids, or else the backbones' summaries.
    """

    def __init__(self, context: RunContext, teacher: Teacher | None = None) -> None:
        self.context, self.teacher = context, teacher or Teacher(context)
        self._seen: dict[nn.Module, Any] = {}  # the latest result of each module that is watched
        heads = context.network.head, self.teacher.network.head
        self._pyramids = list(zip(*map(pyramids_in, heads), strict=False))
        self._watching = ExitStack()

    def before_training(self, loop: Loop) -> None:
        if self.context.config.core.student:
            modules: list[nn.Module] = [each for pair in self._pyramids for each in pair]
            for module in modules or [self.context.network.backbone]:
                self._watching.enter_context(module.register_forward_hook(self._note))

    def after_training(self, loop: Loop) -> None:
        self._watching.close()

    def adjust_loss(self, loop: Loop, loss: Tensor, batch: Batch, outputs: NetworkOutput) -> Tensor:
        known = batch.targets if isinstance(batch.targets, StudentTargets) else None
        with torch.no_grad(), autocast(loop.device, loop.precision):
            features = known.features if known else None
            wanted: NetworkOutput | None = known.outputs if known else None
            if features is None or wanted is None:
                inputs = self.teacher.convert(batch.inputs)
                features = features or self.teacher.network.backbone(inputs)
                wanted = map_outputs(Tensor.float, self.teacher.network.head(features, inputs))
        core, rows = self.context.config.core, cast(Any, slice(None))
        if known and known.outputs is not None:
            if not (rows := known.outputs[:, 0].isfinite()).any():
                return loss
            outputs, wanted = cast(Tensor, outputs)[rows], known.outputs[rows]
        mismatch = self._output_loss(outputs, wanted)
        if self._pyramids and core.student:
            mismatch = mismatch + _PYRAMID_WEIGHT * self._pyramid_loss()
        elif core.student:
            summary = self._seen[self.context.network.backbone].summary
            mismatch = mismatch + similarity_loss(summary[rows], features.summary[rows])
        return (1 - core.teacher_weight) * loss + core.teacher_weight * mismatch

    def _note(self, module: nn.Module, arguments: object, result: object) -> None:
        self._seen[module] = result

    def _output_loss(self, outputs: NetworkOutput, wanted: NetworkOutput) -> Tensor:
        task = self.context.task
        if task.spec.reads("core.teacher") and isinstance(outputs, Tensor) and isinstance(wanted, Tensor):
            return task.distillation_loss(outputs, wanted[:, self.teacher.columns])
        return _mean_relative_error(named_outputs(outputs), named_outputs(wanted))

    def _pyramid_loss(self) -> Tensor:
        ours, theirs = self._pyramids[0]
        levels = {stride: level for stride, level in self._seen[ours].items() if stride >= ours.finest}
        return _mean_relative_error(levels, self._seen[theirs])


def _mean_relative_error(values: dict[Any, Tensor], wanted: dict[Any, Tensor]) -> Tensor:
    """The squared error over the variance of the wanted channels, averaged over the tensors that both have."""
    errors = []
    for name, ours in values.items():
        if name in wanted and (theirs := wanted[name].float()).shape == ours.shape:
            variance = theirs.transpose(0, 1).flatten(1).var(1, correction=0).mean()
            errors.append(functional.mse_loss(ours.float(), theirs) / (variance + 0.01 * theirs.square().mean() + 1e-6))
    return torch.stack(errors).mean()


def similarity_loss(ours: Tensor, theirs: Tensor) -> Tensor:
    """One minus the centred kernel alignment of N, D and N, E: it is 0 if the same samples are alike in both."""
    centred = (each.float() - each.float().mean(0) for each in (ours, theirs))
    first, second = ((each @ each.T).flatten() for each in map(partial(functional.normalize, eps=1e-4), centred))
    return 1 - functional.cosine_similarity(first, second, 0)


def match_teacher_framing(student: Signature, teacher: Run) -> None:
    """Makes a new student pad or stretch its images as its teacher does, since both get the same pixels."""
    theirs = teacher.record.signature
    if theirs and isinstance(theirs.input, ImageInput) and isinstance(student.input, ImageInput):
        if theirs.input.region != student.input.region:
            raise LenscastError(f"{teacher.name} cannot teach this run: it was trained with another datasets.region.")
        student.input.padding = theirs.input.padding


def ignoring_unlabelled(criterion: Criterion) -> Criterion:
    """Wraps a loss so that unlabelled samples contribute zero. In plain targets, they are those with NaN."""

    def loss(outputs: Any, targets: Tensor | StudentTargets) -> Tensor:
        if isinstance(targets, Tensor):
            targets = StudentTargets(targets, ~targets.flatten(1).isnan().any(1))
        if (known := targets.labelled).all():
            return criterion(outputs, targets.labels)
        if not known.any():
            return 0 * torch.stack([each.sum() for each in named_outputs(outputs).values()]).sum()
        labelled: Any = map_outputs(lambda each: each[known], outputs)
        return criterion(labelled, targets.labels[known]) * known.float().mean()

    return loss
