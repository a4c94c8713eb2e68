"""Converts objects to pixel coordinates of the upright image, and drops those outside it."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenscast.core import images
from lenscast.core.filenames import name_of
from lenscast.datasets.parsing.reading import ReadNotes
from lenscast.labels import masks, rle
from lenscast.labels.class_names import BACKGROUND, is_background
from lenscast.labels.records import Record, Shape
from lenscast.labels.task_spec import LabelKind

Size = tuple[float, float]

NORMALISED = (1.0, 1.0)
"""The image size that stands for normalised coordinates, from 0 to 1."""

_MAX_COORDINATE = 1e7  # pixels
_ASPECT_WARNING = (
    "Images that were cropped, stretched or turned since they were labelled, imported as not labelled "
    "(if they were not, correct the width and height in their labels)"
)


def record_with_shapes(path: str, shapes: list[Shape], drawn_on: Size | None, notes: ReadNotes) -> Record | None:
    """Return a record with the shapes in the image's pixels, or None if the image is unreadable.

    `drawn_on` is the width and height that the labels state.
    """
    try:
        header = images.read_header(path)
    except images.ImageError as error:
        notes.skip(path, error.reason)
        return None
    name = name_of(path.replace("\\", "/"))
    width, height = header.width, header.height
    for shape in shapes:
        if shape.polygons or shape.box[0] > shape.box[2] or shape.box[1] > shape.box[3]:
            _sort_corners(shape)
    if _are_fractions(shapes) and min(width, height) > 2:
        drawn_on = NORMALISED
    if not (found := _label_frame(header, shapes, drawn_on, notes, name)):
        notes.tally(_ASPECT_WARNING, name)
        return Record(path)
    orientation, frame = found
    record = Record(path, shapes=[], width=width, height=height)
    kept, outside = [], False
    for shape in shapes:
        if orientation > 1 or frame != (width, height):
            _transform_shape(shape, orientation, frame, width, height)
        if shape.rle and sum(shape.rle) != width * height:
            notes.tally("Run-length masks of another size than their image, dropped", name)
            shape.rle = None
        if (shape.polygons or shape.points) and any(
            max(map(abs, numbers), default=0) > _MAX_COORDINATE
            for numbers in (*(shape.polygons or ()), *(shape.points or ()))
        ):
            notes.tally("Objects with a point far outside any image, dropped", name)
            continue
        left, top, right, bottom = shape.box
        if 0 <= left < right <= width and 0 <= top < bottom <= height:
            kept.append(shape)
            continue
        box = [max(left, 0), max(top, 0), min(right, width), min(bottom, height)]
        if right <= left or bottom <= top:
            notes.tally("Boxes with no area, dropped", name)
        elif box[2] <= box[0] or box[3] <= box[1]:
            notes.tally("Boxes outside their image, dropped", name)
            outside = True
        else:
            may_overhang = shape.polygons and notes.kind == LabelKind.ROTATED_BOXES
            if min(left, top, width - right, height - bottom) < -0.5 and not may_overhang:  # less is a rounding error
                notes.tally("Boxes that overhang their image, clipped", name)
            shape.box = box
            kept.append(shape)
    record.shapes = kept
    return notes.unlabelled(path) if outside and not kept else record  # they are in other units, or of another image


def _are_fractions(shapes: list[Shape]) -> bool:
    """Whether all would lie in the first pixel, because a converter left them as fractions of the image's size."""
    if any(shape.rle or max(shape.box) > 1.05 for shape in shapes):
        return False
    points = [value for shape in shapes for point in shape.points or () for value in point[:2]]
    outlines = [value for shape in shapes for outline in shape.polygons or () for value in outline]
    return max([0, *points, *outlines]) <= 1.05 and any(value % 1 for shape in shapes for value in shape.box)


def bounding_box(coordinates: Sequence[float]) -> list[float]:
    xs, ys = coordinates[::2], coordinates[1::2]
    return [min(xs), min(ys), max(xs), max(ys)]


def rotate_box(shape: Shape, degrees: float) -> None:
    """Rotate a box clockwise about its centre. The shape gets the polygon, and the upright box around it."""
    if not degrees % 180:
        return
    left, top, right, bottom = shape.box
    centre = complex(left + right, top + bottom) / 2
    rotation = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
    corners = masks.box_polygon(bounding_box(shape.box))
    turned = (centre + (complex(x, y) - centre) * rotation for x, y in zip(corners[::2], corners[1::2], strict=True))
    outline = [round(value, 3) for point in turned for value in (point.real, point.imag)]
    shape.box, shape.polygons = bounding_box(outline), [outline]


def task_classes(task: str, names: Iterable[str]) -> list[str]:
    """Return the classes without repeats. For masks, the background comes first."""
    classes = list(dict.fromkeys(names))
    if task != "segment":
        return classes
    first = next(filter(is_background, classes), BACKGROUND)
    return [first, *(name for name in classes if name != first)]


def _sort_corners(shape: Shape) -> None:
    """Sort a box's corners, and reorder the corners of a quadrilateral that crosses itself."""
    shape.box = bounding_box(shape.box)
    shape.polygons = shape.polygons and [_uncross(line) if len(line) == 8 else line for line in shape.polygons]


def _uncross(outline: list[float]) -> list[float]:
    a, b, c, d = map(complex, outline[::2], outline[1::2])
    if _segments_cross(b, c, d, a):
        c, d = d, c
    elif _segments_cross(a, b, c, d):
        b, c = c, b
    else:
        return outline
    if _side(a, b, c) < 0:  # clockwise on the screen, as text is outlined
        b, d = d, b
    return [value for point in (a, b, c, d) for value in (point.real, point.imag)]


def _segments_cross(a: complex, b: complex, c: complex, d: complex) -> bool:
    """Whether the line from a to b crosses that from c to d."""
    return _side(a, b, c) * _side(a, b, d) < 0 and _side(c, d, a) * _side(c, d, b) < 0


def _side(start: complex, end: complex, point: complex) -> float:
    return ((end - start).conjugate() * (point - start)).imag


def _label_frame(
    header: images.Header, shapes: list[Shape], size: Size | None, notes: ReadNotes, name: str
) -> tuple[int, Size] | None:
    """Return the EXIF orientation to apply to the labels and their image size after it, or None if unknown."""
    upright = width, height = header.width, header.height
    if size == NORMALISED:
        return 1, NORMALISED
    if not size or min(size) <= 0:
        if header.orientation <= 4:
            return 1, upright
        size = (height, width) if not _all_fit(shapes, upright) and _all_fit(shapes, (height, width)) else upright
    if size == upright:
        return 1, upright
    if header.orientation > 4 and same_aspect_ratio(size[::-1], upright) and not same_aspect_ratio(size, upright):
        notes.tally("Images labelled before their EXIF rotation, whose labels were turned with them", name)
        return header.orientation, size[::-1]
    if same_aspect_ratio(size, upright):
        notes.tally("Images resized since they were labelled, whose labels were scaled with them", name)
        return 1, size
    # The stated size is a slip if it is nearly right, has its sides swapped, or cannot hold its own boxes.
    nearly = abs(size[0] - width) <= 0.01 * width and abs(size[1] - height) <= 0.01 * height
    if not shapes or nearly or (_all_fit(shapes, upright) and (size == (height, width) or not _all_fit(shapes, size))):
        if shapes and not nearly:
            notes.tally("Images whose labels state a wrong size, which was not used", name)
        return 1, upright
    return None


def _all_fit(shapes: list[Shape], size: Size) -> bool:
    return all(shape.box[2] <= size[0] + 1 and shape.box[3] <= size[1] + 1 for shape in shapes)


def same_aspect_ratio(size: Size, other: Size) -> bool:
    """Whether two sizes have the same aspect ratio, within a pixel of rounding."""
    return abs(size[0] * other[1] - size[1] * other[0]) <= max(*size, *other)


def check_aspect_ratio(path: str, values: NDArray[Any], header: images.Header) -> None:
    """Check that a mask has its image's aspect ratio. Its size may differ."""
    size, own = (header.width, header.height), (values.shape[1], values.shape[0])
    if not (same_aspect_ratio(own, size) or (header.orientation > 4 and same_aspect_ratio(own[::-1], size))):
        raise images.ImageError(path, f"it is {own[0]} x {own[1]}, and its image is {size[0]} x {size[1]}")


def _transform_points(flat: list[float], orientation: int, frame: Size, width: int, height: int) -> list[float]:
    """Return x1, y1, x2, y2, ... in the upright image, rounded to a thousandth of a pixel."""
    if orientation > 4:
        flat = [flat[index ^ 1] for index in range(len(flat))]
    scales = itertools.cycle((width / frame[0], height / frame[1]))
    moved = [round(value * scale, 3) for value, scale in zip(flat, scales, strict=False)]
    if orientation in (6, 7):
        moved[::2] = [round(width - x, 3) for x in moved[::2]]
    if orientation in (7, 8):
        moved[1::2] = [round(height - y, 3) for y in moved[1::2]]
    return moved


def _transform_shape(shape: Shape, orientation: int, frame: Size, width: int, height: int) -> None:
    how = orientation, frame, width, height
    has_area = shape.box[0] < shape.box[2] and shape.box[1] < shape.box[3]
    shape.box = _transform_points(shape.box, *how) if has_area else [0, 0, 0, 0]
    if orientation > 1:
        shape.box = bounding_box(shape.box)
    shape.polygons = shape.polygons and [_transform_points(outline, *how) for outline in shape.polygons]
    shape.points = shape.points and [
        [*_transform_points([x, y], *how), seen] if seen else [0, 0, 0] for x, y, seen in shape.points
    ]
    if shape.rle:
        stored = [round(side) for side in (frame[::-1] if orientation > 4 else frame)]
        if sum(shape.rle) == stored[0] * stored[1] <= images.MAX_PIXELS:
            region = images.apply_orientation(rle.decode(shape.rle, *stored), orientation).view(np.uint8)
            shape.rle = rle.encode(masks.resize_mask(region, width, height) > 0)
