"""How long work tells its caller where it is."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with (what is being done, done, total); total is 0 while unknown. It may raise `Cancelled`."""


def silent(message: str, done: int, total: int) -> None:
    """The callback of a caller that does not watch."""
