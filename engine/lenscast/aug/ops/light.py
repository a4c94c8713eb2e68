"""Tone and lighting ops that cannot be written as a colour matrix."""

import math
from typing import ClassVar

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.aug.fusion.warp import Pixels, size_of
from lenscast.aug.op import PixelOp, Rng, between, param

_LEVELS = np.arange(256, dtype=np.uint8)
_GRID_SIZE = 32  # light varies slowly, so it is worked out on a small grid and enlarged
_GRID_X, _GRID_Y = np.meshgrid(*[np.linspace(-1, 1, _GRID_SIZE, dtype=np.float32)] * 2)


def apply_gain(image: Pixels, gains: NDArray[np.floating]) -> Pixels:
    """Multiply the image by a low-resolution map of gains from 0 to 2."""
    coarse = np.rint(gains * 128).clip(0, 255).astype(np.uint8)
    fine = cv2.cvtColor(cv2.resize(coarse, size_of(image)), cv2.COLOR_GRAY2RGB)
    return cv2.multiply(image, fine, scale=1 / 128)


class Light(PixelOp):
    family: ClassVar[str] = "Colour and light"
    default_probability: ClassVar[float] = 0.5


class Gamma(Light):
    """Apply a random gamma curve, which lightens or darkens the middle tones."""

    low: float = param(0.7, 0.2, 4, "The smallest exponent; below 1 lightens.")
    high: float = param(1.4, 0.2, 4, "The largest exponent; above 1 darkens.")

    def pixels(self, image: Pixels, rng: Rng) -> Pixels:
        gamma = math.exp(between(rng, math.log(self.low), math.log(self.high)))
        return cv2.LUT(image, np.rint(255 * (_LEVELS / 255) ** gamma).astype(np.uint8))


class CLAHE(Light):
    """Raise local contrast by adaptive histogram equalisation."""

    limit: float = param(3, 1, 10, "The largest clip limit.")
    tiles: int = param(8, 1, 16, "Regions along each side.")

    def pixels(self, image: Pixels, rng: Rng) -> Pixels:
        planes = cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb)
        equaliser = cv2.createCLAHE(between(rng, 1, self.limit), (self.tiles, self.tiles))
        planes[..., 0] = equaliser.apply(cv2.extractChannel(planes, 0))
        return cv2.cvtColor(planes, cv2.COLOR_YCrCb2RGB)


class Shadow(Light):
    """Cast a soft-edged shadow over one side."""

    darkness: float = param(0.5, 0, 1, "The largest share of the light that it takes.")
    softness: float = param(0.1, 0.02, 1, "The width of its edge, as a share of the picture.")

    def pixels(self, image: Pixels, rng: Rng) -> Pixels:
        depth = (_random_gradient(rng) - between(rng, -0.4, 0.5)) / (2 * self.softness)
        return apply_gain(image, 1 - self.darkness * between(rng, 0.5, 1) * (depth + 0.5).clip(0, 1))


class UnevenLight(Light):
    """Light one part more than the rest, as a lamp off to the side does."""

    amount: float = param(0.4, 0, 1, "The largest change, as a share of the brightness.")

    def pixels(self, image: Pixels, rng: Rng) -> Pixels:
        x, y, spread, strength = rng.uniform((-1, -1, 0.6, 0.5), (1, 1, 1.5, 1)).tolist()
        glow = np.exp(-((_GRID_X - x) ** 2 + (_GRID_Y - y) ** 2) / spread**2)
        glow -= glow.mean()
        return apply_gain(image, 1 + self.amount * strength * glow / np.abs(glow).max())


class AutoContrast(Light):
    """Stretch each channel to the full range from black to white."""

    def pixels(self, image: Pixels, rng: Rng) -> Pixels:
        planes = cv2.split(image)
        return cv2.merge([cv2.normalize(p, p, 0, 255, cv2.NORM_MINMAX) if np.ptp(p) else p for p in planes])


class Equalize(Light):
    """Equalise the histogram of each channel."""

    def pixels(self, image: Pixels, rng: Rng) -> Pixels:
        return cv2.merge([cv2.equalizeHist(plane) for plane in cv2.split(image)])


class Posterize(Light):
    """Reduce the number of bits in each channel."""

    bits: int = param(4, 1, 8, "Bits kept of each channel.")

    def pixels(self, image: Pixels, rng: Rng) -> Pixels:
        return image & np.uint8(256 - 2 ** (8 - self.bits))


class Solarize(Light):
    """Invert the brightest tones."""

    threshold: int = param(192, 0, 256, "Levels from this one up are inverted.")

    def pixels(self, image: Pixels, rng: Rng) -> Pixels:
        return cv2.LUT(image, np.where(np.arange(256) < self.threshold, _LEVELS, 255 - _LEVELS))


def _random_gradient(rng: Rng) -> NDArray[np.float32]:
    angle = between(rng, 0, math.tau)
    return _GRID_X * math.cos(angle) + _GRID_Y * math.sin(angle)
