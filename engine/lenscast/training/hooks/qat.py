"""Quantisation-aware training: each step sees the backbone as an INT8 export will compute it."""

from contextlib import AbstractContextManager, ExitStack

from torch import Tensor, nn

from lenscast.training.hooks.ema import temporary_values
from lenscast.training.loop import Hook, Loop

WEIGHT_LEVELS = 64
"""The levels on each side of zero. Exports use seven bits, since eight overflow on x86 processors without VNNI."""


class FakeQuantization(Hook):
    """Gradients are taken at the rounded weights and applied to the exact ones. Rounding a convolution by output
    channel gives the same grid whether or not its batch norm has been folded into it."""

    _state_key = "Rounding"

    def __init__(self, backbone: nn.Module) -> None:
        self._layers = [module for module in backbone.modules() if isinstance(module, nn.Conv2d | nn.Linear)]
        self._step, self._run = ExitStack(), ExitStack()

    def before_training(self, loop: Loop) -> None:
        for layer in self._layers:
            self._run.enter_context(layer.register_forward_pre_hook(_quantize_input))
        self._run.enter_context(loop.optimizer.register_step_pre_hook(lambda *_: self._step.close()))

    def before_step(self, loop: Loop) -> None:
        self._step.enter_context(self.validating())

    def after_step(self, loop: Loop) -> None:
        self._step.close()  # a skipped step never reached the optimiser

    def validating(self) -> AbstractContextManager[object]:
        weights = [layer.weight.detach() for layer in self._layers]
        return temporary_values(weights, [_quantize_weight(weight) for weight in weights])

    def after_training(self, loop: Loop) -> None:
        self._run.close()


def _quantize_weight(weight: Tensor) -> Tensor:
    scale = weight.abs().amax(tuple(range(1, weight.dim())), keepdim=True).clamp(min=1e-12) / WEIGHT_LEVELS
    return (weight / scale).round() * scale


def _quantize_input(layer: nn.Module, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...] | None:
    if not layer.training:
        return None
    values = arguments[0].detach().float()
    scale = (values.max().clamp(min=0) - values.min().clamp(max=0)).clamp(min=1e-12) / 255
    error = (values / scale).round() * scale - values
    return arguments[0] + error.to(arguments[0].dtype), *arguments[1:]
