"""The pattern that a user gives for texts. It is checked here, and random texts are drawn from it."""

import functools
import re
from random import Random

from lenscast.core.errors import LenscastError
from lenscast.runtime.decoders.regex_tree import Alternation, CharacterSet, Node, RegexTree

_ASCII = "".join(map(chr, range(32, 127)))


class Pattern(RegexTree):
    """`known` are the characters of the labels, which open sets such as `.` and `[^0-9]` stand for."""

    def __init__(self, source: str, known: str = "") -> None:
        try:
            super().__init__(source)
        except ValueError as error:
            raise self._error(str(error)) from None
        self._members = {test: _members(test, known) for test in self.character_sets}
        if empty := [test.pattern for test, members in self._members.items() if not members]:
            raise self._error(f"asks for {min(empty)}, which is no character that can be printed")

    @property
    def characters(self) -> str:
        """These are all the characters that `sample` can give."""
        return "".join(sorted(set().union(*self._members.values())))

    def sample(self, random: Random, reach: int = 8) -> str:
        """Draws a text that matches. A `*` or `+` repeats up to `reach` times more than it must."""
        return self._sample(self.tree, random, reach)

    def _sample(self, node: Node, random: Random, reach: int) -> str:
        if isinstance(node, CharacterSet):
            return random.choice(self._members[node.test])
        if isinstance(node, Alternation):
            return "".join([self._sample(part, random, reach) for part in random.choice(node.branches)])
        times = random.randint(node.min_count, node.min_count + reach if node.max_count is None else node.max_count)
        return "".join([self._sample(node.part, random, max(reach // times, 1)) for _ in range(times)])

    def _error(self, fault: str) -> LenscastError:
        return LenscastError(
            f"The pattern '{self.source}' {fault}. "
            "Use characters, sets, groups, | and repeats, as in [A-Z]{2}-[0-9]{4,6}."
        )


def _members(test: re.Pattern[str], known: str) -> str:
    found = test.findall(known)
    if test.match("\uffff"):  # an open set, which holds even what is no character
        found = found or test.findall(_ASCII)
    else:  # \d and \w stand for ASCII, and for whatever else of their kind the labels have
        found += re.findall(test.pattern, _every_character(), test.flags & re.IGNORECASE | re.ASCII)
    return "".join(sorted({character for character in found if character.isprintable() or character in known}))


@functools.cache
def _every_character() -> str:
    return "".join(map(chr, range(0x20000)))
