"""Finds objects as the connected regions of cells that a linear probe takes to lie inside a box.

It cannot part objects that touch. For large objects that stand apart, it needs far fewer labels than a head that has to
learn where their centres are.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from lenscast.backbones.dinov2 import STRIDE
from lenscast.labels.sample import Sample
from lenscast.runtime.decoders.answers import Instance
from lenscast.runtime.decoders.tiles import Window

LEVELS = 0.6, 0.5, 0.7  # at which a cell may be taken for foreground

_PENALTY = 0.3  # of the ridge regression, for inputs with a variance of about 1
_UPSCALE = 2


class ForegroundProbe:
    def __init__(self, inputs: Tensor, samples: Sequence[Sample], classes: list[str]) -> None:
        """`inputs` are the maps of the samples, N, C, H, W."""
        self._classes = classes
        cells = inputs.permute(0, 2, 3, 1).flatten(0, 2)
        inside = torch.stack([self._inside(sample, inputs.shape[2:]) for sample in samples]).flatten(0, 2)
        mean = cells.mean(0)
        centred = cells - mean
        covariance = centred.T @ centred / len(cells) + _PENALTY * torch.eye(len(mean))
        self._weight = torch.linalg.solve(covariance, centred.T @ inside / len(cells))
        self._bias = inside.mean(0) - mean @ self._weight

    def objects(self, inputs: Tensor, window: Window, level: float) -> list[Instance]:
        """From the maps of one image, C, H, W. A region scores less if it is faint, or small beside the largest."""
        by_class = (inputs.permute(1, 2, 0) @ self._weight + self._bias).numpy()
        foreground = cv2.resize(by_class.sum(2), None, fx=_UPSCALE, fy=_UPSCALE)
        count, regions, stats, _ = cv2.connectedComponentsWithStats((foreground > level).view(np.uint8), connectivity=4)
        cell, found = np.array([window.width, window.height]) / foreground.shape[::-1], []
        for number in range(1, count):
            (rows, columns), (left, top, width, height, area) = np.nonzero(regions == number), stats[number]
            box = np.array([[left, top], [left + width, top + height]]) * cell + window[:2]
            label = self._classes[by_class[rows // _UPSCALE, columns // _UPSCALE].mean(0).argmax()]
            score = min(foreground[rows, columns].mean(), 1) * np.sqrt(area / stats[1:, cv2.CC_STAT_AREA].max())
            found.append(Instance(label=label, score=float(score), box=box.ravel().round(2).tolist()))
        return sorted(found, key=lambda each: -(each.score or 0))

    def _inside(self, sample: Sample, size: torch.Size) -> Tensor:
        """H, W, classes: 1 in the cells of a box. The smaller of two boxes takes the cells that they share."""
        inside = torch.zeros(*size, len(self._classes))
        if sample.boxes is not None and sample.box_labels is not None:
            for row in np.argsort(-(sample.boxes[:, 2:] - sample.boxes[:, :2]).prod(1)):
                left, top, right, bottom = (sample.boxes[row] / STRIDE).round().astype(int)
                inside[top:bottom, left:right] = torch.arange(len(self._classes)) == sample.box_labels[row]
        return inside
