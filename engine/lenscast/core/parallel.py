"""Thread pools that prefetch work and return the results in order. The loader and `Stream` use them."""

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


class _ThreadState(threading.local):
    stops: tuple[threading.Event, ...] = ()  # of this thread's pool, and of every pool that waits for it


_thread_state = _ThreadState()


def cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def quit_if_stopped() -> None:
    """Raise `CancelledError` if this thread's pool has been shut down. Call it in long loops."""
    for stop in _thread_state.stops:
        if stop.is_set():
            raise CancelledError


@contextmanager
def threads(count: int) -> Iterator[ThreadPoolExecutor]:
    """Open a thread pool. On exit, it cancels pending work and joins its threads."""
    stop = threading.Event()
    stops = (*_thread_state.stops, stop)
    pool = ThreadPoolExecutor(count, "lenscast-worker", initializer=lambda: setattr(_thread_state, "stops", stops))
    try:
        yield pool
    finally:
        stop.set()
        # The garbage collector may close an abandoned loop from one of these very threads, which cannot join itself.
        pool.shutdown(wait=stop not in _thread_state.stops, cancel_futures=True)


@contextmanager
def iterating(items: Iterable[T]) -> Iterator[Iterator[T]]:
    """Open an iterator over `items`. On exit, a generator is closed, which releases its threads and files."""
    iterator = iter(items)
    try:
        yield iterator
    finally:
        if isinstance(iterator, Generator):
            iterator.close()


def ordered_map(
    function: Callable[[T], R], items: Iterable[T], workers: int, ahead: int | None = None
) -> Generator[R, None, None]:
    """Like `map`, on `workers` threads (inline if 0), with at most `ahead` items in flight (default: 2 x workers).

    `items` is read on the caller's thread. An error is raised in order, after the results that precede it.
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
    """Yield the same items from a background thread that keeps up to `depth` ready. With 0, no thread is used."""
    end: Any = object()
    with iterating(items) as iterator:
        fetched = ordered_map(lambda _: next(iterator, end), itertools.repeat(None), min(depth, 1), depth)
        with iterating(fetched):
            yield from itertools.takewhile(lambda item: item is not end, fetched)
