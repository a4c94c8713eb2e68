"""`index.sqlite`: a project's samples, labels and splits."""

import os
import shutil
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote

from lenscast.core import storage
from lenscast.core.errors import Skipped
from lenscast.core.file_tree import Tree
from lenscast.labels.records import SPLITS, Record
from lenscast.project.index import migrations
from lenscast.project.index.schema import BROWSING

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
    path TEXT NOT NULL,              -- from the source's root, with forward slashes; see `Places`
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
    floor REAL,                      -- and its darkest
    thumbnail BLOB,                  -- 8 x 8 greys, to tell a re-encoded picture from another one
    given TEXT,                      -- JSON: the source's label and annotation, if edits or renames have changed them
    outdated TEXT,                   -- the source's annotation, if it predates the picture's resizing or turning
    UNIQUE (source, path, part)
);
CREATE INDEX samples_by_label ON samples (excluded, label, split);
CREATE TABLE skipped (path TEXT PRIMARY KEY, source INTEGER NOT NULL REFERENCES sources, reason TEXT NOT NULL);
-- Classes that the user renamed, merged or (with NULL) removed; importing again applies them.
CREATE TABLE renames (old TEXT PRIMARY KEY, new TEXT);
-- Samples whose picture has gone from its path, until it is found again. The columns are those of `samples`.
CREATE TABLE parked (
    id INTEGER PRIMARY KEY, source INTEGER NOT NULL REFERENCES sources, path TEXT NOT NULL, part INTEGER NOT NULL,
    label TEXT, annotation TEXT, split TEXT, split_by TEXT NOT NULL, edited INTEGER NOT NULL, excluded INTEGER NOT NULL,
    given TEXT, outdated TEXT, width INTEGER NOT NULL DEFAULT 0, height INTEGER NOT NULL DEFAULT 0,
    digest BLOB, fingerprint BLOB, thumbnail BLOB,
    since INTEGER NOT NULL DEFAULT 0  -- the fact 'last checked', the highest id checked, when it was parked
);
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
"""
_COLUMNS = "source, path, part, label, split, width, height, excluded, id, annotation, digest, fingerprint"
_IN_PROJECT = "<project>/"


class Places:
    """Turns the paths that the index stores into absolute ones, and back.

    They start from their source's root. What was unpacked from a source that lies elsewhere starts from the project,
    so that either can be moved alone.
    """

    def __init__(self, project: Path, roots: dict[int, str]) -> None:
        self._project, self._media = str(project), f"{project / 'media'}{os.sep}"
        self._trees = {source: Tree(Path(root)) for source, root in roots.items()}

    def absolute(self, source: int, path: str) -> str:
        if path.startswith(_IN_PROJECT):
            return _absolute(self._project, path.removeprefix(_IN_PROJECT))
        return self._trees[source].peek(path)

    def stored(self, source: int, path: str) -> str:
        tree = self._trees[source]
        if path.startswith(self._media) and not tree.prefix.startswith(self._media):
            return _IN_PROJECT + Path(path).relative_to(self._project).as_posix()
        return tree.relative(path)


class Index:
    """Any thread may use it; each gets its own connection as `db`."""

    def __init__(self, path: Path, file: Path | None = None) -> None:
        self.path = path
        self._file = file or path  # see `read_migrated_copy`
        self._local = threading.local()

    @classmethod
    def create(cls, path: Path) -> None:
        with closing(cls(path)) as index:
            index.db.executescript(f"BEGIN; {_SCHEMA} {BROWSING} PRAGMA user_version = {migrations.VERSION}; COMMIT;")

    @property
    def writable(self) -> bool:
        places = self.path.parent, *filter(Path.exists, [self.path])
        return self._file == self.path and all(os.access(place, os.W_OK) for place in places)

    @property
    def db(self) -> sqlite3.Connection:
        if not hasattr(self._local, "db"):
            if self.writable:
                db = sqlite3.connect(self.path, timeout=30, isolation_level=None)
                db.execute("PRAGMA journal_mode = WAL")  # readers never wait for an import
                db.execute("PRAGMA synchronous = FULL")  # what is committed outlives a power cut
            else:
                db = sqlite3.connect(f"file:{quote(str(self._file))}?immutable=1", uri=True, isolation_level=None)
            self._local.db = db
        return self._local.db

    def needs_migration(self) -> bool:
        """Raises `NewerVersion` for the index of a later release."""
        found = migrations.version(self.db)
        storage.check_version(found + 1, migrations.VERSION + 1, self.path)
        return found < migrations.VERSION

    def read_migrated_copy(self) -> None:
        """An old index that cannot be written is read through a temporary copy, which is read-only too."""
        self._scratch = storage.Scratch()  # removed together with this object
        file = self._scratch.path / self.path.name
        self.close()
        shutil.copyfile(self.path, file)
        with closing(Index(file)) as copy, copy.transaction() as db:
            migrations.migrate(db)
        self._file = file

    @property
    def in_transaction(self) -> bool:
        """Whether this thread is in one."""
        return hasattr(self._local, "db") and self.db.in_transaction

    def close(self) -> None:
        """Close this thread's connection; the next use opens another."""
        if db := vars(self._local).pop("db", None):
            db.close()

    def __reduce__(self) -> tuple[type, tuple[Path, Path]]:
        return type(self), (self.path, self._file)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Everything written in the block is saved, or nothing is."""
        with self.db as db:
            db.execute("BEGIN IMMEDIATE")
            self.needs_migration()  # a later release may have migrated it since it was opened
            yield db

    def roots(self) -> dict[int, str]:
        """The absolute folder of each source."""
        roots = {}
        for source, root, beside in self.db.execute("SELECT id, root, beside FROM sources"):
            places = [_absolute(str(self.path.parent), path) for path in (root, beside) if path]
            roots[source] = next(filter(os.path.isdir, places), places[0])
        return roots

    def places(self) -> Places:
        return Places(self.path.parent, self.roots())

    def ids(self, split: str | None = None, label: str | None = None) -> list[int]:
        """The samples in use, in the order of their paths."""
        query = """SELECT id FROM samples WHERE NOT excluded AND (?1 IS NULL OR split = ?1)
                   AND (?2 IS NULL OR label = ?2) ORDER BY source, path, part"""
        return [row[0] for row in self.db.execute(query, (split, label))]

    def get(self, ids: Iterable[int]) -> list[Record]:
        """The records with these ids, in their order; an id that is gone is passed over."""
        places, query = self.places(), f"SELECT {_COLUMNS} FROM samples WHERE id = ?"
        return [self._record(row, places) for sample in ids for row in self.db.execute(query, (int(sample),))]

    def records(self, split: str | None = None) -> Iterator[Record]:
        """The samples in use, in the order of their paths."""
        places = self.places()
        query = f"""SELECT {_COLUMNS} FROM samples WHERE NOT excluded AND (?1 IS NULL OR split = ?1)
                    ORDER BY source, path, part"""
        return (self._record(row, places) for row in self.db.execute(query, (split,)))

    def count(self) -> int:
        return self.db.execute("SELECT count(*) FROM samples WHERE excluded = 0").fetchone()[0]

    def split_counts(self) -> dict[str, int]:
        counts = dict(self.db.execute("SELECT split, count(*) FROM samples WHERE excluded = 0 GROUP BY split"))
        return {split: counts[split] for split in SPLITS if split in counts}

    def skipped(self) -> list[Skipped]:
        return [Skipped(*row) for row in self.db.execute("SELECT path, reason FROM skipped ORDER BY path")]

    def _record(self, row: tuple, places: Places) -> Record:
        source, path, part, label, split, width, height, excluded, sample, annotation, digest, look = row
        record = Record(places.absolute(source, path), part, label, split, width=width, height=height, id=sample)
        record.excluded, record.digest, record.fingerprint = bool(excluded), digest, look
        if annotation:
            record.annotate(annotation)
            if mask := record.mask:
                mask.path = places.absolute(source, _IN_PROJECT * mask.painted + mask.path)
        return record


def _absolute(root: str, path: str) -> str:
    return os.path.normpath(os.path.join(root, path))  # noqa: PTH118 - a million Path objects would take seconds
