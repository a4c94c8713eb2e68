"""What a project that has just been opened may need from the user.

The engine's modules are imported late, since the first page does without them.
"""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import lenscast


class Condition(NamedTuple):
    missing: list[Path]  # folders of images
    unfinished: bool  # its import
    training: bool


def condition_of(folder: Path) -> Condition:
    from lenscast.datasets.importing.relocation import missing_sources
    from lenscast.runs.run import Run

    project = lenscast.Project(folder)
    unfinished = not project.index.sources.all_checked()
    training = any(run.status == "running" for run in Run.all(project))
    return Condition(missing_sources(project), unfinished, training)


def relocate_to(folder: Path, images: Path) -> Path:
    from lenscast.datasets.importing.relocation import relocate

    relocate(lenscast.Project(folder), images)
    return folder


def pictures_changed(folder: Path) -> bool:
    """Whether an import is due, and would not pull samples from under a run."""
    from lenscast.datasets.importing.check import seems_changed

    project = lenscast.Project(folder)
    with closing(project.index):
        if not (project.index.writable and seems_changed(project)):
            return False
    missing, unfinished, training = condition_of(folder)
    return not (missing or unfinished or training)
