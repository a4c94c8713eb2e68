"""Measures labelled objects to decide whether a model needs tiles, and how large the tiles should be."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from lenscast.labels.masks import box_polygon, class_mask
from lenscast.labels.records import Record
from lenscast.labels.rotated import RotatedBox
from lenscast.labels.task_spec import LabelKind
from lenscast.project import Project
from lenscast.runtime.decoders.regions import connected_components
from lenscast.runtime.decoders.tiles import Region, roi_window

_MAX_SAMPLES, _SAMPLES_PER_CLASS = 300, 12  # samples
_MAX_OBJECTS = 200  # measured in one image
_MIN_OBJECTS = 3  # of a class before it counts; a single one may be a labelling slip
_TOO_SMALL, _VISIBLE, _CLEARLY_VISIBLE = 6, 10, 20  # pixels across an object, in the network's input
_SPACING_SCALE = _TOO_SMALL / 16  # a detector cannot separate centres that lie within two cells of 8 pixels
_LINE_SCALE, _REGION_SCALE = _TOO_SMALL / 8, _TOO_SMALL / 4  # from the least thickness at which each is detected
_MIN_GAIN = 1.3  # in resolution, for tiles to be worth their time
_TILE_MULTIPLE = 32


class ObjectSize(NamedTuple):
    """The size of a labelled object, line or region, in its image's pixels."""

    label: str
    min_side: float  # the side of an isolated object that would be equally hard to detect
    length: float
    image_size: tuple[int, int]


def sample_records(project: Project) -> list[Record]:
    """Return a fixed sample of the project's images, the labelled ones first."""
    records = project.index.get(project.index.samples.scattered_ids(_MAX_SAMPLES))
    return sorted(
        records, key=lambda record: not (record.label or record.shapes or (record.mask and record.mask.areas))
    )


def measure_objects(records: Sequence[Record], kind: LabelKind, ignored: Collection[str] = ()) -> list[ObjectSize]:
    """Measure the objects in a few images of each class, spread over the records."""
    by_class: defaultdict[str, list[int]] = defaultdict(list)
    for number, record in enumerate(records):
        for name in (record.mask.areas or ()) if record.mask else {shape.label for shape in record.shapes or ()}:
            by_class[name].append(number)
    chosen = {at for numbers in by_class.values() for at in numbers[:: math.ceil(len(numbers) / _SAMPLES_PER_CLASS)]}
    measure = _MEASURES[kind]
    return [item for at in sorted(chosen) for item in measure(records[at]) if item.label not in ignored]


def choose_tile_size(objects: Sequence[ObjectSize], region: Region | None, side: float) -> int:
    """Return the side of a tile, or 0 if no tiles are needed.

    Tiles are needed if half of some class would be too small, or a quarter of all objects would be under half that
    size. `side` is the side of a square with the area of the network's input.
    """
    if not objects:
        return 0
    labels, widths, lengths = (np.array(column) for column in list(zip(*objects, strict=True))[:3])
    views = np.sqrt([each.width * each.height for each in (roi_window(region, *item.image_size) for item in objects)])
    input_widths = widths / views * side
    classes = (labels == name for name in np.unique(labels))
    groups = [members for members in classes if members.sum() >= min(_MIN_OBJECTS, len(objects))]
    small = [members for members in groups if np.median(input_widths[members]) < _TOO_SMALL]
    if (tiny := input_widths < _TOO_SMALL / 2).mean() >= 0.25:
        small.append(tiny)
    if not small:
        return 0
    members = min(small, key=lambda members: float(np.median(input_widths[members])))
    width = float(np.median(widths[members]))
    coarsest = max(width / _VISIBLE, 0.5) * side
    sharpest = min(max(width / _CLEARLY_VISIBLE, 1) * side, coarsest)
    wanted = np.clip(1.25 * np.percentile(lengths, 95), sharpest, coarsest)  # keep large objects whole if possible
    tile = _TILE_MULTIPLE * math.ceil(wanted / _TILE_MULTIPLE)
    return tile if np.median(views[members]) >= _MIN_GAIN * tile else 0


def objects_outside(records: Sequence[Record], region: Region | None) -> float:
    """Return the fraction of objects whose centre lies outside the region."""
    inside = []
    for record in records:
        left, top, right, bottom = roi_window(region, record.width, record.height)
        boxes = (shape.box for shape in record.shapes or () if not shape.ignore)
        inside += [left <= (x1 + x2) / 2 <= right and top <= (y1 + y2) / 2 <= bottom for x1, y1, x2, y2 in boxes]
    return inside.count(False) / max(len(inside), 1)


def thickness_of(outline: ArrayLike) -> float:
    """Return the shorter side of a rectangle with the same area and perimeter. This also suits curved shapes."""
    points = np.asarray(outline, np.float32).reshape(-1, 2)
    area, length = cv2.contourArea(points), cv2.arcLength(points, True)
    return (length - math.sqrt(max(length**2 - 16 * area, 0))) / 4


def _measure_boxes(record: Record, slanted: bool = False) -> Iterator[ObjectSize]:
    shapes = [shape for shape in record.shapes or () if not shape.ignore]
    boxes = np.array([shape.box for shape in shapes]).reshape(-1, 2, 2)
    centres, sides = boxes.mean(1), boxes[:, 1] - boxes[:, 0]
    for number in range(0, len(shapes), len(shapes) // _MAX_OBJECTS + 1):
        gaps = np.abs(centres - centres[number]).max(1)
        spacing = gaps[gaps > sides[number].min() / 2].min(initial=np.inf)  # nested objects do not count
        thickness = (
            RotatedBox.of(shapes[number], record.width, record.height).height if slanted else sides[number].min()
        )
        min_side = min(thickness, _SPACING_SCALE * spacing)
        yield ObjectSize(shapes[number].label, min_side, sides[number].max(), (record.width, record.height))


def _measure_lines(record: Record) -> Iterator[ObjectSize]:
    for line in record.shapes or ():
        for outline in () if line.ignore else line.polygons or [box_polygon(line.box)]:
            yield ObjectSize(line.label, _LINE_SCALE * thickness_of(outline), 0, (record.width, record.height))


def _measure_regions(record: Record) -> Iterator[ObjectSize]:
    """Measure each class by the region that holds its median pixel, so that stray pixels do not count."""
    names = sorted((record.mask.areas or ()) if record.mask else {shape.label for shape in record.shapes or ()})
    numbers = {name: number for number, name in enumerate(names, 1)}
    mask = class_mask(record, numbers)
    for name, number in numbers.items():
        if mask is not None and (regions := connected_components(mask, [number], _MAX_OBJECTS)):
            areas = np.cumsum([region.inside.sum() for region in regions])
            middle = regions[np.searchsorted(areas, areas[-1] / 2)]
            inside = np.pad(middle.inside, 1).view(np.uint8)
            thickness = 2 * float(cv2.distanceTransform(inside, cv2.DIST_L2, 3).max()) - 0.5
            yield ObjectSize(name, _REGION_SCALE * thickness, 0, (record.width, record.height))


_MEASURES: dict[LabelKind, Callable[[Record], Iterator[ObjectSize]]] = {
    LabelKind.BOXES: _measure_boxes,
    LabelKind.ROTATED_BOXES: partial(_measure_boxes, slanted=True),
    LabelKind.INSTANCES: partial(_measure_boxes, slanted=True),
    LabelKind.MASK: _measure_regions,
    LabelKind.TEXT_LINES: _measure_lines,
}
