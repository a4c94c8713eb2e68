"""What text is written on: the user's photographs, or surfaces made up here."""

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
from lenscast.datasets.synthetic.paint import Pixels, colour_of

_SIDE = 384


class Backgrounds:
    def __init__(self, photographs: Sequence[Path] = (), side: int = 640) -> None:
        """Photographs are kept no larger than it takes to give their shorter side `side` pixels."""
        self._photographs, self._side = photographs, side
        self.unreadable: set[Path] = set()
        self._read = functools.lru_cache(max(2**27 // (4 * side * side), 1))(self._photograph)

    def surface(self, random: Random, width: int, height: int) -> Pixels:
        """For one line: it may have much detail, which painting then calms as far as the text needs."""
        if random.random() < 0.85 and (photograph := self._choose(random)) is not None:
            return _view(photograph, random, width, height, random.uniform(0.5, 1.5))
        return _made_up(random, width, height, random.choice((4, 10, 25, 50, 90)), random.uniform(0.3, 1.5))

    def scene(self, random: Random, width: int, height: int) -> Pixels:
        if (photograph := self._choose(random)) is None:
            return _cluttered(random, width, height)
        fitting = min(photograph.shape[1] / width, photograph.shape[0] / height)
        return _view(photograph, random, width, height, fitting * random.uniform(0.6, 1))

    def _choose(self, random: Random) -> Pixels | None:
        return self._read(random.choice(self._photographs)) if self._photographs else None

    def _photograph(self, path: Path) -> Pixels | None:
        try:
            image = read_image(path, min_side=self._side)
        except LenscastError:
            self.unreadable.add(path)
            return None
        scale = min(self._side / min(image.shape[:2]), 1)
        return resize(image, round(image.shape[1] * scale), round(image.shape[0] * scale))


def _view(image: Pixels, random: Random, width: int, height: int, step: float) -> Pixels:
    """Some part of it, with `step` of its pixels to each new one, or fewer where it is too small for that."""
    high, wide = min(math.ceil(step * height), image.shape[0]), min(math.ceil(step * width), image.shape[1])
    top, left = random.randint(0, image.shape[0] - high), random.randint(0, image.shape[1] - wide)
    return cv2.resize(image[top : top + high, left : left + wide], (width, height))


def _made_up(random: Random, width: int, height: int, contrast: float, step: float) -> Pixels:
    """A texture's three channels, each shading one colour in its own way."""
    texture = _view(random.choice(_textures()), random, width, height, step)
    tint, shades = random.choice((0.05, 0.2, 0.6)), [random.uniform(-1, 1) for _ in range(3)]
    rows = [[(shade + random.uniform(-tint, tint)) * contrast / 100 for shade in shades] for _ in range(3)]
    colour = colour_of(random.uniform(10, 250), random)
    matrix = [[*row, level - 128 * sum(row)] for row, level in zip(rows, colour, strict=True)]
    return cv2.transform(texture, np.array(matrix))


def _cluttered(random: Random, width: int, height: int) -> Pixels:
    """Panels, rings, bars and rows of studs, so that a detector learns that not every edge is text."""
    image = _made_up(random, width, height, random.uniform(20, 120), random.uniform(0.3, 1))
    for _ in range(random.randint(2, 7)):
        x, y = random.randrange(width), random.randrange(height)
        panel = image[y : y + random.randint(20, 20 + height // 2), x : x + random.randint(20, 20 + width // 2)]
        panel[:] = _made_up(random, panel.shape[1], panel.shape[0], random.uniform(5, 140), random.uniform(0.4, 1.5))
    for _ in range(random.randint(2, 14)):
        x, y, size = random.randrange(width), random.randrange(height), random.randint(3, 40)
        colour, weight, shape = colour_of(random.uniform(0, 255), random), random.choice((-1, 1, 2, 4)), random.random()
        dx, dy = random.randint(-width, width) // 2, random.randint(-height, height) // 2
        for place in range(random.choice((1, 1, 3, 8))):
            left = x + place * (2 * size + 4)
            if shape < 0.3:
                cv2.circle(image, (left, y), size, colour, weight, cv2.LINE_AA)
            elif shape < 0.6:
                cv2.rectangle(image, (left, y), (left + size, y + size + abs(dy) // 8), colour, weight)
            else:
                cv2.line(image, (left, y), (left + dx, y + dy), colour, abs(weight), cv2.LINE_AA)
    return image


@functools.cache
def _textures() -> list[Pixels]:
    """Clouds, grain, brushed metal and overlapping patches, three to a picture; the same on every computer."""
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
