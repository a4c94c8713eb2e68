"""The server as a child of the window. It ends when its standard input closes, so also when the window is killed."""

import json
from pathlib import Path

from PySide6.QtCore import QObject, QProcess, QProcessEnvironment, QTimer, Signal

from lenscast.core.processes import module_command
from lenscast.serve import Client
from lenscast_ui.failure import Failure, exit_cause
from lenscast_ui.jobs import Job, in_thread

_POLL_MS = 1000
_GRACE_MS = 5000  # for the requests in flight
_LOG_BYTES = 20_000


class ServerProcess(QObject):
    """`state` is stopped, starting, running or stopping."""

    changed = Signal()
    failed = Signal(Failure)
    measured = Signal(object)  # what /stats gives

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.state, self.url = "stopped", ""
        self._log, self._error = b"", ""
        self._stats_job: Job | None = None
        self.process = QProcess(self)
        environment = QProcessEnvironment.systemEnvironment()
        environment.remove("LENSCAST_TOKEN")  # it listens on loopback, and the calls to copy carry no token
        self.process.setProcessEnvironment(environment)
        self.process.readyReadStandardOutput.connect(self._read_status)
        self.process.readyReadStandardError.connect(self._read_log)
        self.process.finished.connect(self._on_finished)
        self.process.errorOccurred.connect(self._on_error)
        self._poll = QTimer(self, interval=_POLL_MS)
        self._poll.timeout.connect(self._request_stats)
        self._kill_timer = QTimer(self, singleShot=True, interval=_GRACE_MS)
        self._kill_timer.timeout.connect(self.process.kill)

    def start(self, pipeline: Path, port: int) -> None:
        self._log, self._error = b"", ""
        self._set_state("starting")
        program, *arguments = module_command("lenscast.serve", pipeline, port)
        self.process.start(program, arguments)

    def stop(self) -> None:
        if self.state == "starting":  # nothing is in flight, and loading may take long
            self.process.kill()
        if self.state != "stopped":
            self.process.closeWriteChannel()
            self._kill_timer.start()
            self._set_state("stopping")

    def close(self) -> None:
        """Stop, and wait until the process is gone."""
        self.stop()
        if self.state != "stopped" and not self.process.waitForFinished(_GRACE_MS):
            self.process.kill()
            self.process.waitForFinished()

    def _set_state(self, state: str) -> None:
        self.state = state
        if state == "running":
            self._poll.start()
        else:
            self._poll.stop()
        self.changed.emit()

    def _read_status(self) -> None:
        while self.process.canReadLine():
            line = bytes(self.process.readLine().data())
            if self.state == "starting" and line.startswith((b'{"url"', b'{"error"')):  # a runtime may print too
                status = json.loads(line)
                self.url, self._error = status.get("url", ""), status.get("error", "")
                if self.url:
                    self._set_state("running")

    def _read_log(self) -> None:
        self._log = (self._log + bytes(self.process.readAllStandardError().data()))[-_LOG_BYTES:]

    def _request_stats(self) -> None:
        if not (self._stats_job and self._stats_job.running):
            self._stats_job = in_thread(self, _stats_of, self.url).then(self._emit_stats)

    def _emit_stats(self, stats: dict[str, float | None]) -> None:
        if self.state == "running":
            self.measured.emit(stats)

    def _on_error(self, error: QProcess.ProcessError) -> None:
        if error == QProcess.ProcessError.FailedToStart:  # `finished` does not follow
            self._error = f"The server could not be started: {self.process.errorString()}"
            self._on_finished(0, QProcess.ExitStatus.NormalExit)

    def _on_finished(self, code: int, status: QProcess.ExitStatus) -> None:
        requested, self.url = self.state == "stopping", ""
        self._kill_timer.stop()
        self._set_state("stopped")
        if not requested:
            cause = exit_cause(-code if status == QProcess.ExitStatus.CrashExit else code)
            details = "" if self._error else self._log.decode(errors="replace")
            failure = Failure(self._error or f"The server {cause}.", details)
            failure.log()
            self.failed.emit(failure)


def _stats_of(url: str) -> dict[str, float | None]:
    with Client(url, timeout=5) as client:
        return client.stats()
