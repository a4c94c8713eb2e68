"""The steps of a stream that filter, order, group, combine and interleave its items."""

import itertools
import random
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, nullcontext
from itertools import islice
from typing import Any

from lenscast.core import parallel
from lenscast.core.parallel import threads
from lenscast.datasets.stream.graph import Item, Items, PassKey, StreamNode
from lenscast.datasets.stream.nests import map_leaves


def apply_function(function: Callable[..., Any], item: Item) -> Item:
    """Call the user's function on an element. As in tf.data, a plain tuple is unpacked into its arguments."""
    element, origin = item
    try:
        return function(*element) if type(element) is tuple else function(element), origin
    except Exception as error:
        if origin:
            error.add_note(f"The element came from {origin}.")
        raise


def filter_items(source: StreamNode, key: PassKey, *, predicate: Callable[..., Any]) -> Items:
    with source.open(key) as items:
        yield from (item for item in items if apply_function(predicate, item)[0])


def repeat_items(source: StreamNode, key: PassKey, *, count: int | None) -> Items:
    for repetition in itertools.count() if count is None else range(count):
        parallel.quit_if_stopped()
        item = None
        with source.open((*key, repetition)) as items:
            for item in items:
                yield item
        if item is None and count is None:  # repeating nothing for ever would hang
            return


def shuffle_items(source: StreamNode, key: PassKey, *, size: int, seed: int, reshuffle: bool) -> Items:
    generator = random.Random(repr((seed, key if reshuffle else ())))
    with source.open(key) as items:
        buffer = list(itertools.islice(items, size))
        while buffer:
            index = generator.randrange(len(buffer))
            buffer[index], buffer[-1] = buffer[-1], buffer[index]
            yield buffer.pop()
            buffer.extend(itertools.islice(items, 1))


def prefetch_items(source: StreamNode, key: PassKey, *, depth: int) -> Items:
    with source.open(key) as items:
        yield from parallel.prefetch(items, depth)


def group_items(source: StreamNode, key: PassKey, *, size: int, shift: int, stride: int, drop_remainder: bool) -> Items:
    """Yield lists of `size` items, `stride` apart. Each list starts `shift` items after the last."""
    span = (size - 1) * stride + 1
    buffer: deque[Item] = deque()
    with source.open(key) as items:
        while True:
            buffer.extend(itertools.islice(items, span - len(buffer)))
            if not buffer or (drop_remainder and len(buffer) < span):
                return
            yield list(itertools.islice(buffer, 0, None, stride)), buffer[0][1]
            for _ in range(min(shift, len(buffer))):
                buffer.popleft()
            deque(itertools.islice(items, max(shift - span, 0)), maxlen=0)


def concatenate_items(key: PassKey, *, sources: Sequence[StreamNode]) -> Items:
    for number, source in enumerate(sources):
        with source.open((*key, number)) as items:
            yield from items


def zip_items(key: PassKey, *, sources: Sequence[StreamNode], places: Any) -> Items:
    """`places` is the nest to fill, with the number of a source in each leaf."""
    with ExitStack() as stack:
        for items in zip(*(stack.enter_context(source.open(key)) for source in sources), strict=False):
            elements, origins = zip(*items, strict=True)
            yield map_leaves(elements.__getitem__, places), next(filter(None, origins), None)


def interleave_items(
    source: StreamNode, key: PassKey, *, expand: Callable[[Item], StreamNode], cycle: int, block: int, workers: int
) -> Items:
    """Take a block from each of `cycle` inner streams in turn. One that ends is replaced by the next."""
    turns: deque[_InnerStream] = deque()

    def close() -> None:
        for turn in turns:
            turn.inner.close()

    # The pool is joined before the inner streams are closed, since its threads may be inside them.
    with source.open(key) as items, ExitStack() as stack, threads(workers) if workers else nullcontext() as pool:
        stack.callback(close)
        waiting = (_InnerStream(inner, block, pool) for inner in _inner_streams(items, key, expand))
        turns.extend(islice(waiting, cycle))
        while turns:
            count = 0
            for item in turns[0].take():
                count += 1
                yield item
            turn = turns.popleft()
            turns.extend([turn] if count == block else islice(waiting, 1))


def _inner_streams(items: Iterator[Item], key: PassKey, expand: Callable[[Item], StreamNode]) -> Iterator[Items]:
    def inner(number: int, item: Item) -> Items:
        with expand(item).open((*key, number)) as parts:
            for element, origin in parts:
                yield element, origin or item[1]

    def failing(error: Exception) -> Items:
        yield from ()
        raise error

    try:
        for number, item in enumerate(items):
            yield inner(number, item)
    except Exception as error:  # raised in its turn, after the items that come before it
        yield failing(error)


class _InnerStream:
    """One inner stream of an interleave. With a pool, its next block is read ahead."""

    def __init__(self, inner: Items, block: int, pool: Executor | None) -> None:
        self.inner, self.block, self.pool = inner, block, pool
        if pool:
            self.ahead = pool.submit(self._read)

    def _read(self) -> tuple[list[Item], Exception | None]:
        items: list[Item] = []
        try:
            items.extend(islice(self.inner, self.block))
        except Exception as error:
            return items, error
        return items, None

    def take(self) -> Iterator[Item]:
        if not self.pool:
            yield from islice(self.inner, self.block)
            return
        items, error = self.ahead.result()
        if len(items) == self.block:
            self.ahead = self.pool.submit(self._read)
        yield from items
        if error:
            raise error
