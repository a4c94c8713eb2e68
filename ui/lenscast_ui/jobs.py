"""Work that runs beside the window. Its signals always arrive on the GUI thread."""

import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Generic, ParamSpec, TypeVar

from PySide6.QtCore import QObject, QSocketNotifier, Qt, Signal
from shiboken6 import isValid

from lenscast.core.errors import Cancelled
from lenscast_ui.failure import Failure
from lenscast_ui.worker_process import job_progress

_PROGRESS_INTERVAL = 0.05  # seconds
P = ParamSpec("P")
T = TypeVar("T")


class Job(QObject, Generic[T]):
    """Ends with one of `succeeded`, `failed` and `cancelled`, then `ended`. It is silent once its owner is gone."""

    progressed = Signal(str, "qlonglong", "qlonglong")  # type: ignore[arg-type]  # bytes can pass 2**31
    succeeded = Signal(object)
    failed = Signal(Failure)
    cancelled = Signal()
    ended = Signal()

    def __init__(self, owner: QObject) -> None:
        super().__init__(owner)
        self._send = _courier().send
        self.running = True
        self.cancelling = threading.Event()
        self._reported = ("", 0.0)
        self.destroyed.connect(lambda _=None, flag=self.cancelling: flag.set())

    def then(self, succeeded: Callable[[T], object], failed: Callable[[Failure], object] | None = None) -> "Job[T]":
        self.succeeded.connect(succeeded)
        if failed:
            self.failed.connect(failed)
        return self

    def cancel(self) -> None:
        """End the work at its next report of progress. A result that still arrives is dropped."""
        self.cancelling.set()

    def report(self, message: str, done: int, total: int) -> None:
        """The `Progress` callback for the work."""
        if self.cancelling.is_set():
            raise Cancelled
        now = time.monotonic()
        if (
            done == total > 0
            or now - self._reported[1] > _PROGRESS_INTERVAL
            or (message != self._reported[0] and not done)
        ):
            self._reported = (message, now)
            self._send(self, lambda: self.progressed.emit(message, done, total))

    def perform(self, work: Callable[[], T]) -> None:
        """Do the work on the calling thread."""
        result = failure = None
        try:
            result = work()
        except Cancelled:
            self.cancelling.set()
        except Exception as error:
            failure = Failure.of(error)
            failure.log()
        self._send(self, lambda: self._end(result, failure))

    def _end(self, result: object, failure: Failure | None) -> None:
        self.running = False
        if self.cancelling.is_set():
            self.cancelled.emit()
        elif failure:
            self.failed.emit(failure)
        else:
            self.succeeded.emit(result)
        if isValid(self):
            self.ended.emit()
            self.deleteLater()


def in_thread(owner: QObject, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Job[T]:
    """Call a function on a thread of its own. With `progress=job_progress`, the job reports its progress."""
    job: Job[T] = Job(owner)
    if kwargs.get("progress") in (job_progress, True):
        kwargs["progress"] = job.report
    threading.Thread(target=job.perform, args=(lambda: function(*args, **kwargs),), daemon=True).start()
    return job


class _Courier(QObject):
    """Carries news from threads through a queue and a socket, so that they call nothing of Qt's: PySide can crash when
    one thread emits a signal while another makes an object."""

    _arrived = Signal(object, object)

    def __init__(self) -> None:
        super().__init__()
        self._news: deque[tuple[Job, Callable[[], None]]] = deque()
        self._bell, self._ear = socket.socketpair()
        self._bell.setblocking(False)
        self._ear.setblocking(False)
        QSocketNotifier(self._ear.fileno(), QSocketNotifier.Type.Read, self).activated.connect(self._collect)
        self._arrived.connect(self._deliver, Qt.ConnectionType.QueuedConnection)  # one may open a dialog and wait

    def send(self, job: Job, news: Callable[[], None]) -> None:
        self._news.append((job, news))
        with suppress(OSError):  # it is ringing already, or Python is ending
            self._bell.send(b".")

    def _collect(self) -> None:
        with suppress(BlockingIOError):
            self._ear.recv(4096)
        while self._news:
            self._arrived.emit(*self._news.popleft())

    def _deliver(self, job: Job, news: Callable[[], None]) -> None:
        if isValid(job):
            news()


_courier = cache(_Courier)  # made by the first job, and so on the GUI thread
