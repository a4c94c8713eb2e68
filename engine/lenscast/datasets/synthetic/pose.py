"""How a line lies in a picture: turned, and seen from one side."""

import math
from random import Random

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.datasets.synthetic.camera import blurred
from lenscast.datasets.synthetic.typefaces import Mask

Quad = NDArray[np.float32]
"""4, 2: x and y of the corners, clockwise from the text's top left."""


def corners(left: float, top: float, right: float, bottom: float) -> Quad:
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)], np.float32)


def posed(width: float, height: float, turn: float, depth: float, random: Random) -> Quad:
    """A rectangle around (0, 0), turned by `turn` radians, with one end up to `depth` larger and the other smaller."""
    near, lean = random.uniform(-depth, depth) * min(width / height / 3, 1), random.uniform(-depth, depth) * height / 2
    x, left, right = width / 2, height / 2 * (1 + near), height / 2 * (1 - near)
    lean *= min(width / height, 1)
    flat = np.array([(lean - x, -left), (lean + x, -right), (x - lean, right), (-x - lean, left)])
    cos, sin = math.cos(turn), math.sin(turn)
    return (flat @ np.array([(cos, sin), (-sin, cos)])).astype(np.float32)


def projected(mask: Mask, box: tuple[int, int, int, int], quad: Quad, width: int, height: int) -> Mask:
    """A picture of this size in which the mask's `box` lies exactly on `quad`."""
    source = corners(*box)
    shrink = math.dist(quad[0] + quad[1], quad[2] + quad[3]) / 2 / (box[3] - box[1])
    if shrink < 0.7:  # warping skips pixels, and with them thin strokes
        mask = blurred(mask, 0.36 / shrink)
    matrix = cv2.getPerspectiveTransform(source - 0.5, quad - 0.5)  # OpenCV counts from the centres of pixels
    return cv2.warpPerspective(mask, matrix, (width, height))
