"""Request metrics for Prometheus, and recent statistics for `/stats`."""

import time
from collections import deque
from collections.abc import Callable
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from lenscast.serve.drift import VerdictMetrics
from lenscast.serve.limits import LATENCY_BUCKETS_S

_RECENT_S = 5


class Metrics:
    """Counts inference requests only. It is used from the event loop."""

    def __init__(self, in_flight: Callable[[], int]) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        requests = Counter("lenscast_requests", "Requests, by HTTP status.", ["status"], registry=registry)
        ops = Histogram("lenscast_op_seconds", "Each op's time.", ["op"], buckets=LATENCY_BUCKETS_S, registry=registry)
        self._of_status, self._of_op = cache(requests.labels), cache(ops.labels)
        self._seconds = Histogram(
            "lenscast_request_seconds", "The time of answered requests.", buckets=LATENCY_BUCKETS_S, registry=registry
        )
        Gauge("lenscast_requests_in_flight", "Requests not yet finished.", registry=registry).set_function(in_flight)
        self._in_flight, self._started = in_flight, time.perf_counter()
        self._requests = self._failed = 0
        self.verdicts = VerdictMetrics(registry)
        self._recent: deque[tuple[float, float]] = deque()  # when each answer was given, and how long it took

    def record(self, status: int, seconds: float, times_ms: dict[str, float]) -> None:
        self._requests += 1
        self._of_status(status).inc()
        if status != 200:
            self._failed += 1
            return
        self._seconds.observe(seconds)
        for op, ms in times_ms.items():
            self._of_op(op).observe(ms / 1000)
        self._recent.append((time.perf_counter(), seconds))
        self._drop_old()

    def exposition(self) -> bytes:
        return generate_latest(self._registry)

    def stats(self) -> dict[str, Any]:
        self._drop_old()
        times = sorted(seconds for _, seconds in self._recent)
        span = min(max(time.perf_counter() - self._started, 1), _RECENT_S)
        return {
            "requests": self._requests,
            "failed": self._failed,
            "in_flight": self._in_flight(),
            "drift": self.verdicts.drift,
            "requests_per_s": round(len(times) / span, 2),
            **{
                name: round(1000 * times[int(quantile * len(times))], 3) if times else None
                for name, quantile in (("median_ms", 0.5), ("p95_ms", 0.95))
            },
        }

    def _drop_old(self) -> None:
        oldest = time.perf_counter() - _RECENT_S
        while self._recent and self._recent[0][0] < oldest:
            self._recent.popleft()
