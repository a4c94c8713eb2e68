"""Ridge regression with exact leave-one-out predictions, which choose its settings without any validation data."""

from typing import NamedTuple

import torch
from torch import Tensor

_PENALTIES = torch.logspace(-2.5, 2, 10).tolist()  # times the mean eigenvalue
_SEARCH_SAMPLES = 800
_SHARES = (0.4, 2.0, 12.0)  # of a new group, against all those taken so far
_CLEAR_GAIN = 0.97  # a group must cut the error to this, or it is noise


class Ridge(NamedTuple):
    weight: Tensor  # outputs, inputs
    bias: Tensor
    held_out: Tensor  # samples, outputs


def fit_ridge(inputs: Tensor, targets: Tensor, weights: Tensor) -> Ridge:
    """`weights` has a mean of 1."""
    root = weights.sqrt()[:, None]
    centre, level = weights @ inputs / len(inputs), weights @ targets / len(inputs)
    x, y = (inputs - centre) * root, (targets - level) * root
    if len(x) <= x.shape[1]:
        values, basis = torch.linalg.eigh(x @ x.T)
    else:
        values, directions = torch.linalg.eigh(x.T @ x)
        basis = x @ directions / values.clamp(min=1e-6 * values[-1].item() + 1e-12).sqrt()
    _, penalty, residuals = _best_penalty(values, basis, y, weights)
    weight = ((basis.T @ y) / (values.clamp(min=0) + penalty)[:, None]).T @ (basis.T @ x)
    return Ridge(weight, level - weight @ centre, targets - residuals / root)


def weigh_groups(groups: list[Tensor], targets: Tensor, weights: Tensor) -> list[float]:
    """How much each group of columns should count. The first always does; the others only where they help."""
    rows = slice(_SEARCH_SAMPLES)
    weights = weights[rows] / weights[rows].mean()
    root = weights.sqrt()[:, None]

    def centred(values: Tensor) -> Tensor:
        return (values[rows] - weights @ values[rows] / len(weights)) * root

    def error_of(gram: Tensor) -> float:
        values, basis = torch.linalg.eigh(gram)
        return _best_penalty(values, basis, y, weights)[0]

    y, grams = centred(targets), [x @ x.T for x in map(centred, groups)]
    shares, taken = [1.0] + [0.0] * (len(groups) - 1), grams[0]
    error = error_of(taken)
    for number in range(1, len(groups)):
        best, best_error = 0.0, error
        for share in _SHARES:
            trial = error_of(taken + share * sum(shares) * grams[number])
            if trial >= best_error:
                break
            best, best_error = share * sum(shares), trial
        if best_error < _CLEAR_GAIN * error:
            shares[number], error, taken = best, best_error, taken + best * grams[number]
    return [share / sum(shares) for share in shares]


def _best_penalty(values: Tensor, basis: Tensor, y: Tensor, weights: Tensor) -> tuple[float, float, Tensor]:
    """The least leave-one-out error, its penalty and its residuals."""
    values = values.clamp(min=0)
    projected, squares, unit = basis.T @ y, basis * basis, values.sum().item() / len(y) + 1e-9
    trials = []
    for factor in _PENALTIES:
        kept = values / (values + factor * unit)
        leverage = (squares @ kept + weights / len(y)).clamp(max=1 - 1e-4)
        residuals = (y - basis @ (kept[:, None] * projected)) / (1 - leverage)[:, None]
        trials.append((residuals.square().mean().item(), factor * unit, residuals))
    return min(trials, key=lambda trial: trial[0])
