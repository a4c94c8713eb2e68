"""Writes a project's samples, with its edits and splits, as a data set that other tools read."""

from os import PathLike
from pathlib import Path

from pydantic import BaseModel

from lenscast.core import storage
from lenscast.core.errors import LenscastError, explain_io_errors
from lenscast.core.progress import Progress, silent
from lenscast.datasets.formats import FORMATS
from lenscast.datasets.formats.write_job import WriteJob
from lenscast.datasets.importing.relocation import require_sources
from lenscast.labels.task_spec import TASKS, InputKind
from lenscast.project import Project


class WriteResult(BaseModel):
    folder: str
    format: str
    samples: int
    warnings: list[str]  # what the format could not hold


def formats_for(project: Project) -> dict[str, str]:
    """Return the name and title of each format in which the project's kind of label can be written."""
    label = TASKS[project.task].label
    return {name: FORMATS[name].title for name in FORMATS if FORMATS[name].can_write(label)}


def write(project: Project, folder: str | PathLike[str], format: str, progress: Progress = silent) -> WriteResult:
    """Fill a new or empty folder, whole or not at all. Images are copied; excluded samples are left out."""
    folder, chosen = Path(folder).expanduser().resolve(), FORMATS[format]
    project.reload()
    if format not in (fitting := formats_for(project)):
        problem = f"cannot hold {project.task} data" if chosen.writer else "is not a format to write in"
        raise LenscastError(f"{chosen.title} {problem}. Use {' or '.join(fitting)}.")
    with explain_io_errors():
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise LenscastError(f"{folder} is not an empty folder. Name a new one, so that nothing is overwritten.")
        if TASKS[project.task].input != InputKind.TABLE:
            require_sources(project)
        with storage.atomic_folder(folder) as draft:
            job = WriteJob(project, draft, progress)
            chosen.write(job)
            if not job.written:
                raise LenscastError(f"{project.name} has no sample to write. {' '.join(job.warnings())}".strip())
    return WriteResult(folder=str(folder), format=format, samples=job.written, warnings=job.warnings())
