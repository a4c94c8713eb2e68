"""Starts, configures and kills Lenscast's own processes, on every platform and in the frozen desktop app."""

import gc
import io
import os
import subprocess
import sys
from contextlib import suppress
from typing import Any, BinaryIO, TextIO

import psutil

FROZEN: bool = getattr(sys, "frozen", False)  # this is the desktop app, and `sys.executable` is no Python


def raise_gc_threshold() -> None:
    """Raise the GC threshold. Torch creates a million long-lived objects, and scanning them takes seconds."""
    gc.set_threshold(100_000)


def open_standard_streams() -> None:
    """Open the null device on closed standard streams, so that no other file takes their descriptors."""
    while (number := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(number, True)
    os.close(number)
    sys.stdout = sys.stdout or _text_stream(io.FileIO(1, "w", closefd=False), None)
    sys.stderr = sys.stderr or _text_stream(io.FileIO(2, "w", closefd=False), None)


def ignore_write_errors(stream: TextIO) -> TextIO:
    """Wrap a standard stream so that it ignores write errors, such as a broken pipe or a closed terminal."""
    if stream not in (sys.__stdout__, sys.__stderr__) or (sys.platform == "win32" and stream.isatty()):
        return stream  # the caller has replaced it, or it is a console of Windows, which takes no plain bytes
    stream.flush()
    return _text_stream(_ErrorIgnoringFile(stream.fileno(), "w", closefd=False), stream.encoding)


class _ErrorIgnoringFile(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def _text_stream(file: io.FileIO, encoding: str | None) -> TextIO:
    return io.TextIOWrapper(io.BufferedWriter(file), encoding or "utf-8", "backslashreplace", line_buffering=True)


def module_command(module: str, *arguments: object) -> list[str]:
    """Return the command `python -m MODULE ARGUMENTS`. The desktop app supports no other form, such as `-c`."""
    options = ["-P"]  # a numpy.py in the current folder is not to be imported
    if sys.platform == "win32":
        options += ["-X", "utf8"]  # which is how a child's output is read
    return [sys.executable, *([] if FROZEN else options), "-m", module, *map(str, arguments)]


def start_detached(command: list[str], log: BinaryIO) -> "subprocess.Popen[bytes]":
    """Start a process that outlives the window or the terminal that started it."""
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    return subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True, creationflags=flags
    )


def lower_priority(pid: int) -> None:
    """Lower a process's priority, so that the window stays responsive."""
    with suppress(psutil.Error):
        if sys.platform == "win32":
            psutil.Process(pid).nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
        else:
            psutil.Process(pid).nice(5)


def kill_tree(pid: int) -> None:
    """Kill a process and its descendants. The root is killed last, so it may be the caller."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in (*root.children(recursive=True), root):
            with suppress(psutil.NoSuchProcess):
                process.kill()
