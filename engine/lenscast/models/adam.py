"""Adam for a head's few weights. The first use of `torch.optim` imports torch's compiler, which takes seconds: as much
as a tenth of a fast run."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


class Adam:
    """A minimal Adam for a head's few weights. The first use of `torch.optim` costs seconds of imports."""

    def __init__(self, parameters: Iterable[Tensor], lr: float) -> None:
        self._parameters, self._steps = list(parameters), 0
        self._moments = [(torch.zeros_like(tensor), torch.zeros_like(tensor)) for tensor in self._parameters]
        self.param_groups: list[dict[str, Any]] = [{"params": self._parameters, "lr": lr}]

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self._parameters:
            parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:
        self._steps += 1
        for parameter, (mean, square) in zip(self._parameters, self._moments, strict=True):
            if parameter.grad is not None:
                mean.lerp_(parameter.grad, 0.1)
                square.lerp_(parameter.grad.square(), 0.001)
                spread = (square / (1 - 0.999**self._steps)).sqrt_().add_(1e-8)
                parameter.addcdiv_(mean, spread, value=-self.param_groups[0]["lr"] / (1 - 0.9**self._steps))
