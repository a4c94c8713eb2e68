"""Decodes a map of shrunk text kernels into the outlines of lines."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from .answers import Instance, LinesAnswer
from .base import ImageDecoder, ImageOutputs
from .outputs import Outputs
from .tile_merge import stitch_maps
from .tiles import Size, Window

Outline = NDArray[np.float64]
"""N, 2: x and y of each corner."""

KERNEL_THRESHOLD = 0.4  # the probability
_KERNEL_LOGIT = math.log(KERNEL_THRESHOLD / (1 - KERNEL_THRESHOLD))
_MIN_AREA = 12  # pixels of the input
_CURVED_BELOW = 0.72  # the fraction of its convex hull that a kernel fills


class ScoredLine(NamedTuple):
    outline: Outline  # in the image's pixels
    score: float


class LineDecoder(ImageDecoder):
    @property
    def threshold(self) -> float:
        return self.thresholds["score"]

    def decode(self, outputs: Outputs, sizes: Sequence[Size], threshold: float | None = None) -> list[LinesAnswer]:
        threshold, answers = self.threshold if threshold is None else threshold, []
        for image in self.by_image([outputs], sizes):
            lines = [Instance(polygon=outline.tolist(), score=score) for outline, score in self.lines(image, threshold)]
            answers.append(LinesAnswer(lines=lines))
        return answers

    def lines(self, image: ImageOutputs, min_score: float = 0) -> list[ScoredLine]:
        logits = stitch_maps(image.main[:, :1], image.windows)[0]
        if self.head_version == 1:  # which gives its map at half the input's resolution
            logits = np.asarray(cv2.resize(logits, None, fx=2, fy=2), np.float32)
        return _find_lines(logits, image.roi, min_score)


def _find_lines(logits: NDArray[np.float32], roi: Window, min_score: float = 0) -> list[ScoredLine]:
    """`logits` cover `roi` at the input's resolution. The lines come from top to bottom."""
    scale = np.array([roi.width / logits.shape[1], roi.height / logits.shape[0]])
    _, components, stats, _ = cv2.connectedComponentsWithStats((logits > _KERNEL_LOGIT).view(np.uint8), connectivity=4)
    lines = []
    for index in np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] >= _MIN_AREA) + 1:
        left, top, width, height, _ = stats[index]
        part = np.s_[max(top - 1, 0) : top + height + 1, max(left - 1, 0) : left + width + 1]
        kernel = components[part] == index
        score = 0.5 + 0.5 * float(np.tanh(logits[part][kernel] / 2).mean())
        if score < min_score:
            continue
        outline = _unclip(kernel.view(np.uint8), _area(kernel.view(np.uint8), logits[part]), scale)
        outline += (part[1].start + 0.5, part[0].start + 0.5) * scale + roi[:2]
        lines.append(ScoredLine(outline.clip(roi[:2], roi[2:]).round(2), score))
    return lines


def _area(kernel: NDArray[np.uint8], logits: NDArray[np.float32]) -> float:
    """Measures to a fraction of a pixel, since a small line's kernel is only a few pixels thick."""
    slope = np.hypot(*np.gradient(logits)) + 1e-6
    covered = np.clip(0.5 + (logits - _KERNEL_LOGIT) / slope, 0, 1)
    return float((covered * cv2.dilate(kernel, np.ones((3, 3), np.uint8))).sum())


def _unclip(kernel: NDArray[np.uint8], area: float, scale: Outline) -> Outline:
    """Kernels were shrunk in the input's frame, so they grow there; `scale` leads from it to the image's."""
    contour = _contour(kernel)
    hull = cv2.convexHull(contour)
    if area < _CURVED_BELOW * cv2.contourArea(hull):
        return _unclip_curved(kernel, area, cv2.arcLength(contour, True)) * scale
    centre, sides, degrees = cv2.minAreaRect((hull * scale).astype(np.float32))
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    axes = np.array([(cos, sin), (-sin, cos)])
    step = np.hypot(*(axes * scale).T)  # how far each side moves in the image, if by a pixel in the input
    size = sides + step * np.abs(axes).max(1) ** 8  # a contour runs through the centres of pixels, inside level edges
    longer = int(np.argmax(size / step))
    size[1 - longer] = area * scale.prod() / size[longer]  # the mean thickness, which a bump hardly changes
    size += (size / step).min() * step
    return centre + _corners(axes, size)


def _corners(axes: Outline, size: Outline) -> Outline:
    """They run clockwise from the top left. Text is taken to run along a clearly longer side, unless that is steep."""
    longer = int(size.argmax())
    elongated = size[longer] > 1.5 * size[1 - longer] and abs(axes[longer, 0]) > 0.35
    along = longer if elongated else int(np.abs(axes[:, 0]).argmax())
    x, y = axes[along] * np.sign(axes[along, 0])
    half_sides = np.array([(x, y), (-y, x)]) * [[size[along]], [size[1 - along]]] / 2
    return np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) @ half_sides


def _unclip_curved(kernel: NDArray[np.uint8], area: float, perimeter: float) -> Outline:
    """Outlines curved text clockwise. It is as thick as a rectangle with its kernel's area and perimeter."""
    thickness = perimeter / 4 - math.sqrt(max(perimeter**2 / 16 - area, 0))
    margin = math.ceil(thickness / 2) + 2
    distance = cv2.distanceTransform(1 - np.pad(kernel, margin), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    contour = _contour((distance <= thickness / 2 + 0.75).view(np.uint8))
    outline = cv2.approxPolyDP(contour, max(thickness / 10, 0.75), True)[::-1, 0].astype(np.float64) - margin
    return np.roll(outline, -int(outline[:, 0].argmin()), 0)


def _contour(blob: NDArray[np.uint8]) -> NDArray[np.int32]:
    return np.asarray(cv2.findContours(blob, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0][0], np.int32)
