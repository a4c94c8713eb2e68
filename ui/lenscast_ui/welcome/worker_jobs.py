"""What the importer's worker process runs. Nothing here loads Qt, and the engine is imported on first use."""

from pathlib import Path

import lenscast
from lenscast.core.progress import Progress


def import_data(sources: list[Path], folder: Path, choices: dict[str, str], progress: Progress) -> None:
    task, format, target, masks = map(choices.get, ("task", "format", "target", "masks"))
    lenscast.import_data(
        sources, folder, task=task, format=format, target=target, masks=masks, ask=True, progress=progress
    )


def task_obstacles(folder: Path, progress: Progress) -> dict[str, str]:
    from lenscast.datasets.importing.task_change import task_obstacles

    return task_obstacles(lenscast.Project(folder), progress)


def change_task(folder: Path, task: str, progress: Progress) -> None:
    lenscast.change_task(folder, task, progress=progress)


def remove_source(folder: Path, origin: Path, progress: Progress) -> str:
    return lenscast.remove_source(folder, origin, progress=progress).summary()


def undo_import(folder: Path, progress: Progress) -> str:
    return lenscast.undo_import(folder, progress=progress).summary()
