"""Decodes the boxes in one row of a detector's output.

Its channels are: the logit that an object's centre lies in the cell; a logit for each class; log(1 + distance in cells)
to the left, top, right and bottom side; and in a head of version 1, each keypoint's x and y from the cell's centre, in
sides of the box.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from .shapes import ExactShape, shape_array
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
    points: Floats  # N, K, 3: x, y and the confidence that it is visible, which a head of version 1 lacks
    shapes: NDArray[Any]  # N of `ExactShape`, or of None if the box is the shape

    def take(self, which: NDArray[Any]) -> "Detections":
        return Detections(*(part[which] for part in self))

    def by_score(self) -> "Detections":
        return self.take(np.argsort(-self.scores.max(1), kind="stable"))

    def with_shapes(self, shapes: Iterable[ExactShape], window: Window) -> "Detections":
        """The boxes become the shapes' bounds in the window. An empty shape's detection is dropped."""
        given = shape_array(shapes)
        boxes = clip_boxes(np.reshape([shape.box for shape in given], (-1, 4)), window)
        return self._replace(boxes=boxes, shapes=given).take(areas(boxes) > 0)

    @property
    def areas(self) -> Floats:
        return exact_areas(self.boxes, self.shapes)


class Peaks(NamedTuple):
    """The cells that hold an object's centre, by falling score. Lengths are in cells."""

    ys: NDArray[np.intp]  # N, 9: the cell and its neighbours
    xs: NDArray[np.intp]
    weights: Floats  # N, 9: their votes, which add up to 1
    boxes: Floats  # N, 4
    scores: Floats  # N, C

    def take(self, which: NDArray[Any]) -> "Peaks":
        return Peaks(*(part[which] for part in self))

    @property
    def centres(self) -> Floats:
        """N, 9, 2: x and y of each voting cell."""
        return np.stack([self.xs, self.ys], -1).astype(np.float64) + 0.5

    def values(self, maps: NDArray[np.float32]) -> Floats:
        """Gives N, 9, C from maps of C, H, W."""
        return np.moveaxis(maps[:, self.ys, self.xs], 0, -1).astype(np.float64)

    def vote(self, values: Floats) -> Floats:
        """Averages N, 9, ... over the voting cells."""
        return np.einsum("nc,nc...->n...", self.weights, values)


class Grid(NamedTuple):
    """Where the cells of a map lie in the image."""

    window: Window
    cell: Floats  # width and height, in pixels

    @classmethod
    def of(cls, maps: NDArray[np.float32], window: Window) -> "Grid":
        return cls(window, np.array([window.width / maps.shape[-1], window.height / maps.shape[-2]]))

    def pixels(self, points: Floats) -> Floats:
        """Converts ..., 2 from cells."""
        return points * self.cell + self.window[:2]

    def detections(self, peaks: Peaks) -> Detections:
        boxes = clip_boxes(self.pixels(peaks.boxes.reshape(-1, 2, 2)).reshape(-1, 4), self.window)
        return Detections(boxes, peaks.scores, np.zeros((len(boxes), 0, 3)), np.full(len(boxes), None))


def sigmoid(logits: NDArray[Any]) -> Floats:
    return 0.5 + 0.5 * np.tanh(logits.astype(np.float64) / 2)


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


def are_exact(shapes: NDArray[Any]) -> bool:
    return len(shapes) > 0 and shapes[0] is not None


def exact_areas(boxes: Floats, shapes: NDArray[Any]) -> Floats:
    return np.array([shape.area for shape in shapes], np.float64) if are_exact(shapes) else areas(boxes)


def exact_intersections(boxes: Floats, shapes: NDArray[Any], others: Floats, other_shapes: NDArray[Any]) -> Floats:
    """Gives the area that each of N objects shares with each of M. Shapes are compared only where boxes overlap."""
    common = intersection(boxes[:, None], others)
    if are_exact(shapes):
        for row, column in np.argwhere(common > 0).tolist():
            common[row, column] = shapes[row].common(other_shapes[column])
    return common


def exact_iou(boxes: Floats, shapes: NDArray[Any], others: Floats, other_shapes: NDArray[Any]) -> Floats:
    common = exact_intersections(boxes, shapes, others, other_shapes)
    return common / np.maximum(exact_areas(boxes, shapes)[:, None] + exact_areas(others, other_shapes) - common, 1e-12)


def find_peaks(row: NDArray[np.float32], classes: int, min_score: float) -> Peaks:
    """Gives the peaks whose boxes lie at least partly in the map."""
    objectness = sigmoid(row[0])
    ys, xs = np.nonzero((row[0] == cv2.dilate(row[0], np.ones((3, 3), np.uint8))) & (objectness >= min_score))
    best = np.argsort(-objectness[ys, xs], kind="stable")
    ys, xs = ys[best], xs[best]
    logits = row[1 : 1 + classes, ys, xs].T.astype(np.float64)
    odds = np.exp(logits - logits.max(1, keepdims=True))
    scores = objectness[ys, xs, None] * odds / odds.sum(1, keepdims=True)

    ys, xs = (ys[:, None] + _DY).clip(0, row.shape[1] - 1), (xs[:, None] + _DX).clip(0, row.shape[2] - 1)
    boxes = cell_boxes(row[1 + classes : 5 + classes], ys, xs)
    weights = objectness[ys, xs] * (iou(boxes, boxes[:, _PEAK, None]) >= _VOTING_IOU)
    weights[:, _PEAK] += 1e-12
    weights /= weights.sum(1, keepdims=True)
    peaks = Peaks(ys, xs, weights, np.einsum("nc,ncs->ns", weights, boxes), scores)
    inside = clip_boxes(peaks.boxes, Window(0, 0, row.shape[2], row.shape[1]))
    kept = np.flatnonzero((scores.max(1) >= min_score) & (inside[:, 2:] > inside[:, :2]).all(1))
    return peaks.take(kept[np.argsort(-scores[kept].max(1), kind="stable")])


def cell_boxes(sides: NDArray[np.float32], ys: NDArray[np.intp], xs: NDArray[np.intp]) -> Floats:
    """Gives the box that each of these cells predicts, in units of cells. `sides` is 4, H, W."""
    distances = np.expm1(np.minimum(np.moveaxis(sides[:, ys, xs], 0, -1).astype(np.float64), 10))
    centres = np.stack([xs, ys], -1) + 0.5
    return np.concatenate([centres - distances[..., :2], centres + distances[..., 2:]], -1)


def unsuppressed(found: Detections, same_class_iou: float = _NMS_IOU) -> NDArray[np.bool_]:
    """Non-maximum suppression, by the IoU of the exact shapes. `found` is sorted by falling score.

    Only boxes that overlap in x are compared, so any number is quick.
    """
    labels, order = found.scores.argmax(1), np.argsort(found.boxes[:, 0])
    lefts, suppressed = found.boxes[order, 0], defaultdict(list)
    for start in range(0, len(order), _NMS_CHUNK):
        these = order[start : start + _NMS_CHUNK]
        those = order[start : np.searchsorted(lefts, found.boxes[these, 2].max())]
        threshold = np.where(labels[these, None] == labels[those], same_class_iou, _NMS_IOU_ACROSS_CLASSES)
        overlaps = exact_iou(found.boxes[these], found.shapes[these], found.boxes[those], found.shapes[those])
        rows, columns = np.nonzero(np.triu(overlaps > threshold, 1))
        for better, other in np.sort([these[rows], those[columns]], 0).T.tolist():
            suppressed[better].append(other)
    kept = np.ones(len(labels), bool)
    for index in sorted(suppressed):
        if kept[index]:
            kept[suppressed[index]] = False
    return kept
