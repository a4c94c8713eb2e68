"""The tools that make new labels: boxes, rotated boxes, polygons and brush strokes."""

import cv2
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QKeyEvent, QKeySequence, QMouseEvent, QPainter, QPen, QPolygonF

from lenscast.labels import masks
from lenscast.labels.records import Shape
from lenscast.labels.rotated import RotatedBox
from lenscast_ui.dataset.editor import geometry
from lenscast_ui.dataset.editor.canvas import LabelCanvas, Tool
from lenscast_ui.dataset.editor.handles import HANDLE_RADIUS

_MIN_SIDE = 4  # pixels of the screen; a smaller box was a click


class BoxTool(Tool):
    hint = "Drag to draw a box. A number key gives it a class."
    cursor = Qt.CursorShape.CrossCursor
    min_side = _MIN_SIDE

    def press(self, point: QPointF, event: QMouseEvent) -> None:
        self.active = True
        self._start = self._end = self.canvas.inside(point)

    def drag(self, point: QPointF, event: QMouseEvent) -> None:
        self._end = self.canvas.inside(point)

    def release(self, point: QPointF) -> None:
        if self.active:
            self.active = False
            if self.is_drag(point):
                self.add(QRectF(self._start, self.canvas.inside(point)).normalized())
            else:
                self.click(self._start)

    def is_drag(self, end: QPointF) -> bool:
        box = QRectF(self._start, self.canvas.inside(end)).normalized()
        return min(box.width(), box.height()) * self.canvas.scale >= self.min_side

    def click(self, point: QPointF) -> None: ...

    def add(self, box: QRectF, as_polygon: bool = False) -> None:
        edges = [round(edge, 2) for edge in (box.left(), box.top(), box.right(), box.bottom())]
        polygons = [masks.box_polygon(edges)] if as_polygon or self.canvas.rotates else None
        self.canvas.add(Shape(self.canvas.label, edges, polygons), "Draw a box")

    def paint(self, painter: QPainter) -> None:
        canvas = self.canvas
        if self.active:
            _use_class_colour(painter, canvas)
            painter.drawRect(canvas.view().mapRect(QRectF(self._start, self._end).normalized()))
        elif canvas.pointer is not None:  # guides, to line the first corner up with the object's edges
            at = canvas.view().map(canvas.pointer)
            painter.setPen(QPen(canvas.overlay.colour(canvas.label), 1, Qt.PenStyle.DashLine))
            painter.drawLines([QLineF(0, at.y(), canvas.width(), at.y()), QLineF(at.x(), 0, at.x(), canvas.height())])


class RotatedBoxTool(Tool):
    """The first edge is dragged, or its two ends are clicked. One more click sets the opposite edge."""

    hint = "Drag along one edge, then click the opposite edge."
    cursor = Qt.CursorShape.CrossCursor

    def __init__(self, canvas: LabelCanvas) -> None:
        super().__init__(canvas)
        self._ends: list[QPointF] = []

    def press(self, point: QPointF, event: QMouseEvent) -> None:
        self.active, self._ends = True, self._ends or [point]

    def drag(self, point: QPointF, event: QMouseEvent) -> None:
        """`paint` follows the pointer."""

    def release(self, point: QPointF) -> None:
        canvas = self.canvas
        if len(self._ends) == 1 and QLineF(self._ends[0], point).length() * canvas.scale >= _MIN_SIDE:
            self._ends.append(point)
        elif len(self._ends) == 2 and (box := self._box(point)).height * canvas.scale >= _MIN_SIDE:
            self.cancel()
            canvas.add(box.shape(canvas.label, *canvas.image_size()), "Draw a rotated box")

    def handle_key(self, key: int) -> bool:
        if takes_back := self.active and key in (Qt.Key.Key_Backspace, Qt.Key.Key_Delete):
            self._ends.pop()
            self.active = bool(self._ends)
        return takes_back

    def undoes(self, event: QKeyEvent) -> bool:
        return self.active and event.matches(QKeySequence.StandardKey.Undo)

    def cancel(self) -> None:
        self.active, self._ends = False, []

    def paint(self, painter: QPainter) -> None:
        if self.active:
            view, pointer = self.canvas.view(), self.canvas.pointer or self._ends[-1]
            corners = self._box(pointer).corners().tolist() if len(self._ends) == 2 else []
            _use_class_colour(painter, self.canvas)
            painter.drawPolygon(view.map(QPolygonF([QPointF(*each) for each in corners] or [*self._ends, pointer])))
            painter.setBrush(Qt.GlobalColor.white)
            for end in self._ends:
                painter.drawEllipse(view.map(end), 3, 3)

    def _box(self, opposite: QPointF) -> RotatedBox:
        edge = QLineF(*self._ends)
        normal = edge.normalVector().unitVector()
        depth = QPointF.dotProduct(opposite - edge.p1(), direction := normal.p2() - normal.p1())
        centre = edge.center() + direction * depth / 2
        return RotatedBox(centre.x(), centre.y(), edge.length(), abs(depth), -edge.angle()).normalised()


class PolygonTool(Tool):
    """With `fills`, the polygon goes into the mask and not among the objects."""

    hint = "Click each corner. The first one, Enter or a double click closes it; Backspace takes one back."
    cursor = Qt.CursorShape.CrossCursor

    def __init__(self, canvas: LabelCanvas) -> None:
        super().__init__(canvas)
        self.fills = False
        self._corners: list[QPointF] = []

    def press(self, point: QPointF, event: QMouseEvent) -> None:
        if len(self._corners) > 2 and QLineF(self._corners[0], point).length() * self.canvas.scale <= HANDLE_RADIUS:
            self._close()
        elif self.canvas.inside(point) not in self._corners:
            self.active = True
            self._corners.append(self.canvas.inside(point))

    def drag(self, point: QPointF, event: QMouseEvent) -> None:
        """Only clicks count."""

    def double_click(self, point: QPointF, event: QMouseEvent) -> None:
        self._close()

    def handle_key(self, key: int) -> bool:
        if self.active and key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._close()
        elif self.active and key in (Qt.Key.Key_Backspace, Qt.Key.Key_Delete):
            self._corners.pop()
            self.active = bool(self._corners)
        else:
            return False
        return True

    def undoes(self, event: QKeyEvent) -> bool:
        return self.active and event.matches(QKeySequence.StandardKey.Undo)

    def finish(self) -> None:
        """Keep the corners so far, if they make a polygon."""
        self._close()
        self.cancel()

    def cancel(self) -> None:
        self.active, self._corners = False, []

    def paint(self, painter: QPainter) -> None:
        if self.active:
            view, pointer = self.canvas.view(), self.canvas.pointer
            _use_class_colour(painter, self.canvas)
            painter.drawPolygon(view.map(QPolygonF(self._corners + ([] if pointer is None else [pointer]))))
            painter.setBrush(Qt.GlobalColor.white)
            for number, corner in enumerate(self._corners):
                painter.drawEllipse(view.map(corner), *[3 if number else 5] * 2)

    def _close(self) -> None:
        canvas, corners = self.canvas, self._corners
        if len(corners) < 3:
            return
        self.cancel()
        flat = [number for corner in corners for number in (corner.x(), corner.y())]
        shape = geometry.with_polygons(Shape(canvas.label, []), [flat])
        if not self.fills:
            canvas.add(shape, "Draw a polygon")
        elif canvas.ensure_class():
            canvas.fill_mask(masks.patch_of(shape, *canvas.image_size()), canvas.label)


class BrushTool(Tool):
    hint = "Drag to paint. [ and ] change the size."
    cursor = Qt.CursorShape.CrossCursor

    def __init__(self, canvas: LabelCanvas) -> None:
        super().__init__(canvas)
        self.width = 24  # pixels of the screen, so zooming in gives a finer brush

    def number(self) -> int | None:
        return self.canvas.class_number(self.canvas.label)

    def press(self, point: QPointF, event: QMouseEvent) -> None:
        self.active, self._last = self.number() is not None, point
        if not self.active:
            self.canvas.ensure_class()  # its dialog ends this stroke
        self.drag(point, event)

    def drag(self, point: QPointF, event: QMouseEvent) -> None:
        if self.active:
            width, colour = max(1, round(self.width / self.canvas.scale)), (self.number() or 0,)
            start, end = ((int(place.x() // 1), int(place.y() // 1)) for place in (self._last, point))
            area = QRectF(self._last, point).normalized().adjusted(-width, -width, width, width)
            self.canvas.draw_on_mask(area, lambda mask: cv2.line(mask, start, end, colour, width))
            self._last = point

    def release(self, point: QPointF) -> None:
        self.cancel()

    def cancel(self) -> None:
        """Keep the stroke so far. Undo can remove it."""
        if self.active:
            self.active = False
            self.canvas.mask_edited.emit()

    def paint(self, painter: QPainter) -> None:
        if self.canvas.pointer is not None:
            painter.setBrush(Qt.BrushStyle.NoBrush)
            for colour, line in ((QColor(0, 0, 0, 150), 3), (QColor("white"), 1.2)):  # shows on any picture
                painter.setPen(QPen(colour, line))
                painter.drawEllipse(self.canvas.view().map(self.canvas.pointer), self.width / 2, self.width / 2)


class EraserTool(BrushTool):
    hint = "Drag to erase. [ and ] change the size."

    def number(self) -> int | None:
        return 0


def _use_class_colour(painter: QPainter, canvas: LabelCanvas) -> None:
    colour = canvas.overlay.colour(canvas.label)
    painter.setPen(QPen(colour, 2))
    colour.setAlphaF(0.2)
    painter.setBrush(colour)
