"""For processes of our own. A program that imports Lenscast keeps its own settings."""

import gc
import io
import os
import sys
from typing import Any, TextIO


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
