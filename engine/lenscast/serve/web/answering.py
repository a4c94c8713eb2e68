"""What every request for an answer goes through: the token, the limits, a worker, the log and the metrics."""

import asyncio
import hmac
import logging
import time
from collections.abc import Callable

from starlette.background import BackgroundTask
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from lenscast.serve.call import OpFailed, Refusal
from lenscast.serve.limits import Limits
from lenscast.serve.pipeline import Pipeline
from lenscast.serve.web.exchange import LOG_ID_HEADER, Exchange, json_reply
from lenscast.serve.web.kserve import VERSION
from lenscast.serve.web.metrics import Metrics
from lenscast.serve.web.workers import Workers

Protocol = Callable[[Exchange, bytes], Response]
"""From a request's body to its reply. It runs on a worker."""

_log = logging.getLogger("lenscast.serve")
_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class Service:
    def __init__(self, pipeline: Pipeline, limits: Limits, token: str | None) -> None:
        self.pipeline, self.limits, self._token = pipeline, limits, token
        self.workers = Workers(limits)
        self.metrics = Metrics(lambda: self.workers.in_flight)

    def admit(self, request: Request) -> None:
        """Refuse a request without the token, or for a model of another name."""
        if self._token:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode(), self._token.encode()):
                raise Refusal("This server needs its token, in the header 'Authorization: Bearer TOKEN'.", 401)
        name, named = self.pipeline.name, request.path_params
        if (named.get("name", name), named.get("version", VERSION)) != (name, VERSION):
            raise Refusal(f"The only model here is '{name}', in version {VERSION}.", 404)

    async def answer(self, protocol: Protocol, request: Request) -> Response:
        exchange, problem, cause = Exchange(self.pipeline, self.limits, request.headers), "", None
        try:
            response = await self._answer(protocol, request, exchange)
        except Refusal as error:
            status, problem = error.status, str(error)
        except ClientDisconnect:
            status, problem = 400, "The body was cut short."
        except OpFailed as error:
            status, problem, cause = 500, str(error), error.__cause__
        except Exception as error:
            status, problem, cause = 500, "The server failed. Its log says why, under this log id.", error
        exchange.take_log_id(None)  # the worker may have found one in the body
        if problem:
            response = refused(problem, status, log_id=exchange.log_id)
            await self._note(exchange, status, problem, cause)
            del cause  # its traceback may hold this frame
        else:
            response.background = BackgroundTask(self._note, exchange, 200)  # so that the caller does not wait for it
        response.raw_headers.append((LOG_ID_HEADER.lower().encode(), exchange.log_id.encode()))
        return response

    async def _note(
        self, exchange: Exchange, status: int, problem: str = "", cause: BaseException | None = None
    ) -> None:
        """A coroutine, or Starlette would take it off the event loop."""
        seconds = time.monotonic() - exchange.began
        self.metrics.note(status, seconds, exchange.call.times_ms)
        level = logging.ERROR if cause else logging.WARNING if status >= 500 else logging.INFO
        _log.log(level, "%d in %.1f ms%s", status, 1000 * seconds, problem and f": {problem!r}", exc_info=cause)

    async def _answer(self, protocol: Protocol, request: Request, exchange: Exchange) -> Response:
        if request.scope["query_string"]:
            exchange.take_log_id(request.query_params.get("log_id"))
            exchange.take_threshold(request.query_params.get("threshold"))
        self.admit(request)
        self._check_size(int(request.headers.get("content-length", 0)))
        if request.headers.get("content-encoding", "identity") != "identity":
            raise Refusal("The body should not be compressed: an image file is already.", 415)

        async def receive() -> bytes:
            chunks, size = [], 0
            async for chunk in request.stream():
                self._check_size(size := size + len(chunk))
                chunks.append(chunk)
            return b"".join(chunks)

        def work(body: bytes) -> Response:
            exchange.take_log_id(None)
            return protocol(exchange, body)

        try:
            async with asyncio.timeout(self.limits.seconds):
                return await self.workers.run(receive, work, exchange.call)
        except TimeoutError:
            raise Refusal(f"The request took more than the limit of {self.limits.seconds:g} s.", 504) from None

    def _check_size(self, size: int) -> None:
        if size > self.limits.body_bytes:
            raise Refusal(f"The body is larger than the limit of {self.limits.body_mb:g} MB.", 413)


def refused(message: str, status: int, **more: str) -> Response:
    response = json_reply({"error": message, **more}, status)
    response.headers.update(_ADVICE.get(status, {}))
    return response
