"""What rendered text says: like the labels, but too varied to be learnt by heart."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from random import Random

from lenscast.runtime.alphabet import normal
from lenscast.runtime.pattern import Pattern

_MOST_STUDIED = 20_000  # labels; more would tell nothing new about their style
_REDRAWN = ("Lu", "Ll", "Lo", "Nd")  # capitals, small letters, letters without case, digits


class Matching:
    """Texts that match a pattern."""

    def __init__(self, pattern: Pattern) -> None:
        self._pattern = pattern
        self.characters = pattern.characters

    def __call__(self, random: Random, length: int | None) -> str:
        if length is None:
            return normal(self._pattern.sample(random))
        texts = [normal(self._pattern.sample(random, length)) for _ in range(2)]
        return min(texts, key=lambda text: abs(len(text) - length))


class Quoting:
    """The texts of a list, as they are."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = [text for text in map(normal, texts) if text]
        self.characters = "".join(sorted(set().union(*self._texts)))

    def __call__(self, random: Random, length: int | None) -> str:
        return random.choice(self._texts) if self._texts else ""


class Imitating:
    """Labels, their case changed, babble with their sequences, and their shapes filled afresh; no new characters."""

    def __init__(self, texts: Iterable[str]) -> None:
        labels = sorted({text for text in map(normal, texts) if text})
        self.characters = "".join(sorted(set().union(*labels)))
        self._known = set(self.characters)
        self._quoted = min(0.05 + len(labels) / 4000, 0.3)  # the fewer there are, the sooner they would be learnt
        self._lengths = list(map(len, labels))
        self._by_length: dict[int, list[str]] = defaultdict(list)
        self._next: dict[str, list[str]] = defaultdict(list)  # by the one or two characters before; '\n' starts a text
        self._kinds: dict[str, list[str]] = defaultdict(list)
        for character in self.characters:
            self._kinds[unicodedata.category(character)].append(character)
        for label in labels[:: len(labels) // _MOST_STUDIED + 1]:
            self._by_length[len(label)].append(label)
            for place, character in enumerate(label):
                before = ("\n" + label[:place])[-2:]
                for context in dict.fromkeys((before, before[-1])):
                    self._next[context].append(character)

    def __call__(self, random: Random, length: int | None) -> str:
        if not self._lengths:
            return ""
        length = length or random.choice(self._lengths)
        aim = length + random.uniform(-1.4, 1.4)
        label = random.choice(self._by_length[min(self._by_length, key=lambda have: abs(have - aim))])
        luck = random.random()
        if luck < self._quoted:
            text = label
        elif luck < self._quoted + 0.3 or abs(len(label) - length) > max(2, length / 3):
            text = self._refilled(self._babble(random, length), 0.5 - 1.5 * self._quoted, random)
        else:
            text = self._refilled(label, random.choice((0.4, 1, 1)), random)
        if random.random() < 0.25:
            recased = random.choice((str.upper, str.lower, str.title))(text)
            text = recased if self._known.issuperset(recased) else text
        text = normal(text)
        return text if self._known.issuperset(text) else label  # a letter and a mark may have fused into a new one

    def _babble(self, random: Random, length: int) -> str:
        text = "\n"
        while len(text) <= length:
            followers = self._next.get(text[-2:]) if random.random() < 0.75 else None
            text += random.choice(followers or self._next.get(text[-1]) or self._next["\n"])
        return text

    def _refilled(self, label: str, share: float, random: Random) -> str:
        """With this share of its letters and digits drawn afresh, each from its own kind."""
        characters = []
        for character in label:
            kind = unicodedata.category(character)
            if kind in _REDRAWN and random.random() < share:
                character = random.choice(self._kinds[kind])
            characters.append(character)
        place = random.randrange(len(label))
        if random.random() < 0.15 and unicodedata.category(label[place - 1]) == unicodedata.category(label[place]):
            characters[place] = characters[place - 1]  # repeats are rare by chance, and hard for CTC
        return "".join(characters)
