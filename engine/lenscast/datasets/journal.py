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
from lenscast.datasets.records import Record
from lenscast.datasets.splits import placements
from lenscast.project import Project

DEPTH = 200  # edits that can be undone

_STATE = "label, annotation, split, split_by, edited, excluded"
_SETTINGS = ("val_fraction", "test_fraction", "split_seed", "group", "balance")  # of the section `datasets`


class Change:
    """One edit in the making. Whatever goes through it can be undone, and so can changes to these three."""

    def __init__(self, project: Project, db: sqlite3.Connection, number: int) -> None:
        self.db, self.number = db, number
        self.classes = list(project.classes)
        self.renames: dict[str, str | None] = dict(db.execute("SELECT old, new FROM renames"))
        self.settings = {name: project.settings.get("datasets", {}).get(name) for name in _SETTINGS}

    def update(self, ids: Iterable[int], assignments: str, **given: Any) -> None:
        self.update_where("id IN (SELECT value FROM json_each(:ids))", assignments, ids=as_json(ids), **given)

    def update_where(self, condition: str, assignments: str, **given: Any) -> None:
        remember = (
            f"INSERT OR IGNORE INTO edit_rows SELECT {self.number}, id, {_STATE}, 7 FROM samples WHERE {condition}"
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
                record = Record("")  # the mask's path stays as it is stored
                record.annotate(stored)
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
        same = f"EXISTS (SELECT 1 FROM samples WHERE id = sample AND ({_STATE}) IS ({_of('edit_rows')}))"
        db.execute(f"DELETE FROM edit_rows WHERE edit = ? AND {same}", (number,))
        changed = {name: part for name, part in change.state().items() if part != before[name]}
        if not changed and not db.execute("SELECT 1 FROM edit_rows WHERE edit = ?", (number,)).fetchone():
            db.rollback()
            return
        old = "SELECT id FROM edits WHERE undone UNION SELECT * FROM (SELECT id FROM edits WHERE NOT undone"
        old += f" ORDER BY id DESC LIMIT -1 OFFSET {DEPTH})"
        db.execute(f"DELETE FROM edit_rows WHERE edit IN ({old})")
        db.execute(f"DELETE FROM edits WHERE id IN ({old})")
        db.execute("UPDATE edits SET project = ? WHERE id = ?", (json.dumps({k: before[k] for k in changed}), number))
        _store(project, db, changed)


def undo(project: Project) -> str | None:
    """Take back the last edit; returns its title, or None if there is none."""
    return _swap(project, "WHERE NOT undone ORDER BY id DESC")


def redo(project: Project) -> str | None:
    return _swap(project, "WHERE undone ORDER BY id")


def next_steps(project: Project) -> tuple[str | None, str | None]:
    """The titles of what `undo` and `redo` would do."""
    query = """SELECT (SELECT title FROM edits WHERE NOT undone ORDER BY id DESC LIMIT 1),
                      (SELECT title FROM edits WHERE undone ORDER BY id LIMIT 1)"""
    return project.index.db.execute(query).fetchone()


def _swap(project: Project, which: str) -> str | None:
    """Exchange the present state for the one that an edit remembers, which serves both directions."""
    with project.transaction() as db:
        edit = db.execute(f"SELECT id, title, project FROM edits {which} LIMIT 1").fetchone()
        if edit is None:
            return None
        number, title, stored = edit
        wanted, present = json.loads(stored), Change(project, db, number).state()
        rows = "id IN (SELECT sample FROM edit_rows WHERE edit = ?1)"
        db.execute(f"INSERT INTO edit_rows SELECT -1, id, {_STATE}, 7 FROM samples WHERE {rows}", (number,))
        remembered = f"SELECT {_of('edit_rows')} FROM edit_rows WHERE edit = ?1 AND sample = id"
        db.execute(f"UPDATE samples SET ({_STATE}) = ({remembered}) WHERE {rows}", (number,))
        db.execute("DELETE FROM edit_rows WHERE edit = ?", (number,))
        db.execute("UPDATE edit_rows SET edit = ? WHERE edit = -1", (number,))
        kept = json.dumps({name: present[name] for name in wanted})
        db.execute("UPDATE edits SET undone = NOT undone, project = ? WHERE id = ?", (kept, number))
        if "classes" in wanted:  # an import since then may have brought more
            wanted["classes"] += [c for c in present["classes"] if c not in wanted["classes"] and in_use(db, c)]
        _store(project, db, wanted)
        return title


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


def _of(table: str) -> str:
    return ", ".join(f"{table}.{column}" for column in _STATE.split(", "))
