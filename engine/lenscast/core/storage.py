"""Writes that are whole or absent, temporary folders, and the format version that each stored thing carries."""

import json
import os
import re
import shutil
import stat
import sys
import tempfile
import time
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from lenscast.core.errors import LenscastError

T = TypeVar("T")

_RETRIES = 40 if sys.platform == "win32" else 0  # 50 ms apart
_USER = 0 if sys.platform == "win32" else os.geteuid()  # Windows gives each user a temporary folder, and files no uid
_CONTENTS = "unfinished"
_EXPIRING = re.compile(r"\d+-(?P<pid>\d{1,9})-")

KEPT_WHILE_RUNNING, KEPT_AFTERWARDS = 1000, 20
"""How many expiring folders are kept of processes that still run, and of those that have ended."""


class NewerVersion(LenscastError):
    """A file that a later release of Lenscast wrote."""


def _draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name[:100]}.{uuid.uuid4().hex[:8]}.part")


def patiently(action: Callable[..., T], *arguments: object) -> T:
    """Windows refuses to move what another process is reading, and to read what is being replaced."""
    for _ in range(_RETRIES):
        with suppress(PermissionError):
            return action(*arguments)
        time.sleep(0.05)
    return action(*arguments)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a draft to write; it replaces `path` only if the block ends well."""
    draft = _draft_of(path)
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        patiently(draft.replace, path)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = str(path)  # the user never sees the draft
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes) -> None:
    with atomic_file(path) as draft:
        draft.write_bytes(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


class Scratch:
    """A temporary folder at `path`, which is removed when this is closed, collected, or left as a context.

    Making one also removes those that killed processes left, which are known by a lock that nobody holds.
    """

    def __init__(self, beside: Path | None = None) -> None:
        """Hidden next to `beside`, or else among the system's temporary files."""
        from filelock import FileLock  # slow to load

        if beside:
            _sweep(beside.parent.glob(f".*.part/{_CONTENTS}"))
            holder = _draft_of(beside)
            holder.mkdir(parents=True)
        else:
            found = Path(tempfile.gettempdir()).glob(f"lenscast-*/{_CONTENTS}")
            _sweep(left for left in found if _is_own_folder(left.parent))
            holder = Path(tempfile.mkdtemp(prefix="lenscast-")).resolve()
        lock = FileLock(holder / "lock", thread_local=False)
        self.close = weakref.finalize(self, _remove, holder, lock.release, os.getpid())
        lock.acquire()
        self.path = holder / _CONTENTS
        self.path.mkdir()

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *error: object) -> None:
        self.close()


def _remove(holder: Path, unlock: Callable[[], None], owner: int) -> None:
    if os.getpid() == owner:  # and not a forked worker
        unlock()
        shutil.rmtree(holder, ignore_errors=True)


def _sweep(folders: Iterable[Path]) -> None:
    from filelock import FileLock

    for left in list(folders):
        with suppress(OSError):
            with FileLock(left.with_name("lock"), timeout=0):
                shutil.rmtree(left, ignore_errors=True)
            shutil.rmtree(left.parent)


def _is_own_folder(path: Path) -> bool:
    """Other users may write to the system's temporary folder too."""
    with suppress(OSError):
        status = path.lstat()
        return stat.S_ISDIR(status.st_mode) and status.st_uid == _USER
    return False


def expiring_folder(kind: str) -> Path:
    """A new temporary folder for results, which outlives this process. Making one removes the oldest of its kind."""
    import psutil

    root = Path(tempfile.gettempdir(), f"lenscast-{kind}-{_USER}")
    root.mkdir(0o700, exist_ok=True)
    if not _is_own_folder(root):
        raise LenscastError(f"{root} belongs to another user. Name a folder for the {kind}, or set TMPDIR.")
    newest_first = sorted(
        filter(None, (_EXPIRING.match(path.name) for path in root.iterdir())), key=lambda name: name[0], reverse=True
    )
    alive = {pid for pid in {name["pid"] for name in newest_first} if psutil.pid_exists(int(pid))}
    running = [name.string for name in newest_first if name["pid"] in alive]
    ended = [name.string for name in newest_first if name["pid"] not in alive]
    for name in running[KEPT_WHILE_RUNNING - 1 :] + ended[KEPT_AFTERWARDS:]:
        shutil.rmtree(root / name, ignore_errors=True)
    return Path(tempfile.mkdtemp(prefix=f"{time.time_ns()}-{os.getpid()}-", dir=root))


def draft_folder(path: Path) -> Scratch:
    """As a context, a hidden folder beside `path`. Unless the block moves it away, it is removed."""
    return Scratch(beside=path)


@contextmanager
def atomic_folder(path: Path, replace: bool = False) -> Iterator[Path]:
    """Yield a draft to fill; it becomes `path` if the block ends well. Only with `replace` may that hold files."""
    with draft_folder(path) as draft:
        yield draft
        if path.is_dir():
            patiently(path.rename, draft.with_name("replaced")) if replace else path.rmdir()
        patiently(draft.rename, path)


def move_to_unused(draft: Path, path: Path) -> Path:
    """Give a folder that holds files the first free name, even while other processes do the same."""
    while True:
        place = unused(path)
        try:
            return patiently(draft.rename, place)
        except OSError:
            if not place.exists():
                raise


def unused(path: Path) -> Path:
    """`path`, or the first of NAME-2, NAME-3, ... that does not exist."""
    candidate, number = path, 1
    while candidate.exists():
        number += 1
        candidate = path.with_name(f"{path.name}-{number}")
    return candidate


def read_json(path: Path, supported: int, parse: Callable[[Any], T], remedy: str) -> T:
    """A JSON file of Lenscast's own. `parse` raises `ValueError` if it has the wrong shape, as pydantic does."""
    try:
        stored = json.loads(patiently(path.read_bytes))
        check_version(stored.get("format_version"), supported, path)
        return parse(stored)
    except (ValueError, AttributeError, RecursionError) as error:
        raise LenscastError(f"{path} is damaged. {remedy}") from error


def check_version(found: object, supported: int, path: Path) -> None:
    if type(found) is not int or found < 1:
        raise LenscastError(f"{path} has no format version, so it was not written by Lenscast or is damaged.")
    if found > supported:
        raise NewerVersion(
            f"{path} was written by a newer Lenscast (format {found}; this one reads up to {supported}). "
            "Update Lenscast to open it. Nothing was changed."
        )
