"""Validates as a stage goes, and ends it when that no longer helps."""

import time
from contextlib import ExitStack
from typing import Any

from lenscast.training.hooks.schedule import Pace
from lenscast.training.loop import Hook, Loop
from lenscast.training.session import Session


class Validation(Hook):
    def __init__(self, session: Session, pace: Pace, stage: str, every: int) -> None:
        self.session, self.pace, self.stage, self.every = session, pace, stage, every
        self.stale = 0  # validations since the best one

    def after_step(self, loop: Loop) -> None:
        if loop.step % self.every and not loop.done:
            return
        self.stale = 0 if self.validate(loop) else self.stale + 1
        for hook in loop.hooks:
            hook.after_validation(loop, self.session.metrics)
        if self.stale == self.session.config.core.patience and not loop.done:
            self.session.journal.notice(f"Stopped early: no better model in {self.stale} validations.")
            loop.done = True

    def validate(self, loop: Loop) -> bool:
        began = time.monotonic() - self.pace.aside()[0]
        with ExitStack() as stack:
            for hook in reversed(loop.hooks):  # an average of the weights, and then its rounding
                stack.enter_context(hook.validating())
            kept = self.session.validate(self.stage, self.session.val_outputs())
        if self.pace.spare is not None:
            self.pace.spare = time.monotonic() - self.pace.aside()[0] - began  # the last one has to fit in too
        return kept

    def state_dict(self) -> dict[str, Any]:
        return {"stale": self.stale}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.stale = state["stale"]
