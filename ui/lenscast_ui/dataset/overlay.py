"""Draws labels over an image. Everything here may run on any thread."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPainterPath, QPen, QPolygonF, QTransform

from lenscast.labels import rle
from lenscast.labels.outlines import Outline
from lenscast.labels.records import Shape
from lenscast.labels.sample import IGNORE, Sample
from lenscast.runtime.metrics.evaluation import Mark
from lenscast_ui.theme import theme
from lenscast_ui.widgets.text import elide

_IGNORED = QColor("#9aa1b0")
_SHADOW = QColor(0, 0, 0, 70)

Skeleton = Sequence[Sequence[int]]
"""Pairs of keypoints that are drawn joined."""


@dataclass(frozen=True, slots=True)
class ObjectStyle:
    """How an object is drawn. Everywhere, a label is solid and what a model gives is dashed."""

    colour: QColor
    line: float
    tint: float = 0  # the opacity of its inside
    dashed: bool = False
    under: QPen | None = None  # drawn below its edge, so that this shows on any image
    point_scale: float = 1


def paint_object(
    painter: QPainter,
    shape: Shape | Mark,
    size: tuple[int, int],
    view: QTransform,
    style: ObjectStyle,
    skeleton: Skeleton = (),
) -> None:
    """Draw a box, a rotated box or an outline, with its keypoints.

    `view` maps the pixels of an image of `size` (width, height) to the painter's. It does not scale lines.
    """
    path, tint, pen = view.map(shape_path(shape, size)), QColor(style.colour), QPen(style.colour, style.line)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    if style.tint:
        tint.setAlphaF(style.tint)
        painter.fillPath(path, tint)
    if style.under:
        painter.strokePath(path, style.under)
    if style.dashed:
        pen.setDashPattern([3.5, 1.6])
        pen.setCapStyle(Qt.PenCapStyle.FlatCap)
    painter.strokePath(path, pen)
    if shape.points:
        paint_keypoints(painter, shape.points, view, style, skeleton)


def paint_keypoints(
    painter: QPainter, points: Sequence[Sequence[float]], view: QTransform, style: ObjectStyle, skeleton: Skeleton
) -> None:
    """A hidden point is a ring, and its bones are dotted. Older runs stored points without their visibility."""
    places = {number: view.map(QPointF(*point[:2])) for number, point in enumerate(points) if list(point[2:]) != [0]}
    hidden, line = {number for number in places if list(points[number][2:]) == [1]}, style.line
    for bone in skeleton:
        if all(end in places for end in bone):
            kind = Qt.PenStyle.DotLine if hidden.intersection(bone) else Qt.PenStyle.SolidLine
            for pen in (style.under or QPen(_SHADOW, 2 * line), QPen(style.colour, line, kind)):
                painter.setPen(pen)
                painter.drawLine(places[bone[0]], places[bone[1]])
    radius = (1.2 * line + 1.2) * style.point_scale
    for number, place in places.items():
        colour, edge = theme.class_colour(number), QColor("white")
        painter.setBrush(Qt.BrushStyle.NoBrush if number in hidden else colour)
        for pen in (QPen(edge, 1.5 * line), QPen(colour, 0.8 * line)) if number in hidden else [QPen(edge, line / 2)]:
            painter.setPen(pen)
            painter.drawEllipse(place, radius, radius)


class Overlay:
    """Draws labelled objects, each in the colour of its class."""

    def __init__(self, classes: Sequence[str], skeleton: Skeleton = ()) -> None:
        self.classes = list(classes)
        self.numbers = {name: number for number, name in enumerate(classes)}
        self.skeleton = skeleton

    def colour(self, name: str | None) -> QColor:
        return theme.class_colour(self.numbers[name]) if name in self.numbers else QColor(_IGNORED)

    def paint(
        self, painter: QPainter, shapes: Iterable[Shape], size: tuple[int, int], view: QTransform, line: float = 1.5
    ) -> None:
        for shape in shapes:
            colour = self.colour(None if shape.ignore else shape.label)
            style = ObjectStyle(colour, line, 0.25 if shape.polygons or shape.rle else 0.06, dashed=shape.ignore)
            paint_object(painter, shape, size, view, style, self.skeleton)

    def tag(self, shape: Shape, size: tuple[int, int], view: QTransform) -> tuple[QRectF, str, QColor]:
        """An object's text or class, for `paint_tags`."""
        name = "" if shape.ignore else shape.text or shape.label
        return view.mapRect(tag_box(shape, size)), name, self.colour(shape.label)


def paint_tags(
    painter: QPainter, tags: Sequence[tuple[QRectF, str, QColor]], required: int, within: QRectF, hollow: bool = False
) -> None:
    """Draw (box, name, colour) tags. After the first `required`, a tag that would hide much is skipped."""
    metrics, boxes = painter.fontMetrics(), [box for box, _, _ in tags]
    drawn: list[QRectF] = []
    for place, (box, name, colour) in enumerate(tags):
        if not (name and box.intersects(within)):
            continue
        name = elide(metrics, name, 180)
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


def shape_path(shape: Shape | Mark, size: tuple[int, int] = (0, 0)) -> QPainterPath:
    """The polygons of an object, the edge of its run-length mask, or else its box. Only that mask needs `size`."""
    path, polygons = QPainterPath(), _polygons(shape, size)
    for flat in polygons:
        path.addPolygon(QPolygonF([QPointF(x, y) for x, y in zip(flat[::2], flat[1::2], strict=False)]))
        path.closeSubpath()
    if not polygons:
        path.addRect(box_of(shape))
    return path


def tag_box(shape: Shape | Mark, size: tuple[int, int] = (0, 0)) -> QRectF:
    """An object's box, from the top of its outline. The box's own corner may be far from a slanted object."""
    box = box_of(shape)
    if polygons := _polygons(shape, size):
        corners = np.concatenate(polygons).reshape(-1, 2)
        box.setLeft(min(max(corners[(corners @ (0.25, 1)).argmin(), 0], box.left()), box.right() - 1))
    return box


def touches(shape: Shape | Mark, size: tuple[int, int], point: QPointF, margin: float) -> bool:
    """Whether a point is on an object, or within `margin` of it."""
    spot = QRectF(-margin, -margin, 2 * margin, 2 * margin).translated(point)
    return box_of(shape).intersects(spot) and shape_path(shape, size).intersects(spot)


def box_area(shape: Shape | Mark) -> float:
    return box_of(shape).width() * box_of(shape).height()


def _polygons(shape: Shape | Mark, size: tuple[int, int]) -> list[list[float]]:
    runs = shape.rle if isinstance(shape, Shape) else None
    return shape.polygons or (_rle_contours(tuple(runs), size) if runs else [])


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


def draw_sample(sample: Sample, classes: Sequence[str], skeleton: Skeleton = ()) -> QImage:
    """A sample's image with its mask and objects drawn on it."""
    image = to_qimage(sample.image)
    size = image.width(), image.height()
    with QPainter(image) as painter:
        if sample.mask is not None:
            paint_mask(painter, sample.mask, QRectF(image.rect()))
        line = max(1.0, max(size) / 150)  # about 1.5 pixels once it is a tile
        Overlay(classes, skeleton).paint(painter, _shapes(sample, classes), size, QTransform(), line)
    return image


def _shapes(sample: Sample, classes: Sequence[str]) -> Iterable[Shape]:
    for row, box in enumerate(() if sample.boxes is None else sample.boxes.tolist()):
        number = -1 if sample.box_labels is None else int(sample.box_labels[row])
        yield Shape(
            classes[number] if 0 <= number < len(classes) else "",
            box,
            polygons=[part.ravel().tolist() for part in sample.polygons[row]] if sample.polygons else None,
            points=None if sample.points is None else sample.points[row].tolist(),
            ignore=sample.ignored is not None and bool(sample.ignored[row]),
        )


@lru_cache(maxsize=1)
def _mask_palette() -> NDArray[np.uint32]:
    colours = np.array([theme.class_colour(number).rgb() for number in range(256)], np.uint32)
    colours[IGNORE] = _IGNORED.rgb()
    tints = ((colours >> 1) & 0x7F7F7F | 0x80000000).astype(np.uint32)
    tints[0] = 0
    return tints


@lru_cache(maxsize=4096)  # more than an image has, or none would ever be found again
def _rle_contours(runs: tuple[int, ...], size: tuple[int, int]) -> list[list[float]]:
    return [line.ravel().tolist() for line in Outline(rle.decode_patch(list(runs), size[1])).contours(0)]
