"""The undo journal. An edit stores the state that undoing it, or redoing it once it is undone, brings back."""

import json
import sqlite3
from collections.abc import Iterable
from typing import Any, NamedTuple

from lenscast.project.index.database import Database, Repository, as_json
from lenscast.project.index.proposals import COLUMNS
from lenscast.project.index.schema import LABELLED, MOVABLE, SOURCE_LABELS

LABEL_BIT, SPLIT_BIT, EXCLUSION_BIT, PROPOSALS_BIT = 1, 2, 4, 8  # of `edit_rows.changed`
_COLUMNS = {
    LABEL_BIT: ("label", "annotation", "edited"),
    SPLIT_BIT: ("split", "split_by"),
    EXCLUSION_BIT: ("excluded",),
}
_STATE = [column for columns in _COLUMNS.values() for column in columns]
_AMONG = "id IN (SELECT value FROM json_each(:ids))"
_PROPOSALS = f"""(SELECT json_group_array(json_array({", ".join(COLUMNS)}))
                  FROM (SELECT * FROM proposals WHERE proposals.sample = edit_rows.sample ORDER BY id))"""


class JournalEntry(NamedTuple):
    id: int
    title: str
    project_state: dict[str, Any]  # classes, renames and split settings


class SampleEditor(Repository):
    """Changes samples as part of one edit, and first saves their state in the journal."""

    def __init__(self, database: Database, edit: int) -> None:
        super().__init__(database)
        self.edit = edit

    def set_label(self, ids: Iterable[int], label: str | None) -> None:
        among = as_json(ids)
        self._save_proposals(_AMONG, ids=among)
        self._update_where(_AMONG, "edited = edited OR label IS NOT :label, label = :label", ids=among, label=label)

    def rename_label(self, old: str, new: str) -> None:
        self._save_proposals("label = :old", old=old)
        self._update_where("excluded IN (0, 1) AND label = :old", "label = :new", old=old, new=new)

    def set_annotation(self, sample: int, annotation: str | None, edited: bool) -> None:
        self._save_proposals("id = :id", id=sample)
        assignments = "annotation = :annotation, edited = edited OR :edited"
        self._update_where("id = :id", assignments, id=sample, annotation=annotation, edited=edited)

    def save_proposals(self, ids: Iterable[int]) -> None:
        """Let undo bring back these samples' proposals. Call it before changing them."""
        self._save_proposals(_AMONG, ids=as_json(ids))

    def keep_proposals(self) -> None:
        """Bring back the proposals that this edit's changes of labels have dropped."""
        _restore_proposals(self._db, f"edit = {self.edit} AND proposals NOT NULL")

    def relabelled(self, sample: int) -> bool:
        """Whether this edit has changed the sample's labels."""
        query = """SELECT 1 FROM edit_rows AS was JOIN samples ON id = sample WHERE edit = ? AND sample = ?
                   AND (was.label, was.annotation) IS NOT (samples.label, samples.annotation)"""
        return self._exists(query, self.edit, sample)

    def set_excluded(self, ids: Iterable[int], excluded: bool) -> None:
        self._update(ids, "excluded = :excluded", excluded=excluded)

    def set_split(self, ids: Iterable[int], split: str) -> None:
        """Store a result of the automatic split."""
        self._update(ids, "split = :split", split=split)

    def pin_to_split(self, ids: Iterable[int], split: str) -> None:
        """Store the user's choice, for those samples that are labelled."""
        assignments = f"split = iif({LABELLED}, :split, split), split_by = iif({LABELLED}, 'user', split_by)"
        self._update(ids, assignments, split=split)

    def clear_splits(self, ids: Iterable[int]) -> None:
        self._update(ids, "split = NULL, split_by = 'auto'")

    def clear_all_splits(self, including_fixed: bool) -> None:
        """Clear the automatic splits, and optionally those that a source or the user chose."""
        if including_fixed:
            self._update_where("1", "split = NULL, split_by = 'auto'")
        else:
            self._update_where(MOVABLE, "split = NULL")

    def override_source_splits(self, ids: Iterable[int] | None = None) -> None:
        """Keep the next import from restoring the source's splits of these samples, or of all."""
        if ids is None:
            self._update_where("given_split IS NOT NULL AND split IS NOT NULL", "split_by = 'user'")
        else:
            self._update(ids, "split_by = iif(given_split IS NULL, 'auto', 'user')")

    def match_splits_to_labels(self, ids: Iterable[int]) -> None:
        """An unlabelled sample leaves its split, and a labelled one returns to its source's."""
        split = f"iif({LABELLED}, iif(split_by = 'source', given_split, split), NULL)"
        self._update(ids, f"split = {split}, split_by = iif({LABELLED} OR split_by != 'user', split_by, 'auto')")

    def finish(self) -> bool:
        """Record what changed in each sample, and return whether any did."""
        differs = " + ".join(
            f"{bit} * (({_qualified('samples', columns)}) IS NOT ({_qualified('edit_rows', columns)}))"
            for bit, columns in _COLUMNS.items()
        )
        differs += f" + iif(proposals IS NULL, 0, {PROPOSALS_BIT} * (proposals != {_PROPOSALS}))"
        for statement in (
            f"UPDATE edit_rows SET changed = {differs} FROM samples WHERE edit = ? AND id = sample",
            "DELETE FROM edit_rows WHERE edit = ? AND NOT changed",
            f"""UPDATE samples SET given = json_array(was.label, was.annotation) FROM edit_rows AS was
                WHERE edit = ? AND id = sample AND changed & {LABEL_BIT} AND NOT was.edited AND given IS NULL""",
        ):
            self._db.execute(statement, (self.edit,))
        return self._exists("SELECT 1 FROM edit_rows WHERE edit = ?", self.edit)

    def _update(self, ids: Iterable[int], assignments: str, **parameters: object) -> None:
        self._update_where(_AMONG, assignments, ids=as_json(ids), **parameters)

    def _update_where(self, condition: str, assignments: str, **parameters: object) -> None:
        self._save(condition, parameters)
        self._db.execute(f"UPDATE samples SET {assignments} WHERE {condition}", parameters)

    def _save_proposals(self, condition: str, **parameters: object) -> None:
        condition += " AND EXISTS (SELECT 1 FROM proposals WHERE sample = samples.id)"
        self._save(condition, parameters)
        self._db.execute(
            f"""UPDATE edit_rows SET proposals = {_PROPOSALS} WHERE edit = {self.edit} AND proposals IS NULL
                AND sample IN (SELECT id FROM samples WHERE {condition})""",
            parameters,
        )

    def _save(self, condition: str, parameters: dict[str, object]) -> None:
        state = ", ".join(_STATE)
        self._db.execute(
            f"""INSERT OR IGNORE INTO edit_rows (edit, sample, {state}, changed)
                SELECT {self.edit}, id, {state}, 0 FROM samples WHERE {condition}""",
            parameters,
        )


class Journal(Repository):
    def begin(self, title: str) -> SampleEditor:
        edit = self._db.execute("INSERT INTO edits (title) VALUES (?)", (title,)).lastrowid or 0
        return SampleEditor(self._database, edit)

    def last_edit(self) -> int | None:
        """The id of the edit that would be undone next."""
        return self._value("SELECT max(id) FROM edits WHERE NOT undone")

    def next_undo(self) -> JournalEntry | None:
        return self._first("NOT undone ORDER BY id DESC")

    def next_redo(self) -> JournalEntry | None:
        return self._first("undone ORDER BY id")

    def set_project_state(self, edit: int, state: dict[str, Any]) -> None:
        self._db.execute("UPDATE edits SET project = ? WHERE id = ?", (json.dumps(state), edit))

    def prune(self, depth: int) -> None:
        """Drop the undone edits, and all but the last `depth` of the others."""
        old = """SELECT id FROM edits WHERE undone UNION
                 SELECT * FROM (SELECT id FROM edits WHERE NOT undone ORDER BY id DESC LIMIT -1 OFFSET ?)"""
        self._db.execute(f"DELETE FROM edit_rows WHERE edit IN ({old})", (depth,))
        self._db.execute(f"DELETE FROM edits WHERE id IN ({old})", (depth,))

    def toggle(self, edit: int) -> None:
        """Undo or redo an edit, by exchanging the columns that it changed with their stored values."""
        db = self._db
        for table in ("samples", "parked"):
            rows = f"edit = {edit} AND sample = {table}.id"
            db.execute(
                f"""INSERT INTO edit_rows (edit, sample, {", ".join(_STATE)}, changed, proposals)
                    SELECT -1, id, {_qualified(table, _STATE)}, changed, iif(proposals IS NULL, NULL, {_PROPOSALS})
                    FROM edit_rows, {table} WHERE {rows}"""
            )
            db.execute(f"UPDATE {table} SET given = {SOURCE_LABELS} WHERE {changed_by(edit, LABEL_BIT)}")
            assignments = ", ".join(
                f"{column} = iif(changed & {bit}, was.{column}, {table}.{column})"
                for bit, columns in _COLUMNS.items()
                for column in columns
            )
            db.execute(f"UPDATE {table} SET {assignments} FROM edit_rows AS was WHERE {rows}")
        _restore_proposals(db, f"edit = {edit} AND proposals NOT NULL")
        db.execute("DELETE FROM edit_rows WHERE edit = ?", (edit,))
        db.execute("UPDATE edit_rows SET edit = ? WHERE edit = -1", (edit,))
        db.execute("UPDATE edits SET undone = NOT undone WHERE id = ?", (edit,))

    def annotations_of(self, sample: int) -> dict[int, str | None]:
        """By edit, the user's annotations of a sample that undo or redo would bring back."""
        query = f"""SELECT edit, annotation FROM edit_rows
                    WHERE edit IN (SELECT id FROM edits) AND sample = ? AND edited AND changed & {LABEL_BIT}"""
        return dict(self._rows(query, sample))

    def set_annotation(self, edit: int, sample: int, annotation: str | None) -> None:
        query = "UPDATE edit_rows SET annotation = ? WHERE edit = ? AND sample = ?"
        self._db.execute(query, (annotation, edit, sample))

    def reassign(self, old: int, new: int) -> None:
        """Give the history of one sample to another."""
        self._db.execute("UPDATE OR REPLACE edit_rows SET sample = ? WHERE sample = ?", (new, old))

    def copy_history(self, old: int, new: int, with_labels: bool) -> None:
        """Let the edits of one sample also be undone in another."""
        state, bits = ", ".join(_STATE), SPLIT_BIT | EXCLUSION_BIT | (LABEL_BIT if with_labels else 0)
        self._db.execute(
            f"""INSERT OR IGNORE INTO edit_rows (edit, sample, {state}, changed)
                SELECT edit, ?2, {state}, changed & ?3 FROM edit_rows
                WHERE edit IN (SELECT id FROM edits) AND sample = ?1 AND changed & ?3""",
            (old, new, bits),
        )

    def _first(self, clause: str) -> JournalEntry | None:
        rows = self._rows(f"SELECT id, title, project FROM edits WHERE {clause} LIMIT 1")
        return next((JournalEntry(edit, title, json.loads(state)) for edit, title, state in rows), None)


def changed_by(edit: int | None, bits: int = LABEL_BIT | SPLIT_BIT | EXCLUSION_BIT) -> str:
    """The condition that an edit changed a sample. With None, every sample meets it."""
    return "1" if edit is None else f"id IN (SELECT sample FROM edit_rows WHERE edit = {edit:d} AND changed & {bits})"


def _restore_proposals(db: sqlite3.Connection, rows: str) -> None:
    """Give samples the proposals that these rows of the journal hold."""
    rows += " AND sample IN (SELECT id FROM samples)"
    values = ", ".join(f"json_extract(value, '$[{position}]')" for position in range(len(COLUMNS)))
    db.execute(f"DELETE FROM proposals WHERE sample IN (SELECT sample FROM edit_rows WHERE {rows})")
    db.execute(
        f"""INSERT OR REPLACE INTO proposals (sample, {", ".join(COLUMNS)})
            SELECT sample, {values} FROM edit_rows, json_each(edit_rows.proposals) WHERE {rows}"""
    )


def _qualified(table: str, columns: Iterable[str]) -> str:
    return ", ".join(f"{table}.{column}" for column in columns)
