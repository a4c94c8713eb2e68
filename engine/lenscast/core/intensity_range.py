"""Chooses the range of values that becomes 0 to 255 in an image of more than 8 bits."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

FULL_RANGE = (0, 65535)
WHITES = (1, 255, 1023, 4095, 16383, 65535)  # of floats from 0 to 1, and of cameras of 8 to 16 bits
Intensity = tuple[int | float, int | float]


def range_for(pixels: NDArray[Any], intensity: Intensity | None) -> Intensity:
    """Return the values that map to black and white.

    That is `intensity`, unless it is a standard bit depth and the image clearly has another.
    """
    if intensity:
        low, high = intensity
        if low or high not in WHITES:
            return intensity
        values = np.nan_to_num(pixels, posinf=0, neginf=0) if pixels.dtype.kind == "f" else pixels
        fractions = pixels.dtype.kind in "bf" and high > 1 and values.max() <= 1
        if not fractions and values.mean(dtype=np.float64) <= 2 * high:
            return intensity
    low, high = extremes(pixels)
    return depth_range(low, high, 1 / 32) or (low, high if high > low else low + 1)


def depth_range(low: float, high: float, share: float) -> Intensity | None:
    """Return the smallest standard range that holds the values, if they are constant or span `share` of it."""
    white = next((white for white in WHITES if high <= white), None)
    return (0, white) if white and low >= 0 and (low == high or high - low >= share * white) else None


def extremes(pixels: NDArray[Any]) -> tuple[float, float]:
    """Return the minimum and maximum, ignoring NaN and isolated hot or dead pixels."""
    values = np.array(pixels, np.float32, order="C")
    finite = np.isfinite(values)
    if not finite.all():
        values[~finite] = np.median(values[finite]) if finite.any() else 0
    smooth = cv2.medianBlur(values, 3)
    low, high = float(smooth.min()), float(smooth.max())
    if low < high:
        values = values[(values >= 2 * low - high) & (values <= 2 * high - low)]
    return float(values.min()), float(values.max())
