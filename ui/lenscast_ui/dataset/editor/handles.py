"""The handles of a selected object: where each is, and what dragging it does."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QPainter, QPen

from lenscast.labels.records import Shape
from lenscast_ui.dataset.editor import geometry, rotation
from lenscast_ui.dataset.editor.canvas import LabelCanvas
from lenscast_ui.theme import theme

Cursor = Qt.CursorShape
HANDLE_RADIUS = 7  # pixels of the screen within which the pointer is on a handle
_GAP, _STALK = 10, 24  # pixels of the screen: from an outline to its box's handles, and to the one that turns a box
_MIN_EDGE = 24  # pixels of the screen; on a shorter edge, the corners' handles leave no room for a third
_SNAP = 15  # degrees
_CORNERS, _SIDES = ((0, 1), (2, 1), (2, 3), (0, 3)), ((0,), (1,), (2,), (3,))  # the edges that each handle moves
_RESIZE_CURSORS = Cursor.SizeHorCursor, Cursor.SizeFDiagCursor, Cursor.SizeVerCursor, Cursor.SizeBDiagCursor


@dataclass(frozen=True, slots=True)
class Handle:
    kind: Literal["edge", "vertex", "point", "turn"]
    place: QPointF
    moved: Callable[[QPointF, bool], Shape]  # the shape once the handle has moved by so much, with Shift or without
    cursor: Qt.CursorShape = Cursor.CrossCursor
    index: tuple[int, ...] = ()  # of a vertex: which outline, and where in it; of a keypoint: its number
    root: QPointF | None = None  # where its stalk starts


def handles_of(canvas: LabelCanvas, shape: Shape) -> list[Handle]:
    size = canvas.image_size()
    if canvas.rotates:
        return list(_rotated_handles(canvas, shape))
    handles = [
        Handle("point", QPointF(x, y), partial(_with_point, canvas, shape, number), Cursor.SizeAllCursor, (number,))
        for number, (x, y, seen) in enumerate(shape.points or ())
        if seen
    ]
    for part, flat in enumerate(shape.polygons or ()):
        for place in range(0, len(flat) - 1, 2):
            moved = partial(_with_vertex, canvas, shape, part, place)
            handles.append(Handle("vertex", QPointF(*flat[place : place + 2]), moved, index=(part, place)))
    gap = _GAP / canvas.scale if shape.polygons else 0  # clear of the vertices
    box = np.add(shape.box, (-gap, -gap, gap, gap))
    for edges in _CORNERS if shape.polygons else _CORNERS + _SIDES:
        spot = (box[:2] + box[2:]) / 2
        spot[[edge % 2 for edge in edges]] = box[list(edges)]
        moved = partial(_resized, geometry.resized, shape, edges, size)
        handles.append(Handle("edge", QPointF(*spot), moved, _resize_cursor(edges, 0)))
    return handles


def handle_at(handles: Iterable[Handle], point: QPointF, scale: float) -> Handle | None:
    nearest = min(handles, key=lambda handle: QLineF(handle.place, point).length(), default=None)
    return nearest if nearest and QLineF(nearest.place, point).length() * scale <= HANDLE_RADIUS else None


def paint_handles(painter: QPainter, canvas: LabelCanvas, handles: Iterable[Handle]) -> None:
    """Keypoints are drawn with their object."""
    view, accent = canvas.view(), theme.colour("accent")
    for handle in sorted(handles, key=lambda handle: handle.root is None):
        at = view.map(handle.place)
        painter.setPen(QPen(accent, 1.2))
        painter.setBrush(Qt.GlobalColor.white)
        if handle.root is not None:
            painter.setPen(QPen(Qt.GlobalColor.white, 1.5))
            painter.setBrush(accent)
            painter.drawLine(view.map(handle.root), at)
            painter.drawEllipse(at, 5.5, 5.5)
        elif handle.kind == "vertex":
            painter.drawEllipse(at, 3.2, 3.2)
        elif handle.kind == "edge":
            painter.drawRect(QRectF(-3.5, -3.5, 7, 7).translated(at))


def _rotated_handles(canvas: LabelCanvas, shape: Shape) -> Iterator[Handle]:
    """The one that turns the box stands on its top edge, unless it could not be reached there."""
    size, scale, room = canvas.image_size(), canvas.scale, QRectF(canvas.rect()).adjusted(6, 6, -6, -6)
    box = rotation.box_from(shape, size)
    for edges in _CORNERS + _SIDES:
        if len(edges) == 2 or (box.height, box.width)[edges[0] % 2] * scale >= _MIN_EDGE:
            moved = partial(_resized, rotation.resized, shape, edges, size)
            yield Handle("edge", QPointF(*rotation.place_on(box, edges)), moved, _resize_cursor(edges, box.angle))
    places = {edge: QPointF(*rotation.place_on(box, (edge,), _STALK / scale)) for edge in (1, 3, 0, 2)}
    top = next((edge for edge, place in places.items() if room.contains(canvas.view().map(place))), 1)
    centre, place = QPointF(box.x, box.y), places[top]

    def turned(by: QPointF, snaps: bool) -> Shape:
        return rotation.turned(shape, QLineF(centre, place + by).angleTo(QLineF(centre, place)), size, _SNAP * snaps)

    yield Handle("turn", place, turned, Cursor.PointingHandCursor, root=QPointF(*rotation.place_on(box, (top,))))


def _resize_cursor(edges: tuple[int, ...], angle: float) -> Qt.CursorShape:
    across, down = (sum((edge - 1 - axis) for edge in edges if edge % 2 == axis) for axis in (0, 1))
    return _RESIZE_CURSORS[round((math.degrees(math.atan2(down, across)) + angle) / 45) % 4]


def _resized(
    resize: Callable[..., Shape], shape: Shape, edges: tuple[int, ...], size: geometry.Size, by: QPointF, _: bool
) -> Shape:
    return resize(shape, edges, by.x(), by.y(), size)


def _with_vertex(canvas: LabelCanvas, shape: Shape, part: int, place: int, by: QPointF, _: bool) -> Shape:
    polygons = [list(flat) for flat in shape.polygons or ()]
    point = canvas.inside(QPointF(*polygons[part][place : place + 2]) + by)
    polygons[part][place : place + 2] = point.x(), point.y()
    return geometry.with_polygons(shape, polygons)


def _with_point(canvas: LabelCanvas, shape: Shape, number: int, by: QPointF, _: bool) -> Shape:
    points = [list(point) for point in shape.points or ()]
    point = canvas.inside(QPointF(*points[number][:2]) + by)
    points[number][:2] = round(point.x(), 2), round(point.y(), 2)
    return replace(shape, points=points)
