"""One run's figures, curves and answers, live or afterwards."""

from PySide6.QtWidgets import QStackedWidget, QWidget

from lenscast.project import Project
from lenscast.runs.events import Started, Working
from lenscast.runs.run import Run
from lenscast.runtime.metrics.review import metric_text, metric_title
from lenscast_ui.outcomes.metrics import meaning_of
from lenscast_ui.training.trainer import News
from lenscast_ui.training.val_preview import Glimpse
from lenscast_ui.widgets import (
    STRETCH,
    Badge,
    Card,
    Divider,
    Glyph,
    Line,
    ProgressStrip,
    Segments,
    Stat,
    Text,
    boxed,
    column,
    row,
)
from lenscast_ui.widgets.curves import CurveControls, CurvePlot
from lenscast_ui.wording import duration

_TONES = {"Training": "info", "Finished": "success", "Failed": "error", "Interrupted": "warning"}


class Monitor(QWidget):
    def __init__(self, project: Project, rows: bool) -> None:
        super().__init__()
        self.name, self.badge, self.about = Text("", "heading"), Badge(), Line("", "caption")
        self.score, self.speed = Stat("Best score"), Stat("Rows a second" if rows else "Images a second")
        self.elapsed, self.left = Stat("Time spent"), Stat("Time left")
        self.progress = ProgressStrip(cancellable=False)
        self.loss = CurvePlot("Loss", "Drawn from the first step")
        self.scores = CurvePlot("Score", "Drawn from the first validation")
        self.rate = CurvePlot("Learning rate", "Drawn from the first gradient step")
        self.controls = CurveControls(self.loss, self.scores, self.rate, unsmoothed=(self.scores, self.rate))
        self.advice, self._advice_icon = Text("", "muted", wrap=True), Glyph("info", size=16)
        self._advice = boxed(row(column(self._advice_icon, STRETCH, margin=(0, 1, 0, 0)), (self.advice, 1)))
        self._curves = {
            "loss": (self.loss, "training", 0),
            "val_loss": (self.loss, "validation", 1),
            "metric": (self.scores, "validation", 1),
            "lr": (self.rate, "rate", 2),
        }
        self._live, self._metric, self._words = False, "", ""
        self._notices: list[str] = []
        self._final: dict[str, float] = {}
        figures = row(*((stat, 1) for stat in (self.score, self.speed, self.elapsed, self.left)), gap=12)
        top = Card(row(self.name, self.badge, (self.about, 1), gap=10), figures, self.progress, self._advice, gap=12)
        self.glimpse, self._glimpse_note = Glimpse(project), Line("", "caption")
        self.below = Segments({0: "Answers", 1: "Learning rate"})
        heading = row(Text("Answers", "strong"), (self._glimpse_note, 1), gap=12, margin=(0, 3, 0, 0))
        lower = QStackedWidget()
        lower.addWidget(boxed(column(heading, (self.glimpse, 1), gap=6)))
        lower.addWidget(self.rate)
        lower.setCurrentIndex(rows)
        self.below.chosen.connect(lower.setCurrentIndex)
        upper, foot = row((self.loss, 5), (self.scores, 4), gap=16), row(self.below, STRETCH, self.controls)
        plots = Card((upper, 1), (lower, 1), Divider(), foot, gap=6, margin=(16, 12, 16, 8))
        self.setLayout(column(top, (plots, 1), gap=12))
        if rows:
            self.below.hide()

    def begin(self, run: Run) -> None:
        """Forget the run before."""
        self._run = run
        self.name.setText(run.name)
        self.glimpse.clear()
        self._glimpse_note.setText("")
        self.about.setText("")
        self._notices, self._final = [], {}
        self._advice.hide()
        for stat in (self.score, self.speed, self.elapsed, self.left):
            stat.set("–")
        for plot in (self.loss, self.scores, self.rate):
            plot.clear()
        for key, (plot, label, colour) in self._curves.items():
            plot.set_curve(label, colour=colour, marks=key in ("val_loss", "metric"))

    def show_status(self, status: str, live: bool, words: str = "") -> None:
        """While it is live, `words` stand in for what the run itself says."""
        self._live, self._words = live, words
        self.badge.say(status, _TONES.get(status, "neutral"))
        self._show_left()
        if live:
            self.progress.display(words or "Starting", None)
        else:
            self.progress.hide()

    def take(self, news: News) -> None:
        if news.started:
            self._start(news.started)
        for key, points in news.points.items():
            if points:
                plot, label, _ = self._curves[key]
                plot.extend(label, *zip(*points, strict=True))
        if news.best and self._metric in news.best.metrics:
            self._show_score(self._final or news.best.metrics)
            self.scores.ring(news.best.step, news.best.metrics[self._metric])
        if news.validated:
            self.glimpse.read(self._run)
            self._glimpse_note.setText(f"for validation pictures, at step {news.validated.step:,}")
        if news.working and self._live:
            self._work(news.working)
        elif not self._live:
            self._show_left()
        self.elapsed.set(duration(news.seconds or 0))
        self._notices = list(dict.fromkeys(self._notices + news.notices))
        lines = [finding.message for finding in news.findings[:1]] + self._notices[-2:]
        self.advice.setText(" ".join(lines))
        self._advice_icon.set_icon(*("warning", "warning") if news.findings else ("info", "muted"))
        self._advice.setVisible(bool(lines))

    def show_result(self, metrics: dict[str, float]) -> None:
        """A run that has ended is scored again at the threshold that it chose, and every page gives that figure."""
        self._final = metrics
        self._show_score(metrics)

    def show_speed(self, per_second: float | None) -> None:
        if per_second:
            self.speed.set(f"{per_second:,.0f}" if per_second >= 10 else f"{per_second:.1f}")

    def _show_score(self, metrics: dict[str, float]) -> None:
        if self._metric in metrics:
            self.score.set(metric_text(self._metric, metrics[self._metric]), meaning_of(self._metric))

    def _show_left(self) -> None:
        """Once no time is left, its place shows how far the run came."""
        steps = self.loss.curves["training"].series.x
        self.left.name.setText("Time left" if self._live else "Steps")
        self.left.set("–" if self._live or not len(steps) else f"{steps[-1]:,.0f}")

    def _start(self, started: Started) -> None:
        self._metric, title = started.metric, metric_title(started.metric)
        size = f" at {started.image_size} px" if started.image_size else ""
        self.about.setText(f"{started.backbone}{size} · {started.precision} · {started.device}")
        self.score.name.setText(f"Best {title[0].lower() + title[1:] if title[1:2].islower() else title}")
        self.scores.set_title(title)
        self.scores.metric_name = started.metric
        for plot in (self.loss, self.scores, self.rate):
            plot.cut_after(started.step or -1)

    def _work(self, working: Working) -> None:
        self.show_speed(working.images_per_s)
        if not self._words:
            self.progress.display(working.message, working.fraction)
            self.left.set("–" if working.seconds_left is None else duration(max(working.seconds_left, 1)))
