"""A count out of a total, with its exact (Clopper-Pearson) 95% confidence interval."""

import math
from bisect import bisect_left
from functools import lru_cache
from typing import NamedTuple

import numpy as np

_TAIL = 0.025  # the chance that the true rate lies beyond one end of the interval
_MAX_TOTAL = 10**9


class Rate(NamedTuple):
    events: int
    total: int

    @property
    def value(self) -> float | None:
        return self.events / self.total if self.total else None

    @property
    def low(self) -> float:
        return 1 - _upper_bound(self.total - self.events, self.total)

    @property
    def high(self) -> float:
        return _upper_bound(self.events, self.total)

    @property
    def interval(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def counted(self) -> str:
        return f"{self.events:,} of {self.total:,}"

    @property
    def error_text(self) -> str:
        """For a rate that should be low: '0 of 2; could be as high as 84%'."""
        return f"{self.counted}; could be as high as {percent(self.high)}" if self.total else "not measured"

    @property
    def success_text(self) -> str:
        """For a rate that should be high: '2 of 2; could be as low as 16%'."""
        return f"{self.counted}; could be as low as {percent(self.low)}" if self.total else "not measured"

    @property
    def cell(self) -> str:
        """For a table: '90.0% (9 of 10; 55% to 99.7%)'."""
        return f"{self.value:.1%} ({self.counted}; {percent(self.low)} to {percent(self.high)})" if self.total else "–"

    def more_to_prove(self, limit: float) -> int | None:
        """Tells how many more samples, without another event, would show a rate within the limit.

        It is 0 if these already do, and None if no number can, as for a limit of zero.
        """
        more = bisect_left(
            range(_MAX_TOTAL), True, key=lambda more: _upper_bound(self.events, self.total + more) <= limit
        )
        return more if more < _MAX_TOTAL else None

    def to_dict(self) -> dict[str, float | None]:
        return {"count": self.events, "total": self.total, "rate": self.value, "low": self.low, "high": self.high}


def most_events(total: int, limit: float) -> int | None:
    """Gives the largest count that still shows a rate within the limit, or None if even zero does not."""
    first_beyond = bisect_left(range(total + 1), True, key=lambda events: _upper_bound(events, total) > limit)
    return first_beyond - 1 if first_beyond else None


def percent(rate: float) -> str:
    """Gives two digits, counted from the nearer of 0% and 100%, so that a small rate never reads as none."""
    distance = 100 * min(rate, 1 - rate)
    decimals = max(0, (1 if rate < 0.5 else 0) - math.floor(math.log10(distance))) if distance > 1e-9 else 0
    return f"{round(100 * rate, decimals):.10g}%"


@lru_cache(4096)
def _upper_bound(events: int, total: int) -> float:
    """Finds by bisection the rate at which so few events have a chance of `_TAIL`."""
    if events >= total:
        return 1.0
    counts = np.arange(events, max(events - 10 * math.isqrt(events) - 20, -1), -1)  # lower ones add nothing
    first = math.lgamma(total + 1) - math.lgamma(events + 1) - math.lgamma(total - events + 1)
    log_ways = first + np.append(0, np.log(counts[:-1] / (total - counts[1:])).cumsum())
    low, high = events / total, 1.0
    for _ in range(45):
        rate = (low + high) / 2
        chance = np.exp(log_ways + counts * math.log(rate) + (total - counts) * math.log1p(-rate)).sum()
        low, high = (rate, high) if chance > _TAIL else (low, rate)
    return high
