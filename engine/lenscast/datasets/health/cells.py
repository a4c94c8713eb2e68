"""Checks on the cells of a table."""

import numpy as np

from lenscast.datasets.health.findings import Finding, excluding
from lenscast.datasets.health.histograms import targets
from lenscast.datasets.queries import numbers, samples
from lenscast.project import Project

_PILED = 3  # times as many rows at the highest value as at any other in the upper half
_FEWEST = 20  # rows at it, and distinct values; a scale from 1 to 5 has no cap


def blanks(project: Project) -> Finding | None:
    if project.task != "regress":
        return None
    cells = "samples, json_each(annotation, '$.values') WHERE NOT excluded AND atom IS NULL"
    if not len(ids := numbers(project.index, f"SELECT DISTINCT samples.id AS n FROM {cells}")):
        return None
    (worst,) = project.index.db.execute(f"SELECT key FROM {cells} GROUP BY key ORDER BY count(*) DESC").fetchone()
    title = f"{samples(project, len(ids))} {'has' if len(ids) == 1 else 'have'} blank cells"
    return Finding("info", title, f"Most are in {worst}. Leave them out if a blank is a fault.", ids, excluding(ids))


def capped(project: Project) -> Finding | None:
    if project.task != "regress":
        return None
    ids, values = targets(project)
    distinct, rows = np.unique(values, return_counts=True)
    if len(distinct) < _FEWEST or rows[-1] < max(_FEWEST, _PILED * rows[len(rows) // 2 : -1].max()):
        return None
    ids = ids[values == distinct[-1]]
    title = f"{samples(project, len(ids))} share the highest target value, {distinct[-1]:,.10g}"
    advice = "Higher values were probably cut to it, so the model will predict too little at the top."
    return Finding("info", title, advice, ids, excluding(ids))
