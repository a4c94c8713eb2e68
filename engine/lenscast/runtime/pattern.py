"""A regular expression as a tree, from which the renderer draws texts and the reader builds its automaton.

Python's `re` checks the syntax and says what each set of characters holds, so a pattern means what it means there.
"""

import functools
import re
import unicodedata
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

from lenscast.core.errors import BAD_REGEX, LenscastError

_MOST_PLACES = 2000
_ASCII = "".join(map(chr, range(32, 127)))
_TOKEN = re.compile(
    r"""(?P<repeat> (?: [*+?] | \{\d+\} | \{\d*,\d*\} ) [?+]? )
      | (?P<open> \( (?: \?: | \?P<\w+> | (?!\?) ) ) | (?P<close> \) ) | (?P<bar> \| )
      | (?P<start> \^ | \\A ) | (?P<end> \$ | \\[Zz] )
      | (?P<refused> \(\?<?. | \\[bB1-9] )
      | (?P<one> \[ \^? \]? (?: \\. | [^]\\] )* \] | \\ (?: x.. | u.{4} | U.{8} | N\{.*?\} | 0[0-7]{,2} | . ) | . )""",
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class One:
    """One character of a set."""

    test: re.Pattern[str]


@dataclass(frozen=True)
class Repeat:
    part: "Node"
    least: int
    most: int | None


@dataclass(frozen=True)
class Either:
    branches: tuple[tuple["Node", ...], ...]


Node = One | Repeat | Either


class Pattern:
    """`known` are the characters of the labels, which open sets such as `.` and `[^0-9]` stand for."""

    def __init__(self, source: str, known: str = "") -> None:
        self.source = unicodedata.normalize("NFC", source)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", FutureWarning)  # for [[:digit:]], which Python reads otherwise
                self._compiled = re.compile(self.source)
            self._tests: set[re.Pattern[str]] = set()
            self.tree = self._either(_TOKEN.finditer(self.source.removeprefix("(?i)")))
        except (*BAD_REGEX, FutureWarning) as error:
            raise self._error(f"is not a regular expression: {error}") from None
        if not 0 < _places(self.tree) <= _MOST_PLACES:
            raise self._error(f"must spell between 1 and {_MOST_PLACES:,} characters")
        self._members = {test: _members(test, known) for test in self._tests}
        if empty := [test.pattern for test, members in self._members.items() if not members]:
            raise self._error(f"asks for {min(empty)}, which is no character that can be printed")

    @property
    def characters(self) -> str:
        """All that `sample` can give."""
        return "".join(sorted(set().union(*self._members.values())))

    def matches(self, text: str) -> bool:
        return self._compiled.fullmatch(text) is not None

    def sample(self, random: Random, reach: int = 8) -> str:
        """A text that matches. A `*` or `+` repeats up to `reach` times more than it must."""
        return self._sample(self.tree, random, reach)

    def _sample(self, node: Node, random: Random, reach: int) -> str:
        if isinstance(node, One):
            return random.choice(self._members[node.test])
        if isinstance(node, Either):
            return "".join([self._sample(part, random, reach) for part in random.choice(node.branches)])
        times = random.randint(node.least, node.least + reach if node.most is None else node.most)
        return "".join([self._sample(node.part, random, max(reach // times, 1)) for _ in range(times)])

    def _either(self, tokens: Iterator[re.Match[str]]) -> Either:
        """Reads up to the bracket that closes this group."""
        branches: list[list[Node]] = [[]]
        for token in tokens:
            kind, parts = token.lastgroup, branches[-1]
            if kind == "close":
                break
            if kind == "bar":
                branches.append([])
            elif kind == "open":
                parts.append(self._either(tokens))
            elif kind == "one":
                self._tests.add(test := re.compile(token[0], self._compiled.flags))
                parts.append(One(test))
            elif kind == "repeat" and token[0][1:][-1:] != "+":
                parts.append(Repeat(parts.pop(), *_bounds(token[0])))
            elif not _is_outer_anchor(token):
                raise self._error(f"uses '{token[0]}' in a way that a reader cannot follow")
        return Either(tuple(map(tuple, branches)))

    def _error(self, fault: str) -> LenscastError:
        return LenscastError(
            f"The pattern '{self.source}' {fault}. "
            "Use characters, sets, groups, | and repeats, as in [A-Z]{2}-[0-9]{4,6}."
        )


def _is_outer_anchor(token: re.Match[str]) -> bool:
    """These say nothing, since the whole text must match anyway."""
    if token.lastgroup == "start":
        return token.string[: token.start()].rstrip("(")[-1:] in ("", "|")
    return token.lastgroup == "end" and token.string[token.end() :].lstrip(")")[:1] in ("", "|")


def _bounds(repeat: str) -> tuple[int, int | None]:
    if repeat[0] != "{":
        return {"*": (0, None), "+": (1, None), "?": (0, 1)}[repeat[0]]
    numbers = repeat.strip("{}?").split(",")
    return int(numbers[0] or 0), int(numbers[-1]) if numbers[-1] else None


def _places(node: Node) -> int:
    if isinstance(node, One):
        return 1
    if isinstance(node, Repeat):
        return max(_places(node.part), 1) * (node.least + 1 if node.most is None else node.most)
    return sum(_places(part) for branch in node.branches for part in branch)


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
