"""Requests previews from a worker process, and watches the project's code for changes that need a new one."""

from pathlib import Path

from PySide6.QtCore import QFileSystemWatcher, QObject, QTimer, Signal

from lenscast.project import Project, trust
from lenscast.training.aug_preview import Preview, Request, palette, preview
from lenscast_ui.failure import Failure
from lenscast_ui.worker import Worker


class CodeWatcher(QObject):
    """Signals when the project's Python files are created, changed or deleted."""

    changed = Signal()

    def __init__(self, project: Project, parent: QObject) -> None:
        super().__init__(parent)
        self._project = project
        self._watcher = QFileSystemWatcher(self)
        debounce = QTimer(self, singleShot=True, interval=150)  # an editor saves in several steps
        self._watcher.fileChanged.connect(lambda: debounce.start())
        self._watcher.directoryChanged.connect(lambda: debounce.start())
        debounce.timeout.connect(self._compare)
        self._stamps = self._scan()

    def _scan(self) -> dict[Path, int]:
        """Return the files' timestamps, and watch them again, because saving by replacement ends a watch."""
        stamps, folder = trust.code_mtimes(self._project.folder), self._project.folder
        self._watcher.addPaths([str(path) for path in (folder, folder / "aug", *stamps) if path.exists()])
        return stamps

    def _compare(self) -> None:
        before, self._stamps = self._stamps, self._scan()
        if before != self._stamps:
            self.changed.emit()


class PreviewClient(QObject):
    """Runs one request at a time. Of the requests that arrive meanwhile, only the newest is kept."""

    drawn = Signal(object)  # a Preview
    refused = Signal(object, object)  # the Request and its Failure
    listed = Signal(object)  # the palette's entries

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._worker = Worker(self, stay_alive=True)
        self._running: Request | None = None
        self._waiting: Request | None = None
        self._listed: int | None = None  # the revision that the palette is of

    @property
    def busy(self) -> bool:
        return self._running is not None

    def ask(self, request: Request) -> None:
        self._waiting = request
        if not self.busy:
            self._next()

    def restart(self) -> None:
        """Stop the worker, which a custom op may have hung. The next request starts a new one."""
        self._worker.stop()
        self._worker.deleteLater()  # its process may look alive for a moment yet, and lose the next request
        self._worker = Worker(self, stay_alive=True)
        self._running = self._waiting = self._listed = None

    def _next(self) -> None:
        request = self._running = self._waiting
        self._waiting = None
        if request is None:
            return
        self._worker.call(preview, request).then(self._succeeded, self._failed)
        if self._listed != request.revision:
            self._listed = request.revision
            self._worker.call(palette, request.folder, request.revision).then(self.listed.emit)

    def _succeeded(self, result: Preview) -> None:
        self._next()
        self.drawn.emit(result)

    def _failed(self, failure: Failure) -> None:
        request = self._running
        self._next()
        self.refused.emit(request, failure)
