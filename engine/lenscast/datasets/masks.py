"""From mask files, polygons and run lengths to one array of class numbers."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from lenscast import images
from lenscast.datasets import rle
from lenscast.datasets.records import Mask, Record, Shape
from lenscast.sample import IGNORE

BRIGHT = 128  # in a binary mask, the object starts here


def stored_values(source: str | bytes, colours: bool = False) -> NDArray[Any]:
    """A mask's H, W indices or greys; or H, W, 3 if it is in colour, or with `colours`."""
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
    """One number a pixel: 0 or 1 for 'binary', the index, or 0xRRGGBB."""
    if reading == "binary":
        return ((values.max(axis=2) if values.ndim == 3 else values) >= BRIGHT).view(np.uint8)
    if values.ndim == 2:
        return values
    red, green, blue = np.moveaxis(values.astype(np.uint32), 2, 0)
    return red << 16 | green << 8 | blue if reading == "colours" else values.max(axis=2)


def class_mask(record: Record, numbers: Mapping[str, int], unpainted: int = 0) -> NDArray[np.uint8] | None:
    """The record's mask, or else its objects painted in order, at the size of its upright image."""
    if record.mask:
        mask = _from_file(record.mask, numbers, unpainted)
        if record.width and mask.shape != (record.height, record.width):
            header = images.read_header(record.path)
            if header.orientation > 4 and (mask.shape[1] > mask.shape[0]) != (header.width > header.height):
                mask = images.turn_upright(mask, header.orientation)
        return resized(mask, record.width, record.height) if record.width else mask
    if record.shapes is None:
        return None
    mask = np.full((record.height, record.width), unpainted, np.uint8)
    for shape in sorted(record.shapes, key=lambda shape: not shape.ignore):  # an object in a crowd still counts
        mask[region(shape, record.width, record.height)] = _number(None if shape.ignore else shape.label, numbers)
    return mask


def resized(mask: NDArray[Any], width: int, height: int) -> NDArray[Any]:
    if mask.shape == (height, width):
        return mask
    return cv2.resize(np.ascontiguousarray(mask), (width, height), interpolation=cv2.INTER_NEAREST_EXACT)


def region(shape: Shape, width: int, height: int) -> NDArray[np.bool_]:
    if shape.rle:
        return rle.decode(shape.rle, width, height)
    inside = np.zeros((height, width), bool)
    for outline in shape.polygons or [corners(shape.box)]:
        _fill(inside, np.array(outline, float).reshape(-1, 2))
    return inside


def corners(box: Sequence[float]) -> list[float]:
    left, top, right, bottom = box
    return [left, top, right, top, right, bottom, left, bottom]


def outlines(inside: NDArray[np.bool_]) -> list[list[float]]:
    """Polygons along the outer edges of a region's pixels. Holes are lost."""
    # Contours run through the centres of pixels; at twice the size those round to the corners.
    doubled = inside.repeat(2, axis=0).repeat(2, axis=1).view(np.uint8)
    contours, _ = cv2.findContours(doubled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    points = ((contour[:, 0] + 1) // 2 for contour in contours)
    return [line[(line != np.roll(line, 1, axis=0)).any(axis=1)].ravel().tolist() for line in points]


def _fill(inside: NDArray[np.bool_], points: NDArray[np.float64]) -> None:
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
        return np.array([unpainted, _number(mask.label, numbers) if mask.label else unpainted], np.uint8)[stored]
    legend = {int(key[1:], 16) if key[0] == "#" else int(key): name for key, name in (mask.legend or {}).items()}
    if mask.reading == "indices":
        table = np.full(65536, IGNORE, np.uint8)
        table[list(legend)] = [_number(name, numbers) for name in legend.values()]
        return table[stored]
    result = np.full(stored.shape, IGNORE, np.uint8)
    for code, name in legend.items():
        result[stored == code] = _number(name, numbers)
    return result


def _number(name: str | None, numbers: Mapping[str, int]) -> int:
    return IGNORE if name is None else min(numbers.get(name, IGNORE), IGNORE)
