"""The one pass over a picture's pixels that pays for all its geometric and colour steps."""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.core import images
from lenscast.labels.geometry import Matrix, Size, place
from lenscast.labels.sample import IGNORE

Pixels = NDArray[Any]  # bytes; OpenCV's type hints forget what they are given

MAX_SHRINK = 1.9
"""Bilinear sampling reads two pixels, so a stronger shrink would skip some: those are averaged first."""

_TO_CENTRES, _FROM_CENTRES = place(-0.5, -0.5), place(0.5, 0.5)  # OpenCV counts from the centre of the first pixel


class Warp(NamedTuple):
    """All that is needed to make a picture, here or on a device."""

    image: Pixels  # only the part that the result shows
    back: Matrix | None  # from the result to `image`, between pixels' centres; None if `image` is in place already
    size: Size
    level: int | None  # of what lies outside the image; None repeats its edge
    colour: Matrix | None  # 4x4, over (R, G, B, 1)

    @classmethod
    def of(cls, image: Pixels, matrix: Matrix, size: Size, level: int | None, colour: Matrix | None) -> "Warp":
        """`matrix` leads from `image` to the result."""
        (a, b, x), (c, d, y), (g, h, w) = matrix.tolist()
        width, height = size_of(image)
        if not (b or c or g or h) and _spans(a * width, x, size[0]) and _spans(d * height, y, size[1]):
            image = images.resize(image, *size)  # as inference does it
            if a < 0 or d < 0:
                image = cv2.flip(image, -1 if a < 0 and d < 0 else int(a < 0))
            return cls(image, None, size, None, colour)
        depth = abs(g * width / 2 + h * height / 2 + w)
        across, down = _binning(depth / math.hypot(a, c), width), _binning(depth / math.hypot(b, d), height)
        back = _inverse(matrix)
        left, top, right, bottom = _reach(back, size, width, height, 2 * max(across, down))
        image = image[top:bottom, left:right]
        if across > 1 or down > 1:
            image = cv2.resize(image, None, fx=1 / across, fy=1 / down, interpolation=cv2.INTER_AREA)
        onto_part = place(-left / across - 0.5, -top / down - 0.5, 1 / across, 1 / down)
        return cls(image, onto_part @ back @ _FROM_CENTRES, size, level, colour)

    def render(self) -> Pixels:
        image = self.image
        if self.back is not None:  # OpenCV warps four channels so much faster than three that two conversions pay
            image = _warped(cv2.cvtColor(image, cv2.COLOR_RGB2RGBA), self.back, self.size, cv2.INTER_LINEAR, self.level)
            image = cv2.cvtColor(image, cv2.COLOR_RGBA2RGB)
        return image if self.colour is None else cv2.transform(image, self.colour[:3])


def warp_mask(mask: Pixels, matrix: Matrix, size: Size) -> Pixels:
    if size == size_of(mask) and matrix.tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 1]]:
        return mask
    return _warped(mask, _TO_CENTRES @ _inverse(matrix) @ _FROM_CENTRES, size, cv2.INTER_NEAREST, IGNORE)


def size_of(image: NDArray[np.generic]) -> Size:
    return image.shape[1], image.shape[0]


def _spans(length: float, start: float, side: int) -> bool:
    return abs(min(start, start + length)) < 1e-6 and abs(abs(length) - side) < 1e-6


def _binning(shrink: float, side: int) -> int:
    return min(round(shrink), side) if shrink > MAX_SHRINK else 1


def _inverse(matrix: Matrix) -> Matrix:
    """Written out: a library's call would hand the GIL to another thread, and wait long to get it back."""
    (a, b, c), (d, e, f), (g, h, i) = matrix.tolist()
    adjugate = (
        (e * i - f * h, c * h - b * i, b * f - c * e),
        (f * g - d * i, a * i - c * g, c * d - a * f),
        (d * h - e * g, b * g - a * h, a * e - b * d),
    )
    return np.array(adjugate) / (a * adjugate[0][0] + b * adjugate[1][0] + c * adjugate[2][0])


def _reach(back: Matrix, size: Size, width: int, height: int, margin: int) -> tuple[int, int, int, int]:
    """Left, top, right and bottom of the pixels that a result of `size` is made from."""
    (a, b, c), (d, e, f), (g, h, i) = back.tolist()
    xs, ys = [], []
    for x, y in ((0, 0), (size[0], 0), size, (0, size[1])):
        depth = g * x + h * y + i
        if depth <= 0:  # the horizon is in view
            return 0, 0, width, height
        xs.append((a * x + b * y + c) / depth)
        ys.append((d * x + e * y + f) / depth)
    left, top = max(int(min(*xs, width)) - margin, 0), max(int(min(*ys, height)) - margin, 0)
    return left, top, int(max(*xs, 0)) + margin + 1, int(max(*ys, 0)) + margin + 1


def _warped(image: Pixels, back: Matrix, size: Size, sampling: int, level: int | None) -> Pixels:
    border, value = (cv2.BORDER_REPLICATE, 0) if level is None else (cv2.BORDER_CONSTANT, level)
    flags, (g, h, w) = sampling | cv2.WARP_INVERSE_MAP, back[2].tolist()
    if g or h or abs(w - 1) > 1e-9:
        return cv2.warpPerspective(image, back, size, None, flags, border, (value,) * 4)
    return cv2.warpAffine(image, back[:2], size, None, flags, border, (value,) * 4)
