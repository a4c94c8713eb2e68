"""For a model file whose batch size is fixed."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.float32]


def in_batches_of(size: int, run: Callable[[Rows], Rows], rows: Rows) -> Rows:
    """The outputs for any number of rows; zeros fill the last batch."""
    count = len(rows)
    if count % size:
        rows = np.concatenate([rows, np.zeros((-count % size, *rows.shape[1:]), np.float32)])
    rows = np.ascontiguousarray(rows)
    return np.concatenate([run(rows[start : start + size]) for start in range(0, count, size)])[:count]
