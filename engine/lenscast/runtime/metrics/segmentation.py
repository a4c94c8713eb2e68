"""Scores a segmenter: IoU by pixel, and a verdict for each region."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from lenscast.labels.class_names import is_background
from lenscast.labels.masks import class_mask, resize_mask
from lenscast.labels.records import Record
from lenscast.labels.sample import IGNORE
from lenscast.runtime.decoders.base import ImageOutputs
from lenscast.runtime.decoders.outputs import Outputs
from lenscast.runtime.decoders.regions import MAX_REGIONS, Component, connected_components
from lenscast.runtime.decoders.segment import OUTLINE_LEVELS, MaskDecoder, Segmentation
from lenscast.runtime.decoders.verdict import Finding
from lenscast.runtime.metrics.evaluation import ClassMetrics, Evaluation, Mark, Outcome, Verdict
from lenscast.runtime.metrics.evaluator import Evaluator, image_size, stored_score
from lenscast.runtime.metrics.marks import DETECTION_ERRORS

_EXTRA_MARKS = 100  # an evaluation judges this many regions in an image, plus twice the number of labelled ones
_COVERED, _TOUCHED = 0.5, 0.1  # fractions of a region
_DIFFERENT_FRACTION, _DIFFERENT_PIXELS = 0.05, 2  # how much of the foreground may differ between models that agree


class MaskEvaluator(Evaluator):
    decoder: MaskDecoder
    metric = "miou"

    def is_labelled(self, record: Record) -> bool:
        return record.mask is not None or record.shapes is not None

    def agree(self, first: Outputs, second: Outputs) -> NDArray[np.bool_]:
        """The background does not count, or two models that differ on every small defect would agree."""

        def alike(one: NDArray[np.uint8], other: NDArray[np.uint8]) -> bool:
            foreground = np.count_nonzero(one | other) if self.decoder.has_background else one.size
            return bool(np.count_nonzero(one != other) <= _DIFFERENT_FRACTION * foreground + _DIFFERENT_PIXELS)

        both = (
            (self.decoder.segmentation(image).mask for image in self.decoder.by_row(rows)) for rows in (first, second)
        )
        return np.array(list(map(alike, *both)), bool)

    def evaluate(self, records: Sequence[Record], batches: Iterable[Outputs]) -> Evaluation:
        classes, outcomes = self.signature.classes, []
        indices = {name: number for number, name in enumerate(classes)}
        confusion, images = np.zeros((len(classes), len(classes)), np.int64), np.zeros(len(classes), int)
        for record, image in zip(records, self.decoder.by_image(batches, map(image_size, records)), strict=True):
            segmentation, (left, top, right, bottom) = self.decoder.segmentation(image), image.roi
            labels = class_mask(record, indices, IGNORE if self.signature.details.unpainted else 0)
            assert labels is not None
            truth = resize_mask(labels, *image.size)[top:bottom, left:right]
            counts = _confusion(truth, segmentation.mask, len(classes))
            confusion += counts
            images += counts.any(1)
            outcomes.append(self._outcome(record, image, truth, segmentation, counts))
        hits, actual, predicted = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
        ious = _ious(confusion)
        metrics = {"miou": _mean_iou(confusion), "pixel_accuracy": hits.sum() / max(actual.sum(), 1)}
        if self.decoder.has_background:
            foreground = confusion.sum() - confusion[0, 0]
            metrics["defect_iou"] = confusion[1:, 1:].sum() / foreground if foreground else 1
        errors = Counter(mark.verdict for outcome in outcomes for mark in outcome.labelled)
        errors["false"] = sum(mark.verdict == "false" for outcome in outcomes for mark in outcome.found)
        unknown = sorted({name for record in records for name in _classes_in(record)} - set(classes))
        full = sum(len(each.found) == 2 * len(each.labelled) + _EXTRA_MARKS for each in outcomes)
        partly = [f"Pictures with so many false regions that only the largest are counted: {full:,}."] if full else []
        return Evaluation(
            samples=len(records),
            metrics=metrics,
            classes=[
                ClassMetrics(
                    name=name,
                    samples=count,
                    precision=hit / max(positives, 1),
                    recall=hit / max(support, 1),
                    f1=2 * hit / max(support + positives, 1),
                    metrics={"iou": iou},
                )
                for name, count, hit, support, positives, iou in zip(
                    classes, images, hits, actual, predicted, ious, strict=True
                )
            ],
            confusion=confusion.tolist(),
            errors={verdict: errors[verdict] for verdict in DETECTION_ERRORS},
            threshold=self.decoder.threshold,
            notes=[f"The model has no class '{name}': its pixels are not scored." for name in unknown] + partly,
            outcomes=outcomes,
        )

    def _outcome(
        self,
        record: Record,
        image: ImageOutputs,
        truth: NDArray[np.uint8],
        segmentation: Segmentation,
        counts: NDArray[np.int64],
    ) -> Outcome:
        def mark(region: Component, other: NDArray[np.uint8], unmatched: Verdict, score: float | None) -> Mark:
            return Mark(
                label=self.signature.classes[region.label],
                box=region.box(*image.roi[:2]),
                polygons=region.polygons(*image.roi[:2]),
                area=int(region.inside.sum()),
                score=score and stored_score(score),
                verdict=self._verdict(region, other, unmatched),
            )

        actual, predicted = (
            self.decoder.foreground_classes(counts.sum(1)),
            self.decoder.foreground_classes(counts.sum(0)),
        )
        alarm, labelled = segmentation.score(), connected_components(truth, actual, MAX_REGIONS)
        return Outcome(
            file=record.path,
            id=record.id,
            truth=", ".join(self.signature.classes[label] for label in actual) or "nothing",
            answer=", ".join(self.signature.classes[label] for label in predicted) or "nothing",
            loss=round(1 - _mean_iou(counts), 4) if counts.any() else 0,
            labelled=[mark(each, segmentation.mask, "missed", None) for each in labelled],
            found=[
                mark(each, truth, "false", segmentation.score(each))
                for each in connected_components(segmentation.mask, predicted, 2 * len(labelled) + _EXTRA_MARKS)
            ],
            bad=self._has_unknown_defect(record) or None,
            alarm=alarm and stored_score(alarm),
            findings=None if alarm is None else self._findings(image, alarm),
        )

    def _has_unknown_defect(self, record: Record) -> bool:
        drawn = [shape.label for shape in record.shapes or () if not shape.ignore]
        painted = (record.mask and record.mask.areas) or ()
        return any(not (name in self.signature.classes or is_background(name)) for name in (*drawn, *painted))

    def _findings(self, image: ImageOutputs, alarm: float) -> list[Finding]:
        findings = self.decoder.findings(image) if alarm >= OUTLINE_LEVELS[-1] else []
        return [each._replace(score=stored_score(each.score)) for each in findings]

    def _verdict(self, region: Component, other: NDArray[np.uint8], unmatched: Verdict) -> Verdict:
        """Judges a region by what the other mask holds in its place."""
        counts = np.bincount(region.select(other), minlength=IGNORE + 1)
        if counts[IGNORE] > counts.sum() * _COVERED:
            return "ignored"
        fractions = counts[:IGNORE] / counts[:IGNORE].sum()
        if fractions[region.label] >= _COVERED:
            return "right"
        foreground = fractions[int(self.decoder.has_background) :].sum()
        if foreground - fractions[region.label] >= _COVERED:
            return "wrong class"
        return "badly placed" if foreground >= _TOUCHED else unmatched


def _classes_in(record: Record) -> Iterable[str]:
    """A mask's legend may name classes that it has no pixel of."""
    return record.mask.areas if record.mask and record.mask.areas is not None else record.classes


def _confusion(truth: NDArray[np.uint8], mask: NDArray[np.uint8], classes: int) -> NDArray[np.int64]:
    pairs = truth.astype(np.uint16) * np.uint16(classes) + mask
    foreground = pairs[pairs != 0]  # most pixels are often background on both sides, and counting is slow
    counts = np.bincount(foreground, minlength=classes * classes)[: classes * classes]
    counts[0] = pairs.size - foreground.size
    return counts.reshape(classes, classes)


def _ious(confusion: NDArray[np.int64]) -> NDArray[np.float64]:
    return confusion.diagonal() / np.maximum(confusion.sum(0) + confusion.sum(1) - confusion.diagonal(), 1)


def _mean_iou(confusion: NDArray[np.int64]) -> float:
    """Averages over the classes that are labelled somewhere."""
    return float(_ious(confusion).sum() / max(confusion.any(1).sum(), 1))
