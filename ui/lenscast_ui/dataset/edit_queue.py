"""The queue that applies the Data page's edits off the GUI thread."""

from collections import deque
from collections.abc import Callable
from typing import Any, Concatenate

from PySide6.QtCore import QEventLoop, QObject, Signal

from lenscast.project import Project
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import Job, P, T, in_thread
from lenscast_ui.worker import Worker
from lenscast_ui.workspace import Workspace

LARGE_PROJECT = (
    20_000  # samples; above it, Python that loops over them would hold the GIL long enough to stall painting
)


class EditQueue(QObject):
    """Applies edits in the order in which they were made, and notifies the other pages."""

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
        if self.size() > LARGE_PROJECT:
            return self._worker.call(function, self.project, *args, **kwargs)
        return in_thread(self, function, self.project, *args, **kwargs)

    def size(self) -> int:
        """Estimate the number of samples in constant time."""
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
