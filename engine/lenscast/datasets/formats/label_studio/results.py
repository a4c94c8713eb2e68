"""The results of one Label Studio annotation. Coordinates are percentages of the image's width and height."""

import cmath
import math
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenscast.core import images
from lenscast.datasets.parsing.coordinates import Size, bounding_box
from lenscast.datasets.parsing.documents import parse_class_name, parse_coordinate, parse_coordinates
from lenscast.datasets.parsing.instance_masks import OBJECT_CLASS
from lenscast.datasets.parsing.regions import BOX, LINE, OUTLINE, POINTS, ROTATED, Annotation, Region, ellipse_outline
from lenscast.labels import rle
from lenscast.labels.records import Shape

Value = dict[str, Any]

_GEOMETRY = ("x", "points", "rle", "vertices", "imageDataURL")


def is_region(value: Value) -> bool:
    return any(key in value for key in _GEOMETRY)


def parse_results(results: list[Value], image_size: Callable[[], Size]) -> Annotation:
    """The results with one id describe one region: its geometry, its label, its text and its choices."""
    annotation, values = Annotation(), defaultdict[Hashable, Value](dict)
    for index, result in enumerate(results):
        if not isinstance(value := result.get("value"), dict):
            continue
        if is_region(value):
            values[result.get("id") or index] |= value | {
                key: result[key] for key in ("parentID", "score") if result.get(key)
            }
            if result.get("original_width") and result.get("original_height"):
                width, height = parse_coordinates([result["original_width"], result["original_height"]])
                annotation.size = width, height
        else:
            annotation.tags += _choices(value)
            annotation.text = _text(value) or annotation.text
    if values:
        annotation.size = size = annotation.size or image_size()
        regions = {key: region for key, value in values.items() if (region := _region(value, size))}
        _group_points(regions, values, results)
        annotation.regions = list(regions.values())
    return annotation


def _choices(value: Value) -> list[str]:
    """Of a path through a taxonomy or through nested choices, the last part is the class."""
    given = value.get("choices") or value.get("taxonomy") or []
    return [parse_class_name(each[-1] if isinstance(each, list) else each) for each in _as_list(given)]


def _text(value: Value) -> str | None:
    text = " ".join(map(str, _as_list(value.get("text") or [])))
    return text.encode(errors="replace").decode() or None


def _as_list(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _region(value: Value, size: Size) -> Region | None:
    """None stands for a brush mask that has been erased."""
    keys = [key for key in value if key.endswith("labels")]
    names = [parse_class_name(name) for key in keys for name in _as_list(value[key])] or _choices(value)
    if keys and not names and not _text(value):
        raise ValueError("a region has no label")
    shape = Shape(names[0] if names else OBJECT_CLASS, [], text=_text(value))
    if further := [name for name in dict.fromkeys([*names, *_choices(value)]) if name != shape.label]:
        shape.attributes = dict.fromkeys(further, True)
    region = Region(OUTLINE, shape, score=parse_coordinate(value["score"]) if value.get("score") else None)
    scale, degrees = np.divide(size, 100), parse_coordinate(value.get("rotation") or 0)

    def pixels(x: str, y: str) -> list[float]:
        return (scale * parse_coordinates([value[x], value[y]])).round(3).tolist()

    if "rle" in value:
        inside = decode_brush(value["rle"], round(size[0]), round(size[1]))
        shape.rle, shape.box = rle.encode(inside), rle.bounds(inside)
        return region if inside.any() else None
    if "points" in value:
        outline = (
            (np.array([parse_coordinates(point[:2]) for point in value["points"]]) * scale).round(3).ravel().tolist()
        )
    elif "radiusX" in value:
        outline = ellipse_outline(pixels("x", "y"), pixels("radiusX", "radiusY"), degrees)
    elif "height" not in value:  # a keypoint, whose width is that of its dot
        return Region(POINTS, shape, [(shape.label, [*pixels("x", "y"), 2])])
    else:
        start, (width, height) = complex(*pixels("x", "y")), pixels("width", "height")
        turn = cmath.rect(1, math.radians(degrees))  # about the top left corner
        corners = (start + corner * turn for corner in (0, width, complex(width, height), 1j * height))
        outline = [round(part, 3) for corner in corners for part in (corner.real, corner.imag)]
        region.kind = ROTATED if degrees % 180 else BOX
    if len(outline) < 6:
        return Region(LINE, shape)
    shape.box, shape.polygons = bounding_box(outline), None if region.kind == BOX else [outline]
    return region


def _group_points(regions: dict[Hashable, Region], values: dict[Hashable, Value], results: list[Value]) -> None:
    """A keypoint belongs to the region that is its parent, or that a relation joins it to."""
    links = [(each.get("from_id"), each.get("to_id")) for each in results if each.get("type") == "relation"]
    links += [(key, value.get("parentID")) for key, value in values.items()]
    for one, other in (*links, *(link[::-1] for link in links)):
        if one in regions and other in regions and regions[one].kind == POINTS != regions[other].kind:
            regions[one].group = regions[other].group = other


def decode_brush(data: list[int], width: int, height: int) -> NDArray[np.bool_]:
    """Decode the RGBA bytes of a brush mask, of which only the opacity counts.

    The bits give the number of bytes, the bits of a byte and four sizes of a count. Each run then has a flag for
    one repeated value or several different ones, which of the sizes its count has, the count, and the values.
    """
    bits, at = f"{int.from_bytes(bytes(list(data))):0{8 * len(data)}b}", 0

    def take(count: int) -> int:
        nonlocal at
        at += count
        return int(bits[at - count : at], 2)

    total, word, sizes = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)]
    if total != 4 * width * height or not 0 < width * height <= images.MAX_PIXELS or min(width, height) < 0:
        raise ValueError("the mask is not as large as its image")
    ends, values = [0], []
    while ends[-1] < total:
        repeated, count = take(1), take(sizes[take(2)]) + 1
        for step in [count] if repeated else [1] * count:
            ends.append(min(ends[-1] + step, total))
            values.append(take(word))
    opacities, counts = np.array(values), np.diff(np.array(ends) // 4)
    return np.repeat(2 * opacities > opacities[counts > 0].max(), counts).reshape(height, width)
