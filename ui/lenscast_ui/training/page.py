"""The Train page: the next run's settings, and the monitor of the current run."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtWidgets import QStackedWidget, QTabWidget

from lenscast.config import Settings
from lenscast.runs.compare import headline_metric
from lenscast.runs.cross_validation import no_skill_of
from lenscast.runs.holdout import has_leaked_metrics
from lenscast.runs.queue import RunQueue
from lenscast.runs.run import Run
from lenscast.runtime.metrics.evaluator import evaluator_class
from lenscast_ui.dataset.label_editing import is_tabular
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import in_thread
from lenscast_ui.page import Page
from lenscast_ui.setting_names import with_setting_titles
from lenscast_ui.status import score_text
from lenscast_ui.training.backbone_dialog import choose_weights
from lenscast_ui.training.basic_settings import BasicSettings
from lenscast_ui.training.draft_config import DraftConfig
from lenscast_ui.training.expert import ExpertForm, text_of
from lenscast_ui.training.monitor import RunPanel
from lenscast_ui.training.run_controller import RunController
from lenscast_ui.training.run_follower import RunUpdate
from lenscast_ui.trust_dialog import may_run_code
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.dialogs import ask
from lenscast_ui.widgets.layout import boxed, column, row
from lenscast_ui.workspace import Workspace

_RESUMABLE = ("paused", "stopped", "interrupted", "failed")
_OPTIONS = {"core.preset": "--preset", "core.minutes": "--minutes"}


class TrainPage(Page):
    key, title = "train", "Train"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.primary.set("Train", "play")
        self.draft = DraftConfig(workspace, self)
        self._waiting = False  # for the import to end, to train then
        self.controller = RunController(workspace, self)
        self.choices, self.expert = BasicSettings(workspace, self.draft), ExpertForm(self.draft, self.project.task)
        self.panel = RunPanel(self.controller, self.project, rows=is_tabular(self.project))
        self.pause_button = Button("Pause", "pause", on_click=partial(self._stop, True), tip="Resume at any later time")
        self.stop_button = Button("Stop", "stop", on_click=self._stop, tip="End now, and keep the best model so far")
        self.resume_button = Button("Resume", "play", on_click=self.resume, tip="Continue from the last checkpoint")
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
        self.choices.input_settings.failed.connect(self.banner.fail)
        self.primary.clicked.connect(self.train)
        self.controller.changed.connect(self._refresh)
        self.controller.reported.connect(self._show_progress)
        self.controller.ended.connect(self._end)
        workspace.data_changed.connect(self._count)
        workspace.importing_changed.connect(self._train_if_waiting)
        self._count()
        self._refresh()

    def train(self) -> None:
        """Start a run, or queue it behind the current one."""
        self.setFocus()  # commits a field that is being edited
        self.banner.hide()
        if invalid := [key for key, field in self.expert.fields.items() if field.invalid]:
            self.tabs.setCurrentIndex(1)
            self.banner.say(self.expert.fields[invalid[0]].note.text(), "error")
        elif self.workspace.importing:
            self._waiting = True
            self.banner.say("Training starts as soon as the import has finished.")
        elif may_run_code(self, self.project):
            with self.reporting():
                run = self.draft.create_run()
                if self.controller.live:
                    RunQueue(self.project).add(run)
                    self.banner.say(f"{run.name} is in the queue. It trains next, even if the window is closed.")
                    self.workspace.runs_changed.emit()
                else:
                    self.tabs.setCurrentIndex(0)
                    self.controller.follow(run, launch=True)

    def resume(self) -> None:
        self.banner.hide()
        if self.controller.run and may_run_code(self, self.project):
            self.tabs.setCurrentIndex(0)
            self.controller.follow(self.controller.run, launch=True)

    def reveal(self, **request: Any) -> None:
        self.tabs.setCurrentIndex(0)
        self.banner.hide()
        with self.reporting():
            if again := request.get("again"):
                self.draft.copy_from(again)
                self.banner.say(f"The next run has the settings of {again.name}. Change any, then train.")
            elif self.controller.run and self.controller.live and request["run"].folder != self.controller.run.folder:
                self.banner.say(f"{self.controller.run.name} is training. The Runs tab shows the curves of the others.")
            elif not self.controller.live:
                self.controller.follow(request["run"])

    def command(self) -> list[str]:
        arguments = ["train", str(self.project.folder)]
        for key, value in self.draft.overrides.items():
            named = key in _OPTIONS and value is not None
            arguments += [_OPTIONS[key], text_of(value)] if named else ["--set", f"{key}={text_of(value)}"]
        return arguments

    def may_close(self) -> bool:
        if not (self.workspace.training and self.controller.state == "training"):
            return True
        text = "It can continue without the window. Open this project again to see how it is doing."
        answer = ask(self, "A run is still training", text, "Keep training", "Stop it")
        if answer == "Stop it" and self.controller.live:
            self._stop()
        return answer is not None

    def _stop(self, pause: bool = False) -> None:
        with self.reporting():
            self.controller.stop(pause)

    def _refresh(self) -> None:
        controller = self.controller
        self.primary.set(*("Add to queue", "queue") if controller.live else ("Train", "play"))
        self.pause_button.setVisible(controller.live)
        self.pause_button.setEnabled(controller.state == "training")
        self.stop_button.setVisible(controller.live)
        self.stop_button.setEnabled(controller.state == "training" or controller.unresponsive)
        self.stop_button.set("Force it to stop" if controller.unresponsive else "Stop", "stop")
        self.resume_button.setVisible(controller.state in _RESUMABLE)
        self.set_state(controller.state.capitalize() if controller.live or controller.state == "paused" else "")

    def _show_progress(self, update: RunUpdate) -> None:
        if self.controller.state == "training" and (working := update.working):
            timed = working.fraction is not None and working.seconds_left is not None  # a download is not the run
            self.set_state(f"Training, {working.fraction:.0%}" if timed else "Training")

    def _end(self, failure: Failure | None, seen: bool) -> None:
        run, state = self.controller.run, self.controller.state
        assert run
        if failure:
            self.banner.say(
                with_setting_titles(failure.message), "error", self._recovery_actions(failure), failure.details
            )
        elif state == "interrupted":
            self.banner.say(f"{run.name} was interrupted. Resume continues from its last checkpoint.", "warning")
        elif seen and state != "paused":
            next_steps = {
                page.capitalize(): partial(self.workspace.go, page, run=run) for page in ("evaluate", "export")
            }
            job = in_thread(self, _result_message, run, state == "finished")
            job.then(
                lambda result: self.banner.say(result[0], result[1], next_steps) if result else None, self.banner.fail
            )

    def _recovery_actions(self, failure: Failure) -> dict[str, Callable[[], object]]:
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
            if self.controller.run:
                self.draft.copy_from(self.controller.run)
            self.draft.set(settings)
            self.train()

    def _train_if_waiting(self, importing: bool) -> None:
        if self._waiting and not importing:
            self._waiting = False
            self.train()

    def _count(self) -> None:
        in_thread(self, self.project.index.split_counts).then(self._show_counts)

    def _show_counts(self, counts: dict[str, int]) -> None:
        self.panel.show_readiness(bool(counts) or self.workspace.importing)
        uses = {"train": "to train on", "val": "to validate on", "test": "kept for tests"}
        self.subtitle.setText(" · ".join(f"{count:,} {uses[split]}" for split, count in counts.items()))

    def _build_runs(self, tab: int) -> None:
        if tab == 2 and not self._runs.count():
            from lenscast_ui.runs.panel import RunsPanel  # not needed to open the page

            self._runs.addWidget(RunsPanel(self.workspace))


def _result_message(run: Run, finished: bool) -> tuple[str, str] | None:
    """Return what to say of a run that has ended, and its tone. Green is for a model that has shown its worth."""
    if not (score := score_text(run)):
        return None
    evaluation, flattered = run.evaluation(), has_leaked_metrics(run)
    rate = evaluation and evaluation.rates.get(headline_metric(run.task, run.metrics))
    kept = "has finished" if finished else "was stopped, and its best model is kept"
    count = f" ({rate.success_text})" if rate else ""
    message = f"{run.name} {kept}. {score} on {'training' if flattered else 'validation'} data{count}."
    if reason := no_skill_of(run):
        return f"{message} {reason}", "warning"
    if flattered:
        return f"{message} Add validation samples to see how it does on new ones.", "warning"
    if evaluator_class(run.task).metric not in run.metrics:
        return f"{message} Add some bad pictures to see whether it catches them.", "info"
    return message, "success"
