"""From floats to whole numbers."""

import numpy as np
from numpy.typing import NDArray

Range = tuple[float, float]


def rounded(weight: NDArray[np.float32], axis: int | None, levels: int) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Whole numbers within ±levels, and the size of their step: one for each output channel, or for all."""
    others = tuple(each for each in range(weight.ndim) if each != axis)
    step = np.maximum(np.abs(weight).max(others, keepdims=True), 1e-6) / np.float32(levels)
    return np.rint(weight / step).astype(np.int8), step


def grid_of(span: Range, symmetric: bool) -> tuple[np.float32, np.int8 | np.uint8]:
    """The step of activations in this range, and the whole number that stands for zero."""
    low, high = min(span[0], 0), max(span[1], 1e-6)
    if symmetric:
        return np.float32(max(-low, high) / 127), np.int8(0)
    step = (high - low) / 255
    return np.float32(step), np.uint8(round(-low / step))


def drift(error: NDArray[np.float32], means: NDArray[np.float32]) -> NDArray[np.float32]:
    """How far the rounding of a convolution's weights moves the mean of each output channel."""
    groups = means.reshape(-1, 1, error.shape[1])
    return (error.sum((2, 3)).reshape(len(groups), -1, error.shape[1]) * groups).sum(2).ravel()
