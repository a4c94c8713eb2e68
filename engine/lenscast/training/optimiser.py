"""Which weights learn, and how fast."""

from collections.abc import Collection
from typing import Any

import torch
from torch import nn

from lenscast.runs.plan import FineTuning
from lenscast.training.head_stage import head_rate
from lenscast.training.session import Session


def freeze(session: Session, trainable: float, learning: Collection[nn.Parameter]) -> None:
    """`learning` are those that the backbone's maker left free."""
    layers = session.network.backbone.layers()
    for depth, layer in enumerate(layers):
        for parameter in layer:
            parameter.requires_grad_(depth >= len(layers) - round(trainable * len(layers)) and parameter in learning)


def make_optimiser(session: Session, plan: FineTuning) -> torch.optim.Optimizer:
    """The last group has the rate that the curves show."""
    core, network = session.config.core, session.network
    adam = core.optimizer == "adamw"
    decay = core.weight_decay if core.weight_decay is not None else 0.05 if adam else 1e-4
    head_lr = plan.head_lr or plan.lr
    if session.plan.fitted:  # it is near its best already, and its weights are of another scale than the backbone's
        head_lr = head_rate(network.head) / 4 if adam else plan.lr / 10
    layers = network.backbone.layers()
    rates = [plan.lr * core.layer_decay ** (len(layers) - 1 - depth) for depth in range(len(layers))]
    groups: dict[tuple[bool, float, float], list[nn.Parameter]] = {}
    for number, (lr, layer) in enumerate(
        zip([head_lr, *rates], [list(network.head.parameters()), *layers], strict=True)
    ):
        for parameter in layer:
            if parameter.requires_grad:  # gains and biases are not decayed
                groups.setdefault((number == 0, lr, decay if parameter.dim() > 1 else 0), []).append(parameter)
    options: list[dict[str, Any]] = [
        {"params": group, "lr": lr, "weight_decay": wd} for (_, lr, wd), group in groups.items()
    ]
    if adam:
        return torch.optim.AdamW(options, fused=True)
    return torch.optim.SGD(options, momentum=0.9, nesterov=True, fused=True)
