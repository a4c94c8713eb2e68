"""Asks before the task is changed, a source is removed or an import is undone, and then does it in the worker.

The engine is imported inside the functions, since the welcome page starts without it.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from lenscast.core.wording import listed
from lenscast.labels.task_spec import TASKS, InputKind
from lenscast_ui.welcome import worker_jobs
from lenscast_ui.welcome.importing import Importer
from lenscast_ui.welcome.task_chooser import TaskDialog
from lenscast_ui.widgets.dialogs import ask

if TYPE_CHECKING:
    from lenscast.project import Project

Report = Callable[[str], object]


def change_task(window: QWidget, importer: Importer, project: "Project") -> None:
    def choose(obstacles: dict[str, str]) -> None:
        from lenscast_ui.dataset.importing.formats import without_flags

        is_table = project.spec.input == InputKind.TABLE
        tasks = [project.task, *(task for task in TASKS if (TASKS[task].input == InputKind.TABLE) == is_table)]
        text = "Your labels stay, and earlier runs can still be used."
        reasons = {task: without_flags(obstacle) for task, obstacle in obstacles.items()}
        task = TaskDialog(window, text, list(dict.fromkeys(tasks)), "Change the task", reasons).ask_task()
        if task and task != project.task:
            importer.run("Changing the task", project.folder, worker_jobs.change_task, task)

    importer.run("Looking at the labels", project.folder, worker_jobs.task_obstacles, then=choose)


def remove_source(window: QWidget, importer: Importer, project: "Project", origin: Path, report: Report) -> None:
    text = (
        "Its samples and their labels leave the project. Its files are not touched, and the labels that you made "
        "return if you import it again."
    )
    if ask(window, f"Remove “{origin.name}”?", text, "Remove"):
        importer.run("Removing", project.folder, worker_jobs.remove_source, origin, then=report)


def undo_import(window: QWidget, importer: Importer, project: "Project", report: Report) -> None:
    from lenscast.datasets.importing.removal import last_import

    if not (names := [f"“{origin.name}”" for origin in last_import(project)]):
        report("There is no import to undo.")
        return
    what = listed(names) if len(names) < 4 else f"{len(names):,} sources"
    text = "What it added leaves the project, and the labels that it replaced return. Your own edits stay."
    if ask(window, f"Undo the import of {what}?", text, "Undo the import"):
        importer.run("Undoing the import", project.folder, worker_jobs.undo_import, then=report)
