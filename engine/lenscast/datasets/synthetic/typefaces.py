"""Fonts ready to draw with, and the choice of one for a text."""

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

Mask = NDArray[Any]
"""H, W: how much of each pixel is inked, in bytes."""

EM = 44  # pixels; everything is drawn at this size, and scaled afterwards
_DOT = np.array([(40, 170, 170, 40), (170, 255, 255, 170), (170, 255, 255, 170), (40, 170, 170, 40)], np.uint8)
DOT_PITCH = len(_DOT)
# Arabic and its neighbours, the scripts of India and South-East Asia, Mongolian and Javanese.
_JOINING = ((0x0600, 0x109F), (0x1700, 0x1CFF), (0xA800, 0xABFF))


class Glyph(NamedTuple):
    mask: Mask
    left: int  # from the pen
    top: int  # from the baseline, downwards
    advance: float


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

    @functools.cached_property
    def stroke(self) -> float:
        """The usual width of its lines, in pixels."""
        ordered = sorted(filter(str.isalnum, self.characters)) or sorted(self.characters)
        masks = [np.pad(self.glyph(one).mask, 1) for one in ordered[:: len(ordered) // 4 + 1]]
        rims = sum(float(cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((3, 3))).sum()) for mask in masks)
        return 4.4 * sum(float(mask.sum()) for mask in masks) / max(rims, 1)

    def _dotted(self, character: str) -> Glyph:
        """Hinting fits a glyph to a coarse grid, much as a dot-matrix printer's font is made."""
        mask, left, top, advance = self._drawn(character, EM // DOT_PITCH, "1")
        if character == "-":  # it would shrink to what looks like a full stop
            mask, left, top, advance = np.ones((1, 4), np.uint8), 1, -4, 6
        dots = np.kron(mask > 0, _DOT).astype(np.uint8)
        return Glyph(
            dots if dots.any() else mask, left * DOT_PITCH, top * DOT_PITCH, max(advance * DOT_PITCH, dots.shape[1])
        )

    def _drawn(self, text: str, size: int = EM, mode: str = "L", direction: str | None = None) -> Glyph:
        layout = ImageFont.Layout.RAQM if direction else ImageFont.Layout.BASIC
        with self._lock:
            if (font := self._opened.get((size, layout))) is None:
                font = self._opened[size, layout] = ImageFont.truetype(self.path, size, layout_engine=layout)
            bitmap, (left, top) = font.getmask2(text, mode, direction, anchor="ls")
            advance = font.getlength(text, mode, direction)
        mask = np.frombuffer(bytes(bitmap), np.uint8).reshape(bitmap.size[::-1])
        return Glyph(mask if mask.any() else np.zeros((1, 1), np.uint8), left, top, advance)


class Typefaces:
    """Every family is as likely as any other, however many weights it comes in."""

    def __init__(self, fonts: Iterable[Font], characters: str) -> None:
        families = defaultdict(list)
        for font in fonts:
            if (face := Typeface(font, characters)).characters - {" "}:
                families[font.family].append(face)
        self._families = list(families.values())
        self.missing = set(characters).difference(*(face.characters for faces in self._families for face in faces))

    def choose(self, text: str, random: Random) -> list[Typeface]:
        """One that has all its characters, or else several that have them between them; none if that fails too.

        Fonts for Chinese, for example, may have no digits. Text that needs shaping cannot be shared out.
        """
        needed = set(text)
        if face := self._having(needed, random):
            return [face]
        if needed & self.missing or any(map(needs_shaping, needed)):
            return []
        faces = []
        while needed and (face := self._having({max(needed)}, random)):
            faces.append(face)
            needed -= face.characters
        return faces

    def _having(self, needed: set[str], random: Random) -> Typeface | None:
        left = self._families.copy()
        while left:
            if able := [face for face in left.pop(random.randrange(len(left))) if needed <= face.characters]:
                return random.choice(able)
        return None


@functools.cache
def _can_shape() -> bool:
    return bool(features.check("raqm"))
