"""Also validates the mean of the initial and the fine-tuned weights (WiSE-FT; Wortsman et al., 2022).

A model that could already do the job forgets some of it on a small data set. The mean often has the best of both.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from torch import nn

from lenscast.training.hooks.ema import temporary_values
from lenscast.training.loop import Hook, Loop
from lenscast.training.validation import ValidationHook


class WeightBlend(Hook):
    """It follows the `Scheduler`, and acts after the last step, just before the last validation."""

    def __init__(self, network: nn.Module) -> None:
        self._current = {name: each.detach() for name, each in network.named_parameters() if each.requires_grad}
        self._initial = {name: each.clone() for name, each in self._current.items()}
        self._blending = False

    def after_step(self, loop: Loop) -> None:
        if loop.done:
            self._blending = True
            next(hook for hook in loop.hooks if isinstance(hook, ValidationHook)).validate(loop)
            self._blending = False

    def validating(self) -> AbstractContextManager[object]:
        if not self._blending:
            return nullcontext()
        means = [each.lerp(self._initial[name], 0.5) for name, each in self._current.items()]
        return temporary_values(list(self._current.values()), means)

    def state_dict(self) -> dict[str, Any]:
        return self._initial

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, each in self._initial.items():
            each.copy_(state[name])
