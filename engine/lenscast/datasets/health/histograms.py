"""How sizes and values are spread, with the samples behind each bar."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenscast.datasets.queries import Ids
from lenscast.project import Project

OBJECTS = "samples, json_each(annotation, '$.shapes') WHERE NOT excluded AND json_extract(value, '$.ignore') IS NULL"
_BARS = 12


@dataclass(frozen=True, slots=True, eq=False)
class Bar:
    low: float
    high: float  # not included
    count: int
    ids: Ids


@dataclass(frozen=True, slots=True)
class Histogram:
    title: str
    unit: str
    bars: list[Bar]


def histograms(project: Project) -> list[Histogram]:
    ids, widths, heights = image_sizes(project)
    found = [_histogram("Image sizes", "pixels a side", ids, np.sqrt(widths * heights))]
    if project.task == "regress":
        target = project.details.get("target", "")
        query = """SELECT samples.id, atom FROM samples, json_each(annotation, '$.values')
                   WHERE NOT excluded AND key = ? AND type IN ('integer', 'real')"""
        found.append(_histogram("Target values", target, *_columns(project, 2, query, target)))
    elif project.task == "text-recognize":
        query = "SELECT id, length(json_extract(annotation, '$.text')) AS n FROM samples WHERE NOT excluded AND n"
        found.append(_histogram("Text lengths", "characters", *_columns(project, 2, query)))
    elif project.task != "classify":
        query = f"""SELECT samples.id, ({edge(2)} - {edge(0)}) * ({edge(3)} - {edge(1)}) FROM {OBJECTS} UNION ALL
                    SELECT samples.id, value FROM samples, json_each(annotation, '$.mask.areas') WHERE NOT excluded"""
        owners, areas = _columns(project, 2, query)
        found.append(_histogram("Object sizes", "pixels a side", owners, np.sqrt(areas)))
    return [histogram for histogram in found if histogram.bars]


def image_sizes(project: Project) -> tuple[NDArray[Any], ...]:
    """The ids, widths and heights of the images in use."""
    return _columns(project, 3, "SELECT id, width, height FROM samples WHERE NOT excluded AND width AND height")


def edge(place: int) -> str:
    """SQL for one of the four numbers of an object's box, in a query on `OBJECTS`."""
    return f"json_extract(value, '$.box[{place}]')"


def _columns(project: Project, width: int, query: str, *given: object) -> tuple[NDArray[Any], ...]:
    """A query's columns of numbers, of which the first holds ids."""
    rows = np.fromiter(project.index.db.execute(query, given), (np.float64, width))
    return rows[:, 0].astype(np.int64), *rows[:, 1:].T


def _histogram(title: str, unit: str, ids: Ids, values: NDArray[Any]) -> Histogram:
    if not len(values):
        return Histogram(title, unit, [])
    low, high = float(values.min()), float(values.max())
    rough = (high - low) / _BARS or 1
    if unit in ("pixels a side", "characters"):
        rough = max(rough, 1)
    power = 10 ** np.floor(np.log10(rough))
    step = float(next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough))
    start = float(np.floor(low / step) * step)
    places = ((values - start) / step + 1e-9).astype(np.int64)
    bars = [
        Bar(start + place * step, start + (place + 1) * step, number, np.unique(ids[places == place]))
        for place, number in enumerate(np.bincount(places).tolist())
    ]
    return Histogram(title, unit, bars)
