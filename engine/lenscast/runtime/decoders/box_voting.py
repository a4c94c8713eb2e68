"""Tightens boxes by variance voting (He et al., 2019).

Every cell inside an object predicts its four sides, and the spread of each: the logarithm of the error that it expects
in log(1 + distance). A cell next to a side sees it best, so that side is mostly decided by such cells.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .boxes import Floats, cell_boxes, iou

SPREADS = "spreads"
_SAME_OBJECT = 0.5  # the IoU from which a cell's box is a vote
_MAX_LOG = 10  # of an error, either way


def vote_on_sides(sides: NDArray[np.float32], spreads: NDArray[np.float32], boxes: Floats) -> Floats:
    """`sides` and `spreads` are 4, H, W, and `boxes` are N, 4 in cells. A box without a vote stays as it is."""
    ys, xs = np.meshgrid(np.arange(sides.shape[1]), np.arange(sides.shape[2]), indexing="ij")
    votes, voted = cell_boxes(sides, ys, xs), boxes.copy()
    weights = np.exp(-2 * np.moveaxis(sides + spreads, 0, -1).astype(np.float64).clip(-_MAX_LOG, _MAX_LOG))
    for box in voted:
        left, top, right, bottom = box.clip(min=0)
        covered = slice(int(top), math.ceil(bottom)), slice(int(left), math.ceil(right))
        if (agree := iou(votes[covered], box) >= _SAME_OBJECT).any():
            own = weights[covered][agree]
            box[:] = (own * votes[covered][agree]).sum(0) / own.sum(0)
    return voted
