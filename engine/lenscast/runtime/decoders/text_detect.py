"""Lines of text from a map of their kernels."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from lenscast.labels.records import Record, Shape
from lenscast.runtime.decoders.base import Outputs
from lenscast.runtime.decoders.classify import wilson
from lenscast.runtime.decoders.pixels import PixelDecoder, Seen, kept_score, size_of
from lenscast.runtime.decoders.stitching import stitched
from lenscast.runtime.decoders.text_outlines import KERNEL_FROM, Line, lines_in
from lenscast.runtime.metrics.evaluation import Evaluation, Mark, Outcome
from lenscast.runtime.metrics.text_matching import iou, judge
from lenscast.runtime.metrics.verdicts import counted, objects_at, summary
from lenscast.runtime.prepared import Size
from lenscast.runtime.tiles import Window

_LABEL = "text"
_DOUBT = 0.03  # a line that scores this near the threshold may fall on either side of it


class LineDecoder(PixelDecoder):
    metric = "hmean"
    ranked_by: ClassVar[Mapping[str, float]] = {"hmean": 0.5, "hmean_iou": 0.5}

    @property
    def threshold(self) -> float:
        return self.signature.thresholds["score"]

    def is_labelled(self, record: Record) -> bool:
        return record.shapes is not None

    def answers(self, outputs: Outputs, sizes: Sequence[Size], threshold: float | None = None) -> list[dict[str, Any]]:
        least, answers = self.threshold if threshold is None else threshold, []
        for seen in self.by_picture(outputs, sizes):
            lines = self._lines(seen, least)
            answers.append({"lines": [{"polygon": at.tolist(), "text": None, "score": score} for at, score in lines]})
        return answers

    def agree(self, first: Outputs, second: Outputs) -> NDArray[np.bool_]:
        def same(one: Outputs, other: Outputs) -> bool:
            marks, others = self._marks(self.alone(one)), self._marks(self.alone(other))
            judge(marks, others)
            return all(mark.verdict == "right" for mark in counted(marks + others, self.threshold + _DOUBT))

        return np.array([same(*rows) for rows in zip(first, second, strict=True)], bool)

    def evaluate(self, records: Sequence[Record], outputs: Iterable[Outputs]) -> Evaluation:
        outcomes = []
        for record, seen in zip(records, self.by_picture(outputs, map(size_of, records)), strict=True):
            labelled, found = [_mark(shape, seen.whole) for shape in record.shapes or ()], self._marks(seen)
            judge(labelled, found)
            truth = summary(labelled)
            outcomes.append(
                Outcome(file=record.path, id=record.id, truth=truth, answer="", labelled=labelled, found=found)
            )
        return self.at_threshold(Evaluation(samples=len(records), metrics={}, outcomes=outcomes), self.threshold)

    def at_threshold(self, evaluation: Evaluation, threshold: float) -> Evaluation:
        result = objects_at(evaluation, threshold)
        (right,), (total,) = _counts(evaluation, [threshold])
        # H-mean rises with the right lines' share of all that are labelled or found, and a share has an interval.
        low, high = (2 * share / (1 + share) for share in wilson(right, max(total - right, 1)))
        result.metrics = {"hmean": 2 * right / max(total, 1)} | {
            name: result.metrics[name] for name in ("precision", "recall")
        }
        overlap = sum(  # H-mean takes an IoU of 0.51 for as good as one of 1
            iou(outcome.labelled[mark.match], mark)
            for outcome in evaluation.outcomes
            for mark in counted(outcome.found, threshold)
            if mark.verdict == "right" and mark.match is not None
        )
        result.metrics["hmean_iou"] = 2 * overlap / max(total, 1)
        result.intervals = {"hmean": (low, high)}
        del result.errors["wrong class"]
        return result

    def best_thresholds(self, evaluation: Evaluation) -> dict[str, float]:
        """The middle of the scores that give the best H-mean."""
        bars = np.arange(KERNEL_FROM, 0.95, 0.01)
        right, total = _counts(evaluation, bars.tolist())
        if self.inspects or not any(right):
            return self.signature.thresholds
        hmeans = np.array(right) / total
        return self.signature.thresholds | {"score": round(float(np.median(bars[hmeans >= 0.995 * hmeans.max()])), 2)}

    def _lines(self, seen: Seen, least: float = 0) -> list[Line]:
        return lines_in(stitched(seen.rows[:, :1], seen.windows)[0], seen.whole, least)

    def _marks(self, seen: Seen) -> list[Mark]:
        """The surest first, so that no line's verdict depends on a fainter one, and so on the threshold."""
        return [
            Mark(
                label=_LABEL,
                box=[*outline.min(0), *outline.max(0)],
                polygons=[outline.ravel().tolist()],
                score=kept_score(score),
            )
            for outline, score in sorted(self._lines(seen), key=lambda line: -line.score)
        ]


def _mark(shape: Shape, whole: Window) -> Mark:
    """A line whose middle lies outside the region of interest counts for nothing."""
    left, top, right, bottom = shape.box
    inside = whole.left <= (left + right) / 2 <= whole.right and whole.top <= (top + bottom) / 2 <= whole.bottom
    return Mark(
        label=_LABEL,
        box=shape.box,
        polygons=shape.polygons or [[left, top, right, top, right, bottom, left, bottom]],
        verdict="ignored" if shape.ignore or not inside else "right",
    )


def _counts(evaluation: Evaluation, thresholds: Sequence[float]) -> tuple[list[int], list[int]]:
    """At each threshold, the lines that are right, and those that are labelled plus those that are found."""
    actual = sum(mark.verdict != "ignored" for outcome in evaluation.outcomes for mark in outcome.labelled)
    found = [mark for outcome in evaluation.outcomes for mark in outcome.found if mark.verdict != "ignored"]
    kept = np.array([mark.score for mark in found], float) >= np.array(thresholds)[:, None]
    right = np.array([mark.verdict == "right" for mark in found], bool)
    return (kept & right).sum(1).tolist(), (actual + kept.sum(1)).tolist()
