"""The metrics, curves and predictions of one run, live or after it has ended."""

from contextlib import suppress

from PySide6.QtCore import QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QStackedWidget, QWidget

from lenscast.core.errors import LenscastError
from lenscast.labels.task_spec import TASKS
from lenscast.project import Project
from lenscast.runs.compare import headline_metric, run_caption
from lenscast.runs.events import Started, Working
from lenscast.runs.run import Run
from lenscast.runtime.metrics.review import metric_noun, metric_text, metric_title
from lenscast_ui.formatting import duration
from lenscast_ui.outcomes.metrics import explain_metric
from lenscast_ui.setting_names import model_title, with_setting_titles
from lenscast_ui.training.run_controller import RunController
from lenscast_ui.training.run_follower import RunUpdate
from lenscast_ui.training.score_spread import ScoreSpread
from lenscast_ui.training.val_preview import ValPreview
from lenscast_ui.widgets.buttons import SegmentedControl
from lenscast_ui.widgets.curves import CurveControls, CurvePlot
from lenscast_ui.widgets.layout import STRETCH, boxed, column, row
from lenscast_ui.widgets.panels import Card, Divider, EmptyState, Stat
from lenscast_ui.widgets.progress import ProgressStrip
from lenscast_ui.widgets.text import Badge, ElidedLabel, IconLabel, Text

_TONES = {"Training": "info", "Finished": "success", "Failed": "error", "Interrupted": "warning"}


class RunMonitor(QWidget):
    def __init__(self, project: Project, rows: bool) -> None:
        super().__init__()
        self.name, self.badge, self.about = Text("", "heading"), Badge(), ElidedLabel("", "caption")
        self.score, self.speed = Stat("Best score"), Stat("Rows per second" if rows else "Images per second")
        self.elapsed, self.left = Stat("Elapsed"), Stat("Time left")
        self.progress = ProgressStrip(cancellable=False)
        self.loss = CurvePlot("Loss", "Appears after the first step")
        self.scores = CurvePlot("Score", "Appears after the first validation")
        self.rate = CurvePlot("Learning rate", "Appears after the first gradient step")
        self.controls = CurveControls(self.loss, self.scores, self.rate, unsmoothed=(self.scores, self.rate))
        self.advice, self._advice_icon = Text("", "muted", wrap=True), IconLabel("info", size=16)
        self._advice = boxed(row(column(self._advice_icon, STRETCH, margin=(0, 1, 0, 0)), (self.advice, 1)))
        self._curves = {
            "loss": (self.loss, "training", 0),
            "val_loss": (self.loss, "validation", 1),
            "metric": (self.scores, "validation", 1),
            "lr": (self.rate, "rate", 2),
        }
        self._live, self._metric, self._message, self._trained_on = False, "", "", 0
        self._notices: list[str] = []
        self._final: dict[str, float] = {}
        stats = row(*((stat, 1) for stat in (self.score, self.speed, self.elapsed, self.left)), gap=12)
        top = Card(row(self.name, self.badge, (self.about, 1), gap=10), stats, self.progress, self._advice, gap=12)
        self._answer_kind = project.spec.answer
        self.val_preview, self._preview_note = ValPreview(project), ElidedLabel("", "caption")
        self.below = SegmentedControl({0: "Predictions", 1: "Learning rate"})
        heading = row(Text("Predictions", "strong"), (self._preview_note, 1), gap=12, margin=(0, 3, 0, 0))
        lower = QStackedWidget()
        lower.addWidget(boxed(column(heading, (self.val_preview, 1), gap=6)))
        lower.addWidget(self.rate)
        self.below.chosen.connect(lower.setCurrentIndex)
        upper, foot = row((self.loss, 5), (self.scores, 4), gap=16), row(self.below, STRETCH, self.controls)
        divider = Divider()
        plots = Card((upper, 1), (lower, 1), divider, foot, gap=6, margin=(16, 12, 16, 8))
        self.setLayout(column(top, (plots, 1), gap=12))
        self.spread = ScoreSpread()
        upper.addWidget(self.spread, 9)
        self._curve_parts = self.loss, self.scores, self.controls, divider, self.speed
        self._lower, self._rows, self._has_curves = lower, rows, True

    def begin(self, run: Run) -> None:
        """Reset the monitor for another run."""
        self._run = run
        self.name.setText(run_caption(run.name, run.notes.title))
        self.val_preview.clear()
        self._trained_on = 0
        self.spread.clear()
        self._has_curves = TASKS[run.task].reads("core.lr")  # a fit without steps has none
        self.spread.setVisible(not self._has_curves)
        for part in self._curve_parts:
            part.setVisible(self._has_curves)
        self.below.setVisible(self._has_curves and not self._rows)
        self._lower.setCurrentIndex(self._rows or (self._has_curves and self.below.value()))
        self._preview_note.setText("")
        self.about.setText("")
        self._notices, self._final = [], {}
        self._advice.hide()
        for stat in (self.score, self.speed, self.elapsed, self.left):
            stat.set("–")
        for plot in (self.loss, self.scores, self.rate):
            plot.clear()
        for key, (plot, label, colour) in self._curves.items():
            plot.set_curve(label, colour=colour, marks=key in ("val_loss", "metric"))

    def show_status(self, status: str, live: bool, message: str = "") -> None:
        """While the run is live, `message` replace its own progress message."""
        self._live, self._message = live, message
        self.badge.say(status, _TONES.get(status, "neutral"))
        self._show_left()
        if live:
            self.progress.display(message or "Starting", None)
        else:
            self.progress.hide()

    def show_update(self, update: RunUpdate) -> None:
        if update.started:
            self._start(update.started)
        for key, points in update.points.items():
            if points:
                plot, label, _ = self._curves[key]
                plot.extend(label, *zip(*points, strict=True))
        if update.best:
            self._show_score(self._final or update.best.metrics)
        if update.best and self._metric in update.best.metrics:
            self.scores.ring(update.best.step, update.best.metrics[self._metric])
        if update.of_recognizer:
            self._preview_note.setText("follow once the recogniser has been trained, and the detector begins")
        elif update.validated:
            self.val_preview.read(self._run)
            when = f", at step {update.validated.step:,}" if self._has_curves and not self._final else ""
            self._preview_note.setText(f"for validation images{when}")
        if update.working and self._live:
            self._show_progress(update.working)
        elif not self._live:
            self._show_left()
        self.elapsed.set(duration(update.seconds or 0))
        self._notices = list(dict.fromkeys(self._notices + update.notices))
        lines = [finding.message for finding in update.findings[:1]] + self._notices[-2:]
        self.advice.setText(with_setting_titles(" ".join(lines)))
        self._advice_icon.set_icon(*("warning", "warning") if update.findings else ("info", "muted"))
        self._advice.setVisible(bool(lines))

    def show_result(self, metrics: dict[str, float]) -> None:
        """Show the final metrics, which are computed at the run's chosen threshold, as on every other page."""
        self._final = metrics
        self._show_score(metrics)
        if metrics:
            self.val_preview.read(self._run)
            self._preview_note.setText("for validation images")
        if metrics and not self._has_curves:
            self.spread.read(self._run)

    def show_speed(self, per_second: float | None) -> None:
        if per_second:
            self.speed.set(f"{per_second:,.0f}" if per_second >= 10 else f"{per_second:.1f}")

    def _show_score(self, metrics: dict[str, float]) -> None:
        metric = headline_metric(self._run.task, metrics)
        if metric in metrics:
            self._name_score(metric)
            self.score.set(metric_text(metric, metrics[metric]))

    def _name_score(self, metric: str) -> None:
        is_best = self._has_curves and metric == self._metric
        self.score.name.setText(f"Best {metric_noun(metric)}" if is_best else metric_title(metric))
        self.score.setToolTip(explain_metric(metric, self._answer_kind))

    def _show_left(self) -> None:
        """Show the time left during the run, and after it the number of steps, or of good pictures."""
        steps = self.loss.curves["training"].series.x
        name, count = ("Steps", steps[-1:].sum()) if self._has_curves else ("Good pictures", self._trained_on)
        self.left.name.setText("Time left" if self._live else name)
        self.left.set("–" if self._live or not count else f"{count:,.0f}")

    def _start(self, started: Started) -> None:
        if started.metric != self._metric and not self._final:  # the score so far was the recogniser's
            self.score.set("–")
        self._metric, title = started.metric, metric_title(started.metric)
        model = model_title(started.backbone, started.image_size)
        self.about.setText(f"{model} · {started.precision.upper()} · {started.device}")
        self._trained_on = started.train_samples
        self._name_score(started.metric)
        self.scores.set_title(title)
        self.scores.metric_name = started.metric
        for plot in (self.loss, self.scores, self.rate):
            plot.cut_after(started.step or -1)

    def _show_progress(self, working: Working) -> None:
        self.show_speed(working.images_per_s)
        if not self._message:
            self.progress.display(working.message, working.fraction)
            self.left.set("–" if working.seconds_left is None else duration(max(working.seconds_left, 1)))


class RunPanel(QStackedWidget):
    """An empty state until there is a run, and then its monitor."""

    def __init__(self, controller: RunController, project: Project, rows: bool) -> None:
        super().__init__()
        self._controller, self._project, self._rows = controller, project, rows
        self.monitor: RunMonitor | None = None
        text = "Press Train. The best model is saved as it goes, so you can stop at any time and lose nothing."
        if project.spec.good_only:
            text = "Press Train. The model learns what good pictures look like, and chooses a threshold from them."
        self._empty, self._ready_text = EmptyState("train", "Ready to train", text), text
        self.addWidget(Card(self._empty))
        QTimer.singleShot(150, self, self._ensure_monitor)  # after the page has shown, and before Train is pressed
        controller.began.connect(self._begin)
        controller.changed.connect(self._show_state)

    def show_readiness(self, has_labels: bool) -> None:
        advice = "Label some samples on the Data page first. The settings here can be chosen already."
        self._empty.say(
            *(("Ready to train", self._ready_text) if has_labels else ("Nothing to learn from yet", advice))
        )

    def showEvent(self, event: QShowEvent) -> None:
        if not self._controller.live:  # another threshold may have been kept, and the score follows it
            self._show_state()

    def _begin(self, run: Run) -> None:
        self._ensure_monitor().begin(run)

    def _ensure_monitor(self) -> RunMonitor:
        if not self.monitor:
            self.monitor = RunMonitor(self._project, self._rows)
            self.addWidget(self.monitor)
            self._controller.reported.connect(self.monitor.show_update)
            self.monitor.ensurePolished()
        return self.monitor

    def _show_state(self) -> None:
        controller = self._controller
        self.setCurrentIndex(1 if controller.run else 0)
        if controller.run and self.monitor:
            message = "Saving a checkpoint" if controller.state in ("pausing", "stopping") else ""
            self.monitor.show_status(
                "Waiting" if controller.state == "new" else controller.state.capitalize(), controller.live, message
            )
            with suppress(LenscastError, OSError):  # it may just have been deleted
                self.monitor.show_speed(controller.run.record.images_per_s)
                if not controller.live:
                    self.monitor.show_result(controller.run.metrics)
