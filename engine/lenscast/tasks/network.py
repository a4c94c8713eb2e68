"""A backbone with a head: what is trained, saved and exported."""

import torch
from torch import Tensor, nn

from lenscast.backbones.base import Backbone, Features
from lenscast.tasks.detail import Detail


class Head(nn.Module):
    """Its `forward` takes `Features` and the network's inputs, and gives the raw outputs."""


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
                    # A frozen layer keeps its statistics too, and a single sample has none to give.
                    module.training = len(inputs) > 1 and (module.weight is None or module.weight.requires_grad)
        return self.head(self.backbone(inputs), inputs)

    def place(self, device: torch.device) -> "Network":
        self.to(device)
        for parameter in self.parameters():
            if parameter.dim() == 4:
                parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
        return self


def try_backbone(backbone: Backbone, shape: tuple[int, ...]) -> tuple[Features, float]:
    """Its features for two blank samples, and the GFLOP that its layers spend on one."""
    flop = 0.0

    def count(module: nn.Linear | nn.Conv2d, inputs: object, outputs: Tensor) -> None:
        nonlocal flop
        flop += outputs.numel() * module.weight[0].numel()  # two operations for each of two samples cancel out

    layers = [module for module in backbone.modules() if isinstance(module, nn.Linear | nn.Conv2d)]
    handles = [layer.register_forward_hook(count) for layer in layers]
    with torch.no_grad():
        features = backbone.eval()(torch.zeros(2, *shape))
    for handle in handles:
        handle.remove()
    return features, max(flop / 1e9, 1e-4)
