"""The tool that selects objects, moves them, and drags their corners, vertices and points."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QMouseEvent, QPainter, QPen

from lenscast.labels.records import Shape
from lenscast_ui.dataset.editor import geometry
from lenscast_ui.dataset.editor.canvas import LabelCanvas, Tool
from lenscast_ui.dataset.overlay import box_of, shape_path
from lenscast_ui.theme import theme

Cursor = Qt.CursorShape
HANDLE_RADIUS = 7  # pixels of the screen within which the pointer is on a handle
_DRAG_THRESHOLD = 3  # and within which a drag is still a click
_RESIZE_CURSORS = {  # the edges of the box that each handle moves
    (0, 1): Cursor.SizeFDiagCursor,
    (2, 3): Cursor.SizeFDiagCursor,
    (2, 1): Cursor.SizeBDiagCursor,
    (0, 3): Cursor.SizeBDiagCursor,
    (0,): Cursor.SizeHorCursor,
    (2,): Cursor.SizeHorCursor,
    (1,): Cursor.SizeVerCursor,
    (3,): Cursor.SizeVerCursor,
}


@dataclass(frozen=True, slots=True)
class _Handle:
    place: QPointF
    moved: Callable[[QPointF], Shape]  # the shape once the handle has moved by so much
    cursor: Qt.CursorShape = Cursor.CrossCursor
    vertex: tuple[int, int] | None = None  # which outline, and where in it


class SelectTool(Tool):
    hint = "Drag an object or its handles. Shift or a frame selects several. Double-click adds or removes a vertex."
    cursor = Cursor.ArrowCursor

    def __init__(self, canvas: LabelCanvas) -> None:
        super().__init__(canvas)
        self._start = QPointF()
        self._before: list[Shape] = []
        self._handle: _Handle | None = None
        self._rubber_band: QRectF | None = None
        self._moving = False

    def press(self, point: QPointF, event: QMouseEvent) -> None:
        canvas, adding = self.canvas, bool(event.modifiers())
        self.active, self._moving, self._start, self._before = True, False, point, list(canvas.shapes)
        self._handle, row = self._handle_at(point), self._shape_at(point)
        if self._handle:
            return
        if row is None:
            self._rubber_band = QRectF(point, point)
            canvas.select(canvas.selected if adding else [])
        elif adding:
            canvas.select(set(canvas.selected) ^ {row})
        elif row not in canvas.selected:
            canvas.select([row])

    def drag(self, point: QPointF, event: QMouseEvent) -> None:
        canvas, by = self.canvas, point - self._start
        self._moving |= by.manhattanLength() * canvas.scale > _DRAG_THRESHOLD
        if not (self.active and self._moving):
            return
        if self._rubber_band is not None:
            self._rubber_band = QRectF(self._start, point).normalized()
        elif self._handle:
            if geometry.has_area(shape := self._handle.moved(by)):
                canvas.shapes[canvas.selected[0]] = shape
        elif canvas.selected:
            moved = geometry.translated(
                [self._before[row] for row in canvas.selected], by.x(), by.y(), canvas.image_size()
            )
            for row, shape in zip(canvas.selected, moved, strict=True):
                canvas.shapes[row] = shape

    def release(self, point: QPointF) -> None:
        canvas, rubber_band, active = self.canvas, self._rubber_band, self.active
        self.active, self._rubber_band = False, None
        if rubber_band is not None:
            canvas.select(
                {*canvas.selected, *(row for row, s in enumerate(canvas.shapes) if rubber_band.contains(box_of(s)))}
            )
        elif active and canvas.shapes != self._before:
            canvas.select(canvas.selected)
            canvas.shapes_edited.emit("Reshape an object" if self._handle else "Move objects")

    def cancel(self) -> None:
        if self.active:
            self.canvas.shapes = self._before
        self.active, self._rubber_band = False, None

    def hover(self, point: QPointF) -> None:
        handle = self._handle_at(point)
        self.canvas.setCursor(handle.cursor if handle else self.cursor)

    def double_click(self, point: QPointF, event: QMouseEvent) -> None:
        canvas = self.canvas
        if len(canvas.selected) != 1 or not (shape := canvas.shapes[canvas.selected[0]]).polygons:
            return
        polygons, handle = [list(flat) for flat in shape.polygons], self._handle_at(point)
        if handle and handle.vertex:
            part, place = handle.vertex
            if len(polygons[part]) > 6:
                del polygons[part][place : place + 2]
        else:
            distance, part, place = min(_nearest_side(flat, point, part) for part, flat in enumerate(polygons))
            if distance * canvas.scale <= HANDLE_RADIUS:
                polygons[part][place:place] = canvas.inside(point).x(), canvas.inside(point).y()
        if geometry.has_area(changed := geometry.with_polygons(shape, polygons)):
            canvas.update_selected("Reshape an object", polygons=changed.polygons, box=changed.box)

    def paint(self, painter: QPainter) -> None:
        view = self.canvas.view()
        painter.setPen(QPen(theme.colour("accent"), 1.2))
        if self._rubber_band is not None:
            painter.setBrush(theme.colour("accent", 0.15))
            painter.drawRect(view.mapRect(self._rubber_band))
        painter.setBrush(Qt.GlobalColor.white)
        for handle in self._handles():
            spot = QRectF(-3.5, -3.5, 7, 7).translated(view.map(handle.place))
            if handle.vertex:
                painter.drawEllipse(spot)
            elif handle.cursor != Cursor.CrossCursor:  # points are drawn with their object
                painter.drawRect(spot)

    def _shape_at(self, point: QPointF) -> int | None:
        """The smallest object there, so that one inside another can be reached."""
        canvas, margin = self.canvas, _DRAG_THRESHOLD / self.canvas.scale
        spot = QRectF(-margin, -margin, 2 * margin, 2 * margin).translated(point)
        hits = [
            (box_of(shape).width() * box_of(shape).height(), row)
            for row, shape in enumerate(canvas.shapes if canvas.labels_shown else ())
            if box_of(shape).intersects(spot) and shape_path(shape, canvas.image_size()).intersects(spot)
        ]
        return min(hits)[1] if hits else None

    def _handle_at(self, point: QPointF) -> _Handle | None:
        nearest = min(self._handles(), key=lambda handle: QLineF(handle.place, point).length(), default=None)
        return (
            nearest if nearest and QLineF(nearest.place, point).length() * self.canvas.scale <= HANDLE_RADIUS else None
        )

    def _handles(self) -> list[_Handle]:
        canvas = self.canvas
        if len(canvas.selected) != 1 or not canvas.labels_shown:
            return []
        shape, handles = canvas.shapes[canvas.selected[0]], []
        for part, flat in enumerate(shape.polygons or ()):
            for place in range(0, len(flat) - 1, 2):
                moved = partial(self._with_vertex, shape, part, place)
                handles.append(_Handle(QPointF(*flat[place : place + 2]), moved, vertex=(part, place)))
        for number, (x, y, seen) in enumerate(shape.points or ()):
            if seen:
                handles.append(_Handle(QPointF(x, y), partial(self._with_point, shape, number)))
        gap = 10 / canvas.scale if shape.polygons else 0  # clear of the vertices
        box = np.add(shape.box, (-gap, -gap, gap, gap))
        for edges, cursor in list(_RESIZE_CURSORS.items())[: 4 if shape.polygons else 8]:
            spot = (box[:2] + box[2:]) / 2
            spot[[edge % 2 for edge in edges]] = box[list(edges)]
            handles.append(_Handle(QPointF(*spot), partial(self._stretched, shape, edges), cursor))
        return handles

    def _stretched(self, shape: Shape, edges: tuple[int, ...], by: QPointF) -> Shape:
        return geometry.resized(shape, edges, by.x(), by.y(), self.canvas.image_size())

    def _with_vertex(self, shape: Shape, part: int, place: int, by: QPointF) -> Shape:
        polygons = [list(flat) for flat in shape.polygons or ()]
        point = self.canvas.inside(QPointF(*polygons[part][place : place + 2]) + by)
        polygons[part][place : place + 2] = point.x(), point.y()
        return geometry.with_polygons(shape, polygons)

    def _with_point(self, shape: Shape, number: int, by: QPointF) -> Shape:
        points = [list(point) for point in shape.points or ()]
        point = self.canvas.inside(QPointF(*points[number][:2]) + by)
        points[number][:2] = round(point.x(), 2), round(point.y(), 2)
        return replace(shape, points=points)


def _nearest_side(flat: list[float], point: QPointF, part: int) -> tuple[float, int, int]:
    """The distance to an outline, `part`, and where in `flat` a vertex on its nearest side belongs."""
    starts = np.reshape(flat, (-1, 2))
    sides, offsets = np.roll(starts, -1, axis=0) - starts, (point.x(), point.y()) - starts
    along = ((offsets * sides).sum(axis=1) / np.maximum((sides**2).sum(axis=1), 1e-9)).clip(0, 1)
    distances = np.linalg.norm(offsets - along[:, None] * sides, axis=1)
    return float(distances.min()), part, 2 * int(distances.argmin()) + 2
