"""Background jobs, whose signals always arrive on the GUI thread."""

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
    """Emits one of `succeeded`, `failed` and `cancelled`, then `ended`. It emits nothing once its owner is deleted."""

    progressed = Signal(str, "qlonglong", "qlonglong")  # type: ignore[arg-type]  # bytes can pass 2**31
    published = Signal(object)
    succeeded = Signal(object)
    failed = Signal(Failure)
    cancelled = Signal()
    ended = Signal()

    def __init__(self, owner: QObject) -> None:
        super().__init__(owner)
        self._send = _dispatcher().send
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
        now = time.perf_counter()
        if (
            done == total > 0
            or now - self._reported[1] > _PROGRESS_INTERVAL
            or (message != self._reported[0] and not done)
        ):
            self._reported = (message, now)
            self._send(self, lambda: self.progressed.emit(message, done, total))

    def publish(self, value: object) -> None:
        self._send(self, lambda: self.published.emit(value))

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
    if kwargs.get("progress") is job_progress:
        kwargs["progress"] = job.report
    threading.Thread(target=job.perform, args=(lambda: function(*args, **kwargs),), daemon=True).start()
    return job


class _Dispatcher(QObject):
    """Delivers callbacks from threads to the GUI thread through a queue and a socket.

    The threads thus call nothing in Qt. PySide can crash when one thread emits a signal while another creates an
    object.
    """

    _arrived = Signal(object, object)

    def __init__(self) -> None:
        super().__init__()
        self._callbacks: deque[tuple[Job, Callable[[], None]]] = deque()
        self._wake_writer, self._wake_reader = socket.socketpair()
        self._wake_writer.setblocking(False)
        self._wake_reader.setblocking(False)
        QSocketNotifier(self._wake_reader.fileno(), QSocketNotifier.Type.Read, self).activated.connect(self._collect)
        self._arrived.connect(self._deliver, Qt.ConnectionType.QueuedConnection)  # one may open a dialog and wait

    def send(self, job: Job, callback: Callable[[], None]) -> None:
        self._callbacks.append((job, callback))
        with suppress(OSError):  # the socket's buffer is full, or Python is ending
            self._wake_writer.send(b".")

    def _collect(self) -> None:
        with suppress(BlockingIOError):
            self._wake_reader.recv(4096)
        while self._callbacks:
            self._arrived.emit(*self._callbacks.popleft())

    def _deliver(self, job: Job, callback: Callable[[], None]) -> None:
        if isValid(job):
            callback()


_dispatcher = cache(_Dispatcher)  # made by the first job, and so on the GUI thread


class LatestJob(QObject):
    """Runs one job at a time. Of the jobs that are requested meanwhile, only the last one runs."""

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
