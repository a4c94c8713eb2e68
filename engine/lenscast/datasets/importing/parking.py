"""Keeps a sample with its picture, whatever becomes of the file.

A sample whose file has gone or changed is parked. When a new file turns out to hold its picture, the sample takes that
file's place in the index, with its id, its edits and its split.
"""

import hashlib
import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from lenscast.core.progress import Progress
from lenscast.datasets.importing import identity
from lenscast.datasets.importing.identity import Look, Transform
from lenscast.datasets.queries import as_json
from lenscast.datasets.renames import GIVEN, background, renamed_labels, renames_in, take_given_labels
from lenscast.labels.records import Record
from lenscast.project import Project

TOUCHED = "(edited OR excluded OR split_by = 'user' OR id IN (SELECT sample FROM edit_rows WHERE changed & 5))"

_KEPT = """id, source, path, part, label, annotation, split, split_by, edited, excluded, given, outdated, width, height,
           digest, fingerprint, thumbnail"""
_AMONG = "id IN (SELECT value FROM json_each(?))"
_LAST_CHECKED = "coalesce((SELECT CAST(value AS INTEGER) FROM facts WHERE name = 'last checked'), 0)"
_NEW = f"id > {_LAST_CHECKED} AND digest IS NOT NULL"  # an older copy must not inherit what was done to a deleted one
_CHUNK = 2000  # samples a commit
_MOST_PAIRS = 50_000_000  # of pictures that are compared whatever their names


class _File(NamedTuple):
    id: int
    source: int
    path: str
    part: int
    content: bytes | str | None  # a picture's digest, or a row's cells


_Match = tuple[int, int, Transform | None]  # the ids of a parked sample and of the one that it replaces


def stamp_of(path: str) -> str | None:
    try:
        status = os.stat(path)  # noqa: PTH116 - twice as fast, and it runs for every file
    except OSError:
        return None
    return f"{status.st_size}:{status.st_mtime_ns}"


def digest_of(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


def has_changed(path: str, digest: bytes | None) -> bool:
    """Whether the file is there, and holds other bytes."""
    try:
        with Path(path).open("rb") as file:
            return digest is not None and hashlib.file_digest(file, "sha256").digest()[:16] != digest
    except OSError:
        return False


def park(db: sqlite3.Connection, ids: Iterable[int]) -> None:
    """Take samples out of the index."""
    among = (as_json(ids),)
    db.execute(
        f"""INSERT OR REPLACE INTO parked ({_KEPT}, since) SELECT {_KEPT}, {_LAST_CHECKED} FROM samples
            WHERE {_AMONG} AND (digest IS NOT NULL OR {TOUCHED})""",
        among,
    )
    db.execute(f"DELETE FROM samples WHERE {_AMONG}", among)


def renew(project: Project, ids: list[int]) -> None:
    """Park samples whose files have changed. Each file becomes a new sample, with the source's labels for its path."""
    with project.transaction() as db:
        query = f"SELECT source, path, part, {GIVEN}, given_split FROM samples WHERE {_AMONG}"
        rows = db.execute(query, (as_json(ids),)).fetchall()
        park(db, ids)
        db.executemany("INSERT INTO samples (source, path, part, given, given_split) VALUES (?, ?, ?, ?, ?)", rows)
        take_given_labels(project, f"id > {_LAST_CHECKED} AND stamp IS NULL")


def restore_pictures(project: Project, progress: Progress) -> None:
    """Look for parked samples among the files that were examined since the last check."""
    db = project.index.db
    if db.execute("SELECT 1 FROM parked").fetchone():
        parked, new = _files(db, "parked", "digest", "1"), _files(db, "samples", "digest", _NEW)
        matches = [
            *_by_key(parked, new, lambda file: file[1:]),
            *_by_key(parked, new, lambda file: (file.content, file.part, file.path.rpartition("/")[2])),
            *_by_key(parked, new, lambda file: (file.content, file.part)),
            *_by_key(parked, new, lambda file: file[1:4], lambda file: file.content is None),  # edited while importing
        ]
        matches += _by_look(db, parked, new, progress)
        for start in range(0, len(matches), _CHUNK):
            progress("Following moved and changed files", start, len(matches))
            _restore(project, matches[start : start + _CHUNK])
    with project.index.transaction() as db:
        db.execute(
            f"""INSERT OR REPLACE INTO facts SELECT 'last checked', max({_LAST_CHECKED}, coalesce(
                    (SELECT min(id) - 1 FROM samples WHERE id > {_LAST_CHECKED} AND digest IS NULL),
                    (SELECT seq FROM sqlite_sequence WHERE name = 'samples'), 0))"""
        )


def restore_rows(project: Project, source: int) -> None:
    """A row of a table is known by its cells, since its number changes when another is put above it."""
    db, which = project.index.db, f"source = {source}"
    if parked := _files(db, "parked", "annotation", which):
        rows = _files(db, "samples", "annotation", f"{which} AND annotation IN (SELECT annotation FROM parked)")
        matches = [*_by_key(parked, rows, lambda row: row[1:]), *_by_key(parked, rows, lambda row: row.content)]
        _restore(project, matches)


def _files(db: sqlite3.Connection, table: str, content: str, condition: str) -> dict[int, _File]:
    """Of parked copies of one picture, the one that was last in use comes first."""
    order = "since DESC, excluded, edited DESC, id" if table == "parked" else "id"
    query = f"SELECT id, source, path, part, {content} FROM {table} WHERE {condition} ORDER BY {order}"
    return {row[0]: _File(*row) for row in db.execute(query)}


def _by_key(
    parked: dict[int, _File],
    new: dict[int, _File],
    key: Callable[[_File], Hashable],
    only: Callable[[_File], bool] = bool,
) -> Iterator[_Match]:
    """Those that match are taken out of `parked` and `new`."""
    waiting = defaultdict(list)
    for file in filter(only, reversed(parked.values())):
        waiting[key(file)].append(file.id)
    for file in list(new.values()):
        if ids := waiting.get(key(file)):
            yield parked.pop(ids.pop()).id, new.pop(file.id).id, None


def _by_look(
    db: sqlite3.Connection, parked: dict[int, _File], new: dict[int, _File], progress: Progress
) -> Iterator[_Match]:
    """Pictures that were re-encoded, resized or turned. Under another name, only one must look the same."""
    if not parked or not new:
        return
    query = f"SELECT id, width, height, fingerprint, thumbnail FROM {{}} WHERE fingerprint IS NOT NULL AND {_AMONG}"
    olds, news = (
        {row[0]: Look(*row[1:]) for row in db.execute(query.format(table), (as_json(files),))}
        for table, files in (("parked", parked), ("samples", new))
    )
    named = defaultdict(list)
    for sample in news:
        named[_without_suffix(new[sample])].append(sample)
    lately = {row[0] for row in db.execute(f"SELECT id FROM parked WHERE since = {_LAST_CHECKED} AND {TOUCHED}")}
    nearest = _nearest({old: look for old, look in olds.items() if old in lately and look.thumbnail}, news)
    found: list[tuple[float, int, int, Transform]] = []
    for done, (old, look) in enumerate(olds.items()):
        progress("Comparing changed files", done, len(olds))
        namesakes = named.get(_without_suffix(parked[old]), [])
        compared = {sample: identity.compare(look, news[sample]) for sample in {*namesakes, *nearest.get(old, ())}}
        for sample, (difference, transform) in compared.items():
            rival = min((other for key, (other, _) in compared.items() if key != sample), default=np.inf)
            if sample in namesakes and difference <= 1:
                found.append((difference, old, sample, transform))
            elif difference <= 0.5 and (rank := 3 * difference + 0.1) < rival:
                found.append((rank, old, sample, transform))
    for _, old, sample, transform in sorted(found, key=lambda match: (match[0], -match[1])):
        if old in parked and sample in new:
            yield parked.pop(old).id, new.pop(sample).id, transform


def _without_suffix(file: _File) -> tuple[str, int]:
    return file.path.rpartition(".")[0].casefold(), file.part


def _nearest(olds: dict[int, Look], news: dict[int, Look]) -> dict[int, list[int]]:
    """For each old picture, the few new ones that are most like it, turned in any way."""
    ids = [sample for sample, look in news.items() if look.thumbnail]
    if not 0 < len(olds) * len(ids) <= _MOST_PAIRS:
        return {}
    greys = np.array([np.frombuffer(news[sample].thumbnail or b"", np.uint8) for sample in ids], np.float32)
    matcher, nearest = cv2.BFMatcher(), {}
    matcher.add([greys[start : start + 100_000] for start in range(0, len(greys), 100_000)])  # OpenCV's limit
    for old, look in olds.items():
        found = [match for row in matcher.knnMatch(identity.turned_thumbnails(look), k=3) for match in row]
        best = sorted(found, key=lambda match: match.distance)[:4]
        nearest[old] = [ids[100_000 * match.imgIdx + match.trainIdx] for match in best]
    return nearest


def _restore(project: Project, matches: Iterable[_Match]) -> None:
    with project.transaction() as db:
        cursor, renames, backdrop = db.cursor(), renames_in(db), background(project)
        cursor.row_factory = sqlite3.Row
        since = {old: new for old, new in renames.items() if old not in project.classes}  # while it was parked
        classes = dict.fromkeys(project.classes)
        for parked, sample, transform in matches:
            old, new = (
                cursor.execute(f"SELECT *, {GIVEN} AS sources FROM {table} WHERE id = ?", (key,)).fetchone()
                for table, key in (("parked", parked), ("samples", sample))
            )
            if not old or not new:  # another process was first
                continue
            row = _joined(project, dict(old), dict(new), transform)
            given = tuple(json.loads(row.pop("sources") or "[null, null]"))
            own = row["label"], row["annotation"]
            labels = renamed_labels(*((own, since) if row["edited"] else (given, renames)), backdrop)
            row["label"], row["annotation"] = labels
            row["given"] = json.dumps(given) if row["edited"] or labels != given else None
            classes |= dict.fromkeys(sorted(Record.labelled(*labels).classes))
            db.execute("DELETE FROM parked WHERE id = ?", (parked,))
            db.execute("DELETE FROM samples WHERE id = ?", (sample,))
            db.execute(f"INSERT INTO samples ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)
            if new["edited"] or new["excluded"] or new["split_by"] == "user":
                db.execute("UPDATE OR REPLACE edit_rows SET sample = ? WHERE sample = ?", (row["id"], sample))
        if len(classes) > len(project.classes):
            project.update(classes=list(classes))


def _joined(project: Project, old: dict[str, Any], new: dict[str, Any], transform: Transform | None) -> dict[str, Any]:
    """The new file's row, with what is known of its picture. What the user has just done to the new one stays."""

    def moved(annotation: str | None) -> str | None:
        return transform.annotation(annotation, project.folder) if transform and annotation else annotation

    row = new | {"id": old["id"] if old["id"] > 0 else new["id"], "excluded": old["excluded"] or new["excluded"]}
    if new["split_by"] != "user":
        row |= {"split": old["split"], "split_by": old["split_by"]}
    earlier, (label, now) = (
        json.loads(old["sources"] or "[null, null]")[1],
        json.loads(new["sources"] or "[null, null]"),
    )
    if old["edited"] and not new["edited"]:
        row |= {"edited": 1, "label": old["label"], "annotation": _with_mask_of(moved(old["annotation"]), now)}
    stale = transform and any(identity.left_behind(then, now, transform) for then in (earlier, old["outdated"]))
    if now is not None and (stale or now == old["outdated"]) and (kept := _with_mask_of(moved(earlier), now)) != now:
        row |= {"sources": json.dumps([label, kept]), "outdated": now}
    if transform:
        db, mine = project.index.db, "edit IN (SELECT id FROM edits) AND sample = ? AND edited AND changed & 1"
        remembered = db.execute(f"SELECT annotation, edit FROM edit_rows WHERE {mine}", (old["id"],)).fetchall()
        updates = [(moved(annotation), edit, old["id"]) for annotation, edit in remembered]
        db.executemany("UPDATE edit_rows SET annotation = ? WHERE edit = ? AND sample = ?", updates)
    return row


def _with_mask_of(annotation: str | None, source: str | None) -> str | None:
    """The source's mask file may have been renamed together with the picture."""
    record, given = Record.labelled(None, annotation), Record.labelled(None, source).mask
    if record.mask and given and not record.mask.painted:
        record.mask.path = given.path
    return record.annotation()
