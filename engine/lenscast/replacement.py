"""Compares a run, a bundle or a pipeline with the deployed model, on images that neither has learnt from."""

import time
from os import PathLike
from pathlib import Path
from statistics import median

from pydantic import BaseModel

from lenscast.core.errors import LenscastError
from lenscast.core.filenames import user_path
from lenscast.core.progress import Progress, silent
from lenscast.datasets.importing.verification import verify_samples
from lenscast.datasets.renames import with_renamed_classes
from lenscast.inference import class_mapping, load_to_score, training_samples
from lenscast.labels.records import Record
from lenscast.project import Project, ProjectOrPath
from lenscast.runs.compare import SIGNIFICANCE_LEVEL, sign_test
from lenscast.runs.run import Run
from lenscast.runtime.metrics.evaluation import Evaluation
from lenscast.runtime.metrics.inspection import InspectionCurve, counts_for
from lenscast.runtime.metrics.rates import Rate
from lenscast.runtime.metrics.review import metric_text, metric_title
from lenscast.runtime.model import Model, model_input
from lenscast.serve.deployed import deployed_models

_TIMED = 20  # images


class Figures(BaseModel):
    model: Path
    metrics: dict[str, float]
    escapes: Rate | None = None  # None from a model that does not pass and reject
    false_rejects: Rate | None = None
    latency_ms: float = 0  # the median from file to answer on this computer; a run's is in PyTorch


class Disagreement(BaseModel):
    file: str
    truth: str
    deployed: str
    candidate: str
    right: str | None  # 'deployed' or 'candidate', if the answers are verdicts or classes and one is right


class Comparison(BaseModel):
    samples: int
    metric: str
    deployed: Figures
    candidate: Figures
    disagreements: list[Disagreement]  # the candidate's mistakes first
    better: str | None  # 'deployed' or 'candidate'; None when chance could explain the difference
    message: str

    def table(self) -> list[list[str]]:
        def column(title: str, figures: Figures) -> list[str]:
            rates = (rate.error_text if rate else "no threshold" for rate in (figures.escapes, figures.false_rejects))
            score = figures.metrics.get(self.metric)
            runtime = " in PyTorch" * Run.exists(figures.model)
            shown = "–" if score is None else metric_text(self.metric, score)
            return [f"{title}: {figures.model.name}", shown, *rates, f"{figures.latency_ms:,.1f} ms{runtime}"]

        names = "", metric_title(self.metric), "Escapes", "False rejects", "Latency here"
        return list(
            map(list, zip(names, column("Deployed", self.deployed), column("New", self.candidate), strict=True))
        )


def compare_deployed(project: ProjectOrPath, model: str | PathLike[str], progress: Progress = silent) -> Comparison:
    """Score the project's deployed model and this one on the same labelled samples, which neither has learnt from."""
    project = Project.of(project)
    if not (deployed := deployed_models(project.folder)):
        raise LenscastError(
            f"Nothing is deployed in {project.folder} yet. Run 'lenscast deploy' on one of its exports."
        )
    paths = deployed[-1], user_path(model)
    models = [load_to_score(path) for path in paths]
    verify_samples(project, progress)
    records = _unseen_by_all(project, models)
    evaluations = []
    for each in models:
        names = class_mapping(project, each)
        evaluations.append(each.evaluate([with_renamed_classes(record, names) for record in records], progress))
    figures = list(map(_figures, paths, models, evaluations, _latencies(models, records)))
    shared = {name: value for name, value in evaluations[1].metrics.items() if name in evaluations[0].metrics}
    disagreements = _disagreements(models, evaluations)
    wins, losses = (sum(each.right == side for each in disagreements) for side in ("candidate", "deployed"))
    better = ("candidate" if wins > losses else "deployed") if sign_test(wins, losses) < SIGNIFICANCE_LEVEL else None
    claim = {"candidate": "The new model is better", "deployed": "The deployed model is better"}
    message = f"They disagree on {len(disagreements):,} of the {len(records):,} samples that neither has learnt from."
    if wins or losses:
        message = (
            f"{claim.get(better or '', 'Neither model is clearly better')}. {message} "
            f"The new one alone is right on {wins:,}, and the deployed one alone on {losses:,}."
        )
    return Comparison(
        samples=len(records),
        metric=models[1].evaluator.main_metric(shared),
        deployed=figures[0],
        candidate=figures[1],
        disagreements=disagreements,
        better=better,
        message=message,
    )


def _unseen_by_all(project: Project, models: list[Model]) -> list[Record]:
    for model in models:
        if model.signature.task != project.task:
            raise LenscastError(f"{model.source} is for {model.signature.task}, but the project is for {project.task}.")
    records = [each for each in project.index.records() if each.split and models[0].evaluator.is_labelled(each)]
    for model in models:
        trained = training_samples(model.source, project)
        records = trained.unseen(records) if trained else [each for each in records if each.split != "train"]
    if not records:
        raise LenscastError("Every labelled sample was learnt by one of the two models. Label some new ones.")
    return records


def _latencies(models: list[Model], records: list[Record]) -> list[float]:
    """The models take turns, so that both meet the same load."""
    times: list[list[float]] = [[] for _ in models]
    for record in records[:_TIMED]:
        for model, taken in zip(models, times, strict=True):
            started = time.perf_counter()
            model.predict(model_input(record))
            taken.append(1000 * (time.perf_counter() - started))
    return list(map(median, times))


def _figures(path: Path, model: Model, evaluation: Evaluation, latency_ms: float) -> Figures:
    figures = Figures(model=path, metrics=evaluation.metrics, latency_ms=latency_ms)
    if counts := counts_for(model.signature, evaluation):
        figures.escapes, figures.false_rejects = counts.escaped, counts.rejected
    return figures


def _disagreements(models: list[Model], evaluations: list[Evaluation]) -> list[Disagreement]:
    """Compare verdicts if both models give them, and otherwise the answers."""
    by_verdict = all(map(counts_for, (model.signature for model in models), evaluations))
    old, new = map(_verdicts if by_verdict else _answers, models, evaluations)
    found = []
    for outcome in evaluations[1].outcomes:
        if outcome.id in old and (before := old[outcome.id])[0] != (after := new[outcome.id])[0]:
            right = None if before[1] == after[1] else "candidate" if after[1] else "deployed"
            truth = str(outcome.truth)
            found.append(
                Disagreement(file=outcome.file, truth=truth, deployed=before[0], candidate=after[0], right=right)
            )
    return sorted(found, key=lambda each: ("deployed", None, "candidate").index(each.right))


def _verdicts(model: Model, evaluation: Evaluation) -> dict[int, tuple[str, bool]]:
    """For each sample: the verdict, and whether it is right."""
    details, threshold = model.signature.details, model.signature.thresholds["score"]
    curve = InspectionCurve(evaluation, details.good, details.rules)
    wrong = {each.id for pick in (curve.escaped, curve.falsely_rejected, curve.reviewed) for each in pick(threshold)}
    return {o.id: (curve.verdict(o, threshold).result.capitalize(), o.id not in wrong) for o in evaluation.outcomes}


def _answers(model: Model, evaluation: Evaluation) -> dict[int, tuple[str, bool]]:
    """A picture with objects or regions is right if it has no mistake among them."""
    threshold, answers = evaluation.threshold or 0, {}
    for outcome in evaluation.outcomes:
        marks = [*outcome.labelled, *(mark for mark in outcome.found if (mark.score or 1) >= threshold)]
        right = (
            all(mark.verdict in ("right", "ignored") for mark in marks) if marks else outcome.answer == outcome.truth
        )
        answers[outcome.id] = str(outcome.answer), right
    return answers
