"""Detects training problems, such as divergence and overfitting, from a run's events."""

import math
from collections import deque
from dataclasses import dataclass
from statistics import fmean, median
from typing import Literal

from lenscast.core.wording import counted
from lenscast.runs.events import Ended, Event, Started, Stepped, Validated, Working

_WINDOW = 16  # points of the loss curve that are judged together, since one batch says little
_MAX_WAITING = 0.3  # share of the time spent waiting for data
_MIN_VAL_SAMPLES = 20  # validation samples
_NEGLIGIBLE_SCORE = 0.02  # a score
_LOSS_NOISE = 0.1  # a loss near zero doubles by chance, so a rise must also be this large
_SHORT_STEPS, _SHORT_SECONDS = 200, 120  # a run that ends sooner needs more time before any other remedy
_TOO_SMALL = (
    "If what it should find is small beside the picture, set a smaller datasets.tile or a datasets.region, or "
    "raise core.image_size. Otherwise check the labels, or give it more time."
)
_ADVICE = dict.fromkeys(("map50", "mask_map50", "oks_map50", "miou", "hmean"), _TOO_SMALL) | {
    "word_accuracy": "Check that each picture is one upright line that its text fits, or give it more time."
}


@dataclass(frozen=True, slots=True)
class TrainingWarning:
    kind: Literal["diverging", "overfitting", "not learning", "data bottleneck", "few samples"]
    message: str


class Diagnosis:
    """Receives each event as it arrives. It keeps only the validations and the last few steps."""

    def __init__(self) -> None:
        self._started: Started | None = None
        self._waiting: deque[float] = deque(maxlen=4)
        self._validations: list[tuple[Validated, float]] = []  # each with the training loss at its time
        self._progress = 0.0  # share of the stage, or of the time budget
        self._finished = False
        self._initial_loss = 0.0  # the highest loss that a stage began with
        self._first, self._lowest = 0.0, math.inf  # means of the stage's loss
        self._begin_stage("")

    def add(self, event: Event) -> None:
        match event:
            case Started():
                self._started = event
                self._validations = [validation for validation in self._validations if validation[0].step <= event.step]
                self._waiting.clear()
                self._losses.clear()
            case Working():
                self._progress = event.fraction or self._progress
                short = event.seconds_left is not None and event.seconds + event.seconds_left < _SHORT_SECONDS
                if event.waiting is not None and not short:  # tuning the loader would save it only seconds
                    self._waiting.append(event.waiting)
            case Stepped():
                if event.stage != self._stage:
                    self._begin_stage(event.stage)
                    self._initial_loss = max(self._initial_loss, event.loss)
                self._losses.append(event.loss)
                if len(self._losses) == _WINDOW:
                    mean = sum(self._losses) / _WINDOW
                    self._first, self._lowest = self._first or mean, min(self._lowest, mean)
            case Validated():
                self._validations.append((event, fmean(self._losses) if self._losses else math.nan))
            case Ended():
                self._finished = event.status == "finished"

    def findings(self) -> list[TrainingWarning]:
        """Return the current problems, the most serious first."""
        found = (
            self._diverging() or self._overfitting() or self._not_learning(),
            self._data_bottleneck(),
            self._few_val_samples(),
        )
        return [finding for finding in found if finding]

    def _begin_stage(self, stage: str) -> None:
        """Each stage has a loss curve of its own: augmentation alone makes the loss jump."""
        self._stage, self._first, self._lowest = stage, 0.0, math.inf
        self._losses: deque[float] = deque(maxlen=_WINDOW)

    def _diverging(self) -> TrainingWarning | None:
        recent = median(self._losses) if self._losses else 0.0
        val_losses = [event.loss for event, _ in self._validations]
        lowest = min(filter(math.isfinite, val_losses), default=math.inf)
        if not all(map(math.isfinite, [*self._losses, *val_losses[-1:]])):
            symptom = "the loss is no longer a number"
        elif len(self._losses) == _WINDOW and recent > 2 * self._initial_loss + 1:
            symptom = f"the training loss began at {self._initial_loss:.3g} and is now {recent:.3g}"
        elif sum(loss > max(2 * self._lowest + _LOSS_NOISE, self._first) for loss in self._losses) >= 0.8 * _WINDOW:
            symptom = f"the training loss has risen from {self._lowest:.3g} to {recent:.3g}"
        elif len(val_losses) > 2 and min(*val_losses[-2:], recent) > 2 * lowest + _LOSS_NOISE:
            # Weights that the first steps ruin give a training loss that is high from its start.
            rise = f"from {lowest:.3g} to {val_losses[-1]:.3g}"
            symptom = f"the validation loss has risen {rise}, and the training loss is high"
        else:
            return None
        return TrainingWarning(
            "diverging", f"Training is diverging: {symptom}. Train again with a lower learning rate (core.lr)."
        )

    def _overfitting(self) -> TrainingWarning | None:
        validations = [validation for validation in self._validations if validation[0].stage == self._stage]
        if len(validations) < 3 or self._stage == "head":  # the head is validated on more samples each time
            return None
        (low, loss_then), (last, loss_now) = (
            min(validations, key=lambda validation: validation[0].loss),
            validations[-1],
        )
        worse = all(event.loss > 1.1 * low.loss + _LOSS_NOISE / 10 for event, _ in validations[-2:])
        if not (worse and loss_now < min(0.8 * loss_then, last.loss)):
            return None
        if (
            self._score(last) > self._score(low) + _NEGLIGIBLE_SCORE
        ):  # a loss over pixels often rises while the model improves
            return None
        return TrainingWarning(
            "overfitting",
            f"The model is overfitting: since step {low.step:,} its training loss has fallen, but its validation loss "
            f"has risen from {low.loss:.3g} to {last.loss:.3g}. The best model is kept. More samples or stronger "
            "augmentation would help more than further epochs.",
        )

    def _score(self, event: Validated) -> float:
        """Return the score if higher is better, or else 0.

        Background inflates the mean IoU, so the defect IoU is preferred.
        """
        if not (self._started and self._started.higher_is_better):
            return 0
        return event.metrics.get("defect_iou", event.metrics.get(self._started.metric, 0))

    def _not_learning(self) -> TrainingWarning | None:
        advice = self._started and _ADVICE.get(self._started.metric)
        scores = [self._score(event) for event, _ in self._validations]
        needed = 1 if self._finished else 3  # a short run ends after one or two
        if not advice or len(scores) < needed or self._progress < 0.5 or max(scores) >= _NEGLIGIBLE_SCORE:
            return None
        if (steps := self._validations[-1][0].step) < _SHORT_STEPS * self._progress:
            advice = f"It has had only {steps:,} steps. Give it more time before you change anything else."
        return TrainingWarning(
            "not learning", f"So far the model gets next to nothing right on the validation samples. {advice}"
        )

    def _data_bottleneck(self) -> TrainingWarning | None:
        if len(self._waiting) != self._waiting.maxlen or min(self._waiting) < _MAX_WAITING:
            return None
        return TrainingWarning(
            "data bottleneck",
            f"The network is starved of data: it waits for samples {self._waiting[-1]:.0%} of the time. Raise "
            "core.num_workers or datasets.memory_cache_mb, lighten the augmentation, or use a faster disk.",
        )

    def _few_val_samples(self) -> TrainingWarning | None:
        if not self._started or self._started.val_samples >= _MIN_VAL_SAMPLES:
            return None
        return TrainingWarning(
            "few samples",
            f"The score rests on {counted(self._started.val_samples, 'validation sample')}, which is too few to trust "
            "it. Add more samples.",
        )
