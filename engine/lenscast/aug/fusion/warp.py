"""Applies all geometric and colour steps of a chain in one pass over the pixels."""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.core import images
from lenscast.labels.geometry import Matrix, Size, scale_translate
from lenscast.labels.sample import IGNORE

Pixels = NDArray[Any]  # uint8; OpenCV's type hints do not preserve the dtype

MAX_SHRINK = 1.9
"""Bilinear sampling aliases when it shrinks by more than this factor, so the source is binned first."""

_TO_CENTRES, _FROM_CENTRES = (
    scale_translate(-0.5, -0.5),
    scale_translate(0.5, 0.5),
)  # OpenCV counts from the centre of the first pixel


class Warp(NamedTuple):
    """The source pixels and the matrices that produce a result, on the CPU or on a device."""

    image: Pixels  # only the part that the result shows
    inverse: Matrix | None  # from the result to `image`, between pixels' centres; None if `image` is in place already
    size: Size
    fill_level: int | None  # grey level outside the image; None repeats its edge
    colour: Matrix | None  # 4x4, over (R, G, B, 1)

    @classmethod
    def of(cls, image: Pixels, matrix: Matrix, size: Size, fill_level: int | None, colour: Matrix | None) -> "Warp":
        """`matrix` maps `image` to the result."""
        (a, b, x), (c, d, y), (g, h, w) = matrix.tolist()
        width, height = size_of(image)
        if not (b or c or g or h) and _spans(a * width, x, size[0]) and _spans(d * height, y, size[1]):
            image = images.resize(image, *size)  # as inference does it
            if a < 0 or d < 0:
                image = cv2.flip(image, -1 if a < 0 and d < 0 else int(a < 0))
            return cls(image, None, size, None, colour)
        depth = abs(g * width / 2 + h * height / 2 + w)
        bin_x, bin_y = _bin_factor(depth / math.hypot(a, c), width), _bin_factor(depth / math.hypot(b, d), height)
        inverse = _invert(matrix)
        left, top, right, bottom = _source_bounds(inverse, size, width, height, 2 * max(bin_x, bin_y))
        image = image[top:bottom, left:right]
        if bin_x > 1 or bin_y > 1:
            image = cv2.resize(image, None, fx=1 / bin_x, fy=1 / bin_y, interpolation=cv2.INTER_AREA)
        to_crop = scale_translate(-left / bin_x - 0.5, -top / bin_y - 0.5, 1 / bin_x, 1 / bin_y)
        return cls(image, to_crop @ inverse @ _FROM_CENTRES, size, fill_level, colour)

    def render(self) -> Pixels:
        image = self.image
        if self.inverse is not None:  # OpenCV warps four channels faster than three, even with two conversions
            image = _warp(
                cv2.cvtColor(image, cv2.COLOR_RGB2RGBA), self.inverse, self.size, cv2.INTER_LINEAR, self.fill_level
            )
            image = cv2.cvtColor(image, cv2.COLOR_RGBA2RGB)
        return image if self.colour is None else cv2.transform(image, self.colour[:3])


def warp_mask(mask: Pixels, matrix: Matrix, size: Size) -> Pixels:
    if size == size_of(mask) and matrix.tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 1]]:
        return mask
    return _warp(mask, _TO_CENTRES @ _invert(matrix) @ _FROM_CENTRES, size, cv2.INTER_NEAREST, IGNORE)


def size_of(image: NDArray[np.generic]) -> Size:
    return image.shape[1], image.shape[0]


def _spans(length: float, start: float, side: int) -> bool:
    return abs(min(start, start + length)) < 1e-6 and abs(abs(length) - side) < 1e-6


def _bin_factor(shrink: float, side: int) -> int:
    return min(round(shrink), side) if shrink > MAX_SHRINK else 1


def _invert(matrix: Matrix) -> Matrix:
    """Invert a 3x3 matrix inline. A NumPy call would release the GIL, and wait a long time to get it back."""
    (a, b, c), (d, e, f), (g, h, i) = matrix.tolist()
    adjugate = (
        (e * i - f * h, c * h - b * i, b * f - c * e),
        (f * g - d * i, a * i - c * g, c * d - a * f),
        (d * h - e * g, b * g - a * h, a * e - b * d),
    )
    return np.array(adjugate) / (a * adjugate[0][0] + b * adjugate[1][0] + c * adjugate[2][0])


def _source_bounds(inverse: Matrix, size: Size, width: int, height: int, margin: int) -> tuple[int, int, int, int]:
    """Return the left, top, right and bottom of the source pixels that a result of `size` needs."""
    (a, b, c), (d, e, f), (g, h, i) = inverse.tolist()
    xs, ys = [], []
    for x, y in ((0, 0), (size[0], 0), size, (0, size[1])):
        depth = g * x + h * y + i
        if depth <= 0:  # the horizon is in view
            return 0, 0, width, height
        xs.append((a * x + b * y + c) / depth)
        ys.append((d * x + e * y + f) / depth)
    left, top = max(int(min(*xs, width)) - margin, 0), max(int(min(*ys, height)) - margin, 0)
    return left, top, int(max(*xs, 0)) + margin + 1, int(max(*ys, 0)) + margin + 1


def _warp(image: Pixels, inverse: Matrix, size: Size, interpolation: int, fill_level: int | None) -> Pixels:
    border, value = (cv2.BORDER_REPLICATE, 0) if fill_level is None else (cv2.BORDER_CONSTANT, fill_level)
    flags, (g, h, w) = interpolation | cv2.WARP_INVERSE_MAP, inverse[2].tolist()
    if g or h or abs(w - 1) > 1e-9:
        return cv2.warpPerspective(image, inverse, size, None, flags, border, (value,) * 4)
    return cv2.warpAffine(image, inverse[:2], size, None, flags, border, (value,) * 4)
