"""Typesets one line of text as an upright, full-size mask, with random weight, width, slant and spacing."""

import math
from random import Random
from typing import NamedTuple

import cv2
import numpy as np

from lenscast.datasets.synthetic.typefaces import DOT_PITCH, EM, GlyphBitmap, InkMask, Typeface, needs_shaping
from lenscast.runtime.decoders import bidi

CAP_HEIGHT = 0.7 * EM  # the usual height of a capital letter
_BORDER = 4  # pixels around the ink, for it to grow into
_THINNEST, _THICKEST = 2.4, 7.5  # strokes, in pixels


class TypesetLine(NamedTuple):
    mask: InkMask
    box: tuple[int, int, int, int]  # left, top, right and bottom of the ink; at least as high as a small letter
    stroke: float
    thin: bool  # dots and hairlines, which a busy background would hide


def typeset(text: str, faces: list[Typeface], right_to_left: bool, rng: Random) -> TypesetLine:
    """Typeset a line. Each character comes from the first of `faces` that has it."""
    shaped = any(map(needs_shaping, text))
    simple = not shaped and max(text) < "\u0600"  # other scripts have too much detail for dots or heavy strokes
    dotted = simple and rng.random() < 0.05
    if shaped:
        glyphs = [faces[0].shaped(text, bidi.starts_on_the_right(text, right_to_left))]
    else:
        face_of = {one: face for face in reversed(faces) for one in face.characters.intersection(text)}
        shown = bidi.visual(text, right_to_left)
        glyphs = [face_of.get(one, faces[0]).glyph(one, dotted) for one in shown]  # a bracket may have been turned
    stroke = 0.8 * DOT_PITCH if dotted else min(face.stroke for face in faces)
    bolder = max(math.ceil(_THINNEST - stroke), 0)
    if simple and not dotted and rng.random() < 0.35:
        bolder = max(bolder, min(rng.choice((1, 1, 2, 2, 3)), int(_THICKEST - stroke)))
    spacing = bolder + EM * (rng.uniform(0.05, 0.3) if rng.random() < 0.15 else rng.uniform(-0.025, 0.06))
    mask, baseline = _lay_out(glyphs, spacing, rng)
    if bolder:
        # Wider than high, as a broad pen draws, which keeps the holes of e and 8 open.
        mask = cv2.dilate(mask, np.ones((1 + min(bolder, rng.randint(1, 2)), 1 + bolder), np.uint8))
    elif stroke > 5 and rng.random() < 0.25:
        mask, stroke = cv2.erode(mask, np.ones((1, 2), np.uint8)), stroke - 1
    width = math.exp(rng.triangular(-0.45, 0.3, 0)) if simple else rng.uniform(0.85, 1.15)
    mask = cv2.resize(mask, None, fx=width, fy=1)
    if rng.random() < 0.2:
        mask = _shear(mask, rng.uniform(-0.12, 0.28))
    left, top, across, down = cv2.boundingRect(cv2.compare(mask, 64, cv2.CMP_GT))  # type: ignore[call-overload]
    box = left, min(top, baseline - EM // 2), left + max(across, 1), max(top + down, baseline)
    return TypesetLine(mask, box, (stroke + bolder) * min(width, 1), dotted or stroke + bolder < 3)


def _lay_out(glyphs: list[GlyphBitmap], spacing: float, rng: Random) -> tuple[InkMask, int]:
    """Lay the glyphs out, sometimes on an arch or unevenly as if stamped. Return the mask and the baseline."""
    arch = rng.uniform(-0.06, 0.06) * EM * min(len(glyphs) - 1, 5) if rng.random() < 0.08 else 0
    shake = 1.5 if rng.random() < 0.15 else 0
    pen, places = 0.0, []
    for number, glyph in enumerate(glyphs):
        rise = arch * (1 - (2 * (number + 0.5) / len(glyphs) - 1) ** 2) + (shake and rng.uniform(-shake, shake))
        x, y = round(pen) + glyph.left, round(rise) + glyph.top
        places.append((x, y, x + glyph.mask.shape[1], y + glyph.mask.shape[0]))
        # A space stays wider than the gaps between letters, however far these are apart.
        pen += glyph.advance + spacing if glyph.mask.size > 1 else max(glyph.advance, EM / 3) + 2 * max(spacing, 0)
    lefts, tops, rights, bottoms = zip(*places, strict=True)
    left, top = min(lefts) - _BORDER, min(*tops, -EM // 2) - _BORDER
    mask = np.zeros((max(*bottoms, 0) + _BORDER - top, max(rights) + _BORDER - left), np.uint8)
    for glyph, (x1, y1, x2, y2) in zip(glyphs, places, strict=True):
        part = mask[y1 - top : y2 - top, x1 - left : x2 - left]
        np.maximum(part, glyph.mask, out=part)
    return mask, -top


def _shear(mask: InkMask, slant: float) -> InkMask:
    text_height, text_width = mask.shape
    matrix = np.array([(1, -slant, max(slant * text_height, 0)), (0, 1, 0)])
    return cv2.warpAffine(mask, matrix, (math.ceil(text_width + abs(slant) * text_height), text_height))
