"""Exports a module that Lenscast did not train."""

import copy
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from os import PathLike
from pathlib import Path

import torch
from torch import nn

from lenscast.backbones.base import Backbone
from lenscast.cast.export import export_network, select_targets
from lenscast.cast.isolation import first_line
from lenscast.cast.result import Exported
from lenscast.config import Settings, resolve
from lenscast.core.errors import LenscastError
from lenscast.core.progress import Progress, silent
from lenscast.core.storage import Scratch
from lenscast.datasets.importing.importer import import_data
from lenscast.labels.task_spec import TASKS, AnswerKind, InputKind
from lenscast.models.dense import DenseTask
from lenscast.models.load import TorchBackend
from lenscast.models.network import named_outputs
from lenscast.models.task import Task
from lenscast.project import Project
from lenscast.runtime.decoders.alphabet import Alphabet
from lenscast.runtime.decoders.outputs import OUTPUT
from lenscast.runtime.model import Model
from lenscast.runtime.signature import Details, ImageInput, Signature, decoder_for
from lenscast.runtime.tables.inputs import Scale, TableInput

# Some target has a tensor of each name, or the decoder gives it a meaning.
_RESERVED_NAMES = "input", "image", "label", "label_probs", "in0", "out0", "unfamiliarity"


def export_module(
    module: nn.Module,
    data: Project | str | PathLike[str],
    targets: str | Sequence[str] = "onnx",
    precision: str | None = None,
    *,
    out: str | PathLike[str],
    size: int | tuple[int, int] | None = None,
    mean: tuple[float, float, float] = Backbone.mean,
    std: tuple[float, float, float] = Backbone.std,
    classes: Sequence[str] | None = None,
    progress: Progress = silent,
    settings: Settings | None = None,
) -> list[Exported]:
    """Like `export`, for a module that gives the raw outputs of the data's task. The module is not changed.

    `data` is a project or a labelled data set, on which the export is calibrated and verified.
    `size` is a side, or the width and height; a table has none. `classes`, or a reader's characters, are in the order
    of the outputs; unless given, the data's.
    """
    if not isinstance(module, nn.Module):
        raise LenscastError(f"The module should be a torch.nn.Module, not {type(module).__name__}.")
    if classes and len(set(classes)) < len(classes):
        raise LenscastError("A class is named twice in `classes`. Give one name for each of the module's outputs.")
    config = resolve(settings or {})
    with ExitStack() as stack:
        if isinstance(data, Project) or Project.exists(Path(data)):
            project = data if isinstance(data, Project) else Project(data)
        else:
            project = import_data(data, stack.enter_context(Scratch()), progress=progress)
            stack.enter_context(closing(project.index))
        if TASKS[project.task].input == InputKind.TABLE:
            signature = _table_signature(project)
        elif size:
            width, height = (size, size) if isinstance(size, int) else size
            task = TASKS[project.task].task(config, list(classes or project.classes))
            overrides = {"mean": mean, "std": std, "intensity": project.config.datasets.intensity}
            spec = ImageInput(**dict(task.image_input(Backbone(), width, height)) | overrides)
            signature = _image_signature(project, task, spec, classes)
        else:
            raise LenscastError("Give `size`: the side, or the width and height, of the pictures that it takes.")
        chosen, network = select_targets(targets, precision, signature, config), copy.deepcopy(module).cpu().eval()
        _check_outputs(network, signature)
        model = Model(signature, TorchBackend(network, torch.device("cpu")))
        return export_network(network, model, project, chosen, config, Path(out), None, progress)


def _image_signature(project: Project, task: Task, spec: ImageInput, characters: Sequence[str] | None) -> Signature:
    train = list(project.index.records("train"))
    if task.spec.answer == AnswerKind.TEXT:
        alphabet, settings = Alphabet.of(record.text or "" for record in train), task.config.datasets
        details = Details(
            alphabet=list(characters or alphabet.characters),
            right_to_left=alphabet.right_to_left,
            pattern=settings.pattern,
            match_case=settings.match_case,
        )
        return Signature(task=project.task, input=spec.model_copy(update={"fit": "line"}), details=details)
    if isinstance(task, DenseTask):
        fields = task.signature_fields(project, train)
        return Signature(task=project.task, classes=task.output_classes(), input=spec, **fields)
    return Signature(task=project.task, classes=task.classes, input=spec)


def _table_signature(project: Project) -> Signature:
    """The numeric columns go in unscaled, and the target comes out in its own unit."""
    target, columns = project.details["target"], project.details["columns"]
    numbers = {name: Scale(mean=0, std=1) for name, kind in columns.items() if kind == "number" and name != target}
    details = Details(target=target, target_mean=0, target_std=1)
    return Signature(task=project.task, input=TableInput(numbers=numbers, categories={}), details=details)


def _expected_layout(signature: Signature) -> tuple[str, tuple[int | str, ...]]:
    """What the main output means, and its shape after the batch axis. A named axis may have any length."""
    classes, details, sides = len(signature.classes), signature.details, ("height", "width")
    objects = "maps of centres, classes, sides and landmarks", (5 + classes + 2 * len(details.points), *sides)
    layouts: dict[AnswerKind, tuple[str, tuple[int | str, ...]]] = {
        AnswerKind.CLASS: ("a logit for each class", (classes,)),
        AnswerKind.LABELS: ("a logit for each label", (classes,)),
        AnswerKind.MASK: ("a map of logits for each class", (classes, *sides)),
        **{kind: objects for kind in AnswerKind if kind.has_objects},
        AnswerKind.LINES: ("a map of logits for the kernels of lines", (1, *sides)),
        AnswerKind.TEXT: ("logits for CTC's blank and then each character", (1 + len(details.alphabet), "steps")),
        AnswerKind.ANOMALY: ("a map of distances, where 1 is the threshold", (1, *sides)),
        AnswerKind.VALUE: ("the target's value", (1,)),
    }
    return layouts[TASKS[signature.task].answer]


@torch.no_grad()
def _check_outputs(network: nn.Module, signature: Signature) -> None:
    inputs = torch.zeros(2, *signature.input.shape)
    try:
        result = network(inputs)
    except Exception as error:  # the user's code may raise anything
        raise LenscastError(
            f"The module fails on a batch of shape {tuple(inputs.shape)}: {first_line(error)}"
        ) from error
    outputs, (meaning, layout) = named_outputs(result), _expected_layout(signature)
    main, expected = outputs.pop(OUTPUT, None), (2, *layout)
    if not isinstance(main, torch.Tensor):
        given = f"a {type(result).__name__}. Wrap it in a module that returns that tensor, alone or under '{OUTPUT}'"
    elif (main.shape[:2], main.dim()) == (expected[:2], len(expected)):
        if missing := [name for name in decoder_for(signature).extra_outputs if name not in outputs]:
            raise LenscastError(f"For this task the module should return a dict that also has {' and '.join(missing)}.")
        return _check_extra_outputs(outputs)
    elif signature.classes or signature.details.alphabet:
        given = f"{tuple(main.shape)}. If it knows other classes than the data has, name them all in `classes`"
    else:
        given = str(tuple(main.shape))
    raise LenscastError(
        f"For 2 samples the module should give {meaning}, in a tensor of shape ({', '.join(map(str, expected))}), "
        f"and gives {given}."
    )


def _check_extra_outputs(outputs: Mapping[str, object]) -> None:
    for name, values in outputs.items():
        if not re.fullmatch(r"[A-Za-z]\w*", str(name), re.ASCII) or name in _RESERVED_NAMES:
            raise LenscastError(
                f"An output cannot be called {name!r}. Use a letter and then letters, digits or underscores, and none "
                f"of these names: {', '.join(_RESERVED_NAMES)}."
            )
        if not (isinstance(values, torch.Tensor) and values.dtype == torch.float32 and values.shape[:1] == (2,)):
            raise LenscastError(f"The output '{name}' should be a float32 tensor with one row for each sample.")
