"""Losses over maps: of class numbers, and of the kernels of text lines."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from lenscast.labels.sample import IGNORE

_STEEPNESS = 50  # of the differentiable binarisation
_HARD_NEGATIVES = 3  # for each positive pixel


def mask_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy, and Dice for each class over the batch and in each picture that has it.

    Dice within a picture weighs a speck as it does a stain; over the batch it also sees false alarms in clean pictures.
    """
    known = (targets != IGNORE).flatten(1)
    labels, logs = targets.flatten(1).long() * known, logits.flatten(2).log_softmax(1)
    right = logs.gather(1, labels[:, None])[:, 0]
    said = torch.bmm(logs.exp(), known[..., None].to(logs.dtype))[..., 0]
    actual = torch.zeros_like(said).scatter_add(1, labels, known.to(logs.dtype))
    shared = torch.zeros_like(said).scatter_add(1, labels, right.exp() * known)
    overlap = _dice(shared, said, actual) + _dice(shared.sum(0), said.sum(0), actual.sum(0))
    return -(right * known).sum() / known.sum().clamp(min=1) + overlap / 2


def over_known_pixels(loss: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    """A class loss, with each pixel that is not ignored as a sample."""

    def over_pixels(logits: Tensor, targets: Tensor) -> Tensor:
        known = targets != IGNORE
        return loss(logits.permute(0, 2, 3, 1)[known], targets[known].long()) if known.any() else 0 * logits.sum()

    return over_pixels


def kernel_loss(outputs: Tensor, targets: Tensor) -> Tensor:
    """Differentiable binarisation (Liao et al., 2020). Targets: kernel, where it counts, threshold, where that does."""
    logits, level = outputs[:, 0], outputs[:, 1].sigmoid()
    kernel, counts, wanted_level, border = targets.unbind(1)
    misses = functional.binary_cross_entropy_with_logits(logits, kernel, reduction="none") * counts
    inside = kernel > 0
    positives = int((inside * counts).sum())
    negatives = min(max(_HARD_NEGATIVES * positives, kernel.numel() // 100), kernel.numel())
    hardest = (misses * ~inside).flatten().topk(negatives, sorted=False).values
    binary = torch.sigmoid(_STEEPNESS * (logits.sigmoid() - level)) * counts
    dice = 1 - (2 * (binary * kernel).sum() + 1) / (binary.sum() + (kernel * counts).sum() + 1)
    off = ((level - wanted_level).abs() * border).sum() / border.sum().clamp(min=1)
    return 3 * ((misses * inside).sum() + hardest.sum()) / (positives + negatives) + dice + 3 * off


def _dice(shared: Tensor, said: Tensor, actual: Tensor) -> Tensor:
    present = actual > 0
    return ((1 - (2 * shared + 1) / (said + actual + 1)) * present).sum() / present.sum().clamp(min=1)
