"""3x3 matrices over pixel coordinates, with (0, 0) at the outer corner of the first pixel."""

import math

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]
Size = tuple[int, int]  # width, height


def place(x: float = 0, y: float = 0, scale_x: float = 1, scale_y: float = 1) -> Matrix:
    """Scale, then shift."""
    return np.array(((scale_x, 0, x), (0, scale_y, y), (0, 0, 1)), np.float64)


def about(x: float, y: float, a: float, b: float, c: float, d: float) -> Matrix:
    """The linear map [[a, b], [c, d]] that leaves the point (x, y) where it is."""
    return np.array(((a, b, x - a * x - b * y), (c, d, y - c * x - d * y), (0, 0, 1)), np.float64)


def turn(x: float, y: float, degrees: float, scale: float = 1) -> Matrix:
    """Clockwise on the screen."""
    cos, sin = scale * math.cos(math.radians(degrees)), scale * math.sin(math.radians(degrees))
    return about(x, y, cos, -sin, sin, cos)


def project(matrix: Matrix, points: NDArray[np.floating]) -> NDArray[np.float32]:
    """Where points (..., 2) land."""
    moved = points @ matrix[:, :2].T + matrix[:, 2]
    return (moved[..., :2] / np.maximum(moved[..., 2:], 1e-6)).astype(np.float32)  # beyond the horizon is far away


def corners(width: float, height: float) -> NDArray[np.float32]:
    return np.array(((0, 0), (width, 0), (width, height), (0, height)), np.float32)
