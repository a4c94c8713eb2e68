"""Parses and prints the chain language. This module does not know which ops exist.

chain := step ('=>' step)*  |  step ('||' step)*
step  := ['!'] (NAME ['(' NAME '=' value, ... ')']  |  '(' chain ')') ['@' NUMBER]
value := NUMBER | NAME | quoted text | '(' value, ... ')' | '[' value, ... ']'
"""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from lenscast.core.errors import LenscastError

THEN, OR = "=>", "||"
MAX_DEPTH = 32

T = TypeVar("T")

Path = tuple[int, ...]
"""The index of a step in the chain, followed by its index in each nested group."""

_NAME = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
_TOKEN = re.compile(
    rf"""(?P<space>[\s\ufeff]+|\\(?=\s)|\#[^\n]*)
    |(?P<number>[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<name>{_NAME})
    |(?P<text>"(?:[^"]|"")*"|'(?:[^']|'')*')
    |(?P<sign>=>|\|\||->|[^"'])""",
    re.VERBOSE,
)
_KEYWORDS = {"true": True, "false": False, "none": None}
_HINTS = {
    "->": " Write '=>' to apply steps in order.",
    ">": " Write '=>' to apply steps in order.",
    "=": " Write '=>' to apply steps in order.",
    "|": " Write '||' to pick one step.",
    "%": " A probability runs from 0 to 1, as in Flip@0.5.",
    ",": " Decimals take a point, as in Flip@0.5, and steps are joined by '=>'.",
}


class ChainError(LenscastError):
    """An error in a chain's text. `offset` counts characters from 0; `line` and `column` count from 1."""

    def __init__(self, reason: str, text: str, offset: int) -> None:
        self.reason, self.text, self.offset = reason, text, offset
        start = text.rfind("\n", 0, offset) + 1
        self.line, self.column = text.count("\n", 0, offset) + 1, offset - start + 1
        self.place = f"line {self.line}, column {self.column}" if "\n" in text else f"column {self.column}"
        shown = max(start, offset - 40)
        excerpt = text[shown : offset + 30].partition("\n")[0].replace("\t", " ")
        super().__init__(f"In the chain at {self.place}: {reason}\n  {excerpt}\n  {' ' * (offset - shown)}^")

    def __reduce__(self) -> tuple[type, tuple[str, str, int]]:
        return type(self), (self.reason, self.text, self.offset)


@dataclass(frozen=True)
class Step:
    """A named op with the parameters given in the text."""

    name: str
    params: dict[str, Any] = field(default_factory=dict)
    p: float = 1.0
    off: bool = False
    offset: int = field(default=0, compare=False, repr=False)
    param_offsets: dict[str, int] = field(default_factory=dict, compare=False, repr=False)

    def __str__(self) -> str:
        params = ", ".join(f"{name}={format_value(value)}" for name, value in self.params.items())
        return _with_modifiers(self, f"{self.name}({params})" if params else self.name)


@dataclass(frozen=True)
class Group:
    """Steps in brackets: all in order (`THEN`), or one of them (`OR`)."""

    kind: str = THEN
    steps: tuple["Node", ...] = ()
    p: float = 1.0
    off: bool = False

    def __str__(self) -> str:
        return _with_modifiers(self, f"({f' {self.kind} '.join(map(str, self.steps))})")


Node = Step | Group


def parse(text: str) -> tuple[Node, ...]:
    """Return the top-level steps of a chain. `A || B` counts as one step."""
    parser = _Parser(text)
    if parser.next.kind == "end":
        return ()
    group = parser.chain(0)
    if parser.next.text == ")":
        raise parser.error("this bracket closes nothing.")
    if parser.next.kind != "end":
        raise parser.expected("'=>' or '||'")
    return group.steps if group.kind == THEN else (group,)


def unparse(steps: tuple[Node, ...]) -> str:
    text = f" {THEN} ".join(map(str, steps))
    bare = len(steps) == 1 and isinstance(steps[0], Group) and steps[0] == Group(OR, steps[0].steps)
    return text[1:-1] if bare else text


def walk(steps: tuple[Node, ...], parent: Path = ()) -> Iterator[tuple[Path, Node]]:
    """Yield every node with its path, in the order of the text."""
    for position, node in enumerate(steps):
        yield (*parent, position), node
        if isinstance(node, Group):
            yield from walk(node.steps, (*parent, position))


def format_value(value: Any) -> str:
    """Format a parameter's value in the chain language."""
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        bare = re.fullmatch(_NAME, value) and value.lower() not in _KEYWORDS
        return value if bare else '"' + value.replace('"', '""') + '"'
    if isinstance(value, tuple | list):
        return f"({', '.join(map(format_value, value))})"
    return repr(value)


def _with_modifiers(node: Node, text: str) -> str:
    return f"{'!' * node.off}{text}{'' if node.p == 1 else f'@{node.p!r}'}"


class _Token(NamedTuple):
    kind: str
    text: str
    offset: int


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = self._tokens()
        self.next = next(self.tokens)

    def _tokens(self) -> Iterator[_Token]:
        offset = 0
        while offset < len(self.text):
            match = _TOKEN.match(self.text, offset)
            if not match:
                raise ChainError("this quotation mark is never closed.", self.text, offset)
            if match.lastgroup != "space":
                yield _Token(str(match.lastgroup), match[0], offset)
            offset = match.end()
        yield _Token("end", "", len(self.text.rstrip()))

    def advance(self) -> _Token:
        token, self.next = self.next, next(self.tokens, self.next)
        return token

    def accept(self, sign: str) -> bool:
        return self.next.text == sign and bool(self.advance())

    def error(self, reason: str, token: _Token | None = None) -> ChainError:
        return ChainError(reason, self.text, (token or self.next).offset)

    def expected(self, what: str) -> ChainError:
        found = f"found '{self.next.text}'" if self.next.text else "the chain ends"
        return self.error(f"expected {what}, but {found}.{_HINTS.get(self.next.text, '')}")

    def chain(self, depth: int) -> Group:
        steps = [self.step(depth)]
        kind = OR if self.next.text == OR else THEN
        while self.accept(kind):
            steps.append(self.step(depth))
        if self.next.text in (THEN, OR):
            raise self.error("'=>' and '||' cannot be mixed without brackets. Write A => (B || C) or (A => B) || C.")
        return Group(kind, tuple(steps))

    def step(self, depth: int) -> Node:
        off = self.accept("!")
        first = self.next
        node: Node
        if depth > MAX_DEPTH:
            raise self.error("the brackets are nested too deeply.")
        if self.accept("("):
            node = self.chain(depth + 1)
            self.close(first, ")", "'=>', '||' or ')'")
        elif first.kind == "name":
            node = Step(self.advance().text, offset=first.offset)
            if self.next.text == "(":
                step = node
                self.bracketed_list(lambda: self.parameter(step))
        else:
            raise self.expected("the name of an op")
        return replace(node, off=off, p=self.probability() if self.accept("@") else 1.0)

    def probability(self) -> float:
        if self.next.kind != "number":
            raise self.expected("a probability, as in Flip@0.5")
        if not 0 <= float(self.next.text) <= 1:
            raise self.error(f"a probability runs from 0 to 1, so it cannot be {self.next.text}.")
        return float(self.advance().text)

    def parameter(self, step: Step) -> None:
        name = self.advance()
        if name.kind != "name" or not self.accept("="):
            raise self.error("a parameter is written name=value, as in Rotate(degrees=15).", name)
        if name.text in step.params:
            raise self.error(f"'{name.text}' is given twice.", name)
        step.params[name.text], step.param_offsets[name.text] = self.value(0), name.offset

    def value(self, depth: int) -> Any:
        kind, text, _ = self.next
        if text in ("(", "[") and depth < MAX_DEPTH:
            return tuple(self.bracketed_list(lambda: self.value(depth + 1)))
        if kind not in ("number", "name", "text"):
            raise self.expected("a value")
        if kind == "number" and not math.isfinite(float(text)):
            raise self.error("this number is too large.")
        self.advance()
        if kind == "number":
            return int(text) if text.lstrip("+-").isdigit() else float(text)
        return _KEYWORDS.get(text.lower(), text) if kind == "name" else text[1:-1].replace(text[0] * 2, text[0])

    def bracketed_list(self, item: Callable[[], T]) -> list[T]:
        opening = self.advance()
        closing = ")" if opening.text == "(" else "]"
        items = []
        while self.next.text not in (closing, ""):
            items.append(item())
            if not self.accept(","):
                break
        self.close(opening, closing, f"',' or '{closing}'")
        return items

    def close(self, opening: _Token, closing: str, what: str) -> None:
        if self.next.kind == "end":
            raise self.error("this bracket is never closed.", opening)
        if not self.accept(closing):
            raise self.expected(what)
