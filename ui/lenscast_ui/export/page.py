"""The Export page: a wizard that takes a run to a bundle verified in its runtime, and shrinks a heavy one."""

from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QStackedWidget, QWidget

from lenscast.cast.candidates import Shrunk
from lenscast.cast.installing import install
from lenscast.cast.result import Exported
from lenscast.core.progress import Progress
from lenscast.labels.task_spec import TASKS, InputKind
from lenscast.runs.lifecycle import create_run_like
from lenscast.runs.queue import RunQueue
from lenscast.runs.run import Run
from lenscast.runtime.metrics.evaluator import evaluator_class
from lenscast_ui import engine_calls
from lenscast_ui.evaluate.run_evaluation import DataChanges, RunEvaluation
from lenscast_ui.export.evidence import ExportEvidence, load_evidence
from lenscast_ui.export.form import ExportForm
from lenscast_ui.export.inventory import ExportableRun, ExportInventory, load_inventory
from lenscast_ui.export.results import ExportHistory, ExportResults
from lenscast_ui.export.shrink import CandidateChoice, ShrinkForm
from lenscast_ui.export.wording import title_of
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import Job, LatestJob, in_thread, job_progress
from lenscast_ui.page import Page
from lenscast_ui.trust_dialog import may_run_code
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.dialogs import ask
from lenscast_ui.widgets.layout import STRETCH, boxed, clear, column, row, scrolling
from lenscast_ui.widgets.panels import Card, Divider, EmptyState
from lenscast_ui.widgets.progress import ProgressStrip
from lenscast_ui.widgets.text import Badge, ElidedLabel, IconLabel, Text, restyle
from lenscast_ui.worker import Worker
from lenscast_ui.workspace import Workspace

_STAGES_SHOWN = 10
_STEPS = {"model": "Where it runs", "working": "Convert and check", "proof": "Verification"}
_SHRINKING_STEPS = {"budget": "Budget", "working": "Train and compare", "candidates": "Choose"}
_SUBTITLE, _SHRINKING_SUBTITLE = "A model that has been proven in its runtime", "A smaller model that learns from yours"
_SHRINKING = "A small network learns from your model. Then each candidate is scored and timed as an ONNX file."
_KEEPING = "The chosen model is validated, and its threshold and what is unfamiliar to it are calibrated."
_EXPORTING = "Each file is written, loaded again in its own runtime, and given your validation data from the files."
_INSTALLING = "The packages go into the Python environment that Lenscast runs in."


class ExportProgress(Card):
    def __init__(self) -> None:
        self.progress, self._about, self._lines = ProgressStrip(), Text("", "muted", wrap=True), column()
        super().__init__(self._about, 4, self._lines, self.progress, title="Exporting", margin=20)
        self._stages: list[str] = []

    def follow(self, job: Job, title: str, about: str, stage: str) -> None:
        clear(self._lines)
        self.heading.setText(title)
        self._about.setText(about)
        self._stages = [stage]
        self.progress.follow(job, stage).progressed.connect(self._advance)

    def _advance(self, stage: str) -> None:
        if stage != self._stages[-1]:
            clear(self._lines)
            for done in self._stages[-_STAGES_SHOWN:]:
                self._lines.addLayout(row(IconLabel("check", "success", 16), (ElidedLabel(done, "muted"), 1)))
            self._stages.append(stage)


class ExportPage(Page):
    key, title = "export", "Export"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.step, self._steps = "loading", _STEPS
        self._models: dict[Path, ExportableRun] = {}
        self._wanted: Path | None = None  # the run that the user has asked for, else the newest is offered
        self._new_run: Path | None = None  # a shrunk one, to be offered once it is listed
        self._verified_run: Path | None = None  # the run whose results are shown
        self._worker, self._evidence_loads = Worker(self), LatestJob(self, self.banner.fail)
        spec, evaluator = TASKS[self.project.task], evaluator_class(self.project.task)
        self.form, self.history = ExportForm(relative=not evaluator.higher_is_better), ExportHistory(evaluator.metric)
        self.progress_card, self.results = (
            ExportProgress(),
            ExportResults(evaluator.metric, spec.input == InputKind.TABLE),
        )
        self.shrink_form, self.candidates = ShrinkForm(), CandidateChoice()
        train = Button("Go to Train", on_click=partial(workspace.go, "train"))
        self._pages = {
            "loading": QWidget(),
            "empty": Card(
                EmptyState("export", "No model to export yet", "Train one first, and it will be offered here.", train)
            ),
            "model": scrolling(column(self.form, (self.history, 1000), STRETCH, gap=12)),
            "working": boxed(column(self.progress_card, STRETCH)),
            "proof": scrolling(self.results),
            "budget": boxed(column(self.shrink_form, STRETCH)),
            "candidates": scrolling(self.candidates),
        }
        self._stack = QStackedWidget()
        for page in self._pages.values():
            self._stack.addWidget(page)
        self._step_labels = [(Badge(str(number)), Text(text)) for number, text in enumerate(_STEPS.values(), 1)]
        crumbs = [part for mark in self._step_labels for part in (boxed(column(Divider()), 28), *mark)]
        self._breadcrumbs = boxed(row(*crumbs[1:], STRETCH, gap=10, margin=(0, 4, 0, 4)))
        self.back_button = Button("Back", "chevron-left", on_click=self._go_back)
        self.shrink_button = Button("Shrink", "fit", on_click=self._ask_budget, tip="Make a small, fast model from it")
        self.candidates_button = Button("Candidates", "table", on_click=self._show_earlier_candidates)
        for button in self.back_button, self.candidates_button, self.shrink_button:
            self.tools.addWidget(button)
        self.body.addWidget(self._breadcrumbs)
        self.body.addWidget(self._stack, 1)
        self.primary.clicked.connect(self._on_primary)
        self.form.options_button.clicked.connect(lambda: self.form.set_expert(True))
        self.form.run.chosen.connect(self._select_run)
        self.form.changed.connect(lambda: self._set_step(self.step))
        self.form.install_requested.connect(partial(self._install, then_export=False))
        self.form.shrink_requested.connect(self._ask_budget)
        self.candidates.changed.connect(lambda: self._set_step(self.step))
        self.history.chosen.connect(self._show_earlier)
        self.results.selected.connect(self._load_evidence)
        self.results.qat_requested.connect(self._train_for_int8)
        self.results.serve_requested.connect(lambda bundle: workspace.go("serve", bundle=bundle))
        workspace.runs_changed.connect(self._load_inventory)
        workspace.exports_changed.connect(self._load_inventory)
        self._set_step("loading")
        self._load_inventory()

    def reveal(self, **request: Any) -> None:
        if self.step != "working":
            self._select_run(request["run"].folder)
            self._set_step("loading")
            self._load_inventory()

    def command(self) -> list[str]:
        if self.step == "budget":
            options = [f"--{name.replace('_', '-')}={value:g}" for name, value in self.shrink_form.options().items()]
            return ["shrink", str(self.form.run.value()), "--for", self.shrink_form.place.value(), *options]
        if not (targets := self._targets()):
            return super().command()
        arguments = ["export", str(self.form.run.value()), "--to", ",".join(targets)]
        for key, value in self._settings().items():
            arguments += ["--set", f"{key}={value}"]
        return [*arguments, "--out", str(self.form.out)] if self.form.out else arguments

    def may_close(self) -> bool:
        if self.step == "working" and self._steps is _SHRINKING_STEPS:
            return bool(ask(self, "Stop shrinking?", "Shrinking with the same budget goes on from here.", "Stop"))
        text = "The run is kept, and can be exported again later."
        return self.step != "working" or bool(ask(self, "Cancel the export?", text, "Cancel the export"))

    def _targets(self) -> list[str]:
        return [f"{target}:{precision}" for target, precision in self.form.picks()]

    def _settings(self) -> dict[str, float]:
        return {} if (loss := self.form.max_loss()) is None else {"cast.max_loss": loss}

    def _on_primary(self) -> None:
        if self.step == "proof":
            self._set_step("model")
        elif self.step == "budget":
            self._shrink()
        elif self.step == "candidates":
            self._use_candidate()
        elif self.form.uninstalled():
            self._install(then_export=True)
        else:
            self._export()

    def _go_back(self) -> None:
        if self.step == "model":
            self.form.set_expert(False)
        self._set_step("model")

    def _ask_budget(self) -> None:
        self._select_run(run := self.form.run.value())
        self.shrink_form.offer(run.name, self.form.destinations.value())
        self._set_step("budget")

    def _shrink(self) -> None:
        if may_run_code(self, self.project):
            run, place, options = self.form.run.value(), self.shrink_form.place.value(), self.shrink_form.options()
            self.form.destinations.tiles[place].setChecked(True)
            job = self._worker.call(engine_calls.shrink, run, place, options, progress=job_progress)
            job.then(self._show_candidates, self._fail).ended.connect(self.workspace.runs_changed)
            self._show_progress(job, f"Shrinking {run.name}", _SHRINKING, "Loading the run")

    def _show_earlier_candidates(self) -> None:
        if self.form.model and self.form.model.shrunk:
            self._show_candidates(self.form.model.shrunk)

    def _show_candidates(self, shrunk: Shrunk) -> None:
        self.candidates.fill(shrunk)
        self._set_step("candidates")

    def _use_candidate(self) -> None:
        def use(shrunk: Shrunk) -> None:
            self._new_run = Path(shrunk.run)
            self._set_step("model")
            self.workspace.runs_changed.emit()

        shrunk, index = self.candidates.shrunk, self.candidates.value()
        if shrunk and index == shrunk.chosen:
            use(shrunk)
        elif shrunk and index is not None and may_run_code(self, self.project):
            job = self._worker.call(engine_calls.choose_candidate, shrunk, index, progress=job_progress)
            self._show_progress(job.then(use, self._fail), "Making the run", _KEEPING, "Loading the run")

    def _install(self, then_export: bool) -> None:
        def installed(inventory: ExportInventory) -> None:
            self._set_step("model")
            self._show_inventory(inventory)
            if then_export and not self.form.uninstalled():
                self._export()

        job = in_thread(self, _install, self.form.uninstalled(), self.project.folder, progress=job_progress)
        self._show_progress(job.then(installed, self._fail), "Installing", _INSTALLING, "Asking for the packages")

    def _export(self) -> None:
        if may_run_code(self, self.project):
            run, out = self.form.run.value(), self.form.out
            job = self._worker.call(
                engine_calls.export, run, self._targets(), out, self._settings(), progress=job_progress
            )
            job.then(partial(self._finish, run), self._fail)
            self._show_progress(job, f"Exporting to {title_of(*self.form.picks())}", _EXPORTING, "Loading the run")

    def _show_progress(self, job: Job, title: str, about: str, stage: str) -> None:
        self.banner.hide()
        self._select_run(self.form.run.value())  # a run that ends meanwhile must not take its place
        job.cancelled.connect(partial(self._set_step, "model"))
        job.cancelled.connect(self.workspace.exports_changed)  # some may have been finished
        self.progress_card.follow(job, title, about, stage)
        self._set_step("working")

    def _finish(self, run: Path, results: list[Exported]) -> None:
        self._show_results(run, results)
        self.workspace.exports_changed.emit()

    def _fail(self, failure: Failure) -> None:
        self.banner.fail(failure)
        self._set_step("model")

    def _show_earlier(self, result: Exported) -> None:
        run = next((folder for folder in self._models if folder.name == result.run), None)
        self._show_results(run, [each for each in self.history.results if each.run == result.run], result)

    def _show_results(self, run: Path | None, results: list[Exported], selected: Exported | None = None) -> None:
        self._verified_run = run
        self.results.fill(results, run in self._models and not self._models[run].trained_for_int8, selected)
        self._set_step("proof")

    def _load_evidence(self, export: Exported) -> None:
        self._evidence_loads.cancel()
        if run := self._verified_run:
            load = partial(in_thread, self, load_evidence, self.project, run, export)
            self._evidence_loads.run(load, self._show_evidence)

    def _show_evidence(self, loaded: tuple[RunEvaluation, DataChanges] | None) -> None:
        if loaded:
            evidence = ExportEvidence(self.project, *loaded)
            evidence.opened.connect(lambda sample: self.workspace.go("data", sample=sample))
            self.results.show_evidence(evidence)

    def _train_for_int8(self) -> None:
        if self._verified_run and may_run_code(self, self.project):
            with self.reporting():
                made = create_run_like(Run(self._verified_run), {"core.qat": True}, keep_weights=True)
                RunQueue(self.project).add(made)
                self._select_run(made.folder)
                self._set_step("model")
                self.workspace.runs_changed.emit()
                self.workspace.go("train", run=made)

    def _set_step(self, step: str) -> None:
        self.step = step
        self._stack.setCurrentWidget(self._pages[step])
        if step != "working":  # which belongs to the steps that led to it
            self._steps = _SHRINKING_STEPS if step in _SHRINKING_STEPS else _STEPS
        self.subtitle.setText(_SUBTITLE if self._steps is _STEPS else _SHRINKING_SUBTITLE)
        self._breadcrumbs.setVisible(step in self._steps)
        self.copy_button.setVisible(step == "budget" or (step in _STEPS and self._steps is _STEPS))
        for (key, title), (badge, text) in zip(self._steps.items(), self._step_labels, strict=True):
            text.setText(title)
            restyle(badge, tone="info" if key == step else "neutral")
            restyle(text, role="strong" if key == step else "muted")
        model = self.form.model if step == "model" and not self.form.expert else None
        self.back_button.setVisible(step in ("budget", "candidates") or (step == "model" and self.form.expert))
        self.shrink_button.setVisible(bool(model and model.shrinkable))
        self.candidates_button.setVisible(bool(model and model.shrunk))
        self.history.setVisible(not self.form.expert)
        if step == "proof":
            self.primary.set("Export another", "plus")
        elif self._steps is _SHRINKING_STEPS:
            self.primary.set(*(("Use this model", "check") if step == "candidates" else ("Shrink", "fit")))
        else:
            self.primary.set("Install and export" if self.form.uninstalled() else "Export", "export")
        ready = {"model": bool(self.form.picks()), "candidates": self.candidates.value() is not None}
        self.primary.setEnabled(ready.get(step, step in ("proof", "budget")))
        self.set_state("" if step != "working" else "Exporting" if self._steps is _STEPS else "Shrinking")

    def _select_run(self, run: Path) -> None:
        self._wanted = run

    def _load_inventory(self) -> None:
        in_thread(self, load_inventory, self.project.folder).then(self._show_inventory, self.banner.fail)

    def _show_inventory(self, inventory: ExportInventory) -> None:
        newest = next(iter(inventory.models), None)
        if self._models and newest not in self._models and self.step not in ("working", "budget"):
            self._wanted = None  # a choice holds only until there is a newer model
            if self.step == "proof" and not self.isVisible():
                self._set_step("model")
        if self._new_run in inventory.models:
            self._wanted, self._new_run = self._new_run, None
        self._models = inventory.models
        self.form.show_inventory(inventory, self._wanted)
        self.history.fill(inventory.exports)
        if self.step in ("loading", "empty", "model"):
            self._set_step("model" if inventory.models else "empty")


def _install(targets: list[str], project: Path, progress: Progress) -> ExportInventory:
    for target in targets:
        install(target, progress)
    return load_inventory(project)
