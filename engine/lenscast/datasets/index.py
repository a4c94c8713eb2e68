"""`index.sqlite`: a project's samples, labels and splits."""

import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote

from lenscast.datasets.browsing_schema import BROWSING
from lenscast.datasets.records import SPLITS, Record, Skipped

_SCHEMA = """
CREATE TABLE sources (
    id INTEGER PRIMARY KEY,
    root TEXT NOT NULL,              -- the folder that paths start from; relative when it is inside the project
    beside TEXT,                     -- the way to the root from the project, for when both are moved together
    origin TEXT NOT NULL UNIQUE,     -- the folder, zip or file that the user gave
    format TEXT NOT NULL,
    choices TEXT NOT NULL DEFAULT '{}',   -- JSON: the format, task and so on that the user chose for it
    classes TEXT NOT NULL DEFAULT '[]',   -- JSON: those that it gave
    warnings TEXT NOT NULL DEFAULT '[]',  -- JSON: from reading it
    partial INTEGER NOT NULL DEFAULT 0,   -- reading it has begun and not ended
    checked INTEGER NOT NULL DEFAULT 0    -- the deep checks have run to their end since it was read
);
CREATE TABLE samples (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- never used again, so that undo cannot reach another sample
    source INTEGER NOT NULL REFERENCES sources,
    path TEXT NOT NULL,              -- from the source's root, with forward slashes
    part INTEGER NOT NULL DEFAULT 0, -- the row, in a table
    label TEXT,
    annotation TEXT,                 -- JSON; see Record.annotation
    split TEXT,
    split_by TEXT NOT NULL DEFAULT 'auto',  -- auto, carved, source or user; see splits.py
    given_split TEXT,                       -- what the source said
    edited INTEGER NOT NULL DEFAULT 0,      -- the user changed its labels, so importing again leaves them
    excluded INTEGER NOT NULL DEFAULT 0,
    width INTEGER NOT NULL DEFAULT 0,
    height INTEGER NOT NULL DEFAULT 0,
    stamp TEXT,                      -- the file's size and time when it was last decoded; NULL until then
    digest BLOB,                     -- of the file's bytes
    fingerprint BLOB,                -- of its look, for near duplicates
    peak INTEGER,                    -- the brightest value of an image deeper than 8 bits
    UNIQUE (source, path, part)
);
CREATE INDEX samples_by_label ON samples (excluded, label, split);
CREATE TABLE skipped (path TEXT PRIMARY KEY, source INTEGER NOT NULL REFERENCES sources, reason TEXT NOT NULL);
-- Classes that the user renamed, merged or (with NULL) removed; importing again applies them.
CREATE TABLE renames (old TEXT PRIMARY KEY, new TEXT);
-- The edits of samples whose file has gone, until a file with that path or digest comes back.
CREATE TABLE parked (
    source INTEGER NOT NULL REFERENCES sources, path TEXT NOT NULL, part INTEGER NOT NULL, digest BLOB,
    label TEXT, annotation TEXT, split TEXT, split_by TEXT NOT NULL, edited INTEGER NOT NULL, excluded INTEGER NOT NULL,
    PRIMARY KEY (source, path, part)
);
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
"""
_COLUMNS = "source, path, part, label, split, width, height, excluded, id, annotation"


class Index:
    """Any thread may use it; each gets its own connection as `db`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._local = threading.local()

    @classmethod
    def create(cls, path: Path) -> None:
        with closing(cls(path)) as index:
            index.db.executescript(f"BEGIN; {_SCHEMA} {BROWSING} COMMIT;")

    @property
    def db(self) -> sqlite3.Connection:
        if not hasattr(self._local, "db"):
            if os.access(self.path.parent, os.W_OK):
                db = sqlite3.connect(self.path, timeout=30, isolation_level=None)
                db.execute("PRAGMA journal_mode = WAL")  # readers never wait for an import
                db.execute("PRAGMA synchronous = FULL")  # what is committed outlives a power cut
            else:
                db = sqlite3.connect(f"file:{quote(str(self.path))}?immutable=1", uri=True, isolation_level=None)
            self._local.db = db
        return self._local.db

    @property
    def in_transaction(self) -> bool:
        """Whether this thread is in one."""
        return hasattr(self._local, "db") and self.db.in_transaction

    def close(self) -> None:
        """Close this thread's connection; the next use opens another."""
        if db := vars(self._local).pop("db", None):
            db.close()

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return type(self), (self.path,)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Everything written in the block is saved, or nothing is."""
        with self.db as db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    def roots(self) -> dict[int, str]:
        """The absolute folder of each source."""
        roots = {}
        for source, root, beside in self.db.execute("SELECT id, root, beside FROM sources"):
            places = [_absolute(str(self.path.parent), path) for path in (root, beside) if path]
            roots[source] = next(filter(os.path.isdir, places), places[0])
        return roots

    def ids(self, split: str | None = None, label: str | None = None) -> list[int]:
        """The samples in use, in the order of their paths."""
        query = """SELECT id FROM samples WHERE NOT excluded AND (?1 IS NULL OR split = ?1)
                   AND (?2 IS NULL OR label = ?2) ORDER BY source, path, part"""
        return [row[0] for row in self.db.execute(query, (split, label))]

    def get(self, ids: Iterable[int]) -> list[Record]:
        """The records with these ids, in their order; an id that is gone is passed over."""
        roots, query = self.roots(), f"SELECT {_COLUMNS} FROM samples WHERE id = ?"
        return [self._record(row, roots) for sample in ids for row in self.db.execute(query, (int(sample),))]

    def records(self, split: str | None = None) -> Iterator[Record]:
        """The samples in use, in the order of their paths."""
        roots = self.roots()
        query = f"""SELECT {_COLUMNS} FROM samples WHERE NOT excluded AND (?1 IS NULL OR split = ?1)
                    ORDER BY source, path, part"""
        return (self._record(row, roots) for row in self.db.execute(query, (split,)))

    def count(self) -> int:
        return self.db.execute("SELECT count(*) FROM samples WHERE excluded = 0").fetchone()[0]

    def split_counts(self) -> dict[str, int]:
        counts = dict(self.db.execute("SELECT split, count(*) FROM samples WHERE excluded = 0 GROUP BY split"))
        return {split: counts[split] for split in SPLITS if split in counts}

    def skipped(self) -> list[Skipped]:
        return [Skipped(*row) for row in self.db.execute("SELECT path, reason FROM skipped ORDER BY path")]

    def _record(self, row: tuple, roots: dict[int, str]) -> Record:
        source, path, part, label, split, width, height, excluded, sample, annotation = row
        record = Record(_absolute(roots[source], path), part, label, split, width=width, height=height, id=sample)
        record.excluded = bool(excluded)
        if annotation:
            record.annotate(annotation)
            if mask := record.mask:
                mask.path = _absolute(str(self.path.parent) if mask.painted else roots[source], mask.path)
        return record


def _absolute(root: str, path: str) -> str:
    return os.path.normpath(os.path.join(root, path))  # noqa: PTH118 - a million Path objects would take seconds
