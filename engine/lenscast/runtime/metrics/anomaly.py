"""Scores an anomaly detector: AUROC over pictures, AUPRO over the regions of masks, and its verdicts."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.labels.class_names import says_good
from lenscast.labels.masks import defect_mask, resize_mask
from lenscast.labels.records import Record
from lenscast.runtime.decoders.anomaly import AnomalyDecoder, as_logits, pixel_scores
from lenscast.runtime.decoders.base import ImageOutputs
from lenscast.runtime.decoders.outputs import Outputs
from lenscast.runtime.decoders.regions import connected_components
from lenscast.runtime.decoders.segment import Segmentation
from lenscast.runtime.metrics.evaluation import Evaluation, Mark, Outcome
from lenscast.runtime.metrics.evaluator import Evaluator, image_size, stored_score
from lenscast.runtime.metrics.rates import Rate

_MAX_FALSE_POSITIVES = 0.3  # AUPRO is the area up to this rate
_LEVELS = 4096  # thresholds at which its curve is computed
_MAX_MARKS = 100  # in a picture
_SAME_SCORE = 0.02  # two models agree on a picture that lies this near the threshold for both


def auroc(good: Sequence[float], bad: Sequence[float]) -> float:
    """Gives the chance that a bad picture scores above a good one. A tie counts half."""
    ordered = np.sort(good)
    below = np.searchsorted(ordered, bad, "left") + np.searchsorted(ordered, bad, "right")
    return float(below.mean() / (2 * len(good)))


class RegionOverlap:
    """Accumulates the per-region overlap (PRO) of Bergmann et al., in which every defect has the same weight."""

    def __init__(self) -> None:
        self._good, self._defects = np.zeros(_LEVELS), np.zeros(_LEVELS)  # histograms of pixels' scores

    def add(self, scores: NDArray[np.float32], defects: NDArray[np.bool_]) -> None:
        levels = (scores * (_LEVELS - 1)).astype(np.uint16)
        self._good += np.bincount(levels[~defects], minlength=_LEVELS)
        if defects.any():
            regions = cv2.connectedComponents(np.ascontiguousarray(defects).view(np.uint8))[1][defects].astype(np.intp)
            self._defects += np.bincount(levels[defects], 1 / np.bincount(regions)[regions], _LEVELS)

    def area(self) -> float | None:
        if not (self._good.any() and self._defects.any()):
            return None
        rates, overlaps = (np.append(0, each[::-1].cumsum()) / each.sum() for each in (self._good, self._defects))
        within = rates < _MAX_FALSE_POSITIVES
        x = np.append(rates[within], _MAX_FALSE_POSITIVES)
        y = np.append(overlaps[within], np.interp(_MAX_FALSE_POSITIVES, rates, overlaps))
        return float(np.diff(x) @ (y[1:] + y[:-1]) / 2 / _MAX_FALSE_POSITIVES)


class AnomalyEvaluator(Evaluator):
    """A bad picture has labelled marks: the regions of its mask, or else one that covers the whole picture."""

    decoder: AnomalyDecoder
    metric = "auroc"

    def is_labelled(self, record: Record) -> bool:
        return record.label is not None

    def is_good(self, record: Record) -> bool:
        return record.label == self.signature.classes[0] or says_good(record.label or "")

    def agree(self, first: Outputs, second: Outputs) -> NDArray[np.bool_]:
        segmenter, threshold = self.decoder.segmenter, self.decoder.threshold
        one, other = (
            np.array([segmenter.segmentation(image).score() for image in segmenter.by_row(as_logits(rows))])
            for rows in (first, second)
        )
        return ((one >= threshold) == (other >= threshold)) | (np.abs(one - other) < _SAME_SCORE)

    def evaluate(self, records: Sequence[Record], batches: Iterable[Outputs]) -> Evaluation:
        overlap, outcomes, unmasked = RegionOverlap(), [], 0
        images = self.decoder.by_image(map(as_logits, batches), map(image_size, records))
        for record, image in zip(records, images, strict=True):
            segmentation, (left, top, right, bottom) = self.decoder.segmenter.segmentation(image), image.roi
            defects = np.zeros(image.size[::-1], bool) if self.is_good(record) else defect_mask(record)
            if defects is None:
                unmasked += 1
            else:
                defects = resize_mask(defects.view(np.uint8), *image.size).view(bool)
                overlap.add(pixel_scores(segmentation), defects[top:bottom, left:right])
            outcomes.append(self._outcome(record, image, segmentation, defects))
        good, bad = ([each.alarm or 0 for each in outcomes if bool(each.labelled) == side] for side in (False, True))
        metrics, notes = {"auroc": auroc(good, bad)} if good and bad else {}, []
        if (aupro := overlap.area()) is not None:
            metrics["aupro"] = aupro
            notes += [f"Bad pictures without a mask do not count in AUPRO: {unmasked:,}."] if unmasked else []
        if not bad:
            notes.append("No picture is bad, so these figures do not tell whether the model catches defects.")
        evaluation = Evaluation(samples=len(records), metrics=metrics, notes=notes, outcomes=outcomes)
        return self.at_threshold(evaluation, self.decoder.threshold)

    def at_threshold(self, evaluation: Evaluation, threshold: float) -> Evaluation:
        """Marks are judged with their picture: a rejected bad one is right, wherever its regions are."""
        result = evaluation.model_copy(update={"threshold": threshold}, deep=True)
        right: dict[bool, list[bool]] = {False: [], True: []}
        for outcome in result.outcomes:
            score, bad = outcome.alarm or 0, bool(outcome.labelled)
            outcome.answer = self.signature.classes[score >= threshold]
            outcome.loss = round(1 - score if bad else score, 4)
            right[bad].append((score >= threshold) == bad)
            for mark in outcome.labelled:
                mark.verdict = "right" if score >= threshold else "missed"
        for name, flags in ("specificity", right[False]), ("sensitivity", right[True]):
            if flags:
                rate = Rate(sum(flags), len(flags))
                result.metrics[name], result.intervals[name] = sum(flags) / len(flags), rate.interval
        result.errors = {"missed": right[True].count(False), "false": right[False].count(False)}
        return result

    def _outcome(
        self, record: Record, image: ImageOutputs, segmentation: Segmentation, defects: NDArray[np.bool_] | None
    ) -> Outcome:
        label, good, score = record.label or "", self.is_good(record), stored_score(segmentation.score() or 0)
        regions = [] if defects is None else connected_components(defects.view(np.uint8), [1], _MAX_MARKS)
        labelled = [
            Mark(label=label, box=each.box(0, 0), polygons=each.polygons(0, 0), area=int(each.inside.sum()))
            for each in regions
        ]
        found = [
            Mark(
                label=self.signature.classes[1],
                box=each.box(*image.roi[:2]),
                polygons=each.polygons(*image.roi[:2]),
                area=int(each.inside.sum()),
                score=stored_score(segmentation.score(each) or 0),
                verdict="false" if good else "right",
            )
            for each in connected_components(segmentation.mask, [1], _MAX_MARKS)
        ]
        return Outcome(
            file=record.path,
            id=record.id,
            truth=self.signature.classes[0] if good else label,
            answer="",
            score=score,
            alarm=score,
            labelled=labelled or ([] if good else [Mark(label=label, box=[0, 0, *image.size])]),
            found=found,
            findings=[each._replace(score=stored_score(each.score)) for each in self.decoder.segmenter.findings(image)],
        )
