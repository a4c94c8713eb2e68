"""Runs the HTTP server until it gets a signal to stop."""

import atexit
import errno
import gc
import ipaddress
import logging
import math
import re
import signal
import socket
from collections.abc import Callable, Collection

import uvicorn
from starlette.types import ASGIApp

from lenscast.core.errors import LenscastError
from lenscast.serve.context import log_id
from lenscast.serve.limits import KEEP_ALIVE_S, LOOPBACK, PORT, Limits
from lenscast.serve.pipeline import Pipeline
from lenscast.serve.web.connections import Connections
from lenscast.serve.web.origins import SameOriginOnly
from lenscast.serve.web.routes import application

_DEFAULT_LIMITS = Limits()


def serve(
    current: Callable[[], Pipeline],
    host: str = LOOPBACK,
    port: int = PORT,
    *,
    ready: Callable[[str], object],
    token: str | None = None,
    no_token: bool = False,
    allowed_hosts: Collection[str] = (),
    limits: Limits = _DEFAULT_LIMITS,
) -> None:
    """Serve on the main thread, and pass the URL to `ready`. SIGTERM or Ctrl+C drains the requests and returns.

    Each request is answered by the pipeline that `current` gives as it arrives.
    """
    if token and not re.fullmatch(r"[!-~]+", token):
        raise LenscastError("A token should be ASCII letters, digits and signs, without spaces.")
    app: ASGIApp = application(current, limits, token)
    if not token:  # a token already keeps web pages out
        app = SameOriginOnly(app, host, allowed_hosts, local_network=no_token)
    connections = Connections(limits)
    config = uvicorn.Config(
        app,
        http=connections.protocol,  # type: ignore[arg-type]
        callback_notify=connections.close_overdue,
        timeout_notify=0,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_S,
        timeout_graceful_shutdown=math.ceil(limits.seconds) + 1,
    )
    config.load()
    server = uvicorn.Server(config)
    for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises the signal again as it ends, which is no failure
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    gc.freeze()  # long-lived objects are not scanned again, which shortens the collector's pauses
    atexit.register(gc.unfreeze)  # or libraries built with nanobind report leaks at the exit
    gc.set_threshold(700)  # the command line raises this default, but a cycle may hold an image
    with _listen(host, port, may_be_public=bool(token) or no_token) as listener:
        ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        server.run([listener])


def log_to_stderr(level: str) -> None:
    """Log to standard error. Every line has its request's log id, including lines from a Python op."""

    def with_log_id(record: logging.LogRecord) -> bool:
        record.log_id = log_id()
        return True

    handler = logging.StreamHandler()
    handler.addFilter(with_log_id)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s [%(log_id)s] %(message)s"))
    logging.basicConfig(level=level.upper(), handlers=[handler])
    for name in ("uvicorn", "asyncio", "PIL"):
        logging.getLogger(name).setLevel(logging.WARNING)
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # the reply says what was wrong


def _listen(host: str, port: int, may_be_public: bool) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        if not (may_be_public or ipaddress.ip_address(address[0]).is_loopback):
            raise LenscastError(
                f"On {host}, anybody on the network could use the server. Set a token with --token or "
                "LENSCAST_TOKEN, or pass --no-token to go without."
            )
        listener = socket.create_server(address[:2], family=family)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise LenscastError(f"Port {port} is in use. Stop the program that has it, or choose another.") from None
        raise LenscastError(f"The server cannot listen on '{host}', port {port}: {error}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # else a reply's body waits 40 ms for its headers
    return listener
