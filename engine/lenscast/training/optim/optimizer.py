"""Which weights learn, and how fast."""

from collections.abc import Collection
from typing import Any

import torch
from torch import nn

from lenscast.models.network import Network, PooledHead
from lenscast.runs.plan import FineTuning
from lenscast.training.optim.muon import Muon
from lenscast.training.recipes.head_stage import head_rate
from lenscast.training.session import Session

_LEAST_RANK = 16


def freeze(session: Session, trainable: float, learning: Collection[nn.Parameter]) -> None:
    """`learning` are those that the backbone's maker left free."""
    layers = session.network.backbone.layers()
    for depth, layer in enumerate(layers):
        for parameter in layer:
            parameter.requires_grad_(depth >= len(layers) - round(trainable * len(layers)) and parameter in learning)


def make_optimiser(session: Session, plan: FineTuning) -> torch.optim.Optimizer:
    """The last group has the rate that the curves show."""
    core, network = session.config.core, session.network
    adam = plan.optimizer != "sgd"
    decay = core.weight_decay if core.weight_decay is not None else 0.05 if adam else 1e-4
    head_lr = plan.head_lr or plan.lr
    if session.plan.fitted:  # it is near its best already, and its weights are of another scale than the backbone's
        head_lr = head_rate(network.head) / 4 if adam else plan.lr / 10
    layers, turning = network.backbone.layers(), _matrices(network) if plan.optimizer == "muon" else set()
    rates = [plan.lr * core.layer_decay ** (len(layers) - 1 - depth) for depth in range(len(layers))]
    groups: dict[tuple[bool, float, float, bool], list[nn.Parameter]] = {}
    for number, (lr, layer) in enumerate(
        zip([head_lr, *rates], [list(network.head.parameters()), *layers], strict=True)
    ):
        for parameter in layer:
            if parameter.requires_grad:  # gains and biases are not decayed
                key = number == 0, lr, decay if parameter.dim() > 1 else 0, parameter in turning
                groups.setdefault(key, []).append(parameter)
    options: list[dict[str, Any]] = [
        {"params": group, "lr": lr, "weight_decay": wd, "turning": turns}
        for (_, lr, wd, turns), group in groups.items()
    ]
    if turning:
        return Muon(options, foreach=True)
    if adam:
        return torch.optim.AdamW(options, fused=True)
    return torch.optim.SGD(options, momentum=0.9, nesterov=True, fused=True)


def _matrices(network: Network) -> set[nn.Parameter]:
    """The weights of hidden layers. Those that give outputs have to be free to grow."""
    hidden = network.backbone if isinstance(network.head, PooledHead) else network
    return {
        layer.weight
        for name, layer in hidden.named_modules()
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d) and isinstance(layer.weight, nn.Parameter)
        if (layer.bias is None or not name.startswith("head.")) and min(layer.weight.flatten(1).shape) >= _LEAST_RANK
    }
