"""Average precision by COCO's rules, and what was wrong with each box that they do not count as right."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenscast.runtime.decoders.objects import Floats, areas, iou, shared
from lenscast.runtime.metrics.evaluation import Verdict

_BARS = np.linspace(0.5, 0.95, 10)  # of IoU
_RECALLS = np.linspace(0, 1, 101)
_MOST = 100  # boxes of one class in one picture
_NEAR = 0.1  # the IoU from which a box is badly placed, and not false
_NONE, _CROWD = -1, -2


class Truth(NamedTuple):
    boxes: Floats
    labels: NDArray[np.intp]
    crowds: NDArray[np.bool_]


class AveragePrecision:
    def __init__(self, classes: int) -> None:
        self.actual = np.zeros(classes, int)
        self._parts: list[tuple[NDArray[np.intp], Floats, NDArray[np.intp]]] = []

    def add(self, truth: Truth, boxes: Floats, labels: NDArray[np.intp], scores: Floats) -> None:
        """One picture."""
        actual = np.bincount(truth.labels[~truth.crowds], minlength=len(self.actual))
        self.actual += actual
        order = np.lexsort((-scores, labels))
        ranks = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
        order = order[(ranks < _MOST) | (actual[labels[order]] > _MOST)]  # else a perfect model could not score 1
        self._parts.append((labels[order], scores[order], _matches(truth, boxes[order], labels[order], _BARS)))

    def by_class(self) -> Floats:
        """A row for each class and a column for each IoU from 0.5 to 0.95; zeros for a class without objects."""
        labels, scores, matches = map(np.concatenate, zip(*self._parts, strict=True))
        result = np.zeros((len(self.actual), len(_BARS)))
        for label in np.flatnonzero(self.actual):
            own = np.flatnonzero(labels == label)
            for bar, column in enumerate(matches[own[np.argsort(-scores[own], kind="stable")]].T):
                hits = np.cumsum(column[column != _CROWD] >= 0)
                precision = np.maximum.accumulate((hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
                result[label, bar] = np.append(precision, 0)[
                    np.searchsorted(hits / self.actual[label], _RECALLS)
                ].mean()
        return result


def verdicts(truth: Truth, boxes: Floats, labels: NDArray[np.intp]) -> list[tuple[Verdict, int | None]]:
    """For boxes, the surest first, a verdict and the object that it is about. An object excuses one box at most."""
    overlaps = iou(boxes[:, None], truth.boxes) * ~truth.crowds
    same = labels[:, None] == truth.labels
    near = overlaps * (overlaps >= np.where(same, _NEAR, _BARS[0]))
    result: list[tuple[Verdict, int | None]] = []
    for number, match in enumerate(_matches(truth, boxes, labels, _BARS[:1])[:, 0].tolist()):
        if match == _CROWD or (match == _NONE and not near[number].any()):
            result.append(("ignored" if match == _CROWD else "false", None))
            continue
        about = int(near[number].argmax()) if match == _NONE else match
        result.append(("right" if match >= 0 else "badly placed" if same[number, about] else "wrong class", about))
        near[:, about] = 0
    return result


def _matches(truth: Truth, boxes: Floats, labels: NDArray[np.intp], bars: Floats) -> NDArray[np.intp]:
    """For each box and bar, the object that it takes. Within a class, the surest box comes first."""
    same = labels[:, None] == truth.labels
    overlaps = iou(boxes[:, None], truth.boxes) * (same & ~truth.crowds)
    within = shared(boxes[:, None], truth.boxes[truth.crowds]) / np.maximum(areas(boxes), 1e-12)[:, None]
    result = np.where((within * same[:, truth.crowds]).max(1, initial=0)[:, None] >= bars, _CROWD, _NONE)
    taken: set[tuple[int, int]] = set()
    rows, columns = np.nonzero(overlaps >= bars[0])
    order = np.lexsort((-columns, -overlaps[rows, columns], rows))  # of equals, pycocotools takes the last
    rows, columns = rows[order], columns[order]
    passed = np.searchsorted(bars, overlaps[rows, columns], "right")
    for row, column, count in zip(rows.tolist(), columns.tolist(), passed.tolist(), strict=True):
        for bar in range(count):
            if result[row, bar] < 0 and (column, bar) not in taken:
                result[row, bar] = column
                taken.add((column, bar))
    return result
