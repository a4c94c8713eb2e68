"""The characters that a text recogniser knows, and their indices in its output."""

import itertools
import unicodedata
from collections.abc import Iterable, Sequence

from . import bidi

_INVISIBLE = dict.fromkeys([0x061C, 0x200B, 0x200E, 0x200F, 0xFEFF, *range(0x202A, 0x202F), *range(0x2066, 0x206A)])


def normalize_text(text: str) -> str:
    """Removes differences that no image shows: the encoding of accents, direction marks and runs of spaces."""
    return " ".join(unicodedata.normalize("NFC", text.translate(_INVISIBLE)).split())


def min_ctc_steps(indices: Sequence[int]) -> int:
    """Gives the fewest CTC steps that can spell these characters, with a blank between repeats."""
    return len(indices) + sum(first == second for first, second in itertools.pairwise(indices))


class Alphabet:
    """Indices start at 1, as 0 is CTC's blank, and run from left to right on the page, whatever the script."""

    def __init__(self, characters: Iterable[str], right_to_left: bool = False) -> None:
        self.characters = list(characters)
        self.right_to_left = right_to_left
        self._indices = {character: index for index, character in enumerate(self.characters, 1)}

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Alphabet":
        lines = list(map(normalize_text, texts))
        letters = [character for line in lines for character in line if character.isalpha()]
        right_to_left = 2 * sum(map(bidi.runs_leftwards, letters)) > len(letters)
        shown = (bidi.visual(line, right_to_left) for line in lines)  # which may turn a bracket round
        return cls(sorted(set().union(*lines, *shown)), right_to_left)

    def __len__(self) -> int:
        return len(self.characters)

    def unknown(self, text: str) -> set[str]:
        return set(self.shown(text)) - self._indices.keys()

    def encode(self, text: str) -> list[int]:
        """The text must have no `unknown` character."""
        return [self._indices[character] for character in self.shown(text)]

    def decode(self, indices: Iterable[int]) -> str:
        return normalize_text(
            bidi.logical("".join(self.characters[index - 1] for index in indices), self.right_to_left)
        )

    def shown(self, text: str) -> str:
        """Gives the text in visual order, from left to right."""
        return bidi.visual(normalize_text(text), self.right_to_left)
