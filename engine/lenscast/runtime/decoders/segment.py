"""Decodes maps of logits into a class for each pixel.

With a background class, a pixel is foreground if that is more likely than background, and a region counts if its best
pixel reaches the threshold. A threshold under one half also widens the regions.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from .answers import Instance, MaskAnswer
from .base import ImageDecoder, ImageOutputs
from .outputs import Outputs
from .regions import Component, listed_regions
from .tile_merge import stitch_maps
from .tiles import Size
from .verdict import Finding, decisive

_OUTSIDE = 255  # the value of pixels outside the region of interest, if there is no background class
_DEFAULT_THRESHOLD = 0.5
OUTLINE_LEVELS = _DEFAULT_THRESHOLD, 0.25, 0.1
"""A verdict by area or by class outlines regions at the first of these that is not above its threshold. With so few
outlines, an evaluation can store what the verdict would be at every threshold."""
_MAX_UPSAMPLED_VALUES = 1 << 26  # larger outputs are stitched at their own resolution


class Segmentation(NamedTuple):
    """Both arrays cover the region of interest."""

    mask: NDArray[np.uint8]
    foreground: NDArray[np.float32] | None  # the logit of not being background, if there is a background class

    def score(self, region: Component | None = None) -> float | None:
        if self.foreground is None:
            return None
        logits = region.select(self.foreground) if region else self.foreground
        return float(0.5 + 0.5 * np.tanh(float(logits.max()) / 2))


@dataclass(kw_only=True)
class MaskDecoder(ImageDecoder):
    background: str | int | None = None

    @property
    def has_background(self) -> bool:
        return self.background is not None

    @property
    def threshold(self) -> float | None:
        return self.thresholds.get("score", _DEFAULT_THRESHOLD) if self.has_background else None

    def decode(self, outputs: Outputs, sizes: Sequence[Size], threshold: float | None = None) -> list[MaskAnswer]:
        return [self._answer(image, threshold) for image in self.by_image([outputs], sizes)]

    def foreground_classes(self, areas: NDArray[np.int64]) -> list[int]:
        """Gives the classes that have pixels, other than the background."""
        return [label for label in np.flatnonzero(areas).tolist() if label or not self.has_background]

    def segmentation(
        self, image: ImageOutputs, threshold: float | None = None, outline: float = _DEFAULT_THRESHOLD
    ) -> Segmentation:
        """Regions that reach the threshold extend to the pixels that reach it or `outline`."""
        logits = stitch_maps(image.main, image.windows, zoom=2 if 4 * image.main.size < _MAX_UPSAMPLED_VALUES else 1)
        size = image.roi.width, image.roi.height
        if self.threshold is None:
            return Segmentation(_upsampled_argmax(logits, size, np.ones(logits.shape[1:], bool)), None)
        threshold = self.threshold if threshold is None else threshold
        peak = logits[1:].max(0)
        coarse = peak + np.log(np.exp(logits[1:] - peak).sum(0)) - logits[0]
        foreground, min_logit = cv2.resize(coarse, size), _logit(min(threshold, outline))
        mask = (foreground >= min_logit).view(np.uint8)
        if threshold > outline and mask.any():
            count, parts = cv2.connectedComponents(mask)
            mask = (np.bincount(parts[foreground >= _logit(threshold)], minlength=count) > 0)[parts].view(np.uint8)
        if mask.any():
            mask = mask * (1 + _upsampled_argmax(logits[1:], size, coarse >= min(min_logit, coarse.max())))
        return Segmentation(mask, foreground.astype(np.float32, copy=False))

    def findings(self, image: ImageOutputs) -> list[Finding]:
        """Gives the regions at each outline level. A wider outline scores under the level before it."""
        mask, foreground = self.segmentation(image, OUTLINE_LEVELS[-1])
        found: list[Finding] = []
        assert foreground is not None
        for label in np.unique(mask[mask > 0]).tolist():
            of_class = mask == label
            x, y, width, height = cv2.boundingRect(of_class.view(np.uint8))
            bounds, ceiling = np.s_[y : y + height, x : x + width], 1.0
            for level in OUTLINE_LEVELS:
                inside = of_class[bounds] & (foreground[bounds] >= _logit(level))
                count, parts = cv2.connectedComponents(inside.view(np.uint8))
                numbers, peaks = parts[inside] - 1, np.full(count - 1, -np.inf, np.float32)
                np.maximum.at(peaks, numbers, foreground[bounds][inside])
                scores = np.minimum(0.5 + 0.5 * np.tanh(peaks.astype(float) / 2), ceiling)
                found += map(Finding, repeat(self.classes[label]), scores.tolist(), np.bincount(numbers).tolist())
                ceiling = level - 5e-5
        return decisive(found)

    def _answer(self, image: ImageOutputs, threshold: float | None) -> MaskAnswer:
        rules, (left, top, right, bottom) = self.verdict_rules, image.roi
        threshold = (self.threshold or 0) if threshold is None else threshold
        lowest = min((rules.listed_from(name, threshold) for name in self.classes[1:]), default=threshold)
        outline = next((level for level in OUTLINE_LEVELS if level <= lowest), lowest)
        segmentation = self.segmentation(image, lowest, outline if rules.needs_findings else _DEFAULT_THRESHOLD)
        mask = np.full(image.size[::-1], 0 if self.has_background else _OUTSIDE, np.uint8)
        mask[top:bottom, left:right] = segmentation.mask
        areas = np.bincount(mask.ravel(), minlength=len(self.classes))[: len(self.classes)]
        components, truncated = listed_regions(segmentation.mask, self.foreground_classes(areas))
        regions = [
            Instance(
                label=self.classes[component.label],
                score=segmentation.score(component),
                area=int(component.inside.sum()),
                box=component.box(left, top),
                polygons=component.polygons(left, top),
            )
            for component in components
        ]
        answer = MaskAnswer(
            mask=mask,
            areas=dict(zip(self.classes, areas.tolist(), strict=True)),
            regions=regions,
            truncated=truncated.get("truncated"),
        )
        if self.inspects and rules.needs_findings:
            answer.set_verdict(rules.judge(self.findings(image), threshold))
        elif self.inspects:  # a listed region has reached `lowest`, however its score was rounded
            listed = (Finding(each.label or "", max(each.score or 0, lowest), each.area) for each in regions)
            answer.set_verdict(rules.judge(listed, threshold))
        return answer


def _upsampled_argmax(logits: NDArray[np.float32], size: Size, where: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """Gives the best class of each pixel at `size`. Only classes that win somewhere are resized, one at a time."""
    peak = logits.max(0)
    first, *others = (label for label, plane in enumerate(logits) if ((plane == peak) & where).any())
    mask = np.full(size[::-1], first, np.uint8)
    best = cv2.resize(logits[first], size) if others else peak
    for label in others:
        plane = cv2.resize(logits[label], size)
        np.maximum(mask, (plane > best) * np.uint8(label), out=mask)  # the labels are in ascending order
        np.maximum(best, plane, out=best)
    return mask


def _logit(probability: float) -> float:
    with np.errstate(divide="ignore"):
        return float(np.log(probability) - np.log1p(-probability))
