"""Centre heat that follows an object's outline, so that long objects which lie side by side keep a peak each."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.labels.rotated import RotatedBox
from lenscast.labels.sample import Sample
from lenscast.models.box_targets import STRIDE, heat_sigmas

_REACH = 4  # sigmas, beyond which the heat is 0


def oriented_gaussians(sample: Sample, cells: tuple[int, ...]) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
    """Gives each object's heat, N, H, W, which is 1 in one cell, and its sigmas along and across it."""
    assert sample.boxes is not None
    outlines = sample.polygons or [[]] * len(sample.boxes)
    boxes = np.array([_with_same_moments(*each) for each in zip(outlines, sample.boxes, strict=True)])
    heats, sigmas = np.zeros((len(boxes), *cells), np.float32), heat_sigmas(boxes[:, 2:4] / STRIDE)
    for heat, (x, y, _, _, angle), (along, across) in zip(heats, boxes, sigmas, strict=True):
        centre, reach = np.clip((y / STRIDE, x / STRIDE), 0, cells), _REACH * max(along, across)
        top, left = np.maximum(centre - reach, 0).astype(int)
        near = heat[top : math.ceil(centre[0] + reach), left : math.ceil(centre[1] + reach)]
        down, right = np.indices(near.shape) + (np.array([top, left]) + 0.5 - centre)[:, None, None]
        turned = (right + 1j * down) * np.exp(-1j * math.radians(angle))
        squares = (turned.real / along) ** 2 + (turned.imag / across) ** 2
        near[:] = np.exp((squares.min() - squares) / 2)
    return heats, sigmas


def _with_same_moments(outlines: list[NDArray[np.float32]], box: NDArray[np.float32]) -> RotatedBox:
    """The rectangle with the outlines' centroid and second moments, or the box if they have no area."""
    moments = [cv2.moments(outline - box[:2]) for outline in outlines]
    area, *sums = (sum(each[f"m{order}"] for each in moments) for order in ("00", "10", "01", "20", "11", "02"))
    if area < 1:
        return RotatedBox(*(box[:2] + box[2:]) / 2, *(box[2:] - box[:2]))
    x, y, xx, xy, yy = np.divide(sums, area)
    mean, uneven = (xx - x * x + yy - y * y) / 2, complex((xx - x * x - yy + y * y) / 2, xy - x * y)
    length, width = (math.sqrt(12 * max(mean + sign * abs(uneven), 0)) for sign in (1, -1))
    return RotatedBox(x + box[0], y + box[1], length, width, math.degrees(np.angle(uneven)) / 2)
