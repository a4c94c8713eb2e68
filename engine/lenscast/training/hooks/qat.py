"""Quantisation-aware training: each step sees the backbone as an INT8 export will compute it."""

from contextlib import AbstractContextManager, ExitStack

from torch import Tensor, nn

from lenscast.training.hooks.ema import replaced
from lenscast.training.loop import Hook, Loop

WEIGHT_LEVELS = 64
"""On each side of zero. Exports use seven bits, since eight overflow on x86 processors without VNNI."""


class Rounding(Hook):
    """Gradients are taken at the rounded weights and applied to the exact ones. Rounding a convolution by output
    channel gives the same grid whether or not its batch norm has been folded into it."""

    def __init__(self, backbone: nn.Module) -> None:
        self._layers = [module for module in backbone.modules() if isinstance(module, nn.Conv2d | nn.Linear)]
        self._step, self._run = ExitStack(), ExitStack()

    def before_training(self, loop: Loop) -> None:
        for layer in self._layers:
            self._run.enter_context(layer.register_forward_pre_hook(_round_input))
        self._run.enter_context(loop.optimizer.register_step_pre_hook(lambda *_: self._step.close()))

    def before_step(self, loop: Loop) -> None:
        self._step.enter_context(self.validating())

    def after_step(self, loop: Loop) -> None:
        self._step.close()  # a skipped step never reached the optimiser

    def validating(self) -> AbstractContextManager[object]:
        weights = [layer.weight.detach() for layer in self._layers]
        return replaced(weights, [_rounded(weight) for weight in weights])

    def after_training(self, loop: Loop) -> None:
        self._run.close()


def _rounded(weight: Tensor) -> Tensor:
    unit = weight.abs().amax(tuple(range(1, weight.dim())), keepdim=True).clamp(min=1e-12) / WEIGHT_LEVELS
    return (weight / unit).round() * unit


def _round_input(layer: nn.Module, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...] | None:
    if not layer.training:
        return None
    values = arguments[0].detach().float()
    unit = (values.max().clamp(min=0) - values.min().clamp(max=0)).clamp(min=1e-12) / 255
    error = (values / unit).round() * unit - values
    return arguments[0] + error.to(arguments[0].dtype), *arguments[1:]
