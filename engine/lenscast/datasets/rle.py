"""COCO's run-length masks: the lengths of the runs down an image's columns, background first."""

import numpy as np
from numpy.typing import NDArray


def decode(runs: list[int], width: int, height: int) -> NDArray[np.bool_]:
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(width, height).T


def encode(mask: NDArray[np.bool_]) -> list[int]:
    column = np.concatenate([[False], mask.T.ravel()])
    changes = np.flatnonzero(column[1:] != column[:-1])
    return np.diff(changes, prepend=0, append=mask.size).tolist()


def bounds(mask: NDArray[np.bool_]) -> list[float]:
    """The box around a mask; it has no area if the mask is empty."""
    xs, ys = np.flatnonzero(mask.any(axis=0)).tolist(), np.flatnonzero(mask.any(axis=1)).tolist()
    return [xs[0], ys[0], xs[-1] + 1, ys[-1] + 1] if xs else [0, 0, 0, 0]


def expand(text: str) -> list[int]:
    """The runs of the compressed form: five bits a letter, each run from the fourth on less the one two before."""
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
