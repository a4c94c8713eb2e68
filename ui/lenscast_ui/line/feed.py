"""Runs a station in a worker process, and sends the window what to show. This module does not import Qt."""

import threading
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenscast.core.images import to_rgb
from lenscast.runtime.decoders.answers import INSTANCE_KEYS
from lenscast.runtime.drawing import draw_answer
from lenscast.serve.line.inspection import Counts, Inspection, Status
from lenscast.serve.line.watch import watch
from lenscast_ui.serve.worker_jobs import downscale

REJECTS = 8
_REFRESH_S = 0.1
_IMAGE_SIDE, _THUMBNAIL_SIDE = 1280, 240
_YIELD_IMAGES, _YIELD_POINTS = 50, 600
_CAUSES = 5


class Shown(NamedTuple):
    number: int
    time: str
    result: str  # pass, fail, review or error; empty from a model without a verdict
    text: str  # the reason, or what the model has found
    image: NDArray[np.uint8] | None


@dataclass(frozen=True)
class Snapshot:
    """`latest` and `rejects` hold only what is new since the last snapshot."""

    counts: Counts
    status: Status | None
    latest: Shown | None
    rejects: list[Shown]
    causes: list[tuple[str, int]]  # the commonest first
    yields: list[tuple[float, float]]  # minutes from the start, and the percentage of passes around then


def run_station(model: Path, source: str, options: dict[str, Any], publish: Callable[[Snapshot], None]) -> None:
    """Only the images that are shown get drawn, so a fast line costs no more than a slow one."""
    tally, stop = _Tally(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        station = pool.submit(watch, model, source, listener=tally.add, stop=stop, **options)
        try:
            while not wait([station], _REFRESH_S).done:
                publish(tally.snapshot())
            publish(tally.snapshot())
        finally:
            stop.set()
        station.result()


class _Tally:
    def __init__(self) -> None:
        self._lock, self._counts, self._causes = threading.Lock(), Counts(), Counter[str]()
        self._status: Status | None = None
        self._latest: Inspection | None = None
        self._rejects: deque[Inspection] = deque(maxlen=REJECTS)
        self._recent: deque[bool] = deque(maxlen=_YIELD_IMAGES)
        self._yields: list[tuple[float, float]] = []
        self._started, self._spacing = 0.0, 0.2 / 60

    def add(self, event: Inspection | Status) -> None:
        with self._lock:
            if isinstance(event, Status):
                self._status = event
                return
            self._latest = event
            self._counts.add(event)
            if verdict := event.verdict:
                self._add_yield(event.time.timestamp() / 60, verdict.result == "pass")
                if verdict.cause:
                    self._causes[verdict.cause] += 1
                    self._rejects.append(event)

    def snapshot(self) -> Snapshot:
        with self._lock:
            latest, rejects, self._latest = self._latest, list(self._rejects), None
            self._rejects.clear()
            counts, causes, yields = replace(self._counts), self._causes.most_common(_CAUSES), self._yields.copy()
        thumbnails = [_shown(each, _THUMBNAIL_SIDE) for each in rejects]
        shown = _shown(latest, _IMAGE_SIDE) if latest else None
        return Snapshot(counts, self._status, shown, thumbnails, causes, yields)

    def _add_yield(self, minute: float, passes: bool) -> None:
        self._started = self._started or minute
        self._recent.append(passes)
        point = minute - self._started, 100 * sum(self._recent) / len(self._recent)
        if len(self._yields) > 1 and self._yields[-1][0] - self._yields[-2][0] < self._spacing:
            self._yields.pop()
        self._yields.append(point)
        if len(self._yields) > _YIELD_POINTS:
            self._yields, self._spacing = self._yields[::2], 2 * point[0] / _YIELD_POINTS


def _shown(inspection: Inspection, side: int) -> Shown:
    verdict, image = inspection.verdict, None
    if (pixels := inspection.frame.pixels) is not None:
        marks = {
            key: value for key, value in inspection.answer.items() if key in (*INSTANCE_KEYS, "mask", "heat", "areas")
        }
        image = downscale(np.asarray(draw_answer(to_rgb(pixels), marks, skeleton=inspection.skeleton)), side)
    result = "error" if inspection.fault else verdict.result if verdict else ""
    text = (verdict.reason or "") if verdict else inspection.text
    return Shown(inspection.number, f"{inspection.time:%H:%M:%S}", result, text, image)
