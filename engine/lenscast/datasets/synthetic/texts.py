"""Samples the texts to render, and pairs each with fonts that can draw it."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from os import PathLike
from random import Random
from typing import Protocol

from lenscast.core.errors import LenscastError
from lenscast.datasets.synthetic.fonts import find_fonts
from lenscast.datasets.synthetic.typefaces import Typeface, Typefaces, needs_shaping
from lenscast.datasets.synthetic.typesetting import TypesetLine, typeset
from lenscast.runtime.decoders.alphabet import Alphabet, normalize_text
from lenscast.runtime.pattern import Pattern

_MAX_LABELS = 20_000  # labels; more would tell nothing new about their style
_REPLACED_CATEGORIES = ("Lu", "Ll", "Lo", "Nd")  # capitals, small letters, letters without case, digits
_TRIALS = 40


class PatternSampler:
    """Samples texts that match a pattern."""

    def __init__(self, pattern: Pattern) -> None:
        self._pattern = pattern
        self.characters = pattern.characters

    def __call__(self, rng: Random, length: int | None) -> str:
        if length is None:
            return normalize_text(self._pattern.sample(rng))
        texts = [normalize_text(self._pattern.sample(rng, length)) for _ in range(2)]
        return min(texts, key=lambda text: abs(len(text) - length))


class ListSampler:
    """Samples texts from a list, unchanged."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = [text for text in map(normalize_text, texts) if text]
        self.characters = "".join(sorted(set().union(*self._texts)))

    def __call__(self, rng: Random, length: int | None) -> str:
        return rng.choice(self._texts) if self._texts else ""


class LabelLikeSampler:
    """Samples texts like the labels, in their characters: copies, Markov chains, and labels with characters
    replaced.
    """

    def __init__(self, texts: Iterable[str]) -> None:
        labels = sorted({text for text in map(normalize_text, texts) if text})
        self.characters = "".join(sorted(set().union(*labels)))
        self._known = set(self.characters)
        self._copy_rate = min(0.05 + len(labels) / 4000, 0.3)  # the fewer there are, the sooner they would be learnt
        self._lengths = list(map(len, labels))
        self._by_length: dict[int, list[str]] = defaultdict(list)
        self._next: dict[str, list[str]] = defaultdict(list)  # by the one or two characters before; '\n' starts a text
        self._kinds: dict[str, list[str]] = defaultdict(list)
        for character in self.characters:
            self._kinds[unicodedata.category(character)].append(character)
        for label in labels[:: len(labels) // _MAX_LABELS + 1]:
            self._by_length[len(label)].append(label)
            for index, character in enumerate(label):
                before = ("\n" + label[:index])[-2:]
                for context in dict.fromkeys((before, before[-1])):
                    self._next[context].append(character)

    def __call__(self, rng: Random, length: int | None) -> str:
        if not self._lengths:
            return ""
        length = length or rng.choice(self._lengths)
        aim = length + rng.uniform(-1.4, 1.4)
        label = rng.choice(self._by_length[min(self._by_length, key=lambda have: abs(have - aim))])
        roll = rng.random()
        if roll < self._copy_rate:
            text = label
        elif roll < self._copy_rate + 0.3 or abs(len(label) - length) > max(2, length / 3):
            text = self._replace_characters(self._markov_text(rng, length), 0.5 - 1.5 * self._copy_rate, rng)
        else:
            text = self._replace_characters(label, rng.choice((0.4, 1, 1)), rng)
        if rng.random() < 0.25:
            recased = rng.choice((str.upper, str.lower, str.title))(text)
            text = recased if self._known.issuperset(recased) else text
        text = normalize_text(text)
        return text if self._known.issuperset(text) else label  # a letter and a mark may have fused into a new one

    def _markov_text(self, rng: Random, length: int) -> str:
        text = "\n"
        while len(text) <= length:
            followers = self._next.get(text[-2:]) if rng.random() < 0.75 else None
            text += rng.choice(followers or self._next.get(text[-1]) or self._next["\n"])
        return text

    def _replace_characters(self, label: str, share: float, rng: Random) -> str:
        """Replace this fraction of the letters and digits with random ones of the same Unicode category."""
        characters = []
        for character in label:
            kind = unicodedata.category(character)
            if kind in _REPLACED_CATEGORIES and rng.random() < share:
                character = rng.choice(self._kinds[kind])
            characters.append(character)
        index = rng.randrange(len(label))
        if rng.random() < 0.15 and unicodedata.category(label[index - 1]) == unicodedata.category(label[index]):
            characters[index] = characters[index - 1]  # repeats are rare by chance, and hard for CTC
        return "".join(characters)


class TextSampler(Protocol):
    characters: str

    def __call__(self, rng: Random, length: int | None) -> str: ...


class Typesetter:
    def __init__(self, texts: TextSampler, fonts: Sequence[str | PathLike[str]]) -> None:
        self._texts = texts
        self._faces = Typefaces(find_fonts(fonts), texts.characters)
        self.missing = "".join(sorted(self._faces.missing))  # the characters that no font has
        rng = Random(0)
        self._fallbacks = [chosen for _ in range(_TRIALS) if (chosen := self._try(rng, None))]
        self._right_to_left = Alphabet.of(text for text, _ in self._fallbacks).right_to_left

    @property
    def usable(self) -> bool:
        """Whether most texts can be drawn. One rare character among the labels does not prevent rendering."""
        return 2 * len(self._fallbacks) >= _TRIALS

    def check(self) -> None:
        if self.usable:
            return
        if not self.missing:
            raise LenscastError("Most of the texts are empty, or in a joined script that no one font has in full.")
        shaping = " This script also needs Pillow with FriBiDi." if any(map(needs_shaping, self.missing)) else ""
        raise LenscastError(f"No font has the characters {self.missing[:20]}. Give a font that has them.{shaping}")

    def write(self, rng: Random, length: int | None = None) -> tuple[str, TypesetLine]:
        """Sample a text of about `length` characters, or of any length, and typeset it."""
        tries = (self._try(rng, length) for _ in range(8))
        text, faces = next(filter(None, tries), None) or rng.choice(self._fallbacks)
        return text, typeset(text, faces, self._right_to_left, rng)

    def _try(self, rng: Random, length: int | None) -> tuple[str, list[Typeface]] | None:
        text = self._texts(rng, length)
        return (text, faces) if text and (faces := self._faces.choose(text, rng)) else None
