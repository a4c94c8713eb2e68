"""Checks on a project that has just been opened.

The engine is imported inside the functions, since the welcome page starts without it.
"""

from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import lenscast
from lenscast.core.errors import LenscastError, explain_io_errors
from lenscast.labels.task_spec import InputKind

COVER = Path("cache", "cover.png")  # in a project's folder
_COVER_SIDE = 108  # pixels; enough for a screen at 300%


class ProjectState(NamedTuple):
    missing: list[Path]  # folders of images
    unfinished: bool  # its import
    training: bool


def project_state(folder: Path) -> ProjectState:
    from lenscast.datasets.importing.relocation import missing_sources
    from lenscast.runs.run import Run

    project = lenscast.Project(folder)
    unfinished = not project.index.sources.all_checked()
    training = any(run.status == "running" for run in Run.all(project))
    return ProjectState(missing_sources(project), unfinished, training)


def save_cover(folder: Path) -> None:
    """Save a square of one of the project's images, for the list of recent projects."""
    from PIL import Image, ImageOps

    from lenscast.core import storage
    from lenscast.core.images import read_image

    with suppress(LenscastError, OSError), explain_io_errors():  # without it, the list shows an icon
        project = lenscast.Project(folder)
        with closing(project.index):
            samples = project.index.samples  # a video often starts with an empty scene
            records = project.index.get([samples.last_id() // 2, *samples.first_ids(1)])
        if not records or project.spec.input == InputKind.TABLE:
            (folder / COVER).unlink(missing_ok=True)
            return
        image = Image.fromarray(read_image(records[0].path, project.config.datasets.intensity, _COVER_SIDE))
        project.cache.mkdir(exist_ok=True)
        with storage.atomic_file(folder / COVER) as file:
            ImageOps.fit(image, (_COVER_SIDE, _COVER_SIDE)).save(file, "PNG")


def relocate_to(folder: Path, images: Path) -> Path:
    from lenscast.datasets.importing.relocation import relocate

    relocate(lenscast.Project(folder), images)
    return folder


def needs_reimport(folder: Path) -> bool:
    """Whether images have changed on disk, and importing them again would not disturb a run."""
    from lenscast.datasets.importing.verification import seems_changed

    project = lenscast.Project(folder)
    with closing(project.index):
        if not (project.index.writable and seems_changed(project)):
            return False
    missing, unfinished, training = project_state(folder)
    return not (missing or unfinished or training)
