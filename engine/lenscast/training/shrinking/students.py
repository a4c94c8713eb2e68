"""The smaller models that a teacher can become, and the runs that make them."""

from collections.abc import Iterator
from operator import attrgetter, eq
from pathlib import Path
from typing import Any, NamedTuple

import torch

from lenscast.backbones.shortcuts import count_blocks
from lenscast.cast.candidates import Cost
from lenscast.config import Settings, resolve
from lenscast.config.layers import stack
from lenscast.config.schema import FIELDS
from lenscast.labels.task_spec import TASKS, InputKind
from lenscast.models.network import Network, PooledHead, profile_backbone, profile_module
from lenscast.models.student import new_student, size_multiple, teacher_model
from lenscast.models.task import max_useful_size
from lenscast.runs.folders import from_project
from lenscast.runs.lifecycle import NAMED_SCRIPT, create_run
from lenscast.runs.run import Run
from lenscast.runtime.signature import Signature

_STUDENTS = {"mobilenetv3": (1, 0.85, 0.7), "mobilenetv3-small": (1, 0.85, 0.7, 0.5)}  # and their inputs' scales
_LOWER_RESOLUTION, _MIN_SIDE, _MAX_POOLED_SIDE = 0.7, 64, 256
_PRETRAINED_SIDE = 224  # a small network needs more pixels than a transformer does, and has been trained with these
_KEPT_SETTINGS = {  # of the sections that say how a network is trained; the others describe the data
    *("core.preset", "core.seed", "core.device", "core.precision", "core.num_workers", "core.val_batch_size"),
    *("core.output_dir", "core.log_dir", "core.disable_git", "core.cast2cpu", "core.acc"),
    *("cast.max_loss", "cast.opset", "cast.time_limit"),
}
_TEACHER_WEIGHT = 0.5


class Design(NamedTuple):
    backbone: str
    image_size: int
    blocks: int | None = None


def student_designs(teacher: Run, network: Network, settings: Settings) -> list[Design]:
    """Returns the students that may be trained, the most accurate first. `settings` may name the backbone or size."""
    plan, _ = teacher_model(teacher)
    given, side = resolve(settings), plan.image_size or _MIN_SIDE
    if pooled := isinstance(network.head, PooledHead):
        useful = max_useful_size(list(teacher.project.index.records()))
        side = min(max(side, min(_PRETRAINED_SIDE, useful)), _MAX_POOLED_SIDE)
    backbones = {given.backbones.name: _STUDENTS["mobilenetv3"]} if given.backbones.name else _STUDENTS
    designs = (
        Design(name, given.core.image_size or _scaled(teacher, side, scale, pooled), given.core.student_blocks)
        for name, scales in backbones.items()
        for scale in (scales if TASKS[teacher.task].input == InputKind.IMAGE else (1,))
    )
    return list(dict.fromkeys(designs))


def cheap_designs(run: Run, network: Network) -> Iterator[Design]:
    """Yields what a model can become without training: one with a smaller input, with fewer blocks, or with both."""
    plan, _ = teacher_model(run)
    side, blocks = plan.image_size or _MIN_SIDE, count_blocks(network.backbone)
    lower = _scaled(run, side, _LOWER_RESOLUTION, False)
    if TASKS[run.task].input == InputKind.TEXT_LINE and lower < side:
        smaller, _, _ = untrained(run, Design(plan.backbone, lower))
        shapes = ([each.shape for each in net.head.parameters()] for net in (network, smaller))
        lower = lower if eq(*shapes) else side  # a head may be built for one height
    if lower < side:
        yield Design(plan.backbone, lower, plan.blocks)
    if blocks and not plan.blocks:
        yield Design(plan.backbone, side, 2 * blocks // 3)
        yield Design(plan.backbone, min(lower, side), blocks // 2)


def _scaled(run: Run, side: int, scale: float, rounded: bool) -> int:
    multiple = size_multiple(TASKS[run.task])
    return side if scale == 1 and not rounded else max(2, round(scale * side / multiple)) * multiple


def settings_for(teacher: Run, design: Design, trained: bool) -> dict[str, Any]:
    """Returns what a student changes in its teacher's settings. One that is not `trained` only takes the weights."""
    config, live = teacher.config, teacher.record.live_keys
    unset = [
        key
        for key, field in FIELDS.items()
        if key.startswith(("core.", "backbones.", "cast.")) and key not in _KEPT_SETTINGS
        if key in live or attrgetter(key)(config) != field.default
    ]
    changes: dict[str, Any] = dict.fromkeys(unset) | {
        "core.teacher": from_project(teacher.project, teacher.folder),
        "core.student": True,
        "core.student_blocks": design.blocks,
        "core.teacher_control": False,
        "core.teacher_weight": _TEACHER_WEIGHT,
        "core.image_size": design.image_size,
        "backbones.name": design.backbone,
    }
    if not trained:
        changes |= {"core.epoch_num": 0, "backbones.pretrained": False}
        changes.pop("backbones.net", None)
    return changes


def create_student(teacher: Run, changes: Settings, parent: Path | None = None) -> Run:
    record, script = teacher.record, teacher.folder / NAMED_SCRIPT
    origin = Path(record.script) if record.script else None
    settings = stack(record.overrides, changes)
    return create_run(teacher.project, settings, script if script.is_file() else None, record.settings, parent, origin)


def untrained(teacher: Run, design: Design) -> tuple[Network, Signature, Cost]:
    """Builds a design with random weights, to learn what it would cost."""
    plan, _ = teacher_model(teacher)
    task = TASKS[teacher.task].task(teacher.config, teacher.classes)
    backbone, signature = new_student(task, plan.model_copy(update=design._asdict()), teacher)
    features, _ = profile_backbone(backbone, signature.input.shape)
    network = Network(backbone, task.build_head(features, signature))
    return network, signature, cost_of(network, signature)


def cost_of(network: Network, signature: Signature) -> Cost:
    _, gflop = profile_module(network, torch.zeros(1, *signature.input.shape))
    return Cost(bytes=sum(each.nbytes for each in network.state_dict().values()), gflop=round(gflop, 3))
