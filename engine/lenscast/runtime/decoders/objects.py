"""The objects in one row of a detector's output.

Its channels: the logit that an object's centre lies in the cell; a logit for each class; log(1 + distance in cells)
to the left, top, right and bottom side; and for each landmark its x and y from the cell's centre, in sides of the box.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.runtime.decoders.base import Outputs
from lenscast.runtime.tiles import Window

Floats = NDArray[np.float64]

_AT_ONCE = 256  # boxes that are compared with their neighbours together
_ALIKE = 0.5  # the IoU from which a neighbouring cell speaks of the same object
_TWICE, _TWICE_ACROSS_CLASSES = 0.55, 0.85  # the IoU from which two peaks are one object
_DOWN, _ACROSS = np.mgrid[-1:2, -1:2].reshape(2, 9)
_PEAK = 4  # among those nine


class Objects(NamedTuple):
    boxes: Floats  # N, 4: x1, y1, x2, y2
    scores: Floats  # N, C
    points: Floats  # N, K, 2

    def take(self, which: NDArray[Any]) -> "Objects":
        return Objects(self.boxes[which], self.scores[which], self.points[which])

    def surest_first(self) -> "Objects":
        return self.take(np.argsort(-self.scores.max(1), kind="stable"))


def areas(boxes: Floats) -> Floats:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def shared(first: Floats, second: Floats) -> Floats:
    """The area that boxes have in common; the two broadcast."""
    width = np.minimum(first[..., 2], second[..., 2]) - np.maximum(first[..., 0], second[..., 0])
    height = np.minimum(first[..., 3], second[..., 3]) - np.maximum(first[..., 1], second[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(first: Floats, second: Floats) -> Floats:
    common = shared(first, second)
    return common / np.maximum(areas(first) + areas(second) - common, 1e-12)


def clipped(boxes: Floats, window: Window | Floats) -> Floats:
    return boxes.clip(np.tile(window[:2], 2), np.tile(window[2:], 2))


def objects_in(row: Outputs, window: Window, classes: int, least: float) -> Objects:
    """In pixels of the picture, the surest first."""
    height, width = row.shape[1:]
    objectness = 0.5 + 0.5 * np.tanh(row[0].astype(np.float64) / 2)
    ys, xs = np.nonzero((row[0] == cv2.dilate(row[0], np.ones((3, 3), np.uint8))) & (objectness >= least))
    best = np.argsort(-objectness[ys, xs], kind="stable")
    ys, xs = ys[best], xs[best]
    logits = row[1 : 1 + classes, ys, xs].T.astype(np.float64)
    odds = np.exp(logits - logits.max(1, keepdims=True))
    scores = objectness[ys, xs, None] * odds / odds.sum(1, keepdims=True)

    ys, xs = (ys[:, None] + _DOWN).clip(0, height - 1), (xs[:, None] + _ACROSS).clip(0, width - 1)
    boxes, points = _said_by(row[1 + classes :], ys, xs)
    weights = objectness[ys, xs] * (iou(boxes, boxes[:, _PEAK, None]) >= _ALIKE)
    weights[:, _PEAK] += 1e-12
    weights /= weights.sum(1, keepdims=True)
    cell, corner = np.array([window.width / width, window.height / height]), np.array(window[:2])
    boxes = clipped(np.einsum("nc,ncs->ns", weights, boxes) * np.tile(cell, 2) + np.tile(corner, 2), window)
    found = Objects(boxes, scores, np.einsum("nc,nckd->nkd", weights, points) * cell + corner)
    return _each_once(found.take((scores.max(1) >= least) & (boxes[:, 2:] > boxes[:, :2]).all(1)).surest_first())


def _said_by(maps: Outputs, ys: NDArray[np.intp], xs: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """The box and the landmarks of each of these cells, in cells."""
    values = np.moveaxis(maps[:, ys, xs], 0, -1).astype(np.float64)
    centres, reach = np.stack([xs, ys], -1) + 0.5, np.expm1(np.minimum(values[..., :4], 10))
    boxes = np.concatenate([centres - reach[..., :2], centres + reach[..., 2:]], -1)
    offsets = values[..., 4:].reshape(*ys.shape, (len(maps) - 4) // 2, 2)
    return boxes, centres[..., None, :] + offsets * (reach[..., :2] + reach[..., 2:])[..., None, :]


def _each_once(found: Objects) -> Objects:
    """`found` has the surest first. Only boxes that share columns are compared, so any number is quick."""
    labels, order = found.scores.argmax(1), np.argsort(found.boxes[:, 0])
    lefts, hidden = found.boxes[order, 0], defaultdict(list)
    for start in range(0, len(order), _AT_ONCE):
        these = order[start : start + _AT_ONCE]
        those = order[start : np.searchsorted(lefts, found.boxes[these, 2].max())]
        bar = np.where(labels[these, None] == labels[those], _TWICE, _TWICE_ACROSS_CLASSES)
        rows, columns = np.nonzero(np.triu(iou(found.boxes[these, None], found.boxes[those]) > bar, 1))
        for surer, other in np.sort([these[rows], those[columns]], 0).T.tolist():
            hidden[surer].append(other)
    kept = np.ones(len(labels), bool)
    for number in sorted(hidden):
        if kept[number]:
            kept[hidden[number]] = False
    return found.take(kept)
