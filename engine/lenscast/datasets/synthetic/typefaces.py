"""Draws glyphs from fonts, and chooses fonts that cover a text."""

import functools
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from random import Random
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ImageFont, features

from lenscast.datasets.synthetic.fonts import Font

InkMask = NDArray[Any]
"""An H, W array of ink coverage, from 0 to 255."""

EM = 44  # pixels; everything is drawn at this size, and scaled afterwards
_DOT = np.array([(40, 170, 170, 40), (170, 255, 255, 170), (170, 255, 255, 170), (40, 170, 170, 40)], np.uint8)
DOT_PITCH = len(_DOT)
# Arabic and its neighbours, the scripts of India and South-East Asia, Mongolian and Javanese.
_JOINING = ((0x0600, 0x109F), (0x1700, 0x1CFF), (0xA800, 0xABFF))


class GlyphBitmap(NamedTuple):
    mask: InkMask
    left: int  # from the pen
    top: int  # from the baseline, downwards
    advance: float


@functools.cache
def needs_shaping(character: str) -> bool:
    """Whether a character's form or position depends on its neighbours."""
    return unicodedata.category(character)[0] == "M" or any(
        low <= ord(character) <= text_height for low, text_height in _JOINING
    )


class Typeface:
    """One font with a cache of its glyphs. Threads may share it."""

    def __init__(self, font: Font, characters: Iterable[str]) -> None:
        self.path = font.path
        can_shape = _can_shape()
        self.characters = frozenset(
            one for one in characters if one == " " or (font.covers(one) and (can_shape or not needs_shaping(one)))
        )
        self._glyphs: dict[tuple[str, bool], GlyphBitmap] = {}
        self._opened: dict[tuple[int, ImageFont.Layout], ImageFont.FreeTypeFont] = {}
        self._lock = threading.Lock()  # FreeType lets one thread at a time use a face

    def glyph(self, character: str, dotted: bool = False) -> GlyphBitmap:
        if (glyph := self._glyphs.get((character, dotted))) is None:
            glyph = self._glyphs[character, dotted] = self._dotted(character) if dotted else self._drawn(character)
        return glyph

    def shaped(self, text: str, from_right: bool) -> GlyphBitmap:
        """Draw a whole line, with text shaping, as one glyph."""
        return self._drawn(text, direction="rtl" if from_right else "ltr")

    @functools.cached_property
    def stroke(self) -> float:
        """Estimate the font's stroke width, in pixels."""
        ordered = sorted(filter(str.isalnum, self.characters)) or sorted(self.characters)
        masks = [np.pad(self.glyph(one).mask, 1) for one in ordered[:: len(ordered) // 4 + 1]]
        rims = sum(float(cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((3, 3))).sum()) for mask in masks)
        return 4.4 * sum(float(mask.sum()) for mask in masks) / max(rims, 1)

    def _dotted(self, character: str) -> GlyphBitmap:
        """Draw a dot-matrix glyph. Hinting fits it to a coarse grid, much like a printer's font."""
        mask, left, top, advance = self._drawn(character, EM // DOT_PITCH, "1")
        if character == "-":  # it would shrink to what looks like a full stop
            mask, left, top, advance = np.ones((1, 4), np.uint8), 1, -4, 6
        dots = np.kron(mask > 0, _DOT).astype(np.uint8)
        return GlyphBitmap(
            dots if dots.any() else mask, left * DOT_PITCH, top * DOT_PITCH, max(advance * DOT_PITCH, dots.shape[1])
        )

    def _drawn(self, text: str, size: int = EM, mode: str = "L", direction: str | None = None) -> GlyphBitmap:
        layout = ImageFont.Layout.RAQM if direction else ImageFont.Layout.BASIC
        with self._lock:
            if (font := self._opened.get((size, layout))) is None:
                font = self._opened[size, layout] = ImageFont.truetype(self.path, size, layout_engine=layout)
            bitmap, (left, top) = font.getmask2(text, mode, direction, anchor="ls")
            advance = font.getlength(text, mode, direction)
        mask = np.frombuffer(bytes(bitmap), np.uint8).reshape(bitmap.size[::-1])
        return GlyphBitmap(mask if mask.any() else np.zeros((1, 1), np.uint8), left, top, advance)


class Typefaces:
    """Chooses fonts at random. Families are sampled equally, however many weights they have."""

    def __init__(self, fonts: Iterable[Font], characters: str) -> None:
        families = defaultdict(list)
        for font in fonts:
            if (face := Typeface(font, characters)).characters - {" "}:
                families[font.family].append(face)
        self._families = list(families.values())
        self.missing = set(characters).difference(*(face.characters for faces in self._families for face in faces))

    def choose(self, text: str, rng: Random) -> list[Typeface]:
        """Choose one font that covers the text, or else several that cover it together. Return none if that fails too.

        Fonts for Chinese, for example, may have no digits. Text that needs shaping cannot be divided among fonts.
        """
        needed = set(text)
        if face := self._covering(needed, rng):
            return [face]
        if needed & self.missing or any(map(needs_shaping, needed)):
            return []
        faces = []
        while needed and (face := self._covering({max(needed)}, rng)):
            faces.append(face)
            needed -= face.characters
        return faces

    def _covering(self, needed: set[str], rng: Random) -> Typeface | None:
        left = self._families.copy()
        while left:
            if covering := [face for face in left.pop(rng.randrange(len(left))) if needed <= face.characters]:
                return rng.choice(covering)
        return None


@functools.cache
def _can_shape() -> bool:
    return bool(features.check("raqm"))
