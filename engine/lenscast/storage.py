"""Writes that are whole or absent, and the format version that each stored thing carries."""

import json
import os
import shutil
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from lenscast.errors import LenscastError

T = TypeVar("T")

_RETRIES = 40 if sys.platform == "win32" else 0  # 50 ms apart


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


@contextmanager
def draft_folder(path: Path) -> Iterator[Path]:
    """Yield a hidden folder beside `path`. Unless the block moves it away, it is removed.

    So are the drafts that killed processes left there, which are known by a lock that nobody holds.
    """
    from filelock import FileLock  # slow to load, and a device that only runs bundles does without it

    for left in list(path.parent.glob(".*.part/unfinished")):
        with suppress(OSError):
            with FileLock(left.with_name("lock"), timeout=0):
                shutil.rmtree(left)
            shutil.rmtree(left.parent)
    holder = _draft_of(path)
    holder.mkdir(parents=True)
    try:
        with FileLock(holder / "lock"):
            (holder / "unfinished").mkdir()
            yield holder / "unfinished"
    finally:
        shutil.rmtree(holder, ignore_errors=True)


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
