"""Histograms of sizes and values, with the samples in each bar."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenscast.datasets.queries import Ids
from lenscast.labels.task_spec import LabelKind
from lenscast.project import Project

_BARS = 12
_LOG_EDGES = np.array([0, *(factor * 2**power for power in range(1, 30) for factor in (2, 3))])  # 0, 4, 6, 8, 12, 16...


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
    note: str = ""  # shown instead of the bars when all values are equal


def histograms(project: Project) -> list[Histogram]:
    statistics, label = project.index.statistics, project.spec.label
    ids, widths, heights = statistics.image_sizes()
    uniform = len(ids) and not (np.ptp(widths) or np.ptp(heights))
    note = f"All are {widths[0]:,.0f} × {heights[0]:,.0f} pixels." if uniform else ""
    found = [Histogram("Image sizes", "pixels of the longer side", _log_bars(ids, np.maximum(widths, heights)), note)]
    if label == LabelKind.VALUE:
        target = project.details.get("target", "")
        found.append(Histogram("Target values", target, _linear_bars(*statistics.column_values(target))))
    elif label == LabelKind.TEXT:
        found.append(Histogram("Text lengths", "characters", _linear_bars(*statistics.text_lengths(), min_width=1)))
    elif label == LabelKind.LABELS:
        found.append(
            Histogram("Labels of an image", "labels", _linear_bars(*statistics.label_set_sizes(), min_width=1))
        )
    elif label != LabelKind.CLASS:
        object_ids, areas = statistics.object_areas()
        found.append(Histogram("Object sizes", "pixels a side, as a square", _log_bars(object_ids, np.sqrt(areas))))
    return [histogram for histogram in found if histogram.bars]


def _log_bars(ids: Ids, sizes: NDArray[Any]) -> list[Bar]:
    """Bars that widen as sizes grow, so that a few large things do not crowd all the small ones into one."""
    bins = np.searchsorted(_LOG_EDGES, sizes, side="right") - 1
    first = bins.min(initial=len(_LOG_EDGES))
    return _bars(ids, bins - first, _LOG_EDGES[first:].tolist())


def _linear_bars(ids: Ids, values: NDArray[Any], min_width: float = 0) -> list[Bar]:
    """Bars of one round width, which is at least `min_width`."""
    if not len(values):
        return []
    low, high = float(values.min()), float(values.max())
    rough = max((high - low) / _BARS, min_width) or 1
    power = 10 ** np.floor(np.log10(rough))
    step = float(next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough))
    start = float(np.floor(low / step) * step)
    bins = ((values - start) / step + 1e-9).astype(np.int64)
    return _bars(ids, bins, [start + position * step for position in range(bins.max() + 2)])


def _bars(ids: Ids, bins: NDArray[np.int64], edges: list[float]) -> list[Bar]:
    bars = []
    for position, number in enumerate(np.bincount(bins).tolist()):
        within = np.sort(ids[bins == position])  # np.unique would hash them, which takes far more memory
        bars.append(Bar(edges[position], edges[position + 1], number, within[np.diff(within, prepend=-1) > 0]))
    return bars
