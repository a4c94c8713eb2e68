"""Puts what a source holds into the index, around the edits that the user has made."""

import itertools
import json
import sqlite3
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from lenscast.datasets import limits
from lenscast.datasets.formats.reading import Notes
from lenscast.datasets.formats.tree import Tree
from lenscast.datasets.records import Record
from lenscast.datasets.sources import Source, ordered_classes
from lenscast.errors import LenscastError
from lenscast.progress import Progress
from lenscast.project import Project

_CHUNKS = (100, 400, 1500)  # rows a commit: few at first, so that a grid fills at once
_CHUNK = 5000
_UPSERT = """
INSERT INTO samples (source, path, part, label, annotation, given_split, split, split_by, width, height)
VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6, iif(?6 IS NULL, 'auto', 'source'), ?7, ?8)
ON CONFLICT (source, path, part) DO UPDATE SET
    label = iif(edited, label, ?4), annotation = iif(edited, annotation, ?5), given_split = ?6
"""
_TOUCHED = "(edited OR excluded OR split_by = 'user')"
_EDITS = "label, annotation, split, split_by, edited, excluded"


def store(project: Project, source: int, opened: Source, progress: Progress) -> None:
    """Make the source's rows those of its records, in committed chunks that another process sees as they come."""
    index, records, notes, done = project.index, opened.records, opened.notes, 0
    tree, total, is_table = Tree(opened.root), len(opened.tree.images), project.task == "regress"
    early: set[str] = set()  # classes that this import added before it knew them all
    if is_table:  # a row is known by its cells, since its number changes when another is put above it
        with index.transaction() as db:
            touched = db.execute(f"SELECT id FROM samples WHERE source = ? AND {_TOUCHED}", (source,))
            remove(db, [row[0] for row in touched])
    gone = {
        row[1:]: row[0] for row in index.db.execute("SELECT id, path, part FROM samples WHERE source = ?", (source,))
    }
    elsewhere = _in_other_sources(project, source)
    used: set[str] = set()
    for size in itertools.chain(_CHUNKS, itertools.repeat(_CHUNK)):
        if not (chunk := list(itertools.islice(records, size))):
            break
        with project.transaction() as db:
            rows, renames, known = [], _renames(db), len(used)
            for record in chunk:
                used |= record.classes
                path = tree.relative(record.path)
                if other := elsewhere.get((record.path, record.part)):
                    if record.label is None and record.annotation() is None:
                        continue
                    db.execute("UPDATE samples SET source = ?, path = ? WHERE id = ?", (source, path, other))
                gone.pop((path, record.part), None)
                record = _renamed(record, renames) if renames else record
                if record.mask:
                    record.mask = replace(record.mask, path=tree.relative(record.mask.path))
                labels = record.label, record.annotation(), record.split
                rows.append((source, path, record.part, *labels, record.width, record.height))
            db.executemany(_UPSERT, rows)
            if not done or len(used) > known:
                names = _given_classes(notes, used, renames)
                early |= set(names).difference(project.classes)
                _set_classes(project, names, early, notes)
        done += len(chunk)
        progress("Reading labels", done, total if done <= total else 0)
    with project.transaction() as db:
        classes = _given_classes(notes, used, _renames(db))
        before = json.loads(db.execute("SELECT classes FROM sources WHERE id = ?", (source,)).fetchone()[0])
        remove(db, gone.values())
        db.execute("DELETE FROM skipped WHERE source = ?", (source,))
        skipped = [(item.path, source, item.reason) for item in notes.skipped]
        db.executemany("INSERT OR REPLACE INTO skipped VALUES (?, ?, ?)", skipped)
        said = json.dumps(classes), json.dumps(notes.sentences()), source
        db.execute("UPDATE sources SET classes = ?, warnings = ?, partial = 0, checked = 0 WHERE id = ?", said)
        _set_classes(project, classes, early, notes)
        restore_edits(project, "source, annotation" if is_table else "source, path, part")
        _drop_classes(project, set(before))


def remove(db: sqlite3.Connection, ids: Iterable[int]) -> None:
    """Take samples out of the index, and park what the user did to them."""
    rows = [(sample,) for sample in ids]
    park = f"""INSERT OR REPLACE INTO parked (id, source, path, part, digest, {_EDITS})
               SELECT id, source, path, part, digest, {_EDITS} FROM samples
               WHERE id = ? AND {_TOUCHED}"""
    db.executemany(park, rows)
    db.executemany("DELETE FROM samples WHERE id = ?", rows)


def restore_edits(project: Project, key: str, among: Iterable[int] | None = None) -> None:
    """Give parked edits back to the samples that agree with them in the columns `key`. For use in a transaction."""
    db = project.index.db
    if not db.execute("SELECT 1 FROM parked").fetchone():
        return
    restored: set[int] = set()
    query = f"SELECT parked.rowid, samples.id FROM parked JOIN samples USING ({key})"
    if among is None:
        pairs = db.execute(query).fetchall()
    else:
        pairs = db.execute(
            f"{query} WHERE samples.id IN (SELECT value FROM json_each(?))", (json.dumps([*among]),)
        ).fetchall()
    for parked, sample in pairs:
        if sample not in restored:
            db.execute(
                """UPDATE samples AS s SET edited = p.edited, excluded = p.excluded,
                       label = iif(p.edited, p.label, s.label), annotation = iif(p.edited, p.annotation, s.annotation),
                       split = iif(p.split_by = 'user', p.split, s.split),
                       split_by = iif(p.split_by = 'user', 'user', s.split_by)
                   FROM parked AS p WHERE p.rowid = ? AND s.id = ?""",
                (parked, sample),
            )
            if db.execute("DELETE FROM parked WHERE rowid = ?", (parked,)).rowcount:
                restored.add(sample)
    _catch_up(project, restored)


def _catch_up(project: Project, ids: set[int]) -> None:
    """While their edits were parked, a class that they name may have been renamed, merged or removed."""
    db, classes = project.index.db, dict.fromkeys(project.classes)
    renames = {old: new for old, new in _renames(db).items() if old not in classes}
    for sample in sorted(ids):
        label, annotation = db.execute("SELECT label, annotation FROM samples WHERE id = ?", (sample,)).fetchone()
        record = Record("", label=label)
        record.annotate(annotation)
        if record.classes & renames.keys():
            record = _renamed(record, renames)
            labels = record.label, record.annotation(), sample
            db.execute("UPDATE samples SET label = ?, annotation = ? WHERE id = ?", labels)
        classes |= dict.fromkeys(sorted(record.classes))
    if len(classes) > len(project.classes):
        project.update(classes=list(classes))


def _renames(db: sqlite3.Connection) -> dict[str, str | None]:
    return dict(db.execute("SELECT old, new FROM renames"))


def _in_other_sources(project: Project, source: int) -> dict[tuple[str, int], int]:
    """A file that two sources name is one sample, and belongs to the last that labelled it."""
    index = project.index
    trees = {other: Tree(project.folder / root) for other, root in index.roots().items()}
    rows = index.db.execute("SELECT source, path, part, id FROM samples WHERE source < ?1 OR source > ?1", (source,))
    return {(trees[other].absolute(path), part): sample for other, path, part, sample in rows}


def _renamed(record: Record, renames: dict[str, str | None]) -> Record:
    def new(name: str | None) -> str | None:
        return name and renames.get(name, name)

    record = replace(record, label=new(record.label))
    if record.shapes:
        record.shapes = [replace(shape, label=label) for shape in record.shapes if (label := new(shape.label))]
    if mask := record.mask:
        legend = mask.legend and {stored: new(name) for stored, name in mask.legend.items()}
        areas: Counter[str] = Counter()
        for name, pixels in (mask.areas or {}).items():
            areas[new(name) or ""] += pixels
        record.mask = replace(mask, label=new(mask.label), legend=legend, areas={n: a for n, a in areas.items() if n})
    return record


def _given_classes(notes: Notes, used: set[str], renames: dict[str, str | None]) -> list[str]:
    names = ordered_classes(notes, used)
    if len(names) > limits.CLASSES:
        raise LenscastError(
            f"There are more than {limits.CLASSES:,} classes. If the labels are texts, give --task text-recognize."
        )
    return list(dict.fromkeys(new for name in names if (new := renames.get(name, name))))


def _set_classes(project: Project, names: list[str], early: set[str], notes: Notes) -> None:
    """Add classes and details. The `early` classes were listed before the others were known, and are sorted in."""
    moved = early.intersection(names)
    classes = list(dict.fromkeys([*(name for name in project.classes if name not in moved), *names]))
    if classes != project.classes or not notes.details.items() <= project.details.items():
        project.update(classes=classes, details=project.details | notes.details)


def _drop_classes(project: Project, names: set[str]) -> None:
    """Those of `names` that no source gives any longer, and no edit uses."""
    db = project.index.db
    names = names.difference(*(json.loads(row[0]) for row in db.execute("SELECT classes FROM sources")))
    if names:
        edited = [row[0] for row in db.execute("SELECT id FROM samples WHERE edited")]
        names = names.difference(*(record.classes for record in project.index.get(edited)))
        project.update(classes=[name for name in project.classes if name not in names])
