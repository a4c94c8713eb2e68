"""The thread that starts a run's training process, follows its events, and reports why it ended."""

import atexit
import subprocess
import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

import psutil
from PySide6.QtCore import QObject, QThread, Signal

from lenscast.core.processes import kill_tree, lower_priority, start_detached
from lenscast.runs.diagnosis import Diagnosis, TrainingWarning
from lenscast.runs.events import Ended, Event, EventReader, Notice, Started, Stepped, Validated, Working
from lenscast.runs.run import Run, training_command
from lenscast_ui.failure import Failure, exit_cause

_POLL_SECONDS = 0.2  # seconds; redrawing more often would take the processor from training
_MAX_POINTS = 20_000  # points
_LOG_TAIL = 6000  # bytes


@dataclass
class RunUpdate:
    """The events since the last update. `started` comes first, and invalidates the points after its step."""

    started: Started | None = None
    points: dict[str, list[tuple[int, float]]] = field(default_factory=lambda: defaultdict(list))
    working: Working | None = None
    validated: Validated | None = None  # the last
    best: Validated | None = None
    notices: list[str] = field(default_factory=list)
    findings: list[TrainingWarning] = field(default_factory=list)
    seconds: float | None = None  # of the last event, if there was one
    of_recognizer: bool = False  # the curves are those of the run's recogniser, which trains first


class RunFollower(QThread):
    """With `launch`, starts or resumes the run. Without it, follows a live run or replays a finished one.

    The process does not depend on this thread or on the window: `detach` leaves it running.
    """

    reported = Signal(object)  # News
    ended = Signal(str, object)  # the run's status, and a `Failure` if it failed

    def __init__(self, run: Run, launch: bool, owner: QObject) -> None:
        super().__init__()  # no parent: Qt aborts the program if it deletes a thread that is running
        self.followed, self._launch = run, launch
        self._reader, self._diagnosis = EventReader(run.events_path), Diagnosis()
        self._log = run.folder / "process.log"
        self._update, self._metric = RunUpdate(), ""
        self._last: Ended | None = None
        self._recognizer_reader: EventReader | None = None
        self._started = False  # whether the run's own network has
        self._detaching, self._stopping, self._forced = threading.Event(), False, False
        self.process: subprocess.Popen[bytes] | None = None
        owner.destroyed.connect(self.detach)
        atexit.register(self.detach)

    def stop(self) -> None:
        """Training saves a checkpoint and ends after its step."""
        self._stopping = True
        self.followed.request_stop()

    def force_stop(self) -> None:
        """Kill a process that does not respond. The run can be resumed from its last checkpoint."""
        self._forced = True
        for pid in [self.process.pid] if self.process else _trainers_of(self.followed):
            kill_tree(pid)

    def detach(self) -> None:
        self._detaching.set()
        self.wait()
        atexit.unregister(self.detach)

    def run(self) -> None:
        try:
            if self._launch:
                self._start()
            while not self._detaching.is_set():
                alive = self.process.poll() is None if self.process else self.followed.status == "running"
                self._read()
                if not alive:
                    self.ended.emit(*self._outcome())
                    return
                self._detaching.wait(_POLL_SECONDS)
        except Exception as error:
            self.ended.emit("failed", Failure.of(error))

    def _start(self) -> None:
        command = training_command(self.followed)
        if self._stopping:  # asked for before this thread got here
            self.followed.request_stop()
        with self._log.open("wb") as log:
            self.process = start_detached(command, log)
        lower_priority(self.process.pid)
        self._read()
        self._last = None  # it belongs to the run's previous process

    def _read(self) -> None:
        for event in self._reader.read():
            if self._detaching.is_set():
                return
            if isinstance(event, Started) or len(self._update.points["loss"]) >= _MAX_POINTS:
                self._send()
            self._diagnosis.add(event)
            self._started |= isinstance(event, Started)
            self._last = event if isinstance(event, Ended) else None
            self._update.seconds = event.seconds
            self._add_event(event)
        if not self._started and self._update.seconds is not None:
            self._read_recognizer()
        self._send()

    def _read_recognizer(self) -> None:
        """The run relays its recogniser's progress and notices, but not the curves."""
        if not self._recognizer_reader and (recognizer := self.followed.recognizer):
            self._recognizer_reader = EventReader(recognizer.events_path)
        for event in self._recognizer_reader.read() if self._recognizer_reader else ():
            self._update.of_recognizer = True
            if isinstance(event, Started):
                seconds = self._update.seconds
                self._send()
                self._update = RunUpdate(seconds=seconds, of_recognizer=True)
            if isinstance(event, Started | Stepped | Validated):
                self._add_event(event)

    def _add_event(self, event: Event) -> None:
        update = self._update
        match event:
            case Stepped():
                update.points["loss"].append((event.step, event.loss))
                if event.lr:  # a linear probe has no learning rate
                    update.points["lr"].append((event.step, event.lr))
            case Validated():
                update.points["val_loss"].append((event.step, event.loss))
                if self._metric in event.metrics:
                    update.points["metric"].append((event.step, event.metrics[self._metric]))
                update.validated = event
                update.best = event if event.best else update.best
            case Started():
                update.started, self._metric = event, event.metric
            case Working():
                update.working = event
            case Notice():
                update.notices.append(event.message)
            case Ended():
                update.working = None

    def _send(self) -> None:
        if self._update.seconds is not None:
            self._update.findings = self._diagnosis.findings()
            self.reported.emit(self._update)
            self._update = RunUpdate()

    def _outcome(self) -> tuple[str, Failure | None]:
        run, last = self.followed, self._last
        if last:
            return last.status, Failure(last.message, last.details) if last.status == "failed" else None
        if self._forced or (self.process and run.status not in ("finished", "running")):
            return self._record_crash()
        status = run.status
        return status, Failure(run.record.message, self._output()) if status == "failed" else None

    def _record_crash(self) -> tuple[str, Failure | None]:
        code, output = self.process.returncode if self.process else None, self._output()
        last_line = output.strip().rpartition("\n")[2]
        if code == 2 and last_line:  # it could not even write to the run, and has said why
            failure = Failure(last_line)
        else:
            detail = f" Its last output was: {last_line}" if last_line and (code or 0) > 0 else ""
            failure = Failure(f"The training process {exit_cause(code)}.{detail}", output)
        status = "stopped" if self._forced else "failed"
        with suppress(OSError):  # a full disk may be what killed it
            self.followed.update(status=status, message="" if self._forced else failure.message)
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
