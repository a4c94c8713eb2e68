"""Which found lines are right, by the protocol of ICDAR 2015's incidental scene text."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from lenscast.runtime.decoders.objects import shared
from lenscast.runtime.metrics.evaluation import Mark

Point = tuple[float, float]

_NEAR = 0.1  # IoU


def judge(labelled: Sequence[Mark], found: Sequence[Mark]) -> None:
    """Gives every mark its verdict. Labels that are to be ignored must say so already.

    A line more than half inside an ignored region is ignored. Then each label in turn takes the first line left
    with which its IoU is above a half. A line that only comes near a label is false too, but called badly placed.
    """
    ignored = [label for label in labelled if label.verdict == "ignored"]
    for line in found:
        half = _area(_points(line)) / 2
        line.verdict = "ignored" if any(_shared(line, region) > half for region in ignored) else "false"
    boxes = np.array([line.box for line in found]).reshape(-1, 4)
    for number, label in enumerate(labelled):
        if label.verdict == "ignored":
            continue
        label.verdict = "missed"
        for at in np.flatnonzero(shared(boxes, np.array(label.box))).tolist():
            line = found[at]
            overlap = iou(label, line) if line.verdict in ("false", "badly placed") else 0
            if overlap > 0.5:
                label.verdict, line.verdict, line.match = "right", "right", number
                break
            if overlap > _NEAR:
                line.verdict, line.match = "badly placed", number


def iou(first: Mark, second: Mark) -> float:
    common = _shared(first, second)
    return common and common / max(_area(_points(first)) + _area(_points(second)) - common, common)


def _shared(first: Mark, second: Mark) -> float:
    """Exact for concave outlines too: one is a fan of triangles, some of which count against it."""
    a, b = first.box, second.box
    if a[0] >= b[2] or b[0] >= a[2] or a[1] >= b[3] or b[1] >= a[3]:
        return 0.0
    outline, (hub, *rim), total = _points(first), _points(second), 0.0
    for start, end in pairwise(rim):
        if turn := _signed_area([hub, start, end]):
            x, y = (start, end) if turn > 0 else (end, start)
            inside = _cut(_cut(_cut(outline, hub, x), x, y), y, hub)
            total += _signed_area(inside) * (1 if turn > 0 else -1)
    return abs(total)


def _cut(outline: list[Point], start: Point, end: Point) -> list[Point]:
    """What lies on the inner side of a line (Sutherland and Hodgman)."""
    dx, dy = end[0] - start[0], end[1] - start[1]
    depths = [dx * (y - start[1]) - dy * (x - start[0]) for x, y in outline]
    kept = []
    for place, ((x, y), depth) in enumerate(zip(outline, depths, strict=True)):
        (last_x, last_y), last_depth = outline[place - 1], depths[place - 1]
        if (depth >= 0) != (last_depth >= 0):
            share = last_depth / (last_depth - depth)
            kept.append((last_x + share * (x - last_x), last_y + share * (y - last_y)))
        if depth >= 0:
            kept.append((x, y))
    return kept


def _points(mark: Mark) -> list[Point]:
    flat = mark.polygons[0]
    return list(zip(flat[::2], flat[1::2], strict=True))


def _area(outline: list[Point]) -> float:
    return abs(_signed_area(outline))


def _signed_area(outline: list[Point]) -> float:
    return sum(outline[place - 1][0] * y - outline[place - 1][1] * x for place, (x, y) in enumerate(outline)) / 2
