"""Runs side by side: their figures, the settings in which they differ, and whether one is really better."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from lenscast.config import merge
from lenscast.core.errors import LenscastError
from lenscast.project import Project
from lenscast.runs.holdout import is_flattered, unseen_validation
from lenscast.runs.queue import RunQueue
from lenscast.runs.run import Run
from lenscast.runtime.metrics.evaluation import Outcome
from lenscast.runtime.metrics.evaluator import evaluator_class
from lenscast.runtime.metrics.review import has_marks, metric_text

_CHANCE = 0.05  # a difference that chance would give more often than this is not called one


class Summary(BaseModel):
    """A row in the table of runs."""

    name: str
    run: Path
    created: str
    status: str  # a run's own, or 'queued'
    message: str
    backbone: str | None
    image_size: int | None
    metric: str  # the one that is shown
    metrics: dict[str, float]
    seconds: float
    images_per_s: float
    has_model: bool
    trained_on: bool = False  # `metrics` count samples that the model has learnt from
    best: bool = False  # among the runs on the same data as the newest

    @property
    def score(self) -> float | None:
        return self.metrics.get(self.metric)

    @property
    def score_text(self) -> str:
        return (
            "" if self.score is None else metric_text(self.metric, self.score) + " on training data" * self.trained_on
        )


class Verdict(BaseModel):
    better: str | None  # the run's name; None when chance could explain the difference
    samples: int  # that both runs validated on, with the same label
    p_value: float
    message: str


def summaries(project: Project) -> list[Summary]:
    """The project's runs, oldest first."""
    return summarise(Run.all(project), RunQueue(project).runs())


def summarise(runs: Sequence[Run], queue: Sequence[Run] = ()) -> list[Summary]:
    queued = {run.folder for run in queue}
    rows, ranked = [], []
    for run in runs:
        with suppress(LenscastError, FileNotFoundError):  # deleted since it was listed, or of a newer version's task
            record, status = run.record, run.status
            row = Summary(
                name=run.name,
                run=run.folder,
                status="queued" if run.folder in queued and status != "running" else status,
                backbone=record.plan and record.plan.backbone,
                image_size=record.plan and record.plan.image_size,
                metric=evaluator_class(record.task).metric,
                has_model=run.has_model,
                trained_on=bool(record.metrics) and is_flattered(run),
                **record.model_dump(include={"created", "message", "metrics", "seconds", "images_per_s"}),
            )
            rows.append(row)
            if row.score is not None and not row.trained_on:
                ranked.append((record.data_digest, record.task, row))
    rivals = [row for digest, _, row in ranked if digest == ranked[-1][0]]
    if len(rivals) > 1:
        rivals[_best_first(ranked[-1][1], [row.metrics for row in rivals])[0]].best = True
    return rows


def settings_of(run: Run) -> dict[str, Any]:
    """Every setting by its dotted key, with what the run chose for itself where none was given."""
    record = run.record
    settings = dict(_flattened(merge(record.config or run.config.model_dump(mode="json"))))
    if plan := record.plan:
        chosen: dict[str, Any] = {
            "backbones.name": plan.backbone,
            "core.image_size": plan.image_size,
            "core.precision": plan.precision,
            "core.train_batch_size": plan.batch_size,
        }
        if tuning := plan.fine_tuning:
            chosen |= {"core.lr": tuning.lr, "backbones.trainable": tuning.trainable, "aug.chain": tuning.chain}
        settings |= {key: value for key, value in chosen.items() if value is not None}
    return settings | dict.fromkeys(record.live_keys, "a Python object")


def differences(runs: Sequence[Run]) -> dict[str, list[Any]]:
    """The settings that are not the same in all runs, each with its value in each run; None is unset.

    `data` and `git` are listed too if the samples, labels and splits, or the project's commit, differ.
    """
    each = [{**settings_of(run), **_origins(run)} for run in runs]
    values = {key: [settings.get(key) for settings in each] for key in sorted(set().union(*each))}
    if len({digest for digest in values.get("data", ()) if digest}) < 2:  # a run that has not begun has none
        values.pop("data", None)
    return {key: row for key, row in values.items() if any(value != row[0] for value in row)}


def setting_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return "–" if value is None else value if value and isinstance(value, str) else json.dumps(value)


def verdict_on_best(runs: Sequence[Run]) -> Verdict | None:
    """`verdict` on the two runs with the best scores."""
    scored = [run for run in runs if run.metrics and not run.record.val_trained_on]
    if len(scored) < 2:
        return None
    first, second, *_ = _best_first(scored[0].task, [run.metrics for run in scored])
    return verdict(scored[first], scored[second])


def verdict(first: Run, second: Run) -> Verdict | None:
    """A paired test on the validation samples that both runs share and neither learnt from; None if too few."""
    evaluations = unseen_validation(first), unseen_validation(second)
    theirs = {_identity(outcome): outcome for outcome in (evaluations[1].outcomes if evaluations[1] else ())}
    ours = evaluations[0].outcomes if evaluations[0] else ()
    pairs = [(outcome, theirs[_identity(outcome)]) for outcome in ours if _identity(outcome) in theirs]
    if len(pairs) < 2:
        return None
    marked = any(evaluation and has_marks(evaluation) for evaluation in evaluations)
    errors = np.array([[outcome.loss if marked else _error(outcome) for outcome in pair] for pair in pairs])
    ahead, behind = first.name, second.name
    if errors[:, 0].sum() > errors[:, 1].sum():
        ahead, behind, errors = behind, ahead, errors[:, ::-1]
    gains = errors[:, 1] - errors[:, 0]
    wins, losses = int((gains > 0).sum()), int((gains < 0).sum())
    if marked:
        p_value = _sign_flip_test(gains)
        evidence = f"{ahead} does better on {wins:,} and {behind} on {losses:,}"
    elif isinstance(pairs[0][0].truth, str):
        p_value = _sign_test(wins, losses)
        evidence = f"{ahead} alone is right on {wins:,} and {behind} alone on {losses:,}"
    else:
        p_value = _sign_flip_test(gains)
        low, high = np.sqrt(errors.mean(0))
        evidence = f"{ahead} has an RMSE of {low:,.6g} and {behind} of {high:,.6g}"
    better = ahead if p_value < _CHANCE else None
    claim = f"{ahead} is better than {behind}" if better else f"Neither {ahead} nor {behind} is clearly better"
    odds = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
    message = f"{claim}. Of the {len(pairs):,} validation samples that they share, {evidence} ({odds})."
    return Verdict(better=better, samples=len(pairs), p_value=p_value, message=message)


def _best_first(task: str, metrics: Sequence[Mapping[str, float]]) -> list[int]:
    """Their positions, by the figure that chooses a run's own best checkpoint."""
    fitness = evaluator_class(task).fitness(*metrics)
    return sorted(range(len(metrics)), key=lambda at: -fitness[at])


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _origins(run: Run) -> dict[str, Any]:
    record = run.record
    commit = record.git and f"{str(record.git.get('commit'))[:10]}{' with changes' if record.git.get('dirty') else ''}"
    return {"data": record.data_digest[:8] or None, "git": commit or None}


def _identity(outcome: Outcome) -> tuple[int, str, str | float]:
    return outcome.id, Path(outcome.file).name, outcome.truth  # the folder may have moved between the runs


def _error(outcome: Outcome) -> float:
    if isinstance(outcome.truth, str) or isinstance(outcome.answer, str):
        return float(outcome.truth != outcome.answer)
    return (outcome.answer - outcome.truth) ** 2


def _sign_test(wins: int, losses: int) -> float:
    """McNemar's exact test, two-sided."""
    tosses = wins + losses
    whole = math.lgamma(tosses + 1) - tosses * math.log(2)
    counts = range(min(wins, losses) + 1)
    return min(1.0, 2 * sum(math.exp(whole - math.lgamma(k + 1) - math.lgamma(tosses - k + 1)) for k in counts))


def _sign_flip_test(gains: np.ndarray) -> float:
    """How often swapping the two runs' errors at random gives so large a sum, by the normal approximation."""
    spread = math.sqrt(2 * np.square(gains).sum())
    return math.erfc(abs(gains.sum()) / spread) if spread else 1.0
