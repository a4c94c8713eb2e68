"""Writes a run's events and its text log, and measures its time against a time budget."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from lenscast.runs.events import Event, Notice, Working, format_event
from lenscast.runs.run import Run

Listener = Callable[[Event], None]
_PROGRESS_SECONDS = 0.25  # between progress events
_SHUTDOWN_SECONDS = 1.5  # reserved from a time budget for the report and for the process to end


class RunLog:
    def __init__(self, run: Run, listener: Listener | None = None, spent: float = 0, muted: bool = False) -> None:
        """`spent` is the seconds that the command has already taken. All processes but the main one are `muted`."""
        self.step = 0  # the position on the curves, counted through all stages
        self.images_per_s = 0.0  # of the latest stage
        self.reserved = 0.0  # seconds of a time budget that are kept for work after the training
        self._listener, self._muted = listener, muted
        self._events, self._log = run.events_path, run.folder / "log.txt"
        earlier = run.record.seconds if any(run.checkpoints.glob("*.safetensors")) else 0  # else it starts over
        self._started_at = time.perf_counter() - spent - earlier
        self._last_working = (0.0, "")
        self._separator = "\n" if self._events.exists() else ""  # a killed process may have left half a line

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started_at

    def exclude_time(self, seconds: float) -> None:
        """Excludes time that was not spent on training, such as a download, from the clock."""
        self._started_at += seconds

    def log_to(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._log = path

    def write(self, event: Event) -> None:
        if self._muted:
            return
        event.seconds = round(self.seconds, 3)
        if self._listener:
            self._listener(event)
        _append(self._events, f"{self._separator}{event.model_dump_json()}\n")
        self._separator = ""
        if words := format_event(event):
            _append(self._log, f"{datetime.now():%Y-%m-%d %H:%M:%S} {words}\n")

    def notice(self, message: str) -> None:
        self.write(Notice(message=message))

    def working(self, message: str, **figures: float | None) -> None:
        then, prefix = self._last_working
        if message[:12] != prefix or time.perf_counter() - then >= _PROGRESS_SECONDS:
            self._last_working = time.perf_counter(), message[:12]
            self.write(Working.model_validate({"message": message, **figures}))

    def progress(self, message: str, done: int, total: int) -> None:
        self.working(message, fraction=done / total if total else None)


@dataclass(frozen=True)
class TimeBudget:
    minutes: float | None  # None if the run has no time budget
    log: RunLog

    def seconds_left(self, share: float = 1) -> float | None:
        """Returns the time until this share of the budget is used up, if there is a budget."""
        if self.minutes is None:
            return None
        return share * self.minutes * 60 - _SHUTDOWN_SECONDS - self.log.reserved - self.log.seconds

    def report(self, message: str, fraction: float | None, seconds_left: float | None, **figures: float | None) -> None:
        """Logs a stage's progress. With a budget, the progress of the whole run is known and is logged instead."""
        if self.minutes:
            total, spent = 60 * self.minutes, self.log.seconds
            fraction, seconds_left = min(1, spent / total), max(0, total - spent)
        self.log.working(message, fraction=fraction, seconds_left=seconds_left, **figures)


def _append(path: Path, text: str) -> None:
    with path.open("a", encoding="utf-8", newline="") as file:
        file.write(text)
