"""Puts ink on a background, in colours that a person can tell from it."""

from random import Random
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.datasets.synthetic.typefaces import Mask

Pixels = NDArray[Any]
"""H, W, 3; RGB bytes. OpenCV's annotations lose the type of the elements."""

Colour = tuple[float, ...]

_LEAST_CONTRAST = 55  # between ink and the mean of its ground, in grey levels
_MOST_UNREST = 0.26  # the ground's standard deviation, as a share of that contrast


def grey_of(colour: Colour) -> float:
    return 0.299 * colour[0] + 0.587 * colour[1] + 0.114 * colour[2]


def colour_of(grey: float, random: Random) -> Colour:
    """A colour of this brightness; often a dull one."""
    hue = random.random(), random.random(), random.random()
    offsets = [part - grey_of(hue) for part in hue]
    room = min((255 - grey if offset > 0 else grey) / max(abs(offset), 1e-6) for offset in offsets)
    strength = min(room, 400) * random.random() ** 2
    return grey + strength * offsets[0], grey + strength * offsets[1], grey + strength * offsets[2]


def written(
    ground: Pixels, ink: Mask, size: float, frail: bool, random: Random, around: Mask | None = None
) -> tuple[Pixels, float]:
    """The ground with ink on it, and their contrast. Capitals are `size` pixels high.

    A ground too restless to read against is calmed: all over, or where `around` says.
    """
    means, spreads = cv2.meanStdDev(ground, mask=around)
    mean = tuple(means.ravel().tolist())
    grey, unrest = grey_of(mean), grey_of(tuple(spreads.ravel().tolist())) * (1.8 if frail else 1)
    dark = grey > 255 - _LEAST_CONTRAST - 20 or (grey > _LEAST_CONTRAST + 20 and random.random() < grey / 255)
    room = grey if dark else 255 - grey
    contrast = random.uniform(min(max(_LEAST_CONTRAST, unrest / _MOST_UNREST), room), room)
    if (kept := _MOST_UNREST * contrast / max(unrest, 1)) < 1:
        ground = covered(ground, np.full_like(ink, 255) if around is None else around, mean, 1 - kept)
    towards, luck = -1 if dark else 1, random.random()
    # An outline or a shadow leans away from the ink, so that it never fills the gaps in and between letters.
    edge = colour_of(random.uniform(grey + towards * contrast / 4, 255 if dark else 0), random)
    reach = max(round(size * random.uniform(0.03, 0.09)), 1)
    if luck < 0.1:
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1, 2 * reach + 1))
        ground = covered(ground, cv2.dilate(ink, disc), edge)
    elif luck < 0.24:
        shift = np.array([(1.0, 0, random.uniform(-1.5, 1.5) * reach), (0, 1, random.uniform(-0.7, 1.5) * reach)])
        soft = 2 * random.randint(0, reach) + 1
        shadow = cv2.blur(cv2.warpAffine(ink, shift, ink.shape[::-1]), (soft, soft))
        ground = covered(ground, shadow, edge, 0.85)
    return covered(ground, ink, colour_of(grey + towards * contrast, random)), contrast


def covered(ground: Pixels, mask: Mask, colour: Colour, opacity: float = 1) -> Pixels:
    weight = cv2.cvtColor(mask if opacity == 1 else cv2.convertScaleAbs(mask, alpha=opacity), cv2.COLOR_GRAY2RGB)
    coat = cv2.rectangle(np.empty_like(ground), (0, 0), ground.shape[1::-1], colour, -1)  # numpy fills far more slowly
    under = cv2.multiply(ground, cv2.bitwise_not(weight), scale=1 / 255)
    return cv2.add(under, cv2.multiply(coat, weight, scale=1 / 255))
