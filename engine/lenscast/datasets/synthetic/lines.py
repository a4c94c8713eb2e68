"""Renders one line of text as if it were cropped from a photograph."""

import math
from random import Random

import cv2
import numpy as np

from lenscast.datasets.synthetic.backgrounds import Backgrounds
from lenscast.datasets.synthetic.effects import Pixels, degrade, draw_text, random_quad, warp_to_quad
from lenscast.datasets.synthetic.typefaces import EM
from lenscast.datasets.synthetic.typesetting import CAP_HEIGHT, TypesetLine


def render_line(line: TypesetLine, height: int, backgrounds: Backgrounds, rng: Random) -> Pixels:
    left, top, right, bottom = line.box
    text_width, text_height = right - left, bottom - top
    # An upright box around turned text holds much else; the text keeps about half of the height at the least.
    climb = rng.uniform(-1, 1) * (0.8 if rng.random() < 0.25 else 0.15) * text_height
    angle = math.asin(min(max(climb / text_width, -0.25), 0.25))
    quad = random_quad(text_width, text_height, angle, 0.2 if rng.random() < 0.4 else 0.03, rng)
    loose = 0.4 if rng.random() < 0.3 and abs(climb) < 0.4 * text_height else 0.16
    above, below = (CAP_HEIGHT * rng.uniform(-0.02, loose) for _ in range(2))
    before, after = (CAP_HEIGHT * rng.uniform(0, 2 * loose) for _ in range(2))
    quad -= quad.min(0) - (before, above)
    across, down = quad.max(0) + np.array((after, below))
    scale = height / down
    width = max(round(across * scale), height // 2)
    quad = quad * np.float32(scale) + np.array(((width - across * scale) / 2, 0), np.float32)
    if rng.random() < 0.25:
        line = _with_neighbours(line, before, after, rng)
    ink = warp_to_quad(line.mask, line.box, quad, width, height)
    if rng.random() < 0.12:
        ink = cv2.multiply(ink, _wear(rng, width, height), scale=1 / 255)
    image, contrast = draw_text(backgrounds.surface(rng, width, height), ink, CAP_HEIGHT * scale, line.thin, rng)
    return degrade(image, rng, min(line.stroke, 3.4) * scale, contrast)


def _with_neighbours(line: TypesetLine, before: float, after: float, rng: Random) -> TypesetLine:
    """Add fragments of neighbouring lines and words, or the edge of a label."""
    left, top, right, bottom = line.box
    ink = line.mask[top:bottom, left:right]
    text_height, text_width = ink.shape
    mask = np.zeros((text_height + 2 * EM, text_width + 2 * EM), np.uint8)
    mask[EM:-EM, EM:-EM] = ink
    for side in (mask, mask[::-1, ::-1]):
        gap, roll = rng.randint(4, 10), rng.random()
        if roll < 0.5:
            rows = min(text_height * 2 // 5, EM - gap)
            side[EM - gap - rows : EM - gap, EM:-EM] = np.roll(ink[-rows:], rng.randrange(text_width), 1)
        elif roll < 0.75:
            side[EM - gap - rng.randint(1, 5) : EM - gap] = rng.randint(100, 255)
    for side, margin in ((mask, before), (mask[:, ::-1], after)):
        # Only a sliver, which the picture's edge cuts, so that it cannot pass for a character.
        if (gap := math.ceil(margin) - rng.randint(1, 2)) > EM // 4 and text_width > EM and rng.random() < 0.6:
            side[EM:-EM, EM - gap - 8 : EM - gap] = ink[:, -8:]
    return line._replace(mask=mask, box=(EM, EM, EM + text_width, EM + text_height))


def _wear(rng: Random, width: int, height: int) -> Pixels:
    """Return a random map of how much ink remains at each pixel."""
    rows = rng.choice((3, 8, 20))
    columns = max(rows * width // height, 2)
    patches = np.frombuffer(rng.randbytes(rows * columns), np.uint8).reshape(rows, columns)
    return cv2.resize(np.maximum(patches, 100) // 2 + 128, (width, height))
