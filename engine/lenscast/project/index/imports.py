"""What it takes to reverse an import: the samples as they were before it, and the sources that share a file."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from lenscast.project.index.database import Repository
from lenscast.project.index.schema import SOURCE_LABELS

_NOT_SAVED = "NOT EXISTS (SELECT 1 FROM import_rows WHERE import = {entry} AND sample = {row}.id)"
_SAVE = f"""INSERT INTO import_rows SELECT {{entry}}, id, source, path, {SOURCE_LABELS}, outdated, given_split, split,
            split_by FROM samples WHERE id = old.id AND {_NOT_SAVED.format(entry="{entry}", row="old")};"""
_WATCHED = "source", "label", "annotation", "given", "outdated", "given_split"
_TRIGGERS = {
    "import_changes": f"""BEFORE UPDATE OF {", ".join(_WATCHED)} ON samples WHEN old.id <= {{last}}
        AND ({" OR ".join(f"old.{column} IS NOT new.{column}" for column in _WATCHED)}) BEGIN {_SAVE} END""",
    "import_removes": f"BEFORE DELETE ON samples WHEN old.id <= {{last}} BEGIN {_SAVE} END",
    # A sample that was parked before the import counts as added, and is saved without a source. One that the import
    # itself parked has followed its file, which undoing cannot change back.
    "import_restores": f"""AFTER INSERT ON samples WHEN new.id <= {{last}} BEGIN
        INSERT INTO import_rows (import, sample) SELECT {{entry}}, new.id
        WHERE {_NOT_SAVED.format(entry="{entry}", row="new")};
        DELETE FROM import_rows WHERE import = {{entry}} AND sample = new.id AND source NOT NULL;
    END""",
}


class ImportEntry(NamedTuple):
    id: int
    last_sample: int  # the highest id before it
    state: dict[str, Any]  # see datasets/importing/history.py


class Claim(NamedTuple):
    sample: int
    source: int
    path: str
    own_path: str  # in the source that the sample belongs to


class Claims(Repository):
    """A file that several sources name is one sample. The sources that it does not belong to have a claim on it."""

    def add(self, sample: int, source: int, path: str, split: str | None) -> None:
        """For a source that names the file without labels."""
        self._db.execute("INSERT OR REPLACE INTO claims VALUES (?, ?, ?, NULL, ?)", (sample, source, path, split))

    def add_for_owner(self, sample: int) -> None:
        """Call it before the sample moves to another source."""
        query = f"SELECT id, source, path, {SOURCE_LABELS}, given_split FROM samples WHERE id = ?"
        self._db.execute(f"INSERT OR REPLACE INTO claims {query}", (sample,))

    def drop_of(self, source: int) -> None:
        self._db.execute("DELETE FROM claims WHERE source = ?", (source,))

    def on_samples_of(self, source: int) -> list[Claim]:
        """The strongest claim on a sample comes last: the latest one with labels."""
        query = """SELECT id, claims.source, claims.path, samples.path FROM claims JOIN samples ON id = sample
                   WHERE samples.source = ?1 AND claims.source != ?1
                   ORDER BY coalesce(json_extract(claims.given, '$[0]'), json_extract(claims.given, '$[1]')) NOT NULL,
                   claims.rowid"""
        return [Claim(*row) for row in self._rows(query, source)]

    def grant(self, claims: Iterable[Claim]) -> None:
        """Hand samples over. The new source's labels are in `given` only."""
        pairs = [claim[:2] for claim in claims]
        self._db.executemany(
            """UPDATE OR IGNORE samples SET (source, path, given, given_split, outdated) = (
                   SELECT source, path, coalesce(given, '[null,null]'), given_split, NULL FROM claims
                   WHERE sample = ?1 AND source = ?2
               ) WHERE id = ?1""",
            pairs,
        )
        self._db.executemany("DELETE FROM claims WHERE sample = ? AND source = ?", pairs)

    def forget_labels(self) -> None:
        self._db.execute("UPDATE claims SET given = NULL")


class Imports(Repository):
    def begin(self, state: dict[str, Any]) -> ImportEntry:
        last = self.last_sample()
        query = "INSERT INTO imports (last_sample, state) VALUES (?, ?) RETURNING id"
        return ImportEntry(self._column(query, last, json.dumps(state))[0], last, state)

    def last_sample(self) -> int:
        """The highest id that a sample has ever had."""
        return self._value("SELECT seq FROM sqlite_sequence WHERE name = 'samples'") or 0

    def all(self) -> list[ImportEntry]:
        """The latest comes last."""
        rows = self._rows("SELECT id, last_sample, state FROM imports ORDER BY id")
        return [ImportEntry(entry, last, json.loads(state)) for entry, last, state in rows]

    def save(self, entry: ImportEntry) -> None:
        self._db.execute("UPDATE imports SET state = ? WHERE id = ?", (json.dumps(entry.state), entry.id))

    def drop(self, entry: ImportEntry) -> None:
        self._db.execute("DELETE FROM import_rows WHERE import = ?", (entry.id,))
        self._db.execute("DELETE FROM imports WHERE id = ?", (entry.id,))

    @contextmanager
    def saving_changes(self, entry: ImportEntry) -> Iterator[None]:
        """Save each older sample before this thread changes it. What the user edits meanwhile is not seen."""
        triggers = _TRIGGERS if entry.last_sample else {}
        try:
            for name, trigger in triggers.items():
                self._db.execute(f"CREATE TEMP TRIGGER {name} {trigger.format(entry=entry.id, last=entry.last_sample)}")
            yield
        finally:
            self._database.close()  # temporary triggers end with their connection

    def changed_samples(self, entry: ImportEntry) -> bool:
        """Whether the import added, dropped or relabelled any. Rows that equal their samples are not kept."""
        labels = "(json_extract({0}, '$[0]'), json_extract({0}, '$[1]'))"
        self._db.execute(
            f"""DELETE FROM import_rows AS was WHERE import = ? AND EXISTS (
                    SELECT 1 FROM samples WHERE id = was.sample AND source = was.source
                    AND given_split IS was.given_split AND outdated IS was.outdated
                    AND {labels.format(SOURCE_LABELS)} IS {labels.format("was.given")})""",
            (entry.id,),
        )
        query = "SELECT 1 FROM import_rows WHERE import = ? UNION ALL SELECT 1 FROM samples WHERE id > ?"
        return self._exists(query, entry.id, entry.last_sample)

    def added(self, entry: ImportEntry, last_sample: int, source: int) -> list[int]:
        """The samples of a source that the import added. `last_sample` is the highest id after it."""
        query = """SELECT id FROM samples WHERE source = ? AND (id > ? AND id <= ?
                   OR id IN (SELECT sample FROM import_rows WHERE import = ? AND source IS NULL))"""
        return self._column(query, source, entry.last_sample, last_sample, entry.id)

    def dropped(self, entry: ImportEntry) -> list[tuple[int, int, str, bytes]]:
        """The id, source, stored path and digest of each sample that the import parked."""
        query = """SELECT id, parked.source, parked.path, digest FROM import_rows JOIN parked ON id = sample
                   WHERE import = ? AND parked.source IN (SELECT id FROM sources) AND digest NOT NULL"""
        return self._rows(query, entry.id)

    def restore_changed(self, entry: ImportEntry) -> None:
        """Give the samples their earlier sources and splits, and in `given` those sources' labels."""
        self._db.execute(
            """UPDATE OR IGNORE samples SET
                   path = iif(samples.source = was.source, samples.path, was.path), source = was.source,
                   given = coalesce(was.given, '[null,null]'), outdated = was.outdated, given_split = was.given_split,
                   split = iif(samples.split_by = 'user' OR was.split_by = 'user', samples.split, was.split),
                   split_by = iif(samples.split_by = 'user' OR was.split_by = 'user', samples.split_by, was.split_by)
               FROM import_rows AS was WHERE import = ? AND sample = id AND was.source NOT NULL""",
            (entry.id,),
        )

    def drop_proposals(self, source: int, model: str) -> None:
        """Drop the pending proposals that a file of predictions made, under the name `model`."""
        self._db.execute(
            """DELETE FROM proposals WHERE status = 'pending' AND model = ?2 AND sample IN (
                   SELECT id FROM samples WHERE source = ?1 UNION SELECT sample FROM claims WHERE source = ?1)""",
            (source, model),
        )

    def forget_source(self, source: int) -> None:
        self._db.execute("DELETE FROM import_rows WHERE source = ?", (source,))

    def forget_labels(self) -> None:
        self._db.execute("UPDATE import_rows SET given = NULL, outdated = NULL")
