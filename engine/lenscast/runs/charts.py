"""The geometry of the report's charts, which its template draws as SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lenscast.runtime.metrics.review import metric_text, number_text

LEFT, RIGHT, TOP, BOTTOM = 58, 444, 12, 214  # of the plotting area, in a picture of 460 by 250
_MOST_POINTS = 600

Points = NDArray[np.float64]  # N, 2


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    x_title: str
    series: dict[str, list[list[float]]]  # positions in the picture
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    scatter: bool  # dots beside a diagonal, in place of lines


def curve_chart(title: str, curves: Mapping[str, tuple[ArrayLike, ArrayLike]], metric: str = "") -> Chart | None:
    """A long curve is drawn as the means of its stretches. None if there is nothing to draw."""
    series = {name: _averaged(points) for name, xy in curves.items() if len(points := _finite(*xy))}
    if not series:
        return None
    every = np.concatenate(list(series.values()))
    return _chart(title, "Step", series, _ticks(every[:, 0], finest=1), _ticks(every[:, 1]), metric)


def share_chart(title: str, x_title: str, curves: Mapping[str, tuple[ArrayLike, ArrayLike]]) -> Chart:
    """Both axes run from 0 to 1."""
    ticks = _ticks(np.array([0.0, 1.0]))
    return _chart(title, x_title, {name: _finite(*xy) for name, xy in curves.items()}, ticks, ticks, "recall")


def scatter_chart(title: str, x_title: str, x: ArrayLike, y: ArrayLike) -> Chart | None:
    """Both axes have one scale."""
    points = _finite(x, y)
    if not len(points):
        return None
    ticks = _ticks(points.ravel())
    return _chart(title, x_title, {"": points[:: math.ceil(len(points) / 1500)]}, ticks, ticks, scatter=True)


def _chart(
    title: str,
    x_title: str,
    series: dict[str, Points],
    x: Sequence[float],
    y: Sequence[float],
    metric: str = "",
    scatter: bool = False,
) -> Chart:
    def across(values: ArrayLike) -> NDArray[np.float64]:
        return np.interp(np.asarray(values), (x[0], x[-1]), (LEFT, RIGHT)).round(1)

    def up(values: ArrayLike) -> NDArray[np.float64]:
        return np.interp(np.asarray(values), (y[0], y[-1]), (BOTTOM, TOP)).round(1)

    placed = {name: np.c_[across(points[:, 0]), up(points[:, 1])].tolist() for name, points in series.items()}
    x_ticks = list(zip(across(x).tolist(), map(number_text, x), strict=True))
    y_ticks = list(zip(up(y).tolist(), (metric_text(metric, value) for value in y), strict=True))
    return Chart(title, x_title, placed, x_ticks, y_ticks, scatter)


def _finite(x: ArrayLike, y: ArrayLike) -> Points:
    points = np.column_stack([np.asarray(x, float), np.asarray(y, float)])
    return points[np.isfinite(points).all(1)]


def _averaged(points: Points) -> Points:
    if len(points) <= _MOST_POINTS:
        return points
    return np.array([part.mean(0) for part in np.array_split(points, _MOST_POINTS)])


def _ticks(values: NDArray[np.float64], finest: float = 0) -> list[float]:
    """Round numbers that span the values."""
    low, high = float(values.min()), float(values.max())
    if math.isclose(low, high):
        low -= abs(low) / 10 or 1
    rough = max((high - low) / 5, finest)
    unit = 10.0 ** math.floor(math.log10(rough))
    gap = next(factor * unit for factor in (1, 2, 5, 10) if factor * unit >= rough)
    return [number * gap for number in range(math.floor(low / gap), math.ceil(high / gap) + 1)]
