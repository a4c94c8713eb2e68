"""Freezes layers, and builds a stage's optimiser with its parameter groups."""

from collections.abc import Collection
from typing import Any

import torch
from torch import nn

from lenscast.backbones.base import Backbone
from lenscast.models.network import Network, PooledHead
from lenscast.runs.plan import StagePlan
from lenscast.training.context import RunContext
from lenscast.training.optim.muon import USE_MUON, Muon

_MIN_RANK = 16
_USUAL_RMS = 0.1  # of a layer's weights


def freeze_backbone(backbone: Backbone, trainable: float, unfrozen: Collection[nn.Parameter]) -> None:
    """Freezes all but the last `trainable` fraction of the layers. Parameters outside `unfrozen` stay frozen."""
    layers = backbone.layers()
    for depth, layer in enumerate(layers):
        for parameter in layer:
            parameter.requires_grad_(depth >= len(layers) - round(trainable * len(layers)) and parameter in unfrozen)


def build_optimizer(context: RunContext, plan: StagePlan, head_lr: float) -> torch.optim.Optimizer:
    """The last parameter group has the learning rate that the curves show."""
    core, network, is_sgd = context.config.core, context.network, plan.optimizer == "sgd"
    decay = core.weight_decay if core.weight_decay is not None else 1e-4 if is_sgd else 0.05
    layers, for_muon = network.backbone.layers(), _hidden_matrices(network) if plan.optimizer == "muon" else set()
    rates = [plan.lr * core.layer_decay ** (len(layers) - 1 - depth) for depth in range(len(layers))]
    groups: dict[tuple[bool, float, float, bool, int], list[nn.Parameter]] = {}
    for number, (lr, layer) in enumerate(
        zip([head_lr, *rates], [list(network.head.parameters()), *layers], strict=True)
    ):
        for parameter in layer:
            if parameter.requires_grad:  # gains and biases are not decayed
                is_matrix, use_muon = parameter.dim() > 1, parameter in for_muon
                key = number == 0, lr, decay if is_matrix else 0, use_muon, 0
                if number and network.backbone.folded_norms and is_matrix and not (use_muon or is_sgd):
                    # Adam's steps ignore a weight's scale, so each layer gets a rate in proportion to its own.
                    key = False, lr * float(parameter.detach().square().mean().sqrt()) / _USUAL_RMS, 0, False, number
                groups.setdefault(key, []).append(parameter)
    options: list[dict[str, Any]] = [
        {"params": group, "lr": lr, "weight_decay": weight_decay, USE_MUON: use_muon}
        for (_, lr, weight_decay, use_muon, _), group in sorted(groups.items(), key=lambda item: -item[0][-1])
    ]
    if for_muon:
        return Muon(options, foreach=True)
    if is_sgd:
        return torch.optim.SGD(options, momentum=0.9, nesterov=True, fused=True)
    return torch.optim.AdamW(options, fused=True)


def _hidden_matrices(network: Network) -> set[nn.Parameter]:
    """Output layers are excluded, because Muon would keep their weights from growing."""
    hidden = network.backbone if isinstance(network.head, PooledHead) else network
    return {
        layer.weight
        for name, layer in hidden.named_modules()
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d) and isinstance(layer.weight, nn.Parameter)
        if (layer.bias is None or not name.startswith("head.")) and min(layer.weight.flatten(1).shape) >= _MIN_RANK
    }
