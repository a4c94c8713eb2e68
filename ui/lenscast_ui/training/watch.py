"""The run that the Train page shows, and what can be done with it."""

from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from lenscast.project import Project
from lenscast.runs.run import Run
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import Job, in_thread
from lenscast_ui.training.trainer import News, Trainer
from lenscast_ui.workspace import Workspace

_LOOK_MS = 2000
_PATIENCE_MS = 8000  # with a stop, before force is offered


class Watch(QObject):
    """`state` is '' without a run, then training, pausing or stopping, and at last paused or the run's own status.

    It finds the runs that the queue, the command line or an earlier window started.
    """

    began = Signal(Run)
    reported = Signal(News)
    changed = Signal()
    ended = Signal(object, bool)  # a `Failure` if it failed, and whether it was seen to end

    def __init__(self, workspace: Workspace, parent: QObject) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self.trainer: Trainer | None = None
        self.state, self.stuck = "", False
        self._search: Job | None = None
        self._patience = QTimer(self, singleShot=True, interval=_PATIENCE_MS)
        self._patience.timeout.connect(self._lose_patience)
        self._timer = QTimer(self, interval=_LOOK_MS)
        self._timer.timeout.connect(self._look)
        self._timer.start()
        workspace.runs_changed.connect(self._look)
        workspace.closed.connect(self.close)
        self._look()

    @property
    def run(self) -> Run | None:
        return self.trainer.subject if self.trainer else None

    @property
    def live(self) -> bool:
        return self.state in ("training", "pausing", "stopping")

    def follow(self, run: Run, launch: bool = False) -> None:
        status = "running" if launch else run.status
        self._let_go()
        self.trainer = Trainer(run, launch, self)
        self.trainer.reported.connect(self._report)
        self.trainer.ended.connect(self._end)
        self.began.emit(run)
        self._become("training" if status == "running" else status)
        self.trainer.start()
        if self.live:
            self._workspace.runs_changed.emit()

    def stop(self, pause: bool = False) -> None:
        assert self.trainer
        if self.stuck:
            self.trainer.force_stop()
        elif self.live:
            self.trainer.stop()
            self._become("pausing" if pause else "stopping")
            self._patience.start()

    def close(self) -> None:
        self._timer.stop()
        if self._search:
            self._search.cancel()
        self._let_go()

    def _let_go(self) -> None:
        trainer, self.trainer = self.trainer, None
        if trainer:
            trainer.let_go()

    def _become(self, state: str) -> None:
        self.state, self.stuck = state, False
        self._patience.stop()
        if self.live != self._workspace.training:
            self._workspace.set_training(self.live)
        self.changed.emit()

    def _lose_patience(self) -> None:
        self.stuck = True
        self.changed.emit()

    def _report(self, news: News) -> None:
        if self.trainer and self.sender() is self.trainer:
            self.reported.emit(news)
            if news.best and self.live:
                self._workspace.runs_changed.emit()

    def _end(self, status: str, failure: Failure | None) -> None:
        if self.trainer and self.sender() is self.trainer:
            seen = self.live
            self._become("paused" if (self.state, status) == ("pausing", "stopped") else status)
            self.ended.emit(failure, seen)
            if seen:
                self._workspace.runs_changed.emit()

    def _look(self) -> None:
        if not (self.live or (self._search and self._search.running)):
            self._search = in_thread(self, _survey, self._workspace.project.folder).then(self._adopt)

    def _adopt(self, found: tuple[Run | None, Run | None]) -> None:
        running, newest = found
        if self.live:
            return
        if running:
            self.follow(running)
        elif not (self.run and Run.exists(self.run.folder)):
            if newest:
                self.follow(newest)
            elif self.state:
                self._let_go()
                self._become("")


def _survey(folder: Path) -> tuple[Run | None, Run | None]:
    """A run that is training, and the newest that has ever started."""
    begun = [run for run in Run.all(Project(folder)) if run.events_path.exists()][::-1]
    running = next((run for run in begun if run.record.status == "running" and run.status == "running"), None)
    return running, next(iter(begun), None)
