"""The callback through which long operations report progress."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with (message, done, total), where total is 0 while unknown. It may raise `Cancelled`."""


def silent(message: str, done: int, total: int) -> None:
    """Ignore progress. This is the default callback."""
