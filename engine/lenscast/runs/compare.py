"""Compares runs: their metrics, their differing settings, and the significance of a difference in score."""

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
from lenscast.runs.holdout import has_leaked_metrics, unseen_validation
from lenscast.runs.queue import RunQueue
from lenscast.runs.run import Run
from lenscast.runtime.metrics.evaluation import Outcome
from lenscast.runtime.metrics.evaluator import evaluator_class
from lenscast.runtime.metrics.review import has_marks, metric_text

SIGNIFICANCE_LEVEL = 0.05


class Summary(BaseModel):
    """A row in the table of runs."""

    name: str
    title: str = ""  # the user's own name for it
    note: str = ""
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
    def caption(self) -> str:
        return run_caption(self.name, self.title)

    @property
    def score(self) -> float | None:
        return self.metrics.get(self.metric)

    @property
    def score_text(self) -> str:
        return (
            "" if self.score is None else metric_text(self.metric, self.score) + " on training data" * self.trained_on
        )


class Verdict(BaseModel):
    """The result of a paired significance test between two runs."""

    better: str | None  # the run's name; None when chance could explain the difference
    samples: int  # that both runs validated on, with the same label
    p_value: float
    message: str


def headline_metric(task: str, metrics: Mapping[str, float]) -> str:
    """Return the task's main metric, or another if that could not be measured, as AUROC cannot without bad pictures."""
    return evaluator_class(task).main_metric(metrics)


def run_caption(name: str, title: str) -> str:
    """Return a run's number and title, such as '003 New lighting', or its name if it has no title."""
    return f"{name.partition('-')[0]} {title}" if title else name


def summaries(project: Project) -> list[Summary]:
    """Summarise the project's runs, oldest first."""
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
                metric=headline_metric(record.task, record.metrics),
                has_model=run.has_model,
                trained_on=bool(record.metrics) and has_leaked_metrics(run),
                **run.notes.model_dump(),
                **record.model_dump(include={"created", "message", "metrics", "seconds", "images_per_s"}),
            )
            rows.append(row)
            if row.score is not None and not row.trained_on:
                ranked.append((record.data_digest, record.task, row))
    comparable = [row for digest, _, row in ranked if digest == ranked[-1][0]]
    if len(comparable) > 1:
        comparable[_best_first(ranked[-1][1], [row.metrics for row in comparable])[0]].best = True
    return rows


def settings_of(run: Run) -> dict[str, Any]:
    """Return every setting by its dotted key, including the values that the run chose automatically."""
    record = run.record
    settings = dict(_flatten(merge(record.config or run.config.model_dump(mode="json"))))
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
    """Return the settings that differ between the runs, with each run's value. None means unset.

    The keys `data` and `git` appear too if the data or the project's commit differ.
    """
    each = [{**settings_of(run), **_provenance(run)} for run in runs]
    values = {key: [settings.get(key) for settings in each] for key in sorted(set().union(*each))}
    if len({digest for digest in values.get("data", ()) if digest}) < 2:  # a run that has not begun has none
        values.pop("data", None)
    return {key: row for key, row in values.items() if any(value != row[0] for value in row)}


def setting_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return "–" if value is None else value if value and isinstance(value, str) else json.dumps(value)


def verdict_on_best(runs: Sequence[Run]) -> Verdict | None:
    """Compare the two runs with the best scores."""
    scored = [run for run in runs if run.metrics and not run.record.val_trained_on]
    if len(scored) < 2:
        return None
    first, second, *_ = _best_first(scored[0].task, [run.metrics for run in scored])
    return verdict(scored[first], scored[second])


def verdict(first: Run, second: Run) -> Verdict | None:
    """Run a paired test on the validation samples that both share and neither trained on. Return None if too few."""
    evaluations = unseen_validation(first), unseen_validation(second)
    second_outcomes = {_sample_key(outcome): outcome for outcome in (evaluations[1].outcomes if evaluations[1] else ())}
    first_outcomes = evaluations[0].outcomes if evaluations[0] else ()
    pairs = [
        (outcome, second_outcomes[_sample_key(outcome)])
        for outcome in first_outcomes
        if _sample_key(outcome) in second_outcomes
    ]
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
        p_value = sign_test(wins, losses)
        evidence = f"{ahead} alone is right on {wins:,} and {behind} alone on {losses:,}"
    else:
        p_value = _sign_flip_test(gains)
        low, high = np.sqrt(errors.mean(0))
        evidence = f"{ahead} has an RMSE of {low:,.6g} and {behind} of {high:,.6g}"
    better = ahead if p_value < SIGNIFICANCE_LEVEL else None
    claim = f"{ahead} is better than {behind}" if better else f"Neither {ahead} nor {behind} is clearly better"
    p_text = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
    message = f"{claim}. Of the {len(pairs):,} validation samples that they share, {evidence} ({p_text})."
    return Verdict(better=better, samples=len(pairs), p_value=p_value, message=message)


def _best_first(task: str, metrics: Sequence[Mapping[str, float]]) -> list[int]:
    """Return the indices of the metrics, ranked by the fitness that also chooses a run's best checkpoint."""
    fitness = evaluator_class(task).fitness(*metrics)
    return sorted(range(len(metrics)), key=lambda at: -fitness[at])


def _flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _provenance(run: Run) -> dict[str, Any]:
    record = run.record
    commit = record.git and f"{str(record.git.get('commit'))[:10]}{' with changes' if record.git.get('dirty') else ''}"
    return {"data": record.data_digest[:8] or None, "git": commit or None}


def _sample_key(outcome: Outcome) -> tuple[int, str, str | float]:
    return outcome.id, Path(outcome.file).name, outcome.truth  # the folder may have moved between the runs


def _error(outcome: Outcome) -> float:
    if isinstance(outcome.truth, str) or isinstance(outcome.answer, str):
        return float(outcome.truth != outcome.answer)
    return (outcome.answer - outcome.truth) ** 2


def sign_test(wins: int, losses: int) -> float:
    """McNemar's exact test, two-sided."""
    trials = wins + losses
    log_norm = math.lgamma(trials + 1) - trials * math.log(2)
    counts = range(min(wins, losses) + 1)
    return min(1.0, 2 * sum(math.exp(log_norm - math.lgamma(k + 1) - math.lgamma(trials - k + 1)) for k in counts))


def _sign_flip_test(gains: np.ndarray) -> float:
    """Return the p-value of a paired sign-flip permutation test, by its normal approximation."""
    spread = math.sqrt(2 * np.square(gains).sum())
    return math.erfc(abs(gains.sum()) / spread) if spread else 1.0
