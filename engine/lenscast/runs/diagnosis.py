"""Says in words what is going wrong with a run, from its events alone."""

import math
from collections import deque
from dataclasses import dataclass
from statistics import fmean, median
from typing import Literal

from lenscast.runs.events import Event, Started, Stepped, Validated, Working

_WINDOW = 16  # points of the loss curve that are judged together, since one batch says little
_STARVED = 0.3  # share of the time spent waiting for data
_SCARCE = 20  # validation samples
_NOTHING = 0.02  # a score
_NOISE = 0.1  # a loss near zero doubles by chance, so a rise must also be this large
_TOO_SMALL = (
    "If what it should find is small beside the picture, set a smaller datasets.tile or a datasets.region, or "
    "raise core.image_size. Otherwise check the labels, or give it more time."
)
_ADVICE = dict.fromkeys(("map50", "miou", "hmean"), _TOO_SMALL) | {
    "word_accuracy": "Check that each picture is one upright line that its text fits, or give it more time."
}


@dataclass(frozen=True, slots=True)
class Finding:
    kind: Literal["diverging", "overfitting", "blind", "starved", "scarce"]
    message: str


class Diagnosis:
    """Give it each event as it comes. It keeps only the validations and the last few steps."""

    def __init__(self) -> None:
        self._started: Started | None = None
        self._waiting: deque[float] = deque(maxlen=4)
        self._checks: list[tuple[Validated, float]] = []  # each with the training loss at its time
        self._done = 0.0  # share of the stage, or of the time budget
        self._outset = 0.0  # the highest loss that a stage began with
        self._first, self._lowest = 0.0, math.inf  # means of the stage's loss
        self._begin_stage("")

    def add(self, event: Event) -> None:
        match event:
            case Started():
                self._started = event
                self._checks = [check for check in self._checks if check[0].step <= event.step]
                self._waiting.clear()
                self._losses.clear()
            case Working():
                self._done = event.fraction or self._done
                if event.waiting is not None:
                    self._waiting.append(event.waiting)
            case Stepped():
                if event.stage != self._stage:
                    self._begin_stage(event.stage)
                    self._outset = max(self._outset, event.loss)
                self._losses.append(event.loss)
                if len(self._losses) == _WINDOW:
                    mean = sum(self._losses) / _WINDOW
                    self._first, self._lowest = self._first or mean, min(self._lowest, mean)
            case Validated():
                self._checks.append((event, fmean(self._losses) if self._losses else math.nan))

    def findings(self) -> list[Finding]:
        """What holds now, gravest first. A trouble that has passed is not listed."""
        found = self._diverging() or self._overfitting() or self._blind(), self._starved(), self._scarce()
        return [finding for finding in found if finding]

    def _begin_stage(self, stage: str) -> None:
        """Each stage has a loss curve of its own: augmentation alone makes the loss jump."""
        self._stage, self._first, self._lowest = stage, 0.0, math.inf
        self._losses: deque[float] = deque(maxlen=_WINDOW)

    def _diverging(self) -> Finding | None:
        recent = median(self._losses) if self._losses else 0.0
        checked = [event.loss for event, _ in self._checks]
        lowest = min(filter(math.isfinite, checked), default=math.inf)
        if not all(map(math.isfinite, [*self._losses, *checked[-1:]])):
            sign = "the loss is no longer a number"
        elif len(self._losses) == _WINDOW and recent > 2 * self._outset + 1:
            sign = f"the training loss began at {self._outset:.3g} and is now {recent:.3g}"
        elif sum(loss > max(2 * self._lowest + _NOISE, self._first) for loss in self._losses) >= 0.8 * _WINDOW:
            sign = f"the training loss has risen from {self._lowest:.3g} to {recent:.3g}"
        elif len(checked) > 2 and min(*checked[-2:], recent) > 2 * lowest + _NOISE:
            # Weights that the first steps ruin give a training loss that is high from its start.
            sign = (
                f"the validation loss has risen from {lowest:.3g} to {checked[-1]:.3g}, and the training loss is high"
            )
        else:
            return None
        return Finding("diverging", f"Training is diverging: {sign}. Train again with a lower learning rate (core.lr).")

    def _overfitting(self) -> Finding | None:
        checks = [check for check in self._checks if check[0].stage == self._stage]
        if len(checks) < 3 or self._stage == "head":  # the head is validated on more samples each time
            return None
        (low, loss_then), (last, loss_now) = min(checks, key=lambda check: check[0].loss), checks[-1]
        worse = all(event.loss > 1.1 * low.loss + _NOISE / 10 for event, _ in checks[-2:])
        if not (worse and loss_now < min(0.8 * loss_then, last.loss)):
            return None
        if self._score(last) > self._score(low) + _NOTHING:  # a loss over pixels often rises while the model improves
            return None
        return Finding(
            "overfitting",
            f"The model is overfitting: since step {low.step:,} its training loss has fallen, but its validation loss "
            f"has risen from {low.loss:.3g} to {last.loss:.3g}. The best model is kept. More samples or stronger "
            "augmentation would help more than further epochs.",
        )

    def _score(self, event: Validated) -> float:
        """Where more is better; else 0. A segmenter's mean IoU is far from 0 even if it sees only background."""
        if not (self._started and self._started.higher_is_better):
            return 0
        return event.metrics.get("defect_iou", event.metrics.get(self._started.metric, 0))

    def _blind(self) -> Finding | None:
        advice = self._started and _ADVICE.get(self._started.metric)
        scores = [self._score(event) for event, _ in self._checks]
        if not advice or len(scores) < 3 or self._done < 0.5 or max(scores) >= _NOTHING:
            return None
        return Finding("blind", f"So far the model gets next to nothing right on the validation samples. {advice}")

    def _starved(self) -> Finding | None:
        if len(self._waiting) != self._waiting.maxlen or min(self._waiting) < _STARVED:
            return None
        return Finding(
            "starved",
            f"The network is starved of data: it waits for samples {self._waiting[-1]:.0%} of the time. Raise "
            "core.num_workers or datasets.memory_cache_mb, lighten the augmentation, or use a faster disk.",
        )

    def _scarce(self) -> Finding | None:
        if not self._started or self._started.val_samples >= _SCARCE:
            return None
        return Finding(
            "scarce",
            f"There is too little data to trust the score: it rests on {self._started.val_samples} of the samples, "
            "so a single one moves it far. Add more samples.",
        )
