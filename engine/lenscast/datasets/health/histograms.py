"""How sizes and values are spread, with the samples behind each bar."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenscast.datasets.queries import Ids, numbers
from lenscast.project import Project

OBJECTS = """samples, json_each(annotation, '$.shapes') WHERE samples.id IN (SELECT sample FROM members WHERE objects)
             AND NOT excluded AND json_extract(value, '$.ignore') IS NULL"""
_BARS = 12
_PIECE = 50_000  # samples read at a time, which bounds the memory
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
        found.append(Histogram("Text lengths", "characters", _evenly(*_pairs(project, query), least=1)))
    elif project.task != "classify":
        query = f"""SELECT samples.id, ({edge(2)} - {edge(0)}) * ({edge(3)} - {edge(1)}) FROM {OBJECTS} UNION ALL
                    SELECT samples.id, value FROM samples, json_each(annotation, '$.mask.areas') WHERE NOT excluded"""
        owners, areas = _pairs(project, query)
        found.append(Histogram("Object sizes", "pixels a side, as a square", _by_size(owners, np.sqrt(areas))))
    return [histogram for histogram in found if histogram.bars]


def image_sizes(project: Project) -> tuple[NDArray[Any], ...]:
    """The ids, widths and heights of the images in use."""
    query = """SELECT id || ',' || width || ',' || height AS n FROM samples
               WHERE id >= ?1 AND id < ?1 + ?2 AND NOT excluded AND width AND height"""
    (last,) = project.index.db.execute("SELECT coalesce(max(id), 0) FROM samples").fetchone()
    parts = [numbers(project.index, query, (start, _PIECE)).reshape(-1, 3) for start in range(0, last + 1, _PIECE)]
    kinds = enumerate((np.int64, np.float32, np.float32))
    return tuple(np.concatenate([part[:, place] for part in parts], dtype=kind) for place, kind in kinds)


def targets(project: Project) -> tuple[Ids, NDArray[np.float64]]:
    """The ids and the target values of a table's rows in use."""
    query = """SELECT samples.id, atom FROM samples, json_each(annotation, '$.values')
               WHERE NOT excluded AND key = ? AND type IN ('integer', 'real')"""
    return _pairs(project, query, project.details.get("target", ""))


def edge(place: int) -> str:
    """SQL for one of the four numbers of an object's box, in a query on `OBJECTS`."""
    return f"json_extract(value, '$.box[{place}]')"


def _pairs(project: Project, query: str, *given: object) -> tuple[Ids, NDArray[np.float64]]:
    """A query's two columns, of ids and of numbers."""
    rows = np.fromiter(project.index.db.execute(query, given), (np.float64, 2))
    return rows[:, 0].astype(np.int64), rows[:, 1]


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
    bars = []
    for place, number in enumerate(np.bincount(places).tolist()):
        within = np.sort(ids[places == place])  # np.unique would hash them, which takes far more memory
        bars.append(Bar(edges[place], edges[place + 1], number, within[np.diff(within, prepend=-1) > 0]))
    return bars
