"""Average precision by COCO's rules, and the kind of error of each detection that they do not count as right."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenscast.runtime.decoders.boxes import Floats
from lenscast.runtime.metrics.evaluation import Verdict

_IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_MISPLACED_IOU = 0.1  # the IoU from which a box is badly placed, and not false
_UNMATCHED, _IGNORED = -1, -2


class Comparison(NamedTuple):
    """N detections beside the M labelled objects of their image."""

    similarity: Floats  # N, M: the IoU of boxes or of exact shapes, or the OKS of keypoints
    labels: NDArray[np.intp]  # M
    ignored: NDArray[np.bool_]  # M: a detection that matches only such an object is neither right nor wrong
    crowds: NDArray[np.bool_]  # M: ignored objects that any number of detections may match
    limit: int = 100  # detections of one class in one image that count


class AveragePrecision:
    def __init__(self, classes: int) -> None:
        self.actual = np.zeros(classes, int)
        self._parts: list[tuple[NDArray[np.intp], Floats, NDArray[np.intp]]] = []

    def add(self, comparison: Comparison, scores: Floats) -> None:
        """Adds one image. `scores` is N, C, with 0 where a detection does not count for a class."""
        actual = np.bincount(comparison.labels[~comparison.ignored], minlength=len(self.actual))
        self.actual += actual
        rows, labels = np.nonzero(scores)
        order = np.lexsort((-scores[rows, labels], labels))
        rows, labels = rows[order], labels[order]
        ranks = np.arange(len(order)) - np.searchsorted(labels, labels)
        counted = (ranks < comparison.limit) | (actual[labels] > comparison.limit)  # or no model could score 1
        rows, labels = rows[counted], labels[counted]
        matches = _matches(comparison._replace(similarity=comparison.similarity[rows]), labels, _IOU_THRESHOLDS)
        self._parts.append((labels, scores[rows, labels], matches))

    def by_class(self) -> Floats:
        """Gives a row for each class and a column for each IoU from 0.5 to 0.95; zeros for a class without objects."""
        labels, scores, matches = map(np.concatenate, zip(*self._parts, strict=True))
        result = np.zeros((len(self.actual), len(_IOU_THRESHOLDS)))
        for label in np.flatnonzero(self.actual):
            own = np.flatnonzero(labels == label)
            for level, column in enumerate(matches[own[np.argsort(-scores[own], kind="stable")]].T):
                hits = np.cumsum(column[column != _IGNORED] >= 0)
                precision = np.maximum.accumulate((hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
                result[label, level] = np.append(precision, 0)[
                    np.searchsorted(hits / self.actual[label], _RECALLS)
                ].mean()
        return result


def verdicts_of(comparison: Comparison, labels: NDArray[np.intp]) -> list[tuple[Verdict, int | None]]:
    """Gives a verdict, and the object that it refers to, to the first detections. They are sorted by falling score."""
    comparison = comparison._replace(similarity=comparison.similarity[: len(labels)])
    overlaps, same = comparison.similarity * ~comparison.ignored, labels[:, None] == comparison.labels
    near = overlaps * (overlaps >= np.where(same, _MISPLACED_IOU, _IOU_THRESHOLDS[0]))
    result: list[tuple[Verdict, int | None]] = []
    for index, match in enumerate(_matches(comparison, labels, _IOU_THRESHOLDS[:1])[:, 0].tolist()):
        if match == _IGNORED or (match == _UNMATCHED and not near[index].any()):
            result.append(("ignored" if match == _IGNORED else "false", None))
            continue
        about = int(near[index].argmax()) if match == _UNMATCHED else match
        result.append(("right" if match >= 0 else "badly placed" if same[index, about] else "wrong class", about))
        near[:, about] = 0
    return result


def _matches(comparison: Comparison, labels: NDArray[np.intp], thresholds: Floats) -> NDArray[np.intp]:
    """Matches each detection to an object at each threshold. Within a class, the best detection must come first."""
    similarity, truth, ignored, crowds, _ = comparison
    result = np.full((len(labels), len(thresholds)), _UNMATCHED)
    taken: set[tuple[int, int]] = set()
    rows, columns = np.nonzero((similarity >= thresholds[0]) & (labels[:, None] == truth))
    order = np.lexsort((-columns, -similarity[rows, columns], ignored[columns], rows))  # of equals, COCO takes the last
    rows, columns = rows[order], columns[order]
    passed = np.searchsorted(thresholds, similarity[rows, columns], "right")
    for row, column, count in zip(rows.tolist(), columns.tolist(), passed.tolist(), strict=True):
        for level in range(count):
            if result[row, level] == _UNMATCHED and (column, level) not in taken:
                result[row, level] = _IGNORED if ignored[column] else column
                if not crowds[column]:
                    taken.add((column, level))
    return result
