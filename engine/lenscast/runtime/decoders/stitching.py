"""One map for a picture from the dense outputs for its windows."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.runtime.decoders.base import Outputs
from lenscast.runtime.tiles import Window


def whole_of(windows: Sequence[Window]) -> Window:
    """What the windows cover together: the picture, or its region of interest."""
    return Window(*windows[0][:2], *windows[-1][2:])


def unpadded(rows: Outputs, place: Sequence[int], width: int) -> Outputs:
    """The cells of N, C, H, W that lie over `place`: left, top, right and bottom in an input that is `width` wide."""
    left, top, right, bottom = (side * rows.shape[3] // width for side in place)
    return np.ascontiguousarray(rows[..., top:bottom, left:right])


def stitched(rows: Outputs, windows: Sequence[Window], zoom: float = 1) -> NDArray[np.float32]:
    """C, H, W over `whole_of(windows)`. Tiles are joined `zoom` times as finely as they come; one row stays as it is.

    Where tiles overlap, each counts less towards its edge, beyond which it saw nothing. So no seam shows.
    """
    if len(windows) == 1:
        return np.asarray(rows[0])
    whole = whole_of(windows)
    across, down = zoom * rows.shape[3] / windows[0].width, zoom * rows.shape[2] / windows[0].height
    total = np.zeros((rows.shape[1], round(whole.height * down), round(whole.width * across)), np.float32)
    weights = np.zeros(total.shape[1:], np.float32)
    for row, window in zip(rows, windows, strict=True):
        left, right = (round((x - whole.left) * across) for x in (window.left, window.right))
        top, bottom = (round((y - whole.top) * down) for y in (window.top, window.bottom))
        weight = np.outer(_tent(bottom - top), _tent(right - left))
        weights[top:bottom, left:right] += weight
        for plane, part in zip(total, row, strict=True):
            plane[top:bottom, left:right] += weight * cv2.resize(part, (right - left, bottom - top))
    total /= weights
    return total


def _tent(length: int) -> NDArray[np.float32]:
    centres = np.arange(length, dtype=np.float32) + 0.5
    return np.minimum(centres, centres[::-1])
