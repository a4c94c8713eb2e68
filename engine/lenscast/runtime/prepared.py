"""A picture or a row, ready for the network."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Size = tuple[int, int]
"""The width and height of an upright picture; (0, 0) for a row of a table."""


class Prepared(NamedTuple):
    inputs: NDArray[np.float32]  # a row for each window
    size: Size
