"""Decodes the keypoints of the objects that a detector has found.

`points` has three planes for each keypoint, which are read at an object's centre: x and y from the cell's centre, in
sides of the box, and the logit that the point is visible. That says whose a point is, but only roughly where.
`point_maps` has three planes for each keypoint, which say exactly where: the logit that such a point lies in the cell,
and its x and y from the cell's centre, in cells.
"""

import numpy as np
from numpy.typing import NDArray

from .boxes import Floats, Grid, Peaks, cell_boxes, sigmoid

POINTS, POINT_MAPS = "points", "point_maps"
VISIBLE = 0.5  # the score from which a point is drawn as visible

_MIN_HEAT = 0.05
_SAME_SPOT = 0.6  # cells
_MARGIN, _SPREAD = 0.3, 0.2  # of a box's longer side: how far a point may lie outside it, and the error of an estimate
_MIN_SUPPORT, _SUPPORT_IF_HIDDEN = 0.02, 0.3  # a spot near a hidden point is likely to be another object's


def decode_points(peaks: Peaks, points: NDArray[np.float32], maps: NDArray[np.float32], grid: Grid) -> Floats:
    """Gives N, K, 3. Each estimate moves to the spot in its point's map that is the hottest for its distance.

    Every hot cell names a spot, and not only the peaks, since the same point of two objects may lie in adjacent cells.
    """
    values = peaks.values(points).reshape(*peaks.ys.shape, len(points) // 3, 3)
    sides = peaks.boxes[:, 2:] - peaks.boxes[:, :2]
    places = peaks.vote(peaks.centres[:, :, None] + values[..., :2] * sides[:, None, None])
    scores, longer = sigmoid(peaks.vote(values[..., 2])), sides.max(1, keepdims=True)
    low, high = peaks.boxes[:, :2] - _MARGIN * longer - 1, peaks.boxes[:, 2:] + _MARGIN * longer + 1
    for point, planes in enumerate(maps.reshape(-1, 3, *maps.shape[1:])):
        ys, xs = np.nonzero(sigmoid(planes[0]) >= _MIN_HEAT)
        if len(ys):
            spots, heat = np.column_stack([xs, ys]) + 0.5 + planes[1:, ys, xs].T, sigmoid(planes[0, ys, xs])
            distances = np.linalg.norm(spots - places[:, point, None], axis=2) / (_SPREAD * longer + 0.5)
            support = heat / (1 + distances**2) * ((spots >= low[:, None]) & (spots <= high[:, None])).all(2)
            moves = support.max(1) > _MIN_SUPPORT + _SUPPORT_IF_HIDDEN * (1 - scores[:, point])
            votes = heat**2 * (np.linalg.norm(spots - spots[support[moves].argmax(1), None], axis=2) <= _SAME_SPOT)
            places[moves, point] = votes @ spots / votes.sum(1, keepdims=True)
    return np.concatenate([grid.pixels(places), scores[..., None]], 2)


def decode_offsets(peaks: Peaks, maps: NDArray[np.float32], grid: Grid) -> Floats:
    """Gives N, K, 2 from the planes that follow the classes in a head of version 1."""
    boxes = cell_boxes(maps[:4], peaks.ys, peaks.xs)
    offsets = peaks.values(maps[4:]).reshape(*peaks.ys.shape, (len(maps) - 4) // 2, 2)
    return grid.pixels(peaks.vote(peaks.centres[:, :, None] + offsets * (boxes[..., 2:] - boxes[..., :2])[:, :, None]))
