"""Calls a function in a process of its own, so that a crash or a hang in a converter or a runtime costs one target."""

import errno
import os
import pickle
import queue
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any, TypeVar

import psutil

from lenscast.cast.job import ConversionError, first_line
from lenscast.errors import Cancelled
from lenscast.processes import kill_tree, module_command
from lenscast.progress import Progress

T = TypeVar("T")

_NO_REPORTING = {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}
_PATIENCE = 0.2  # seconds between two chances to cancel


@contextmanager
def faults_contained() -> Iterator[None]:
    """Converters and runtimes raise whatever their insides do. Only a full disk, or the user, stops every target."""
    try:
        with warnings.catch_warnings(action="ignore"):  # running the result is the real test
            yield
    except (Cancelled, ConversionError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise ConversionError(first_line(error)) from error


@dataclass
class Caller:
    limit: float  # seconds without progress, after which a child is ended
    progress: Progress
    isolated: bool = True

    def call(self, doing: str, function: Callable[..., T], *arguments: Any) -> T:
        """`function(*arguments, progress)`. Raises `ConversionError`, however that fails."""
        if self.isolated:
            return _in_child(function, arguments, doing, self.limit, self.progress)
        self.progress(doing, 0, 0)
        with faults_contained():
            return function(*arguments, self.progress)


def _in_child(function: Callable[..., T], arguments: object, doing: str, limit: float, progress: Progress) -> T:
    command = module_command(__name__, os.getpid())  # on Windows, a launcher stands between the two
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        tempfile.TemporaryFile() as log,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,  # a killed child tidies nothing
        subprocess.Popen(command, **pipes, stderr=log, env=os.environ | _NO_REPORTING | {"TMPDIR": scratch}) as child,
    ):
        messages: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        talk = threading.Thread(target=_talk, args=(child, (function, arguments), messages), daemon=True)
        talk.start()
        try:
            kind, value = _await(messages, doing, limit, progress)
        finally:
            kill_tree(child.pid)
            talk.join()
        if kind == "died":
            log.seek(0)
            said = log.read().decode(errors="replace").strip().rpartition("\n")[2][:300]
            raise ConversionError(f"Its process crashed, with exit status {child.wait()}. {said}".strip())
    if kind == "raised":
        raise value
    return value


def _await(messages: queue.SimpleQueue[tuple[str, Any]], doing: str, limit: float, progress: Progress) -> Any:
    latest, heard = (doing, 0, 0), time.monotonic()
    while time.monotonic() - heard < limit:
        progress(*latest)
        with suppress(queue.Empty):
            kind, value = messages.get(timeout=_PATIENCE)
            if kind != "progress":
                return kind, value
            latest, heard = value, time.monotonic()
    raise ConversionError(f"It was stopped after {limit:g} s without progress; cast.time_limit allows more.")


def _talk(child: Any, call: object, messages: queue.SimpleQueue[tuple[str, Any]]) -> None:
    try:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            _send(child.stdin, call)
            while True:
                messages.put(pickle.load(child.stdout))
    finally:
        with suppress(OSError):
            child.stdin.close()
        messages.put(("died", None))


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _serve(parent: psutil.Process) -> None:
    """The child's side. It ends when its parent does."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # converters print as they please
    threading.Thread(target=_follow, args=(parent,), daemon=True).start()
    try:
        with faults_contained():
            function, arguments = pickle.load(sys.stdin.buffer)
            _send(replies, ("returned", function(*arguments, lambda *state: _send(replies, ("progress", state)))))
    except (ConversionError, OSError) as error:
        _send(replies, ("raised", error))


def _follow(parent: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        while parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_PATIENCE)
    kill_tree(os.getpid())


if __name__ == "__main__":
    _serve(psutil.Process(int(sys.argv[1])))
