"""Lines of text from a map of their kernels."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenscast.datasets.records import Record, Shape
from lenscast.runtime.decoders.base import Outputs
from lenscast.runtime.decoders.classify import wilson
from lenscast.runtime.decoders.pixels import PixelDecoder, Seen, size_of
from lenscast.runtime.decoders.stitching import stitched
from lenscast.runtime.decoders.text_matching import judge
from lenscast.runtime.decoders.text_outlines import Line, lines_in
from lenscast.runtime.evaluation import Evaluation, Mark, Outcome
from lenscast.runtime.signature import Size
from lenscast.runtime.windows import Window

_DOUBT = 0.03  # a line that scores this near the threshold may fall on either side of it


class LineDecoder(PixelDecoder):
    metric = "hmean"

    def is_labelled(self, record: Record) -> bool:
        return record.shapes is not None

    def answers(self, outputs: Outputs, sizes: Sequence[Size], threshold: float | None = None) -> list[dict[str, Any]]:
        return [
            {
                "lines": [
                    {"polygon": outline.round(2).tolist(), "text": None, "score": score}
                    for outline, score in self._lines(seen, threshold)
                ]
            }
            for seen in self.by_picture(outputs, sizes)
        ]

    def agree(self, first: Outputs, second: Outputs) -> NDArray[np.bool_]:
        def same(one: Outputs, other: Outputs) -> bool:
            marks, others = self._marks(self.alone(one)), self._marks(self.alone(other))
            judge(marks, others)
            return all(mark.verdict == "right" or (mark.score or 0) < sure for mark in (*marks, *others))

        sure = self.signature.thresholds["score"] + _DOUBT
        return np.array([same(*rows) for rows in zip(first, second, strict=True)], bool)

    def evaluate(self, records: Sequence[Record], outputs: Iterable[Outputs]) -> Evaluation:
        pictures = self.by_picture(outputs, map(size_of, records))
        outcomes = [self._outcome(record, seen) for record, seen in zip(records, pictures, strict=True)]
        right, missed, false = _counts(outcomes)
        metrics = {
            "hmean": 2 * right / max(2 * right + missed + false, 1),
            "precision": right / max(right + false, 1),
            "recall": right / max(right + missed, 1),
        }
        # H-mean rises with the share of right ones among all that is right, missed or false, which has an interval.
        low, high = (2 * share / (1 + share) for share in wilson(right, max(right + missed + false, 1)))
        return Evaluation(
            samples=len(records),
            metrics=metrics,
            intervals={"hmean": (low, high)},
            errors={"missed": missed, "false": false},
            outcomes=outcomes,
        )

    def best_thresholds(self, evaluation: Evaluation) -> dict[str, float]:
        """The score that gives the best H-mean. An evaluation holds no lines below its own, so it can only rise."""
        found = [mark for outcome in evaluation.outcomes for mark in outcome.found if mark.verdict != "ignored"]
        right, missed, _ = _counts(evaluation.outcomes)
        if not right:
            return self.signature.thresholds
        found.sort(key=lambda mark: -(mark.score or 0))
        kept_right = np.cumsum([mark.verdict == "right" for mark in found])
        last = int(np.argmax(kept_right / (np.arange(1, len(found) + 1) + right + missed)))
        if last == len(found) - 1:
            return self.signature.thresholds
        return {"score": ((found[last].score or 0) + (found[last + 1].score or 0)) / 2}

    def _lines(self, seen: Seen, threshold: float | None = None) -> list[Line]:
        least = self.signature.thresholds["score"] if threshold is None else threshold
        return lines_in(stitched(seen.rows[:, :1], seen.windows)[0], seen.whole, least)

    def _marks(self, seen: Seen) -> list[Mark]:
        return [
            Mark(label="", box=[*outline.min(0), *outline.max(0)], polygons=[outline.ravel().tolist()], score=score)
            for outline, score in self._lines(seen)
        ]

    def _outcome(self, record: Record, seen: Seen) -> Outcome:
        labelled, found = [_mark(shape, seen.whole) for shape in record.shapes or ()], self._marks(seen)
        judge(labelled, found)
        outcome = Outcome(file=record.path, id=record.id, truth="", answer="", labelled=labelled, found=found)
        right, missed, false = _counts([outcome])
        outcome.truth = f"{right + missed} line{'s' * (right + missed != 1)}"
        faults = [f"{count} {verdict}" for verdict, count in (("missed", missed), ("false", false)) if count]
        outcome.answer, outcome.loss = ", ".join(faults) or outcome.truth, missed + false
        return outcome


def _mark(shape: Shape, whole: Window) -> Mark:
    """A line whose middle lies outside the region of interest counts for nothing."""
    left, top, right, bottom = shape.box
    inside = whole.left <= (left + right) / 2 <= whole.right and whole.top <= (top + bottom) / 2 <= whole.bottom
    return Mark(
        label=shape.text or "",
        box=shape.box,
        polygons=shape.polygons or [[left, top, right, top, right, bottom, left, bottom]],
        verdict="ignored" if shape.ignore or not inside else "right",
    )


def _counts(outcomes: Sequence[Outcome]) -> tuple[int, int, int]:
    """The lines that are right, missed and false."""
    labelled = Counter(mark.verdict for outcome in outcomes for mark in outcome.labelled)
    false = sum(mark.verdict == "false" for outcome in outcomes for mark in outcome.found)
    return labelled["right"], labelled["missed"], false
