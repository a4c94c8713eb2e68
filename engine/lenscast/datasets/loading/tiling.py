"""Whether a project's labelled things are too small to be seen without tiles, and what a region would leave out."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from lenscast.labels.masks import class_mask, corners
from lenscast.labels.records import Record
from lenscast.labels.task_spec import TASKS, LabelKind
from lenscast.project import Project
from lenscast.runtime.decoders.regions import regions_of
from lenscast.runtime.tiles import Region, window_of

_LOOKED_AT, _OF_A_CLASS = 300, 12  # samples
_MOST_MEASURED = 200  # things of one picture
_FEWEST = 3  # things of a class, for it to decide; one may be a slip of the mouse
_TOO_SMALL, _SEEN, _WELL_SEEN = 6, 10, 20  # pixels across an object, in the network's input
_PITCH = _TOO_SMALL / 16  # a detector cannot part centres that lie within two cells of 8 pixels
_LINE, _REGION = _TOO_SMALL / 8, _TOO_SMALL / 4  # by the least thickness at which each is made out
_LEAST_GAIN = 1.3  # in sharpness, for tiles to be worth their time
_STEP = 32


class Thing(NamedTuple):
    """A labelled object, line or region, in its picture's pixels."""

    label: str
    across: float  # the side of a lone object that would be as hard to make out
    length: float
    picture: tuple[int, int]


def some_records(project: Project) -> list[Record]:
    """Scattered over the pictures in use, always alike, and with the labelled ones first."""
    query = "SELECT id FROM samples WHERE NOT excluded AND width ORDER BY id * 2654435761 % 4294967296 LIMIT ?"
    records = project.index.get(sorted(sample for (sample,) in project.index.db.execute(query, (_LOOKED_AT,))))
    return sorted(
        records, key=lambda record: not (record.label or record.shapes or (record.mask and record.mask.areas))
    )


def things_in(records: Sequence[Record], kind: LabelKind | str, ignored: Collection[str] = ()) -> list[Thing]:
    """From some pictures of each class, spread over the records."""
    holding: defaultdict[str, list[int]] = defaultdict(list)
    for number, record in enumerate(records):
        for name in (record.mask.areas or ()) if record.mask else {shape.label for shape in record.shapes or ()}:
            holding[name].append(number)
    chosen = {at for numbers in holding.values() for at in numbers[:: math.ceil(len(numbers) / _OF_A_CLASS)]}
    measure = _MEASURES[kind if isinstance(kind, LabelKind) else TASKS[kind].label]
    return [thing for at in sorted(chosen) for thing in measure(records[at]) if thing.label not in ignored]


def tile_for(things: Sequence[Thing], region: Region | None, side: float) -> int:
    """A tile's side, if half of some class would be too small, or a quarter of all things half as large as that; or 0.

    `side` is that of the network's input, as a square.
    """
    if not things:
        return 0
    labels, widths, lengths = (np.array(column) for column in list(zip(*things, strict=True))[:3])
    views = np.sqrt([each.width * each.height for each in (window_of(region, *thing.picture) for thing in things)])
    seen = widths / views * side
    classes = (labels == name for name in np.unique(labels))
    groups = [own for own in classes if own.sum() >= min(_FEWEST, len(things))]
    small = [own for own in groups if np.median(seen[own]) < _TOO_SMALL]
    if (tiny := seen < _TOO_SMALL / 2).mean() >= 0.25:
        small.append(tiny)
    if not small:
        return 0
    own = min(small, key=lambda own: float(np.median(seen[own])))
    width = float(np.median(widths[own]))
    coarsest = max(width / _SEEN, 0.5) * side
    sharpest = min(max(width / _WELL_SEEN, 1) * side, coarsest)
    wanted = np.clip(1.25 * np.percentile(lengths, 95), sharpest, coarsest)  # large things had best stay whole
    tile = _STEP * math.ceil(wanted / _STEP)
    return tile if np.median(views[own]) >= _LEAST_GAIN * tile else 0


def objects_outside(records: Sequence[Record], region: Region | None) -> float:
    """The share of the objects whose middle the region leaves out."""
    inside = []
    for record in records:
        left, top, right, bottom = window_of(region, record.width, record.height)
        boxes = (shape.box for shape in record.shapes or () if not shape.ignore)
        inside += [left <= (x1 + x2) / 2 <= right and top <= (y1 + y2) / 2 <= bottom for x1, y1, x2, y2 in boxes]
    return inside.count(False) / max(len(inside), 1)


def thickness_of(outline: ArrayLike) -> float:
    """The shorter side of a rectangle with the same area and perimeter, which suits bent things too."""
    points = np.asarray(outline, np.float32).reshape(-1, 2)
    area, length = cv2.contourArea(points), cv2.arcLength(points, True)
    return (length - math.sqrt(max(length**2 - 16 * area, 0))) / 4


def _objects(record: Record) -> Iterator[Thing]:
    shapes = [shape for shape in record.shapes or () if not shape.ignore]
    boxes = np.array([shape.box for shape in shapes]).reshape(-1, 2, 2)
    centres, sides = boxes.mean(1), boxes[:, 1] - boxes[:, 0]
    for number in range(0, len(shapes), len(shapes) // _MOST_MEASURED + 1):
        gaps = np.abs(centres - centres[number]).max(1)
        apart = gaps[gaps > sides[number].min() / 2].min(initial=np.inf)  # no tile parts an object from one within it
        across = min(sides[number].min(), _PITCH * apart)
        yield Thing(shapes[number].label, across, sides[number].max(), (record.width, record.height))


def _lines(record: Record) -> Iterator[Thing]:
    for line in record.shapes or ():
        for outline in () if line.ignore else line.polygons or [corners(line.box)]:
            yield Thing(line.label, _LINE * thickness_of(outline), 0, (record.width, record.height))


def _regions(record: Record) -> Iterator[Thing]:
    """One for each class: the region that its middle pixel lies in, so that stray pixels count for nothing."""
    names = sorted((record.mask.areas or ()) if record.mask else {shape.label for shape in record.shapes or ()})
    numbers = {name: number for number, name in enumerate(names, 1)}
    mask = class_mask(record, numbers)
    for name, number in numbers.items():
        if mask is not None and (regions := regions_of(mask, [number], _MOST_MEASURED)):
            areas = np.cumsum([region.inside.sum() for region in regions])
            middle = regions[np.searchsorted(areas, areas[-1] / 2)]
            inside = np.pad(middle.inside, 1).view(np.uint8)
            thickness = 2 * float(cv2.distanceTransform(inside, cv2.DIST_L2, 3).max()) - 0.5
            yield Thing(name, _REGION * thickness, 0, (record.width, record.height))


_MEASURES: dict[LabelKind, Callable[[Record], Iterator[Thing]]] = {
    LabelKind.BOXES: _objects,
    LabelKind.MASK: _regions,
    LabelKind.TEXT_LINES: _lines,
}
