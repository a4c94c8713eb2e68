"""Parses a regular expression into a tree, from which a recogniser builds its automaton.

Python's `re` checks the syntax and says what each set of characters holds, so a pattern means what it means there.
"""

import re
import unicodedata
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

_MAX_STATES = 2000
_TOKEN = re.compile(
    r"""(?P<repeat> (?: [*+?] | \{\d+\} | \{\d*,\d*\} ) [?+]? )
      | (?P<open> \( (?: \?: | \?P<\w+> | (?!\?) ) ) | (?P<close> \) ) | (?P<bar> \| )
      | (?P<start> \^ | \\A ) | (?P<end> \$ | \\[Zz] )
      | (?P<refused> \(\?<?. | \\[bB1-9] )
      | (?P<one> \[ \^? \]? (?: \\. | [^]\\] )* \] | \\ (?: x.. | u.{4} | U.{8} | N\{.*?\} | 0[0-7]{,2} | . ) | . )""",
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class CharacterSet:
    """One character of a set."""

    test: re.Pattern[str]


@dataclass(frozen=True)
class Repeat:
    part: "Node"
    min_count: int
    max_count: int | None


@dataclass(frozen=True)
class Alternation:
    branches: tuple[tuple["Node", ...], ...]


Node = CharacterSet | Repeat | Alternation


class RegexTree:
    """A ValueError completes the sentence "The pattern ..." with what is wrong."""

    def __init__(self, source: str) -> None:
        self.source = unicodedata.normalize("NFC", source)
        self.character_sets: set[re.Pattern[str]] = set()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", FutureWarning)  # for [[:digit:]], which Python reads otherwise
                self._compiled = re.compile(self.source)
            self.tree = self._parse_group(_TOKEN.finditer(self.source.removeprefix("(?i)")))
        except _UnsupportedSyntax:
            raise
        except (re.error, OverflowError, RecursionError, ValueError, FutureWarning) as error:
            raise ValueError(f"is not a regular expression: {error}") from None
        if not 0 < _state_count(self.tree) <= _MAX_STATES:
            raise ValueError(f"must spell between 1 and {_MAX_STATES:,} characters")

    def matches(self, text: str) -> bool:
        return self._compiled.fullmatch(text) is not None

    def _parse_group(self, tokens: Iterator[re.Match[str]]) -> Alternation:
        """Reads up to the bracket that closes this group."""
        branches: list[list[Node]] = [[]]
        for token in tokens:
            kind, parts = token.lastgroup, branches[-1]
            if kind == "close":
                break
            if kind == "bar":
                branches.append([])
            elif kind == "open":
                parts.append(self._parse_group(tokens))
            elif kind == "one":
                self.character_sets.add(test := re.compile(token[0], self._compiled.flags))
                parts.append(CharacterSet(test))
            elif kind == "repeat" and token[0][1:][-1:] != "+":
                parts.append(Repeat(parts.pop(), *_bounds(token[0])))
            elif not _is_outer_anchor(token):
                raise _UnsupportedSyntax(f"uses '{token[0]}' in a way that a reader cannot follow")
        return Alternation(tuple(map(tuple, branches)))


class _UnsupportedSyntax(ValueError):
    pass


def _is_outer_anchor(token: re.Match[str]) -> bool:
    """Such anchors have no effect, since the whole text must match anyway."""
    if token.lastgroup == "start":
        return token.string[: token.start()].rstrip("(")[-1:] in ("", "|")
    return token.lastgroup == "end" and token.string[token.end() :].lstrip(")")[:1] in ("", "|")


def _bounds(repeat: str) -> tuple[int, int | None]:
    if repeat[0] != "{":
        return {"*": (0, None), "+": (1, None), "?": (0, 1)}[repeat[0]]
    numbers = repeat.strip("{}?").split(",")
    return int(numbers[0] or 0), int(numbers[-1]) if numbers[-1] else None


def _state_count(node: Node) -> int:
    if isinstance(node, CharacterSet):
        return 1
    if isinstance(node, Repeat):
        return max(_state_count(node.part), 1) * (node.min_count + 1 if node.max_count is None else node.max_count)
    return sum(_state_count(part) for branch in node.branches for part in branch)
