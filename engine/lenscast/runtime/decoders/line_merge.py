"""One sequence of CTC steps for a long line of text, from those of its overlapping windows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_AGREEING, _BESIDE = 0.1, 0.25  # weights, beside that of a step that both windows leave blank


def merged_steps(rows: Sequence[NDArray[np.float32]], windows: Sequence[Sequence[int]]) -> NDArray[np.float32]:
    """Each of `rows` has a row of probabilities for each step of its window; all windows are equally wide.

    Two neighbours are cut in the middle half of their overlap, at a step that both leave blank. They may place a
    character a step apart, and any other cut could lose it or read it twice.
    """
    steps, (origin, _, end, _) = len(rows[0]), windows[0]
    starts = [round((window[0] - origin) * steps / (end - origin)) for window in windows]
    parts, done = [], 0  # steps of the whole line
    for left, right, start, after in zip(rows, rows[1:], starts, starts[1:], strict=False):
        shared = start + steps - after
        both = left[after - start :] * right[:shared]
        quiet = np.pad(both[:, 0] + _AGREEING * both.sum(1), (1, 2))
        fitness = (quiet[1:-1] + _BESIDE * (quiet[:-2] + quiet[2:]))[shared // 4 : shared - shared // 4 + 1]
        cut = max(after + shared // 4 + int(fitness.argmax()), done)
        parts.append(left[done - start : cut - start])
        done = cut
    return np.concatenate([*parts, rows[-1][done - starts[-1] :]])
