"""Handles each inference request: authentication, limits, a worker thread, logging and metrics."""

import asyncio
import hmac
import logging
import time
from collections.abc import Callable

from starlette.background import BackgroundTask
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from lenscast.serve.context import OpError, RequestError
from lenscast.serve.limits import Limits
from lenscast.serve.pipeline import Pipeline
from lenscast.serve.web.exchange import LOG_ID_HEADER, Exchange, json_response
from lenscast.serve.web.kserve import VERSION
from lenscast.serve.web.metrics import Metrics
from lenscast.serve.web.workers import WorkerPool

Handler = Callable[[Exchange, bytes], Response]
"""Turns a request's body into its response, on a worker thread."""

_log = logging.getLogger("lenscast.serve")
_STATUS_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class Service:
    def __init__(self, current: Callable[[], Pipeline], limits: Limits, token: str | None) -> None:
        self._current, self.limits, self._token = current, limits, token
        self.workers = WorkerPool(limits)
        self.metrics = Metrics(lambda: self.workers.in_flight)

    @property
    def pipeline(self) -> Pipeline:
        return self._current()

    def authorize(self, request: Request) -> None:
        """Refuse a request without the token, or for a model of another name."""
        if self._token:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode(), self._token.encode()):
                raise RequestError("This server needs its token, in the header 'Authorization: Bearer TOKEN'.", 401)
        name, named = self.pipeline.name, request.path_params
        if (named.get("name", name), named.get("version", VERSION)) != (name, VERSION):
            raise RequestError(f"The only model here is '{name}', in version {VERSION}.", 404)

    async def answer(self, handler: Handler, request: Request) -> Response:
        exchange, problem, cause = Exchange(self.pipeline, self.limits, request.headers), "", None
        try:
            response = await self._answer(handler, request, exchange)
        except RequestError as error:
            status, problem = error.status, str(error)
        except ClientDisconnect:
            status, problem = 400, "The body was cut short."
        except OpError as error:
            status, problem, cause = 500, str(error), error.__cause__
        except Exception as error:
            status, problem, cause = 500, "The server failed. Its log says why, under this log id.", error
        exchange.set_log_id(None)  # the worker may have found one in the body
        if problem:
            response = error_response(problem, status, log_id=exchange.log_id)
            await self._record(exchange, status, problem, cause)
            del cause  # its traceback may hold this frame
        else:
            response.background = BackgroundTask(self._record, exchange, 200)  # so that the caller does not wait for it
        response.raw_headers.append((LOG_ID_HEADER.lower().encode(), exchange.log_id.encode()))
        return response

    async def _record(
        self, exchange: Exchange, status: int, problem: str = "", cause: BaseException | None = None
    ) -> None:
        """This is a coroutine, because Starlette would run a plain function in a thread."""
        seconds = time.perf_counter() - exchange.started
        self.metrics.record(status, seconds, exchange.context.times_ms)
        for passes, unfamiliar in exchange.verdicts if status == 200 else ():
            self.metrics.verdicts.record(None if passes is None else bool(passes), unfamiliar, id(exchange.pipeline))
        level = logging.ERROR if cause else logging.WARNING if status >= 500 else logging.INFO
        _log.log(level, "%d in %.1f ms%s", status, 1000 * seconds, problem and f": {problem!r}", exc_info=cause)

    async def _answer(self, handler: Handler, request: Request, exchange: Exchange) -> Response:
        if request.scope["query_string"]:
            exchange.set_log_id(request.query_params.get("log_id"))
            exchange.set_threshold(request.query_params.get("threshold"))
        self.authorize(request)
        self._check_size(int(request.headers.get("content-length", 0)))
        if request.headers.get("content-encoding", "identity") != "identity":
            raise RequestError("The body should not be compressed: an image file is already.", 415)

        async def receive() -> bytes:
            chunks, size = [], 0
            async for chunk in request.stream():
                self._check_size(size := size + len(chunk))
                chunks.append(chunk)
            return b"".join(chunks)

        def work(body: bytes) -> Response:
            exchange.set_log_id(None)
            return handler(exchange, body)

        try:
            async with asyncio.timeout(self.limits.seconds):
                return await self.workers.run(receive, work, exchange.context)
        except TimeoutError:
            raise RequestError(f"The request took more than the limit of {self.limits.seconds:g} s.", 504) from None

    def _check_size(self, size: int) -> None:
        if size > self.limits.body_bytes:
            raise RequestError(f"The body is larger than the limit of {self.limits.body_mb:g} MB.", 413)


def error_response(message: str, status: int, **more: str) -> Response:
    response = json_response({"error": message, **more}, status)
    response.headers.update(_STATUS_HEADERS.get(status, {}))
    return response
