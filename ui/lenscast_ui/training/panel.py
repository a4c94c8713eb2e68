"""The right of the Train page: an invitation until there is a run, and then its monitor."""

from contextlib import suppress

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QStackedWidget

from lenscast.core.errors import LenscastError
from lenscast.project import Project
from lenscast.runs.run import Run
from lenscast_ui.training.monitor import Monitor
from lenscast_ui.training.watch import Watch
from lenscast_ui.widgets import Card, EmptyState


class RunPanel(QStackedWidget):
    def __init__(self, watch: Watch, project: Project, rows: bool) -> None:
        super().__init__()
        self._watch, self._project, self._rows = watch, project, rows
        self.monitor: Monitor | None = None
        text = "Press Train. The best model is saved as it goes, so you can stop at any time and lose nothing."
        self.addWidget(Card(EmptyState("train", "Ready to train", text)))
        QTimer.singleShot(150, self, self._built_monitor)  # after the page has shown, and before Train is pressed
        watch.began.connect(self._begin)
        watch.changed.connect(self._show_state)

    def _begin(self, run: Run) -> None:
        self._built_monitor().begin(run)

    def _built_monitor(self) -> Monitor:
        if not self.monitor:
            self.monitor = Monitor(self._project, self._rows)
            self.addWidget(self.monitor)
            self._watch.reported.connect(self.monitor.take)
            self.monitor.ensurePolished()
        return self.monitor

    def _show_state(self) -> None:
        watch = self._watch
        self.setCurrentIndex(1 if watch.run else 0)
        if watch.run and self.monitor:
            words = "Saving a checkpoint" if watch.state in ("pausing", "stopping") else ""
            self.monitor.show_status("Waiting" if watch.state == "new" else watch.state.capitalize(), watch.live, words)
            with suppress(LenscastError, OSError):  # it may just have been deleted
                self.monitor.show_speed(watch.run.record.images_per_s)
                if not watch.live:
                    self.monitor.show_result(watch.run.metrics)
