"""Writes a run's events and its text log, and keeps its clock."""

import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from lenscast.runs.events import Event, Notice, Working, in_words
from lenscast.runs.run import Run

Listener = Callable[[Event], None]
_WORKING_EVERY = 0.25  # seconds


class Journal:
    def __init__(self, run: Run, listener: Listener | None = None, spent: float = 0, muted: bool = False) -> None:
        """`spent` is what the command took before this. Of several processes, all but the first are `muted`."""
        self._listener, self._muted = listener, muted
        self._events, self._log = run.events_path, run.folder / "log.txt"
        earlier = run.record.seconds if any(run.checkpoints.glob("*.safetensors")) else 0  # else it starts over
        self._zero = time.monotonic() - spent - earlier
        self._last_working = (0.0, "")
        self._fresh_line = "\n" if self._events.exists() else ""  # a kill may have cut the last one off

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._zero

    def discount(self, seconds: float) -> None:
        """Take time off the clock that was not training, such as a download."""
        self._zero += seconds

    def log_to(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._log = path

    def write(self, event: Event) -> None:
        if self._muted:
            return
        event.seconds = round(self.seconds, 3)
        if self._listener:
            self._listener(event)
        _append(self._events, f"{self._fresh_line}{event.model_dump_json()}\n")
        self._fresh_line = ""
        if words := in_words(event):
            _append(self._log, f"{datetime.now():%Y-%m-%d %H:%M:%S} {words}\n")

    def notice(self, message: str) -> None:
        self.write(Notice(message=message))

    def working(self, message: str, **figures: float | None) -> None:
        then, said = self._last_working
        if message[:12] != said or time.monotonic() - then >= _WORKING_EVERY:
            self._last_working = time.monotonic(), message[:12]
            self.write(Working.model_validate({"message": message, **figures}))

    def progress(self, message: str, done: int, total: int) -> None:
        self.working(message, fraction=done / total if total else None)


def _append(path: Path, text: str) -> None:
    with path.open("a", encoding="utf-8", newline="") as file:
        file.write(text)
