"""The characters that a reader knows, and their numbers in its output."""

import itertools
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from lenscast.runtime import bidi

_INVISIBLE = dict.fromkeys([0x061C, 0x200B, 0x200E, 0x200F, 0xFEFF, *range(0x202A, 0x202F), *range(0x2066, 0x206A)])


def normal(text: str) -> str:
    """Without the differences that no picture shows: how an accent is encoded, direction marks, runs of spaces."""
    return " ".join(unicodedata.normalize("NFC", text.translate(_INVISIBLE)).split())


def steps_needed(numbers: Sequence[int]) -> int:
    """The fewest outputs that can spell these, since CTC needs a blank between repeats."""
    return len(numbers) + sum(first == second for first, second in itertools.pairwise(numbers))


class Alphabet:
    """Numbers start at 1, as 0 is CTC's blank, and run from left to right on the page, whatever the script."""

    def __init__(self, characters: Iterable[str], right_to_left: bool = False) -> None:
        self.characters = list(characters)
        self.right_to_left = right_to_left
        self._numbers = {character: number for number, character in enumerate(self.characters, 1)}

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Alphabet":
        lines = list(map(normal, texts))
        letters = [character for line in lines for character in line if character.isalpha()]
        right_to_left = 2 * sum(map(bidi.runs_leftwards, letters)) > len(letters)
        shown = (bidi.visual(line, right_to_left) for line in lines)  # which may turn a bracket round
        return cls(sorted(set().union(*lines, *shown)), right_to_left)

    @classmethod
    def from_details(cls, details: Mapping[str, Any]) -> "Alphabet":
        return cls(details["alphabet"], details.get("right_to_left", False))

    @property
    def details(self) -> dict[str, Any]:
        return {"alphabet": self.characters, "right_to_left": self.right_to_left}

    def __len__(self) -> int:
        return len(self.characters)

    def unknown(self, text: str) -> set[str]:
        return set(self.shown(text)) - self._numbers.keys()

    def encode(self, text: str) -> list[int]:
        """Of a text with nothing `unknown`."""
        return [self._numbers[character] for character in self.shown(text)]

    def decode(self, numbers: Iterable[int]) -> str:
        return normal(bidi.logical("".join(self.characters[number - 1] for number in numbers), self.right_to_left))

    def shown(self, text: str) -> str:
        """In the order of the page."""
        return bidi.visual(normal(text), self.right_to_left)
