"""Ops that imitate blur, sensor noise, compression and occlusion."""

import math
from statistics import NormalDist
from typing import Any, ClassVar, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.aug.fusion.lazy_sample import FILL_LEVELS
from lenscast.aug.fusion.warp import Pixels, size_of
from lenscast.aug.op import PixelOp, Rng, between, param

_QUANTILES = np.array([NormalDist().inv_cdf((level + 0.5) / 256) for level in range(256)], np.float32)
_SMOOTH = np.array(((1, 1, 1), (1, 5, 1), (1, 1, 1)), np.float32) / 13


def random_bytes(shape: tuple[int, ...], rng: Rng) -> Pixels:
    count = math.prod(shape)
    return rng.bit_generator.random_raw(count // 8 + 1).view(np.uint8)[:count].reshape(shape)


def gaussian_noise(shape: tuple[int, ...], sigma: float, rng: Rng) -> NDArray[Any]:
    """Look the noise up from random bytes. That is several times faster than drawing floats, and enough for 8 bits."""
    return cv2.LUT(random_bytes(shape, rng), _QUANTILES * np.float32(sigma))


def add_noise(image: Pixels, noise: NDArray[Any]) -> Pixels:
    return cv2.add(image, noise if noise.ndim == 3 else cv2.merge([noise] * 3), dtype=cv2.CV_8U)


class Degradation(PixelOp):
    family: ClassVar[str] = "Degradation"
    default_probability: ClassVar[float] = 0.5


class Gaussian(Degradation):
    """Apply a Gaussian blur."""

    sigma: float = param(1.5, 0, 8, "The widest blur, in pixels.")

    def pixels(self, image: Pixels, rng: Rng) -> Pixels:
        sigma = self.sigma * between(rng, 0.3, 1)
        return cv2.GaussianBlur(image, (0, 0), sigma) if sigma > 0.1 else image


class Motion(Degradation):
    """Apply motion blur, as a moving part or camera causes."""

    length: int = param(9, 1, 41, "The longest blur, in pixels.")
    angle: float = param(0, -180, 180, "Its direction, in degrees clockwise from the horizontal.")
    spread: float = param(90, 0, 90, "How far the direction varies, either way; 90 is any direction.")

    def pixels(self, image: Pixels, rng: Rng) -> Pixels:
        radius = (self.length - 1) / 2 * between(rng, 0.4, 1)
        angle = math.radians(self.angle + self.spread * between(rng, -1, 1))
        x, y = _kernel_grid(radius)
        along, across = x * math.cos(angle) + y * math.sin(angle), y * math.cos(angle) - x * math.sin(angle)
        return _convolve(image, (1 - np.abs(across)).clip(0) * (radius + 1 - np.abs(along)).clip(0, 1))


class Defocus(Degradation):
    """Blur as a lens that is out of focus does."""

    radius: float = param(3, 0, 12, "The largest radius, in pixels.")

    def pixels(self, image: Pixels, rng: Rng) -> Pixels:
        radius = self.radius * between(rng, 0.4, 1)
        return _convolve(image, (radius + 1 - np.hypot(*_kernel_grid(radius))).clip(0, 1))


class Sharpen(Degradation):
    """Sharpen edges, as many cameras do."""

    amount: float = param(1, -1, 4, "How much detail is added; below 0 it is taken away.")

    def pixels(self, image: Pixels, rng: Rng) -> Pixels:
        kernel = -self.amount * _SMOOTH
        kernel[1, 1] += 1 + self.amount
        return cv2.filter2D(image, -1, kernel)


class Noise(Degradation):
    """Add Gaussian sensor noise."""

    sigma: float = param(12, 0, 80, "The strongest noise, in levels.")
    colour: bool = param(True, doc="Each channel gets its own noise; off for a grey camera.")

    def pixels(self, image: Pixels, rng: Rng) -> Pixels:
        sigma = self.sigma * between(rng, 0.3, 1)
        return add_noise(image, gaussian_noise(image.shape if self.colour else image.shape[:2], sigma, rng))


class Speckle(Degradation):
    """Add soft blotches, like dust or rough paper."""

    severity: float = param(80, 0, 255, "The strongest noise, in levels, before it is smoothed.")
    size: float = param(1, 0.5, 5, "The blotches' radius, in pixels.")

    def pixels(self, image: Pixels, rng: Rng) -> Pixels:
        noise = gaussian_noise(image.shape[:2], self.severity * self.size * between(rng, 0.2, 1), rng)
        return add_noise(image, cv2.GaussianBlur(noise, (0, 0), self.size))


class JPEG(Degradation):
    """Add JPEG compression artefacts."""

    min_quality: int = param(30, 1, 100, "The lowest quality.")
    max_quality: int = param(90, 1, 100, "The highest quality.")

    def pixels(self, image: Pixels, rng: Rng) -> Pixels:
        quality = round(between(rng, self.min_quality, self.max_quality))
        _, data = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), (cv2.IMWRITE_JPEG_QUALITY, quality))
        return cv2.cvtColor(np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR)), cv2.COLOR_BGR2RGB)


class LowResolution(Degradation):
    """Downscale and upscale again, to imitate a distant object."""

    factor: float = param(3, 1, 10, "The largest downscaling factor.")

    def pixels(self, image: Pixels, rng: Rng) -> Pixels:
        return _downscale_upscale(image, 1 + (self.factor - 1) * between(rng, 0.3, 1), cv2.INTER_LINEAR)


class Pixelate(Degradation):
    """Show the picture as coarse squares."""

    size: int = param(4, 1, 32, "The squares' side, in pixels.")

    def pixels(self, image: Pixels, rng: Rng) -> Pixels:
        return _downscale_upscale(image, self.size, cv2.INTER_NEAREST_EXACT)


class Erase(Degradation):
    """Erase random rectangles to imitate occlusion. Labels are unchanged."""

    area: float = param(0.15, 0.01, 0.6, "The largest share of the picture that they cover together.")
    count: int = param(1, 1, 16, "The number of rectangles.")
    fill: Literal["noise", "black", "grey", "white"] = param("noise", doc="What covers them.")

    def pixels(self, image: Pixels, rng: Rng) -> Pixels:
        image = image.copy()
        for _ in range(self.count):
            hole = image[random_rectangle(size_of(image), self.area * between(rng, 0.2, 1) / self.count, 3, rng)]
            hole[:] = random_bytes(hole.shape, rng) if self.fill == "noise" else FILL_LEVELS[self.fill] or 0
        return image


def random_rectangle(size: tuple[int, int], area: float, stretch: float, rng: Rng) -> tuple[slice, slice]:
    """Return the rows and columns of a random rectangle that covers the fraction `area` of an image."""
    ratio = stretch ** between(rng, -1, 1)
    width = min(size[0], max(1, round(size[0] * math.sqrt(area * ratio))))
    height = min(size[1], max(1, round(size[1] * math.sqrt(area / ratio))))
    x, y = int(rng.random() * (size[0] - width + 1)), int(rng.random() * (size[1] - height + 1))
    return slice(y, y + height), slice(x, x + width)


def _kernel_grid(radius: float) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    steps = np.arange(-math.ceil(radius), math.ceil(radius) + 1, dtype=np.float32)
    return steps[None], steps[:, None]


def _convolve(image: Pixels, kernel: NDArray[np.floating]) -> Pixels:
    return cv2.filter2D(image, -1, kernel / kernel.sum())


def _downscale_upscale(image: Pixels, factor: float, interpolation: int) -> Pixels:
    width, height = size_of(image)
    small = max(1, round(width / factor)), max(1, round(height / factor))
    return cv2.resize(
        cv2.resize(image, small, interpolation=cv2.INTER_AREA), (width, height), interpolation=interpolation
    )
