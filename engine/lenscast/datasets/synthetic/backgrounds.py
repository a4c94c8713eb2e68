"""Backgrounds for rendered text: the user's photographs, or procedural textures."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from random import Random

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.core.errors import LenscastError
from lenscast.core.images import read_image, resize
from lenscast.datasets.synthetic.effects import Pixels, random_colour

_SIDE = 384


class Backgrounds:
    def __init__(self, photographs: Sequence[Path] = (), side: int = 640) -> None:
        """Photographs are downscaled to a shorter side of at most `side` pixels."""
        self._photographs, self._side = photographs, side
        self.unreadable: set[Path] = set()
        self._read = functools.lru_cache(max(2**27 // (4 * side * side), 1))(self._photograph)

    def surface(self, rng: Random, width: int, height: int) -> Pixels:
        """Return a background for one line. It may be busy, since drawing the text flattens it as needed."""
        if rng.random() < 0.85 and (photograph := self._choose(rng)) is not None:
            return _random_crop(photograph, rng, width, height, rng.uniform(0.5, 1.5))
        return _random_texture(rng, width, height, rng.choice((4, 10, 25, 50, 90)), rng.uniform(0.3, 1.5))

    def scene(self, rng: Random, width: int, height: int) -> Pixels:
        if (photograph := self._choose(rng)) is None:
            return _cluttered_scene(rng, width, height)
        fitting = min(photograph.shape[1] / width, photograph.shape[0] / height)
        return _random_crop(photograph, rng, width, height, fitting * rng.uniform(0.6, 1))

    def _choose(self, rng: Random) -> Pixels | None:
        return self._read(rng.choice(self._photographs)) if self._photographs else None

    def _photograph(self, path: Path) -> Pixels | None:
        try:
            image = read_image(path, min_side=self._side)
        except LenscastError:
            self.unreadable.add(path)
            return None
        scale = min(self._side / min(image.shape[:2]), 1)
        return resize(image, round(image.shape[1] * scale), round(image.shape[0] * scale))


def _random_crop(image: Pixels, rng: Random, width: int, height: int, step: float) -> Pixels:
    """Take a random crop and resize it, with `step` source pixels to each new one, or fewer if the image is too
    small.
    """
    high, wide = min(math.ceil(step * height), image.shape[0]), min(math.ceil(step * width), image.shape[1])
    top, left = rng.randint(0, image.shape[0] - high), rng.randint(0, image.shape[1] - wide)
    return cv2.resize(image[top : top + high, left : left + wide], (width, height))


def _random_texture(rng: Random, width: int, height: int, contrast: float, step: float) -> Pixels:
    """Colour a procedural texture. Each of its three channels shades one base colour differently."""
    texture = _random_crop(rng.choice(_textures()), rng, width, height, step)
    tint, shades = rng.choice((0.05, 0.2, 0.6)), [rng.uniform(-1, 1) for _ in range(3)]
    rows = [[(shade + rng.uniform(-tint, tint)) * contrast / 100 for shade in shades] for _ in range(3)]
    colour = random_colour(rng.uniform(10, 250), rng)
    matrix = [[*row, level - 128 * sum(row)] for row, level in zip(rows, colour, strict=True)]
    return cv2.transform(texture, np.array(matrix))


def _cluttered_scene(rng: Random, width: int, height: int) -> Pixels:
    """Draw panels, rings, bars and rows of studs, so that a detector learns that not every edge is text."""
    image = _random_texture(rng, width, height, rng.uniform(20, 120), rng.uniform(0.3, 1))
    for _ in range(rng.randint(2, 7)):
        x, y = rng.randrange(width), rng.randrange(height)
        panel = image[y : y + rng.randint(20, 20 + height // 2), x : x + rng.randint(20, 20 + width // 2)]
        panel[:] = _random_texture(rng, panel.shape[1], panel.shape[0], rng.uniform(5, 140), rng.uniform(0.4, 1.5))
    for _ in range(rng.randint(2, 14)):
        x, y, size = rng.randrange(width), rng.randrange(height), rng.randint(3, 40)
        colour, weight, shape = random_colour(rng.uniform(0, 255), rng), rng.choice((-1, 1, 2, 4)), rng.random()
        dx, dy = rng.randint(-width, width) // 2, rng.randint(-height, height) // 2
        for index in range(rng.choice((1, 1, 3, 8))):
            left = x + index * (2 * size + 4)
            if shape < 0.3:
                cv2.circle(image, (left, y), size, colour, weight, cv2.LINE_AA)
            elif shape < 0.6:
                cv2.rectangle(image, (left, y), (left + size, y + size + abs(dy) // 8), colour, weight)
            else:
                cv2.line(image, (left, y), (left + dx, y + dy), colour, abs(weight), cv2.LINE_AA)
    return image


@functools.cache
def _textures() -> list[Pixels]:
    """Generate fixed textures of clouds, grain, brushed metal and patches, one in each channel."""
    rng = np.random.default_rng(0)

    def noise(across: int, down: int) -> NDArray[np.float32]:
        coarse = rng.standard_normal((down, across), np.float32)
        return np.asarray(cv2.resize(coarse, (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC), np.float32)

    def clouds(roughness: float) -> NDArray[np.float32]:
        return np.sum([noise(cells, cells) * roughness**octave for octave, cells in enumerate((4, 9, 20, 48, 128))], 0)

    def patches() -> NDArray[np.float32]:
        plane = noise(3, 3)
        for size in np.sort(6 / rng.uniform(0.04, 1, 160))[::-1]:
            corners = rng.uniform(0, _SIDE, 2) + rng.normal(0, size, (4, 2))
            cv2.fillConvexPoly(plane, cv2.convexHull(corners.astype(np.int32)), rng.normal())
        return np.asarray(cv2.GaussianBlur(plane, (0, 0), 0.8), np.float32)

    sets = [
        (clouds(0.3), clouds(0.5), noise(3, 3)),
        (clouds(0.6), clouds(1.0), noise(200, 200)),
        (noise(5, 200), noise(12, 90), clouds(0.4)),
        (patches(), patches(), clouds(0.7)),
        (np.tanh(6 * noise(2, 14)), np.tanh(6 * noise(9, 2)), clouds(0.6)),
        (patches(), np.tanh(4 * clouds(0.6)), noise(4, 4)),
    ]
    textures = [np.dstack([(plane - plane.mean()) / plane.std() for plane in planes]) for planes in sets]
    level = [(128 + 45 * texture).clip(0, 255).astype(np.uint8) for texture in textures]
    turns = [cv2.getRotationMatrix2D((_SIDE / 2, _SIDE / 2), degrees, 1) for degrees in rng.uniform(20, 160, len(sets))]
    turned = [
        cv2.warpAffine(texture, turn, (_SIDE, _SIDE), borderMode=cv2.BORDER_REFLECT)
        for texture, turn in zip(level, turns, strict=True)
    ]
    return level + turned
