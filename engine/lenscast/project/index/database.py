"""Connections to the index file, its transactions, and the base class of the groups of queries."""

import json
import shutil
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from lenscast.core import storage
from lenscast.core.filenames import natural_text
from lenscast.core.storage import is_writable
from lenscast.project.index import migrations
from lenscast.project.index.schema import SCHEMA

Ids = NDArray[np.int64]
Parameters = Sequence[Any] | Mapping[str, Any]


class Database:
    """An SQLite file that any thread may use. Each thread has its own connection."""

    def __init__(self, path: Path, file: Path | None = None) -> None:
        self.path = path
        self.file = file or path  # the file that is read; see `use_migrated_copy`
        self._local = threading.local()

    @classmethod
    def create(cls, path: Path) -> None:
        with closing(cls(path)) as new:
            new.db.executescript(f"BEGIN; {SCHEMA} PRAGMA user_version = {migrations.VERSION}; COMMIT;")

    @property
    def writable(self) -> bool:
        paths = self.path.parent, *filter(Path.exists, [self.path])
        return self.file == self.path and all(map(is_writable, paths))

    @property
    def db(self) -> sqlite3.Connection:
        """This thread's connection. Only this package may use it."""
        if not hasattr(self._local, "db"):
            if self.writable:
                db = sqlite3.connect(self.path, timeout=30, isolation_level=None)
                db.execute("PRAGMA journal_mode = WAL")  # readers never wait for an import
                db.execute("PRAGMA synchronous = FULL")  # a commit survives a power cut
            else:
                db = sqlite3.connect(f"file:{quote(str(self.file))}?immutable=1", uri=True, isolation_level=None)
            db.create_function("natural_text", 1, natural_text, deterministic=True)
            self._local.db = db
        return self._local.db

    def close(self) -> None:
        """Close this thread's connection. The next use opens another."""
        if db := vars(self._local).pop("db", None):
            db.close()

    @property
    def in_transaction(self) -> bool:
        """Whether this thread is in a transaction."""
        return hasattr(self._local, "db") and self.db.in_transaction

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Everything written in the block is saved, or nothing is."""
        with self.db as db:
            db.execute("BEGIN IMMEDIATE")
            self._check_version()  # a later release may have migrated the file since it was opened
            yield db

    def rollback(self) -> None:
        self.db.rollback()

    def needs_migration(self) -> bool | None:
        """None if the file cannot be read. Raises `NewerVersion` for the index of a later release."""
        try:
            return self._check_version() < migrations.VERSION
        except sqlite3.DatabaseError:
            return None

    def migrate(self) -> None:
        """Upgrade the schema, in the caller's transaction."""
        migrations.migrate(self.db)

    def use_migrated_copy(self, then: Callable[[Self], object]) -> None:
        """Read an old index that cannot be written through a temporary copy, which is read-only too.

        `then` may change the copy further.
        """
        self._scratch = storage.Scratch()  # removed together with this object
        file = self._scratch.path / self.path.name
        self.close()
        shutil.copyfile(self.path, file)
        with closing(type(self)(file)) as copy, copy.transaction():
            copy.migrate()
            then(copy)
        self.file = file

    def _check_version(self) -> int:
        version = migrations.version(self.db)
        storage.check_version(version + 1, migrations.VERSION + 1, self.path)
        return version

    def __reduce__(self) -> tuple[type, tuple[Path, Path]]:
        return type(self), (self.path, self.file)


class Repository:
    """The queries on one subject. Methods that write several times expect the caller to hold a transaction."""

    def __init__(self, database: Database) -> None:
        self._database = database

    @property
    def _db(self) -> sqlite3.Connection:
        return self._database.db

    def _rows(self, query: str, *parameters: object) -> list[Any]:
        return self._db.execute(query, parameters).fetchall()

    def _column(self, query: str, *parameters: object) -> list[Any]:
        return [row[0] for row in self._db.execute(query, parameters)]

    def _value(self, query: str, *parameters: object) -> Any:
        """The first column of the first row, or None if there is no row."""
        row = self._db.execute(query, parameters).fetchone()
        return row and row[0]

    def _exists(self, query: str, *parameters: object) -> bool:
        return bool(self._value(f"SELECT EXISTS ({query})", *parameters))

    def _integers(self, query: str, parameters: Parameters = ()) -> Ids:
        """The column `n` of a query. It is fetched as one string, so that a million rows make no million objects."""
        (text,) = self._db.execute(f"SELECT group_concat(n) FROM ({query})", parameters).fetchone()
        return np.fromstring(text or "", np.int64, sep=",")


def as_json(ids: Iterable[int]) -> str:
    """The parameter of `AMONG`. It is encoded in chunks, so that other threads can run in between."""
    array = np.asarray(ids if isinstance(ids, np.ndarray) else list(ids), np.int64)
    chunks = (json.dumps(array[start : start + 20_000].tolist())[1:-1] for start in range(0, len(array), 20_000))
    return f"[{','.join(chunks)}]"
