"""What a stream is made of, and how several processes divide its work."""

from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, Literal

from lenscast.core.parallel import iterating, ordered_map

Item = tuple[Any, str | None]
"""An element, and the file and line that it came from."""

Items = Generator[Item, None, None]

Key = tuple[int, ...]
"""Which pass, repetition and inner stream is being read. Shuffles draw from it, so timing cannot change them."""


@dataclass(frozen=True)
class Node:
    """A source, `read(key)`, or a step, `read(source, key)`."""

    read: Callable[..., Items]
    source: "Node | None" = None
    # A step that `moves` items never looks into them; one that `groups` them gives lists of items.
    kind: Literal["moves", "groups"] | None = None

    def open(self, key: Key) -> AbstractContextManager[Iterator[Item]]:
        return iterating(self.read(self.source, key) if self.source else self.read(key))


@dataclass(frozen=True)
class Mapped:
    """The step that changes each item by itself."""

    change: Callable[[Item], Item]
    workers: int = 0

    def __call__(self, source: Node, key: Key) -> Items:
        with source.open(key) as items:
            yield from ordered_map(self.change, items, self.workers)


def sliced(source: Node, key: Key, *, start: int, stop: int | None, step: int = 1) -> Items:
    with source.open(key) as items:
        yield from islice(items, start, stop, step)


def share(node: Node, index: int, count: int) -> Node:
    """Every `count`th item from `index` on. Maps are put off until after that choice, so each runs in one process."""
    rest, maps = _without_maps(node)
    chosen = Node(partial(sliced, start=index, stop=None, step=count), rest)
    return Node(_joined(maps), chosen)


def _without_maps(node: Node) -> tuple[Node, list[Mapped]]:
    """A node and the maps that, run after it, give the same items as `node`."""
    if node.source is None or not (node.kind or isinstance(node.read, Mapped)):
        return node, []
    source, maps = _without_maps(node.source)
    if isinstance(node.read, Mapped):
        return source, [*maps, node.read]
    if node.kind == "groups":
        each = _joined(maps)
        maps = [Mapped(lambda group: ([each.change(item) for item in group[0]], group[1]), each.workers)]
    return replace(node, source=source), maps


def _joined(maps: list[Mapped]) -> Mapped:
    def change(item: Item) -> Item:
        for step in maps:
            item = step.change(item)
        return item

    return Mapped(change, max((step.workers for step in maps), default=0))
