"""The threads that work on requests, and the bounded queue before them."""

import asyncio
import math
import queue
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from lenscast.serve.call import Call, Refusal
from lenscast.serve.limits import Limits

T = TypeVar("T")


class Workers:
    """Used from the event loop. The threads are daemons, so that an op that hangs cannot keep the process alive."""

    def __init__(self, limits: Limits) -> None:
        self.in_flight = 0  # being received, waiting or worked on, also past its deadline
        self._limits = limits
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Call, asyncio.Future[Any]]] = queue.SimpleQueue()
        self._deadlines = [math.inf] * limits.workers  # of what each works on
        for number in range(limits.workers):
            threading.Thread(target=self._work, args=(number,), name="lenscast-serve", daemon=True).start()

    @property
    def stuck(self) -> bool:
        """Whether every thread has overrun by as long again as a request may take, so that only a restart helps."""
        return max(self._deadlines) + self._limits.seconds < time.monotonic()

    async def run(self, receive: Callable[[], Awaitable[bytes]], work: Callable[[bytes], T], call: Call) -> T:
        """The place is taken before the body is read, which bounds the memory."""
        if self.in_flight >= self._limits.workers + self._limits.queue:
            raise Refusal(f"The queue is full: {self._limits.queue} requests wait. Try again shortly.", 503)
        self.in_flight += 1
        try:
            body = await receive()
        except BaseException:
            self.in_flight -= 1
            raise
        future = asyncio.get_running_loop().create_future()
        self._jobs.put((lambda: work(body), call, future))
        result = await future
        if isinstance(result, BaseException):
            try:
                raise result
            finally:
                del result, future  # through its traceback they would form a cycle, and keep the body for a long time
        return result

    def _work(self, number: int) -> None:
        while True:
            self._do(number, *self._jobs.get())

    def _do(self, number: int, job: Callable[[], Any], call: Call, future: asyncio.Future[Any]) -> None:
        self._deadlines[number] = call.deadline
        try:
            call.check_time()
            self._hand_over(future, job())
        except BaseException as error:
            self._hand_over(future, error)
            del future
        self._deadlines[number] = math.inf

    def _hand_over(self, future: asyncio.Future[Any], result: object) -> None:
        def finish() -> None:
            self.in_flight -= 1
            if not future.done():
                future.set_result(result)

        with suppress(RuntimeError):  # the server has ended
            future.get_loop().call_soon_threadsafe(finish)
