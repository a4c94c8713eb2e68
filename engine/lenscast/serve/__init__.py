"""Pipelines of models, their HTTP server and its client. Nothing here imports torch."""

from typing import TYPE_CHECKING, Any

from lenscast.serve.context import log_id

if TYPE_CHECKING:
    from lenscast.serve.client import Client, ServerError

__all__ = ["Client", "ServerError", "log_id"]


def __getattr__(name: str) -> Any:
    """Import the client on first use. Every command imports this package, and few of them need HTTP."""
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    from lenscast.serve import client

    return getattr(client, name)
