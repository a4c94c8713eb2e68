"""Checks on a project that has just been opened.

The engine is imported inside the functions, since the welcome page starts without it.
"""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import lenscast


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
