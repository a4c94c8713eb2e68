"""What a camera does to a picture: uneven light, blur, too few pixels, noise and compression."""

import functools
import math
from random import Random

import cv2
import numpy as np

from lenscast.datasets.synthetic.paint import Pixels

_GRAIN = 32  # the standard deviation of the stored noise


def photographed(image: Pixels, random: Random, detail: float, contrast: float) -> Pixels:
    """Lines `detail` pixels wide, and `contrast` grey levels from their ground, remain visible."""
    height, width = image.shape[:2]
    if random.random() < 0.35:
        light = np.array([[random.randint(170, 255) for _ in range(3)] for _ in range(2)], np.uint8)
        image = cv2.multiply(image, cv2.cvtColor(cv2.resize(light, (width, height)), cv2.COLOR_GRAY2RGB), scale=1 / 235)
    harm, luck = random.random() ** 0.7 * detail, random.random()
    if luck < 0.4:
        image = blurred(image, 0.3 + 0.7 * harm)
    elif luck < 0.55:
        image = cv2.filter2D(image, -1, _streak(1 + 1.8 * harm, random.uniform(0, math.pi)))
    elif luck < 0.9 and harm > 1:
        small = max(round(width / harm), 2), max(round(height / harm), 2)
        image = cv2.resize(blurred(image, 0.4 * harm), small)
    if random.random() < 0.75:
        strength = min(contrast / 9, 14) * random.random() ** 1.5 / _GRAIN
        image = cv2.addWeighted(image, 1, _noise(random, *image.shape[:2]), strength, -128 * strength)
    if random.random() < 0.12:
        quality = random.randint(30 if image.shape[0] == height else 60, 90)
        packed = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
        image = np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))
    return image if image.shape[:2] == (height, width) else cv2.resize(image, (width, height))


def blurred(image: Pixels, sigma: float) -> Pixels:
    """Twice as fast as `cv2.GaussianBlur`, which reaches further and is exact to the bit."""
    kernel = cv2.getGaussianKernel(2 * math.ceil(2 * sigma) + 1, sigma, cv2.CV_32F)
    return cv2.sepFilter2D(image, -1, kernel, kernel)


def _streak(length: float, angle: float) -> np.ndarray:
    reach = math.ceil(length / 2)
    y, x = np.ogrid[-reach : reach + 1, -reach : reach + 1]
    along, across = x * math.cos(angle) + y * math.sin(angle), y * math.cos(angle) - x * math.sin(angle)
    weights = np.maximum(1 - np.abs(across), 0) * np.clip(length / 2 + 0.5 - np.abs(along), 0, 1)
    return weights / weights.sum()


def _noise(random: Random, height: int, width: int) -> Pixels:
    """A stretch of stored noise, since drawing it afresh would cost as much as all the rest of a line."""
    stored, count = _stored_noise(), 3 * height * width
    start = 3 * random.randrange(len(stored) // 6)
    stretch = stored[start : start + count]
    return (stretch if len(stretch) == count else np.resize(stretch, count)).reshape(height, width, 3)


@functools.cache
def _stored_noise() -> Pixels:
    rng = np.random.default_rng(0)
    noise = 0.85 * rng.standard_normal((2**18, 1), np.float32) + 0.5 * rng.standard_normal((2**18, 3), np.float32)
    return (128 + _GRAIN * noise).clip(0, 255).astype(np.uint8).ravel()
