"""Pretrained networks learn to overlook specks and scratches. This one is small enough to learn them from scratch."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_LAYERS = ((3, 16, 5), (16, 32, 3), (32, 32, 3))  # channels in, channels out, kernel


class Detail(nn.Module):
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
