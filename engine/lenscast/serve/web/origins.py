"""Protects a server without a token from requests by web pages.

A cross-site request is recognised by its `Origin`. DNS rebinding is recognised by the `Host`, which is then a foreign
name and never an IP address.
"""

import ipaddress
import socket
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from lenscast.serve.web.service import error_response

_LOCAL_SUFFIXES = ".local", ".internal", ".home.arpa"  # reserved, so that nobody can register such a name


class SameOriginOnly:
    def __init__(self, app: ASGIApp, host: str, allowed_hosts: Collection[str], local_network: bool) -> None:
        self._app, self._local_network = app, local_network
        self._allowed = {_hostname(name) for name in allowed_hosts}
        self._names = self._allowed | {_hostname(name) for name in ("localhost", host, socket.gethostname())}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        problem = self._problem(Headers(scope=scope))
        await (error_response(problem, 403) if problem else self._app)(scope, receive, send)

    def _problem(self, headers: Headers) -> str | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        advice = "Start the server with a token, or with --allow-host and that name."
        if host and not self._is_allowed_host(_hostname(host)):
            return f"Without a token, this server does not answer under the name '{host:.100}'. {advice}"
        if origin is None or origin.lower().partition("://")[2] == host.lower() != "":
            return None
        if _hostname(origin) not in self._allowed:
            return f"Without a token, this server does not answer pages of '{origin:.100}'. {advice}"
        return None

    def _is_allowed_host(self, name: str) -> bool:
        if name in self._names or name.endswith(".localhost"):
            return True
        if self._local_network and ("." not in name or name.endswith(_LOCAL_SUFFIXES)):
            return True
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return False
        return True


def _hostname(address: str) -> str:
    """Return the host of `name`, `name:port`, `[::1]:port` or `https://name/`, in lower case."""
    host = address.lower().rpartition("://")[2].partition("/")[0]
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0].removesuffix(".")
