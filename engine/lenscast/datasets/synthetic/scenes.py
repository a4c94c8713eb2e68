"""Several lines of text on a background, each with its exact corners."""

import math
from collections.abc import Callable
from random import Random

import cv2
import numpy as np

from lenscast.datasets.synthetic.camera import photographed
from lenscast.datasets.synthetic.lettering import CAPITAL, Lettering
from lenscast.datasets.synthetic.paint import Pixels, colour_of, covered, written
from lenscast.datasets.synthetic.pose import Quad, corners, posed, projected
from lenscast.labels.sample import Sample

_HEIGHTS = 14, 60  # of a line, in pixels of a picture of 640x480; they grow with a larger one
_MOST_TURN = math.radians(25)
_MARGIN = 0.3  # free around each line, as a share of its height
_TRIES = 12


def scene_picture(ground: Pixels, write: Callable[[], tuple[str, Lettering]], random: Random) -> Sample:
    """Paints on `ground`. A line that finds no room is left out."""
    height, width = ground.shape[:2]
    zoom, tilt = max(min(width / 640, height / 480), 1), random.triangular(-1, 1)
    texts, quads, detail, contrast = [], [], 2.5 * zoom, 255.0
    taken: list[Quad] = []
    for _ in range(random.randint(3, 9)):
        text, letters = write()
        # Most lines of a picture lean alike.
        turn = _MOST_TURN * (random.uniform(-1, 1) if random.random() < 0.4 else 0.9 * tilt + random.uniform(-0.1, 0.1))
        if (place := _place(letters, turn, zoom, (width, height), taken, random)) is None:
            continue
        quad, room, scale = place
        contrast = min(contrast, _paint(ground, letters, quad, room, scale, random))
        detail = min(detail, min(letters.stroke, 3.4) * scale)
        texts.append(text)
        quads.append(quad)
        taken.append(room)
    return Sample(
        photographed(ground, random, detail, contrast),
        boxes=np.array([(*quad.min(0), *quad.max(0)) for quad in quads], np.float32).reshape(-1, 4),
        box_labels=np.zeros(len(quads), np.int64),
        polygons=[[quad] for quad in quads],
        texts=texts,
    )


def _place(
    letters: Lettering, turn: float, zoom: float, size: tuple[int, int], taken: list[Quad], random: Random
) -> tuple[Quad, Quad, float] | None:
    """Where the line lies, the room that it needs with its margin, and its scale."""
    left, top, right, bottom = letters.box
    high = zoom * math.exp(random.uniform(*map(math.log, _HEIGHTS)))
    for _ in range(_TRIES):
        scale = high / (bottom - top)
        quad = posed((right - left) * scale, high, turn, 0.15, random)
        if (free := size - np.ptp(quad, axis=0) - 4).min() > 0:
            quad += 2 - quad.min(0) + free * (random.random(), random.random())
            margin = _MARGIN * (bottom - top)
            wider = corners(left - margin, top - margin, right + margin, bottom + margin)
            room = cv2.perspectiveTransform(wider[None], cv2.getPerspectiveTransform(corners(*letters.box), quad))[0]
            if not any(cv2.intersectConvexConvex(room, other)[0] > 0 for other in taken):
                return quad, room, scale
        high = max(0.88 * high, zoom * _HEIGHTS[0])
    return None


def _paint(image: Pixels, letters: Lettering, quad: Quad, room: Quad, scale: float, random: Random) -> float:
    """Gives the contrast."""
    left, top = np.floor(room.min(0)).clip(0).astype(int)
    right, bottom = np.ceil(room.max(0)).astype(int)
    part, origin = image[top:bottom, left:right], np.array((left, top), np.float32)
    height, width = part.shape[:2]
    around = np.zeros((height, width), np.uint8)
    cv2.fillConvexPoly(around, np.rint((room - origin - 0.5) * 16).astype(np.int32), 255, cv2.LINE_AA, 4)
    if random.random() < 0.3:  # a sign or a label
        part[:] = covered(part, around, colour_of(random.uniform(0, 255), random), random.uniform(0.8, 1))
    else:  # so that nothing gives away where the ground was calmed
        soft = 2 * round(_MARGIN * CAPITAL * scale / 2) + 1
        faded = cv2.blur(around, (soft, soft), borderType=cv2.BORDER_CONSTANT)
        around = (np.maximum(faded, 128).astype(np.uint8) - 128) * 2
    ink = projected(letters.mask, letters.box, quad - origin, width, height)
    part[:], contrast = written(part, ink, CAPITAL * scale, letters.frail, random, around)
    return contrast
