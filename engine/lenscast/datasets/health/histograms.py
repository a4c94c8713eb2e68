"""How sizes and values are spread, with the samples behind each bar."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenscast.datasets.queries import Ids
from lenscast.project import Project

OBJECTS = "samples, json_each(annotation, '$.shapes') WHERE NOT excluded AND json_extract(value, '$.ignore') IS NULL"
_BARS = 12
_SIZES = np.array([0, *(factor * 2**power for power in range(1, 30) for factor in (2, 3))])  # 0, 4, 6, 8, 12, 16...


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
    note: str = ""  # says it better than bars, where all the values are one


def histograms(project: Project) -> list[Histogram]:
    ids, widths, heights = image_sizes(project)
    alike = len(ids) and not (np.ptp(widths) or np.ptp(heights))
    note = f"All are {widths[0]:,.0f} × {heights[0]:,.0f} pixels." if alike else ""
    found = [Histogram("Image sizes", "pixels of the longer side", _by_size(ids, np.maximum(widths, heights)), note)]
    if project.task == "regress":
        found.append(Histogram("Target values", project.details.get("target", ""), _evenly(*targets(project))))
    elif project.task == "text-recognize":
        query = "SELECT id, length(json_extract(annotation, '$.text')) AS n FROM samples WHERE NOT excluded AND n"
        found.append(Histogram("Text lengths", "characters", _evenly(*_columns(project, 2, query), least=1)))
    elif project.task != "classify":
        query = f"""SELECT samples.id, ({edge(2)} - {edge(0)}) * ({edge(3)} - {edge(1)}) FROM {OBJECTS} UNION ALL
                    SELECT samples.id, value FROM samples, json_each(annotation, '$.mask.areas') WHERE NOT excluded"""
        owners, areas = _columns(project, 2, query)
        found.append(Histogram("Object sizes", "pixels a side, as a square", _by_size(owners, np.sqrt(areas))))
    return [histogram for histogram in found if histogram.bars]


def image_sizes(project: Project) -> tuple[NDArray[Any], ...]:
    """The ids, widths and heights of the images in use."""
    return _columns(project, 3, "SELECT id, width, height FROM samples WHERE NOT excluded AND width AND height")


def targets(project: Project) -> tuple[NDArray[Any], ...]:
    """The ids and the target values of a table's rows in use."""
    query = """SELECT samples.id, atom FROM samples, json_each(annotation, '$.values')
               WHERE NOT excluded AND key = ? AND type IN ('integer', 'real')"""
    return _columns(project, 2, query, project.details.get("target", ""))


def edge(place: int) -> str:
    """SQL for one of the four numbers of an object's box, in a query on `OBJECTS`."""
    return f"json_extract(value, '$.box[{place}]')"


def _columns(project: Project, width: int, query: str, *given: object) -> tuple[NDArray[Any], ...]:
    """A query's columns of numbers, of which the first holds ids."""
    rows = np.fromiter(project.index.db.execute(query, given), (np.float64, width))
    return rows[:, 0].astype(np.int64), *rows[:, 1:].T


def _by_size(ids: Ids, sizes: NDArray[Any]) -> list[Bar]:
    """Bars that widen as sizes grow, so that a few large things do not crowd all the small ones into one."""
    places = np.searchsorted(_SIZES, sizes, side="right") - 1
    first = places.min(initial=len(_SIZES))
    return _bars(ids, places - first, _SIZES[first:].tolist())


def _evenly(ids: Ids, values: NDArray[Any], least: float = 0) -> list[Bar]:
    """Bars of one round width, which is `least` or more."""
    if not len(values):
        return []
    low, high = float(values.min()), float(values.max())
    rough = max((high - low) / _BARS, least) or 1
    power = 10 ** np.floor(np.log10(rough))
    step = float(next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough))
    start = float(np.floor(low / step) * step)
    places = ((values - start) / step + 1e-9).astype(np.int64)
    return _bars(ids, places, [start + place * step for place in range(places.max() + 2)])


def _bars(ids: Ids, places: NDArray[np.int64], edges: list[float]) -> list[Bar]:
    counts = enumerate(np.bincount(places).tolist())
    return [Bar(edges[place], edges[place + 1], number, np.unique(ids[places == place])) for place, number in counts]
