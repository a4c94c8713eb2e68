"""Keeps the preview up with the editor, in a process of its own."""

from PySide6.QtCore import QObject, Signal

from lenscast.training.aug_preview import Preview, Request, palette, preview
from lenscast_ui.failure import Failure
from lenscast_ui.worker import Worker


class Previewer(QObject):
    """One request runs at a time; of those that come meanwhile, only the newest waits."""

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
        """End the process, which a project's own op may have hung; the next request starts another."""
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
