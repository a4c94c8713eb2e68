"""Searching, filtering, sorting and counting a project's samples. SQLite does the work, off Python's lock."""

import json
import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenscast.core.progress import Progress, silent
from lenscast.core.wording import counted
from lenscast.datasets.splits import table_columns
from lenscast.project import Project, ProjectOrPath
from lenscast.project.index import Index
from lenscast.project.index.schema import MAYBE_EMPTY, UNLABELLED

__all__ = ["Query", "select"]

Ids = NDArray[np.int64]

_IN_USE = "id NOT IN (SELECT id FROM samples WHERE excluded = 1)"  # unlike `NOT excluded`, it needs indexes alone
STATES = {
    "in use": _IN_USE,
    "unlabelled": f"excluded = 0 AND {UNLABELLED}",
    "empty": f"excluded = 0 AND {MAYBE_EMPTY} AND NOT EXISTS (SELECT 1 FROM members WHERE sample = id)",
    "duplicates": f"id IN (SELECT sample FROM copies) AND {_IN_USE}",
    "edited": "excluded = 0 AND edited",
    "excluded": "excluded = 1",
}
SORTS = {
    "name": "",
    "class": "coalesce(label, (SELECT min(class) FROM members WHERE sample = id), json_extract(annotation, '$.text'))",
    "split": "CASE split WHEN 'train' THEN 0 WHEN 'val' THEN 1 WHEN 'test' THEN 2 ELSE 3 END",
    "size": "width * height",
    "objects": "(SELECT sum(objects) FROM members WHERE sample = id)",
    "likeness": "coalesce((SELECT family FROM copies WHERE sample = id), 1e18)",
}
_STEPS = 1_000_000  # of SQLite's machine between reports: about a tenth of a second
_CELL = "(SELECT atom FROM json_each(annotation, '$.values') WHERE key = :{})"
_COMPARISON = re.compile(r"(.+?)\s*(<=|>=|<|>|=)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)", re.IGNORECASE)
_MEASURES = {"width": "width", "height": "height", "objects": f"coalesce({SORTS['objects']}, 0)"}


@dataclass(frozen=True, slots=True, eq=False)
class Query:
    text: str = ""  # words to find in paths, classes, texts and cells; or a comparison such as 'width < 64'
    label: str | None = None
    split: str | None = None
    state: str = "in use"  # one of STATES
    sort: str = "name"  # one of SORTS
    column: str | None = None  # a table's column to sort by instead
    descending: bool = False
    among: Ids | None = None  # only these samples, and in this order unless `sort` is other than 'name'
    limit: int = -1  # the first so many, counted before `descending` turns them round


@dataclass(slots=True)
class Counts:
    """Of the samples in use, except for `states`."""

    states: Counter[str] = field(default_factory=Counter)  # by the names in STATES
    splits: Counter[str | None] = field(default_factory=Counter)
    classes: dict[str, Counter[str | None]] = field(default_factory=dict)  # samples that have the class, by split
    objects: dict[str, Counter[str | None]] = field(default_factory=dict)  # likewise, for the classes that have any

    def balance(self) -> tuple[str, dict[str, Counter[str | None]]]:
        """What a model learns its classes from, 'objects' or 'images', and their numbers, the commonest class first."""
        images = {name: splits for name, splits in self.classes.items() if splits.total()}
        unit, sizes = ("objects", self.objects) if images and len(self.objects) == len(images) else ("images", images)
        return unit, dict(sorted(sizes.items(), key=lambda item: -item[1].total()))


def select(project: ProjectOrPath, query: Query | None = None, progress: Progress = silent) -> Ids:
    """The ids of the samples that match, in order."""
    project = Project.of(project)
    query = query or Query()
    where = [STATES[query.state]]
    given: dict[str, Any] = {"label": query.label, "split": query.split, "column": query.column}
    if query.label is not None:
        where.append(
            """id IN (SELECT id FROM samples WHERE excluded IN (0, 1) AND label = :label
                      UNION ALL SELECT sample FROM members WHERE class = :label)"""
        )
    if query.split is not None:
        where.append("split = :split")
    if query.among is not None:
        where.append("id IN (SELECT value FROM json_each(:among))")
        given["among"] = as_json(query.among)
    given["limit"] = query.limit
    where += _search(query.text.strip(), given, table_columns(project.index.db))
    key = _CELL.format("column") if query.column is not None else SORTS[query.sort]
    order = ", ".join(filter(None, [key, "source, path, part"]))
    statement = f"SELECT id AS n FROM samples WHERE {' AND '.join(where)} ORDER BY {order} LIMIT :limit"
    with _reporting(project.index.db, progress):
        ids = numbers(project.index, statement, given)
    if query.among is not None and not key:
        ids = query.among[np.isin(query.among, ids)]
    return ids[::-1] if query.descending else ids


def count(project: Project) -> Counts:
    db = project.index.db
    counts = Counts()
    classes: defaultdict[str, Counter[str | None]] = defaultdict(Counter, {name: Counter() for name in project.classes})
    for label, split, n in db.execute("SELECT label, split, count(*) FROM samples WHERE excluded = 0 GROUP BY 1, 2"):
        counts.splits[split] += n
        if label is not None:
            classes[label][split] += n
    query = "SELECT class, nullif(split, ''), samples, objects FROM tallies WHERE samples OR objects"
    for name, split, n, objects in db.execute(query):
        classes[name][split] += n
        if objects:
            counts.objects.setdefault(name, Counter())[split] = objects
    for state, condition in STATES.items():
        query = f"SELECT count(*) FROM samples WHERE {condition}"
        counts.states[state] = counts.splits.total() if state == "in use" else db.execute(query).fetchone()[0]
    counts.classes = dict(classes)
    return counts


def samples(project: Project, number: int) -> str:
    """Such as '3 images' or '1 row'."""
    return counted(number, "row" if project.task == "regress" else "image")


def families_of(project: Project, ids: Iterable[int]) -> dict[int, int]:
    """For those of the samples that have a duplicate, the number that their copies share."""
    query = "SELECT sample, family FROM copies WHERE sample IN (SELECT value FROM json_each(?))"
    return dict(project.index.db.execute(query, (as_json(ids),)))


def numbers(index: Index, query: str, given: Sequence[Any] | dict[str, Any] = ()) -> Ids:
    """The whole numbers that a query selects as `n`, fetched as one text: a million rows make no million objects."""
    (text,) = index.db.execute(f"SELECT group_concat(n) FROM ({query})", given).fetchone()
    return np.fromstring(text or "", np.int64, sep=",")


def as_json(ids: Iterable[int]) -> str:
    """Ids for `IN (SELECT value FROM json_each(?))`, written in pieces so that other threads get their turn."""
    array = np.asarray(ids if isinstance(ids, np.ndarray) else list(ids), np.int64)
    pieces = (json.dumps(array[start : start + 20_000].tolist())[1:-1] for start in range(0, len(array), 20_000))
    return f"[{','.join(pieces)}]"


@contextmanager
def _reporting(db: sqlite3.Connection, progress: Progress) -> Iterator[None]:
    """Let `progress` hear of a long query, and end it by raising."""
    db.set_progress_handler(lambda: progress("Searching", 0, 0), _STEPS)
    try:
        yield
    except sqlite3.OperationalError:
        progress("Searching", 0, 0)  # SQLite swallowed what it raised, so it is asked again
        raise
    finally:
        db.set_progress_handler(None, 0)


def _search(text: str, given: dict[str, Any], columns: list[str]) -> list[str]:
    """The conditions for a search; their parameters are added to `given`."""
    if comparison := _COMPARISON.fullmatch(text):
        name, sign, number = comparison.groups()
        given["compared"] = next((column for column in columns if column.casefold() == name.casefold()), None)
        if measure := _CELL.format("compared") if given["compared"] else _MEASURES.get(name.casefold()):
            given["number"] = float(number)
            return [f"{measure} {sign} :number"]
    conditions = []
    for position, word in enumerate(text.replace("\0", " ").split()[:20]):
        given[f"word{position}"] = f"*{''.join(map(_either_case, word[:200]))}*"
        found = f"GLOB :word{position}"
        # Parsing is slow, so the JSON's text is tried first, unless it would spell the word with escapes.
        likely = found if json.dumps(word) == f'"{word}"' else "IS NOT NULL"
        conditions.append(
            f"""(path {found} OR label {found} OR annotation {likely} AND EXISTS (
                SELECT 1 FROM json_tree(annotation) AS node WHERE node.atom {found}
                AND (node.key IN ('text', 'label') OR node.path = '$.values')))"""
        )
    return conditions


def _either_case(letter: str) -> str:
    """A GLOB for one character. LIKE would ignore the case of ASCII letters alone."""
    cases = {case for case in (letter, letter.lower(), letter.upper()) if len(case) == 1}
    return f"[{''.join(sorted(cases))}]" if len(cases) > 1 or letter in "*?[" else letter
