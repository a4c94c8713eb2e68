"""Counts verdicts for Prometheus, and notices when the share of rejects or of unfamiliar images changes."""

import logging
import math
from collections import deque

from prometheus_client import CollectorRegistry, Counter, Gauge

_WINDOW, _MIN_WINDOW = 200, 20  # the latest images, whose share is tested
_MIN_REFERENCE, _MAX_REFERENCE = 100, 5000  # the earlier ones, which give the usual share
_RAISE, _CLEAR = 4.5, 2.0  # standard deviations
_log = logging.getLogger("lenscast.serve")


class ShareMonitor:
    """A control chart for the share of images with some property, by the likelihood-ratio test of two proportions.

    The reference stops growing during drift, and at a limit, so that a slow change does not become the usual.
    """

    def __init__(self, hits: int = 0, images: int = 0) -> None:
        self._usual_hits, self._usual_images = hits, images
        self._window: deque[bool] = deque()
        self._hits = 0
        self.drifting = False

    @property
    def share(self) -> float:
        return self._hits / max(len(self._window), 1)

    @property
    def usual_share(self) -> float:
        return self._usual_hits / max(self._usual_images, 1)

    def add(self, hit: bool) -> None:
        self._window.append(hit)
        self._hits += hit
        if len(self._window) > _WINDOW or self._usual_images < _MIN_REFERENCE:
            self._hits -= (oldest := self._window.popleft())
            if not self.drifting and self._usual_images < _MAX_REFERENCE:
                self._usual_hits += oldest
                self._usual_images += 1
        if len(self._window) >= _MIN_WINDOW:
            self.drifting = self._deviation() > (_CLEAR if self.drifting else _RAISE)

    def _deviation(self) -> float:
        recent, usual = (self._hits, len(self._window)), (self._usual_hits, self._usual_images)
        pooled = recent[0] + usual[0], recent[1] + usual[1]
        return math.sqrt(max(2 * (_log_likelihood(*recent) + _log_likelihood(*usual) - _log_likelihood(*pooled)), 0))


def _log_likelihood(hits: int, images: int) -> float:
    return sum(count * math.log(count / images) for count in (hits, images - hits) if count)


class VerdictMetrics:
    """Used from one thread."""

    def __init__(self, registry: CollectorRegistry) -> None:
        images = Counter("lenscast_images", "Images that were answered.", registry=registry)
        verdicts = Counter("lenscast_verdicts", "Images, by whether they pass.", ["passes"], registry=registry)
        unfamiliar = Counter("lenscast_unfamiliar", "Images unlike the training data.", registry=registry)
        self._images, self._unfamiliar = images, unfamiliar
        self._verdicts = {passes: verdicts.labels(str(passes).lower()) for passes in (True, False)}
        self._drift = Gauge(
            "lenscast_drift", "1 while a share is outside its usual band.", ["share"], registry=registry
        )
        self._model: object = None
        self._restart()

    @property
    def drift(self) -> list[str]:
        """A sentence for each share that is outside its usual band."""
        return [_describe(name, monitor) for name, monitor in self._monitors.items() if monitor.drifting]

    def record(self, passes: bool | None, unfamiliar: bool, model: object) -> None:
        """Another `model` has other usual shares."""
        if model != self._model:
            self._model = model
            self._restart()
        self._images.inc()
        self._unfamiliar.inc(unfamiliar)
        self._add("unfamiliar", unfamiliar)
        if passes is not None:
            self._verdicts[passes].inc()
            self._add("rejected", not passes)

    def _restart(self) -> None:
        # Training calibrates `unfamiliar` to be rare, so a camera that is wrong from the start counts as drift.
        self._monitors = {"rejected": ShareMonitor(), "unfamiliar": ShareMonitor(2, _MIN_REFERENCE)}
        for name in self._monitors:
            self._drift.labels(name).set(0)

    def _add(self, name: str, hit: bool) -> None:
        monitor = self._monitors[name]
        was_drifting = monitor.drifting
        monitor.add(hit)
        if monitor.drifting != was_drifting:
            self._drift.labels(name).set(monitor.drifting)
            _log.warning("%s %s", "Drift:" if monitor.drifting else "No more drift:", _describe(name, monitor))


def _describe(name: str, monitor: ShareMonitor) -> str:
    return f"{monitor.share:.0%} of the latest images are {name}, where {monitor.usual_share:.0%} is usual."
