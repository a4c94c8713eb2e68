"""Checks on duplicates: the copies themselves, copies whose labels differ, and copies in different splits."""

from collections import defaultdict

import numpy as np

from lenscast.datasets.health.findings import Finding, excluding, splitting_anew
from lenscast.datasets.queries import Ids, numbers, samples
from lenscast.datasets.splits import LABELLED, tied_samples
from lenscast.project import Project

# Boxes on copies of different sizes never agree to the pixel, so objects are compared by their classes and number.
_SAID = """coalesce(label, json_extract(annotation, '$.text'),
           (SELECT group_concat(class || ':' || objects) FROM members WHERE members.sample = id), '')"""
_COPIES = f"""SELECT id, family, coalesce(digest, annotation) AS content, width * height AS area, edited, split,
              iif({LABELLED}, {_SAID}, NULL) AS said FROM copies CROSS JOIN samples ON id = copies.sample
              WHERE NOT excluded"""
_DISPUTED = f"SELECT family FROM ({_COPIES}) GROUP BY family HAVING count(DISTINCT said) > 1"
_BEST_FIRST = "said IS NULL, edited DESC, area DESC, split = 'train', id"


def conflicts(project: Project) -> Finding | None:
    query = f"SELECT id AS n FROM ({_COPIES}) WHERE family IN ({_DISPUTED}) AND said IS NOT NULL ORDER BY family, id"
    if not len(ids := numbers(project.index, query)):
        return None
    title = f"{samples(project, len(ids))} show the same picture under different labels"
    advice = "A model cannot learn both. Correct the wrong ones, or leave them all out."
    if project.task in ("detect", "text-detect"):
        advice = "Their objects differ in class or in number. Correct them, or leave them all out."
    return Finding("error", title, advice, ids, excluding(ids))


def leaks(project: Project) -> Finding | None:
    db, group = project.index.db, project.config.datasets.group
    ties = tied_samples(db, group)
    members: defaultdict[int, dict[int, str]] = defaultdict(dict)
    query = f"SELECT split FROM samples WHERE id = ? AND NOT excluded AND split IS NOT NULL AND {LABELLED}"
    for sample, tie in ties.items():
        members[tie].update((sample, split) for (split,) in db.execute(query, (sample,)))
    ids = np.array([sample for tie in members.values() if len(set(tie.values())) > 1 for sample in tie], np.int64)
    if not len(ids):
        return None
    what = "a duplicate or a member of their group" if group else "a duplicate"
    if not group and np.isin(ids, numbers(project.index, "SELECT sample AS n FROM clips")).any():
        what = "a copy or a frame of their clip"
    title = f"{samples(project, len(ids))} have {what} in another split"
    advice = "The model is scored on what it was trained on, so it will look better than it is."
    return Finding("error", title, advice, ids, splitting_anew(ids, "Put in one split"))


def exact(project: Project) -> Finding | None:
    ids, spare = _repeats(project, "content")
    if not len(ids):
        return None
    title = f"{samples(project, len(ids))} are exact duplicates"
    advice = "Copies add nothing, and count twice in training and in scores. The fix keeps one of each set."
    return Finding("warning", title, advice, ids, excluding(spare, f"Exclude {len(spare):,} extra"))


def near(project: Project) -> Finding | None:
    ids, spare = _repeats(project, "family", "HAVING count(DISTINCT content) > 1")
    if not len(ids):
        return None
    title = f"{samples(project, len(ids))} look nearly the same as another"
    advice = "Automatic splits keep them on one side, so they may stay. The fix keeps only the largest of each set."
    return Finding("info", title, advice, ids, excluding(spare, f"Exclude {len(spare):,} extra"))


def _repeats(project: Project, key: str, having: str = "HAVING count(*) > 1") -> tuple[Ids, Ids]:
    """The samples that share `key` with another, and all of them but the best of each. Conflicts are left aside."""
    ranked = f"""WITH calm AS (SELECT * FROM ({_COPIES}) WHERE family NOT IN ({_DISPUTED}))
                 SELECT id, family, row_number() OVER (PARTITION BY {key} ORDER BY {_BEST_FIRST}) AS place, content
                 FROM calm WHERE {key} IN (SELECT {key} FROM calm GROUP BY {key} {having})"""
    ids = numbers(project.index, f"SELECT id AS n FROM ({ranked}) ORDER BY family, {key}, place")
    return ids, numbers(project.index, f"SELECT id AS n FROM ({ranked}) WHERE place > 1")
