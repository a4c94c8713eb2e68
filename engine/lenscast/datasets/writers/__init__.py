"""Writes a project's samples, with its edits and splits, as a data set that other tools read."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

from pydantic import BaseModel

from lenscast.core import storage
from lenscast.core.errors import LenscastError, plain_errors
from lenscast.core.progress import Progress, silent
from lenscast.core.registry import Registry
from lenscast.datasets.importing.relocation import require_sources
from lenscast.datasets.writers.job import Job
from lenscast.project import Project

_FORMATS = {
    "folders": ("Class folders", ("classify",)),
    "list": ("Text lists", ("classify", "segment", "text-detect", "text-recognize")),
    "voc": ("Pascal VOC", ("detect", "segment")),
    "coco": ("COCO", ("detect", "segment", "text-detect")),
    "yolo": ("YOLO", ("detect", "segment")),
    "tfrecord": ("TFRecord", ("classify", "detect", "segment", "text-recognize")),
    "table": ("CSV", ("regress",)),
}
_WRITERS: Registry[Callable[[Job], None]] = Registry(
    "format to write", {name: f"{__name__}.{'lists' if name == 'list' else name}:write" for name in _FORMATS}
)


class Written(BaseModel):
    folder: str
    format: str
    samples: int
    warnings: list[str]  # what the format could not hold


def formats_for(project: Project) -> dict[str, str]:
    """The name and the title of each format that suits the project's task."""
    return {name: title for name, (title, tasks) in _FORMATS.items() if project.task in tasks}


def write(project: Project, folder: str | PathLike[str], format: str, progress: Progress = silent) -> Written:
    """Fill a new or empty folder, whole or not at all. Images are copied; excluded samples are left out."""
    folder, writer = Path(folder).expanduser().resolve(), _WRITERS[format]
    project.reload()
    if format not in (fitting := formats_for(project)):
        raise LenscastError(f"{_FORMATS[format][0]} cannot hold {project.task} data. Use {' or '.join(fitting)}.")
    with plain_errors():
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise LenscastError(f"{folder} is not an empty folder. Name a new one, so that nothing is overwritten.")
        if project.task != "regress":
            require_sources(project)
        with storage.atomic_folder(folder) as draft:
            job = Job(project, draft, progress)
            writer(job)
            if not job.written:
                raise LenscastError(f"{project.name} has no sample to write. {' '.join(job.warnings())}".strip())
    return Written(folder=str(folder), format=format, samples=job.written, warnings=job.warnings())
