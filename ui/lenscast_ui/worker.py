"""A process that calls engine functions, so that torch, the GIL and crashes stay out of the window."""

import atexit
import contextlib
import multiprocessing
import threading
import time
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from queue import SimpleQueue
from typing import Any

from PySide6.QtCore import QObject

from lenscast.core.errors import Cancelled
from lenscast.core.processes import kill_tree
from lenscast_ui.failure import Failure, exit_cause
from lenscast_ui.jobs import Job, P, T
from lenscast_ui.worker_process import CANCEL, serve

_GRACE_SECONDS = 3  # seconds that cancelled work has to tidy up before its process is killed


class Worker(QObject):
    """Runs calls one at a time, in order. The process starts with the first, and ends with the owner at the latest."""

    def __init__(self, owner: QObject, stay_alive: bool = False) -> None:
        super().__init__(owner)
        self._channel = _Channel(stay_alive)
        self.destroyed.connect(lambda _=None, channel=self._channel: channel.close())

    def call(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Job[T]:
        """Call a top-level function, from a module that loads no Qt, with arguments that pickle.

        With `progress=job_progress`, the job reports the function's progress.
        """
        job: Job[T] = Job(self)
        self._channel.add(job, (function, args, kwargs))
        return job

    def stop(self) -> None:
        """Cancel all calls and end the process now. A later call starts a fresh one."""
        for job in self.findChildren(Job):
            job.cancel()
        self._channel.kill()


class _Channel:
    """The worker process and the thread that talks to it. Starting it or waiting for it would block the GUI thread."""

    def __init__(self, stay_alive: bool) -> None:
        self._stay_alive = stay_alive
        self._calls: SimpleQueue[tuple[Job, tuple] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._process: BaseProcess | None = None
        self._killed: BaseProcess | None = None  # for a moment it still seems alive

    def add(self, job: Job, request: tuple) -> None:
        self._calls.put((job, request))
        if self._thread.ident is None:
            self._thread.start()

    def kill(self) -> None:
        process = self._process
        if process and process.pid and process.is_alive():
            self._killed = process
            kill_tree(process.pid)

    def close(self) -> None:
        self._calls.put(None)
        self.kill()

    def _work(self) -> None:
        while call := self._calls.get():
            job, request = call
            job.perform(lambda: self._request(job, request))  # noqa: B023  (called at once)
            if not self._stay_alive and self._calls.empty():
                self._shut_down()
        self._shut_down()

    def _request(self, job: Job, request: tuple) -> Any:
        if job.cancelling.is_set():
            raise Cancelled
        process = self._process
        if not process or process is self._killed or not process.is_alive():
            process = self._start()
        try:
            self._pipe.send(request)
            kind, payload = self._wait(job)
        except (EOFError, ConnectionError):
            self._shut_down()
            raise Failure(f"The process doing this work {exit_cause(process.exitcode)}.") from None
        if kind == "failure":
            raise payload
        return payload

    def _wait(self, job: Job) -> tuple[str, Any]:
        deadline = None
        while True:
            if job.cancelling.is_set() and deadline is None:
                deadline = time.perf_counter() + _GRACE_SECONDS
                self._pipe.send_bytes(CANCEL)
            if deadline and time.perf_counter() > deadline:
                self.kill()
            if self._pipe.poll(0.1):
                kind, payload = self._pipe.recv()
                if kind not in ("progress", "published"):
                    return kind, payload
                with contextlib.suppress(Cancelled):  # the next turn passes it on
                    job.report(*payload) if kind == "progress" else job.publish(payload)

    def _start(self) -> BaseProcess:
        self._shut_down()
        context = multiprocessing.get_context("spawn")  # a fork would copy Qt; spawn also works in a frozen build
        self._pipe, child_end = context.Pipe()
        process = context.Process(target=serve, args=(child_end,), name="Lenscast worker")
        process.start()
        child_end.close()
        self._process = process
        atexit.register(self.kill)  # runs before multiprocessing's own handler, which would wait for it
        return process

    def _shut_down(self) -> None:
        if self._process:
            self._pipe.close()
            self._process.join(_GRACE_SECONDS)
            self.kill()
            self._process.join()
            self._process = None
            atexit.unregister(self.kill)
