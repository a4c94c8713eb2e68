"""One request on its way through a pipeline, and the ways in which it can fail."""

import math
import time
from contextvars import ContextVar
from dataclasses import dataclass, field

from lenscast.core.errors import LenscastError
from lenscast.core.images import Intensity

LOG_ID = ContextVar("log_id", default="-")


def log_id() -> str:
    """The log id of the request that this thread works on; '-' outside the server."""
    return LOG_ID.get()


class StepError(LenscastError):
    """`step` is the name of the op at fault, or ''."""

    def __init__(self, message: str, step: str = "") -> None:
        super().__init__(message)
        self.step = step


class OpFailed(StepError):
    """An op failed on one request."""


class Refusal(LenscastError):
    """No op is at fault. `status` is HTTP's."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


@dataclass(slots=True)
class Call:
    threshold: float | None = None  # in place of every model's own
    deadline: float = math.inf  # by time.monotonic
    most_pixels: int | None = None  # the server's limit, which also bounds the number of tiles
    intensity: Intensity | None = None  # the pipeline's range for deep samples, for an op without its own
    times_ms: dict[str, float] = field(default_factory=dict)  # by op

    def check_time(self) -> None:
        """Nobody waits for the answer after the deadline, so the work ends."""
        if time.monotonic() > self.deadline:
            raise Refusal("The request ran out of time.", 504)
