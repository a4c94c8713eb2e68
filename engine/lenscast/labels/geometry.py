"""Homogeneous 3x3 transforms in pixel coordinates, and their application to boxes, keypoints and polygons.

The origin is the outer corner of the first pixel.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lenscast.labels.sample import Sample

Matrix = NDArray[np.float64]
Size = tuple[int, int]  # width, height
Points = NDArray[np.float32]  # ..., 2
PointMapping = Callable[[Points], Points]

MIN_VISIBLE = 0.1
"""An object is dropped when less than this share of its box stays in the picture."""

FACE_MIRROR = (1, 0, 2, 4, 3)
"""The flip permutation of the usual five face landmarks: two eyes, the nose and two mouth corners."""

_CORNERS = np.array([[0, 1], [2, 1], [2, 3], [0, 3]])


def scale_translate(x: float = 0, y: float = 0, scale_x: float = 1, scale_y: float = 1) -> Matrix:
    """Return the matrix that scales and then translates."""
    return np.array(((scale_x, 0, x), (0, scale_y, y), (0, 0, 1)), np.float64)


def linear_about(x: float, y: float, a: float, b: float, c: float, d: float) -> Matrix:
    """Return the linear map [[a, b], [c, d]] with the fixed point (x, y)."""
    return np.array(((a, b, x - a * x - b * y), (c, d, y - c * x - d * y), (0, 0, 1)), np.float64)


def rotation_matrix(x: float, y: float, degrees: float, scale: float = 1) -> Matrix:
    """Return the rotation about (x, y), clockwise on the screen."""
    cos, sin = scale * math.cos(math.radians(degrees)), scale * math.sin(math.radians(degrees))
    return linear_about(x, y, cos, -sin, sin, cos)


def transform_points(matrix: Matrix, points: NDArray[np.floating]) -> NDArray[np.float32]:
    """Apply a matrix to points (..., 2)."""
    moved = points @ matrix[:, :2].T + matrix[:, 2]
    return (moved[..., :2] / np.maximum(moved[..., 2:], 1e-6)).astype(
        np.float32
    )  # points beyond the horizon end up far away


def corners(width: float, height: float) -> NDArray[np.float32]:
    return np.array(((0, 0), (width, 0), (width, height), (0, height)), np.float32)


def move_objects(
    sample: Sample, mapping: PointMapping, width: float, height: float, *, mirrored: bool = False, bends: bool = False
) -> Sample:
    """Return the sample with its objects mapped and clipped to `width` by `height`. Image and mask are unchanged.

    `bends` marks a non-linear mapping, for which edges are subdivided first.
    """
    if sample.boxes is None or not len(sample.boxes):
        return sample
    outlines = sample.boxes.take(_CORNERS, 1)
    outlines = mapping(_subdivided(outlines) if bends else outlines)
    unclipped = np.concatenate([outlines.min(1), outlines.max(1)], 1)
    boxes = np.minimum(np.maximum(unclipped, 0), np.array([width, height, width, height], np.float32))

    polygons = None
    if sample.polygons is not None:
        polygons = []
        for row, parts in enumerate(sample.polygons):
            moved = [mapping(_subdivided(part) if bends and len(part) < 32 else part) for part in parts if len(part)]
            inside = [clipped for part in moved if len(clipped := clip_polygon(part, width, height))]
            polygons.append(inside)
            if moved:  # an outline gives a tighter box than the old box's corners do
                unclipped[row], boxes[row] = _bounds(moved), _bounds(inside) if inside else 0

    points = sample.points
    if points is not None:
        xy = mapping(points[..., :2])
        visible = (points[..., 2] > 0) & (xy >= 0).all(-1) & (xy <= (width, height)).all(-1)
        points = np.concatenate([xy, points[..., 2:]], -1) * visible[..., None]
        if mirrored and sample.mirror:
            points = points[:, list(sample.mirror)]

    shown = np.divide(areas(boxes), np.maximum(areas(unclipped), 1e-12), dtype=np.float32)
    keep = shown > MIN_VISIBLE
    shown = shown if sample.shown is None else shown * sample.shown
    sample = replace(sample, boxes=boxes, points=points, polygons=polygons, shown=None if shown.min() == 1 else shown)
    return sample if keep.all() else sample.with_objects(keep)


def areas(boxes: NDArray[np.float32]) -> NDArray[np.float32]:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def _bounds(parts: list[Points]) -> NDArray[np.float32]:
    joined = np.concatenate(parts)
    return np.concatenate([joined.min(0), joined.max(0)])


def _subdivided(outline: Points, pieces: int = 8) -> Points:
    along = np.arange(pieces, dtype=np.float32)[:, None] / pieces
    edges = np.roll(outline, -1, -2) - outline
    return (outline[..., None, :] + edges[..., None, :] * along).reshape(*outline.shape[:-2], -1, 2)


def clip_polygon(outline: Points, width: float, height: float) -> Points:
    """Sutherland-Hodgman clipping to the frame."""
    for axis, limit, sign in ((0, 0, 1), (1, 0, 1), (0, width, -1), (1, height, -1)):
        depth = sign * (outline[:, axis] - limit)
        inside = depth >= 0
        if inside.all():
            continue
        crosses = inside != np.roll(inside, -1)
        along = depth / np.where(crosses, depth - np.roll(depth, -1), 1)
        crossing = outline + (np.roll(outline, -1, 0) - outline) * along[:, None]
        crossing[:, axis] = limit
        outline = np.stack([outline, crossing], 1)[np.stack([inside, crosses], 1)]
    return outline
