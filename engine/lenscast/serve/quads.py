"""The order of a line's four corners."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def clockwise(corners: NDArray[Any]) -> NDArray[Any]:
    """From the top left, which is the upper of the two that lie furthest left."""
    order = np.argsort(corners[:, 0], kind="stable")
    (top_left, bottom_left), (top_right, bottom_right) = (
        sorted(pair, key=lambda number: corners[number, 1]) for pair in (order[:2], order[2:])
    )
    return corners[[top_left, top_right, bottom_right, bottom_left]]
