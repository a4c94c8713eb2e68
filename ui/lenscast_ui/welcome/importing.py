"""Runs an import in a worker process, and signals when its project has samples to show."""

import itertools
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtWidgets import QWidget

import lenscast
from lenscast.core import home
from lenscast_ui import engine_calls
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import Job, T, job_progress
from lenscast_ui.welcome import worker_jobs
from lenscast_ui.welcome.dialogs import ask_choice
from lenscast_ui.worker import Worker

_POLL_MS = 100  # for a new project's first sign
_REFRESH_MS = 500


class Importer(QObject):
    """One import at a time. Each ends with `ended`."""

    began = Signal(Job, str)  # a step to show the progress of, and its first words
    progressed = Signal(Path)  # the project's folder
    ended = Signal(object, object)  # the project's folder if it was settled, and a `Failure` if there was one

    def __init__(self, window: QWidget) -> None:
        super().__init__(window)
        self.busy = False
        self._window = window
        self._folder: Path | None = None
        self._worker = Worker(self, stay_alive=True)
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._poll)

    def start(self, sources: list[Path], choices: dict[str, str], into: Path | None = None, new: bool = False) -> None:
        """Without `into`, data goes to the project that it had before, or with `new` always to another."""
        if into:
            self._import(sources, choices, into)
            return
        job = self._worker.call(engine_calls.project_for, sources[0])
        self._follow(
            job, "Opening", lambda folder: self._import(sources, choices, _unused_folder(folder) if new else folder)
        )

    def start_example(self) -> None:
        folder = home.projects_folder() / "Examples" / "machine parts"
        job = self._worker.call(engine_calls.draw_example, folder, progress=job_progress)
        self._follow(job, "Drawing machine parts", lambda drawn: self.start([drawn], {}))

    def run(
        self,
        message: str,
        folder: Path,
        function: Callable[..., T],
        *arguments: object,
        then: Callable[[T], object] | None = None,
    ) -> None:
        """Call a function of a project's folder in place of an import. `then` gets its result after `ended`."""

        def succeeded(result: T) -> None:
            self._end()
            if then:
                then(result)

        self._folder = folder
        self._follow(self._worker.call(function, folder, *arguments, progress=job_progress), message, succeeded)

    def abort(self) -> None:
        """Stop now. What has been imported is kept, and importing again resumes from there."""
        self._timer.stop()
        self._worker.stop()

    def _import(self, sources: list[Path], choices: dict[str, str], folder: Path) -> None:
        self._folder = folder
        job = self._worker.call(worker_jobs.import_data, sources, folder, choices, progress=job_progress)
        again = partial(self._import, sources)
        self._follow(job, "Importing", lambda _: self._end(), partial(self._fail, again, choices, folder))
        self._timer.start(_POLL_MS)

    def _follow(
        self, job: Job[T], message: str, then: Callable[[T], object], failed: Callable[[Failure], object] | None = None
    ) -> None:
        self.busy = True
        job.then(then, failed or self._end).cancelled.connect(self._end)
        self.began.emit(job, message)

    def _poll(self) -> None:
        if self._folder and lenscast.Project.exists(self._folder):
            self._timer.setInterval(_REFRESH_MS)
            self.progressed.emit(self._folder)

    def _fail(self, again: Callable[..., None], choices: dict[str, str], folder: Path, failure: Failure) -> None:
        from lenscast.datasets.parsing.reading import ChoiceNeeded  # these load OpenCV
        from lenscast_ui.dataset.importing.formats import without_flags

        self._timer.stop()
        failure = Failure(without_flags(failure.message), failure.details, failure.error)
        if not isinstance(question := failure.error, ChoiceNeeded):
            self._end(failure)
        elif answer := ask_choice(self._window, failure.message, question.option, question.choices):
            again({**choices, question.option: answer}, folder)
        else:
            self._end()

    def _end(self, failure: Failure | None = None) -> None:
        folder, self._folder, self.busy = self._folder, None, False
        self.abort()
        self.ended.emit(folder, failure)


def _unused_folder(folder: Path) -> Path:
    others = (folder.with_stem(f"{folder.stem}-{number}") for number in itertools.count(2))
    return next(place for place in itertools.chain([folder], others) if not place.exists())
