"""Several models behind one request: the graph, its server and a client. Nothing here loads torch."""

from typing import TYPE_CHECKING, Any

from lenscast.serve.call import log_id

if TYPE_CHECKING:
    from lenscast.serve.client import Client, ServerError

__all__ = ["Client", "ServerError", "log_id"]


def __getattr__(name: str) -> Any:
    """Every command imports this package for its defaults, and few need HTTP."""
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    from lenscast.serve import client

    return getattr(client, name)
