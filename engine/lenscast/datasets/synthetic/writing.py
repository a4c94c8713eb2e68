"""A source of texts together with the fonts that can draw them."""

from collections.abc import Sequence
from os import PathLike
from random import Random
from typing import Protocol

from lenscast.core.errors import LenscastError
from lenscast.datasets.synthetic.fonts import find_fonts
from lenscast.datasets.synthetic.lettering import Lettering, lettering
from lenscast.datasets.synthetic.typefaces import Typeface, Typefaces, needs_shaping
from lenscast.runtime.alphabet import Alphabet

_TRIALS = 40


class Texts(Protocol):
    characters: str

    def __call__(self, random: Random, length: int | None) -> str: ...


class Writer:
    def __init__(self, texts: Texts, fonts: Sequence[str | PathLike[str]]) -> None:
        self._texts = texts
        self._faces = Typefaces(find_fonts(fonts), texts.characters)
        self.missing = "".join(sorted(self._faces.missing))  # the characters that no font has
        random = Random(0)
        self._spares = [chosen for _ in range(_TRIALS) if (chosen := self._try(random, None))]
        self._right_to_left = Alphabet.of(text for text, _ in self._spares).right_to_left

    @property
    def usable(self) -> bool:
        """Whether most texts can be drawn. One odd character among the labels does not stand in the way."""
        return 2 * len(self._spares) >= _TRIALS

    def check(self) -> None:
        if self.usable:
            return
        if not self.missing:
            raise LenscastError("Most of the texts are empty, or in a joined script that no one font has in full.")
        shaping = " This script also needs Pillow with FriBiDi." if any(map(needs_shaping, self.missing)) else ""
        raise LenscastError(f"No font has the characters {self.missing[:20]}. Give a font that has them.{shaping}")

    def write(self, random: Random, length: int | None = None) -> tuple[str, Lettering]:
        """A text of about `length` characters, or as long as it comes, and its ink."""
        tries = (self._try(random, length) for _ in range(8))
        text, faces = next(filter(None, tries), None) or random.choice(self._spares)
        return text, lettering(text, faces, self._right_to_left, random)

    def _try(self, random: Random, length: int | None) -> tuple[str, list[Typeface]] | None:
        text = self._texts(random, length)
        return (text, faces) if text and (faces := self._faces.choose(text, random)) else None
