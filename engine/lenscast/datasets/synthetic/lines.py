"""One line of text, as if cut out of a photograph."""

import math
from random import Random

import cv2
import numpy as np

from lenscast.datasets.synthetic.backgrounds import Backgrounds
from lenscast.datasets.synthetic.camera import photographed
from lenscast.datasets.synthetic.lettering import CAPITAL, Lettering
from lenscast.datasets.synthetic.paint import Pixels, written
from lenscast.datasets.synthetic.pose import posed, projected
from lenscast.datasets.synthetic.typefaces import EM


def line_picture(letters: Lettering, height: int, backgrounds: Backgrounds, random: Random) -> Pixels:
    left, top, right, bottom = letters.box
    wide, high = right - left, bottom - top
    # An upright box around turned text holds much else; the text keeps about half of the height at the least.
    climb = random.uniform(-1, 1) * (0.8 if random.random() < 0.25 else 0.15) * high
    turn = math.asin(min(max(climb / wide, -0.25), 0.25))
    quad = posed(wide, high, turn, 0.2 if random.random() < 0.4 else 0.03, random)
    loose = 0.4 if random.random() < 0.3 and abs(climb) < 0.4 * high else 0.16
    above, below = (CAPITAL * random.uniform(-0.02, loose) for _ in range(2))
    before, after = (CAPITAL * random.uniform(0, 2 * loose) for _ in range(2))
    quad -= quad.min(0) - (before, above)
    across, down = quad.max(0) + np.array((after, below))
    scale = height / down
    width = max(round(across * scale), height // 2)
    quad = quad * np.float32(scale) + np.array(((width - across * scale) / 2, 0), np.float32)
    if random.random() < 0.25:
        letters = _with_neighbours(letters, before, after, random)
    ink = projected(letters.mask, letters.box, quad, width, height)
    if random.random() < 0.12:
        ink = cv2.multiply(ink, _wear(random, width, height), scale=1 / 255)
    image, contrast = written(backgrounds.surface(random, width, height), ink, CAPITAL * scale, letters.frail, random)
    return photographed(image, random, min(letters.stroke, 3.4) * scale, contrast)


def _with_neighbours(letters: Lettering, before: float, after: float, random: Random) -> Lettering:
    """Slices of other lines above and below, of other words beside it, or the edge of its label."""
    left, top, right, bottom = letters.box
    ink = letters.mask[top:bottom, left:right]
    high, wide = ink.shape
    mask = np.zeros((high + 2 * EM, wide + 2 * EM), np.uint8)
    mask[EM:-EM, EM:-EM] = ink
    for side in (mask, mask[::-1, ::-1]):
        gap, luck = random.randint(4, 10), random.random()
        if luck < 0.5:
            rows = min(high * 2 // 5, EM - gap)
            side[EM - gap - rows : EM - gap, EM:-EM] = np.roll(ink[-rows:], random.randrange(wide), 1)
        elif luck < 0.75:
            side[EM - gap - random.randint(1, 5) : EM - gap] = random.randint(100, 255)
    for side, margin in ((mask, before), (mask[:, ::-1], after)):
        # Only a sliver, which the picture's edge cuts, so that it cannot pass for a character.
        if (gap := math.ceil(margin) - random.randint(1, 2)) > EM // 4 and wide > EM and random.random() < 0.6:
            side[EM:-EM, EM - gap - 8 : EM - gap] = ink[:, -8:]
    return letters._replace(mask=mask, box=(EM, EM, EM + wide, EM + high))


def _wear(random: Random, width: int, height: int) -> Pixels:
    """How much ink is left at each place."""
    rows = random.choice((3, 8, 20))
    columns = max(rows * width // height, 2)
    patches = np.frombuffer(random.randbytes(rows * columns), np.uint8).reshape(rows, columns)
    return cv2.resize(np.maximum(patches, 100) // 2 + 128, (width, height))
