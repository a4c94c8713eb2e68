"""The brush and the eraser where each object has a mask of its own."""

from dataclasses import replace

import cv2
import numpy as np
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPen, QPolygonF

from lenscast.labels import masks, rle
from lenscast.labels.records import Shape
from lenscast_ui.dataset.editor.canvas import LabelCanvas
from lenscast_ui.dataset.editor.draw_tools import BrushTool
from lenscast_ui.dataset.editor.geometry import Size


class InstanceBrush(BrushTool):
    """A stroke changes the selected object, or else the one that it starts on. Elsewhere it starts a new one."""

    hint = "Ctrl+click selects an object. Esc starts a new one."
    adds = True

    def __init__(self, canvas: LabelCanvas) -> None:
        super().__init__(canvas)
        self._stroke: list[QPointF] = []

    def press(self, point: QPointF, event: QMouseEvent) -> None:
        canvas, selects = self.canvas, bool(event.modifiers() & Qt.KeyboardModifier.ControlModifier)
        if selects or len(canvas.selected) != 1:
            canvas.select([] if (row := canvas.shape_at(point)) is None else [row])
        self.active, self._stroke = not selects, [point]

    def drag(self, point: QPointF, event: QMouseEvent) -> None:
        self._stroke.append(point)

    def release(self, point: QPointF) -> None:
        self.finish()

    def finish(self) -> None:
        canvas, was_active, self.active = self.canvas, self.active, False
        if not was_active:
            return
        if not (canvas.selected or self.adds):
            touched = (row for point in self._stroke if (row := canvas.shape_at(point)) is not None)
            canvas.select([] if (first := next(touched, None)) is None else [first])
        shape = canvas.shapes[canvas.selected[0]] if canvas.selected else Shape(canvas.label, [0, 0, 0, 0])
        stroke = [(int(point.x() // 1), int(point.y() // 1)) for point in self._stroke]
        changed = painted(shape, stroke, max(1, round(self.width / canvas.scale)), self.adds, canvas.image_size())
        if changed is None:
            if not self.adds:
                canvas.remove_selected()
        elif canvas.selected:
            canvas.update_selected("Paint an object", box=changed.box, polygons=changed.polygons, rle=changed.rle)
        else:
            canvas.add(changed, "Paint an object")

    def cancel(self) -> None:
        self.active = False

    def paint(self, painter: QPainter) -> None:
        canvas = self.canvas
        if self.active:
            colour = canvas.overlay.colour(canvas.label) if self.adds else QColor("black")
            colour.setAlphaF(0.5)
            painter.setPen(QPen(colour, self.width, c=Qt.PenCapStyle.RoundCap, j=Qt.PenJoinStyle.RoundJoin))
            line = canvas.view().map(QPolygonF(self._stroke))
            painter.drawPolyline(line) if len(self._stroke) > 1 else painter.drawPoints(line)
        super().paint(painter)


class InstanceEraser(InstanceBrush):
    hint = "Erases from one object. Ctrl+click selects it."
    adds = False


def painted(shape: Shape, stroke: list[tuple[int, int]], width: int, adds: bool, size: Size) -> Shape | None:
    """The shape with a stroke added or erased, as a run-length mask. None if no pixel is left.

    Painting on an object that has only a box starts its mask. Only the surroundings are computed.
    """
    before = masks.patch_of(shape, *size)
    kept = [before] if before.inside.any() and (shape.polygons or shape.rle or not adds) else []
    corners = np.array([*stroke, *(corner for each in kept for corner in (each.box[:2], each.box[2:]))])
    start, end = (corners.min(0) - width).clip(0, size), (corners.max(0) + width + 1).clip(0, size)
    inside = np.zeros((end - start)[::-1], np.uint8)
    if not inside.size:
        return None
    for each in kept:
        rle.Patch(each.left - start[0], each.top - start[1], each.inside).of(inside)[:] = each.inside
    pixels = np.count_nonzero(inside)
    cv2.polylines(inside, [(np.array([stroke[0], *stroke]) - start).astype(np.int32)], False, (int(adds),), width)
    x, y, columns, rows = cv2.boundingRect(inside)
    if not columns:
        return None
    if np.count_nonzero(inside) == pixels:  # a stroke that changes nothing keeps the polygons
        return shape
    patch = rle.Patch(int(start[0]) + x, int(start[1]) + y, inside[y : y + rows, x : x + columns] > 0)
    return replace(shape, box=list(map(float, patch.box)), polygons=None, rle=rle.encode_patch(patch, *size))
