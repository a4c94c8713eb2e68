"""The nodes of a stream's graph, and how the graph is sharded between worker processes."""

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

PassKey = tuple[int, ...]
"""Identifies the pass, repetition and inner stream being read.

It seeds shuffles, so that they do not depend on timing.
"""


@dataclass(frozen=True)
class StreamNode:
    """A source, `read(key)`, or a step, `read(source, key)`."""

    read: Callable[..., Items]
    source: "StreamNode | None" = None
    # A step that `moves` items never looks into them; one that `groups` them gives lists of items.
    kind: Literal["moves", "groups"] | None = None

    def open(self, key: PassKey) -> AbstractContextManager[Iterator[Item]]:
        return iterating(self.read(self.source, key) if self.source else self.read(key))


@dataclass(frozen=True)
class MapStep:
    """The step that applies a function to each item independently."""

    change: Callable[[Item], Item]
    workers: int = 0

    def __call__(self, source: StreamNode, key: PassKey) -> Items:
        with source.open(key) as items:
            yield from ordered_map(self.change, items, self.workers)


def slice_items(source: StreamNode, key: PassKey, *, start: int, stop: int | None, step: int = 1) -> Items:
    with source.open(key) as items:
        yield from islice(items, start, stop, step)


def shard_for_worker(node: StreamNode, index: int, count: int) -> StreamNode:
    """Select every `count`th item from `index` on. Maps are moved after the selection, so each runs in one process."""
    rest, maps = _split_off_maps(node)
    chosen = StreamNode(partial(slice_items, start=index, stop=None, step=count), rest)
    return StreamNode(_fuse_maps(maps), chosen)


def _split_off_maps(node: StreamNode) -> tuple[StreamNode, list[MapStep]]:
    """Split a graph into a node and the maps that, run after it, give the same items."""
    if node.source is None or not (node.kind or isinstance(node.read, MapStep)):
        return node, []
    source, maps = _split_off_maps(node.source)
    if isinstance(node.read, MapStep):
        return source, [*maps, node.read]
    if node.kind == "groups":
        each = _fuse_maps(maps)
        maps = [MapStep(lambda group: ([each.change(item) for item in group[0]], group[1]), each.workers)]
    return replace(node, source=source), maps


def _fuse_maps(maps: list[MapStep]) -> MapStep:
    def change(item: Item) -> Item:
        for step in maps:
            item = step.change(item)
        return item

    return MapStep(change, max((step.workers for step in maps), default=0))
