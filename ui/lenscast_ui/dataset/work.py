"""Keeps the page's reading and writing off the GUI thread."""

from collections import deque
from collections.abc import Callable
from typing import Any, Concatenate

from PySide6.QtCore import QEventLoop, QObject, Signal

from lenscast.project import Project
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import Job, P, T, in_thread
from lenscast_ui.worker import Worker
from lenscast_ui.workspace import Workspace

LARGE = 20_000  # samples; above it, Python that loops over them would hold the GIL long enough to stall painting


class Latest(QObject):
    """Runs one job at a time, and of those asked for meanwhile only the last."""

    def __init__(self, owner: QObject, failed: Callable[[Failure], object]) -> None:
        super().__init__(owner)
        self.busy = False
        self._failed = failed
        self._job: Job | None = None
        self._next: tuple[Callable[[], Job], Callable[..., object]] | None = None

    def run(self, start: Callable[[], Job[T]], succeeded: Callable[[T], object]) -> None:
        self._next = start, succeeded
        if not self.busy:
            self._advance()

    def cancel(self) -> None:
        self._next = None
        if self._job:
            self._job.cancel()

    def _advance(self) -> None:
        waiting, self._next, self._job = self._next, None, None
        self.busy = waiting is not None
        if waiting:
            self._job = waiting[0]().then(waiting[1], self._failed)
            self._job.ended.connect(self._advance)


class Editor(QObject):
    """Applies edits in the order in which they were made, and tells the other pages."""

    failed = Signal(Failure)
    busy_changed = Signal(bool)

    def __init__(self, owner: QObject, workspace: Workspace) -> None:
        super().__init__(owner)
        self.workspace, self.project = workspace, workspace.project
        self.busy = False
        self._waiting: deque[tuple[Callable[..., object], tuple, dict[str, Any]]] = deque()
        self._worker = Worker(self, stay_alive=True)

    def apply(self, edit: Callable[Concatenate[Project, P], object], /, *args: P.args, **kwargs: P.kwargs) -> None:
        """`edit` is a function of the engine that takes the project first."""
        self._waiting.append((edit, args, kwargs))
        if not self.busy:
            self._advance()

    def start(self, function: Callable[Concatenate[Project, P], T], /, *args: P.args, **kwargs: P.kwargs) -> Job[T]:
        """Call an engine function on the project: on a thread, or for a large project in another process."""
        if self.size() > LARGE:
            return self._worker.call(function, self.project, *args, **kwargs)
        return in_thread(self, function, self.project, *args, **kwargs)

    def size(self) -> int:
        """The number of samples, near enough and at once."""
        return self.project.index.samples.last_id()

    def finish(self) -> None:
        """Return when every edit is saved."""
        loop = QEventLoop()
        self.busy_changed.connect(loop.quit)
        while self.busy:
            loop.exec(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)

    def _advance(self) -> None:
        self.busy = bool(self._waiting)
        if self.busy:
            edit, args, kwargs = self._waiting.popleft()
            self._settings = self.project.settings
            job = self.start(edit, *args, **kwargs)
            job.failed.connect(self.failed)
            job.ended.connect(self._ended)
        self.busy_changed.emit(self.busy)

    def _ended(self) -> None:
        before = self._settings
        self._advance()
        self.workspace.announce_data()
        if self.project.settings != before:
            self.workspace.settings_changed.emit()
