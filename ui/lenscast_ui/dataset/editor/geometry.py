"""Moving and resizing objects. Each function makes a new shape, within an image of `size` (width, height)."""

from dataclasses import replace

import cv2
import numpy as np

from lenscast.labels import masks, rle
from lenscast.labels.records import Shape

Size = tuple[int, int]


def translated(shapes: list[Shape], dx: float, dy: float, size: Size) -> list[Shape]:
    """Translate the shapes together, stopping at the image's edge."""
    boxes = np.array([shape.box for shape in shapes], float).reshape(-1, 2, 2)
    shift = np.clip((dx, dy), -boxes.min(axis=(0, 1)), size - boxes.max(axis=(0, 1)))
    return [_mapped(shape, (box + shift).ravel().tolist(), size) for shape, box in zip(shapes, boxes, strict=True)]


def resized(shape: Shape, edges: tuple[int, ...], dx: float, dy: float, size: Size) -> Shape:
    """Move the given edges of a shape's box. An edge stops one pixel short of the opposite one.

    Keypoints stay where they are, since they mark places in the image.
    """
    box = list(shape.box)
    for edge in edges:
        low, high = (0, box[edge + 2] - 1) if edge < 2 else (box[edge - 2] + 1, size[edge % 2])
        box[edge] = min(max(box[edge] + (dx, dy)[edge % 2], low, 0), max(high, 0), size[edge % 2])
    return replace(_mapped(shape, box, size), points=shape.points)


def stretched(shape: Shape, old: Size, size: Size) -> Shape:
    """Take a shape from an image of the size `old` to the same place in one of `size`."""
    if old == size:
        return replace(shape)
    result = _mapped(replace(shape, rle=None), (np.divide(shape.box, old * 2) * (size * 2)).tolist(), size)
    if shape.rle:
        result.rle = rle.encode(masks.resize_mask(rle.decode(shape.rle, *old).view(np.uint8), *size) > 0)
    return result


def with_polygons(shape: Shape, polygons: list[list[float]]) -> Shape:
    corners = np.concatenate(polygons).reshape(-1, 2)
    box = _rounded([*corners.min(axis=0), *corners.max(axis=0)])
    return replace(shape, polygons=[_rounded(flat) for flat in polygons], box=box, rle=None)


def has_area(shape: Shape) -> bool:
    return shape.box[0] < shape.box[2] and shape.box[1] < shape.box[3]


def _mapped(shape: Shape, box: list[float], size: Size) -> Shape:
    """Scale and translate a shape, with its polygons, points and mask, to a new box."""
    old, new = np.reshape(shape.box, (2, 2)), np.reshape(box, (2, 2))
    scale = (new[1] - new[0]) / np.maximum(old[1] - old[0], 1e-6)
    shift = new[0] - old[0] * scale

    def moved(flat: list[float]) -> list[float]:
        return _rounded((np.reshape(flat, (-1, 2)) * scale + shift).ravel().tolist())

    result = replace(shape, box=_rounded(box))
    result.polygons = shape.polygons and [moved(flat) for flat in shape.polygons]
    result.points = shape.points and [[*moved(point[:2]), point[2]] if point[2] else point for point in shape.points]
    if shape.rle:
        matrix = np.column_stack([np.diag(scale), shift + (scale - 1) / 2])  # OpenCV counts from pixel centres
        region = np.ascontiguousarray(rle.decode(shape.rle, *size), np.uint8)
        result.rle = rle.encode(cv2.warpAffine(region, matrix, size, flags=cv2.INTER_NEAREST) > 0)
    return result


def _rounded(numbers: list[float]) -> list[float]:
    return [round(float(number), 2) for number in numbers]
