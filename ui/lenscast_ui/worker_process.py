"""The code that runs in a `Worker`'s process. It loads no Qt."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import threading
import time
from functools import partial
from multiprocessing.connection import Connection

from lenscast.core.errors import Cancelled
from lenscast.core.processes import kill_tree, lower_priority
from lenscast_ui.failure import Failure

CANCEL = b"cancel"


def job_progress(message: str, done: int, total: int) -> None:
    """Pass this as `progress=` to `in_thread` or `Worker.call`, which replace it with the job's own callback."""


def job_publish(value: object) -> None:
    """Pass this as `publish=` to `Worker.call`. Each value that the work gives it reaches the job's `published`."""


def serve(window: Connection) -> None:
    """Run the window's requests until it closes the connection."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C in a terminal is the window's to handle
    lower_priority(os.getpid())
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            request = window.recv_bytes()
            if request != CANCEL:  # a cancel can arrive after its call has ended
                _run_request(window, request)


def _run_request(window: Connection, request: bytes) -> None:
    lock, last = threading.Lock(), 0.0

    def progress(message: str, done: int, total: int) -> None:
        nonlocal last
        if done and done != total and time.perf_counter() - last < 0.05:
            return
        last = time.perf_counter()
        send("progress", (message, done, total))

    def send(kind: str, payload: object) -> None:
        with lock:
            if window.poll():
                raise Cancelled
            window.send((kind, payload))

    try:
        function, args, kwargs = pickle.loads(request)  # this imports the function's module, which can fail
        if kwargs.get("progress") is job_progress:
            kwargs["progress"] = progress
        if kwargs.get("publish") is job_publish:
            kwargs["publish"] = partial(send, "published")
        window.send(("result", function(*args, **kwargs)))
    except Exception as error:
        failure = Failure.of(error)
        try:
            pickle.loads(pickle.dumps(failure))
        except Exception:  # an exception class with arguments of its own
            failure = Failure(failure.message, failure.details)
        window.send(("failure", failure))


def _exit_with_parent() -> None:
    if window := multiprocessing.parent_process():
        window.join()
        kill_tree(os.getpid())
