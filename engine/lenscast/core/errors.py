"""The exceptions for problems that the user can fix, and their messages."""

import difflib
import errno
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

BAD_REGEX = re.error, OverflowError, RecursionError, ValueError  # all that `re.compile` raises for a bad pattern


class LenscastError(Exception):
    """A problem that the user can fix. The message says what happened, to which file, and what to do."""


class Crashed(LenscastError):
    """A child process died. The cause may or may not be the user's input."""


class ConversionError(Exception):
    """A converter or a runtime refused the network, crashed, or ran out of time. It fails one export target."""


class Cancelled(LenscastError):
    """Raised by a progress callback to end the work that calls it."""

    def __init__(self, message: str = "Cancelled.") -> None:
        super().__init__(message)


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a "Did you mean" sentence for the closest known name, or '' if none is close."""
    spellings = {word.casefold(): word for word in known}
    near = difflib.get_close_matches(name.casefold(), spellings, n=1)
    return f" Did you mean '{spellings[near[0]]}'?" if near else ""


def explain(error: BaseException) -> str | None:
    """Return a message for an error that the user can fix, or None for a bug in the program."""
    if isinstance(error, LenscastError):
        return str(error)
    if isinstance(error, OSError):
        place = f" ({error.filename})" if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return f"The disk is full{place}. Free some space and try again; what was saved before is intact."
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
            return f"Lenscast may not read or write there{place}. Change its permissions or choose another folder."
        if error.filename:
            return f"{error.strerror}: {error.filename}"
    if isinstance(error, RuntimeError) and "determine home directory" in str(error):  # from Path.expanduser
        return "A path begins with ~ and a name that is no user's. If a file is named so, put ./ before it."
    if isinstance(error, sqlite3.DatabaseError):
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            return "The project's index could not be written; the disk may be full. Free some space and try again."
        if code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN):
            return "The project's folder is read-only. Change its permissions or copy the project elsewhere."
        if code == sqlite3.SQLITE_BUSY:
            return "Another program is writing to this project. Try again when it has finished."
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return "The project's index.sqlite is damaged. Restore it from a copy, or import into a new project."
    return None


@dataclass(frozen=True, slots=True)
class Skipped:
    """A file that was left out, and why."""

    path: str
    reason: str


@contextmanager
def explain_io_errors() -> Iterator[None]:
    """Raise a `LenscastError` in place of a disk or database error that the user can fix."""
    try:
        yield
    except (OSError, sqlite3.Error, RuntimeError) as error:
        if message := explain(error):
            raise LenscastError(message) from error
        raise
