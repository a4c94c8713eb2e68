"""The context of one request in a pipeline, and the errors that it can end in."""

import math
import time
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from lenscast.core.errors import LenscastError

if TYPE_CHECKING:  # every command imports this module, and should not wait for OpenCV
    from lenscast.core.intensity_range import Intensity

LOG_ID = ContextVar("log_id", default="-")


def log_id() -> str:
    """Return the log id of the request that this thread is handling, or '-' outside the server."""
    return LOG_ID.get()


class StepError(LenscastError):
    """An error caused by the op that `step` names, or by the whole pipeline if `step` is empty."""

    def __init__(self, message: str, step: str = "") -> None:
        super().__init__(message)
        self.step = step


class OpError(StepError):
    """An op failed on one request."""


class RequestError(LenscastError):
    """A request that is rejected through no fault of an op. `status` is the HTTP status."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


@dataclass(slots=True)
class RequestContext:
    threshold: float | None = None  # overrides every model's threshold
    deadline: float = math.inf  # by time.perf_counter
    max_pixels: int | None = None  # the server's limit, which also bounds the number of tiles
    intensity: "Intensity | None" = None  # the range of high bit-depth pixels, for an op without its own
    times_ms: dict[str, float] = field(default_factory=dict)  # by op

    def check_deadline(self) -> None:
        """Abort the work once the deadline has passed, since nobody is waiting for the answer."""
        if time.perf_counter() > self.deadline:
            raise RequestError("The request ran out of time.", 504)
