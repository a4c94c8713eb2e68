"""Class losses take logits of N, C or N, C, H, W, and targets as class numbers or as shares of the same shape."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

COSINE_SCALE = 20.0
"""The logits of an ArcFace head are this times a cosine."""


def cross_entropy(logits: Tensor, targets: Tensor, label_smoothing: float = 0) -> Tensor:
    return functional.cross_entropy(logits, targets, label_smoothing=label_smoothing)


def binary(logits: Tensor, targets: Tensor) -> Tensor:
    """Each class is its own yes-or-no question, so a sample may have several."""
    return functional.binary_cross_entropy_with_logits(logits, _shares(logits, targets))


def focal(logits: Tensor, targets: Tensor, gamma: float = 2) -> Tensor:
    logs = logits.log_softmax(1)
    return -(_shares(logits, targets) * (1 - logs.exp()).clamp(min=1e-6) ** gamma * logs).sum(1).mean()


def arcface(logits: Tensor, targets: Tensor, margin: float = 0.3) -> Tensor:
    shares = _shares(logits, targets)
    angles = (logits / COSINE_SCALE).clamp(-1 + 1e-6, 1 - 1e-6).acos()
    return functional.cross_entropy(COSINE_SCALE * (angles + margin * shares).clamp(max=torch.pi).cos(), shares)


def dice(logits: Tensor, targets: Tensor) -> Tensor:
    both, total = _overlap(logits, targets)
    return 1 - ((2 * both + 1) / (total + 1)).mean()


def iou(logits: Tensor, targets: Tensor) -> Tensor:
    both, total = _overlap(logits, targets)
    return 1 - ((both + 1) / (total - both + 1)).mean()


def ctc(logits: Tensor, targets: Sequence[Sequence[int]] | Tensor) -> Tensor:
    """Logits of N, C, steps, where class 0 is the blank; each target is a row of classes, padded with 0 or not."""
    padded = targets.tolist() if isinstance(targets, Tensor) else targets
    rows = [[int(symbol) for symbol in row if symbol] for row in padded]
    steps = logits.shape[2]
    for row in rows:
        needed = len(row) + sum(map(int.__eq__, row, row[1:]))  # a repeat needs a blank between
        if needed > steps:
            raise ValueError(f"A target needs {needed} steps, but the network gives {steps}.")
    symbols = torch.tensor([symbol for row in rows for symbol in row], dtype=torch.long, device=logits.device)
    logs = logits.log_softmax(1).permute(2, 0, 1)
    return functional.ctc_loss(logs, symbols, (steps,) * len(rows), tuple(map(len, rows)))  # type: ignore[arg-type]


def mse(outputs: Tensor, targets: Tensor) -> Tensor:
    return functional.mse_loss(outputs, targets.reshape(outputs.shape))


def huber(outputs: Tensor, targets: Tensor, delta: float = 1) -> Tensor:
    return functional.huber_loss(outputs, targets.reshape(outputs.shape), delta=delta)


def _shares(logits: Tensor, targets: Tensor) -> Tensor:
    if targets.is_floating_point():
        return targets
    return functional.one_hot(targets, logits.shape[1]).movedim(-1, 1).to(logits.dtype)


def _overlap(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """For each class, over the whole batch: what answer and target share, and their sum."""
    scores, shares = (values.movedim(1, 0).flatten(1) for values in (logits.softmax(1), _shares(logits, targets)))
    return (scores * shares).sum(1), (scores + shares).sum(1)
