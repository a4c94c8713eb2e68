"""Draws labels over an image. Everything here may run on any thread."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPainterPath, QPen, QPolygonF, QTransform

from lenscast.labels import rle
from lenscast.labels.records import Shape
from lenscast.labels.sample import IGNORE, Sample
from lenscast.runtime.metrics.evaluation import Mark
from lenscast_ui.theme import theme

_IGNORED = QColor("#9aa1b0")


class Overlay:
    """Draws objects, each in the colour of its class."""

    def __init__(self, classes: Sequence[str], skeleton: Sequence[Sequence[int]] = ()) -> None:
        self.classes = list(classes)
        self.numbers = {name: number for number, name in enumerate(classes)}
        self._skeleton = skeleton

    def colour(self, name: str | None) -> QColor:
        return theme.class_colour(self.numbers[name]) if name in self.numbers else QColor(_IGNORED)

    def paint(
        self, painter: QPainter, shapes: Iterable[Shape], size: tuple[int, int], view: QTransform, line: float = 1.5
    ) -> None:
        """`view` maps the pixels of an image of `size` (width, height) to the painter's. It does not scale lines."""
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for shape in shapes:
            colour = QColor(_IGNORED) if shape.ignore else self.colour(shape.label)
            painter.setPen(QPen(colour, line, Qt.PenStyle.DashLine if shape.ignore else Qt.PenStyle.SolidLine))
            colour.setAlphaF(0.25 if shape.polygons or shape.rle else 0.06)
            painter.setBrush(colour)
            painter.drawPath(view.map(shape_path(shape, size)))
            if shape.points:
                self._paint_points(painter, shape, view, line)

    def paint_names(
        self, painter: QPainter, chosen: Sequence[Shape], others: Sequence[Shape], view: QTransform, within: QRectF
    ) -> None:
        """Draw each object's text or class above it. Those of `others` are skipped where they would overlap."""
        tags = [
            (view.mapRect(box_of(shape)), "" if shape.ignore else shape.text or shape.label, self.colour(shape.label))
            for shape in (*chosen, *others)
        ]
        paint_tags(painter, tags, len(chosen), within)

    def _paint_points(self, painter: QPainter, shape: Shape, view: QTransform, line: float) -> None:
        points = shape.points or []
        places = {number: view.map(QPointF(x, y)) for number, (x, y, seen) in enumerate(points) if seen}
        painter.setPen(QPen(self.colour(shape.label), line))
        for first, second in self._skeleton:
            if first in places and second in places:
                painter.drawLine(places[first], places[second])
        for number, place in places.items():
            painter.setPen(QPen(Qt.GlobalColor.white, line * 0.7))
            painter.setBrush(Qt.BrushStyle.NoBrush if points[number][2] == 1 else theme.class_colour(number))
            painter.drawEllipse(place, line * 2.2, line * 2.2)


def paint_tags(
    painter: QPainter, tags: Sequence[tuple[QRectF, str, QColor]], required: int, within: QRectF, hollow: bool = False
) -> None:
    """Draw (box, name, colour) tags. After the first `required`, a tag that would hide much is skipped."""
    metrics, boxes = painter.fontMetrics(), [box for box, _, _ in tags]
    drawn: list[QRectF] = []
    for place, (box, name, colour) in enumerate(tags):
        if not (name and box.intersects(within)):
            continue
        name = metrics.elidedText(name, Qt.TextElideMode.ElideRight, 180)
        tag = QRectF(0, 0, metrics.horizontalAdvance(name) + 8, metrics.height())
        left = max(within.left(), min(box.left() - 1, within.right() - tag.width()))
        tag.moveTo(left, max(box.top() - tag.height(), within.top()))
        if place >= required and (any(map(tag.intersects, drawn)) or any(_hides(tag, other) for other in boxes)):
            continue
        drawn.append(tag)
        painter.setPen(QPen(colour, 1) if hollow else Qt.PenStyle.NoPen)
        painter.setBrush(QColor(255, 255, 255, 235) if hollow else colour)
        painter.drawRoundedRect(tag, 2, 2)
        painter.setPen(colour.darker(170) if hollow else Qt.GlobalColor.white)
        painter.drawText(tag, Qt.AlignmentFlag.AlignCenter, name)


def shade_outside(painter: QPainter, region: QRectF, whole: QRectF) -> None:
    outside = QPainterPath()
    outside.addRect(whole)
    outside.addRect(region)
    painter.fillPath(outside, QColor(10, 12, 18, 165))


def _hides(tag: QRectF, box: QRectF) -> bool:
    shared = tag & box
    return shared.width() * shared.height() > 0.2 * box.width() * box.height()


def box_of(shape: Shape | Mark) -> QRectF:
    return QRectF(QPointF(*shape.box[:2]), QPointF(*shape.box[2:]))


def rect_iou(first: QRectF, second: QRectF) -> float:
    """Intersection over union."""
    shared, *areas = (box.width() * box.height() for box in (first & second, first, second))
    return shared / (sum(areas) - shared) if shared else 0


def shape_path(shape: Shape, size: tuple[int, int]) -> QPainterPath:
    """The polygons of an object, the edge of its run-length mask, or else its box."""
    path = QPainterPath()
    polygons = shape.polygons or (_rle_contours(tuple(shape.rle), size) if shape.rle else None)
    for flat in polygons or ():
        path.addPolygon(QPolygonF([QPointF(x, y) for x, y in zip(flat[::2], flat[1::2], strict=False)]))
        path.closeSubpath()
    if not polygons:
        path.addRect(box_of(shape))
    return path


def to_qimage(pixels: NDArray[np.uint8]) -> QImage:
    """A copy of RGB pixels, in the format that Qt paints fastest."""
    pixels = np.ascontiguousarray(pixels)
    height, width = pixels.shape[:2]
    image = QImage(pixels.data, width, height, 3 * width, QImage.Format.Format_RGB888)
    return image.convertToFormat(QImage.Format.Format_RGB32)


def mask_colours(mask: NDArray[np.uint8]) -> NDArray[np.uint32]:
    """Convert class indices to premultiplied ARGB: transparent background, and half-transparent classes."""
    return _mask_palette()[mask]


def as_layer(colours: NDArray[np.uint32]) -> QImage:
    """An image that shares its memory with `colours`, which must outlive it."""
    height, width = colours.shape
    return QImage(colours.data, width, height, 4 * width, QImage.Format.Format_ARGB32_Premultiplied)


def paint_mask(painter: QPainter, mask: NDArray[np.uint8], area: QRectF) -> None:
    """Draw a mask with opaque edges, so that tiny or thin regions still show on a thumbnail."""
    colours = np.ascontiguousarray(mask_colours(mask))
    known, kernel = np.ascontiguousarray(mask * (mask != IGNORE)), np.ones((3, 3), np.uint8)
    grown = cv2.dilate(known, kernel)
    edges = grown != cv2.erode(known, kernel)
    colours[edges] = mask_colours(grown[edges]) << 1 | 0xFF000000
    painter.drawImage(area, as_layer(colours))


def draw_sample(sample: Sample, classes: Sequence[str]) -> QImage:
    """A sample's image with its mask and objects drawn on it."""
    image = to_qimage(sample.image)
    size = image.width(), image.height()
    with QPainter(image) as painter:
        if sample.mask is not None:
            paint_mask(painter, sample.mask, QRectF(image.rect()))
        line = max(1.0, max(size) / 150)  # about 1.5 pixels once it is a tile
        Overlay(classes).paint(painter, _shapes(sample, classes), size, QTransform(), line)
    return image


def _shapes(sample: Sample, classes: Sequence[str]) -> Iterable[Shape]:
    for row, box in enumerate(() if sample.boxes is None else sample.boxes.tolist()):
        number = -1 if sample.box_labels is None else int(sample.box_labels[row])
        yield Shape(
            classes[number] if 0 <= number < len(classes) else "",
            box,
            polygons=[part.ravel().tolist() for part in sample.polygons[row]] if sample.polygons else None,
            points=None if sample.points is None else (sample.points[row] * (1, 1, 2)).tolist(),
            ignore=sample.ignored is not None and bool(sample.ignored[row]),
        )


@lru_cache(maxsize=1)
def _mask_palette() -> NDArray[np.uint32]:
    colours = np.array([theme.class_colour(number).rgb() for number in range(256)], np.uint32)
    colours[IGNORE] = _IGNORED.rgb()
    tints = ((colours >> 1) & 0x7F7F7F | 0x80000000).astype(np.uint32)
    tints[0] = 0
    return tints


@lru_cache(maxsize=256)
def _rle_contours(runs: tuple[int, ...], size: tuple[int, int]) -> list[list[float]]:
    left, top, inside = rle.decode_patch(list(runs), size[1])
    region = np.pad(inside, 1).astype(np.uint8, order="C")
    contours = cv2.findContours(region, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(left - 1, top - 1))[0]
    return [(contour.ravel() + 0.5).tolist() for contour in contours]
