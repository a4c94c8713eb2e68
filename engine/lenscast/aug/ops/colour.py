"""Colour ops that are each a single matrix."""

import math
from typing import ClassVar

import numpy as np

from lenscast.aug.fusion.lazy_sample import LazySample
from lenscast.aug.op import ColourOp, Rng, between, param
from lenscast.labels.geometry import Matrix

LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601

_IDENTITY = np.eye(4)
_GREY = np.array([(*LUMA, 0)] * 3 + [(0, 0, 0, 1)])
_AROUND_GREY = np.array(((0, -1, 1, 0), (1, 0, -1, 0), (-1, 1, 0, 0), (0, 0, 0, 0))) / math.sqrt(3)
_QUARTER_HUE = (_IDENTITY - _GREY) @ _AROUND_GREY  # the first factor keeps the brightness


def levels_matrix(gain: float, offset: float = 0, saturation: float = 1) -> Matrix:
    own, grey = gain * saturation, gain * (1 - saturation)
    r, g, b = grey * LUMA[0], grey * LUMA[1], grey * LUMA[2]
    return np.array(((r + own, g, b, offset), (r, g + own, b, offset), (r, g, b + own, offset), (0.0, 0.0, 0.0, 1.0)))


def enhance_matrix(picture: LazySample, brightness: float = 1, contrast: float = 1, saturation: float = 1) -> Matrix:
    """Return a colour matrix. Each factor has the same meaning as in Pillow and torchvision."""
    red, green, blue = picture.mean() if contrast != 1 else (0, 0, 0)
    mean_luma = red * LUMA[0] + green * LUMA[1] + blue * LUMA[2]
    return levels_matrix(brightness * contrast, brightness * (1 - contrast) * mean_luma, saturation)


def hue_matrix(degrees: float) -> Matrix:
    return levels_matrix(1, 0, math.cos(math.radians(degrees))) + math.sin(math.radians(degrees)) * _QUARTER_HUE


class Colour(ColourOp):
    family: ClassVar[str] = "Colour and light"


class Brightness(Colour):
    """Change the brightness."""

    amount: float = param(0.2, 0, 1, "The largest change, as a share of the brightness.")
    shift: float = param(0, 0, 128, "The largest additional offset, in grey levels.")

    def colours(self, picture: LazySample, rng: Rng) -> Matrix:
        return levels_matrix(1 + self.amount * between(rng, -1, 1), self.shift * between(rng, -1, 1))


class Contrast(Colour):
    """Change the contrast."""

    amount: float = param(0.2, 0, 1, "The largest change, as a share of the contrast.")

    def colours(self, picture: LazySample, rng: Rng) -> Matrix:
        return enhance_matrix(picture, contrast=1 + self.amount * between(rng, -1, 1))


class Saturation(Colour):
    """Change the saturation."""

    amount: float = param(0.2, 0, 1, "The largest change, as a share of the saturation.")

    def colours(self, picture: LazySample, rng: Rng) -> Matrix:
        return enhance_matrix(picture, saturation=1 + self.amount * between(rng, -1, 1))


class Hue(Colour):
    """Shift the hue."""

    degrees: float = param(18, 0, 180, "The largest hue shift, either way.")

    def colours(self, picture: LazySample, rng: Rng) -> Matrix:
        return hue_matrix(self.degrees * between(rng, -1, 1))


class ColorJitter(Colour):
    """Vary brightness, contrast, saturation and hue together."""

    brightness: float = param(0.2, 0, 1, "The largest change, as a share of the brightness.")
    contrast: float = param(0.2, 0, 1, "The largest change, as a share of the contrast.")
    saturation: float = param(0.2, 0, 1, "The largest change, as a share of the saturation.")
    hue: float = param(0, 0, 0.5, "The largest hue shift, as a share of the colour wheel.")

    def colours(self, picture: LazySample, rng: Rng) -> Matrix:
        brightness, contrast, saturation, rotation = (between(rng, -1, 1) for _ in range(4))
        matrix = enhance_matrix(
            picture, 1 + brightness * self.brightness, 1 + contrast * self.contrast, 1 + saturation * self.saturation
        )
        return hue_matrix(360 * rotation * self.hue) @ matrix if self.hue else matrix


class Grey(Colour):
    """Convert to greyscale."""

    default_probability: ClassVar[float] = 0.5

    def colours(self, picture: LazySample, rng: Rng) -> Matrix:
        return _GREY


class Invert(Colour):
    """Invert the colours, for example to get light text on a dark background."""

    default_probability: ClassVar[float] = 0.5

    def colours(self, picture: LazySample, rng: Rng) -> Matrix:
        return levels_matrix(-1, 255)
