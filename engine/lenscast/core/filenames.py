"""Splits, sorts and sanitises file names.

Paths here are strings with forward slashes, which is much faster than `Path`.
"""

import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path

_SYSTEM_FILES = frozenset({"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"})

_NUMBER = re.compile("[0-9]{1,30}")
_UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*%]|^[. ~]|[. ]$|^(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)).', re.I)


def is_system_file(name: str) -> bool:
    """Whether a file was left by an operating system, an editor or an archiver."""
    return name.startswith((".", "~$")) or name.lower() in _SYSTEM_FILES


def user_path(path: str | os.PathLike[str]) -> Path:
    """Return the absolute path that a user means. As in a shell, a `~name` that is no user's is an ordinary name."""
    return Path(os.path.expanduser(path)).resolve()  # noqa: PTH111 - Path.expanduser raises for such a name


def common_prefix_length(one: Sequence[str], other: Sequence[str]) -> int:
    """Count the leading parts that two paths share."""
    return sum(1 for _ in itertools.takewhile(bool, map(str.__eq__, one, other)))


def safe_name(name: str) -> str:
    """Return a name that is valid and not hidden on every file system. Unsafe characters are percent-encoded."""
    return _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", name)


def natural_text(name: str) -> str:
    """Return a text that sorts 2 before 10, in any letter case."""
    return _NUMBER.sub(lambda found: f"\x01{found[0]:0>30}", name.casefold())  # a number goes before any character


def natural_key(name: str) -> tuple[str, str]:
    return natural_text(name), name


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def suffix_of(path: str) -> str:
    """Return the suffix in lower case, with its dot."""
    _, dot, suffix = name_of(path).rpartition(".")
    return f".{suffix.lower()}" if dot else ""


def stem_of(path: str) -> str:
    name = name_of(path)
    return name.rpartition(".")[0] or name
