"""Undo and redo. The journal is in the index, so that it is saved with each edit and outlives the window."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from lenscast.config import resolve
from lenscast.config.schema import Datasets
from lenscast.datasets.queries import as_json
from lenscast.datasets.renames import GIVEN, renames_in, take_given_labels
from lenscast.datasets.splits import LABELLED, MOVABLE, WAITING, apply_given_splits, placements
from lenscast.labels.records import Record
from lenscast.project import Project, ProjectOrPath

DEPTH = 200  # edits that can be undone

_PARTS = {1: ("label", "annotation", "edited"), 2: ("split", "split_by"), 4: ("excluded",)}  # see edit_rows.changed
_STATE = "label, annotation, split, split_by, edited, excluded"
_SETTINGS = ("val_fraction", "test_fraction", "split_seed", "group", "balance")  # of the section `datasets`


class Change:
    """One edit in the making. Whatever goes through it can be undone, and so can changes to these three."""

    def __init__(self, project: Project, db: sqlite3.Connection, number: int) -> None:
        self.db, self.number = db, number
        self.classes = list(project.classes)
        self.renames = renames_in(db)
        self.settings = {name: project.settings.get("datasets", {}).get(name) for name in _SETTINGS}

    def update(self, ids: Iterable[int], assignments: str, **given: Any) -> None:
        self.update_where("id IN (SELECT value FROM json_each(:ids))", assignments, ids=as_json(ids), **given)

    def update_where(self, condition: str, assignments: str, **given: Any) -> None:
        remember = (
            f"INSERT OR IGNORE INTO edit_rows SELECT {self.number}, id, {_STATE}, 0 FROM samples WHERE {condition}"
        )
        self.db.execute(remember, given)
        self.db.execute(f"UPDATE samples SET {assignments} WHERE {condition}", given)

    def checked_settings(self) -> Datasets:
        given = {name: value for name, value in self.settings.items() if value is not None}
        return resolve({"datasets": given}).datasets

    def deal(self) -> None:
        """Give a split to the samples that wait for one."""
        moved = defaultdict(list)
        for split, sample in placements(self.db, self.checked_settings()):
            moved[split].append(sample)
        for split, ids in moved.items():
            self.update(ids, "split = :split", split=split)

    def annotate(self, ids: Iterable[int], alter: Callable[[Record], None], edited: bool = True) -> None:
        """Let `alter` change each sample's objects, mask or text."""
        assignments = "annotation = :annotation, edited = edited OR :edited"
        for sample in map(int, ids):
            for (stored,) in self.db.execute("SELECT annotation FROM samples WHERE id = ?", (sample,)).fetchall():
                record = Record.labelled(None, stored)  # the mask's path stays as it is stored
                before = record.annotation()
                alter(record)
                if (after := record.annotation()) != before:
                    self.update_where("id = :id", assignments, id=sample, annotation=after, edited=edited)

    def state(self) -> dict[str, Any]:
        return {"classes": list(self.classes), "renames": dict(self.renames), "settings": dict(self.settings)}


@contextmanager
def editing(project: Project, title: str) -> Iterator[Change]:
    """Save what the block changes, whole or not at all, as one step to undo. A block that changes nothing is none."""
    with project.transaction() as db:
        number = db.execute("INSERT INTO edits (title) VALUES (?)", (title,)).lastrowid or 0
        change = Change(project, db, number)
        before = change.state()
        yield change
        differs = " + ".join(
            f"{bit} * (({_of('samples', columns)}) IS NOT ({_of('edit_rows', columns)}))"
            for bit, columns in _PARTS.items()
        )
        db.execute(f"UPDATE edit_rows SET changed = {differs} FROM samples WHERE edit = ? AND id = sample", (number,))
        db.execute("DELETE FROM edit_rows WHERE edit = ? AND NOT changed", (number,))
        db.execute(
            """UPDATE samples SET given = json_array(was.label, was.annotation) FROM edit_rows AS was
               WHERE edit = ? AND id = sample AND changed & 1 AND NOT was.edited AND given IS NULL""",
            (number,),
        )
        changed = {name: part for name, part in change.state().items() if part != before[name]}
        if not changed and not db.execute("SELECT 1 FROM edit_rows WHERE edit = ?", (number,)).fetchone():
            db.rollback()
            return
        old = "SELECT id FROM edits WHERE undone UNION SELECT * FROM (SELECT id FROM edits WHERE NOT undone"
        old += f" ORDER BY id DESC LIMIT -1 OFFSET {DEPTH})"
        db.execute(f"DELETE FROM edit_rows WHERE edit IN ({old})")
        db.execute(f"DELETE FROM edits WHERE id IN ({old})")
        if "settings" in changed:
            changed["settings"] = {k: value for k, value in change.settings.items() if value != before["settings"][k]}
        _remember(db, number, before, changed)
        _store(project, db, changed)


def undo(project: ProjectOrPath) -> str | None:
    """Take back the last edit; returns its title, or None if there is none."""
    project = Project.of(project)
    return _swap(project, "WHERE NOT undone ORDER BY id DESC")


def redo(project: ProjectOrPath) -> str | None:
    project = Project.of(project)
    return _swap(project, "WHERE undone ORDER BY id")


def next_steps(project: Project) -> tuple[str | None, str | None]:
    """The titles of what `undo` and `redo` would do."""
    query = """SELECT (SELECT title FROM edits WHERE NOT undone ORDER BY id DESC LIMIT 1),
                      (SELECT title FROM edits WHERE undone ORDER BY id LIMIT 1)"""
    return project.index.db.execute(query).fetchone()


def _swap(project: Project, which: str) -> str | None:
    """Exchange what an edit changed for what it remembers, which serves both directions. The rest stays as it is."""
    with project.transaction() as db:
        edit = db.execute(f"SELECT id, title, project FROM edits {which} LIMIT 1").fetchone()
        if edit is None:
            return None
        number, title, stored = edit
        wanted, present = json.loads(stored), Change(project, db, number).state()
        left = wanted.pop("classes left", present["classes"])  # as the edit left them; imports may have changed them
        _swap_rows(db, number)
        _store(project, db, wanted)
        _catch_up(project, number, "renames" in wanted)
        if "classes" in wanted:
            then, now = wanted["classes"], present["classes"]
            kept = [name for name in then if name in now or name not in left or in_use(db, name)]
            wanted["classes"] = kept + [c for c in now if c not in then and (c not in left or in_use(db, c))]
            project.update(classes=wanted["classes"])
        db.execute("UPDATE edits SET undone = NOT undone WHERE id = ?", (number,))
        _remember(db, number, present, wanted)
        return title


def _remember(db: sqlite3.Connection, number: int, before: dict[str, Any], changed: dict[str, Any]) -> None:
    state = {name: before[name] for name in changed}
    if "settings" in changed:
        state["settings"] = {name: before["settings"][name] for name in changed["settings"]}
    if "classes" in changed:
        state["classes left"] = changed["classes"]
    db.execute("UPDATE edits SET project = ? WHERE id = ?", (json.dumps(state), number))


def _swap_rows(db: sqlite3.Connection, number: int) -> None:
    for table in ("samples", "parked"):
        rows = f"edit = {number} AND sample = {table}.id"
        present = f"SELECT -1, id, {_of(table, _STATE.split(', '))}, changed FROM edit_rows, {table} WHERE {rows}"
        db.execute(f"INSERT INTO edit_rows {present}")
        db.execute(f"UPDATE {table} SET given = {GIVEN} WHERE {_changed_by(number, 1)}")
        assignments = ", ".join(
            f"{column} = iif(changed & {bit}, was.{column}, {table}.{column})"
            for bit, columns in _PARTS.items()
            for column in columns
        )
        db.execute(f"UPDATE {table} SET {assignments} FROM edit_rows AS was WHERE {rows}")
    db.execute("DELETE FROM edit_rows WHERE edit = ?", (number,))
    db.execute("UPDATE edit_rows SET edit = ? WHERE edit = -1", (number,))


def _catch_up(project: Project, number: int, renamed: bool) -> None:
    """Where the user's say is taken back, the source's holds, as it was last imported."""
    db = project.index.db
    if renamed:  # also in the samples that have come since
        db.execute(
            f"""UPDATE samples SET given = {GIVEN} WHERE given IS NULL AND (label IN (SELECT old FROM renames)
                OR id IN (SELECT sample FROM members WHERE class IN (SELECT old FROM renames)))"""
        )
    take_given_labels(project, "1" if renamed else _changed_by(number, 1))
    rows = _changed_by(number, 7)
    apply_given_splits(db, f"{rows} AND {LABELLED}")
    db.execute(f"UPDATE samples SET split = NULL WHERE {rows} AND split NOT NULL AND {MOVABLE} AND NOT {LABELLED}")
    waiting = {row[0] for row in db.execute(f"SELECT id FROM samples WHERE {rows} AND {WAITING}")}
    if waiting and not db.execute("SELECT 1 FROM sources WHERE NOT checked").fetchone():
        moves = [move for move in placements(db, project.config.datasets) if move[1] in waiting]
        db.executemany("UPDATE samples SET split = ? WHERE id = ?", moves)


def _changed_by(number: int, parts: int) -> str:
    return f"id IN (SELECT sample FROM edit_rows WHERE edit = {number} AND changed & {parts})"


def in_use(db: sqlite3.Connection, name: str) -> bool:
    """Whether any sample, excluded or not, has the class."""
    query = """SELECT EXISTS (SELECT 1 FROM samples WHERE excluded IN (0, 1) AND label = ?1)
               OR EXISTS (SELECT 1 FROM members WHERE class = ?1)"""
    return bool(db.execute(query, (name,)).fetchone()[0])


def _store(project: Project, db: sqlite3.Connection, state: dict[str, Any]) -> None:
    if "renames" in state:
        db.execute("DELETE FROM renames")
        db.executemany("INSERT INTO renames VALUES (?, ?)", state["renames"].items())
    if "classes" in state:
        project.update(classes=state["classes"])
    if "settings" in state:
        project.configure({f"datasets.{name}": value for name, value in state["settings"].items()})


def _of(table: str, columns: Iterable[str]) -> str:
    return ", ".join(f"{table}.{column}" for column in columns)
