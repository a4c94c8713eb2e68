"""Exports a module that Lenscast did not train."""

import copy
from collections.abc import Sequence
from contextlib import ExitStack, closing
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from lenscast.backbones.base import Backbone
from lenscast.cast.choices import choose
from lenscast.cast.custom_signature import OUTPUTS, for_pictures, for_table
from lenscast.cast.export import cast
from lenscast.cast.job import first_line
from lenscast.cast.result import Exported
from lenscast.config import Settings, resolve
from lenscast.core.errors import LenscastError
from lenscast.core.progress import Progress, silent
from lenscast.core.storage import Scratch
from lenscast.datasets.importing.importer import import_data
from lenscast.labels.task_spec import TASKS
from lenscast.project import Project
from lenscast.runtime.model import Model
from lenscast.runtime.signature import ImageInput, Signature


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
    """As `export`, for a module that gives the raw outputs of the data's task. The module is not changed.

    `data` is a project or a labelled data set, whose training split calibrates and whose validation split judges.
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
        if project.task == "regress":
            signature = for_table(project)
        elif size:
            width, height = (size, size) if isinstance(size, int) else size
            own = {"mean": mean, "std": std, "intensity": project.config.datasets.intensity}
            seen = TASKS[project.task].task(config, []).image_input(Backbone(), width, height)
            signature = for_pictures(project, config, ImageInput(**dict(seen) | own), classes)
        else:
            raise LenscastError("Give `size`: the side, or the width and height, of the pictures that it takes.")
        chosen, network = choose(targets, precision, signature, config), copy.deepcopy(module).cpu().eval()
        _try(network, signature)
        return cast(network, Model(signature, _Eager(network)), project, chosen, config, Path(out), None, progress)


class _Eager:
    provider = "PyTorch"

    def __init__(self, network: nn.Module) -> None:
        self._network = network

    @torch.no_grad()
    def __call__(self, batch: NDArray[np.float32]) -> NDArray[np.float32]:
        return self._network(torch.from_numpy(batch)).numpy()

    def run(self, batch: NDArray[np.float32]) -> dict[str, NDArray[np.float32]]:
        return {"output": self(batch)}


@torch.no_grad()
def _try(network: nn.Module, signature: Signature) -> None:
    inputs, kind = torch.zeros(2, *signature.input.shape), OUTPUTS[signature.task]
    try:
        outputs = network(inputs)
    except Exception as error:  # the user's code may raise anything
        raise LenscastError(
            f"The module fails on a batch of shape {tuple(inputs.shape)}: {first_line(error)}"
        ) from error
    wanted = 2, kind.channels(signature), *kind.axes
    if torch.is_tensor(outputs) and (outputs.shape[:2], outputs.dim()) == (wanted[:2], len(wanted)):
        return
    if not torch.is_tensor(outputs):
        given = f"a {type(outputs).__name__}. Wrap it in a module that returns that tensor alone"
    elif signature.classes or "alphabet" in signature.details:
        given = f"{tuple(outputs.shape)}. If it knows other classes than the data has, name them all in `classes`"
    else:
        given = str(tuple(outputs.shape))
    raise LenscastError(
        f"For 2 samples the module should give {kind.meaning}, in a tensor of shape ({', '.join(map(str, wanted))}), "
        f"and gives {given}."
    )
