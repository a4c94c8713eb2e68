"""Durations, file sizes, titles and command lines, formatted for display."""

import math
import os
import shlex
import subprocess


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60:02} min"
    return f"{minutes} min {rest:02} s" if minutes else f"{rest} s"


def file_size(size: int) -> str:
    power = min(int(math.log10(max(size, 1))) // 3, 3)
    return f"{size / 1000**power:.{power > 1:d}f} {('bytes', 'kB', 'MB', 'GB')[power]}"


def command_line(arguments: list[str]) -> str:
    """Quoted for this system's shell."""
    return subprocess.list2cmdline(arguments) if os.name == "nt" else shlex.join(arguments)
