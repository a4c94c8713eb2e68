"""Makes typeset text look photographed: colours, compositing, perspective, and a camera's blur and noise."""

import functools
import math
from random import Random
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.datasets.synthetic.typefaces import InkMask

Pixels = NDArray[Any]
"""An H, W, 3 array of RGB bytes. OpenCV's annotations lose the dtype."""

Colour = tuple[float, ...]

_MIN_CONTRAST = 55  # between the text and its background's mean, in grey levels
_MAX_BACKGROUND_STD = 0.26  # the background's standard deviation, as a fraction of that contrast
_NOISE_STD = 32  # the standard deviation of the stored noise
Quad = NDArray[np.float32]
"""4, 2: x and y of the corners, clockwise from the text's top left."""


def luminance(colour: Colour) -> float:
    return 0.299 * colour[0] + 0.587 * colour[1] + 0.114 * colour[2]


def random_colour(grey: float, rng: Random) -> Colour:
    """Return a random colour of this brightness, often of low saturation."""
    hue = rng.random(), rng.random(), rng.random()
    offsets = [part - luminance(hue) for part in hue]
    room = min((255 - grey if offset > 0 else grey) / max(abs(offset), 1e-6) for offset in offsets)
    strength = min(room, 400) * rng.random() ** 2
    return grey + strength * offsets[0], grey + strength * offsets[1], grey + strength * offsets[2]


def draw_text(
    background: Pixels, ink: InkMask, size: float, thin: bool, rng: Random, around: InkMask | None = None
) -> tuple[Pixels, float]:
    """Draw text on a background, and return the image and the contrast. Capitals are `size` pixels high.

    A background that is too busy to read against is flattened, everywhere or within the mask `around`.
    """
    means, spreads = cv2.meanStdDev(background, mask=around)
    mean = tuple(means.ravel().tolist())
    grey, busyness = luminance(mean), luminance(tuple(spreads.ravel().tolist())) * (1.8 if thin else 1)
    dark = grey > 255 - _MIN_CONTRAST - 20 or (grey > _MIN_CONTRAST + 20 and rng.random() < grey / 255)
    room = grey if dark else 255 - grey
    contrast = rng.uniform(min(max(_MIN_CONTRAST, busyness / _MAX_BACKGROUND_STD), room), room)
    if (kept := _MAX_BACKGROUND_STD * contrast / max(busyness, 1)) < 1:
        background = blend_colour(background, np.full_like(ink, 255) if around is None else around, mean, 1 - kept)
    sign, roll = -1 if dark else 1, rng.random()
    # An outline or a shadow leans away from the ink, so that it never fills the gaps in and between letters.
    edge = random_colour(rng.uniform(grey + sign * contrast / 4, 255 if dark else 0), rng)
    reach = max(round(size * rng.uniform(0.03, 0.09)), 1)
    if roll < 0.1:
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1, 2 * reach + 1))
        background = blend_colour(background, cv2.dilate(ink, disc), edge)
    elif roll < 0.24:
        shift = np.array([(1.0, 0, rng.uniform(-1.5, 1.5) * reach), (0, 1, rng.uniform(-0.7, 1.5) * reach)])
        soft = 2 * rng.randint(0, reach) + 1
        shadow = cv2.blur(cv2.warpAffine(ink, shift, ink.shape[::-1]), (soft, soft))
        background = blend_colour(background, shadow, edge, 0.85)
    return blend_colour(background, ink, random_colour(grey + sign * contrast, rng)), contrast


def blend_colour(background: Pixels, mask: InkMask, colour: Colour, opacity: float = 1) -> Pixels:
    weight = cv2.cvtColor(mask if opacity == 1 else cv2.convertScaleAbs(mask, alpha=opacity), cv2.COLOR_GRAY2RGB)
    fill = cv2.rectangle(
        np.empty_like(background), (0, 0), background.shape[1::-1], colour, -1
    )  # numpy fills far more slowly
    under = cv2.multiply(background, cv2.bitwise_not(weight), scale=1 / 255)
    return cv2.add(under, cv2.multiply(fill, weight, scale=1 / 255))


def degrade(image: Pixels, rng: Random, detail: float, contrast: float) -> Pixels:
    """Add uneven light, blur, noise and JPEG artefacts.

    Strokes `detail` pixels wide, at `contrast` grey levels, stay visible.
    """
    height, width = image.shape[:2]
    if rng.random() < 0.35:
        light = np.array([[rng.randint(170, 255) for _ in range(3)] for _ in range(2)], np.uint8)
        image = cv2.multiply(image, cv2.cvtColor(cv2.resize(light, (width, height)), cv2.COLOR_GRAY2RGB), scale=1 / 235)
    severity, roll = rng.random() ** 0.7 * detail, rng.random()
    if roll < 0.4:
        image = gaussian_blur(image, 0.3 + 0.7 * severity)
    elif roll < 0.55:
        image = cv2.filter2D(image, -1, _motion_kernel(1 + 1.8 * severity, rng.uniform(0, math.pi)))
    elif roll < 0.9 and severity > 1:
        small = max(round(width / severity), 2), max(round(height / severity), 2)
        image = cv2.resize(gaussian_blur(image, 0.4 * severity), small)
    if rng.random() < 0.75:
        strength = min(contrast / 9, 14) * rng.random() ** 1.5 / _NOISE_STD
        image = cv2.addWeighted(image, 1, _noise(rng, *image.shape[:2]), strength, -128 * strength)
    if rng.random() < 0.12:
        quality = rng.randint(30 if image.shape[0] == height else 60, 90)
        packed = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
        image = np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))
    return image if image.shape[:2] == (height, width) else cv2.resize(image, (width, height))


def gaussian_blur(image: Pixels, sigma: float) -> Pixels:
    """Blur with a short kernel, which is twice as fast as the bit-exact `cv2.GaussianBlur`."""
    kernel = cv2.getGaussianKernel(2 * math.ceil(2 * sigma) + 1, sigma, cv2.CV_32F)
    return cv2.sepFilter2D(image, -1, kernel, kernel)


def _motion_kernel(length: float, angle: float) -> np.ndarray:
    reach = math.ceil(length / 2)
    y, x = np.ogrid[-reach : reach + 1, -reach : reach + 1]
    along, across = x * math.cos(angle) + y * math.sin(angle), y * math.cos(angle) - x * math.sin(angle)
    weights = np.maximum(1 - np.abs(across), 0) * np.clip(length / 2 + 0.5 - np.abs(along), 0, 1)
    return weights / weights.sum()


def _noise(rng: Random, height: int, width: int) -> Pixels:
    """Return a slice of precomputed noise, since fresh noise would double the time to render a line."""
    stored, count = _stored_noise(), 3 * height * width
    start = 3 * rng.randrange(len(stored) // 6)
    stretch = stored[start : start + count]
    return (stretch if len(stretch) == count else np.resize(stretch, count)).reshape(height, width, 3)


@functools.cache
def _stored_noise() -> Pixels:
    rng = np.random.default_rng(0)
    noise = 0.85 * rng.standard_normal((2**18, 1), np.float32) + 0.5 * rng.standard_normal((2**18, 3), np.float32)
    return (128 + _NOISE_STD * noise).clip(0, 255).astype(np.uint8).ravel()


def corners(left: float, top: float, right: float, bottom: float) -> Quad:
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)], np.float32)


def random_quad(width: float, height: float, angle: float, depth: float, rng: Random) -> Quad:
    """Return a rectangle around (0, 0), rotated by `angle` radians, with one end up to `depth` larger and the other
    smaller.
    """
    near, lean = rng.uniform(-depth, depth) * min(width / height / 3, 1), rng.uniform(-depth, depth) * height / 2
    x, left, right = width / 2, height / 2 * (1 + near), height / 2 * (1 - near)
    lean *= min(width / height, 1)
    flat = np.array([(lean - x, -left), (lean + x, -right), (x - lean, right), (-x - lean, left)])
    cos, sin = math.cos(angle), math.sin(angle)
    return (flat @ np.array([(cos, sin), (-sin, cos)])).astype(np.float32)


def warp_to_quad(mask: InkMask, box: tuple[int, int, int, int], quad: Quad, width: int, height: int) -> InkMask:
    """Warp a mask into an image of this size, so that its `box` lies exactly on `quad`."""
    source = corners(*box)
    shrink = math.dist(quad[0] + quad[1], quad[2] + quad[3]) / 2 / (box[3] - box[1])
    if shrink < 0.7:  # warping skips pixels, and with them thin strokes
        mask = gaussian_blur(mask, 0.36 / shrink)
    matrix = cv2.getPerspectiveTransform(source - 0.5, quad - 0.5)  # OpenCV counts from the centres of pixels
    return cv2.warpPerspective(mask, matrix, (width, height))
