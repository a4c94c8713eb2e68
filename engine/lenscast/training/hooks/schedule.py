"""Hooks that every loop of a run has. They set its length and learning rate, and report its progress."""

import math
import sys
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from lenscast.runs.events import Stepped
from lenscast.training.context import RunContext
from lenscast.training.loop import Hook, Loop

_MAX_OVERHEAD_SHARE = 0.7  # of the time left, so that a wrong forecast of overhead cannot end the loop


class Overhead(NamedTuple):
    """Seconds of one-off work during a loop, such as filling a feature cache. They do not count as step time."""

    spent: float = 0
    remaining: float = 0


def lr_factor(schedule: str, warmup: float, step: int, steps: int) -> float:
    """Returns the learning rate at a step, as a fraction of the peak rate."""
    warmup_steps = math.ceil(warmup * steps)
    if step < warmup_steps:
        return (step + 1) / (warmup_steps + 1)
    progress = min(1, (step - warmup_steps) / max(1, steps - warmup_steps))
    return {
        "cosine": (1 + math.cos(math.pi * progress)) / 2,
        "linear": 1 - progress,
        "step": 0.1 ** ((step >= 0.6 * steps) + (step >= 0.85 * steps)),
        "constant": 1,
    }[schedule]


class Scheduler(Hook):
    """Schedules the learning rate, and ends the loop after `steps`.

    Given a `reserve`, the loop also ends when that many seconds are left of its `share` of the time budget. With
    `fill`, it then runs until that moment however many steps it takes.
    """

    _state_key = "Pace"

    def __init__(
        self,
        context: RunContext,
        steps: int,
        schedule: str,
        warmup: float,
        *,
        reserve: float | None = None,
        fill: bool = False,
        share: float = 1,
        overhead: Callable[[], Overhead] = Overhead,
    ) -> None:
        self.context, self.steps, self.schedule, self.warmup = context, steps, schedule, warmup
        self.reserve, self.share, self.overhead = reserve, share, overhead
        self._max_steps = sys.maxsize if fill and reserve is not None else steps
        self._timestamps: deque[tuple[int, float]] = deque()  # of the first step and the latest

    def before_training(self, loop: Loop) -> None:
        loop.done = loop.done or loop.step >= self._max_steps
        self.steps = max(self.steps, loop.step + 1)
        for group in loop.optimizer.param_groups:
            group.setdefault("peak_lr", group["lr"])

    def before_step(self, loop: Loop) -> None:
        factor = lr_factor(self.schedule, self.warmup, loop.step, self.steps)
        for group in loop.optimizer.param_groups:
            group["lr"] = group["peak_lr"] * factor
        self.context.seed_step(loop.step)

    def after_step(self, loop: Loop) -> None:
        if len(self._timestamps) == 2:
            self._timestamps.pop()
        overhead = self.overhead()
        self._timestamps.append((loop.step, time.perf_counter() - overhead.spent))
        left = self.context.budget.seconds_left(self.share)
        if self.reserve is not None and left is not None:
            left -= self.reserve + min(overhead.remaining, _MAX_OVERHEAD_SHARE * left)
            if seconds := self.seconds_per_step:
                affordable = loop.step + round(left / seconds)
            else:
                affordable = loop.step if left <= 0 else max(self.steps, loop.step + 1)
            self.steps = self.context.group.broadcast(min(self._max_steps, max(loop.step, affordable)))
        loop.done = loop.done or loop.step >= self.steps

    @property
    def seconds_per_step(self) -> float | None:
        """The mean after the first step, which is slow. It includes all that happens between steps."""
        if len(self._timestamps) < 2:
            return None
        (first, then), (last, now) = self._timestamps
        return (now - then) / (last - first) or None


class ProgressReporter(Hook):
    """Logs the loss and the throughput. It follows `Scheduler` directly, so that validation is not timed as a step."""

    _state_key = "Reporter"

    def __init__(self, scheduler: Scheduler, stage: str, message: str, every: int = 1) -> None:
        self.scheduler, self.stage, self.message, self.every = scheduler, stage, message, every
        self._images = self._compute_seconds = self._data_seconds = 0.0
        self._losses: list[float] = []
        self._step_started = self._wait_started = self._overhead = 0.0

    def before_training(self, loop: Loop) -> None:
        self.start_data_wait()

    def start_data_wait(self) -> None:
        self._wait_started, self._overhead = time.perf_counter(), self.scheduler.overhead().spent

    def before_step(self, loop: Loop) -> None:
        self._step_started = time.perf_counter()
        overhead = self.scheduler.overhead().spent - self._overhead  # a frozen backbone's work is not a wait for data
        self._data_seconds += self._step_started - self._wait_started - overhead
        self._compute_seconds += overhead

    def after_step(self, loop: Loop) -> None:
        scheduler, context = self.scheduler, self.scheduler.context
        context.log.step += 1
        self._compute_seconds += time.perf_counter() - self._step_started
        self._images += loop.samples * context.group.size
        if math.isfinite(loop.loss):
            self._losses.append(loop.loss)
        if self._losses and (loop.step % self.every == 0 or loop.done):
            loss, lr = sum(self._losses) / len(self._losses), loop.optimizer.param_groups[-1]["lr"]
            context.log.write(Stepped(stage=self.stage, step=context.log.step, loss=loss, lr=lr))
            self._losses.clear()
        seconds = scheduler.seconds_per_step
        left = seconds and (scheduler.steps - loop.step) * seconds + scheduler.overhead().remaining
        waiting = self._data_seconds / (self._compute_seconds + self._data_seconds or 1) if loop.step > 5 else None
        fraction = loop.step / scheduler.steps
        context.budget.report(self.message, fraction, left, images_per_s=self.images_per_s, waiting=waiting)
        self.start_data_wait()

    @property
    def images_per_s(self) -> float:
        return self._images / (self._compute_seconds + self._data_seconds or 1)


class DataWaitTimer(Hook):
    """Goes last in a loop that has slow hooks, so that their time is not reported as a wait for data."""

    _state_key = "Resting"

    def __init__(self, reporter: ProgressReporter) -> None:
        self.reporter = reporter

    def before_training(self, loop: Loop) -> None:
        self.reporter.start_data_wait()

    def after_step(self, loop: Loop) -> None:
        self.reporter.start_data_wait()
