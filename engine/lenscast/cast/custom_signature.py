"""What a module that Lenscast did not train is taken to read and to give, for each task."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

from lenscast.config import Config
from lenscast.labels.task_spec import TASKS
from lenscast.models.dense import DenseTask
from lenscast.project import Project
from lenscast.runtime.alphabet import Alphabet
from lenscast.runtime.signature import ImageInput, Signature
from lenscast.runtime.tables.inputs import Scale, TableInput


class Outputs(NamedTuple):
    meaning: str
    channels: Callable[[Signature], int]
    axes: tuple[str, ...] = ()  # that follow the channels, of any length


_MAP = "height", "width"
OUTPUTS = {
    "classify": Outputs("a logit for each class", lambda own: len(own.classes)),
    "segment": Outputs("a map of logits for each class", lambda own: len(own.classes), _MAP),
    "detect": Outputs(
        "maps of centres, classes, sides and landmarks",
        lambda own: 5 + len(own.classes) + 2 * len(own.details.get("points", ())),
        _MAP,
    ),
    "text-detect": Outputs("a map of logits for the kernels of lines", lambda _: 1, _MAP),
    "text-recognize": Outputs(
        "logits for CTC's blank and then each character", lambda own: 1 + len(own.details["alphabet"]), ("steps",)
    ),
    "regress": Outputs("the target's value", lambda _: 1),
}


def for_pictures(project: Project, config: Config, seen: ImageInput, classes: Sequence[str] | None) -> Signature:
    train = list(project.index.records("train"))
    if project.task == "classify":
        return Signature(task=project.task, classes=list(classes or project.classes), input=seen)
    if project.task == "text-recognize":
        found, settings = Alphabet.of(record.text or "" for record in train), config.datasets
        details = Alphabet(classes or found.characters, found.right_to_left).details
        details |= {"pattern": settings.pattern, "match_case": settings.match_case}
        return Signature(task=project.task, input=seen.model_copy(update={"fit": "line"}), details=details)
    task = cast(DenseTask, TASKS[project.task].task(config, list(classes or project.classes)))
    return Signature(task=project.task, classes=task.outputs(), input=seen, **task.particulars(project, train))


def for_table(project: Project) -> Signature:
    """Its columns of numbers go in as they stand, and the target comes out in its own unit."""
    target, columns = project.details["target"], project.details["columns"]
    numbers = {name: Scale(mean=0, std=1) for name, kind in columns.items() if kind == "number" and name != target}
    return Signature(
        task=project.task,
        input=TableInput(numbers=numbers, categories={}),
        details={"target": target, "target_mean": 0.0, "target_std": 1.0},
    )
