"""The far side of a `Worker`. It loads no Qt."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import threading
import time
from multiprocessing.connection import Connection
from pkgutil import resolve_name

from lenscast.core.errors import Cancelled
from lenscast.core.processes import give_way, kill_tree
from lenscast_ui.failure import Failure

CANCEL = "cancel"


def serve(window: Connection) -> None:
    """Answer calls until the window hangs up."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C in a terminal is the window's to handle
    give_way(os.getpid())
    threading.Thread(target=_end_with_the_window, daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            request = window.recv()
            if request != CANCEL:  # one that came too late
                _answer(window, *request)


def _answer(window: Connection, name: str, args: tuple, kwargs: dict, watched: bool) -> None:
    lock, last = threading.Lock(), 0.0

    def progress(message: str, done: int, total: int) -> None:
        nonlocal last
        if done and done != total and time.monotonic() - last < 0.05:
            return
        with lock:
            if window.poll():
                raise Cancelled
            last = time.monotonic()
            window.send(("progress", (message, done, total)))

    try:
        result = resolve_name(name)(*args, **kwargs, **({"progress": progress} if watched else {}))
        window.send(("result", result))
    except Exception as error:
        failure = Failure.of(error)
        try:
            pickle.loads(pickle.dumps(failure))
        except Exception:  # an exception class with arguments of its own
            failure = Failure(failure.message, failure.details)
        window.send(("failure", failure))


def _end_with_the_window() -> None:
    if window := multiprocessing.parent_process():
        window.join()
        kill_tree(os.getpid())
