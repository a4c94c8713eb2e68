"""Reading several inner streams in turn."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, nullcontext
from itertools import islice

from lenscast.core.parallel import threads
from lenscast.datasets.stream.graph import Item, Items, Key, Node


def interleaved(
    source: Node, key: Key, *, expand: Callable[[Item], Node], cycle: int, block: int, workers: int
) -> Items:
    """A block from each of `cycle` inner streams in turn. One that ends gives its place to the next."""
    turns: deque[_Turn] = deque()

    def close() -> None:
        for turn in turns:
            turn.inner.close()

    # The pool is joined before the inner streams are closed, since its threads may be inside them.
    with source.open(key) as items, ExitStack() as stack, threads(workers) if workers else nullcontext() as pool:
        stack.callback(close)
        waiting = (_Turn(inner, block, pool) for inner in _inners(items, key, expand))
        turns.extend(islice(waiting, cycle))
        while turns:
            count = 0
            for item in turns[0].take():
                count += 1
                yield item
            turn = turns.popleft()
            turns.extend([turn] if count == block else islice(waiting, 1))


def _inners(items: Iterator[Item], key: Key, expand: Callable[[Item], Node]) -> Iterator[Items]:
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


class _Turn:
    """An inner stream. With a pool, its next block is read while the others have their turns."""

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
