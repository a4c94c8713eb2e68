"""Rotated boxes. A `Shape` stores one as a single polygon of four corners, which may lie outside the picture."""

import math
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from lenscast.labels.masks import polygons_of
from lenscast.labels.records import Shape
from lenscast.labels.sample import Sample

_SQUARE = 1e-3  # the relative difference up to which two sides are equally long
_STRAY = 0.02  # of its shorter side, by which a stored rectangle's corners may stray, since formats round them


class RotatedBox(NamedTuple):
    """A box of this size, turned about its centre by `angle` degrees, clockwise on the screen."""

    x: float
    y: float
    width: float
    height: float
    angle: float = 0

    @classmethod
    def around(cls, points: ArrayLike) -> "RotatedBox":
        """The normalised rectangle of least area around points, which are pairs or x1, y1, x2, y2, ..."""
        spots = np.asarray(points, np.float64).reshape(-1, 2)
        origin = spots.mean(0)  # OpenCV works in single precision
        (x, y), (width, height), angle = cv2.minAreaRect((spots - origin).astype(np.float32))
        return cls(float(x + origin[0]), float(y + origin[1]), width, height, angle).normalised()

    @classmethod
    def of(cls, shape: Shape, width: int, height: int) -> "RotatedBox":
        """The least rectangle around any shape in an image of this size: polygons, a mask or a plain box."""
        lines = polygons_of(shape, width, height)
        return cls.around(np.concatenate(lines) if lines else shape.box)

    def normalised(self) -> "RotatedBox":
        """The same rectangle as answers give it: `width` is the longer side, and `angle` is over -90 and up to 90.

        A square has the angle that is nearest to 0.
        """
        square = math.isclose(self.width, self.height, rel_tol=_SQUARE)
        turned = abs(_wrapped(self.angle)) > 45 if square else self.height > self.width
        sides = (self.height, self.width) if turned else (self.width, self.height)
        return RotatedBox(self.x, self.y, *sides, _wrapped(self.angle + 90 * turned))

    def corners(self) -> NDArray[np.float64]:
        """4, 2: clockwise, from the corner that is at the top left before the box is turned."""
        cos, sin = math.cos(math.radians(self.angle)), math.sin(math.radians(self.angle))
        half_sides = np.array([(cos, sin), (-sin, cos)]) * [[self.width], [self.height]] / 2
        return np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) @ half_sides + (self.x, self.y)

    def shape(self, label: str, width: int, height: int) -> Shape:
        """An object of an image of this size. Its `box` is clipped to the image, and its corners are not."""
        corners = self.corners().round(2) + 0.0
        inside = corners.clip(0, (width, height))
        return Shape(label, [*inside.min(0).tolist(), *inside.max(0).tolist()], polygons=[corners.ravel().tolist()])


def is_rectangle(shape: Shape) -> bool:
    """Whether a shape is stored as a rotated box."""
    if shape.rle or not shape.polygons or len(shape.polygons) != 1 or len(shape.polygons[0]) != 8:
        return False
    box, corners = RotatedBox.around(shape.polygons[0]), np.reshape(shape.polygons[0], (4, 1, 2))
    strays = np.linalg.norm(corners - box.corners(), axis=2).min(0)
    return bool(strays.max() <= max(1.5, _STRAY * box.height))


def as_rotated(shape: Shape, width: int, height: int) -> Shape:
    """The shape as its least rectangle. One that is stored as a rotated box already is returned as it is."""
    if is_rectangle(shape):
        return shape
    turned = RotatedBox.of(shape, width, height).shape(shape.label, width, height)
    return replace(shape, box=turned.box, polygons=turned.polygons, rle=None)


def with_rectangles(sample: Sample) -> Sample:
    """Make rotated boxes rectangles again, after augmentation has sheared, bent or cut them."""
    if sample.polygon_kind != "rectangles" or sample.polygons is None:
        return sample
    boxes = ([RotatedBox.around(np.concatenate(parts))] if parts else [] for parts in sample.polygons)
    return replace(sample, polygons=[[box.corners().astype(np.float32) for box in each] for each in boxes])


def _wrapped(angle: float) -> float:
    return 90 - (90 - round(angle, 4)) % 180
