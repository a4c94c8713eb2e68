"""The tool that selects objects, moves them, and drags their corners, vertices and points."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QMouseEvent, QPainter, QPen

from lenscast.labels.records import Shape
from lenscast_ui.dataset.editor import geometry
from lenscast_ui.dataset.editor.canvas import LabelCanvas, Tool
from lenscast_ui.dataset.editor.handles import HANDLE_RADIUS, Handle, handle_at, handles_of, paint_handles
from lenscast_ui.dataset.overlay import box_of
from lenscast_ui.theme import theme

_DRAG_THRESHOLD = 3  # pixels of the screen within which a drag is still a click
_HINT = "Drag an object or its handles. Shift selects several."
_ROTATED_HINT = "The round handle turns it. So do Q and E."
_POINTS_HINT = "Drag a keypoint. A double click marks it as hidden."
_VERTEX_HINT = "Drag a vertex. A double click adds or removes one."
_TITLES = {"turn": "Turn an object", "point": "Move a keypoint"}


class SelectTool(Tool):
    hint = _HINT
    cursor = Qt.CursorShape.ArrowCursor

    def __init__(self, canvas: LabelCanvas) -> None:
        super().__init__(canvas)
        self._start = QPointF()
        self._before: list[Shape] = []
        self._handle: Handle | None = None
        self._rubber_band: QRectF | None = None
        self._moving = False
        canvas.selection_changed.connect(self._show_hint)

    def press(self, point: QPointF, event: QMouseEvent) -> None:
        canvas, adding = self.canvas, bool(event.modifiers())
        self.active, self._moving, self._start, self._before = True, False, point, list(canvas.shapes)
        self._handle, row = self._handle_at(point), canvas.shape_at(point)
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
            snaps = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
            if geometry.has_area(shape := self._handle.moved(by, snaps)):
                canvas.shapes[canvas.selected[0]] = shape
        elif canvas.selected:
            moved = canvas.translated([self._before[row] for row in canvas.selected], by.x(), by.y())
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
            canvas.shapes_edited.emit(
                _TITLES.get(self._handle.kind, "Reshape an object") if self._handle else "Move objects"
            )

    def cancel(self) -> None:
        if self.active:
            self.canvas.shapes = self._before
        self.active, self._rubber_band = False, None

    def hover(self, point: QPointF) -> None:
        handle = self._handle_at(point)
        self.canvas.setCursor(handle.cursor if handle else self.cursor)

    def double_click(self, point: QPointF, event: QMouseEvent) -> None:
        canvas, handle = self.canvas, self._handle_at(point)
        if len(canvas.selected) != 1 or canvas.rotates:
            return
        shape = canvas.shapes[canvas.selected[0]]
        if handle and handle.kind == "point":
            points = [list(each) for each in shape.points or ()]
            points[handle.index[0]][2] = 2 if points[handle.index[0]][2] == 1 else 1
            canvas.update_selected("Hide or show a keypoint", points=points)
        elif shape.polygons:
            self._add_or_remove_vertex(shape, point, handle)

    def paint(self, painter: QPainter) -> None:
        if self._rubber_band is not None:
            painter.setPen(QPen(theme.colour("accent"), 1.2))
            painter.setBrush(theme.colour("accent", 0.15))
            painter.drawRect(self.canvas.view().mapRect(self._rubber_band))
        paint_handles(painter, self.canvas, self.handles())

    def handles(self) -> list[Handle]:
        canvas = self.canvas
        shown = len(canvas.selected) == 1 and canvas.labels_shown
        return handles_of(canvas, canvas.shapes[canvas.selected[0]]) if shown else []

    def _handle_at(self, point: QPointF) -> Handle | None:
        return handle_at(self.handles(), point, self.canvas.scale)

    def _add_or_remove_vertex(self, shape: Shape, point: QPointF, handle: Handle | None) -> None:
        canvas, polygons = self.canvas, [list(flat) for flat in shape.polygons or ()]
        if handle and handle.kind == "vertex":
            part, place = handle.index
            if len(polygons[part]) > 6:
                del polygons[part][place : place + 2]
            elif len(polygons) > 1:
                del polygons[part]
        else:
            distance, part, place = min(_nearest_side(flat, point, part) for part, flat in enumerate(polygons))
            if distance * canvas.scale > HANDLE_RADIUS:
                return
            polygons[part][place:place] = canvas.inside(point).x(), canvas.inside(point).y()
        changed = geometry.with_polygons(shape, polygons)
        canvas.update_selected("Reshape an object", polygons=changed.polygons, box=changed.box, rle=None)

    def _show_hint(self) -> None:
        canvas, self.hint = self.canvas, _HINT
        if len(canvas.selected) == 1 and ((shape := canvas.shapes[canvas.selected[0]]).points or shape.polygons):
            self.hint = _ROTATED_HINT if canvas.rotates else _POINTS_HINT if shape.points else _VERTEX_HINT
        canvas.hint_changed.emit()


def _nearest_side(flat: list[float], point: QPointF, part: int) -> tuple[float, int, int]:
    """The distance to an outline, `part`, and where in `flat` a vertex on its nearest side belongs."""
    starts = np.reshape(flat, (-1, 2))
    sides, offsets = np.roll(starts, -1, axis=0) - starts, (point.x(), point.y()) - starts
    along = ((offsets * sides).sum(axis=1) / np.maximum((sides**2).sum(axis=1), 1e-9)).clip(0, 1)
    distances = np.linalg.norm(offsets - along[:, None] * sides, axis=1)
    return float(distances.min()), part, 2 * int(distances.argmin()) + 2
