"""The thread that owns a run: it starts the training process, follows its events, and finds out why it died."""

import atexit
import subprocess
import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

import psutil
from PySide6.QtCore import QObject, QThread, Signal

from lenscast.core.processes import give_way, kill_tree, start_detached
from lenscast.runs.diagnosis import Diagnosis, Finding
from lenscast.runs.events import Ended, Event, EventReader, Notice, Started, Stepped, Validated, Working
from lenscast.runs.run import Run
from lenscast.runs.start import training_command
from lenscast_ui.failure import Failure, exit_cause

_TICK = 0.2  # seconds; redrawing more often would take the processor from training
_LARGEST_BATCH = 20_000  # points
_LOG_TAIL = 6000  # bytes


@dataclass
class News:
    """What has happened since the last. With `started`, which comes first, points after its step are void."""

    started: Started | None = None
    points: dict[str, list[tuple[int, float]]] = field(default_factory=lambda: defaultdict(list))
    working: Working | None = None
    validated: Validated | None = None  # the last
    best: Validated | None = None
    notices: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    seconds: float | None = None  # of the last event, if there was one


class Trainer(QThread):
    """With `launch` it trains or resumes the run; without, it follows one that is going on or replays one that is over.

    The process does not depend on this thread or on the window: `let_go` leaves it running.
    """

    reported = Signal(object)  # News
    ended = Signal(str, object)  # the run's status, and a `Failure` if it failed

    def __init__(self, run: Run, launch: bool, owner: QObject) -> None:
        super().__init__()  # no parent: Qt aborts the program if it deletes a thread that is running
        self.subject, self._launch = run, launch
        self._reader, self._diagnosis = EventReader(run.events_path), Diagnosis()
        self._log = run.folder / "process.log"
        self._news, self._metric = News(), ""
        self._last: Ended | None = None
        self._leaving, self._stopping, self._forced = threading.Event(), False, False
        self.process: subprocess.Popen[bytes] | None = None
        owner.destroyed.connect(self.let_go)
        atexit.register(self.let_go)

    def stop(self) -> None:
        """Training saves a checkpoint and ends after its step."""
        self._stopping = True
        self.subject.request_stop()

    def force_stop(self) -> None:
        """For a process that no longer listens. The run can be resumed from its last checkpoint."""
        self._forced = True
        for pid in [self.process.pid] if self.process else _trainers_of(self.subject):
            kill_tree(pid)

    def let_go(self) -> None:
        self._leaving.set()
        self.wait()
        atexit.unregister(self.let_go)

    def run(self) -> None:
        try:
            if self._launch:
                self._start()
            while not self._leaving.is_set():
                alive = self.process.poll() is None if self.process else self.subject.status == "running"
                self._read()
                if not alive:
                    self.ended.emit(*self._outcome())
                    return
                self._leaving.wait(_TICK)
        except Exception as error:
            self.ended.emit("failed", Failure.of(error))

    def _start(self) -> None:
        command = training_command(self.subject)
        if self._stopping:  # asked for before this thread got here
            self.subject.request_stop()
        with self._log.open("wb") as log:
            self.process = start_detached(command, log)
        give_way(self.process.pid)
        self._read()
        self._last = None  # that of the time before

    def _read(self) -> None:
        for event in self._reader.read():
            if self._leaving.is_set():
                return
            if isinstance(event, Started) or len(self._news.points["loss"]) >= _LARGEST_BATCH:
                self._send()
            self._take(event)
        self._send()

    def _take(self, event: Event) -> None:
        news = self._news
        self._diagnosis.add(event)
        self._last = event if isinstance(event, Ended) else None
        news.seconds = event.seconds
        match event:
            case Stepped():
                news.points["loss"].append((event.step, event.loss))
                if event.lr:  # a head is solved for, at no rate
                    news.points["lr"].append((event.step, event.lr))
            case Validated():
                news.points["val_loss"].append((event.step, event.loss))
                if self._metric in event.metrics:
                    news.points["metric"].append((event.step, event.metrics[self._metric]))
                news.validated = event
                news.best = event if event.best else news.best
            case Started():
                news.started, self._metric = event, event.metric
            case Working():
                news.working = event
            case Notice():
                news.notices.append(event.message)
            case Ended():
                news.working = None

    def _send(self) -> None:
        if self._news.seconds is not None:
            self._news.findings = self._diagnosis.findings()
            self.reported.emit(self._news)
            self._news = News()

    def _outcome(self) -> tuple[str, Failure | None]:
        run, last = self.subject, self._last
        if last:
            return last.status, Failure(last.message, last.details) if last.status == "failed" else None
        if self._forced or (self.process and run.status not in ("finished", "running")):
            return self._record_death()
        status = run.status
        return status, Failure(run.record.message, self._output()) if status == "failed" else None

    def _record_death(self) -> tuple[str, Failure | None]:
        code, output = self.process.returncode if self.process else None, self._output()
        last_line = output.strip().rpartition("\n")[2]
        if code == 2 and last_line:  # it could not even write to the run, and has said why
            failure = Failure(last_line)
        else:
            said = f" Its last words: {last_line}" if last_line and (code or 0) > 0 else ""
            failure = Failure(f"The training process {exit_cause(code)}.{said}", output)
        status = "stopped" if self._forced else "failed"
        with suppress(OSError):  # a full disk may be what killed it
            self.subject.update(status=status, message="" if self._forced else failure.message)
        return status, None if self._forced else failure

    def _output(self) -> str:
        if not self._log.is_file():
            return ""
        with self._log.open("rb") as log:
            log.seek(max(self._log.stat().st_size - _LOG_TAIL, 0))
            return log.read().decode(errors="replace")


def _trainers_of(run: Run) -> list[int]:
    """Processes that another window or the queue started for this run."""
    wanted = {"lenscast.training", str(run.folder)}
    return [process.pid for process in psutil.process_iter(["cmdline"]) if wanted <= set(process.info["cmdline"] or ())]
