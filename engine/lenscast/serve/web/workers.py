"""The pool of threads that handle requests, and its bounded queue."""

import asyncio
import math
import queue
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from lenscast.serve.context import RequestContext, RequestError
from lenscast.serve.limits import Limits

T = TypeVar("T")


class WorkerPool:
    """Used from the event loop. The threads are daemons, so that an op that hangs cannot keep the process alive."""

    def __init__(self, limits: Limits) -> None:
        self.in_flight = 0  # being received, waiting or worked on, also past its deadline
        self._limits = limits
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], RequestContext, asyncio.Future[Any]]] = (
            queue.SimpleQueue()
        )
        self._deadlines = [math.inf] * limits.workers  # of what each works on
        for number in range(limits.workers):
            threading.Thread(target=self._work, args=(number,), name="lenscast-serve", daemon=True).start()

    @property
    def stuck(self) -> bool:
        """Whether every thread is a whole timeout past its deadline, so that only a restart helps."""
        return max(self._deadlines) + self._limits.seconds < time.perf_counter()

    async def run(
        self, receive: Callable[[], Awaitable[bytes]], work: Callable[[bytes], T], context: RequestContext
    ) -> T:
        """Reserve a place in the queue before reading the body, which bounds the memory in use."""
        if self.in_flight >= self._limits.workers + self._limits.queue:
            raise RequestError(f"The queue is full: {self._limits.queue} requests wait. Try again shortly.", 503)
        self.in_flight += 1
        try:
            body = await receive()
        except BaseException:
            self.in_flight -= 1
            raise
        future = asyncio.get_running_loop().create_future()
        self._jobs.put((lambda: work(body), context, future))
        result = await future
        if isinstance(result, BaseException):
            try:
                raise result
            finally:
                del result, future  # through its traceback they would form a cycle, and keep the body for a long time
        return result

    def _work(self, number: int) -> None:
        while True:
            self._run_job(number, *self._jobs.get())

    def _run_job(
        self, number: int, job: Callable[[], Any], context: RequestContext, future: asyncio.Future[Any]
    ) -> None:
        self._deadlines[number] = context.deadline
        try:
            context.check_deadline()
            self._set_result(future, job())
        except BaseException as error:
            self._set_result(future, error)
            del future
        self._deadlines[number] = math.inf

    def _set_result(self, future: asyncio.Future[Any], result: object) -> None:
        def finish() -> None:
            self.in_flight -= 1
            if not future.done():
                future.set_result(result)

        with suppress(RuntimeError):  # the server has ended
            future.get_loop().call_soon_threadsafe(finish)
