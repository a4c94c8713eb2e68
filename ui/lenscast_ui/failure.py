"""An error as the window shows it."""

import logging
import traceback

from lenscast.core.errors import explain


class Failure(Exception):
    """`details` is a traceback for an internal error; `error` is the original, where it could be kept."""

    def __init__(self, message: str, details: str = "", error: BaseException | None = None) -> None:
        super().__init__(message, details, error)
        self.message, self.details, self.error = message, details, error

    def __str__(self) -> str:
        return self.message

    def log(self) -> None:
        level = logging.ERROR if self.details else logging.INFO
        logging.getLogger(__name__).log(level, f"{self.message}\n{self.details}".rstrip())

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        if isinstance(error, Failure):
            return error
        if message := explain(error):
            return cls(message, "", error)
        message = f"Lenscast had an internal error ({type(error).__name__}: {str(error)[:300]})."
        return cls(message, "".join(traceback.format_exception(error)))


def exit_cause(code: int | None) -> str:
    """Why a process ended, from its exit code, as words that follow 'The process'."""
    if code is None or code == 0:
        return "ended unexpectedly"
    if code == -9:
        return "was killed, which usually means that the computer ran out of memory"
    return f"crashed (signal {-code})" if code < 0 else f"ended with exit status {code}"
