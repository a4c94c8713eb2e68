"""The steps that choose, order and change items."""

import itertools
import random
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from lenscast.core import parallel
from lenscast.datasets.stream.graph import Item, Items, Key, Node
from lenscast.datasets.stream.nests import map_leaves


def applied(function: Callable[..., Any], item: Item) -> Item:
    """The user's function on an element; as in tf.data, a plain tuple is spread over its arguments."""
    element, origin = item
    try:
        return function(*element) if type(element) is tuple else function(element), origin
    except Exception as error:
        if origin:
            error.add_note(f"The element came from {origin}.")
        raise


def filtered(source: Node, key: Key, *, predicate: Callable[..., Any]) -> Items:
    with source.open(key) as items:
        yield from (item for item in items if applied(predicate, item)[0])


def repeated(source: Node, key: Key, *, count: int | None) -> Items:
    for repetition in itertools.count() if count is None else range(count):
        parallel.quit_if_stopped()
        item = None
        with source.open((*key, repetition)) as items:
            for item in items:
                yield item
        if item is None and count is None:  # repeating nothing for ever would hang
            return


def shuffled(source: Node, key: Key, *, size: int, seed: int, reshuffle: bool) -> Items:
    generator = random.Random(repr((seed, key if reshuffle else ())))
    with source.open(key) as items:
        buffer = list(itertools.islice(items, size))
        while buffer:
            place = generator.randrange(len(buffer))
            buffer[place], buffer[-1] = buffer[-1], buffer[place]
            yield buffer.pop()
            buffer.extend(itertools.islice(items, 1))


def prefetched(source: Node, key: Key, *, depth: int) -> Items:
    with source.open(key) as items:
        yield from parallel.prefetch(items, depth)


def grouped(source: Node, key: Key, *, size: int, shift: int, stride: int, drop_remainder: bool) -> Items:
    """Lists of `size` items, `stride` apart; each list starts `shift` items after the last."""
    span = (size - 1) * stride + 1
    held: deque[Item] = deque()
    with source.open(key) as items:
        while True:
            held.extend(itertools.islice(items, span - len(held)))
            if not held or (drop_remainder and len(held) < span):
                return
            yield list(itertools.islice(held, 0, None, stride)), held[0][1]
            for _ in range(min(shift, len(held))):
                held.popleft()
            deque(itertools.islice(items, max(shift - span, 0)), maxlen=0)


def concatenated(key: Key, *, sources: Sequence[Node]) -> Items:
    for number, source in enumerate(sources):
        with source.open((*key, number)) as items:
            yield from items


def zipped(key: Key, *, sources: Sequence[Node], places: Any) -> Items:
    """`places` is the nest to fill, with the number of a source in each leaf."""
    with ExitStack() as stack:
        for items in zip(*(stack.enter_context(source.open(key)) for source in sources), strict=False):
            elements, origins = zip(*items, strict=True)
            yield map_leaves(elements.__getitem__, places), next(filter(None, origins), None)
