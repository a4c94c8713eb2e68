"""Chooses the part of an image that a training step sees: the region of interest, a tile or crop, and padding."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.aug.fusion.lazy_sample import LazySample
from lenscast.aug.op import Rng
from lenscast.labels.geometry import Size, scale_translate, transform_points
from lenscast.labels.sample import IGNORE
from lenscast.runtime.decoders.tiles import Window, roi_window
from lenscast.runtime.signature import ImageInput

_FOREGROUND_RATE = 0.8  # share of crops placed on a label; random tiles would rarely hold a small defect
_SAME_ASPECT, _UNUSUAL_ASPECT = 0.02, 0.25  # differences between the logarithms of aspect ratios
_MIN_CLASS_CORRELATION = 0.3  # how often the nearest aspect ratio has the same class; 0 is chance


@dataclass(frozen=True)
class Framing:
    spec: ImageInput
    crop: Size  # in the input's pixels

    def part(self, size: Size) -> NDArray[np.float64]:
        """Return the width and height of the crop, including padding, in the image's own pixels."""
        whole = roi_window(self.spec.region, *size)
        side = self.spec.tiles.side if self.spec.tiles else max(whole.width, whole.height)
        seen = Window(0, 0, min(whole.width, side), min(whole.height, side))
        filled = self.spec.place(seen)
        return np.multiply(seen[2:], self.crop) / (filled.width, filled.height)

    def __call__(self, lazy: LazySample, rng: Rng) -> LazySample:
        size = round(lazy.width), round(lazy.height)
        whole, part = roi_window(self.spec.region, *size), self.part(size)
        if self.spec.region:
            lazy.move(scale_translate(-whole.left, -whole.top), whole.width, whole.height)
        shown = np.minimum(part, (whole.width, whole.height))
        slack = (whole.width, whole.height) - shown
        if slack.max() >= 1:
            point = _foreground_point(lazy, rng) if rng.random() < _FOREGROUND_RATE else None
            start = (
                slack * rng.random(2) if point is None else (point - part * rng.uniform(0.15, 0.85, 2)).clip(0, slack)
            )
            lazy.move(scale_translate(*-start.round()), *shown.tolist())
        if (part > shown).any():
            lazy.move(scale_translate(*(part - shown) / 2), float(part[0]), float(part[1]), "grey")
        return lazy


def padded_aspect(aspects: Sequence[float], labels: Sequence[str | None]) -> float | None:
    """Return the typical aspect ratio, to which a classifier pads its images, or None if it should stretch them.

    Padding costs accuracy on ordinary photographs, whose aspect ratios vary slightly and do not predict the class.
    """
    if not aspects:
        return None
    log_aspects = np.log(aspects)
    order = np.lexsort(
        (np.random.default_rng(0).permutation(len(log_aspects)), log_aspects)
    )  # equal shapes in no class's order
    typical = log_aspects[
        order[len(order) // 4 : len(order) - len(order) // 4]
    ].mean()  # a few odd pictures change nothing
    deviation, names = np.abs(log_aspects - typical), np.array(labels, str)[order]
    predicts_class = any(
        in_class.sum() >= 3
        and (in_class[1:] & in_class[:-1]).sum() / (in_class.sum() - 1) - in_class.mean()
        > _MIN_CLASS_CORRELATION * (1 - in_class.mean())
        for in_class in (names == name for name in np.unique(names))
    )
    alike, varied = (deviation < _SAME_ASPECT).mean() >= 0.95, (deviation > _UNUSUAL_ASPECT).mean() >= 0.25
    return round(float(np.exp(typical)), 4) if alike or varied or predicts_class else None


def _foreground_point(lazy: LazySample, rng: Rng) -> NDArray[np.float32] | None:
    """Pick an object's centre or a labelled pixel of the mask. Classes are sampled equally, whatever their area."""
    if len(boxes := lazy.boxes()):
        return rng.choice(boxes).reshape(2, 2).mean(0)
    if (mask := lazy.sample.mask) is None:
        return None
    present = np.flatnonzero(cv2.calcHist([mask], [0], None, [256], [0, 256]).ravel()[1:IGNORE]) + 1
    if not len(present):
        return None
    row, column = divmod(rng.choice(np.flatnonzero(mask == rng.choice(present))), mask.shape[1])
    return transform_points(lazy.matrix, np.array((column + 0.5, row + 0.5)))
