"""The Evaluate page. It selects a run and a split, and evaluates the model on that split when needed."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QTimer
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QStackedWidget, QWidget

from lenscast.core.wording import counted
from lenscast.project import Project
from lenscast.runs.anomalies import training_scores
from lenscast.runs.compare import Summary, summaries
from lenscast.runs.report import write_report
from lenscast.runs.run import Run
from lenscast.runs.threshold import choose_threshold, reset_threshold
from lenscast.runtime.decoders.verdict import VerdictRules
from lenscast.runtime.metrics.evaluation import Evaluation, Outcome
from lenscast.runtime.signature import Signature
from lenscast_ui import engine_calls
from lenscast_ui.evaluate.results import ResultsPanel
from lenscast_ui.evaluate.run_evaluation import DataChanges, LabelHashes, RunEvaluation
from lenscast_ui.evaluate.threshold_control import ThresholdControl
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import Job, in_thread, job_progress
from lenscast_ui.page import Page
from lenscast_ui.widgets.buttons import Button, Select
from lenscast_ui.widgets.dialogs import ask
from lenscast_ui.widgets.panels import Card, EmptyState
from lenscast_ui.widgets.progress import ProgressStrip
from lenscast_ui.worker import Worker
from lenscast_ui.workspace import Workspace

_SPLITS = {"val": "Validation", "test": "Test", "train": "Training"}
_MIN_WIDTH = 820
_KEEP = "Keep it and export"
_CAVEATS = {
    "val": "also used to pick the model",
    "test": "kept aside from training",
    "train": "which the model learnt from",
}

EvaluationKey = tuple[Path, int, str]
"""A run's folder, the modification time of its model, and a split."""
RunListing = tuple[list[Summary], dict[Path, int], dict[Path, Signature | None], list[str]]


class EvaluatePage(Page):
    key, title = "evaluate", "Evaluate"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.run, self.split = Select(name="Run"), Select({"val": _SPLITS["val"]}, "Split")
        self.run.setMinimumWidth(200)
        self.progress = ProgressStrip()
        self.action = Button("Go to Train", on_click=self._on_action)
        self.empty = EmptyState("evaluate", "", "", self.action)
        self.results: ResultsPanel | None = None  # built when there is something to show
        self._worker = Worker(self, stay_alive=True)
        self._model_times: dict[Path, int] = {}
        self._signatures: dict[Path, Signature | None] = {}
        self._evaluations: dict[EvaluationKey, Evaluation] = {}
        self._labels: dict[EvaluationKey, LabelHashes] = {}
        self._building = False
        self._key: EvaluationKey | None = None
        self._wanted: Path | None = None  # a run that was asked for; otherwise the newest shows
        self._asked = False  # by another page, since the runs were last listed
        self._jobs: dict[str, Job] = {}
        self._stack = QStackedWidget()
        self._stack.setMinimumWidth(_MIN_WIDTH)  # the inspector's share of a wide window must not keep it wide
        self._blank = Card(self.empty)
        self._stack.addWidget(self._blank)
        self.body.addWidget(self.progress)
        self.body.addWidget(self._stack, 1)
        self.tools.addWidget(self.run)
        self.tools.addWidget(self.split)
        self.primary.set("Export", "export")
        self.primary.clicked.connect(self._export)
        self.run.chosen.connect(self._choose_run)
        self.split.chosen.connect(self._load)
        workspace.runs_changed.connect(self._reload_runs)
        workspace.data_changed.connect(self._check_data_changes)
        self._show_selectors(False)
        self.action.hide()

    def command(self) -> list[str]:
        if self.run.value() is None:
            return super().command()
        return ["eval", str(self.run.value()), "--split", self.split.value()]

    def reveal(self, **request: Any) -> None:
        if run := request.get("run"):
            self._wanted, self._asked = run.folder, True
            self._reload_runs()

    def showEvent(self, event: QShowEvent) -> None:
        self._reload_runs()
        self._check_data_changes()

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous() and self.progress.isHidden():
            self._worker.stop()  # it holds a network and torch in memory

    def _start(self, what: str, job: Job) -> Job:
        """Track a job, and cancel the earlier one of the same kind."""
        if what in self._jobs:
            self._jobs[what].cancel()
        self._jobs[what] = job
        return job

    def _reload_runs(self) -> None:
        if self.isVisible():
            self._start("runs", in_thread(self, _list_runs, self.project)).then(self._show_runs, self.banner.fail)

    def _show_runs(self, listing: RunListing) -> None:
        before = self._signatures
        rows, self._model_times, self._signatures, splits = listing
        if before and rows and rows[-1].run not in before and not self._asked:
            self._wanted = None  # a choice holds only until there is a newer model
        self._asked = False
        self.run.set_choices({row.run: _caption(row) for row in reversed(rows)})
        self.run.setCurrentIndex(0 if rows else -1)
        self.run.set_value(self._wanted)
        self.split.set_choices({split: name for split, name in _SPLITS.items() if split in splits or split == "val"})
        self._show_selectors(bool(rows))
        if not rows:
            self._key = None
            self._show_empty("Nothing to evaluate yet", "Train a model, and its results will show here.", "Go to Train")
        elif self._chosen() != self._key or before.get(self.run.value()) != self._signatures[self.run.value()]:
            self._load()  # a signature gets its threshold when the run ends, or from the user

    def _show_selectors(self, offered: bool) -> None:
        self.primary.setEnabled(offered)
        for widget in (self.run, self.split, self.copy_button):
            widget.setVisible(offered)

    def _chosen(self) -> EvaluationKey:
        return self.run.value(), self._model_times[self.run.value()], self.split.value()

    def _choose_run(self, folder: Path) -> None:
        self._wanted = folder
        self._load()

    def _load(self) -> None:
        self._key = key = self._chosen()
        labels = self._labels.setdefault(key, {})
        job = in_thread(self, _prepare, self.project, key, self._evaluations.get(key), labels)
        self._start("changes", job)
        self._start("results", job).then(self._present, self._fail)

    def _score(self) -> None:
        self._key = folder, _, split = key = self._chosen()
        self.banner.hide()
        self._show_empty(f"Scoring the {_SPLITS[split].lower()} split")
        job = self._worker.call(engine_calls.evaluate, folder, split, progress=job_progress)
        self._start("results", self.progress.follow(job, "Loading the model"))
        job.then(lambda evaluation: self._store_evaluation(key, evaluation), self._fail)
        job.cancelled.connect(lambda: self._show_unscored() if self._jobs["results"] is job else None)

    def _store_evaluation(self, key: EvaluationKey, evaluation: Evaluation) -> None:
        self._evaluations = {known: kept for known, kept in self._evaluations.items() if known[:2] == key[:2]}
        self._evaluations[key], self._labels[key] = evaluation, {}
        self._load()

    def _present(self, prepared: tuple[RunEvaluation, DataChanges] | None) -> None:
        if prepared is None:
            self._score()
            return
        if self.results and self.results.kind != prepared[0].kind:  # the project's task has changed between its runs
            self._stack.removeWidget(self.results)
            self.results.deleteLater()
            self.results, self._building = None, False
        if self.results is None:
            if not self._building:
                self._building = True
                self._build_incrementally(self._build(prepared[0]))
            return
        result = prepared[0]
        count, split = result.evaluation.samples, self.split.value()
        caveat = _CAVEATS["train" if result.evaluation.trained_on >= count else split]
        if result.has_heat and caveat == _CAVEATS["val"]:
            caveat = "also used to set the threshold"
        self.subtitle.setText(f"{counted(count, result.noun)}, {caveat}")
        self._stack.setCurrentWidget(self.results)
        self.results.present(*prepared)
        build_views = partial(self._build_incrementally, self.results.build_views())
        QTimer.singleShot(300, self.results, build_views)  # after the pictures

    def _build(self, result: RunEvaluation) -> Iterator[QWidget]:
        results = ResultsPanel(self, self.workspace, self._worker)
        self._stack.addWidget(results)
        yield from results.build(result)
        results.figures.rescore.clicked.connect(self._score)
        results.fixes.failed.connect(self.banner.fail)
        results.teach_requested.connect(self._teach)
        results.threshold_chosen.connect(self._keep_threshold)
        self.results = results
        if self._key:
            self._load()

    def _build_incrementally(self, parts: Iterator[QWidget]) -> None:
        """Build and style one part in each turn of the event loop."""
        if (part := next(parts, None)) is not None:
            part.ensurePolished()
            QTimer.singleShot(6, part, partial(self._build_incrementally, parts))

    def _export(self) -> None:
        go = partial(self.workspace.go, "export", run=Run(self.run.value()))
        dial = next((dial for dial in self.findChildren(ThresholdControl) if dial.has_unsaved_change), None)
        if (keeping := self._jobs.get("threshold")) and keeping.running:
            keeping.then(lambda _: go())
            return
        if dial is None:
            go()
            return
        text = "You have changed the threshold or its rules, but an export carries only what is kept."
        answer = ask(self, f"Export with a threshold of {dial.value:g}?", text, _KEEP, "Export without it")
        if answer == _KEEP and dial.has_unsaved_change:  # it may have been shown as kept while the dialog was open
            self._jobs.pop("threshold", None)
            dial.keep.click()
            if job := self._jobs.get("threshold"):
                job.then(lambda _: go())
        elif answer:
            go()

    def _keep_threshold(self, threshold: float | None, good: str | None, rules: VerdictRules | None) -> None:
        assert self.results
        run = self.results.result.run
        if run.status == "running":
            self.banner.say(f"{run.name} is still training, and chooses its own threshold until it has ended.")
        else:
            job = self._jobs["threshold"] = in_thread(self, _store_threshold, run, threshold, good, rules)
            job.then(lambda _: self._show_kept(run, threshold, rules), self.banner.fail)

    def _show_kept(self, run: Run, threshold: float | None, rules: VerdictRules | None) -> None:
        unset = "the threshold that training chose" if rules is None else "that threshold for the label"
        description = unset if threshold is None else f"a threshold of {threshold:g}"
        export = {"Export": lambda: self.workspace.go("export", run=run)}
        self.banner.say(f"{run.name} now has {description}. Exports made from now on carry it.", "success", export)
        self.workspace.runs_changed.emit()

    def _teach(self, pictures: list[Outcome | str]) -> None:
        """Teach the model that samples, or files from outside the project, are good. That makes a new run."""
        assert self.results
        if "teach" in self._jobs and self._jobs["teach"].running:
            return
        bad = sum(isinstance(each, Outcome) and bool(each.labelled) for each in pictures)
        text = "Its label becomes good, and the model will pass whatever looks like it."
        if bad and not ask(self, f"Teach {counted(bad, 'picture')} that you labelled as bad?", text, "It is good"):
            return
        self.banner.hide()
        given = [each.id if isinstance(each, Outcome) else each for each in pictures]
        job = self._worker.call(engine_calls.teach, self.results.result.run.folder, given, progress=job_progress)
        self._jobs["teach"] = self.progress.follow(job, "Teaching the model")
        job.then(partial(self._show_taught, len(pictures)), self.banner.fail)
        job.ended.connect(self.workspace.announce_data)

    def _show_taught(self, count: int, folder: Path) -> None:
        self._wanted, self._asked = folder, True
        learnt = "the picture, which has" if count == 1 else f"the {count:,} pictures, which have"
        self.banner.say(f"The new run {folder.name} has learnt {learnt} moved to the training split.", "success")
        self.workspace.runs_changed.emit()

    def _check_data_changes(self) -> None:
        results, loading = self.results, self._jobs.get("results")
        if self._key and results and results.isVisible() and not (loading and loading.running):
            labels = self._labels[self._key]
            job = in_thread(self, DataChanges.of, self.project, self.split.value(), results.result, labels)
            self._start("changes", job).then(results.show_changes, self.banner.fail)

    def _fail(self, failure: Failure) -> None:
        self.banner.fail(failure)
        self._show_unscored()

    def _show_unscored(self) -> None:
        self._show_empty("This split has not been scored", "", "Score it")

    def _show_empty(self, heading: str, text: str = "", action: str = "") -> None:
        self.empty.say(heading, text)
        self.action.set(action)
        self.action.setVisible(bool(action))
        self.subtitle.setText("")
        self._stack.setCurrentWidget(self._blank)

    def _on_action(self) -> None:
        if self.run.value() is None:
            self.workspace.go("train")
        else:
            self._score()


def _store_threshold(run: Run, threshold: float | None, good: str | None, rules: VerdictRules | None) -> None:
    if threshold is None and rules is None:
        reset_threshold(run)
    else:
        choose_threshold(run, threshold, good, rules=rules)
    write_report(run)


def _list_runs(project: Project) -> RunListing:
    rows = [row for row in summaries(project) if row.has_model]
    model_times = {row.run: Run(row.run).model_path.stat().st_mtime_ns for row in rows}
    signatures = {row.run: Run(row.run).record.signature for row in rows}
    return rows, model_times, signatures, list(project.index.split_counts())


def _prepare(
    project: Project, key: EvaluationKey, evaluation: Evaluation | None, labels: LabelHashes
) -> tuple[RunEvaluation, DataChanges] | None:
    """Return None if the model has not been run on the split yet."""
    folder, _, split = key
    result = RunEvaluation.of(Run(folder), evaluation) if evaluation or split == "val" else None
    if result and result.has_heat and split == "val":  # also when it has been scored again
        result = replace(result, training_scores=list(training_scores(result.run).values()))
    return (result, DataChanges.of(project, split, result, labels)) if result else None


def _caption(row: Summary) -> str:
    return " · ".join(filter(None, (row.caption, row.score_text, "best" * row.best)))
