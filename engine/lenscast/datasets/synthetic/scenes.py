"""Renders several lines of text on a background, each labelled with its four corners."""

import math
from collections.abc import Callable
from random import Random

import cv2
import numpy as np

from lenscast.datasets.synthetic.effects import (
    Pixels,
    Quad,
    blend_colour,
    corners,
    degrade,
    draw_text,
    random_colour,
    random_quad,
    warp_to_quad,
)
from lenscast.datasets.synthetic.typesetting import CAP_HEIGHT, TypesetLine
from lenscast.labels.sample import Sample

_HEIGHTS = 14, 60  # of a line, in pixels of a picture of 640x480; they grow with a larger one
_MAX_ANGLE = math.radians(25)
_MARGIN = 0.3  # free around each line, as a share of its height
_TRIES = 12


def render_scene(background: Pixels, write: Callable[[], tuple[str, TypesetLine]], rng: Random) -> Sample:
    """Draw lines on the background, in place. A line that does not fit is left out."""
    height, width = background.shape[:2]
    zoom, tilt = max(min(width / 640, height / 480), 1), rng.triangular(-1, 1)
    texts, quads, detail, contrast = [], [], 2.5 * zoom, 255.0
    taken: list[Quad] = []
    for _ in range(rng.randint(3, 9)):
        text, line = write()
        # Most lines of a picture lean alike.
        angle = _MAX_ANGLE * (rng.uniform(-1, 1) if rng.random() < 0.4 else 0.9 * tilt + rng.uniform(-0.1, 0.1))
        if (place := _find_position(line, angle, zoom, (width, height), taken, rng)) is None:
            continue
        quad, room, scale = place
        contrast = min(contrast, _draw_line(background, line, quad, room, scale, rng))
        detail = min(detail, min(line.stroke, 3.4) * scale)
        texts.append(text)
        quads.append(quad)
        taken.append(room)
    return Sample(
        degrade(background, rng, detail, contrast),
        boxes=np.array([(*quad.min(0), *quad.max(0)) for quad in quads], np.float32).reshape(-1, 4),
        box_labels=np.zeros(len(quads), np.int64),
        polygons=[[quad] for quad in quads],
        texts=texts,
    )


def _find_position(
    line: TypesetLine, angle: float, zoom: float, size: tuple[int, int], taken: list[Quad], rng: Random
) -> tuple[Quad, Quad, float] | None:
    """Find a free position. Return the line's corners, those of its margin, and its scale."""
    left, top, right, bottom = line.box
    text_height = zoom * math.exp(rng.uniform(*map(math.log, _HEIGHTS)))
    for _ in range(_TRIES):
        scale = text_height / (bottom - top)
        quad = random_quad((right - left) * scale, text_height, angle, 0.15, rng)
        if (free := size - np.ptp(quad, axis=0) - 4).min() > 0:
            quad += 2 - quad.min(0) + free * (rng.random(), rng.random())
            margin = _MARGIN * (bottom - top)
            wider = corners(left - margin, top - margin, right + margin, bottom + margin)
            room = cv2.perspectiveTransform(wider[None], cv2.getPerspectiveTransform(corners(*line.box), quad))[0]
            if not any(cv2.intersectConvexConvex(room, other)[0] > 0 for other in taken):
                return quad, room, scale
        text_height = max(0.88 * text_height, zoom * _HEIGHTS[0])
    return None


def _draw_line(image: Pixels, line: TypesetLine, quad: Quad, room: Quad, scale: float, rng: Random) -> float:
    """Draw one line on the image, and return its contrast."""
    left, top = np.floor(room.min(0)).clip(0).astype(int)
    right, bottom = np.ceil(room.max(0)).astype(int)
    part, origin = image[top:bottom, left:right], np.array((left, top), np.float32)
    height, width = part.shape[:2]
    around = np.zeros((height, width), np.uint8)
    cv2.fillConvexPoly(around, np.rint((room - origin - 0.5) * 16).astype(np.int32), 255, cv2.LINE_AA, 4)
    if rng.random() < 0.3:  # a sign or a label
        part[:] = blend_colour(part, around, random_colour(rng.uniform(0, 255), rng), rng.uniform(0.8, 1))
    else:  # so that no edge shows where the background was flattened
        soft = 2 * round(_MARGIN * CAP_HEIGHT * scale / 2) + 1
        faded = cv2.blur(around, (soft, soft), borderType=cv2.BORDER_CONSTANT)
        around = (np.maximum(faded, 128).astype(np.uint8) - 128) * 2
    ink = warp_to_quad(line.mask, line.box, quad - origin, width, height)
    part[:], contrast = draw_text(part, ink, CAP_HEIGHT * scale, line.thin, rng, around)
    return contrast
