"""A backbone with a head: what is trained, saved and exported."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from lenscast.backbones.base import Backbone, Features
from lenscast.models.detail import Detail
from lenscast.runtime.backends import base

NetworkOutput = Tensor | dict[str, Tensor]
"""Several outputs by name, or a single one, which is called `output`."""


def named_outputs(result: NetworkOutput) -> dict[str, Tensor]:
    return base.named_outputs(result)


def map_outputs(function: Callable[[Tensor], Tensor], result: NetworkOutput) -> NetworkOutput:
    """Applies a function to each output, and keeps the form of the result."""
    return function(result) if isinstance(result, Tensor) else {name: function(each) for name, each in result.items()}


class Head(nn.Module):
    """Its `forward` takes `Features` and the network's inputs, and returns a `NetworkOutput`.

    A run that starts from one with other classes takes over all of a head that has a `classes` layer, but that layer.
    """


class PooledHead(Head):
    """A head that can be fitted on cached vectors, without running the backbone again."""

    detail: Detail | None

    def look_at(self, inputs: Tensor) -> None:
        """See a first batch, before anything is pooled."""

    def pool(self, features: Features, inputs: Tensor) -> Tensor:
        """One vector for each sample, to be cached."""
        raise NotImplementedError

    def answer(self, pooled: Tensor) -> Tensor:
        raise NotImplementedError

    def fit(self, pooled: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """Fit at once, and give each sample's outputs as they would be had it been left out."""
        raise NotImplementedError


class Network(nn.Module):
    def __init__(self, backbone: Backbone, head: Head) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head

    def forward(self, inputs: Tensor) -> Tensor:
        if self.training:
            for module in self.modules():
                if isinstance(module, nn.modules.batchnorm._BatchNorm):
                    module.training = module.weight is None or module.weight.requires_grad  # or it keeps its statistics
            if len(inputs) == 1:  # which may have none to give, unless a head looks at whole maps
                for module in (self if isinstance(self.head, PooledHead) else self.backbone).modules():
                    module.training &= not isinstance(module, nn.modules.batchnorm._BatchNorm)
        return self.head(self.backbone(inputs), inputs)

    def place(self, device: torch.device) -> "Network":
        self.to(device)
        for parameter in self.parameters():
            if parameter.dim() == 4:
                parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
        return self


def try_backbone(backbone: Backbone, shape: tuple[int, ...]) -> tuple[Features, float]:
    """Its features for a blank sample, and the GFLOP that its layers spend on it."""
    return tried(backbone, torch.zeros(1, *shape))


def tried(module: nn.Module, *arguments: object) -> tuple[Any, float]:
    """What it gives, and the GFLOP that its linear layers and convolutions spend on that."""
    flop = 0.0

    def count(layer: nn.Linear | nn.Conv2d, inputs: object, outputs: Tensor) -> None:
        nonlocal flop
        flop += 2 * outputs.numel() * layer.weight[0].numel()

    layers = [layer for layer in module.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    handles = [layer.register_forward_hook(count) for layer in layers]
    with torch.no_grad():
        result = module.eval()(*arguments)
    for handle in handles:
        handle.remove()
    return result, max(flop / 1e9, 1e-4)
