"""Fonts ready to draw with, and the choice of one for a text."""

import functools
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from random import Random
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont, features

from lenscast.render.fonts import Font

Mask = NDArray[np.uint8]
"""H, W: how much of each pixel is inked."""

EM = 44  # pixels; everything is drawn at this size, and scaled afterwards
_DOT = np.array([(40, 170, 170, 40), (170, 255, 255, 170), (170, 255, 255, 170), (40, 170, 170, 40)], np.uint8)
# Arabic and its neighbours, the scripts of India and South-East Asia, Mongolian and Javanese.
_JOINING = ((0x0600, 0x109F), (0x1700, 0x1CFF), (0xA800, 0xABFF))


class Glyph(NamedTuple):
    mask: Mask
    left: int  # from the pen
    top: int  # from the baseline, downwards
    advance: float
    stroke: float  # the mean width of its lines


@functools.cache
def needs_shaping(character: str) -> bool:
    """Whether its form or place depends on its neighbours."""
    return unicodedata.category(character)[0] == "M" or any(low <= ord(character) <= high for low, high in _JOINING)


class Typeface:
    """Threads may share one."""

    def __init__(self, font: Font, characters: Iterable[str]) -> None:
        self.path = font.path
        can_shape = _can_shape()
        self.characters = frozenset(
            one for one in characters if one == " " or (font.covers(one) and (can_shape or not needs_shaping(one)))
        )
        self._glyphs: dict[tuple[str, bool], Glyph] = {}
        self._opened: dict[tuple[int, ImageFont.Layout], ImageFont.FreeTypeFont] = {}
        self._lock = threading.Lock()  # FreeType lets one thread at a time use a face

    def glyph(self, character: str, dotted: bool = False) -> Glyph:
        if (glyph := self._glyphs.get((character, dotted))) is None:
            glyph = self._glyphs[character, dotted] = self._dotted(character) if dotted else self._drawn(character)
        return glyph

    def shaped(self, text: str, from_right: bool) -> Glyph:
        """A whole line as one glyph."""
        return self._drawn(text, direction="rtl" if from_right else "ltr")

    def _dotted(self, character: str) -> Glyph:
        """Hinting fits a glyph to a coarse grid, much as a dot-matrix printer's font is made."""
        pitch = len(_DOT)
        mask, left, top, advance, _ = self._drawn(character, EM // pitch, "1")
        dots = np.kron(mask > 0, _DOT).astype(np.uint8)
        return Glyph(dots, left * pitch, top * pitch, max(advance * pitch, dots.shape[1]), 0.8 * pitch)

    def _drawn(self, text: str, size: int = EM, mode: str = "L", direction: str | None = None) -> Glyph:
        layout = ImageFont.Layout.RAQM if direction else ImageFont.Layout.BASIC
        with self._lock:
            if (font := self._opened.get((size, layout))) is None:
                font = self._opened[size, layout] = ImageFont.truetype(self.path, size, layout_engine=layout)
            left, top, right, bottom = map(int, font.getbbox(text, mode, direction, anchor="ls"))
            picture = Image.new(mode, (max(right - left, 1), max(bottom - top, 1)))
            ImageDraw.Draw(picture).text((-left, -top), text, 255, font, "ls", direction=direction)
            advance = font.getlength(text, mode, direction)
        mask = np.asarray(picture.convert("L"))
        rim = cv2.morphologyEx(np.pad(mask, 1), cv2.MORPH_GRADIENT, None)  # type: ignore[call-overload]
        return Glyph(mask, left, top, advance, 4.4 * float(mask.sum()) / max(float(rim.sum()), 1))


class Typefaces:
    """Every family is as likely as any other, however many weights it comes in."""

    def __init__(self, fonts: Iterable[Font], characters: str) -> None:
        families = defaultdict(list)
        for font in fonts:
            if (face := Typeface(font, characters)).characters - {" "}:
                families[font.family].append(face)
        self._families = list(families.values())
        self.missing = set(characters).difference(*(face.characters for faces in self._families for face in faces))

    def choose(self, text: str, random: Random) -> Typeface | None:
        """One that has all its characters."""
        needed, left = set(text), self._families.copy()
        while left:
            if able := [face for face in left.pop(random.randrange(len(left))) if needed <= face.characters]:
                return random.choice(able)
        return None


@functools.cache
def _can_shape() -> bool:
    return bool(features.check("raqm"))
