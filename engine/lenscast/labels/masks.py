"""Converts between mask files, polygons, run lengths and arrays of class indices."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageOps

from lenscast.core import images
from lenscast.labels import rle
from lenscast.labels.records import Mask, Record, Shape
from lenscast.labels.sample import IGNORE

BRIGHT = 128  # in a binary mask, the object starts here

_Point = tuple[int, int]


def stored_values(source: str | bytes, colours: bool = False) -> NDArray[Any]:
    """Return a mask file's H, W indices or grey levels. Return H, W, 3 if it is coloured or `colours` is set."""
    header = images.read_header(source)  # refuses what is no image, or too large
    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image:
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode in ("P", "L") or (header.deep and len(image.getbands()) == 1):
                if not colours:
                    return np.asarray(image).clip(0, 65535).astype(np.uint16) if header.deep else np.asarray(image)
                return np.asarray(image.convert("RGB"))
            pixels = np.asarray(image.convert("RGBA"))
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        name = "The mask" if isinstance(source, bytes) else Path(source)
        raise images.ImageError(name, "the file is cut short or damaged") from error
    colour, alpha = pixels[..., :3], pixels[..., 3:]
    if alpha.min() < 255:
        # Paint on a transparent layer. Where it is all black, only its opacity tells it from the background.
        colour = (colour * (alpha >= BRIGHT)) if colour.any() else np.repeat(alpha, 3, axis=2)
    return colour if colours or (colour != colour[..., :1]).any() else colour[..., 0]


def codes(values: NDArray[Any], reading: str) -> NDArray[Any]:
    """Return one number for each pixel: 0 or 1 for 'binary', the index, or 0xRRGGBB."""
    if reading == "binary":
        return ((values.max(axis=2) if values.ndim == 3 else values) >= BRIGHT).view(np.uint8)
    if values.ndim == 2:
        return values
    red, green, blue = np.moveaxis(values.astype(np.uint32), 2, 0)
    return red << 16 | green << 8 | blue if reading == "colours" else values.max(axis=2)


def class_mask(record: Record, numbers: Mapping[str, int], unpainted: int = 0) -> NDArray[np.uint8] | None:
    """Return the record's mask, or else its rasterised shapes, at the size of its upright image."""
    if record.mask:
        mask = _from_file(record.mask, numbers, unpainted)
        if record.width and mask.shape != (record.height, record.width):
            return resize_mask(fit_to_image(mask, images.read_header(record.path)), record.width, record.height)
        return mask
    if record.shapes is None:
        return None
    return rasterize(record.shapes, record.width, record.height, numbers, unpainted)


def defect_mask(record: Record) -> NDArray[np.bool_] | None:
    """Return where the defects are in a picture that has a class and a mask of that class."""
    if not (record.mask and record.label and record.label in (record.mask.areas or ())):
        return None
    return np.asarray(class_mask(record, {record.label: 1})) == 1


def rasterize(
    shapes: Sequence[Shape], width: int, height: int, numbers: Mapping[str, int], unpainted: int = 0
) -> NDArray[np.uint8]:
    """Rasterise shapes. Smaller shapes are drawn on top, so that none is hidden by one that surrounds it."""

    def z_order(shape: Shape) -> tuple[int, bool]:
        area = sum(shape.rle[1::2]) if shape.rle else int(np.count_nonzero(patch_of(shape, width, height).inside))
        return -area, not shape.ignore

    mask = np.full((height, width), unpainted, np.uint8)
    for shape in sorted(shapes, key=z_order):
        patch = patch_of(shape, width, height)
        patch.of(mask)[patch.inside] = _class_index(None if shape.ignore else shape.label, numbers)
    return mask


def fit_to_image(mask: NDArray[Any], header: images.Header) -> NDArray[Any]:
    """Resize a mask to its upright image. A mask drawn before the image's EXIF rotation is rotated first."""
    if header.orientation > 4 and (mask.shape[1] > mask.shape[0]) != (header.width > header.height):
        mask = images.apply_orientation(mask, header.orientation)
    return resize_mask(mask, header.width, header.height)


def resize_mask(mask: NDArray[Any], width: int, height: int) -> NDArray[Any]:
    if mask.shape == (height, width):
        return mask
    return cv2.resize(np.ascontiguousarray(mask), (width, height), interpolation=cv2.INTER_NEAREST_EXACT)


def region(shape: Shape, width: int, height: int) -> NDArray[np.bool_]:
    inside, patch = np.zeros((height, width), bool), patch_of(shape, width, height)
    patch.of(inside)[:] = patch.inside
    return inside


def patch_of(shape: Shape, width: int, height: int) -> rle.Patch:
    if shape.rle:
        return rle.decode_patch(shape.rle, height)
    return outline_patch(shape.polygons or [box_polygon(shape.box)], width, height)


def outline_patch(polygons: Sequence[ArrayLike], width: int, height: int) -> rle.Patch:
    """Return the union of polygons, within an image of this size."""
    lines = [np.array(outline, float).reshape(-1, 2) for outline in polygons]
    points = np.concatenate(lines).clip(0, [width, height])
    start, end = np.floor(points.min(axis=0)).astype(int), np.ceil(points.max(axis=0)).astype(int)
    inside = np.zeros((end - start)[::-1], bool)
    for line in lines:
        _fill_polygon(inside, line - start)
    return rle.Patch(int(start[0]), int(start[1]), inside)


def mask_area(shape: Shape) -> float:
    """Return the area of an object's mask or polygons, or else of its box, without drawing it."""
    lines = (np.array(line, np.float32).reshape(-1, 2) for line in shape.polygons or ())
    left, top, right, bottom = shape.box
    return sum((shape.rle or [])[1::2]) or sum(map(cv2.contourArea, lines)) or (right - left) * (bottom - top)


def component_shapes(inside: NDArray[np.bool_], label: str) -> list[Shape]:
    """Return a shape for each 8-connected component."""
    height, width = inside.shape
    _, parts, stats, _ = cv2.connectedComponentsWithStats(np.ascontiguousarray(inside).view(np.uint8))
    shapes = []
    for number, (left, top, box_width, box_height, _) in enumerate(stats[1:].tolist(), 1):
        patch = rle.Patch(left, top, parts[top : top + box_height, left : left + box_width] == number)
        shapes.append(Shape(label, list(patch.box), rle=rle.encode_patch(patch, width, height)))
    return shapes


def polygons_of(shape: Shape, width: int, height: int) -> list[list[float]]:
    """Return polygons that cover the same pixels as the shape."""
    if not shape.rle:
        return shape.polygons or [box_polygon(shape.box)]
    left, top, inside = patch_of(shape, width, height)
    lines = outlines(inside) if inside.size else []
    return [(np.reshape(line, (-1, 2)) + np.array([left, top])).ravel().tolist() for line in lines]


def box_polygon(box: Sequence[float]) -> list[float]:
    left, top, right, bottom = box
    return [left, top, right, top, right, bottom, left, bottom]


def outlines(inside: NDArray[np.bool_]) -> list[list[float]]:
    """Trace a polygon along the pixel edges of each component. A cut of zero width connects each hole."""
    # Contours run through the centres of pixels; at twice the size those round to the corners.
    doubled = inside.repeat(2, axis=0).repeat(2, axis=1).view(np.uint8)
    contours, hierarchy = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    outer: list[list[_Point]] = []
    holes: dict[_Point, list[_Point]] = {}  # by the point on the edge straight above, where the cut begins
    for contour, (*_, parent) in zip(contours, hierarchy[0] if contours else (), strict=True):
        points = (contour[:, 0] + 1) // 2
        ring = [(x, y) for x, y in points[(points != np.roll(points, 1, axis=0)).any(axis=1)].tolist()]
        if parent < 0:
            outer.append(ring)
            continue
        first = ring.index(min(ring, key=lambda point: point[::-1]))
        x, y = ring[first]
        gaps = np.flatnonzero(~inside[:y, x])
        holes[x, int(gaps[-1]) + 1 if len(gaps) else 0] = ring[first:] + ring[: first + 1]
    return [_corner_points(_with_holes(ring, holes)) for ring in outer]


def _with_holes(ring: list[_Point], holes: dict[_Point, list[_Point]]) -> list[_Point]:
    line, stack = [], ring[::-1]
    while stack:
        line.append(point := stack.pop())
        if hole := holes.pop(point, None):
            stack += [point, *hole[::-1]]
    return line


def _corner_points(line: list[_Point]) -> list[float]:
    """Return the points at which a closed line changes direction."""
    points = np.array(line)
    steps = np.sign(points - np.roll(points, 1, axis=0))
    return points[(steps != np.roll(steps, -1, axis=0)).any(axis=1)].ravel().tolist()


def _fill_polygon(inside: NDArray[np.bool_], points: NDArray[np.float64]) -> None:
    """Set the pixels whose centres are in the polygon. OpenCV would add those that its edge only touches."""
    height, width = inside.shape
    ends = np.roll(points, -1, axis=0)
    first, last = np.sort(np.ceil(np.stack([points[:, 1], ends[:, 1]]) - 0.5).clip(0, height).astype(int), axis=0)
    counts = last - first
    if not counts.any():
        return
    edges = np.repeat(np.arange(len(points)), counts)
    rows = np.arange(len(edges)) - np.repeat(counts.cumsum() - counts - first, counts)
    (x1, y1), (x2, y2) = points[edges].T, ends[edges].T
    columns = np.ceil(x1 + (rows + 0.5 - y1) * (x2 - x1) / (y2 - y1) - 0.5).clip(0, width).astype(int)
    top, left = rows.min(), columns.min()
    crossings = np.zeros((rows.max() - top + 1, columns.max() - left + 1), bool)
    np.logical_xor.at(crossings, (rows - top, columns - left), True)
    inside[top : rows.max() + 1, left : columns.max()] |= np.logical_xor.accumulate(crossings, axis=1)[:, :-1]


def _from_file(mask: Mask, numbers: Mapping[str, int], unpainted: int) -> NDArray[np.uint8]:
    stored = codes(stored_values(mask.path, mask.reading == "colours"), mask.reading)
    if mask.reading == "binary":
        return np.array([unpainted, _class_index(mask.label, numbers) if mask.label else unpainted], np.uint8)[stored]
    legend = {int(key[1:], 16) if key[0] == "#" else int(key): name for key, name in (mask.legend or {}).items()}
    if mask.reading == "indices":
        table = np.full(65536, IGNORE, np.uint8)
        table[list(legend)] = [_class_index(name, numbers) for name in legend.values()]
        return table[stored]
    result = np.full(stored.shape, IGNORE, np.uint8)
    for code, name in legend.items():
        result[stored == code] = _class_index(name, numbers)
    return result


def _class_index(name: str | None, numbers: Mapping[str, int]) -> int:
    return IGNORE if name is None else min(numbers.get(name, IGNORE), IGNORE)
