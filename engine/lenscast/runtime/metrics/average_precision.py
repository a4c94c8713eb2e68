"""Average precision by COCO's rules, and the kind of error of each box that they do not count as right."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenscast.runtime.decoders.boxes import Floats, areas, intersection, iou
from lenscast.runtime.metrics.evaluation import Verdict

_IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_MAX_DETECTIONS = 100  # boxes of one class in one image
_MISPLACED_IOU = 0.1  # the IoU from which a box is badly placed, and not false
_UNMATCHED, _CROWD = -1, -2


class GroundTruth(NamedTuple):
    boxes: Floats
    labels: NDArray[np.intp]
    crowds: NDArray[np.bool_]


class AveragePrecision:
    def __init__(self, classes: int) -> None:
        self.actual = np.zeros(classes, int)
        self._parts: list[tuple[NDArray[np.intp], Floats, NDArray[np.intp]]] = []

    def add(self, truth: GroundTruth, boxes: Floats, labels: NDArray[np.intp], scores: Floats) -> None:
        """Adds the predictions for one image."""
        actual = np.bincount(truth.labels[~truth.crowds], minlength=len(self.actual))
        self.actual += actual
        order = np.lexsort((-scores, labels))
        ranks = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
        order = order[
            (ranks < _MAX_DETECTIONS) | (actual[labels[order]] > _MAX_DETECTIONS)
        ]  # else a perfect model could not score 1
        self._parts.append(
            (labels[order], scores[order], _matches(truth, boxes[order], labels[order], _IOU_THRESHOLDS))
        )

    def by_class(self) -> Floats:
        """Gives a row for each class and a column for each IoU from 0.5 to 0.95; zeros for a class without objects."""
        labels, scores, matches = map(np.concatenate, zip(*self._parts, strict=True))
        result = np.zeros((len(self.actual), len(_IOU_THRESHOLDS)))
        for label in np.flatnonzero(self.actual):
            own = np.flatnonzero(labels == label)
            for level, column in enumerate(matches[own[np.argsort(-scores[own], kind="stable")]].T):
                hits = np.cumsum(column[column != _CROWD] >= 0)
                precision = np.maximum.accumulate((hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
                result[label, level] = np.append(precision, 0)[
                    np.searchsorted(hits / self.actual[label], _RECALLS)
                ].mean()
        return result


def box_verdicts(truth: GroundTruth, boxes: Floats, labels: NDArray[np.intp]) -> list[tuple[Verdict, int | None]]:
    """Gives each box a verdict and the object that it refers to. The boxes must be sorted by falling score."""
    overlaps = iou(boxes[:, None], truth.boxes) * ~truth.crowds
    same = labels[:, None] == truth.labels
    near = overlaps * (overlaps >= np.where(same, _MISPLACED_IOU, _IOU_THRESHOLDS[0]))
    result: list[tuple[Verdict, int | None]] = []
    for index, match in enumerate(_matches(truth, boxes, labels, _IOU_THRESHOLDS[:1])[:, 0].tolist()):
        if match == _CROWD or (match == _UNMATCHED and not near[index].any()):
            result.append(("ignored" if match == _CROWD else "false", None))
            continue
        about = int(near[index].argmax()) if match == _UNMATCHED else match
        result.append(("right" if match >= 0 else "badly placed" if same[index, about] else "wrong class", about))
        near[:, about] = 0
    return result


def _matches(truth: GroundTruth, boxes: Floats, labels: NDArray[np.intp], thresholds: Floats) -> NDArray[np.intp]:
    """Matches each box to an object at each IoU threshold. Within a class, the best box must come first."""
    same = labels[:, None] == truth.labels
    overlaps = iou(boxes[:, None], truth.boxes) * (same & ~truth.crowds)
    within = intersection(boxes[:, None], truth.boxes[truth.crowds]) / np.maximum(areas(boxes), 1e-12)[:, None]
    result = np.where((within * same[:, truth.crowds]).max(1, initial=0)[:, None] >= thresholds, _CROWD, _UNMATCHED)
    taken: set[tuple[int, int]] = set()
    rows, columns = np.nonzero(overlaps >= thresholds[0])
    order = np.lexsort((-columns, -overlaps[rows, columns], rows))  # of equals, pycocotools takes the last
    rows, columns = rows[order], columns[order]
    passed = np.searchsorted(thresholds, overlaps[rows, columns], "right")
    for row, column, count in zip(rows.tolist(), columns.tolist(), passed.tolist(), strict=True):
        for level in range(count):
            if result[row, level] < 0 and (column, level) not in taken:
                result[row, level] = column
                taken.add((column, level))
    return result
