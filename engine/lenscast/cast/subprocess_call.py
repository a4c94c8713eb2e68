"""Calls a function in a child process, so that a crash or a hang in a converter or a runtime costs one target."""

import atexit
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
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from io import BufferedReader
from typing import IO, Any, Literal, TypeVar, cast

import psutil

from lenscast.cast.job import ConversionError, first_line
from lenscast.core.errors import Cancelled
from lenscast.core.processes import kill_tree, module_command
from lenscast.core.progress import Progress
from lenscast.core.storage import Scratch

T = TypeVar("T")

Place = Literal["alone", "shared", "here"]
"""A new child for each call; a child that stays for the next call, since loading torch takes seconds; or no child."""

_NO_REPORTING = {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}
_PATIENCE = 0.2  # seconds between two chances to cancel
_REUSED_WITHIN, _ENDS_AFTER = 50, 60  # idle seconds; the gap keeps a call from meeting a child that is ending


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
    place: Place = "alone"

    def call(self, doing: str, function: Callable[..., T], *arguments: Any) -> T:
        """`function(*arguments, progress)`. Raises `ConversionError`, however that fails."""
        if self.place == "here":
            self.progress(doing, 0, 0)
            with faults_contained():
                return function(*arguments, self.progress)
        with _shared() if self.place == "shared" else closing(_Child()) as child:
            kind, value = child.ask((function, arguments), lambda messages: self._await(messages, doing))
        if kind == "raised":
            raise value
        return value

    def _await(self, messages: queue.SimpleQueue[tuple[str, Any]], doing: str) -> tuple[str, Any]:
        latest, heard = (doing, 0, 0), time.monotonic()
        while time.monotonic() - heard < self.limit:
            self.progress(*latest)
            with suppress(queue.Empty):
                kind, value = messages.get(timeout=_PATIENCE)
                if kind != "progress":
                    return kind, value
                latest, heard = value, time.monotonic()
        raise ConversionError(f"It was stopped after {self.limit:g} s without progress; cast.time_limit allows more.")


class _Child:
    def __init__(self) -> None:
        self._scratch = Scratch()  # for its temporary files, since a killed child tidies nothing
        environment = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self._scratch.path))
        command = module_command(__name__, os.getpid())  # on Windows, a launcher stands between the two
        self._log, self._used = tempfile.TemporaryFile(), time.time()  # noqa: SIM115
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
        self._process: Any = subprocess.Popen(command, **pipes, env=os.environ | _NO_REPORTING | environment)

    @property
    def ready(self) -> bool:
        return self._process.poll() is None and time.time() - self._used < _REUSED_WITHIN

    def ask(self, call: object, wait: Callable[[Any], tuple[str, Any]]) -> tuple[str, Any]:
        messages: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        talk = threading.Thread(target=self._talk, args=(call, messages), daemon=True)
        talk.start()
        try:
            kind, value = wait(messages)
        except BaseException:
            kill_tree(self._process.pid)
            raise
        finally:
            talk.join()
        if kind == "died":
            kill_tree(self._process.pid)
            self._log.seek(0)
            said = self._log.read().decode(errors="replace").strip().rpartition("\n")[2][:300]
            raise ConversionError(f"Its process crashed, with exit status {self._process.wait()}. {said}".strip())
        self._used = time.time()
        return kind, value

    def close(self) -> None:
        with suppress(OSError), self._scratch, self._log, self._process:
            if self._process.poll() is None:
                kill_tree(self._process.pid)

    def _talk(self, call: object, messages: queue.SimpleQueue[tuple[str, Any]]) -> None:
        message = "died", None
        try:
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                _send(self._process.stdin, call)
                while (heard := pickle.load(self._process.stdout))[0] == "progress":
                    messages.put(heard)
                message = heard
        finally:
            messages.put(message)


_resting: dict[int, list[_Child]] = defaultdict(list)  # by parent, so that a fork leaves its parent's alone


@atexit.register
def dismiss() -> None:
    """Ends the shared children, and so forgets the code that they have loaded."""
    with suppress(IndexError):
        while True:
            _resting[os.getpid()].pop().close()


@contextmanager
def _shared() -> Iterator[_Child]:
    resting = _resting[os.getpid()]
    try:
        while not (child := resting.pop()).ready:
            child.close()
    except IndexError:
        child = _Child()
    try:
        yield child
    except BaseException:
        child.close()
        raise
    resting.append(child)


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _serve(parent: psutil.Process) -> None:
    """The child's side. It ends when its parent does, or has had no work for it for a while."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # converters print as they please
    threading.Thread(target=_follow, args=(parent,), daemon=True).start()
    while True:
        idle = threading.Timer(_ENDS_AFTER, os._exit, [0])
        idle.daemon = True
        idle.start()
        if not cast(BufferedReader, sys.stdin.buffer).peek():
            os._exit(0)
        idle.cancel()
        _send(replies, _answer(lambda *state: _send(replies, ("progress", state))))


def _answer(progress: Progress) -> tuple[str, Any]:
    function, arguments = pickle.load(sys.stdin.buffer)
    try:
        with faults_contained():
            return "returned", function(*arguments, progress)
    except (ConversionError, OSError) as error:
        return "raised", error


def _follow(parent: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        while parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_PATIENCE)
    kill_tree(os.getpid())


if __name__ == "__main__":
    _serve(psutil.Process(int(sys.argv[1])))
