"""Muon (Jordan et al., 2024): a weight matrix moves along its momentum with every direction given the same strength.

A step is a share of the matrix's norm, and that norm is kept. So one rate suits published weights of any scale, and no
weight decay is needed. The other parameters, in groups without `USE_MUON`, take AdamW's steps.
"""

from typing import Any

import torch
from torch import Tensor

USE_MUON = "turning"  # the key of a parameter group, as checkpoints store it
_STEP_PER_LR = 8  # a step's share of the norm for each unit of the rate, so that AdamW's usual rates suit it too
_MOMENTUM = 0.9
_QUINTIC, _ITERATIONS = (3.4445, -4.775, 2.0315), 4  # drives singular values towards 1


class Muon(torch.optim.AdamW):
    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"] if group.get(USE_MUON) else ():
                if weight.grad is not None:
                    self._update(weight, weight.grad, _STEP_PER_LR * group["lr"])
                    weight.grad = None  # AdamW then passes over it
        super().step()

    def _update(self, weight: Tensor, gradient: Tensor, relative_step: float) -> None:
        state = self.state[weight]
        if not state:
            state["step"], state["momentum"] = torch.zeros(()), torch.zeros_like(weight)  # AdamW loads a step for each
        nesterov = gradient.lerp(state["momentum"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)
        direction, norm = _orthogonalize(nesterov.flatten(1)), weight.norm()
        weight.sub_(direction.view_as(weight) * (relative_step * norm / direction.norm().clamp(min=1e-12)))
        weight.mul_(norm / weight.norm().clamp(min=1e-12))


def _orthogonalize(matrix: Tensor) -> Tensor:
    """Newton-Schulz iterations, on the smaller Gram matrix, so that the long side is multiplied twice only."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalize(matrix.T).T.contiguous()
    a, b, c = _QUINTIC
    matrix = matrix / matrix.norm().clamp(min=1e-20)
    gram = matrix @ matrix.T
    bound = gram.norm().clamp(min=1e-20)  # of the largest squared singular value
    gram, total = gram / bound, torch.eye(len(gram), device=gram.device)
    for _ in range(_ITERATIONS):
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal().add_(a)
        gram, total = factor @ gram @ factor, factor @ total
    return total @ matrix
