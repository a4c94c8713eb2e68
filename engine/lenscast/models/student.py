"""Builds a student: a model that takes and gives what its teacher does, with a cheaper backbone or a smaller input."""

from typing import cast

from torch import nn

from lenscast.backbones.base import Backbone
from lenscast.backbones.dinov2 import Dinov2, resample_positions
from lenscast.backbones.shortcuts import keep_blocks
from lenscast.core.errors import LenscastError
from lenscast.labels.task_spec import InputKind, TaskSpec
from lenscast.models.dense import DenseTask
from lenscast.models.pyramid import COARSEST
from lenscast.models.task import Task
from lenscast.runs.plan import Plan
from lenscast.runs.run import Run
from lenscast.runtime.signature import Details, ImageInput, Signature

_MEMORY = 2048  # patches, of a model that remembers good ones; a teacher's memory would outweigh a small backbone


def teacher_model(teacher: Run) -> tuple[Plan, Signature]:
    record = teacher.record
    if not (teacher.has_model and record.plan and record.signature):
        raise LenscastError(f"{teacher.name} has no model yet. Train it, or resume it with --resume.")
    if not isinstance(record.signature.input, ImageInput):
        raise LenscastError(f"{teacher.name} is a model of a table. Only a model of images can be shrunk.")
    return record.plan, record.signature


def size_multiple(spec: TaskSpec) -> int:
    """The sides of a resized input are multiples of this."""
    return COARSEST // 2 if spec.input == InputKind.TEXT_LINE else COARSEST


def new_student(task: Task, plan: Plan, teacher: Run) -> tuple[Backbone, Signature]:
    """Takes the place of `Task.new_model`. The signature keeps the teacher's classes, framing, head and rules."""
    theirs, signature = teacher_model(teacher)
    signature = signature.model_copy(deep=True, update={"familiar": None})
    spec = cast(ImageInput, signature.input)
    scale = plan.image_size / theirs.image_size if plan.image_size and theirs.image_size else 1
    if scale != 1:
        multiple = size_multiple(task.spec)
        spec.width, spec.height = (max(2, round(scale * side / multiple)) * multiple for side in spec.shape[:0:-1])
    backbone = keep_blocks(task.backbone(plan, signature), plan.blocks)
    if backbone.size and task.spec.input == InputKind.IMAGE and not isinstance(task, DenseTask):
        spec.width = spec.height = backbone.size  # which it has rounded to its patches
    spec.mean, spec.std = backbone.mean, backbone.std
    if theirs.crop:
        plan.crop = min(spec.width, theirs.crop[0]), min(spec.height, theirs.crop[1])
    plan.seen = theirs.seen
    if task.spec.good_only and (plan.backbone, scale, plan.blocks) != (theirs.backbone, 1, theirs.blocks):
        neighbourhood = 1 if isinstance(backbone, Dinov2) else 3  # as in PatchCore; attention has done it already
        signature.details = Details(
            **dict(signature.details.items()) | {"memory": _MEMORY, "neighbourhood": neighbourhood}
        )
    return backbone, signature


def copy_matching(module: nn.Module, source: nn.Module) -> None:
    """Copies each weight that has the same name and shape in both."""
    own, weights = module.state_dict(), source.state_dict()
    if isinstance(module, Dinov2) and weights["positions"].shape != own["positions"].shape:
        weights["positions"] = resample_positions(weights["positions"].cpu(), module.grid, module.grid)
    fitting = {name: value for name, value in weights.items() if name in own and own[name].shape == value.shape}
    module.load_state_dict(own | fitting)
