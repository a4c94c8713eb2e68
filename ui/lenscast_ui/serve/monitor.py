"""The running server: its address, example requests, throughput and latency."""

import json
import math
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from PySide6.QtCore import QTimer, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QApplication, QSpinBox

from lenscast.serve.limits import PORT
from lenscast_ui.aug.steps import milliseconds
from lenscast_ui.formatting import command_line
from lenscast_ui.jobs import Job, job_progress
from lenscast_ui.serve.server import ServerProcess
from lenscast_ui.serve.worker_jobs import CALLERS, SECONDS, Example, send_requests
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.curves import CurvePlot
from lenscast_ui.widgets.layout import row
from lenscast_ui.widgets.panels import Card, Stat
from lenscast_ui.widgets.text import Badge, ElidedLabel
from lenscast_ui.worker import Worker

_HISTORY_LENGTH = 120  # readings, one a second
_TONES = {"stopped": "neutral", "starting": "info", "running": "success", "stopping": "info"}
_LATENCIES = {"median_ms": "median", "p95_ms": "95%"}


def curl_call(url: str, example: Example) -> str:
    """Send the image as the raw body, since curl's -F treats commas and semicolons in a path as syntax."""
    if isinstance(example, Path):
        kind, body = "octet-stream", f"@{example}"
    else:
        kind, body = "json", json.dumps({"row": example})
    direct = ["--noproxy", str(urlsplit(url).hostname)]  # or curl would send even this to an office's proxy
    return command_line(
        ["curl", f"{url}/predict", *direct, "-H", f"Content-Type: application/{kind}", "--data-binary", body]
    )


def python_call(url: str, example: Example) -> str:
    argument = str(example) if isinstance(example, Path) else example
    return f"from lenscast.serve import Client\n\nprint(Client({url!r}).predict({argument!r}))\n"


class ServerMonitor(Card):
    """`example` returns the image or row that an example request sends."""

    def __init__(self, server: ServerProcess, example: Callable[[], Example], fail: Callable[..., None]) -> None:
        self.badge, self.address = Badge(), ElidedLabel("", "muted")
        self.port = QSpinBox(minimum=0, maximum=65535, value=PORT, prefix="Port ")
        self.port.setSpecialValueText("Any free port")
        self.port.setAccessibleName("Port")
        self.curl = Button("curl", "copy", "quiet", tip="Copy a call for a terminal")
        self.python = Button("Python", "copy", "quiet", tip="Copy a call for a Python program")
        self.docs = Button("API", "info", "quiet", self._open_docs, "Open the server's own reference in a browser")
        tip = f"Send the example from {CALLERS} callers for {SECONDS} seconds"
        self.test = Button("Test the speed", "spark", on_click=self._toggle_test, tip=tip)
        names = "Per second", "Median latency", "95% within", "Answered", "Failed"
        self.rate, self.median, self.slow, self.answered, self.failures = stats = [Stat(name) for name in names]
        self.rates = CurvePlot("Requests a second", "Shown while the server runs")
        self.latencies = CurvePlot("Latency, ms", "Shown once requests arrive")
        head = row(self.badge, 6, (self.address, 1), self.port, self.curl, self.python, self.docs, 4, self.test, gap=2)
        plots = row((self.rates, 1), (self.latencies, 1), gap=16)
        super().__init__(head, row(*((stat, 1) for stat in stats)), (plots, 1), margin=(16, 12, 16, 10))
        self._server, self._example, self._fail = server, example, fail
        self._worker = Worker(self)
        self._load_test: Job | None = None
        self._readings: deque[Mapping[str, Any]] = deque(maxlen=_HISTORY_LENGTH)
        self._seconds = 0
        self.rates.x_name = self.latencies.x_name = "second"
        self.curl.clicked.connect(lambda: self._copy(self.curl, "curl", curl_call))
        self.python.clicked.connect(lambda: self._copy(self.python, "Python", python_call))
        server.changed.connect(self._show_state)
        server.measured.connect(self._show_reading)
        self._show_state()

    def _show_state(self) -> None:
        state = self._server.state
        self.badge.say(state.capitalize(), _TONES[state])
        self.address.setText(self._server.url.removeprefix("http://") or "It will listen on this computer only")
        self.port.setVisible(state == "stopped")
        for button in (self.curl, self.python, self.docs, self.test):
            button.setVisible(state == "running")
        if self._load_test:
            self._load_test.cancel()
        if state == "starting":
            self._readings.clear()
            self._seconds = 0
            self.rates.clear()
            self.latencies.clear()
        for stat in (self.rate, self.median, self.slow):
            stat.set("–")

    def _show_reading(self, reading: Mapping[str, Any]) -> None:
        self._readings.append(reading)
        self.rate.set(f"{reading['requests_per_s']:,.{int(reading['requests_per_s'] < 100)}f}")
        for stat, key in zip((self.median, self.slow), _LATENCIES, strict=True):
            stat.set("–" if reading[key] is None else milliseconds(reading[key]))
        self.answered.set(f"{reading['requests'] - reading['failed']:,}")
        self.failures.set(f"{reading['failed']:,}")
        self._seconds += 1
        seconds = range(self._seconds - len(self._readings), self._seconds)
        self.rates.set_curve("now", seconds, [each["requests_per_s"] for each in self._readings])
        self.latencies.clear()
        for colour, (key, name) in enumerate(_LATENCIES.items()):
            if any(values := [each[key] for each in self._readings]):
                self.latencies.set_curve(name, seconds, [value or math.nan for value in values], colour)

    def _copy(self, button: Button, text: str, call: Callable[[str, Example], str]) -> None:
        QApplication.clipboard().setText(call(self._server.url, self._example()))
        button.set(text, "check")
        QTimer.singleShot(2000, button, partial(button.set, text, "copy"))

    def _open_docs(self) -> None:
        QDesktopServices.openUrl(QUrl(f"{self._server.url}/docs"))

    def _toggle_test(self) -> None:
        if self._load_test:
            self._load_test.cancel()
            return
        request = self._server.url, self._example()
        self._load_test = self._worker.call(send_requests, *request, progress=job_progress)
        self._load_test.failed.connect(self._fail)
        self._load_test.ended.connect(self._end_test)
        self.test.set("Stop the test", "stop")

    def _end_test(self) -> None:
        self._load_test = None
        self.test.set("Test the speed", "spark")
