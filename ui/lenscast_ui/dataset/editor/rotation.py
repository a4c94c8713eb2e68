"""Moving, resizing and turning rotated boxes. Each function makes a new shape, in an image of `size`.

A box's centre stays in the image, and its corners need not. Its edges are numbered as a plain box's were before it was
turned: left, top, right, bottom.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lenscast.labels.records import Shape
from lenscast.labels.rotated import RotatedBox, is_rectangle
from lenscast_ui.dataset.editor.geometry import Size


def box_from(shape: Shape, size: Size) -> RotatedBox:
    """The first two corners stay the top edge, so that the handles do not jump while the box changes."""
    if not (shape.polygons or shape.rle):
        left, top, right, bottom = shape.box
        return RotatedBox((left + right) / 2, (top + bottom) / 2, right - left, bottom - top)
    if not (shape.polygons and is_rectangle(shape)):
        return RotatedBox.of(shape, *size)
    first, second, third, fourth = corners = np.reshape(shape.polygons[0], (4, 2))
    across, down = (second - first + third - fourth) / 2, (fourth - first + third - second) / 2
    if min(np.hypot(*across), np.hypot(*down)) < 0.5:  # the corners are not in the order of the edge
        return RotatedBox.of(shape, *size)
    (x, y), angle = corners.mean(0).tolist(), float(np.degrees(np.arctan2(across[1], across[0])))
    return RotatedBox(x, y, float(np.hypot(*across)), float(np.hypot(*down)), angle)


def normals(box: RotatedBox) -> NDArray[np.float64]:
    """4, 2: the direction in which each edge faces."""
    cos, sin = np.cos(np.radians(box.angle)), np.sin(np.radians(box.angle))
    return np.array([(-cos, -sin), (sin, -cos), (cos, sin), (-sin, cos)])


def place_on(box: RotatedBox, edges: tuple[int, ...], gap: float = 0) -> NDArray[np.float64]:
    """The middle of an edge or the corner of two, or the place `gap` outside that."""
    reach = np.array([(box.width, box.height)[edge % 2] / 2 + gap for edge in edges])
    return reach @ normals(box)[list(edges)] + (box.x, box.y)


def translated(shapes: list[Shape], dx: float, dy: float, size: Size) -> list[Shape]:
    boxes = [box_from(shape, size) for shape in shapes]
    centres = np.array([box[:2] for box in boxes]).reshape(-1, 2)
    dx, dy = np.clip((dx, dy), np.minimum(-centres.min(0), 0), np.maximum(size - centres.max(0), 0)).tolist()
    return [_with_box(s, b._replace(x=b.x + dx, y=b.y + dy), size) for s, b in zip(shapes, boxes, strict=True)]


def resized(shape: Shape, edges: tuple[int, ...], dx: float, dy: float, size: Size) -> Shape:
    """Move edges along the box's own axes. An edge stops one pixel short of the opposite one."""
    box = box_from(shape, size)
    centre, sides = np.array(box[:2]), [box.width, box.height]
    for edge in edges:
        normal = normals(box)[edge]
        growth = max(float(normal @ (dx, dy)), 1 - sides[edge % 2])
        sides[edge % 2] += growth
        centre += normal * growth / 2
    x, y = centre.clip(0, size).tolist()
    return _with_box(shape, RotatedBox(x, y, sides[0], sides[1], box.angle), size)


def grown(shape: Shape, dx: float, dy: float, size: Size) -> Shape:
    """For an arrow key: move the edge that faces most nearly right by `dx`, or the one after it by `dy`."""
    facing = normals(box_from(shape, size))
    edge = (int(facing[:, 0].argmax()) + bool(dy)) % 4
    dx, dy = (facing[edge] * (dx + dy)).tolist()
    return resized(shape, (edge,), dx, dy, size)


def turned(shape: Shape, degrees: float, size: Size, step: float = 0) -> Shape:
    """Turn clockwise about the centre; with `step`, to the nearest multiple of that."""
    box = box_from(shape, size)
    angle = box.angle + degrees
    return _with_box(shape, box._replace(angle=round(angle / step) * step if step else angle), size)


def _with_box(shape: Shape, box: RotatedBox, size: Size) -> Shape:
    new = box.shape(shape.label, *size)
    return replace(shape, box=new.box, polygons=new.polygons, rle=None)
