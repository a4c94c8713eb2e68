"""Calls a function in a child process, so that a crash or a hang in a converter or a runtime fails only one target."""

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

from lenscast.core.errors import Cancelled, ConversionError
from lenscast.core.processes import kill_tree, module_command
from lenscast.core.progress import Progress
from lenscast.core.storage import Scratch

T = TypeVar("T")

Isolation = Literal["alone", "shared", "here"]
"""A new child for each call; a child that stays for the next call, since loading torch takes seconds; or no child."""

_NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}
_POLL_SECONDS = 0.2  # seconds between two chances to cancel
_REUSED_WITHIN, _EXITS_AFTER = 50, 60  # idle seconds; the gap keeps a call from meeting a child that is ending


def first_line(error: BaseException) -> str:
    text = str(error).partition("[Caused by the value")[0].strip()  # torch goes on to print a part of its graph
    return text.partition("\n")[0][:400] or type(error).__name__


@contextmanager
def as_conversion_error() -> Iterator[None]:
    """Turns any error of a converter or runtime into a `ConversionError`, except a full disk and cancelling."""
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
class IsolatedCaller:
    limit: float  # seconds without progress, after which a child is ended
    progress: Progress
    place: Isolation = "alone"

    def call(self, message: str, function: Callable[..., T], *arguments: Any) -> T:
        """Calls `function(*arguments, progress)`, and raises `ConversionError` however that fails."""
        if self.place == "here":
            self.progress(message, 0, 0)
            with as_conversion_error():
                return function(*arguments, self.progress)
        with _shared() if self.place == "shared" else closing(_ChildProcess()) as child:
            kind, value = child.request((function, arguments), lambda messages: self._await(messages, message))
        if kind == "raised":
            raise value
        return value

    def _await(self, messages: queue.SimpleQueue[tuple[str, Any]], message: str) -> tuple[str, Any]:
        latest, received = (message, 0, 0), time.perf_counter()
        while time.perf_counter() - received < self.limit:
            self.progress(*latest)
            with suppress(queue.Empty):
                kind, value = messages.get(timeout=_POLL_SECONDS)
                if kind != "progress":
                    return kind, value
                latest, received = value, time.perf_counter()
        raise ConversionError(f"It was stopped after {self.limit:g} s without progress; cast.time_limit allows more.")


class _ChildProcess:
    def __init__(self) -> None:
        self._scratch = Scratch()  # for its temporary files, since a killed child tidies nothing
        environment = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self._scratch.path))
        command = module_command(__name__, os.getpid())  # on Windows, a launcher stands between the two
        self._log, self._last_used = tempfile.TemporaryFile(), time.time()  # noqa: SIM115
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
        self._process: Any = subprocess.Popen(command, **pipes, env=os.environ | _NO_TELEMETRY | environment)

    @property
    def reusable(self) -> bool:
        return self._process.poll() is None and time.time() - self._last_used < _REUSED_WITHIN

    def request(self, call: object, wait: Callable[[Any], tuple[str, Any]]) -> tuple[str, Any]:
        messages: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        exchange = threading.Thread(target=self._exchange, args=(call, messages), daemon=True)
        exchange.start()
        try:
            kind, value = wait(messages)
        except BaseException:
            kill_tree(self._process.pid)
            raise
        finally:
            exchange.join()
        if kind == "died":
            kill_tree(self._process.pid)
            self._log.seek(0)
            last_line = self._log.read().decode(errors="replace").strip().rpartition("\n")[2][:300]
            raise ConversionError(f"Its process crashed, with exit status {self._process.wait()}. {last_line}".strip())
        self._last_used = time.time()
        return kind, value

    def close(self) -> None:
        with suppress(OSError), self._scratch, self._log, self._process:
            if self._process.poll() is None:
                kill_tree(self._process.pid)

    def _exchange(self, call: object, messages: queue.SimpleQueue[tuple[str, Any]]) -> None:
        reply = "died", None
        try:
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                _send(self._process.stdin, call)
                while (received := pickle.load(self._process.stdout))[0] == "progress":
                    messages.put(received)
                reply = received
        finally:
            messages.put(reply)


_idle_children: dict[int, list[_ChildProcess]] = defaultdict(
    list
)  # by parent, so that a fork leaves its parent's alone


@atexit.register
def stop_idle_children() -> None:
    """Stops the shared children, so that the next one imports the user's code again."""
    with suppress(IndexError):
        while True:
            _idle_children[os.getpid()].pop().close()


@contextmanager
def _shared() -> Iterator[_ChildProcess]:
    idle_children = _idle_children[os.getpid()]
    try:
        while not (child := idle_children.pop()).reusable:
            child.close()
    except IndexError:
        child = _ChildProcess()
    try:
        yield child
    except BaseException:
        child.close()
        raise
    idle_children.append(child)


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _serve(parent: psutil.Process) -> None:
    """The child's side. It ends when its parent does, or has had no work for it for a while."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # converters print as they please
    threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()
    while True:
        idle = threading.Timer(_EXITS_AFTER, os._exit, [0])
        idle.daemon = True
        idle.start()
        if not cast(BufferedReader, sys.stdin.buffer).peek():
            os._exit(0)
        idle.cancel()
        _send(replies, _handle_request(lambda *state: _send(replies, ("progress", state))))


def _handle_request(progress: Progress) -> tuple[str, Any]:
    function, arguments = pickle.load(sys.stdin.buffer)
    try:
        with as_conversion_error():
            return "returned", function(*arguments, progress)
    except (ConversionError, OSError) as error:
        return "raised", error


def _exit_with_parent(parent: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        while parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_POLL_SECONDS)
    kill_tree(os.getpid())


if __name__ == "__main__":
    _serve(psutil.Process(int(sys.argv[1])))
