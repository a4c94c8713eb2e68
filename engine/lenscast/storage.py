"""Writes that are whole or absent, and the format version that each stored thing carries."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lenscast.errors import LenscastError


def _draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name[:100]}.{uuid.uuid4().hex[:8]}.part")


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a draft to write; it replaces `path` only if the block ends well."""
    draft = _draft_of(path)
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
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
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a hidden folder to fill; it becomes `path`, which must be absent or empty, if the block ends well."""
    draft = _draft_of(path)
    draft.mkdir(parents=True)
    try:
        yield draft
        if path.is_dir():
            path.rmdir()
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def unused(path: Path) -> Path:
    """`path`, or the first of NAME-2, NAME-3, ... that does not exist."""
    candidate, number = path, 1
    while candidate.exists():
        number += 1
        candidate = path.with_name(f"{path.name}-{number}")
    return candidate


def check_version(found: object, supported: int, path: Path) -> None:
    if not isinstance(found, int):
        raise LenscastError(f"{path} has no format version, so it was not written by Lenscast or is damaged.")
    if found > supported:
        raise LenscastError(
            f"{path} was written by a newer Lenscast (format {found}; this one reads up to {supported}). "
            "Update Lenscast to open it. Nothing was changed."
        )
