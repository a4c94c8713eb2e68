"""The queue of runs. A detached process trains them in order, so the queue outlives the program that filled it."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field

from lenscast.core import storage
from lenscast.core.errors import LenscastError
from lenscast.core.processes import module_command, start_detached
from lenscast.project import Project
from lenscast.runs.folders import relative_path
from lenscast.runs.run import Run, is_held, training_command

FORMAT_VERSION = 1
_POLL_SECONDS = 0.5
_STARTUP_GRACE = timedelta(seconds=20)


class _QueueFile(BaseModel):
    format_version: int = FORMAT_VERSION
    runs: list[Annotated[str, Field(pattern=r"^[^\x00]+$")]]


class RunQueue:
    """A run keeps its place while it trains, so that after a power cut `start` resumes it first."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._folder = project.folder / "runs"
        self._path = self._folder / "queue.json"

    def runs(self) -> list[Run]:
        """Return the queued runs in order, without those that were deleted."""
        runs = []
        for entry in self._entries():
            with suppress(LenscastError):
                runs.append(Run(self._folder / entry))
        return runs

    def add(self, run: Run) -> None:
        """Train a new run, or resume one, after those that are training or waiting."""
        if run.live:
            raise LenscastError(
                f"{run.name} has settings that are Python objects, which cannot wait in a queue. "
                "Set them in the project's config.py."
            )
        if run.status != "new" and not run.resumable:
            raise LenscastError(f"{run.name} is {run.status}, so there is nothing to queue.")
        with self._editing() as folders:
            if run.folder not in folders:
                folders.append(run.folder)
        self.start()

    def remove(self, run: Run) -> None:
        """Take a run off the queue. Its folder stays, and if it is training it goes on."""
        with self._editing() as folders, suppress(ValueError):
            folders.remove(run.folder)

    def move(self, run: Run, by: int) -> None:
        """Move a run towards the end of the queue, or with a negative number towards its front."""
        with self._editing() as folders, suppress(ValueError):
            index = folders.index(run.folder)
            folders.insert(max(index + by, 0), folders.pop(index))

    @property
    def is_working(self) -> bool:
        """Whether a process is working through the queue."""
        return self._path.exists() and is_held(self._folder / "queue.working")

    def start(self) -> None:
        """Start the queue's process. It exits at once if another is already working."""
        with (self._folder / "queue.log").open("ab") as log:
            start_detached(module_command(__spec__.name, self.project.folder), log)

    def work(self) -> None:
        """Train what is queued, and return when nothing is left."""
        # A run may be added just before the lock is let go, and the process started for it would find it taken.
        with suppress(Timeout):
            while self.runs():
                with FileLock(self._folder / "queue.working", timeout=0.3):
                    while waiting := self.runs():
                        if any(_is_training(run, waiting) for run in Run.all(self.project)):
                            time.sleep(_POLL_SECONDS)
                        else:
                            _train(waiting[0])
                            self.remove(waiting[0])

    def _entries(self) -> list[str]:
        if not self._path.is_file():
            return []
        remedy = "Delete it and queue the runs again."
        return storage.read_json(self._path, FORMAT_VERSION, _QueueFile.model_validate, remedy).runs

    @contextmanager
    def _editing(self) -> Iterator[list[Path]]:
        self._folder.mkdir(exist_ok=True)
        with FileLock(self._folder / "queue.lock"):
            before = self._entries()
            folders = [folder for entry in before if Run.exists(folder := (self._folder / entry).resolve())]
            yield folders
            if (entries := [relative_path(folder, self._folder) for folder in folders]) != before:
                storage.write_text(self._path, _QueueFile(runs=entries).model_dump_json(indent=2))


def _is_training(run: Run, waiting: list[Run]) -> bool:
    """Also count a run that was just created outside the queue, because its process is still importing torch."""
    try:
        status, age = run.status, datetime.now(UTC) - datetime.fromisoformat(run.record.created)
    except (LenscastError, FileNotFoundError):  # deleted since it was listed
        return False
    queued = any(other.folder == run.folder for other in waiting)
    return status == "running" or (status == "new" and not queued and abs(age) < _STARTUP_GRACE)


def _train(run: Run) -> None:
    if run.status == "finished":  # by hand, while it waited
        return
    code = subprocess.run(training_command(run), stdout=subprocess.DEVNULL, check=False).returncode
    with suppress(LenscastError):  # it may have been deleted since
        if run.status in ("new", "interrupted"):
            message = f"Its process ended with status {code} and gave no reason. See runs/queue.log."
            run.update(status="failed", message=message)


if __name__ == "__main__":
    RunQueue(Project(sys.argv[1])).work()
