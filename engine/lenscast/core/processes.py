"""How Lenscast's own child processes are started and ended, on every system and in the desktop app."""

import gc
import io
import os
import subprocess
import sys
from contextlib import suppress
from typing import Any, BinaryIO, TextIO

import psutil

FROZEN: bool = getattr(sys, "frozen", False)  # this is the desktop app, and `sys.executable` is no Python


def collect_seldom() -> None:
    """Torch brings a million lasting objects, and sweeping them while it loads takes seconds."""
    gc.set_threshold(100_000)


def open_standard_streams() -> None:
    """A closed one gets the null device. Otherwise the next file opened would take its number, and its messages."""
    while (number := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(number, True)
    os.close(number)
    sys.stdout = sys.stdout or _text(io.FileIO(1, "w", closefd=False), None)
    sys.stderr = sys.stderr or _text(io.FileIO(2, "w", closefd=False), None)


def outlive_reader(stream: TextIO) -> TextIO:
    """The same standard stream, but what cannot be written, as to a broken pipe or a closed terminal, is dropped."""
    if stream not in (sys.__stdout__, sys.__stderr__) or (sys.platform == "win32" and stream.isatty()):
        return stream  # the caller has replaced it, or it is a console of Windows, which takes no plain bytes
    stream.flush()
    return _text(_Lossy(stream.fileno(), "w", closefd=False), stream.encoding)


class _Lossy(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def _text(file: io.FileIO, encoding: str | None) -> TextIO:
    return io.TextIOWrapper(io.BufferedWriter(file), encoding or "utf-8", "backslashreplace", line_buffering=True)


def module_command(module: str, *arguments: object) -> list[str]:
    """`python -m MODULE ARGUMENTS`. The desktop app answers to this form and to no other, such as `-c`."""
    options = ["-P"]  # a numpy.py in the current folder is not to be imported
    if sys.platform == "win32":
        options += ["-X", "utf8"]  # which is how a child's output is read
    return [sys.executable, *([] if FROZEN else options), "-m", module, *map(str, arguments)]


def start_detached(command: list[str], log: BinaryIO) -> "subprocess.Popen[bytes]":
    """The process outlives the window or the terminal that started it."""
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    return subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True, creationflags=flags
    )


def give_way(pid: int) -> None:
    """Let the window have the processor first. It costs the process nothing while the window is idle."""
    with suppress(psutil.Error):
        if sys.platform == "win32":
            psutil.Process(pid).nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
        else:
            psutil.Process(pid).nice(5)


def kill_tree(pid: int) -> None:
    """The process goes last, so that it may be the caller."""
    with suppress(psutil.NoSuchProcess):
        top = psutil.Process(pid)
        for process in (*top.children(recursive=True), top):
            with suppress(psutil.NoSuchProcess):
                process.kill()
