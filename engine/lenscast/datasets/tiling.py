"""Whether a project's labelled things are too small to be seen without tiles, and what a region would leave out."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lenscast.datasets.records import Record
from lenscast.project import Project
from lenscast.runtime.windows import Region, window_of

_LOOKED_AT = 300  # samples
_TOO_SMALL, _WELL_SEEN = 8, 20  # pixels across, in the network's input
_LEAST_GAIN = 1.5  # in sharpness, for tiles to be worth their time
_STEP = 32


@dataclass(frozen=True, slots=True)
class TileAdvice:
    tile: int
    across: float  # the pixels of the network's input that a usual thing takes without tiles


def some_records(project: Project) -> list[Record]:
    """Scattered over the pictures in use, always alike, and with the labelled ones first."""
    query = "SELECT id FROM samples WHERE NOT excluded AND width ORDER BY id * 2654435761 % 4294967296 LIMIT ?"
    records = project.index.get(sorted(sample for (sample,) in project.index.db.execute(query, (_LOOKED_AT,))))
    return sorted(records, key=lambda record: not (record.label or any(_widths(record))))


def tile_advice(records: Sequence[Record], region: Region | None, side: float) -> TileAdvice | None:
    """`side` is that of the network's input, as a square."""
    widths, views = [], []
    for record in records:
        window = window_of(region, record.width, record.height)
        for width in _widths(record):
            widths.append(width)
            views.append(math.sqrt(window.width * window.height))
    if not widths:
        return None
    across = float(np.median(np.divide(widths, views))) * side
    tile = _STEP * math.ceil(max(float(np.median(widths)) / _WELL_SEEN, 1) * side / _STEP)
    return TileAdvice(tile, across) if across < _TOO_SMALL and np.median(views) >= _LEAST_GAIN * tile else None


def objects_outside(records: Sequence[Record], region: Region | None) -> float:
    """The share of the objects whose middle the region leaves out."""
    inside = []
    for record in records:
        left, top, right, bottom = window_of(region, record.width, record.height)
        boxes = (shape.box for shape in record.shapes or () if not shape.ignore)
        inside += [left <= (x1 + x2) / 2 <= right and top <= (y1 + y2) / 2 <= bottom for x1, y1, x2, y2 in boxes]
    return inside.count(False) / max(len(inside), 1)


def _widths(record: Record) -> Iterator[float]:
    """The shorter side of each object. A mask knows only each class's area, which is taken as one square."""
    if record.mask:
        return map(math.sqrt, (record.mask.areas or {}).values())
    return (min(s.box[2] - s.box[0], s.box[3] - s.box[1]) for s in record.shapes or () if not s.ignore)
