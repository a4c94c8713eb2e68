"""Scores each sample with a model that was fitted without it, and without the samples that belong with it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence

import torch
from torch import Tensor

FOLDS = 5


def out_of_fold(
    fit_and_score: Callable[[list[int], list[int]], Tensor],
    labels: Sequence[Hashable],
    groups: Sequence[Hashable],
    folds: int = FOLDS,
) -> Tensor:
    """Gives a row of outputs for each sample. There must be two groups or more.

    `fit_and_score` fits a model to the samples at its first positions, and gives the outputs for those at its second.
    """
    fold_of, order, parts = assign_folds(labels, groups, folds), [], []
    for fold in sorted(set(fold_of)):
        held_out = [at for at, own in enumerate(fold_of) if own == fold]
        parts.append(fit_and_score([at for at, own in enumerate(fold_of) if own != fold], held_out))
        order += held_out
    return torch.cat(parts)[torch.tensor(order).argsort()]


def assign_folds(labels: Sequence[Hashable], groups: Sequence[Hashable], folds: int = FOLDS) -> list[int]:
    """Keeps each group in one fold, and spreads each class over the folds as evenly as its groups allow."""
    totals, members = Counter(labels), defaultdict[Hashable, Counter[Hashable]](Counter)
    for label, group in zip(labels, groups, strict=True):
        members[group][label] += 1
    filled, fold_of = [Counter[Hashable]() for _ in range(folds)], {}
    for group, own in sorted(members.items(), key=lambda item: -max(n / totals[name] for name, n in item[1].items())):
        crowding = [
            (sum(n * fold[name] / totals[name] ** 2 for name, n in own.items()), fold.total()) for fold in filled
        ]
        fold_of[group] = crowding.index(min(crowding))
        filled[fold_of[group]] += own
    return [fold_of[group] for group in groups]
