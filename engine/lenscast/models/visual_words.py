"""A bag of visual words with max pooling. It shows a small thing that a mean over the whole picture would drown."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lenscast.models.network import global_max_pool

_WORDS = 1024


class VisualWords(nn.Module):
    """Each word is a patch of a training picture, and its feature is the best match among a picture's patches."""

    width, pictures = _WORDS, 32  # the words come from so many
    weight: Tensor
    bias: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(_WORDS, channels, 1, 1))
        self.register_buffer("bias", torch.zeros(_WORDS))

    def fit(self, maps: Tensor) -> None:
        """Patches are compared after standardising, or a few large channels would decide."""
        patches = maps.float().permute(0, 2, 3, 1).flatten(0, 2).cpu()
        mean, std = patches.mean(0), patches.std(0, correction=0)
        std += 0.1 * std.mean() + 1e-3
        chosen = torch.randint(len(patches), (_WORDS,), generator=torch.Generator().manual_seed(0))
        words = functional.normalize((patches[chosen] - mean) / std) / std
        self.weight.copy_(words[..., None, None])
        self.bias.copy_(-words @ mean)

    def forward(self, maps: Tensor) -> Tensor:
        with torch.autocast(maps.device.type, enabled=False):
            return global_max_pool(functional.conv2d(maps.float(), self.weight, self.bias))
