"""Tracks the state of the run that the Train page shows, and pauses or stops it."""

from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from lenscast.project import Project
from lenscast.runs.run import Run
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import Job, in_thread
from lenscast_ui.training.run_follower import RunFollower, RunUpdate
from lenscast_ui.workspace import Workspace

_POLL_MS = 2000
_STOP_TIMEOUT_MS = 8000  # with a stop, before force is offered


class RunController(QObject):
    """`state` is '' without a run, then training, pausing or stopping, and at last paused or the run's own status.

    It finds the runs that the queue, the command line or an earlier window started.
    """

    began = Signal(Run)
    reported = Signal(RunUpdate)
    changed = Signal()
    ended = Signal(object, bool)  # a `Failure` if it failed, and whether it was seen to end

    def __init__(self, workspace: Workspace, parent: QObject) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self.follower: RunFollower | None = None
        self.state, self.unresponsive = "", False
        self._search: Job | None = None
        self._stop_timer = QTimer(self, singleShot=True, interval=_STOP_TIMEOUT_MS)
        self._stop_timer.timeout.connect(self._stop_timed_out)
        self._timer = QTimer(self, interval=_POLL_MS)
        self._timer.timeout.connect(self._poll)
        self._timer.start()
        workspace.runs_changed.connect(self._poll)
        workspace.closed.connect(self.close)
        self._poll()

    @property
    def run(self) -> Run | None:
        return self.follower.followed if self.follower else None

    @property
    def live(self) -> bool:
        return self.state in ("training", "pausing", "stopping")

    def follow(self, run: Run, launch: bool = False) -> None:
        status = "running" if launch else run.status
        self._detach()
        self.follower = RunFollower(run, launch, self)
        self.follower.reported.connect(self._report)
        self.follower.ended.connect(self._end)
        self.began.emit(run)
        self._set_state("training" if status == "running" else status)
        self.follower.start()
        if self.live:
            self._workspace.runs_changed.emit()

    def stop(self, pause: bool = False) -> None:
        assert self.follower
        if self.unresponsive:
            self.follower.force_stop()
        elif self.live:
            self.follower.stop()
            self._set_state("pausing" if pause else "stopping")
            self._stop_timer.start()

    def close(self) -> None:
        self._timer.stop()
        if self._search:
            self._search.cancel()
        self._detach()

    def _detach(self) -> None:
        follower, self.follower = self.follower, None
        if follower:
            follower.detach()

    def _set_state(self, state: str) -> None:
        self.state, self.unresponsive = state, False
        self._stop_timer.stop()
        if self.live != self._workspace.training:
            self._workspace.set_training(self.live)
        self.changed.emit()

    def _stop_timed_out(self) -> None:
        self.unresponsive = True
        self.changed.emit()

    def _report(self, update: RunUpdate) -> None:
        if self.follower and self.sender() is self.follower:
            self.reported.emit(update)
            if update.best and self.live:
                self._workspace.runs_changed.emit()

    def _end(self, status: str, failure: Failure | None) -> None:
        if self.follower and self.sender() is self.follower:
            seen = self.live
            self._set_state("paused" if (self.state, status) == ("pausing", "stopped") else status)
            self.ended.emit(failure, seen)
            if seen:
                self._workspace.runs_changed.emit()

    def _poll(self) -> None:
        if not (self.live or (self._search and self._search.running)):
            self._search = in_thread(self, _find_runs, self._workspace.project.folder).then(self._follow_found)

    def _follow_found(self, found: tuple[Run | None, Run | None]) -> None:
        running, newest = (run if run and Run.exists(run.folder) else None for run in found)  # or deleted meanwhile
        if self.live:
            return
        if running:
            self.follow(running)
        elif not (self.run and Run.exists(self.run.folder)):
            if newest:
                self.follow(newest)
            elif self.state:
                self._detach()
                self._set_state("")


def _find_runs(folder: Path) -> tuple[Run | None, Run | None]:
    """Return the run that is training and the newest run that has started, or None for either."""
    started = [run for run in Run.all(Project(folder)) if run.events_path.exists()][::-1]
    running = next((run for run in started if run.record.status == "running" and run.status == "running"), None)
    return running, next(iter(started), None)
