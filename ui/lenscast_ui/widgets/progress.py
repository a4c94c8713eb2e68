"""A progress bar with a message, the time left and a Cancel button."""

import time

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QProgressBar, QWidget

from lenscast_ui.formatting import duration
from lenscast_ui.jobs import Job, T
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.layout import column, row
from lenscast_ui.widgets.text import ElidedLabel, Text

_STEPS = 1000


class ProgressStrip(QWidget):
    """Hidden until it follows a job or progress is reported to it."""

    cancelled = Signal()

    def __init__(self, cancellable: bool = True, narrow: bool = False, inline: bool = False) -> None:
        super().__init__()
        self.message, self.left = ElidedLabel(), Text("", "muted")
        self.bar = QProgressBar(textVisible=False)
        self.cancel_button = (
            Button("", "close", "quiet", self._cancel, tip="Cancel")
            if inline
            else Button("Cancel", on_click=self._cancel)
        )
        self._job: Job | None = None
        self._since = (0.0, 0, -1)  # the time, `done` and `total` when this stage began
        if inline:  # as low as a row of buttons, so that it moves nothing when it appears in one
            self.bar.setFixedWidth(90)
            self.message.setProperty("role", "muted")
            self.setLayout(row(self.message, self.bar, self.left, self.cancel_button))
        elif narrow:
            self.setLayout(column(self.message, self.bar, row((self.left, 1), self.cancel_button), margin=(6, 0, 4, 0)))
        else:
            words = row((self.message, 1), self.left)
            self.setLayout(row((column(words, self.bar, gap=6), 1), self.cancel_button, gap=16))
        self.cancel_button.setVisible(cancellable)
        self.hide()

    def follow(self, job: Job[T], message: str = "Starting") -> Job[T]:
        """Show the job until it ends."""
        self._job = job
        self.cancel_button.setEnabled(True)
        self.report(message, 0, 0)
        job.progressed.connect(self.report)
        job.ended.connect(self._end)
        return job

    def report(self, message: str, done: int, total: int) -> None:
        now = time.perf_counter()
        if total != self._since[2] or done < self._since[1] or not done:
            self._since = (now, done, total)
        elapsed, made = now - self._since[0], done - self._since[1]
        left = elapsed / made * (total - done) if total and made and elapsed > 1 else None
        self.display(message, done / total if total else None, left)

    def display(self, message: str, fraction: float | None, seconds_left: float | None = None) -> None:
        self.message.setText(message)
        self.bar.setRange(0, 0 if fraction is None else _STEPS)
        self.bar.setValue(round(min(fraction or 0, 1) * _STEPS))
        percent = "" if fraction is None else f"{min(fraction, 1):.0%}"
        self.left.setText(percent if seconds_left is None else f"{duration(max(seconds_left, 1))} left")
        self.show()

    def _cancel(self) -> None:
        if self._job:
            self._job.cancel()
            self.cancel_button.setEnabled(False)
            self.message.setText("Cancelling")
        self.cancelled.emit()

    def _end(self) -> None:
        if not (self._job and self._job.running):
            self._job = None
            self.hide()
