"""Losses. Each is a function of outputs and targets that gives the mean over a batch.

Class losses take logits of N, C or N, C, H, W, and targets as class indices or as soft labels of the same shape.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pkgutil import resolve_name

import torch
from torch import Tensor
from torch.nn import functional

from lenscast.config.schema import Loss
from lenscast.core.errors import LenscastError
from lenscast.labels.class_names import BINARY_LOSS_ADVICE

Criterion = Callable[[Tensor, Tensor], Tensor]
__all__ = ["arcface", "binary", "cross_entropy", "ctc", "dice", "focal", "huber", "iou", "mse"]

COSINE_SCALE = 20.0
"""The logits of an ArcFace head are this times a cosine."""


def choose_loss(settings: Loss, allowed: Sequence[str], default: Criterion | None = None) -> Criterion:
    """`allowed` names the losses that suit the task. Without a `default`, the first of them is the default."""
    if settings.criterion is not None:
        if not callable(settings.criterion):
            raise LenscastError("loss.criterion should be a function of outputs and targets.")
        return settings.criterion
    if default and not settings.name:
        return default
    name = settings.name or allowed[0]
    if name not in allowed:
        advice = f"Choose from: {', '.join(allowed)}." if allowed else "Unset loss.name."
        advice += f" {BINARY_LOSS_ADVICE}" if name == "binary" else ""
        raise LenscastError(f"The loss '{name}' does not suit this task. {advice}")
    function = resolve_name(f"lenscast.loss:{name.replace('-', '_')}")
    return partial(function, **{key: value for key, value in settings if key in function.__annotations__})


def cross_entropy(logits: Tensor, targets: Tensor, label_smoothing: float = 0) -> Tensor:
    return functional.cross_entropy(logits, targets, label_smoothing=label_smoothing)


def binary(logits: Tensor, targets: Tensor, label_smoothing: float = 0) -> Tensor:
    """Each class is its own yes-or-no question, so a sample may have several."""
    smoothed = _soft_targets(logits, targets) * (1 - label_smoothing) + label_smoothing / 2
    return functional.binary_cross_entropy_with_logits(logits, smoothed)


def focal(logits: Tensor, targets: Tensor, gamma: float = 2) -> Tensor:
    log_probs = logits.log_softmax(1)
    return -(_soft_targets(logits, targets) * (1 - log_probs.exp()).clamp(min=1e-6) ** gamma * log_probs).sum(1).mean()


def arcface(logits: Tensor, targets: Tensor, margin: float = 0.3) -> Tensor:
    soft = _soft_targets(logits, targets)
    angles = (logits / COSINE_SCALE).clamp(-1 + 1e-6, 1 - 1e-6).acos()
    return functional.cross_entropy(COSINE_SCALE * (angles + margin * soft).clamp(max=torch.pi).cos(), soft)


def dice(logits: Tensor, targets: Tensor) -> Tensor:
    intersection, total = _overlap(logits, targets)
    return 1 - ((2 * intersection + 1) / (total + 1)).mean()


def iou(logits: Tensor, targets: Tensor) -> Tensor:
    intersection, total = _overlap(logits, targets)
    return 1 - ((intersection + 1) / (total - intersection + 1)).mean()


def ctc(logits: Tensor, targets: Sequence[Sequence[int]] | Tensor) -> Tensor:
    """Logits of N, C, steps, where class 0 is the blank; each target is a row of classes, padded with 0 or not."""
    padded = targets.tolist() if isinstance(targets, Tensor) else targets
    rows = [[int(symbol) for symbol in row if symbol] for row in padded]
    steps = logits.shape[2]
    for row in rows:
        needed = len(row) + sum(map(int.__eq__, row, row[1:]))  # a repeat needs a blank between
        if needed > steps:
            raise ValueError(f"A target needs {needed} steps, but the network gives {steps}.")
    log_probs = logits.log_softmax(1).permute(2, 0, 1)
    log_probs = log_probs.cpu() if log_probs.is_mps else log_probs  # MPS lacks this loss in torch 2.11
    symbols = torch.tensor([symbol for row in rows for symbol in row], dtype=torch.long, device=log_probs.device)
    loss = functional.ctc_loss(log_probs, symbols, (steps,) * len(rows), tuple(map(len, rows)))  # type: ignore[arg-type]
    return loss.to(logits.device)


def mse(outputs: Tensor, targets: Tensor) -> Tensor:
    return functional.mse_loss(outputs, targets.reshape(outputs.shape))


def huber(outputs: Tensor, targets: Tensor, delta: float = 1) -> Tensor:
    return functional.huber_loss(outputs, targets.reshape(outputs.shape), delta=delta)


def _soft_targets(logits: Tensor, targets: Tensor) -> Tensor:
    if targets.is_floating_point():
        return targets
    return functional.one_hot(targets, logits.shape[1]).movedim(-1, 1).to(logits.dtype)


def _overlap(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """For each class, over the whole batch: the intersection of scores and targets, and their sum."""
    scores, soft = (values.movedim(1, 0).flatten(1) for values in (logits.softmax(1), _soft_targets(logits, targets)))
    return (scores * soft).sum(1), (scores + soft).sum(1)
