"""Decodes a map of distances from the good pictures into a heat map, a score and regions.

A distance of 1 is the threshold that training chose, and has a score of one half. A picture's score is that of its
hottest pixel, so it reaches a threshold exactly when it has a region.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from .answers import Answer, Instance
from .base import ImageDecoder
from .outputs import OUTPUT, Outputs
from .segment import MaskDecoder, Segmentation
from .tiles import Size

_STEEPNESS = 2  # a distance d has the score d² / (1 + d²), which is slow to saturate
_MIN_DISTANCE = 0.05


@dataclass(kw_only=True)
class AnomalyAnswer(Answer):
    score: float
    heat: NDArray[np.uint8]  # each pixel's score, from 0 to 255; 0 outside the region of interest
    regions: list[Instance]
    truncated: bool | None = None


@dataclass(kw_only=True)
class AnomalyDecoder(ImageDecoder):
    """Regions and verdicts are those of a segmenter whose classes are good and anomaly."""

    def __post_init__(self) -> None:
        self.inspects = True
        self.segmenter = MaskDecoder(**{each.name: getattr(self, each.name) for each in fields(self)}, background=0)

    @property
    def threshold(self) -> float:
        return self.thresholds["score"]

    def decode(self, outputs: Outputs, sizes: Sequence[Size], threshold: float | None = None) -> list[AnomalyAnswer]:
        answers = []
        images = self.by_image([as_logits(outputs)], sizes)
        for image, found in zip(images, self.segmenter.decode(as_logits(outputs), sizes, threshold), strict=True):
            segmentation, (left, top, right, bottom) = self.segmenter.segmentation(image), image.roi
            heat = np.zeros(image.size[::-1], np.uint8)
            heat[top:bottom, left:right] = np.rint(255 * pixel_scores(segmentation))
            answers.append(
                AnomalyAnswer(
                    score=segmentation.score() or 0,
                    heat=heat,
                    regions=found.regions,
                    truncated=found.truncated,
                    **{each.name: getattr(found, each.name) for each in fields(Answer)},
                )
            )
        return answers


def as_logits(outputs: Outputs) -> Outputs:
    """Turns distances of N, 1, H, W into a segmenter's logits of N, 2, H, W."""
    logits = _STEEPNESS * np.log(np.maximum(outputs[OUTPUT], _MIN_DISTANCE))
    return {**outputs, OUTPUT: np.concatenate([np.zeros_like(logits), logits], 1)}


def score_of(distances: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(1 - 1 / (1 + np.maximum(distances, _MIN_DISTANCE) ** _STEEPNESS), np.float32)


def pixel_scores(segmentation: Segmentation) -> NDArray[np.float32]:
    assert segmentation.foreground is not None
    return np.asarray(0.5 + 0.5 * np.tanh(segmentation.foreground / 2), np.float32)
