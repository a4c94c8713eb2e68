"""Trains a student for a budget, tries the cheap ways beside it, and keeps the best as a run."""

import math
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, cast

from lenscast.cast.candidates import MINUTES, Budget, Candidate, Cost, Shrunk, preselect
from lenscast.cast.onnx_trial import OnnxTrial, time_in_turns
from lenscast.cast.reference import ExportSamples
from lenscast.config import Settings, merge, resolve
from lenscast.config.layers import split_live, stack
from lenscast.core.errors import Cancelled, ConversionError, LenscastError
from lenscast.core.progress import Progress, silent
from lenscast.core.storage import Scratch
from lenscast.datasets.importing.verification import verify_samples
from lenscast.datasets.loading.sampler import fixed_permutation
from lenscast.datasets.renames import with_training_names
from lenscast.labels.records import Record
from lenscast.models.familiarity import Familiarity
from lenscast.models.load import load_network, resolve_model_path
from lenscast.models.network import Network
from lenscast.models.student import teacher_model
from lenscast.runs.events import Event, Working
from lenscast.runs.holdout import data_has_changed, trained_on
from lenscast.runs.lifecycle import discard_run
from lenscast.runs.run import Run
from lenscast.runtime.backends import hardware_of
from lenscast.runtime.metrics.evaluator import evaluator_for
from lenscast.runtime.model import Model
from lenscast.runtime.signature import ImageInput
from lenscast.training.api import carry_out
from lenscast.training.shrinking import students
from lenscast.training.shrinking.students import Design
from lenscast.training.trainer import Trainer

_CANDIDATES_SHARE, _TIMING_SHARE = 0.2, 0.02  # of the time
_MIN_RESERVE, _MIN_STUDENT_SHARE = 12, 0.3  # seconds for scoring and timing; and of the time, however little is left
_MAX_STUDENT_COST = 0.5  # of the teacher's arithmetic; a larger student is not worth its training
_HEADROOM = 1.1  # a trained model has more to decode than an untrained one, and what tells unfamiliar input
_FIXED_SETTINGS = "core.teacher", "core.student", "core.minutes"
_TRIAL_PICTURES = 64  # the work of setting up and calibrating a candidate, in pictures


def shrink(
    run: Run | str | PathLike[str],
    place: str | None = None,
    *,
    max_ms: float | None = None,
    max_mb: float | None = None,
    minutes: float | None = None,
    settings: Settings | None = None,
    progress: Progress = silent,
) -> Shrunk:
    """Make a new run with a small model that gives the answers of this one, for a place or within limits.

    `max_ms` is the latency from file to answer on this computer. It takes up to `minutes`, and `settings` change the
    student's training. If it is stopped, the same call goes on from there. If no model meets the budget, the result
    is the nearest, and says so.
    """
    started, budget = time.perf_counter(), Budget.of(place, max_ms, max_mb)
    if minutes is not None and not 0 < minutes < math.inf:
        raise LenscastError(f"The minutes should be a number above 0, not {minutes:g}.")
    teacher = run if isinstance(run, Run) else Run(run)
    _check(teacher, settings or {})
    try:
        with Scratch() as scratch:
            shrinking = _Shrinking(teacher, budget, started, 60 * (minutes or MINUTES), scratch, progress)
            return shrinking.carry_out(settings or {})
    except ConversionError as error:
        raise LenscastError(f"Models are compared as ONNX files, and one could not be converted. {error}") from error


def choose_candidate(shrunk: Shrunk, index: int, progress: Progress = silent) -> Shrunk:
    """Take another candidate than the preselected one. It gets a run if it has none."""
    shrunk = shrunk.model_copy(deep=True)
    shrunk.choose(index, _run_of(Run(shrunk.teacher), shrunk.candidates, index, progress))
    return shrunk


def _check(teacher: Run, settings: Settings) -> None:
    if teacher.status == "running":
        raise LenscastError(f"{teacher.name} is still training. Wait for it to end, or stop it.")
    teacher_model(teacher)
    if (task := teacher.project.task) != teacher.task:
        raise LenscastError(f"{teacher.name} is a {teacher.task} model, but its project's task is now {task}.")
    resolve(settings)
    for section, values in stack(settings).items():
        for key in (f"{section}.{name}" for name in values):
            if key in _FIXED_SETTINGS or (section in ("datasets", "loss") and not key.endswith("_cache_mb")):
                raise LenscastError(f"Shrinking cannot change {key}, which follows from the teacher and the time.")


class _TrialTrainer(Trainer):
    """Makes a model that is only scored and timed."""

    def _fit_unfamiliar(self) -> None: ...


class _Shrinking:
    def __init__(
        self, teacher: Run, budget: Budget, started: float, seconds: float, scratch: Path, progress: Progress
    ) -> None:
        self.teacher, self.budget, self.scratch, self.progress = teacher, budget, scratch, progress
        self.seconds, self._deadline = seconds, started + seconds
        progress("Loading the run", 0, 0)
        self.network, signature = load_network(teacher)
        self.evaluator, self.project = evaluator_for(signature), teacher.project
        verify_samples(self.project, progress)
        self.samples = ExportSamples.of(self.project, teacher.classes, self.evaluator, trained_on(teacher))
        if not any(map(self.evaluator.can_score, self.samples.for_metrics)):
            raise LenscastError(
                f"The project has no labelled samples of the classes of {teacher.name} to shrink it on."
            )
        val = self.samples.for_metrics
        self.files = [val[at].path for at in fixed_permutation(len(val))]
        self.cost, began = students.cost_of(self.network, signature), time.perf_counter()
        self.original = OnnxTrial(self.network, signature, self.samples.for_calibration, scratch, progress)
        self._export_seconds = time.perf_counter() - began
        self.cost.bytes, (self.cost.latency_ms,) = self.original.bytes, self._time([self.original.model], 0)
        self.val: list[Record] = []  # the samples that every model is scored on
        self.candidates: list[Candidate] = []
        self.models: list[Model] = []  # of each
        self.notes: list[str] = []
        self._skipped = 0

    def carry_out(self, settings: Settings) -> Shrunk:
        if design := self._student_design(settings):
            student = self._train_student(design, settings)
            self.val = self._validated(student)
            network, _ = load_network(student)
            self._add(student, network, Candidate(**design._asdict(), run=student.name))
        self.val = self.val or self._validated(self.teacher)
        teacher_metrics = self._teacher_metrics()
        if design:
            self._try_cheap_ways(student, network)
        plan, _ = teacher_model(self.teacher)
        same = self._derived(self.teacher, Design(plan.backbone, plan.image_size or 0, plan.blocks))
        same.metrics, same.gflop, same.bytes = teacher_metrics, self.cost.gflop, self.cost.bytes
        ways = [partial(self._add_int8, self.original, same), partial(self._try_cheap_ways, self.teacher, self.network)]
        for way in ways if self._may_fit_as_int8(same) else reversed(ways):  # time goes first to what may fit
            way()
        if all(each.fault for each in self.candidates):
            raise LenscastError(
                f"{self.teacher.name} is as small as Lenscast can make it. {' '.join(self.notes)}".strip()
            )
        return self._result(teacher_metrics)

    @property
    def _seconds_left(self) -> float:
        return self._deadline - time.perf_counter()

    def _time(self, models: list[Model], share: float) -> list[float]:
        return time_in_turns(models, self.files, share * self.seconds, self.progress)

    def _student_design(self, settings: Settings) -> Design | None:
        """Takes the most accurate student that meets the budget while untrained, or else the nearest."""
        designs, costs, named = list[Design](), list[Cost](), resolve(settings).backbones.name
        for design in students.student_designs(self.teacher, self.network, settings):
            self.progress("Choosing a student", 0, 0)
            try:
                network, signature, cost = students.untrained(self.teacher, design)
            except LenscastError:  # as with a published head, which belongs to its own backbone
                if named:
                    raise
                continue
            is_smaller = min(cost.gflop / self.cost.gflop, cost.bytes / self.cost.bytes) <= _MAX_STUDENT_COST
            if not (is_smaller or named):
                continue
            if self.budget.max_ms:
                trial = OnnxTrial(network, signature, self.samples.for_calibration, self.scratch, self.progress)
                cost.latency_ms = _HEADROOM * self._time([trial.model], _TIMING_SHARE / 8)[0]
            cost.bytes = round(1.03 * cost.bytes)  # with its familiarity
            if not named and self.budget.excess(cost) > max(1, self.budget.excess(self.cost)):
                continue
            designs.append(design)
            costs.append(cost)
            if self.budget.excess(cost) <= 1:
                break
        return designs[self.budget.nearest(costs)] if designs else None

    def _train_student(self, design: Design, settings: Settings) -> Run:
        changes = stack(students.settings_for(self.teacher, design, trained=True), settings)
        reserve = max(_CANDIDATES_SHARE * self.seconds, _MIN_RESERVE)
        minutes = max(self._seconds_left - reserve, _MIN_STUDENT_SHARE * self.seconds) / 60
        earlier = self._unfinished(changes)
        student = earlier or students.create_student(self.teacher, stack(changes, {"core.minutes": round(minutes, 3)}))
        _train(student, self.progress, new=not earlier)
        return student

    def _unfinished(self, changes: Settings) -> Run | None:
        """Finds the student of an earlier call with the same settings, which was stopped before its result."""
        wanted = split_live(merge(self.teacher.record.overrides, changes, {"core.minutes": None}))[0]
        for run in reversed(Run.all(self.project)):
            if merge(run.record.overrides, {"core.minutes": None}) == wanted and run.status not in (
                "running",
                "failed",
            ):
                return None if Shrunk.of(run) else run
        return None

    def _validated(self, run: Run) -> list[Record]:
        """The samples that a run was scored on, unless they have left the validation split since."""
        evaluation, val = run.evaluation(), self.samples.for_metrics
        ids = {outcome.id for outcome in evaluation.outcomes} if evaluation else set()
        if run is not self.teacher and ids:  # with an anomaly model, bad pictures of the training split are among them
            return list(with_training_names(self.project, run.classes, self.project.index.get(sorted(ids))))
        return [record for record in val if record.id in ids] or list(val)

    def _teacher_metrics(self) -> dict[str, float]:
        evaluation = self.teacher.evaluation()
        is_same = evaluation and {each.id for each in evaluation.outcomes} == {each.id for each in self.val}
        if is_same and not (self.teacher.recognizer or data_has_changed(self.teacher, self.project)):
            return self.teacher.metrics
        return self._score(self.original.model, "Scoring the teacher")

    def _score(self, model: Model, message: str) -> dict[str, float]:
        return model.evaluate(self.val, lambda _, done, total: self.progress(message, done, total)).metrics

    def _derived(self, source: Run, design: Design) -> Candidate:
        settings = students.settings_for(source, design, trained=False)
        return Candidate(**design._asdict(), source=settings["core.teacher"], settings=settings)

    def _add(self, run: Run, network: Network, candidate: Candidate) -> None:
        plan, signature = teacher_model(run)
        trial = OnnxTrial(network, signature, self.samples.for_calibration, self.scratch, self.progress)
        candidate.image_size, candidate.bytes = plan.image_size, trial.bytes
        candidate.gflop = students.cost_of(network, signature).gflop
        same = {each.id for each in self._validated(run)} == {each.id for each in self.val}
        reuse = same and candidate.source  # its own validation differs from ONNX Runtime's only by rounding
        candidate.metrics = run.metrics if reuse else self._score(trial.model, f"Scoring {candidate.title()}")
        self.candidates.append(candidate)
        self.models.append(trial.model)
        if not candidate.source or (self._may_fit_as_int8(candidate) and self._expected_excess(candidate) > 1):
            self._add_int8(trial, candidate)

    def _may_fit_as_int8(self, cost: Cost) -> bool:
        return self.budget.excess(Cost(bytes=cost.bytes // 4, gflop=cost.gflop)) <= 1

    def _expected_excess(self, cost: Cost) -> float:
        latency = self.cost.latency_ms * cost.gflop / self.cost.gflop
        return self.budget.excess(Cost(latency_ms=latency, bytes=cost.bytes, gflop=cost.gflop))

    def _add_int8(self, trial: OnnxTrial, exact: Candidate) -> None:
        def attempt() -> None:
            model, size = trial.int8()
            candidate = exact.model_copy(update={"precision": "int8", "bytes": size})
            candidate.metrics = self._score(model, f"Scoring {candidate.title()}")
            lost = self.evaluator.points_lost(exact.metrics, candidate.metrics)
            if lost > self.teacher.config.cast.max_loss + 1e-9:
                candidate.fault = f"INT8 loses {100 * lost:.1f} points, which is more than cast.max_loss allows."
            self.candidates.append(candidate)
            self.models.append(model)

        self._attempt(attempt, f"{exact.title()}, INT8", exact.gflop, len(self.val))

    def _try_cheap_ways(self, source: Run, network: Network) -> None:
        plan, _ = teacher_model(source)
        refitted = len(self.samples.train) if source.project.spec.good_only else 0
        for design in students.cheap_designs(source, network):
            candidate = self._derived(source, design)

            def attempt(candidate: Candidate = candidate) -> None:
                changes = candidate.settings | {"core.trainer": _TrialTrainer, "datasets.read_text": False}
                run = students.create_student(source, changes, self.scratch)
                _train(run, lambda _, done, total: self.progress(f"Trying {candidate.title()}", done, total))
                derived, signature = load_network(run)
                if network.familiarity:  # it is not calibrated, but it has the size and takes the time
                    spec = cast(ImageInput, signature.input)
                    derived.familiarity = Familiarity.from_state(spec, network.familiarity.state_dict())
                self._add(run, derived, candidate)

            area = (design.image_size / (plan.image_size or 1)) ** 2
            self._attempt(attempt, candidate.title(), area * plan.gflop, len(self.val) + refitted)

    def _attempt(self, attempt: Callable[[], None], title: str, gflop: float, pictures: int) -> None:
        """Tries a candidate if there is time for it, or if there is no other. One that cannot be made is noted."""
        scale = min(2 * gflop / self.cost.gflop, 1)
        seconds = scale * ((pictures + _TRIAL_PICTURES) * self.cost.latency_ms / 1000 + 2 * self._export_seconds)
        timing = max(_TIMING_SHARE * self.seconds, 4 * (2 + len(self.models) / 2) * self.cost.latency_ms / 1000)
        if seconds + timing > self._seconds_left and not all(each.fault for each in self.candidates):
            self._skipped += 1
            return
        try:
            attempt()
        except Cancelled:
            raise
        except (LenscastError, ConversionError) as error:
            self.notes.append(f"{title} could not be made. {error}")

    def _result(self, teacher_metrics: dict[str, float]) -> Shrunk:
        teacher_ms, *latencies = self._time([self.original.model, *self.models], _TIMING_SHARE)
        for candidate, latency in zip(self.candidates, latencies, strict=True):
            candidate.latency_ms = latency
            candidate.meets_budget = self.budget.excess(candidate) <= 1
        metric = self.evaluator.main_metric(teacher_metrics)
        if metric != self.evaluator.metric:
            self.notes.append(
                f"The validation samples cannot measure {self.evaluator.metric}, so nothing shows that the small model "
                "finds what its teacher finds. Add bad pictures to them."
            )
        if not self.samples.val:
            self.notes.append("No validation sample can be scored, so the scores are of training samples.")
        if self.teacher.recognizer:
            self.notes.append("These figures are the detector's alone. The new run keeps the recogniser as it is.")
        if self._skipped:
            self.notes.append(f"The time ran out with {self._skipped} of the candidates untried. Allow more minutes.")
        shrunk = Shrunk(
            teacher=str(self.teacher.folder),
            teacher_metrics=teacher_metrics,
            teacher_latency_ms=teacher_ms,
            teacher_bytes=self.original.bytes,
            metric=metric,
            samples=len(self.val),
            computer=hardware_of(self.original.model.backend),
            budget=self.budget,
            candidates=self.candidates,
            notes=list(dict.fromkeys(self.notes)),
        )
        if shrunk.candidates[0].run:  # the student's work is complete, whichever is chosen
            shrunk.choose(0, Run.find(self.project, shrunk.candidates[0].run))
        index = preselect(shrunk.candidates, self.budget, self.evaluator, len(self.val))
        shrunk.choose(index, _run_of(self.teacher, shrunk.candidates, index, self.progress))
        return shrunk


def _run_of(teacher: Run, candidates: list[Candidate], index: int, progress: Progress) -> Run:
    """Finds or makes a candidate's run, and sets the precision of its exports. Both precisions share a run."""
    project, candidate = teacher.project, candidates[index]
    twins = [each for each in candidates if (each.source, each.settings) == (candidate.source, candidate.settings)]
    run = None
    if name := next(filter(None, (each.run for each in twins)), None):
        with suppress(LenscastError):
            run = Run.find(project, name)
    if not run:
        if not candidate.source:
            raise LenscastError(f"The run {name} has been deleted. Shrink {teacher.name} again.")
        source = Run(resolve_model_path(candidate.source, project))
        run = students.create_student(source, candidate.settings)
        try:
            _train(run, progress)
        except Cancelled:
            discard_run(run)
            raise
    precision: dict[str, Any] = {"cast.precision": "int8" if candidate.precision == "int8" else None}
    with run.claim():
        run.update(config=merge(run.record.config or {}, precision), overrides=stack(run.record.overrides, precision))
    return run


def _train(run: Run, progress: Progress, new: bool = True) -> None:
    def report(event: Event) -> None:
        if isinstance(event, Working):
            try:
                progress(event.message, round(1000 * (event.fraction or 0)), 0 if event.fraction is None else 1000)
            except Cancelled:  # the run saves a checkpoint first
                run.request_stop()

    if carry_out(run, report, time.perf_counter(), new):
        signal.raise_signal(signal.SIGTERM)
    if run.status != "finished":
        raise Cancelled
