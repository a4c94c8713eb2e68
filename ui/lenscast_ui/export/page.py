"""Export: a wizard from a run to a file that has been proven in its runtime."""

from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QStackedWidget, QWidget

from lenscast.cast.installing import install
from lenscast.cast.result import Exported
from lenscast.core.progress import Progress
from lenscast.labels.task_spec import TASKS, InputKind
from lenscast.runs.queue import RunQueue
from lenscast.runs.run import Run
from lenscast.runs.start import create_run_like
from lenscast.runtime.metrics.evaluator import evaluator_class
from lenscast_ui import engine_calls
from lenscast_ui.export.choice import Choice
from lenscast_ui.export.earlier import Earlier
from lenscast_ui.export.inventory import Model, Stock, stock_of
from lenscast_ui.export.results import Results
from lenscast_ui.export.wording import title_of
from lenscast_ui.export.working import Working
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import Job, in_thread, job_progress
from lenscast_ui.page import Page
from lenscast_ui.permission import may_run_code
from lenscast_ui.widgets import (
    STRETCH,
    Badge,
    Button,
    Card,
    Divider,
    EmptyState,
    Text,
    ask,
    boxed,
    column,
    restyle,
    row,
    scrolling,
)
from lenscast_ui.worker import Worker
from lenscast_ui.workspace import Workspace

_STEPS = {"model": "Where it runs", "working": "Convert and check", "proof": "Proof"}
_EXPORTING = "Each file is written, loaded again in its own runtime, and given your validation data from the files."
_INSTALLING = "The packages go into the Python environment that Lenscast runs in."


class ExportPage(Page):
    key, title = "export", "Export"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.step = "loading"
        self._models: dict[Path, Model] = {}
        self._wanted: Path | None = None  # the run that the user has asked for, else the newest is offered
        self._proven: Path | None = None  # the run whose results are shown
        self._worker = Worker(self)
        spec, evaluator = TASKS[self.project.task], evaluator_class(self.project.task)
        self.choice, self.earlier = Choice(relative=not evaluator.higher_is_better), Earlier(evaluator.metric)
        self.working, self.results = Working(), Results(evaluator.metric, spec.input == InputKind.TABLE)
        train = Button("Go to Train", on_click=partial(workspace.go, "train"))
        self._pages = {
            "loading": QWidget(),
            "empty": Card(
                EmptyState("export", "No model to export yet", "Train one first, and it will be offered here.", train)
            ),
            "model": scrolling(column(self.choice, (self.earlier, 1000), STRETCH, gap=12)),
            "working": boxed(column(self.working, STRETCH)),
            "proof": scrolling(self.results),
        }
        self._stack = QStackedWidget()
        for page in self._pages.values():
            self._stack.addWidget(page)
        self._marks = {key: (Badge(str(number)), Text(text)) for number, (key, text) in enumerate(_STEPS.items(), 1)}
        trail = [part for mark in self._marks.values() for part in (boxed(column(Divider()), 28), *mark)]
        self._trail = boxed(row(*trail[1:], STRETCH, gap=10, margin=(0, 4, 0, 4)))
        self.back_button = Button("Back", "chevron-left", on_click=partial(self.choice.set_expert, False))
        self.tools.addWidget(self.back_button)
        self.body.addWidget(self._trail)
        self.body.addWidget(self._stack, 1)
        self.subtitle.setText("A model that has been proven in its runtime")
        self.primary.clicked.connect(self._go_on)
        self.choice.options_button.clicked.connect(lambda: self.choice.set_expert(True))
        self.choice.run.chosen.connect(self._want)
        self.choice.changed.connect(lambda: self._go(self.step))
        self.choice.install_requested.connect(partial(self._install, then_export=False))
        self.earlier.chosen.connect(self._prove_again)
        self.results.qat_requested.connect(self._train_for_int8)
        self.results.serve_requested.connect(lambda bundle: workspace.go("serve", bundle=bundle))
        workspace.runs_changed.connect(self._take_stock)
        workspace.exports_changed.connect(self._take_stock)
        self._go("loading")
        self._take_stock()

    def reveal(self, **request: Any) -> None:
        if self.step != "working":
            self._want(request["run"].folder)
            self._go("loading")
            self._take_stock()

    def command(self) -> list[str]:
        if not (targets := self._targets()):
            return super().command()
        arguments = ["export", str(self.choice.run.value()), "--to", ",".join(targets)]
        for key, value in self._settings().items():
            arguments += ["--set", f"{key}={value}"]
        return [*arguments, "--out", str(self.choice.out)] if self.choice.out else arguments

    def may_close(self) -> bool:
        text = "The run is kept, and can be exported again later."
        return self.step != "working" or bool(ask(self, "Cancel the export?", text, "Cancel the export"))

    def _targets(self) -> list[str]:
        return [f"{target}:{precision}" for target, precision in self.choice.picks()]

    def _settings(self) -> dict[str, float]:
        return {} if (loss := self.choice.max_loss()) is None else {"cast.max_loss": loss}

    def _go_on(self) -> None:
        if self.step == "proof":
            self._go("model")
        elif self.choice.uninstalled():
            self._install(then_export=True)
        else:
            self._export()

    def _install(self, then_export: bool) -> None:
        def installed(stock: Stock) -> None:
            self._go("model")
            self._show_stock(stock)
            if then_export and not self.choice.uninstalled():
                self._export()

        job = in_thread(self, _install, self.choice.uninstalled(), self.project.folder, progress=job_progress)
        self._follow(job.then(installed, self._fail), "Installing", _INSTALLING, "Asking for the packages")

    def _export(self) -> None:
        if may_run_code(self, self.project):
            run, out = self.choice.run.value(), self.choice.out
            job = self._worker.call(
                engine_calls.export, run, self._targets(), out, self._settings(), progress=job_progress
            )
            job.then(partial(self._finish, run), self._fail)
            self._follow(job, f"Exporting to {title_of(*self.choice.picks())}", _EXPORTING, "Loading the run")

    def _follow(self, job: Job, title: str, about: str, stage: str) -> None:
        self.banner.hide()
        self._want(self.choice.run.value())  # a run that ends meanwhile must not take its place
        job.cancelled.connect(partial(self._go, "model"))
        job.cancelled.connect(self.workspace.exports_changed)  # some may have been finished
        self.working.follow(job, title, about, stage)
        self._go("working")

    def _finish(self, run: Path, results: list[Exported]) -> None:
        self._prove(run, results)
        self.workspace.exports_changed.emit()

    def _fail(self, failure: Failure) -> None:
        self.banner.fail(failure)
        self._go("model")

    def _prove_again(self, result: Exported) -> None:
        run = next((folder for folder in self._models if folder.name == result.run), None)
        self._prove(run, [each for each in self.earlier.results if each.run == result.run], result)

    def _prove(self, run: Path | None, results: list[Exported], selected: Exported | None = None) -> None:
        self._proven = run
        self.results.fill(results, run in self._models and not self._models[run].trained_for_int8, selected)
        self._go("proof")

    def _train_for_int8(self) -> None:
        if self._proven and may_run_code(self, self.project):
            with self.reporting():
                made = create_run_like(Run(self._proven), {"core.qat": True}, keep_weights=True)
                RunQueue(self.project).add(made)
                self._want(made.folder)
                self._go("model")
                self.workspace.runs_changed.emit()
                self.workspace.go("train", run=made)

    def _go(self, step: str) -> None:
        self.step = step
        self._stack.setCurrentWidget(self._pages[step])
        self._trail.setVisible(step in _STEPS)
        self.copy_button.setVisible(step in _STEPS)
        for key, (badge, text) in self._marks.items():
            restyle(badge, tone="info" if key == step else "neutral")
            restyle(text, role="strong" if key == step else "muted")
        self.back_button.setVisible(step == "model" and self.choice.expert)
        self.earlier.setVisible(not self.choice.expert)
        if step == "proof":
            self.primary.set("Export another", "plus")
        else:
            self.primary.set("Install and export" if self.choice.uninstalled() else "Export", "export")
        self.primary.setEnabled(step == "proof" or (step == "model" and bool(self.choice.picks())))
        self.set_state("Exporting" if step == "working" else "")

    def _want(self, run: Path) -> None:
        self._wanted = run

    def _take_stock(self) -> None:
        in_thread(self, stock_of, self.project.folder).then(self._show_stock, self.banner.fail)

    def _show_stock(self, stock: Stock) -> None:
        self._models = stock.models
        self.choice.show_stock(stock, self._wanted)
        self.earlier.fill(stock.exports)
        if self.step in ("loading", "empty", "model"):
            self._go("model" if stock.models else "empty")


def _install(targets: list[str], project: Path, progress: Progress) -> Stock:
    for target in targets:
        install(target, progress)
    return stock_of(project)
