"""Puts what a source holds into the index, around the edits that the user has made."""

import itertools
import json
import sqlite3
from dataclasses import replace

from lenscast.core import limits
from lenscast.core.errors import LenscastError
from lenscast.core.progress import Progress
from lenscast.datasets.importing.parking import TOUCHED, park, restore_rows
from lenscast.datasets.importing.sources import Source, ordered_classes
from lenscast.datasets.parsing.reading import Notes
from lenscast.datasets.renames import Renames, background, renamed, renames_in
from lenscast.labels.records import Record
from lenscast.project import Project
from lenscast.project.index.sources import PathResolver

_CHUNKS = (100, 400, 1500)  # rows a commit: few at first, so that a grid fills at once
_CHUNK = 5000
_OUTDATED = "(outdated NOT NULL AND outdated IS coalesce(json_extract(?9, '$[1]'), ?5))"
_UPSERT = f"""
INSERT INTO samples (source, path, part, label, annotation, given_split, split, split_by, width, height, given)
VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6, iif(?6 IS NULL, 'auto', 'source'), ?7, ?8, ?9)
ON CONFLICT (source, path, part) DO UPDATE SET
    label = iif(edited, label, ?4), annotation = iif(edited OR {_OUTDATED}, annotation, ?5), given_split = ?6,
    given = iif({_OUTDATED}, given, coalesce(?9, iif(edited, json_array(?4, ?5), NULL))),
    outdated = iif({_OUTDATED}, outdated, NULL)
"""


def store(project: Project, source: int, opened: Source, progress: Progress) -> None:
    """Make the source's rows those of its records, in committed chunks that another process sees as they come."""
    index, records, notes, done = project.index, opened.records, opened.notes, 0
    places, total, is_table = index.places(), len(opened.tree.images), project.task == "regress"
    early: set[str] = set()  # classes that this import added before it knew them all
    if is_table:
        with index.transaction() as db:
            park(
                db, [row[0] for row in db.execute(f"SELECT id FROM samples WHERE source = ? AND {TOUCHED}", (source,))]
            )
    gone = {
        row[1:]: row[0] for row in index.db.execute("SELECT id, path, part FROM samples WHERE source = ?", (source,))
    }
    elsewhere = _in_other_sources(index.db, places, source)
    used: set[str] = set()
    for size in itertools.chain(_CHUNKS, itertools.repeat(_CHUNK)):
        if not (chunk := list(itertools.islice(records, size))):
            break
        with project.transaction() as db:
            rows, renames, known = [], renames_in(db), len(used)
            for record in chunk:
                used |= record.classes
                path = places.stored(source, record.path)
                if other := elsewhere.get((record.path, record.part)):
                    if record.label is None and record.annotation() is None:
                        continue
                    db.execute("UPDATE samples SET source = ?, path = ? WHERE id = ?", (source, path, other))
                gone.pop((path, record.part), None)
                rows.append((source, path, *_row(project, places, source, record, renames)))
            db.executemany(_UPSERT, rows)
            if not done or len(used) > known:
                names = _given_classes(notes, used, renames)
                early |= set(names).difference(project.classes)
                _set_classes(project, names, early, notes)
        done += len(chunk)
        progress("Reading labels", done, total if done <= total else 0)
    with project.transaction() as db:
        classes = _given_classes(notes, used, renames_in(db))
        before = json.loads(db.execute("SELECT classes FROM sources WHERE id = ?", (source,)).fetchone()[0])
        park(db, gone.values())
        db.execute("DELETE FROM skipped WHERE source = ?", (source,))
        skipped = [(item.path, source, item.reason) for item in notes.skipped]
        db.executemany("INSERT OR REPLACE INTO skipped VALUES (?, ?, ?)", skipped)
        said = json.dumps(classes), json.dumps(notes.sentences()), source
        db.execute("UPDATE sources SET classes = ?, warnings = ?, partial = 0, checked = 0 WHERE id = ?", said)
        _set_classes(project, classes, early, notes)
        if is_table:
            restore_rows(project, source)
        _drop_classes(project, set(before))


def store_labels_of_changed(project: Project, source: int, opened: Source) -> None:
    """As `store`, but only for the samples that have yet to be examined. It adds none and takes none away."""
    places = project.index.places()
    query = "SELECT path, part, given_split FROM samples WHERE source = ? AND stamp IS NULL"
    changed = {
        (places.absolute(source, path), part): Record(places.absolute(source, path), part, split=split)
        for path, part, split in project.index.db.execute(query, (source,))
    }
    for record in opened.records:
        if unlabelled := changed.get((record.path, record.part)):
            changed[record.path, record.part] = replace(record, split=unlabelled.split)
    with project.transaction() as db:
        renames, used = renames_in(db), set().union(*(record.classes for record in changed.values()))
        rows = [
            (source, places.stored(source, record.path), *_row(project, places, source, record, renames))
            for record in changed.values()
        ]
        db.executemany(_UPSERT, rows)
        _set_classes(project, _given_classes(opened.notes, used, renames), set(), opened.notes)


def _row(project: Project, places: PathResolver, source: int, record: Record, renames: Renames) -> tuple[object, ...]:
    """The values for `_UPSERT` that follow the path."""
    if record.mask:
        record = replace(record, mask=replace(record.mask, path=places.stored(source, record.mask.path)))
    labels = given = record.label, record.annotation()
    if renames and not record.classes.isdisjoint(renames):
        record = renamed(record, renames, background(project))
        labels = record.label, record.annotation()
    kept = None if labels == given else json.dumps(given)
    return record.part, *labels, record.split, record.width, record.height, kept


def _in_other_sources(db: sqlite3.Connection, places: PathResolver, source: int) -> dict[tuple[str, int], int]:
    """A file that two sources name is one sample, and belongs to the last that labelled it."""
    rows = db.execute("SELECT source, path, part, id FROM samples WHERE source < ?1 OR source > ?1", (source,))
    return {(places.absolute(other, path), part): sample for other, path, part, sample in rows}


def _given_classes(notes: Notes, used: set[str], renames: Renames) -> list[str]:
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
