"""How Lenscast's own child processes are started and ended, on every system and in the desktop app."""

import subprocess
import sys
from contextlib import suppress
from typing import BinaryIO

import psutil

FROZEN: bool = getattr(sys, "frozen", False)  # this is the desktop app, and `sys.executable` is no Python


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
