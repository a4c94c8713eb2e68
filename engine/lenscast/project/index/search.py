"""Searching, filtering and sorting samples. SQLite does the work, without holding Python's global lock."""

import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from lenscast.core.progress import Progress
from lenscast.project.index.database import Ids, Repository, as_json
from lenscast.project.index.proposals import Kind, Proposals, pending
from lenscast.project.index.samples import SampleRows
from lenscast.project.index.schema import MAYBE_EMPTY, UNLABELLED

_IN_USE = "id NOT IN (SELECT id FROM samples WHERE excluded = 1)"  # unlike `NOT excluded`, it needs indexes alone
_STATES = {
    "in use": _IN_USE,
    "unlabelled": f"excluded = 0 AND {UNLABELLED}",
    "empty": f"excluded = 0 AND {MAYBE_EMPTY} AND NOT EXISTS (SELECT 1 FROM members WHERE sample = id)",
    "duplicates": f"id IN (SELECT sample FROM copies) AND {_IN_USE}",
    "edited": "excluded = 0 AND edited",
    "excluded": "excluded = 1",
}
_PROPOSAL_STATES = {"proposed": Kind.LABEL, "mislabelled": Kind.MISLABELLED, "missed": Kind.MISSED}
_SORTS = {
    "name": "",
    "class": """coalesce(label, json_extract(annotation, '$.labels'),
                (SELECT min(class) FROM members WHERE sample = id), json_extract(annotation, '$.text'))""",
    "split": "CASE split WHEN 'train' THEN 0 WHEN 'val' THEN 1 WHEN 'test' THEN 2 ELSE 3 END",
    "size": "width * height",
    "objects": "(SELECT sum(objects) FROM members WHERE sample = id)",
    "likeness": "coalesce((SELECT family FROM copies WHERE sample = id), 1e18)",
    "score": "-coalesce((SELECT max(score) FROM proposals WHERE sample = samples.id AND +status = 'pending'), -1)",
    "next": "coalesce((SELECT position FROM labelling_order WHERE sample = id), 1e18)",
}
_PROPOSED_CLASS = """(SELECT min(coalesce(+class, json_extract(details, '$.labels'))) FROM proposals
                     WHERE sample = samples.id AND +status = 'pending')"""
_MAX_NATURAL_ORDER = 50_000  # samples
_PROGRESS_STEPS = 1_000_000  # SQLite instructions between progress reports: about a tenth of a second
_CELL = "(SELECT atom FROM json_each(annotation, '$.values') WHERE key = :{})"
_COMPARISON = re.compile(r"(.+?)\s*(<=|>=|<|>|=)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)", re.IGNORECASE)
_MEASURES = {
    "width": "width",
    "height": "height",
    "objects": f"coalesce({_SORTS['objects']}, 0)",
    "labels": "json_array_length(annotation, '$.labels')",
}


class SampleSearch(Repository):
    def select(
        self,
        *,
        text: str,
        label: str | None,
        split: str | None,
        state: str,
        sort: str,
        column: str | None,
        among: Ids | None,
        limit: int,
        min_score: float,
        progress: Progress,
    ) -> Ids:
        """The ids of the matching samples, in ascending sort order. `datasets.queries.Query` explains the filters."""
        parameters: dict[str, Any] = {"label": label, "split": split, "column": column, "limit": limit}
        if kind := _PROPOSAL_STATES.get(state):
            conditions = [f"id IN (SELECT sample FROM proposals WHERE {pending(kind, label, min_score, parameters)})"]
        else:
            conditions = [_STATES[state]]
        if label is not None and not kind:
            conditions.append(
                """id IN (SELECT id FROM samples WHERE excluded IN (0, 1) AND label = :label
                          UNION ALL SELECT sample FROM members WHERE class = :label)"""
            )
        if split is not None:
            conditions.append("split = :split")
        if among is not None:
            conditions.append("id IN (SELECT value FROM json_each(:among))")
            parameters["among"] = as_json(among)
        conditions += _text_conditions(text.strip(), parameters, SampleRows(self._database).columns())
        key = _CELL.format("column") if column is not None else _SORTS[sort]
        if kind and sort == "class":
            key = f"{_PROPOSED_CLASS}, {_SORTS['score']}"
        order = ", ".join(filter(None, [key, self._by_name()]))
        query = f"SELECT id AS n FROM samples WHERE {' AND '.join(conditions)} ORDER BY {order} LIMIT :limit"
        with _reporting(self._db, progress):
            ids = self._integers(query, parameters)
        return ids if among is None or key else among[np.isin(among, ids)]

    def _by_name(self) -> str:
        """Numbers in names count by their value, unless so many samples need the speed of the index."""
        if self._exists("SELECT 1 FROM samples LIMIT 1 OFFSET ?", _MAX_NATURAL_ORDER):
            return "source, path, part"
        return "source, natural_text(path), path, part"

    def state_counts(self) -> dict[str, int]:
        """The number of samples in each state but 'in use', which `Index.count` gives faster."""
        query = "SELECT count(*) FROM samples WHERE {}"
        counts = {state: self._value(query.format(rows)) for state, rows in _STATES.items() if state != "in use"}
        proposals = Proposals(self._database)
        return counts | {state: n for state, kind in _PROPOSAL_STATES.items() if (n := proposals.sample_count(kind))}


@contextmanager
def _reporting(db: sqlite3.Connection, progress: Progress) -> Iterator[None]:
    """Report to `progress` during a long query, which it can cancel by raising."""
    db.set_progress_handler(lambda: progress("Searching", 0, 0), _PROGRESS_STEPS)
    try:
        yield
    except sqlite3.OperationalError:
        progress("Searching", 0, 0)  # SQLite swallowed what it raised, so it is called again
        raise
    finally:
        db.set_progress_handler(None, 0)


def _text_conditions(text: str, parameters: dict[str, Any], columns: list[str]) -> list[str]:
    """The conditions for a search; their parameters are added to `parameters`."""
    if comparison := _COMPARISON.fullmatch(text):
        name, sign, number = comparison.groups()
        parameters["compared"] = next((column for column in columns if column.casefold() == name.casefold()), None)
        if measure := _CELL.format("compared") if parameters["compared"] else _MEASURES.get(name.casefold()):
            parameters["number"] = float(number)
            return [f"{measure} {sign} :number"]
    conditions = []
    for position, word in enumerate(text.replace("\0", " ").split()[:20]):
        parameters[f"word{position}"] = f"*{''.join(map(_either_case, word[:200]))}*"
        matches = f"GLOB :word{position}"
        # Parsing is slow, so the JSON's text is tried first, unless it would spell the word with escapes.
        prefilter = matches if json.dumps(word) == f'"{word}"' else "IS NOT NULL"
        conditions.append(
            f"""(path {matches} OR label {matches} OR annotation {prefilter} AND EXISTS (
                SELECT 1 FROM json_tree(annotation) AS node WHERE node.atom {matches}
                AND (node.key IN ('text', 'label') OR node.path IN ('$.values', '$.labels'))))"""
        )
    return conditions


def _either_case(letter: str) -> str:
    """A GLOB for one character. LIKE would ignore the case of ASCII letters alone."""
    cases = {case for case in (letter, letter.lower(), letter.upper()) if len(case) == 1}
    return f"[{''.join(sorted(cases))}]" if len(cases) > 1 or letter in "*?[" else letter
