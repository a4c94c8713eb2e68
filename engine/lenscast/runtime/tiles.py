"""The parts of a picture that a model looks at: a region of interest, and overlapping tiles within it."""

import math
from typing import NamedTuple

Region = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the upright picture's sides."""

_LINE_OVERLAP = 4  # heights, so that each character has its neighbours beside it in some window


class Window(NamedTuple):
    """In pixels of the upright picture; right and bottom lie just outside."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top


def window_of(region: Region | None, width: int, height: int) -> Window:
    left, top, right, bottom = region or (0, 0, 1, 1)
    x, y = min(round(left * width), width - 1), min(round(top * height), height - 1)
    return Window(x, y, max(round(right * width), x + 1), max(round(bottom * height), y + 1))


def tiles_of(whole: Window, side: int, overlap: float) -> list[Window]:
    """As few as cover it, evenly spread, row by row. Along a shorter side, a tile is only as long as that."""
    width, height = min(side, whole.width), min(side, whole.height)
    return [
        Window(whole.left + x, whole.top + y, whole.left + x + width, whole.top + y + height)
        for y in _starts(whole.height, height, overlap)
        for x in _starts(whole.width, width, overlap)
    ]


def windows_along(line: Window, aspect: float) -> list[Window]:
    """Overlapping parts of a line of text, each `aspect` times as wide as it is high, from left to right."""
    width = min(max(int(line.height * aspect), 2), line.width)
    starts = _starts(line.width, width, min(_LINE_OVERLAP / aspect, 0.5))
    return [Window(line.left + x, line.top, line.left + x + width, line.bottom) for x in starts]


def _starts(length: int, side: int, overlap: float) -> list[int]:
    gaps = math.ceil((length - side) / (side * (1 - overlap)))
    return [number * (length - side) // max(gaps, 1) for number in range(gaps + 1)]
