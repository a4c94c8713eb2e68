"""Work done ahead on threads and handed back in order. The project loader and `Stream` are built on it."""

import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class _Worker(threading.local):
    stops: tuple[threading.Event, ...] = ()  # of this thread's pool, and of every pool that waits for it


_worker = _Worker()


def cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def quit_if_stopped() -> None:
    """End the work on this thread if nobody waits for it any more. For loops that may run long without a result."""
    for stop in _worker.stops:
        if stop.is_set():
            raise CancelledError


@contextmanager
def threads(count: int) -> Iterator[ThreadPoolExecutor]:
    """A pool that, when the block ends, drops the work it has not begun and joins its threads."""
    stop = threading.Event()
    stops = (*_worker.stops, stop)
    pool = ThreadPoolExecutor(count, "lenscast-worker", initializer=lambda: setattr(_worker, "stops", stops))
    try:
        yield pool
    finally:
        stop.set()
        # The garbage collector may close an abandoned loop from one of these very threads, which cannot join itself.
        pool.shutdown(wait=stop not in _worker.stops, cancel_futures=True)


@contextmanager
def iterating(items: Iterable[T]) -> Iterator[Iterator[T]]:
    """An iterator over `items`. If it is a generator, the end of the block closes it, and so its threads and files."""
    iterator = iter(items)
    try:
        yield iterator
    finally:
        if isinstance(iterator, Generator):
            iterator.close()


def ordered_map(
    function: Callable[[T], R], items: Iterable[T], workers: int, ahead: int | None = None
) -> Generator[R, None, None]:
    """`map` on `workers` threads, or inline with 0, working on at most `ahead` items (twice `workers` unless given).

    `items` is read on the caller's thread. An error, from either, is raised in its turn, after the results before it.
    """
    if workers == 0:
        with iterating(items) as iterator:
            for item in iterator:
                yield function(item)
        return
    limit = 2 * workers if ahead is None else max(ahead, 1)
    with iterating(items) as iterator, threads(workers) as pool:
        futures = _submitted(pool, function, iterator)
        pending = deque(itertools.islice(futures, limit))
        while pending:
            result = pending.popleft().result()
            pending.extend(itertools.islice(futures, 1))
            yield result


def _submitted(pool: ThreadPoolExecutor, function: Callable[[T], R], items: Iterator[T]) -> Iterator[Future[R]]:
    try:
        for item in items:
            yield pool.submit(function, item)
    except Exception as error:
        failed: Future[R] = Future()
        failed.set_exception(error)
        yield failed


def prefetch(items: Iterable[T], depth: int) -> Generator[T, None, None]:
    """The same items, made on a thread that keeps up to `depth` of them ready; 0 makes them inline."""
    end: Any = object()
    with iterating(items) as iterator:
        fetched = ordered_map(lambda _: next(iterator, end), itertools.repeat(None), min(depth, 1), depth)
        with iterating(fetched):
            yield from itertools.takewhile(lambda item: item is not end, fetched)
