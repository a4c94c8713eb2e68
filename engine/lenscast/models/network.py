"""A backbone with a head: what is trained, saved and exported."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lenscast.backbones.base import Backbone, Features
from lenscast.models.familiarity import Familiarity
from lenscast.runtime.backends import base
from lenscast.runtime.decoders.outputs import UNFAMILIARITY, Outputs

_LAYERS = ((3, 16, 5), (16, 32, 3), (32, 32, 3))  # channels in, channels out, kernel
NetworkOutput = Tensor | dict[str, Tensor]
"""Several outputs by name, or a single one, which is called `output`."""


class DetailBranch(nn.Module):
    """Three convolutions with global max pooling, whose logits are added to the head's.

    Pretrained networks learn to ignore specks and scratches. This one is small enough to learn them from scratch.
    """

    active: Tensor

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Conv2d(a, b, kernel, 2, kernel // 2, bias=False), nn.BatchNorm2d(b), nn.ReLU(True))
            for a, b, kernel in _LAYERS
        )
        width = sum(layer[1] for layer in _LAYERS)
        self.norm, self.linear = nn.BatchNorm1d(width), nn.Linear(width, outputs)
        self.register_buffer("active", torch.tensor(False))
        self.requires_grad_(False)

    def forward(self, pixels: Tensor) -> Tensor:
        peaks = []
        for layer in self.layers:
            pixels = layer(pixels)
            peaks.append(global_max_pool(pixels))
        return self.linear(self.norm(torch.cat(peaks, 1)))


def global_max_pool(maps: Tensor) -> Tensor:
    """Each channel's largest value. Pooling remembers its index, which makes the backward pass cheap."""
    if maps.requires_grad:
        return functional.adaptive_max_pool2d(maps, 1).flatten(1)
    return maps.amax((2, 3))


def named_outputs(result: NetworkOutput) -> dict[str, Tensor]:
    return base.named_outputs(result)


def run_network(network: nn.Module, inputs: Tensor) -> Outputs:
    with torch.inference_mode():
        return {name: values.cpu().numpy() for name, values in named_outputs(network(inputs)).items()}


def map_outputs(function: Callable[[Tensor], Tensor], result: NetworkOutput) -> NetworkOutput:
    """Applies a function to each output, and keeps the form of the result."""
    return function(result) if isinstance(result, Tensor) else {name: function(each) for name, each in result.items()}


class Head(nn.Module):
    """Its `forward` takes `Features` and the network's inputs, and returns a `NetworkOutput`.

    If it has a `classes` layer, a run with other classes can start from all of its other weights.
    """


class PooledHead(Head):
    """A head that can be fitted on cached vectors, without running the backbone again."""

    detail: DetailBranch | None

    def init_from_batch(self, inputs: Tensor, deepest_map: Callable[[Tensor], Tensor]) -> None:
        """Initialises what depends on the data from a first batch, before anything is pooled."""

    def pool(self, features: Features, inputs: Tensor) -> Tensor:
        """One vector for each sample, to be cached."""
        raise NotImplementedError

    def summary_in(self, pooled: Tensor) -> Tensor | None:
        """The backbone's summary, if it is a part of the pooled vectors."""
        return None

    def answer(self, pooled: Tensor) -> Tensor:
        raise NotImplementedError

    def fit(self, pooled: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """Fits in closed form, and returns the leave-one-out outputs of each sample."""
        raise NotImplementedError


class Network(nn.Module):
    def __init__(self, backbone: Backbone, head: Head) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head
        self.familiarity: Familiarity | None = None  # fitted after training, and stored apart from the weights

    def forward(self, inputs: Tensor) -> NetworkOutput:
        if self.training:
            for module in self.modules():
                if isinstance(module, nn.modules.batchnorm._BatchNorm):
                    module.training = module.weight is None or module.weight.requires_grad  # or it keeps its statistics
            if len(inputs) == 1:  # one sample has no batch statistics, except over the maps of a dense head
                for module in (self if isinstance(self.head, PooledHead) else self.backbone).modules():
                    module.training &= not isinstance(module, nn.modules.batchnorm._BatchNorm)
        features = self.backbone(inputs)
        outputs = self.head(features, inputs)
        if self.familiarity is None:
            return outputs
        return named_outputs(outputs) | {UNFAMILIARITY: self.familiarity(features.summary, inputs)}

    def place(self, device: torch.device) -> "Network":
        self.to(device)
        for parameter in self.parameters():
            if parameter.dim() == 4:
                parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
        return self


def profile_backbone(backbone: Backbone, shape: tuple[int, ...]) -> tuple[Features, float]:
    """Returns its features for a blank sample, and their cost in GFLOP."""
    return profile_module(backbone, torch.zeros(1, *shape))


def profile_module(module: nn.Module, *arguments: object) -> tuple[Any, float]:
    """Calls a module. Returns its result, and the GFLOP of its linear layers and convolutions."""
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
