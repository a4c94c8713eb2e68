"""Hooks that every stage's loop has: its length, its learning rate, its randomness and its curves."""

import math
import sys
import time
from collections import deque
from collections.abc import Callable

import torch

from lenscast.runs.events import Stepped
from lenscast.training.loop import Hook, Loop
from lenscast.training.session import Session

_MOST_ASIDE = 0.7  # of the time left; a wrong forecast of other work must not end the loop


def rate_factor(schedule: str, warmup: float, step: int, steps: int) -> float:
    """The share of the peak learning rate at a step."""
    rising = math.ceil(warmup * steps)
    if step < rising:
        return (step + 1) / (rising + 1)
    progress = min(1, (step - rising) / max(1, steps - rising))
    return {
        "cosine": (1 + math.cos(math.pi * progress)) / 2,
        "linear": 1 - progress,
        "step": 0.1 ** ((step >= 0.6 * steps) + (step >= 0.85 * steps)),
        "constant": 1,
    }[schedule]


def seed_step(session: Session, step: int, purpose: int = 0) -> None:
    """Torch's randomness, as in dropout, then needs no saved state."""
    seed = hash((session.config.core.seed, step, session.team.rank, purpose)) % 2**32
    (torch.default_generator.manual_seed if session.device.type == "cpu" else torch.manual_seed)(seed)


class Pace(Hook):
    """Runs the loop for `steps`. With a time budget it ends when `spare` seconds are left, if that comes first; and
    if it is to `fill` the time, not before."""

    def __init__(
        self, session: Session, steps: int, schedule: str, warmup: float, spare: float | None = None, fill: bool = False
    ) -> None:
        self.session, self.steps, self.schedule, self.warmup, self.spare = session, steps, schedule, warmup, spare
        self.share = 1.0  # of a time budget, by which it ends
        self._most = sys.maxsize if fill and spare is not None else steps
        self._marks: deque[tuple[int, float]] = deque()
        self.aside: Callable[[], tuple[float, float]] = lambda: (0, 0)  # seconds spent, and due, on other work

    def before_training(self, loop: Loop) -> None:
        loop.done = loop.done or loop.step >= self._most
        self.steps = max(self.steps, loop.step + 1)
        for group in loop.optimizer.param_groups:
            group.setdefault("peak_lr", group["lr"])

    def before_step(self, loop: Loop) -> None:
        factor = rate_factor(self.schedule, self.warmup, loop.step, self.steps)
        for group in loop.optimizer.param_groups:
            group["lr"] = group["peak_lr"] * factor
        seed_step(self.session, loop.step)

    def after_step(self, loop: Loop) -> None:
        if len(self._marks) == 2:
            self._marks.pop()
        spent, due = self.aside()
        self._marks.append((loop.step, time.monotonic() - spent))
        left = self.session.seconds_left(self.share)
        if self.spare is not None and left is not None:
            left, each = left - self.spare - min(due, _MOST_ASIDE * left), self.seconds_per_step
            fitting = (
                loop.step + round(left / each) if each else loop.step if left <= 0 else max(self.steps, loop.step + 1)
            )
            self.steps = self.session.team.from_chief(min(self._most, max(loop.step, fitting)))
        loop.done = loop.done or loop.step >= self.steps

    @property
    def seconds_per_step(self) -> float | None:
        """Since the first step, which is slow, and with all that happens between steps."""
        if len(self._marks) < 2:
            return None
        (first, then), (last, now) = self._marks
        return (now - then) / (last - first) or None


class Reporter(Hook):
    """Put it straight after `Pace`, so that the time of validation is not taken for that of a step."""

    def __init__(self, session: Session, pace: Pace, stage: str, message: str, every: int = 1) -> None:
        self.session, self.pace, self.stage, self.message, self.every = session, pace, stage, message, every
        self.images = self.busy = self.waited = 0.0
        self._losses: list[float] = []
        self._began = self._idle_since = self._aside = 0.0

    def before_training(self, loop: Loop) -> None:
        self.resting(loop)

    def resting(self, loop: Loop) -> None:
        """The hooks are done, and from now on the loop waits for data."""
        self._idle_since, self._aside = time.monotonic(), self.pace.aside()[0]

    def before_step(self, loop: Loop) -> None:
        self._began = time.monotonic()
        computing = self.pace.aside()[0] - self._aside  # a frozen backbone's work is no wait for data
        self.waited += self._began - self._idle_since - computing
        self.busy += computing

    def after_step(self, loop: Loop) -> None:
        session, pace = self.session, self.pace
        session.step += 1
        self.busy += time.monotonic() - self._began
        self.images += loop.samples * session.team.size
        if math.isfinite(loop.loss):
            self._losses.append(loop.loss)
        if self._losses and (loop.step % self.every == 0 or loop.done):
            loss, lr = sum(self._losses) / len(self._losses), loop.optimizer.param_groups[-1]["lr"]
            session.journal.write(Stepped(stage=self.stage, step=session.step, loss=loss, lr=lr))
            self._losses.clear()
        left = pace.seconds_per_step and (pace.steps - loop.step) * pace.seconds_per_step + pace.aside()[1]
        waiting = self.waited / (self.busy + self.waited or 1) if loop.step > 5 else None
        session.working(self.message, loop.step / pace.steps, left, images_per_s=self.images_per_s, waiting=waiting)
        self.resting(loop)

    @property
    def images_per_s(self) -> float:
        return self.images / (self.busy + self.waited or 1)


class Resting(Hook):
    """The last hook of a loop that has slow ones."""

    def __init__(self, reporter: Reporter) -> None:
        self.reporter = reporter

    def before_training(self, loop: Loop) -> None:
        self.reporter.resting(loop)

    def after_step(self, loop: Loop) -> None:
        self.reporter.resting(loop)
