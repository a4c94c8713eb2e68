"""Atomic writes, temporary folders, and the format versions of stored files."""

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
_USER = getattr(os, "geteuid", lambda: 0)()  # Windows gives each user a temporary folder, and files no uid
_CONTENTS = "unfinished"
_EXPIRING = re.compile(r"\d+-(?P<pid>\d{1,9})-")

KEPT_WHILE_RUNNING, KEPT_AFTERWARDS = 1000, 20
"""How many expiring folders are kept of processes that still run, and of those that have ended."""


class NewerVersion(LenscastError):
    """A file that a later release of Lenscast wrote."""


def _staging_path(path: Path) -> Path:
    return path.with_name(f".{path.name[:100]}.{uuid.uuid4().hex[:8]}.part")


def retry_if_locked(action: Callable[..., T], *arguments: object) -> T:
    """Retry on Windows, which refuses to move a file that is being read, or to read one that is being replaced."""
    for _ in range(_RETRIES):
        with suppress(PermissionError):
            return action(*arguments)
        time.sleep(0.05)
    return action(*arguments)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write. It replaces `path` only if the block succeeds."""
    staged = _staging_path(path)
    try:
        yield staged
        with staged.open("rb+") as file:
            os.fsync(file.fileno())
        retry_if_locked(staged.replace, path)
    except OSError as error:
        if error.filename in (None, str(staged)):
            error.filename = str(path)  # the user never sees the temporary name
        raise
    finally:
        staged.unlink(missing_ok=True)


def is_writable(path: Path) -> bool:
    """Whether a file can be changed, or a folder take new files."""
    if sys.platform != "win32":
        return os.access(path, os.W_OK)
    try:  # there, os.access reads no permissions
        if path.is_dir():
            os.close(os.open(_staging_path(path / "trial"), os.O_CREAT | os.O_EXCL | os.O_TEMPORARY))
        else:
            os.close(os.open(path, os.O_WRONLY))
    except PermissionError:
        return False
    return True


def write_bytes(path: Path, data: bytes) -> None:
    with atomic_file(path) as staged:
        staged.write_bytes(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


class Scratch:
    """A temporary folder at `path`. It is removed on `close`, on garbage collection, or on leaving the context.

    Creating one also removes the folders of killed processes, which are recognised by a lock that nobody holds.
    """

    def __init__(self, beside: Path | None = None) -> None:
        """Create the folder hidden next to `beside`, or else in the system's temporary folder."""
        from filelock import FileLock  # slow to load

        if beside:
            _remove_abandoned(beside.parent.glob(f".*.part/{_CONTENTS}"))
            container = _staging_path(beside)
            container.mkdir(parents=True)
        else:
            found = Path(tempfile.gettempdir()).glob(f"lenscast-*/{_CONTENTS}")
            _remove_abandoned(folder for folder in found if _is_own_folder(folder.parent))
            container = Path(tempfile.mkdtemp(prefix="lenscast-")).resolve()
        lock = FileLock(container / "lock", thread_local=False)
        self.close = weakref.finalize(self, _remove, container, lock.release, os.getpid())
        lock.acquire()
        self.path = container / _CONTENTS
        self.path.mkdir()

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *error: object) -> None:
        self.close()


def _remove(container: Path, unlock: Callable[[], None], owner: int) -> None:
    if os.getpid() == owner:  # and not a forked worker
        unlock()
        shutil.rmtree(container, ignore_errors=True)


def _remove_abandoned(folders: Iterable[Path]) -> None:
    from filelock import FileLock

    for folder in list(folders):
        with suppress(OSError):
            with FileLock(folder.with_name("lock"), timeout=0):
                shutil.rmtree(folder, ignore_errors=True)
            shutil.rmtree(folder.parent)


def _is_own_folder(path: Path) -> bool:
    """Other users may write to the system's temporary folder too."""
    with suppress(OSError):
        status = path.lstat()
        return stat.S_ISDIR(status.st_mode) and status.st_uid == _USER
    return False


def expiring_folder(kind: str) -> Path:
    """Create a temporary folder for results that outlives this process, and remove the oldest ones of its kind."""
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


def staging_folder(path: Path) -> Scratch:
    """As a context, a hidden folder beside `path`. Unless the block moves it away, it is removed."""
    return Scratch(beside=path)


@contextmanager
def atomic_folder(path: Path, replace: bool = False) -> Iterator[Path]:
    """Yield a temporary folder that becomes `path` if the block succeeds. Only `replace` overwrites files there."""
    with staging_folder(path) as staged:
        yield staged
        if path.is_dir():
            retry_if_locked(path.rename, staged.with_name("replaced")) if replace else path.rmdir()
        retry_if_locked(staged.rename, path)


def move_to_unused(staged: Path, path: Path) -> Path:
    """Rename a non-empty folder to the first free variant of `path`. It is safe against concurrent processes."""
    while True:
        destination = unused_path(path)
        try:
            return retry_if_locked(staged.rename, destination)
        except OSError:
            if not destination.exists():
                raise


def unused_path(path: Path) -> Path:
    """Return `path`, or the first of NAME-2, NAME-3, ... that does not exist."""
    candidate, number = path, 1
    while candidate.exists():
        number += 1
        candidate = path.with_name(f"{path.name}-{number}")
    return candidate


def read_json(path: Path, supported: int, parse: Callable[[Any], T], remedy: str) -> T:
    """Read one of Lenscast's versioned JSON files. `parse` must raise `ValueError` for invalid content."""
    try:
        stored = json.loads(retry_if_locked(path.read_bytes))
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
