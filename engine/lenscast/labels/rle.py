"""COCO's run-length masks: the lengths of the runs down an image's columns, background first."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Patch(NamedTuple):
    """A binary mask cropped to an object's bounding box."""

    left: int
    top: int
    inside: NDArray[np.bool_]

    @property
    def box(self) -> tuple[int, int, int, int]:
        return self.left, self.top, self.left + self.inside.shape[1], self.top + self.inside.shape[0]

    def of(self, whole: NDArray[Any]) -> NDArray[Any]:
        """Return the view of an image-sized array that the patch covers."""
        left, top, right, bottom = self.box
        return whole[top:bottom, left:right]


def decode(runs: list[int], width: int, height: int) -> NDArray[np.bool_]:
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(width, height).T


def encode(mask: NDArray[np.bool_]) -> list[int]:
    column = np.concatenate([[False], mask.T.ravel()])
    changes = np.flatnonzero(column[1:] != column[:-1])
    return np.diff(changes, prepend=0, append=mask.size).tolist()


def decode_patch(runs: list[int], height: int) -> Patch:
    """Decode only the object's bounding box, which is much faster than `decode` for a small object."""
    lengths = np.array(runs, np.int64)
    ends = lengths.cumsum()
    if not len(filled := 2 * np.flatnonzero(lengths[1::2]) + 1):
        return Patch(0, 0, np.zeros((0, 0), bool))
    left, right = int(ends[filled[0] - 1]) // height, -(-int(ends[filled[-1]]) // height)
    within = np.diff(ends.clip(left * height, right * height), prepend=left * height)
    columns = decode(within.tolist(), right - left, height)
    rows = np.flatnonzero(columns.any(axis=1))
    return Patch(left, int(rows[0]), columns[rows[0] : rows[-1] + 1])


def encode_patch(patch: Patch, width: int, height: int) -> list[int]:
    """Return the runs of an image of this size that contains only the patch."""
    left, top, right, bottom = patch.box
    columns = np.zeros((height, right - left), bool, order="F")
    columns[top:bottom] = patch.inside
    runs = encode(columns)
    runs[0] += left * height
    if after := (width - right) * height:
        runs += [(runs.pop() if len(runs) % 2 else 0) + after]
    return runs


def bounds(mask: NDArray[np.bool_]) -> list[float]:
    """Return a mask's bounding box, which has zero area if the mask is empty."""
    xs, ys = np.flatnonzero(mask.any(axis=0)).tolist(), np.flatnonzero(mask.any(axis=1)).tolist()
    return [xs[0], ys[0], xs[-1] + 1, ys[-1] + 1] if xs else [0, 0, 0, 0]


def decompress(text: str) -> list[int]:
    """Decode COCO's compressed string. Each letter holds five bits, and runs after the third are differences."""
    runs: list[int] = []
    value = shift = 0
    for letter in text:
        code = ord(letter) - 48
        if not 0 <= code < 64 or shift > 40:
            raise ValueError("not a compressed run-length mask")
        value |= (code & 31) << shift
        shift += 5
        if not code & 32:
            if code & 16:
                value -= 1 << shift
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
