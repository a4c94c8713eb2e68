"""Validates the network, keeps the best model, and stops a stage early when it no longer improves."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lenscast.loss import Criterion
from lenscast.models.network import NetworkOutput, map_outputs, named_outputs
from lenscast.models.state_file import save_state
from lenscast.runs.cross_validation import cross_validation_of
from lenscast.runs.events import Validated
from lenscast.runs.run import write_val_preview
from lenscast.runtime.metrics.evaluation import Evaluation
from lenscast.runtime.metrics.evaluator import evaluator_for
from lenscast.training.context import RunContext
from lenscast.training.hooks.schedule import Scheduler
from lenscast.training.inference import Inference, count_rows, slice_rows, to_arrays
from lenscast.training.loop import Hook, Loop

_MAX_LOSS_ELEMENTS = 1 << 22  # output values that go through the criterion at once


class BestScore(NamedTuple):
    """The validation result of the kept weights."""

    metrics: dict[str, float]
    loss: float


class Validator:
    """Scores validation outputs and saves the best model. `on_score` receives each new value of the main metric."""

    def __init__(self, context: RunContext, criterion: Criterion, on_score: Callable[[float], None]) -> None:
        self.context, self.criterion, self._on_score = context, criterion, on_score
        self.inference = Inference(context)
        self.best: BestScore | None = None
        self.metrics: dict[str, float] = {}  # of the latest validation
        self._score = 0.0

    def loss(self, outputs: NetworkOutput, targets: Tensor) -> float:
        device, count, total = self.context.device, count_rows(outputs), 0.0
        rows = max(1, _MAX_LOSS_ELEMENTS // sum(each[0].numel() for each in named_outputs(outputs).values()))
        with torch.no_grad():
            for start, part_targets in zip(range(0, count, rows), targets.split(rows), strict=True):
                part: Any = map_outputs(lambda each: each.to(device), slice_rows(outputs, start, start + rows))
                total += self.criterion(part, part_targets.to(device)).item() * (len(part_targets) / count)
        return total

    def validate(
        self,
        stage: str,
        outputs: NetworkOutput | None = None,
        positions: Sequence[int] | None = None,
        tolerance: float = 0,
    ) -> bool:
        """Keeps the network if it is the best so far, or within `tolerance` of the best, and returns whether it did.

        A stage that already has the `outputs` for some `positions` among the validation records can pass them.
        """
        context, evaluator = self.context, self.context.evaluator
        outputs = self.inference.val_outputs() if outputs is None else outputs
        positions = range(len(context.val)) if positions is None else positions
        evaluation = evaluator.evaluate([context.val.records[at] for at in positions], [to_arrays(outputs)])
        evaluation.stage = stage
        loss, self.metrics = self.loss(outputs, context.val.targets(positions)), evaluation.metrics
        self._set_score(self.metrics[evaluator.main_metric(self.metrics)])
        keep = math.isfinite(loss)
        if keep and self.best:
            fitness, best_fitness = evaluator.fitness(self.metrics, self.best.metrics)
            keep = bool((fitness + tolerance, -loss) > (best_fitness, -self.best.loss))
        if keep:
            self.best = BestScore(dict(self.metrics), loss)
        if context.group.is_main and keep:
            save_state(context.run.model_path, context.network.state_dict())
            self._save_evaluation(evaluation)
        elif context.group.is_main:
            write_val_preview(context.run, evaluation)
        context.log.write(Validated(stage=stage, step=context.log.step, loss=loss, metrics=self.metrics, best=keep))
        return keep

    def tune_thresholds(self) -> None:
        """Runs only at the end, because thresholds change the scores that a resumed run compares."""
        evaluator, evaluation = self.context.evaluator, self.context.run.evaluation()
        held_out = cross_validation_of(self.context.run) or evaluation
        if evaluation and held_out and (signature := evaluator.tuned(held_out)) != evaluator.signature:
            rescored = evaluator_for(signature).at_threshold(evaluation, signature.thresholds["score"])
            self._save_evaluation(rescored, signature=signature)

    def state_dict(self) -> dict[str, Any]:
        """`best` holds the main metric and the loss, each signed so that higher is better."""
        if not self.best:
            return {"acc": self._score, "best": [-math.inf, -math.inf]}
        (metrics, loss), evaluator = self.best, self.context.evaluator
        score = metrics[evaluator.main_metric(metrics)] * (1 if evaluator.higher_is_better else -1)
        return {"acc": self._score, "best": [score, -loss], "best_metrics": metrics}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Checkpoints of earlier releases lack `best_metrics`, but the run has those of its kept model."""
        loss = -state["best"][1]
        self.best = (
            BestScore(state.get("best_metrics", self.context.run.metrics), loss) if math.isfinite(loss) else None
        )
        self._set_score(state["acc"])

    def _set_score(self, score: float) -> None:
        self._score = score
        self._on_score(score)

    def _save_evaluation(self, evaluation: Evaluation, **changes: object) -> None:
        run = self.context.run
        run.save_evaluation(evaluation)
        run.update(metrics=evaluation.metrics, **changes)


class ValidationHook(Hook):
    _state_key = "Validation"

    def __init__(self, validator: Validator, scheduler: Scheduler, stage: str, every: int) -> None:
        self.validator, self.scheduler, self.stage, self.every = validator, scheduler, stage, every
        self.stale = 0  # validations since the best one

    def after_step(self, loop: Loop) -> None:
        if loop.step % self.every and not loop.done:
            return
        self.stale = 0 if self.validate(loop) else self.stale + 1
        for hook in loop.hooks:
            hook.after_validation(loop, self.validator.metrics)
        context = self.validator.context
        if self.stale == context.config.core.patience and not loop.done:
            context.log.notice(f"Stopped early: no better model in {self.stale} validations.")
            loop.done = True

    def validate(self, loop: Loop) -> bool:
        scheduler = self.scheduler
        started = time.perf_counter() - scheduler.overhead().spent
        with ExitStack() as stack:
            for hook in reversed(loop.hooks):  # the weights are averaged first, and then quantised
                stack.enter_context(hook.validating())
            kept = self.validator.validate(self.stage)
        if scheduler.reserve is not None:  # the last validation has to fit into the time budget too
            scheduler.reserve = time.perf_counter() - scheduler.overhead().spent - started
        return kept

    def state_dict(self) -> dict[str, Any]:
        return {"stale": self.stale}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.stale = state["stale"]
