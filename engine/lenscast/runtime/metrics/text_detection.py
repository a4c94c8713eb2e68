"""Scores a text detector by the protocol of ICDAR 2015's incidental scene text, and end to end if it also reads."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from lenscast.labels.records import Record, Shape
from lenscast.runtime.decoders.base import ImageOutputs
from lenscast.runtime.decoders.boxes import intersection
from lenscast.runtime.decoders.outputs import Outputs
from lenscast.runtime.decoders.text_detect import KERNEL_THRESHOLD, LineDecoder
from lenscast.runtime.decoders.tiles import Window
from lenscast.runtime.metrics.evaluation import Evaluation, Mark, Outcome
from lenscast.runtime.metrics.evaluator import Evaluator, image_size, stored_score
from lenscast.runtime.metrics.marks import above_threshold, evaluation_at_threshold, summarize_marks
from lenscast.runtime.metrics.rates import Rate

Point = tuple[float, float]

_LABEL = "text"
_SCORE_TOLERANCE = 0.03  # a line that scores this near the threshold may fall on either side of it
_MISPLACED_IOU = 0.1
LOCATED = "right", "misread"  # the verdicts of a line that was found in its place


class LineEvaluator(Evaluator):
    decoder: LineDecoder
    metric = "hmean"
    fitness_weights: ClassVar[Mapping[str, float]] = {"hmean": 0.5, "hmean_iou": 0.5, "e2e_hmean": 2}

    @classmethod
    def main_metric(cls, metrics: Mapping[str, float]) -> str:
        return "e2e_hmean" if "e2e_hmean" in metrics else super().main_metric(metrics)

    def is_labelled(self, record: Record) -> bool:
        return record.shapes is not None

    def agree(self, first: Outputs, second: Outputs) -> NDArray[np.bool_]:
        def same(one: ImageOutputs, other: ImageOutputs) -> bool:
            marks, others = self._marks(one), self._marks(other)
            match_lines(marks, others)
            return all(
                mark.verdict == "right"
                for mark in above_threshold(marks + others, self.decoder.threshold + _SCORE_TOLERANCE)
            )

        return np.array(list(map(same, self.decoder.by_row(first), self.decoder.by_row(second))), bool)

    def evaluate(self, records: Sequence[Record], batches: Iterable[Outputs]) -> Evaluation:
        images = self.decoder.by_image(batches, map(image_size, records))
        outcomes = [
            line_outcome(record, each.roi, self._marks(each)) for record, each in zip(records, images, strict=True)
        ]
        return self.at_threshold(
            Evaluation(samples=len(records), metrics={}, outcomes=outcomes), self.decoder.threshold
        )

    def at_threshold(self, evaluation: Evaluation, threshold: float) -> Evaluation:
        result = evaluation_at_threshold(evaluation, threshold)
        (right,), (total,) = _counts(evaluation, [threshold])
        actual = sum(mark.verdict != "ignored" for outcome in evaluation.outcomes for mark in outcome.labelled)
        result.metrics = {
            "hmean": 2 * right / max(total, 1),
            "precision": right / max(total - actual, 1),
            "recall": right / max(actual, 1),
        }
        overlap = sum(  # H-mean takes an IoU of 0.51 for as good as one of 1
            polygon_iou(outcome.labelled[mark.match], mark)
            for outcome in evaluation.outcomes
            for mark in above_threshold(outcome.found, threshold)
            if mark.verdict in LOCATED and mark.match is not None
        )
        result.metrics["hmean_iou"] = 2 * overlap / max(total, 1)
        result.intervals = {"hmean": _hmean_interval(right, total)}
        del result.errors["wrong class"]
        if any(mark.text for outcome in result.outcomes for mark in outcome.labelled):
            _add_end_to_end(result, threshold)
        return result

    def best_thresholds(self, evaluation: Evaluation) -> dict[str, float]:
        """Takes the median of the thresholds that give the best H-mean."""
        thresholds = np.arange(KERNEL_THRESHOLD, 0.95, 0.01)
        right, total = _counts(evaluation, thresholds.tolist())
        if self.decoder.inspects or not any(right):
            return self.signature.thresholds
        hmeans = np.array(right) / total
        return self.signature.thresholds | {
            "score": round(float(np.median(thresholds[hmeans >= 0.995 * hmeans.max()])), 2)
        }

    def _marks(self, image: ImageOutputs) -> list[Mark]:
        """The best line comes first, so that no verdict depends on a weaker line, and hence on the threshold."""
        return [
            Mark(
                label=_LABEL,
                box=[*outline.min(0), *outline.max(0)],
                polygons=[outline.ravel().tolist()],
                score=stored_score(score),
            )
            for outline, score in sorted(self.decoder.lines(image), key=lambda line: -line.score)
        ]


def line_outcome(record: Record, roi: Window, found: Sequence[Mark]) -> Outcome:
    labelled = [_mark(shape, roi) for shape in record.shapes or ()]
    ranked = [mark.model_copy(update={"label": _LABEL}) for mark in sorted(found, key=lambda mark: -(mark.score or 0))]
    match_lines(labelled, ranked)
    truth = summarize_marks(labelled)
    return Outcome(file=record.path, id=record.id, truth=truth, answer="", labelled=labelled, found=ranked)


def _hmean_interval(right: int, total: int) -> tuple[float, float]:
    """H-mean rises with the right lines' fraction of all that are labelled or found, and a fraction has an interval."""
    low, high = (2 * fraction / (1 + fraction) for fraction in Rate(right, max(total - right, 1)).interval)
    return low, high


def _add_end_to_end(evaluation: Evaluation, threshold: float) -> None:
    """A line counts if it is found and read right. A label without a text is left out, as is the line found for it."""
    actual, verdicts = 0, Counter[str]()
    for outcome in evaluation.outcomes:
        labels, found = outcome.labelled, above_threshold(outcome.found, threshold)
        actual += sum(label.verdict != "ignored" and bool(label.text) for label in labels)
        verdicts.update(m.verdict for m in found if m.verdict != "right" or m.match is None or labels[m.match].text)
        outcome.truth, outcome.answer = _texts_of(labels), _texts_of(found)
    right, predicted = verdicts["right"], verdicts.total() - verdicts["ignored"]
    evaluation.metrics = {
        "e2e_hmean": 2 * right / max(actual + predicted, 1),
        "e2e_precision": right / max(predicted, 1),
        "e2e_recall": right / max(actual, 1),
    } | evaluation.metrics
    evaluation.intervals = {"e2e_hmean": _hmean_interval(right, actual + predicted)} | evaluation.intervals
    evaluation.errors["misread"] = verdicts["misread"]


def _texts_of(marks: Sequence[Mark]) -> str:
    ordered = sorted((mark for mark in marks if mark.verdict != "ignored"), key=lambda mark: mark.box[1::-1])
    return " | ".join(mark.text or "?" for mark in ordered) or "nothing"


def _mark(shape: Shape, roi: Window) -> Mark:
    """A line whose middle lies outside the region of interest is ignored."""
    left, top, right, bottom = shape.box
    inside = roi.left <= (left + right) / 2 <= roi.right and roi.top <= (top + bottom) / 2 <= roi.bottom
    return Mark(
        label=_LABEL,
        box=shape.box,
        polygons=shape.polygons or [[left, top, right, top, right, bottom, left, bottom]],
        verdict="ignored" if shape.ignore or not inside else "right",
    )


def _counts(evaluation: Evaluation, thresholds: Sequence[float]) -> tuple[list[int], list[int]]:
    """Counts at each threshold the correct lines, and the labelled and predicted lines together."""
    actual = sum(mark.verdict != "ignored" for outcome in evaluation.outcomes for mark in outcome.labelled)
    found = [mark for outcome in evaluation.outcomes for mark in outcome.found if mark.verdict != "ignored"]
    kept = np.array([mark.score for mark in found], float) >= np.array(thresholds)[:, None]
    right = np.array([mark.verdict in LOCATED for mark in found], bool)
    return (kept & right).sum(1).tolist(), (actual + kept.sum(1)).tolist()


def match_lines(labelled: Sequence[Mark], found: Sequence[Mark]) -> None:
    """Gives every mark its verdict. Labels that are to be ignored must say so already.

    A line more than half inside an ignored region is ignored. Then each label in turn takes the first line left
    with which its IoU is above a half. A line that only comes near a label is false too, but called badly placed.
    """
    ignored = [label for label in labelled if label.verdict == "ignored"]
    for line in found:
        half = _area(_points(line)) / 2
        line.verdict = "ignored" if any(_intersection(line, region) > half for region in ignored) else "false"
    boxes = np.array([line.box for line in found]).reshape(-1, 4)
    for number, label in enumerate(labelled):
        if label.verdict == "ignored":
            continue
        label.verdict = "missed"
        for at in np.flatnonzero(intersection(boxes, np.array(label.box))).tolist():
            line = found[at]
            overlap = polygon_iou(label, line) if line.verdict in ("false", "badly placed") else 0
            if overlap > 0.5:
                label.verdict, line.verdict, line.match = "right", "right", number
                break
            if overlap > _MISPLACED_IOU:
                line.verdict, line.match = "badly placed", number


def polygon_iou(first: Mark, second: Mark) -> float:
    common = _intersection(first, second)
    return common and common / max(_area(_points(first)) + _area(_points(second)) - common, common)


def _intersection(first: Mark, second: Mark) -> float:
    """This is exact for concave polygons too, since one is split into a fan of signed triangles."""
    a, b = first.box, second.box
    if a[0] >= b[2] or b[0] >= a[2] or a[1] >= b[3] or b[1] >= a[3]:
        return 0.0
    outline, (hub, *rim), total = _points(first), _points(second), 0.0
    for start, end in pairwise(rim):
        if turn := _signed_area([hub, start, end]):
            x, y = (start, end) if turn > 0 else (end, start)
            inside = _clip(_clip(_clip(outline, hub, x), x, y), y, hub)
            total += _signed_area(inside) * (1 if turn > 0 else -1)
    return abs(total)


def _clip(outline: list[Point], start: Point, end: Point) -> list[Point]:
    """Clips a polygon to the inner side of a line, by the Sutherland–Hodgman algorithm."""
    dx, dy = end[0] - start[0], end[1] - start[1]
    depths = [dx * (y - start[1]) - dy * (x - start[0]) for x, y in outline]
    kept = []
    for index, ((x, y), depth) in enumerate(zip(outline, depths, strict=True)):
        (last_x, last_y), last_depth = outline[index - 1], depths[index - 1]
        if (depth >= 0) != (last_depth >= 0):
            fraction = last_depth / (last_depth - depth)
            kept.append((last_x + fraction * (x - last_x), last_y + fraction * (y - last_y)))
        if depth >= 0:
            kept.append((x, y))
    return kept


def _points(mark: Mark) -> list[Point]:
    flat = mark.polygons[0]
    return list(zip(flat[::2], flat[1::2], strict=True))


def _area(outline: list[Point]) -> float:
    return abs(_signed_area(outline))


def _signed_area(outline: list[Point]) -> float:
    return sum(outline[index - 1][0] * y - outline[index - 1][1] * x for index, (x, y) in enumerate(outline)) / 2
