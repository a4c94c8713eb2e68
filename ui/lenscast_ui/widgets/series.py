"""The numbers behind a curve, kept so that drawing costs the same for a million points as for a thousand."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]


class Series:
    """Points whose x rises. A y that is not finite is a gap."""

    def __init__(self) -> None:
        self._size = 0
        self._store = np.zeros((2, 256))

    def __len__(self) -> int:
        return self._size

    @property
    def x(self) -> Array:
        return self._store[0, : self._size]

    @property
    def y(self) -> Array:
        return self._store[1, : self._size]

    def extend(self, x: ArrayLike, y: ArrayLike) -> None:
        added = np.array([x, y], dtype=float)
        added[1, np.isinf(added[1])] = np.nan
        end = self._size + added.shape[1]
        if end > self._store.shape[1]:
            kept, self._store = self._store[:, : self._size], np.empty((2, 2 * end))
            self._store[:, : self._size] = kept
        self._store[:, self._size : end] = added
        self._size = end

    def cut_after(self, x: float) -> None:
        self._size = int(np.searchsorted(self.x, x, "right"))

    def nearest(self, x: float) -> int:
        after = min(int(np.searchsorted(self.x, x)), self._size - 1)
        return after - 1 if after and x - self.x[after - 1] < self.x[after] - x else after

    def outline(self, left: float, right: float, columns: int) -> tuple[Array, Array]:
        """The points between two x; where they outnumber the columns, each column's lowest and highest."""
        x, y = self._between(left, right)
        if len(x) <= 2 * columns:
            return x.copy(), y.copy()
        starts = np.linspace(0, len(x), columns, endpoint=False, dtype=int)
        extremes = np.stack([np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)], axis=1)
        return np.repeat(x[starts], 2), extremes.ravel()

    def smoothed(self, left: float, right: float, columns: int, amount: float) -> tuple[Array, Array]:
        """A centred moving mean, whose window at `amount` 1 is a fifth of the points in view."""
        x, y = self._between(left, right)
        starts = np.linspace(0, len(x), min(columns, len(x)), endpoint=False, dtype=int)
        gaps = np.isnan(y)
        sums = np.add.reduceat(np.where(gaps, 0, y) if gaps.any() else y, starts)
        counts = np.diff(starts, append=len(x)) - np.add.reduceat(gaps, starts, dtype=np.int32)
        reach = round(amount**2 * len(starts) / 10)
        window = np.ones(2 * reach + 1)
        total, number = (np.convolve(part, window)[reach : reach + len(starts)] for part in (sums, counts))
        middles = (starts + np.append(starts[1:], len(x)) - 1) // 2
        return x[middles], np.where(counts > 0, total / np.maximum(number, 1), np.nan)

    def _between(self, left: float, right: float) -> tuple[Array, Array]:
        """With one more on each side, so that the line reaches the edges."""
        first, last = np.searchsorted(self.x, [left, right])
        part = slice(max(first - 1, 0), last + 1)
        return self.x[part], self.y[part]
