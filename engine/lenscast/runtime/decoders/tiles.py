"""The windows of an image that a model sees: a region of interest, overlapping tiles, or parts of a long line."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Size = tuple[int, int]
"""The width and height of an upright image; (0, 0) for a row of a table."""

Region = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of the upright image's sides."""

MAX_SQUEEZE = 1.2  # a line that is too wide by no more than this factor is squeezed, as it is in training
_LINE_OVERLAP = 4  # in line heights, so that each character has its neighbours beside it in some window


class Prepared(NamedTuple):
    """An image or a row of a table, ready for the network."""

    inputs: NDArray[np.float32]  # a row for each window
    size: Size
    unfamiliarity: float | None = None  # of a table's row; the network itself gives that of an image
    image: NDArray[np.uint8] | None = None  # the whole of it, if a second model is to read what the first finds


class Window(NamedTuple):
    """A rectangle in pixels of the upright image. Right and bottom are exclusive."""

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


@dataclass(frozen=True)
class InputLayout:
    """How an image is cut into windows, and where each window lies in the network's input."""

    width: int
    height: int
    region: Region | None
    tiles: tuple[int, float] | None  # side, overlap
    padding: tuple[float, int] | None  # aspect, multiple
    long_lines: tuple[float, float] | None  # the aspect ratio beyond which a line is split, and that of its windows

    @classmethod
    def from_json(cls, spec: Mapping[str, Any]) -> "InputLayout":
        """`spec` is the `input` of `bundle.json`. By default, a long line is read in windows of the input's shape."""
        width, height = spec["width"], spec["height"]
        tiles, padding, lines = spec["tiles"], spec["padding"], spec["long_lines"]
        default_lines = (MAX_SQUEEZE * width / height, width / height) if spec["fit"] == "line" else None
        return cls(
            width,
            height,
            spec["region"],
            tiles and (tiles["side"], tiles["overlap"]),
            padding and (padding["aspect"], padding["multiple"]),
            (lines["beyond"], lines["aspect"]) if lines else default_lines,
        )

    def windows(self, size: Size) -> list[Window]:
        """Gives the windows row by row. There is only one, unless the model has tiles or a line is long."""
        roi = roi_window(self.region, *size)
        if self.tiles:
            return tile_grid(roi, *self.tiles)
        if self.long_lines and roi.width > self.long_lines[0] * roi.height > 0:
            return line_windows(roi, self.long_lines[1])
        return [roi]

    def place(self, window: Window) -> Window:
        """Gives the part of the input that a window fills; the rest is padding."""
        if not self.padding:
            return Window(0, 0, self.width, self.height)
        aspect, multiple = self.padding
        ratio = window.width / window.height / aspect
        (left, right), (top, bottom) = _centre(self.width, ratio, multiple), _centre(self.height, 1 / ratio, multiple)
        return Window(left, top, right, bottom)

    def unpad(self, output: NDArray[np.float32], window: Window) -> NDArray[np.float32]:
        """Crops the padding from maps of N, C, H, W. An output of any other shape has none."""
        if not self.padding or output.ndim != 4:
            return output
        left, top, right, bottom = (side * output.shape[3] // self.width for side in self.place(window))
        return output[..., top:bottom, left:right]


def roi_window(region: Region | None, width: int, height: int) -> Window:
    left, top, right, bottom = region or (0, 0, 1, 1)
    x, y = min(round(left * width), width - 1), min(round(top * height), height - 1)
    return Window(x, y, max(round(right * width), x + 1), max(round(bottom * height), y + 1))


def tile_grid(roi: Window, side: int, overlap: float) -> list[Window]:
    """Gives the fewest tiles that cover `roi`, evenly spread, row by row. No tile is larger than `roi`."""
    width, height = min(side, roi.width), min(side, roi.height)
    return [
        Window(roi.left + x, roi.top + y, roi.left + x + width, roi.top + y + height)
        for y in _starts(roi.height, height, overlap)
        for x in _starts(roi.width, width, overlap)
    ]


def line_windows(line: Window, aspect: float) -> list[Window]:
    """Gives overlapping parts of a line of text from left to right, each `aspect` times as wide as it is high."""
    width = min(max(int(line.height * aspect), 2), line.width)
    starts = _starts(line.width, width, min(_LINE_OVERLAP / aspect, 0.5))
    return [Window(line.left + x, line.top, line.left + x + width, line.bottom) for x in starts]


def union_of(windows: Sequence[Window]) -> Window:
    """Gives what the windows cover together: the image, or its region of interest."""
    return Window(*windows[0][:2], *windows[-1][2:])


def _starts(length: int, side: int, overlap: float) -> list[int]:
    gaps = math.ceil((length - side) / (side * (1 - overlap)))
    return [index * (length - side) // max(gaps, 1) for index in range(gaps + 1)]


def _centre(side: int, fraction: float, multiple: int) -> tuple[int, int]:
    length = min(max(round(side * fraction / multiple), 1) * multiple, side)
    start = (side - length) // (2 * multiple) * multiple
    return start, start + length
