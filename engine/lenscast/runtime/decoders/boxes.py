"""Decodes the boxes in one row of a detector's output.

Its channels are: the logit that an object's centre lies in the cell; a logit for each class; log(1 + distance in cells)
to the left, top, right and bottom side; and for each keypoint its x and y from the cell's centre, in sides of the box.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from .tiles import Window

Floats = NDArray[np.float64]

_NMS_CHUNK = 256  # boxes that are compared with their neighbours together
_VOTING_IOU = 0.5  # the IoU from which a neighbouring cell predicts the same object
_NMS_IOU, _NMS_IOU_ACROSS_CLASSES = 0.55, 0.85  # the IoU from which two peaks are one object
_DY, _DX = np.mgrid[-1:2, -1:2].reshape(2, 9)
_PEAK = 4  # the centre of those nine neighbours


class Detections(NamedTuple):
    boxes: Floats  # N, 4: x1, y1, x2, y2
    scores: Floats  # N, C
    points: Floats  # N, K, 2

    def take(self, which: NDArray[Any]) -> "Detections":
        return Detections(self.boxes[which], self.scores[which], self.points[which])

    def by_score(self) -> "Detections":
        return self.take(np.argsort(-self.scores.max(1), kind="stable"))


def areas(boxes: Floats) -> Floats:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(first: Floats, second: Floats) -> Floats:
    """Gives the area that boxes have in common. The two arrays broadcast."""
    width = np.minimum(first[..., 2], second[..., 2]) - np.maximum(first[..., 0], second[..., 0])
    height = np.minimum(first[..., 3], second[..., 3]) - np.maximum(first[..., 1], second[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(first: Floats, second: Floats) -> Floats:
    common = intersection(first, second)
    return common / np.maximum(areas(first) + areas(second) - common, 1e-12)


def clip_boxes(boxes: Floats, window: Window | Floats) -> Floats:
    return boxes.clip(np.tile(window[:2], 2), np.tile(window[2:], 2))


def decode_boxes(row: NDArray[np.float32], window: Window, classes: int, min_score: float) -> Detections:
    """Gives the detections in pixels of the image, sorted by falling score."""
    height, width = row.shape[1:]
    objectness = 0.5 + 0.5 * np.tanh(row[0].astype(np.float64) / 2)
    ys, xs = np.nonzero((row[0] == cv2.dilate(row[0], np.ones((3, 3), np.uint8))) & (objectness >= min_score))
    best = np.argsort(-objectness[ys, xs], kind="stable")
    ys, xs = ys[best], xs[best]
    logits = row[1 : 1 + classes, ys, xs].T.astype(np.float64)
    odds = np.exp(logits - logits.max(1, keepdims=True))
    scores = objectness[ys, xs, None] * odds / odds.sum(1, keepdims=True)

    ys, xs = (ys[:, None] + _DY).clip(0, height - 1), (xs[:, None] + _DX).clip(0, width - 1)
    boxes, points = _cell_predictions(row[1 + classes :], ys, xs)
    weights = objectness[ys, xs] * (iou(boxes, boxes[:, _PEAK, None]) >= _VOTING_IOU)
    weights[:, _PEAK] += 1e-12
    weights /= weights.sum(1, keepdims=True)
    cell, corner = np.array([window.width / width, window.height / height]), np.array(window[:2])
    boxes = clip_boxes(np.einsum("nc,ncs->ns", weights, boxes) * np.tile(cell, 2) + np.tile(corner, 2), window)
    found = Detections(boxes, scores, np.einsum("nc,nckd->nkd", weights, points) * cell + corner)
    return _nms(found.take((scores.max(1) >= min_score) & (boxes[:, 2:] > boxes[:, :2]).all(1)).by_score())


def _cell_predictions(maps: NDArray[np.float32], ys: NDArray[np.intp], xs: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """Gives the box and the keypoints that each of these cells predicts, in units of cells."""
    values = np.moveaxis(maps[:, ys, xs], 0, -1).astype(np.float64)
    centres, distances = np.stack([xs, ys], -1) + 0.5, np.expm1(np.minimum(values[..., :4], 10))
    boxes = np.concatenate([centres - distances[..., :2], centres + distances[..., 2:]], -1)
    offsets = values[..., 4:].reshape(*ys.shape, (len(maps) - 4) // 2, 2)
    return boxes, centres[..., None, :] + offsets * (distances[..., :2] + distances[..., 2:])[..., None, :]


def _nms(found: Detections) -> Detections:
    """`found` is sorted by falling score. Only boxes that overlap in x are compared, so any index is quick."""
    labels, order = found.scores.argmax(1), np.argsort(found.boxes[:, 0])
    lefts, suppressed = found.boxes[order, 0], defaultdict(list)
    for start in range(0, len(order), _NMS_CHUNK):
        these = order[start : start + _NMS_CHUNK]
        those = order[start : np.searchsorted(lefts, found.boxes[these, 2].max())]
        threshold = np.where(labels[these, None] == labels[those], _NMS_IOU, _NMS_IOU_ACROSS_CLASSES)
        rows, columns = np.nonzero(np.triu(iou(found.boxes[these, None], found.boxes[those]) > threshold, 1))
        for better, other in np.sort([these[rows], those[columns]], 0).T.tolist():
            suppressed[better].append(other)
    kept = np.ones(len(labels), bool)
    for index in sorted(suppressed):
        if kept[index]:
            kept[suppressed[index]] = False
    return found.take(kept)
