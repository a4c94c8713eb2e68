"""An exponential moving average of the weights, which is what gets validated and kept."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from lenscast.training.loop import Hook, Loop


class ModelEma(Hook):
    _state_key = "Averaging"

    def __init__(self, network: nn.Module, decay: float) -> None:
        self.decay = decay
        tensors = network.state_dict(keep_vars=True)
        self._current = {
            name: tensor.detach()
            for name, tensor in tensors.items()
            if tensor.requires_grad or name.endswith(("running_mean", "running_var"))
        }
        self.average = {name: tensor.clone() for name, tensor in self._current.items()}

    def after_step(self, loop: Loop) -> None:
        decay = min(self.decay, (1 + loop.step) / (10 + loop.step))  # so that a short run forgets its first weights
        torch._foreach_lerp_(list(self.average.values()), list(self._current.values()), 1 - decay)

    def validating(self) -> AbstractContextManager[object]:
        return temporary_values(list(self._current.values()), list(self.average.values()))

    def state_dict(self) -> dict[str, Any]:
        return self.average

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, tensor in self.average.items():
            tensor.copy_(state[name])


@contextmanager
def temporary_values(tensors: Sequence[Tensor], values: Sequence[Tensor]) -> Iterator[None]:
    before = [tensor.clone() for tensor in tensors]
    try:
        for tensor, value in zip(tensors, values, strict=True):
            tensor.copy_(value)
        yield
    finally:
        for tensor, value in zip(tensors, before, strict=True):
            tensor.copy_(value)
