"""The exact shapes of objects whose boxes say too little: masks, and rotated rectangles. Both are in image pixels."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from .tiles import Window

_TOLERANCE, _RELATIVE_TOLERANCE = 0.5, 0.002  # by which an outline may stray: in pixels, or else of its longer side
_ALIGNED = 8  # degrees
_SQUARE = 1e-3  # the relative difference up to which two sides are equally long


class ExactShape(ABC):
    @property
    @abstractmethod
    def area(self) -> float: ...

    @property
    @abstractmethod
    def box(self) -> list[float]: ...

    @abstractmethod
    def common(self, other: Any) -> float:
        """Gives the area that it shares with another of its kind."""

    @abstractmethod
    def within(self, window: Window) -> ExactShape: ...

    @abstractmethod
    def joined(self, others: Sequence[Any]) -> ExactShape:
        """Gives the object of which this and the others are pieces."""

    @abstractmethod
    def polygons(self) -> list[list[float]]:
        """Gives each part's outline followed by its holes, as x1, y1, x2, y2, ... The largest part is first."""


def shape_array(shapes: Iterable[ExactShape | None]) -> NDArray[Any]:
    return np.array(list(shapes), object)


class MaskShape(ExactShape):
    """A binary mask, cropped to its bounds."""

    def __init__(self, left: int, top: int, inside: NDArray[np.bool_]) -> None:
        x, y, width, height = cv2.boundingRect(inside.astype(np.uint8)) if inside.size else (0, 0, 0, 0)
        self.inside = inside[y : y + height, x : x + width]
        self.bounds = Window(left + x, top + y, left + x + width, top + y + height)

    @cached_property
    def area(self) -> int:
        return int(np.count_nonzero(self.inside))

    @property
    def box(self) -> list[float]:
        return list(map(float, self.bounds))

    def common(self, other: MaskShape) -> int:
        return int(np.count_nonzero(self._part(other.bounds) & other._part(self.bounds)))

    def within(self, window: Window) -> MaskShape:
        return MaskShape(max(window.left, self.bounds.left), max(window.top, self.bounds.top), self._part(window))

    def joined(self, others: Sequence[MaskShape]) -> MaskShape:
        lefts, tops, rights, bottoms = zip(*(piece.bounds for piece in (self, *others)), strict=True)
        left, top = min(lefts), min(tops)
        inside = np.zeros((max(bottoms) - top, max(rights) - left), bool)
        for piece in (self, *others):
            x1, y1, x2, y2 = piece.bounds
            inside[y1 - top : y2 - top, x1 - left : x2 - left] |= piece.inside
        return MaskShape(left, top, inside)

    def polygons(self) -> list[list[float]]:
        """Contours run through the centres of pixels. At twice the size, they enclose the centres of the mask's."""
        if not self.area:
            return []
        doubled = cv2.resize(self.inside.astype(np.uint8), None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
        contours, tree = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        parts = [index if parent < 0 else parent for index, parent in enumerate(tree[0, :, 3].tolist())]
        sizes = list(map(cv2.contourArea, contours))
        tolerance, lines = 2 * max(_TOLERANCE, _RELATIVE_TOLERANCE * max(self.inside.shape)), []
        for index in sorted(range(len(parts)), key=lambda at: (-sizes[parts[at]], parts[at], at != parts[at])):
            simple = cv2.approxPolyDP(contours[index], tolerance, True)
            corners = (simple if len(simple) > 3 else contours[index])[:, 0]
            lines.append(((corners + 0.5) / 2 + self.bounds[:2]).ravel().tolist())
        return lines

    def _part(self, window: Window) -> NDArray[np.bool_]:
        x1, y1, x2, y2 = (max(edge - start, 0) for edge, start in zip(window, self.bounds[:2] * 2, strict=True))
        return self.inside[y1:y2, x1:x2]


class ConvexShape(ExactShape):
    """A convex polygon, with its corners clockwise on the screen."""

    def __init__(self, corners: NDArray[np.float64]) -> None:
        self.corners: list[list[float]] = corners.tolist()

    @classmethod
    def rectangle(cls, x: float, y: float, width: float, height: float, degrees: float) -> ConvexShape:
        """Its first side is a long one, at an angle over -90 and up to 90. A square's has the angle nearest to 0."""
        square = math.isclose(width, height, rel_tol=_SQUARE)
        if abs(_wrapped(degrees)) > 45 if square else height > width:
            width, height, degrees = height, width, degrees + 90
        turn = np.exp(1j * math.radians(_wrapped(degrees)))
        corners = (np.array([-1, 1, 1, -1]) * width + np.array([-1j, -1j, 1j, 1j]) * height) * turn / 2
        return cls(np.column_stack([corners.real + x, corners.imag + y]))

    @property
    def angle(self) -> float:
        """That of its first side, in degrees, clockwise on the screen."""
        (x1, y1), (x2, y2) = self.corners[:2]
        return _wrapped(math.degrees(math.atan2(y2 - y1, x2 - x1)))

    @cached_property
    def area(self) -> float:
        return _area(self.corners)

    @property
    def box(self) -> list[float]:
        return [*np.min(self.corners, 0).tolist(), *np.max(self.corners, 0).tolist()] if self.corners else [0.0] * 4

    def common(self, other: ConvexShape) -> float:
        return _area(_clipped(self.corners, other.corners)) if other.area > 0 else 0

    def within(self, window: Window) -> ConvexShape:
        left, top, right, bottom = window
        return ConvexShape(
            np.array(_clipped(self.corners, [[left, top], [right, top], [right, bottom], [left, bottom]]))
        )

    def joined(self, others: Sequence[ConvexShape]) -> ConvexShape:
        """The rectangle of a corner that a tile has cut off follows the tile, so it only adds to the length."""
        main = self._around(self.corners)
        centre, turn = complex(*np.mean(main.corners, 0)), np.exp(1j * math.radians(main.angle))
        corners = list(self.corners)
        for piece in (piece for piece in others if piece.corners):
            if abs((self._around(piece.corners).angle - main.angle + 45) % 90 - 45) <= _ALIGNED:
                corners += piece.corners
            else:
                on_axis = (centre + turn * ((complex(*corner) - centre) / turn).real for corner in piece.corners)
                corners += [[point.real, point.imag] for point in on_axis]
        return self._around(corners)

    @classmethod
    def _around(cls, points: list[list[float]]) -> ConvexShape:
        centre, sides, degrees = cv2.minAreaRect(np.array(points, np.float32))
        return cls.rectangle(centre[0], centre[1], sides[0], sides[1], degrees)

    def polygons(self) -> list[list[float]]:
        return [[round(value, 2) for corner in self.corners for value in corner]]


def _wrapped(degrees: float) -> float:
    return round(90 - (90 - round(degrees, 2)) % 180, 2)


def _area(corners: list[list[float]]) -> float:
    return sum(x1 * y2 - x2 * y1 for (x1, y1), (x2, y2) in _sides(corners)) / 2


def _sides(corners: list[Any]) -> Iterable[tuple[Any, Any]]:
    return zip(corners, corners[1:] + corners[:1], strict=True)


def _clipped(corners: list[list[float]], frame: list[list[float]]) -> list[list[float]]:
    """Sutherland-Hodgman clipping. OpenCV's intersection of convex polygons goes wrong where sides coincide."""
    for (x1, y1), (x2, y2) in _sides(frame):
        with_depths, corners = [(x, y, (x2 - x1) * (y - y1) - (y2 - y1) * (x - x1)) for x, y in corners], []
        for (x, y, depth), (next_x, next_y, next_depth) in _sides(with_depths):
            if depth >= 0:
                corners.append([x, y])
            if depth * next_depth < 0:
                along = depth / (depth - next_depth)
                corners.append([x + along * (next_x - x), y + along * (next_y - y)])
    return corners
