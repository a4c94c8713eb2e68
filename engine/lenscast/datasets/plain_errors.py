"""A full disk or a read-only folder, as the one kind of error that callers expect."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from lenscast.errors import LenscastError, explain


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        if message := explain(error):
            raise LenscastError(message) from error
        raise
