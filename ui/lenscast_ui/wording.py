"""Numbers as people read them."""

import math
import os
import shlex
import subprocess


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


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


def metric_name(name: str) -> str:
    return "RMSE" if name == "rmse" else name.replace("_", " ")


def metric_value(name: str, value: float) -> str:
    """RMSE is in the target's own unit; the other metrics are fractions."""
    return figure(value) if name == "rmse" else f"{value:.1%}"


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
