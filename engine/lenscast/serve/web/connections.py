"""Closes connections whose clients have stalled, since each holds a file descriptor. Uvicorn times only idle ones."""

import asyncio
import sys
import time
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from lenscast.serve.limits import KEEP_ALIVE_S, MAX_CONNECTIONS, READ_TIMEOUT_S, Limits

_SPARE_FILES = 96  # for the event loop, the runtimes and the ops, and for connections that are being accepted


class Connections:
    """The open connections. Uvicorn creates each with `protocol`, and calls `close_overdue` every second."""

    def __init__(self, limits: Limits) -> None:
        self.open: set[Connection] = set()
        self.reply_timeout = limits.seconds + READ_TIMEOUT_S
        self._capacity = _capacity()

    def protocol(self, **arguments: Any) -> "Connection":
        return Connection(self, **arguments)

    def add(self, connection: "Connection") -> None:
        """At capacity, drop the connection that has waited longest for its client."""
        self.open.add(connection)
        if len(self.open) > self._capacity:
            min(self.open, key=lambda each: (each.answering, each.since)).abort()

    async def close_overdue(self) -> None:
        now = time.perf_counter()
        for connection in [each for each in self.open if now > each.since + each.timeout]:
            connection.abort()


class Connection(HttpToolsProtocol):
    """A connection that always has a deadline: for the headers, the body, the response or the next request."""

    def __init__(self, connections: Connections, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._connections, self._in_headers = connections, False
        self._wait(READ_TIMEOUT_S)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.open.discard(self)
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._in_headers = True
        if not self.answering:
            self._wait(READ_TIMEOUT_S)

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        if self.cycle:
            self.cycle.transport = _ResponseTransport(self.transport)
        self._in_headers = False
        if not self.answering:
            self._wait(READ_TIMEOUT_S)

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        if not (self.answering or self.cycle.response_complete):
            self._wait(READ_TIMEOUT_S)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        if self.cycle.response_complete:
            self._wait(KEEP_ALIVE_S)
        else:
            self._wait(self._connections.reply_timeout, answering=True)

    def on_response_complete(self) -> None:
        pipelined, unread = bool(self.pipeline), self.cycle.more_body
        super().on_response_complete()
        if pipelined or unread:  # a client that was refused early may send its whole body before it reads the reply
            self._wait(self._connections.reply_timeout, answering=pipelined)
        else:
            self._wait(READ_TIMEOUT_S if self._in_headers else KEEP_ALIVE_S)

    def abort(self) -> None:
        """Closing would wait for a client that does not read."""
        self._connections.open.discard(self)
        self.transport.abort()

    def _wait(self, timeout: float, answering: bool = False) -> None:
        self.since, self.timeout, self.answering = time.perf_counter(), timeout, answering


class _ResponseTransport(asyncio.Transport):
    """Sends a response's headers together with its body.

    Were the server killed between the two, a proxy would pass on half a response, and not ask another replica.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._held = transport, b""

    def write(self, data: bytes | bytearray | memoryview) -> None:
        held, self._held = self._held, self._held + data
        if held:
            self._flush()
        else:
            asyncio.get_running_loop().call_soon(self._flush)  # in case no body follows

    def is_closing(self) -> bool:
        return self._transport.is_closing()

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        data, self._held = self._held, b""
        if data and not self.is_closing():
            self._transport.write(data)


def _capacity() -> int:
    if sys.platform == "win32":
        return MAX_CONNECTIONS
    import resource

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if limit == resource.RLIM_INFINITY:
        return MAX_CONNECTIONS
    return max(1, min(MAX_CONNECTIONS, limit - _SPARE_FILES))
