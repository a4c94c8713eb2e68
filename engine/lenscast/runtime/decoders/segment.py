"""A class for each pixel.

With a background, a pixel belongs to a region if it is likelier something than nothing, and a region counts if its
surest pixel reaches the threshold. A threshold under one half also widens the regions.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.labels.masks import class_mask, resized
from lenscast.labels.records import Record
from lenscast.labels.sample import IGNORE
from lenscast.runtime.decoders.base import Outputs
from lenscast.runtime.decoders.pixels import PixelDecoder, Seen, kept_score, size_of
from lenscast.runtime.decoders.regions import MOST_REGIONS, Region, listed_regions, regions_of
from lenscast.runtime.decoders.stitching import stitched
from lenscast.runtime.metrics.evaluation import ClassFigures, Evaluation, Mark, Outcome, Verdict
from lenscast.runtime.metrics.verdicts import ERRORS
from lenscast.runtime.prepared import Size

_EVEN = 0.5
_SPARE_MARKS = 100  # regions that an evaluation judges in a picture, beyond twice those that are labelled
_COVERED, _TOUCHED = 0.5, 0.1  # shares of a region
_DIFFERENT, _STRAY = 0.05, 2  # two models agree but for this share of what is not background, and this many pixels
_FINE_VALUES = 1 << 26  # beyond these, tiles are joined no finer than they come


class Painted(NamedTuple):
    """Over the region of interest."""

    mask: NDArray[np.uint8]
    odds: NDArray[np.float32] | None  # the logit of not being background, if there is a background

    def score(self, region: Region | None = None) -> float | None:
        if self.odds is None:
            return None
        return float(0.5 + 0.5 * np.tanh(float((region.of(self.odds) if region else self.odds).max()) / 2))


class MaskDecoder(PixelDecoder):
    metric = "miou"

    @cached_property
    def has_background(self) -> bool:
        return self.signature.details.get("background") is not None

    @property
    def threshold(self) -> float | None:
        return self.signature.thresholds.get("score", _EVEN) if self.has_background else None

    def is_labelled(self, record: Record) -> bool:
        return record.mask is not None or record.shapes is not None

    def answers(self, outputs: Outputs, sizes: Sequence[Size], threshold: float | None = None) -> list[dict[str, Any]]:
        classes, answers = self.signature.classes, []
        for seen in self.by_picture(outputs, sizes):
            painted, (left, top, right, bottom) = self._painted(seen, threshold), seen.whole
            mask = np.full(seen.size[::-1], 0 if self.has_background else IGNORE, np.uint8)
            mask[top:bottom, left:right] = painted.mask
            counts = np.bincount(mask.ravel(), minlength=len(classes))[: len(classes)]
            found, truncated = listed_regions(painted.mask, self._things(counts))
            regions = [
                {"label": classes[region.label]}
                | ({"score": painted.score(region)} if self.has_background else {})
                | {"area": int(region.inside.sum()), "box": region.box(left, top)}
                | {"polygons": region.polygons(left, top)}
                for region in found
            ]
            areas = dict(zip(classes, counts.tolist(), strict=True))
            answers.append({"mask": mask, "areas": areas, "regions": regions, **truncated, **self.passing(not regions)})
        return answers

    def agree(self, first: Outputs, second: Outputs) -> NDArray[np.bool_]:
        """The background does not count towards agreeing, or two models would that differ on every small defect."""

        def alike(one: NDArray[np.uint8], other: NDArray[np.uint8]) -> bool:
            marked = np.count_nonzero(one | other) if self.has_background else one.size
            return bool(np.count_nonzero(one != other) <= _DIFFERENT * marked + _STRAY)

        both = ((self._painted(self.alone(row)).mask for row in rows) for rows in (first, second))
        return np.array(list(map(alike, *both)), bool)

    def evaluate(self, records: Sequence[Record], outputs: Iterable[Outputs]) -> Evaluation:
        classes, outcomes = self.signature.classes, []
        numbers = {name: number for number, name in enumerate(classes)}
        confusion, pictures = np.zeros((len(classes), len(classes)), np.int64), np.zeros(len(classes), int)
        for record, seen in zip(records, self.by_picture(outputs, map(size_of, records)), strict=True):
            painted, (left, top, right, bottom) = self._painted(seen), seen.whole
            labels = class_mask(record, numbers, IGNORE if "unpainted" in self.signature.details else 0)
            assert labels is not None
            truth = resized(labels, *seen.size)[top:bottom, left:right]
            counts = _confusion(truth, painted.mask, len(classes))
            confusion += counts
            pictures += counts.any(1)
            outcomes.append(self._outcome(record, seen, truth, painted, counts))
        hits, actual, claimed = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
        ious = _ious(confusion)
        metrics = {"miou": _mean_iou(confusion), "pixel_accuracy": hits.sum() / max(actual.sum(), 1)}
        if self.has_background:
            marked = confusion.sum() - confusion[0, 0]
            metrics["defect_iou"] = confusion[1:, 1:].sum() / marked if marked else 1
        errors = Counter(mark.verdict for outcome in outcomes for mark in outcome.labelled)
        errors["false"] = sum(mark.verdict == "false" for outcome in outcomes for mark in outcome.found)
        unknown = sorted({name for record in records for name in _classes_in(record)} - set(classes))
        full = sum(len(each.found) == 2 * len(each.labelled) + _SPARE_MARKS for each in outcomes)
        partly = [f"Pictures with so many false regions that only the largest are counted: {full:,}."] if full else []
        return Evaluation(
            samples=len(records),
            metrics=metrics,
            classes=[
                ClassFigures(
                    name=name,
                    samples=count,
                    precision=hit / max(said, 1),
                    recall=hit / max(has, 1),
                    f1=2 * hit / max(has + said, 1),
                    metrics={"iou": iou},
                )
                for name, count, hit, has, said, iou in zip(classes, pictures, hits, actual, claimed, ious, strict=True)
            ],
            confusion=confusion.tolist(),
            errors={verdict: errors[verdict] for verdict in ERRORS},
            threshold=self.threshold,
            notes=[f"The model has no class '{name}': its pixels are not scored." for name in unknown] + partly,
            outcomes=outcomes,
        )

    def _things(self, counts: NDArray[np.int64]) -> list[int]:
        """The classes that have pixels, other than the background."""
        return [label for label in np.flatnonzero(counts).tolist() if label or not self.has_background]

    def _painted(self, seen: Seen, threshold: float | None = None) -> Painted:
        logits = stitched(seen.rows, seen.windows, zoom=2 if 4 * seen.rows.size < _FINE_VALUES else 1)
        size = seen.whole.width, seen.whole.height
        if self.threshold is None:
            return Painted(_likeliest(logits, size, np.ones(logits.shape[1:], bool)), None)
        bar = self.threshold if threshold is None else threshold
        most = logits[1:].max(0)
        coarse = most + np.log(np.exp(logits[1:] - most).sum(0)) - logits[0]
        odds, least = cv2.resize(coarse, size), _logit(min(bar, _EVEN))
        marked = (odds >= least).view(np.uint8)
        if bar > _EVEN and marked.any():
            count, parts = cv2.connectedComponents(marked)
            marked = (np.bincount(parts[odds >= _logit(bar)], minlength=count) > 0)[parts].view(np.uint8)
        if marked.any():
            marked = marked * (1 + _likeliest(logits[1:], size, coarse >= min(least, coarse.max())))
        return Painted(marked, odds.astype(np.float32, copy=False))

    def _outcome(
        self, record: Record, seen: Seen, truth: NDArray[np.uint8], painted: Painted, counts: NDArray[np.int64]
    ) -> Outcome:
        def mark(region: Region, other: NDArray[np.uint8], alone: Verdict, score: float | None) -> Mark:
            return Mark(
                label=self.signature.classes[region.label],
                box=region.box(*seen.whole[:2]),
                polygons=region.polygons(*seen.whole[:2]),
                score=score and kept_score(score),
                verdict=self._verdict(region, other, alone),
            )

        actual, claimed = self._things(counts.sum(1)), self._things(counts.sum(0))
        alarm, labelled = painted.score(), regions_of(truth, actual, MOST_REGIONS)
        return Outcome(
            file=record.path,
            id=record.id,
            truth=", ".join(self.signature.classes[label] for label in actual) or "nothing",
            answer=", ".join(self.signature.classes[label] for label in claimed) or "nothing",
            loss=round(1 - _mean_iou(counts), 4) if counts.any() else 0,
            labelled=[mark(each, painted.mask, "missed", None) for each in labelled],
            found=[
                mark(each, truth, "false", painted.score(each))
                for each in regions_of(painted.mask, claimed, 2 * len(labelled) + _SPARE_MARKS)
            ],
            alarm=alarm and kept_score(alarm),
        )

    def _verdict(self, region: Region, other: NDArray[np.uint8], alone: Verdict) -> Verdict:
        """By what the other mask has in the region's place."""
        counts = np.bincount(region.of(other), minlength=IGNORE + 1)
        if counts[IGNORE] > counts.sum() * _COVERED:
            return "ignored"
        shares = counts[:IGNORE] / counts[:IGNORE].sum()
        if shares[region.label] >= _COVERED:
            return "right"
        marked = shares[int(self.has_background) :].sum()
        if marked - shares[region.label] >= _COVERED:
            return "wrong class"
        return "badly placed" if marked >= _TOUCHED else alone


def _classes_in(record: Record) -> Iterable[str]:
    """A mask's legend may name classes that it has no pixel of."""
    return record.mask.areas if record.mask and record.mask.areas is not None else record.classes


def _likeliest(logits: NDArray[np.float32], size: Size, where: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """The best class of each pixel at this size. Only classes that win somewhere are enlarged, one at a time."""
    most = logits.max(0)
    first, *others = (label for label, plane in enumerate(logits) if ((plane == most) & where).any())
    mask = np.full(size[::-1], first, np.uint8)
    best = cv2.resize(logits[first], size) if others else most
    for label in others:
        plane = cv2.resize(logits[label], size)
        np.maximum(mask, (plane > best) * np.uint8(label), out=mask)  # the labels rise
        np.maximum(best, plane, out=best)
    return mask


def _confusion(truth: NDArray[np.uint8], mask: NDArray[np.uint8], classes: int) -> NDArray[np.int64]:
    pairs = truth.astype(np.uint16) * np.uint16(classes) + mask
    marked = pairs[pairs != 0]  # most pixels are often background on both sides, and counting is slow
    counts = np.bincount(marked, minlength=classes * classes)[: classes * classes]
    counts[0] = pairs.size - marked.size
    return counts.reshape(classes, classes)


def _ious(confusion: NDArray[np.int64]) -> NDArray[np.float64]:
    return confusion.diagonal() / np.maximum(confusion.sum(0) + confusion.sum(1) - confusion.diagonal(), 1)


def _mean_iou(confusion: NDArray[np.int64]) -> float:
    """Over the classes that are labelled somewhere."""
    return float(_ious(confusion).sum() / max(confusion.any(1).sum(), 1))


def _logit(probability: float) -> float:
    with np.errstate(divide="ignore"):
        return float(np.log(probability) - np.log1p(-probability))
