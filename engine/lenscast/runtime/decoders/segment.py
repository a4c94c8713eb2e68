"""Decodes maps of logits into a class for each pixel.

With a background class, a pixel is foreground if that is more likely than background, and a region counts if its best
pixel reaches the threshold. A threshold under one half also widens the regions.
"""

from collections.abc import Sequence
from dataclasses import dataclass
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

_OUTSIDE = 255  # the value of pixels outside the region of interest, if there is no background class
_DEFAULT_THRESHOLD = 0.5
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

    def segmentation(self, image: ImageOutputs, threshold: float | None = None) -> Segmentation:
        logits = stitch_maps(image.main, image.windows, zoom=2 if 4 * image.main.size < _MAX_UPSAMPLED_VALUES else 1)
        size = image.roi.width, image.roi.height
        if self.threshold is None:
            return Segmentation(_upsampled_argmax(logits, size, np.ones(logits.shape[1:], bool)), None)
        threshold = self.threshold if threshold is None else threshold
        peak = logits[1:].max(0)
        coarse = peak + np.log(np.exp(logits[1:] - peak).sum(0)) - logits[0]
        foreground, min_logit = cv2.resize(coarse, size), _logit(min(threshold, _DEFAULT_THRESHOLD))
        mask = (foreground >= min_logit).view(np.uint8)
        if threshold > _DEFAULT_THRESHOLD and mask.any():
            count, parts = cv2.connectedComponents(mask)
            mask = (np.bincount(parts[foreground >= _logit(threshold)], minlength=count) > 0)[parts].view(np.uint8)
        if mask.any():
            mask = mask * (1 + _upsampled_argmax(logits[1:], size, coarse >= min(min_logit, coarse.max())))
        return Segmentation(mask, foreground.astype(np.float32, copy=False))

    def _answer(self, image: ImageOutputs, threshold: float | None) -> MaskAnswer:
        segmentation, (left, top, right, bottom) = self.segmentation(image, threshold), image.roi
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
        return MaskAnswer(
            mask=mask,
            areas=dict(zip(self.classes, areas.tolist(), strict=True)),
            regions=regions,
            truncated=truncated.get("truncated"),
            passes=not (regions or image.has_nan) if self.inspects else None,
        )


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
