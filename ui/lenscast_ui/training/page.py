"""Train: choose how much work, press one button, and watch."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtWidgets import QStackedWidget, QTabWidget

from lenscast.config import Settings
from lenscast.runs.holdout import is_flattered
from lenscast.runs.queue import RunQueue
from lenscast.runs.run import Run
from lenscast.runtime.metrics.evaluator import evaluator_class
from lenscast_ui.dataset.label_editing import is_tabular
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import in_thread
from lenscast_ui.page import Page
from lenscast_ui.permission import may_run_code
from lenscast_ui.status import score_of
from lenscast_ui.training.choices import Choices
from lenscast_ui.training.draft import Draft
from lenscast_ui.training.expert import ExpertForm, text_of
from lenscast_ui.training.networks import choose_weights
from lenscast_ui.training.panel import RunPanel
from lenscast_ui.training.trainer import News
from lenscast_ui.training.watch import Watch
from lenscast_ui.widgets import Button, ask, boxed, column, row
from lenscast_ui.workspace import Workspace

_RESUMABLE = ("paused", "stopped", "interrupted", "failed")
_NOTHING = 0.02  # a score
_OPTIONS = {"core.preset": "--preset", "core.minutes": "--minutes"}


class TrainPage(Page):
    key, title = "train", "Train"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.primary.set("Train", "play")
        self.draft = Draft(workspace, self)
        self._waiting = False  # for the import to end, to train then
        self.watch = Watch(workspace, self)
        self.choices, self.expert = Choices(workspace, self.draft), ExpertForm(self.draft, self.project.task)
        self.panel = RunPanel(self.watch, self.project, rows=is_tabular(self.project))
        self.pause_button = Button("Pause", "pause", on_click=partial(self._stop, True), tip="Resume at any later time")
        self.stop_button = Button("Stop", "stop", on_click=self._stop, tip="End now, and keep the best model so far")
        self.resume_button = Button("Resume", "play", on_click=self.resume, tip="Go on from the last checkpoint")
        for button in (self.pause_button, self.stop_button, self.resume_button):
            self.tools.addWidget(button)
        self._runs = QStackedWidget()
        self.tabs = QTabWidget(documentMode=True)
        training = boxed(row(self.choices, (self.panel, 1), gap=12))
        for part, name in ((training, "Training"), (self.expert, "Expert settings"), (self._runs, "Runs")):
            self.tabs.addTab(boxed(column(part, margin=(0, 12, 0, 0))), name)
        self.body.addWidget(self.tabs)
        self.tabs.currentChanged.connect(self._build_runs)
        self.choices.expert_button.clicked.connect(lambda: self.tabs.setCurrentIndex(1))
        self.choices.subject.failed.connect(self.banner.fail)
        self.primary.clicked.connect(self.train)
        self.watch.changed.connect(self._refresh)
        self.watch.reported.connect(self._say_progress)
        self.watch.ended.connect(self._end)
        workspace.data_changed.connect(self._count)
        workspace.importing_changed.connect(self._train_if_waiting)
        self._count()
        self._refresh()

    def train(self) -> None:
        """Start a run, or queue it behind the one that is going on."""
        self.setFocus()  # a field that is being edited hands in its value
        self.banner.hide()
        if faulty := [key for key, field in self.expert.fields.items() if field.faulty]:
            self.tabs.setCurrentIndex(1)
            self.banner.say(self.expert.fields[faulty[0]].note.text(), "error")
        elif self.workspace.importing:
            self._waiting = True
            self.banner.say("Training starts as soon as the import has finished.")
        elif may_run_code(self, self.project):
            with self.reporting():
                run = self.draft.create_run()
                if self.watch.live:
                    RunQueue(self.project).add(run)
                    self.banner.say(f"{run.name} is in the queue. It trains next, even if the window is closed.")
                    self.workspace.runs_changed.emit()
                else:
                    self.tabs.setCurrentIndex(0)
                    self.watch.follow(run, launch=True)

    def resume(self) -> None:
        self.banner.hide()
        if self.watch.run and may_run_code(self, self.project):
            self.tabs.setCurrentIndex(0)
            self.watch.follow(self.watch.run, launch=True)

    def reveal(self, **request: Any) -> None:
        self.tabs.setCurrentIndex(0)
        self.banner.hide()
        with self.reporting():
            if again := request.get("again"):
                self.draft.take_from(again)
                self.banner.say(f"The next run has the settings of {again.name}. Change any, then train.")
            elif self.watch.run and self.watch.live and request["run"].folder != self.watch.run.folder:
                self.banner.say(f"{self.watch.run.name} is training. The Runs tab shows the curves of the others.")
            elif not self.watch.live:
                self.watch.follow(request["run"])

    def command(self) -> list[str]:
        arguments = ["train", str(self.project.folder)]
        for key, value in self.draft.overrides.items():
            named = key in _OPTIONS and value is not None
            arguments += [_OPTIONS[key], text_of(value)] if named else ["--set", f"{key}={text_of(value)}"]
        return arguments

    def may_close(self) -> bool:
        if not (self.workspace.training and self.watch.state == "training"):
            return True
        text = "It can go on without the window. Open this project again to see how it is doing."
        answer = ask(self, "A run is still training", text, "Keep training", "Stop it")
        if answer == "Stop it" and self.watch.live:
            self._stop()
        return answer is not None

    def _stop(self, pause: bool = False) -> None:
        with self.reporting():
            self.watch.stop(pause)

    def _refresh(self) -> None:
        watch = self.watch
        self.primary.set(*("Add to queue", "queue") if watch.live else ("Train", "play"))
        self.pause_button.setVisible(watch.live)
        self.pause_button.setEnabled(watch.state == "training")
        self.stop_button.setVisible(watch.live)
        self.stop_button.setEnabled(watch.state == "training" or watch.stuck)
        self.stop_button.set("Force it to stop" if watch.stuck else "Stop", "stop")
        self.resume_button.setVisible(watch.state in _RESUMABLE)
        self.set_state(watch.state.capitalize() if watch.live or watch.state == "paused" else "")

    def _say_progress(self, news: News) -> None:
        if self.watch.state == "training" and (working := news.working):
            timed = working.fraction is not None and working.seconds_left is not None  # a download is not the run
            self.set_state(f"Training, {working.fraction:.0%}" if timed else "Training")

    def _end(self, failure: Failure | None, seen: bool) -> None:
        run, state = self.watch.run, self.watch.state
        assert run
        if failure:
            self.banner.say(failure.message, "error", self._remedies(failure), failure.details)
        elif state == "interrupted":
            self.banner.say(f"{run.name} was cut off. Resume goes on from its last checkpoint.", "warning")
        elif seen and state != "paused" and (score := score_of(run)):
            onward = {page.capitalize(): partial(self.workspace.go, page, run=run) for page in ("evaluate", "export")}
            kept = "has finished" if state == "finished" else "was stopped, and its best model is kept"
            flattered = is_flattered(run)
            message = f"{run.name} {kept}. {score} on {'training' if flattered else 'validation'} data."
            if _learnt_nothing(run):
                self.banner.say(f"{message} It gets next to nothing right yet: give it more time.", "warning", onward)
            elif flattered:
                self.banner.say(f"{message} Add validation samples to see how it does on new ones.", "warning", onward)
            else:
                self.banner.say(message, "success", onward)

    def _remedies(self, failure: Failure) -> dict[str, Callable[[], object]]:
        """Buttons for the settings that the message advises, as it does when there is no network."""
        if "backbones.pretrained" not in failure.message:
            return {}
        return {
            "Try again": self.resume,
            "Choose a weights file": self._retry_with_file,
            "Train from scratch": partial(self._retry, {"backbones.pretrained": False, "backbones.weights": None}),
        }

    def _retry_with_file(self) -> None:
        if path := choose_weights(self):
            self._retry({"backbones.weights": path})

    def _retry(self, settings: Settings) -> None:
        with self.reporting():
            if self.watch.run:
                self.draft.take_from(self.watch.run)
            self.draft.set(settings)
            self.train()

    def _train_if_waiting(self, importing: bool) -> None:
        if self._waiting and not importing:
            self._waiting = False
            self.train()

    def _count(self) -> None:
        in_thread(self, self.project.index.split_counts).then(self._show_counts)

    def _show_counts(self, counts: dict[str, int]) -> None:
        uses = {"train": "to train on", "val": "to validate on", "test": "kept for tests"}
        self.subtitle.setText(" · ".join(f"{count:,} {uses[split]}" for split, count in counts.items()))

    def _build_runs(self, tab: int) -> None:
        if tab == 2 and not self._runs.count():
            from lenscast_ui.runs.panel import RunsPanel  # not needed to open the page

            self._runs.addWidget(RunsPanel(self.workspace))


def _learnt_nothing(run: Run) -> bool:
    """A segmenter's mean IoU is far from 0 even if it sees only background."""
    evaluator = evaluator_class(run.task)
    return evaluator.higher_is_better and run.metrics.get("defect_iou", run.metrics[evaluator.metric]) < _NOTHING
