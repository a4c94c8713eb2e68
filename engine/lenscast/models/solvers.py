"""Fits a linear head: ridge regression with exact leave-one-out predictions, and a minimal Adam."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor

_PENALTIES = torch.logspace(-2.5, 2, 10)  # times the mean eigenvalue
SEARCH_SAMPLES = 800
_ROWS = 1000  # worked on at once, so that no second copy of all the samples is needed
_GROUP_WEIGHTS = (0.4, 2.0, 12.0)  # of a new group, against all those taken so far
_MIN_GAIN = 0.97  # a group must cut the error to this, or it is noise


class Ridge(NamedTuple):
    weight: Tensor  # outputs, inputs
    bias: Tensor
    held_out: Tensor  # samples, outputs


def fit_ridge(inputs: Tensor, targets: Tensor, weights: Tensor, overwrite: bool = False) -> Ridge:
    """`weights` has a mean of 1. With `overwrite`, `inputs` is used as working memory."""
    root = weights.sqrt()[:, None]
    input_mean, target_mean = weights @ inputs / len(inputs), weights @ targets / len(inputs)
    x, y = (inputs if overwrite else inputs.clone()).sub_(input_mean).mul_(root), (targets - target_mean) * root
    if len(x) <= x.shape[1]:
        values, basis = _eigh(x @ x.T)
        loadings = basis.T @ x
    else:
        values, directions = _eigh(x.T @ x)
        lengths = values.clamp(min=1e-6 * values[-1].item() + 1e-12).sqrt()
        basis, loadings = x, (directions * (values / lengths)).T
        for rows in basis.split(_ROWS):
            rows.copy_(rows @ directions / lengths)
    _, penalty, residuals = _best_penalty(values, basis, y, weights)
    weight = ((basis.T @ y) / (values + penalty)[:, None]).T @ loadings
    return Ridge(weight, target_mean - weight @ input_mean, targets - residuals / root)


def weigh_groups(groups: list[Tensor], targets: Tensor, weights: Tensor) -> list[float]:
    """How much each group of columns should count. The first always does; the others only where they help."""
    rows = slice(SEARCH_SAMPLES)
    weights = weights[rows] / weights[rows].mean()
    root = weights.sqrt()[:, None]

    def centred(values: Tensor) -> Tensor:
        return (values[rows] - weights @ values[rows] / len(weights)) * root

    def error_of(gram: Tensor) -> float:
        values, basis = _eigh(gram)
        return _best_penalty(values, basis, y, weights)[0]

    y, grams = centred(targets), [x @ x.T for x in map(centred, groups)]
    shares, taken = [1.0] + [0.0] * (len(groups) - 1), grams[0]
    error = error_of(taken)
    for number in range(1, len(groups)):
        best, best_error = 0.0, error
        for share in _GROUP_WEIGHTS:
            trial = error_of(taken + share * sum(shares) * grams[number])
            if trial >= best_error:
                break
            best, best_error = share * sum(shares), trial
        if best_error < _MIN_GAIN * error:
            shares[number], error, taken = best, best_error, taken + best * grams[number]
    return [share / sum(shares) for share in shares]


def _eigh(gram: Tensor) -> tuple[Tensor, Tensor]:
    """Eigenvalues, none below 0, and eigenvectors. Features that never vary give hundreds of zero eigenvalues, on which
    LAPACK fails or gives NaN; moved away from zero they are harmless."""
    shift = gram.diagonal().mean() + 1e-12
    shifted = gram + shift * torch.eye(len(gram))
    with suppress(torch.linalg.LinAlgError):
        values, vectors = torch.linalg.eigh(shifted)
        if values.isfinite().all() and vectors.isfinite().all():
            return (values - shift).clamp(min=0), vectors
    vectors, values, _ = torch.linalg.svd(gram.double())  # slower, and by another algorithm
    return values.flip(0).to(gram), vectors.flip(1).to(gram)


def _best_penalty(values: Tensor, basis: Tensor, y: Tensor, weights: Tensor) -> tuple[float, float, Tensor]:
    """The least leave-one-out error, its penalty and its residuals."""
    projected, penalties = basis.T @ y, _PENALTIES * (values.sum() / len(y) + 1e-9)
    kept = values / (values + penalties[:, None])  # penalties, eigenvalues
    leverages = torch.cat([kept @ rows.square().T for rows in basis.split(_ROWS)], 1) + weights / len(y)

    def trial(number: int) -> tuple[float, float, Tensor]:
        residuals = (y - basis @ (kept[number, :, None] * projected)) / (1 - leverages[number, :, None]).clamp(min=1e-4)
        return residuals.square().mean().item(), penalties[number].item(), residuals

    return min(map(trial, range(len(penalties))), key=lambda each: each[0])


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
