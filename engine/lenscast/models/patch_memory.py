"""A head that scores each patch by its distance to the nearest of a fixed number of good patches."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lenscast.backbones.base import Features
from lenscast.models.network import Head
from lenscast.runtime.decoders.tiles import Window

_BLUR = 0.7  # in patches
_BLOCK = 2048  # queries whose distances are in memory at once
_SAMPLING_ROUNDS, _CORESET_ROUNDS = 4, 32


def patch_boxes(windows: Sequence[Window], rows: int, columns: int) -> NDArray[np.float32]:
    """The box in the picture of each patch, window by window and row by row."""
    y, x = np.mgrid[:rows, :columns].reshape(2, -1)
    cells = np.stack([x, y, x + 1, y + 1], 1) / np.tile((columns, rows), 2)
    boxes = [cells * np.tile((window.width, window.height), 2) + np.tile(window[:2], 2) for window in windows]
    return np.concatenate(boxes, dtype=np.float32)


class MemoryHead(Head):
    """Gives N, 1, H, W squared distances, in units of the threshold. It has only layers that every target converts."""

    mean: Tensor
    scale: Tensor
    edges: Tensor  # makes up for the zeros that the blur finds beyond them

    def __init__(self, features: Features, size: int, neighbourhood: int = 1) -> None:
        """A patch is averaged over a square of `neighbourhood` patches a side."""
        super().__init__()
        self.pool = nn.AvgPool2d(neighbourhood, 1, neighbourhood // 2) if neighbourhood > 1 else nn.Identity()
        _, channels, height, width = features.maps[-1].shape
        self.register_buffer("mean", torch.zeros(1, channels, 1, 1))
        self.register_buffer("scale", torch.ones(1, channels, 1, 1))
        self.memory = nn.Conv2d(channels, size, 1)  # |q - m|² = |q|² - (2 q·m - |m|²)
        self.blur = nn.Conv2d(1, 1, 5, padding=2, bias=False)
        bell = torch.exp(-0.5 * (torch.arange(-2, 3) / _BLUR) ** 2)
        self.requires_grad_(False)
        self.blur.weight[0, 0] = bell[:, None] * bell / bell.sum() ** 2
        self.register_buffer("edges", 1 / self.blur(torch.ones(1, 1, height, width)), persistent=False)

    def forward(self, features: Features, inputs: Tensor) -> Tensor:
        return self.distances(self.standardise(features.maps[-1]))

    def standardise(self, maps: Tensor) -> Tensor:
        return self.pool((maps - self.mean) * self.scale)

    def distances(self, embedded: Tensor) -> Tensor:
        lengths = (embedded * embedded).mean(1, keepdim=True) * self.memory.in_channels
        return self.smooth(lengths - self.memory(embedded).amax(1, keepdim=True))

    def smooth(self, distances: Tensor) -> Tensor:
        return self.blur(distances) * self.edges

    @property
    def patches(self) -> Tensor:
        """M, D."""
        return self.memory.weight.flatten(1) / 2

    def remember(self, patches: Tensor) -> None:
        assert self.memory.bias is not None
        self.memory.weight.copy_(2 * patches[..., None, None])
        self.memory.bias.copy_(-patches.square().sum(1))

    def fit_standardisation(self, maps: Tensor) -> None:
        """Afterwards these patches have a mean of zero and a length of about 1, which 16 bits can hold."""
        self.mean.copy_(maps.mean((0, 2, 3), keepdim=True))
        self.scale.fill_(float((maps - self.mean).square().sum(1).mean().clamp(min=1e-4).rsqrt()))

    def set_threshold(self, distance: float) -> None:
        """Rescales the outputs, so that what is `distance` now becomes 1."""
        self.blur.weight /= distance


def squared_distances(queries: Tensor, patches: Tensor) -> Tensor:
    return torch.addmm(patches.square().sum(1), queries, patches.T, alpha=-2).add_(queries.square().sum(1, True))


def nearest_distance(queries: Tensor, patches: Tensor, rank: int = 1) -> Tensor:
    """The squared distance of each query to its nearest patch, or to the one of that rank."""
    lengths, found = patches.square().sum(1), []
    for part in queries.split(_BLOCK):
        part = part.to(patches)
        partial = torch.addmm(lengths, part, patches.T, alpha=-2)
        least = partial.amin(1) if rank == 1 else partial.topk(min(rank, len(patches)), largest=False).values[:, -1]
        found.append(least + part.square().sum(1))
    return torch.cat(found).clamp(min=0)


def sample_patches(patches: Tensor, size: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """Draws the indices of `size` patches as k-means|| does: in rounds, by their squared distance to those drawn.

    A plain background then takes few places. A coreset would also take every speck on a good part, and so let similar
    defects pass.
    """
    chosen = np.zeros(0, np.int64)
    distances = np.full(len(patches), np.inf)
    for part in np.array_split(np.arange(size), _SAMPLING_ROUNDS):
        keys = rng.exponential(size=len(patches)) / (distances + 1e-9 if len(chosen) else 1)
        keys[chosen] = np.inf
        drawn = keys.argsort()[: len(part)]
        if len(chosen := np.append(chosen, drawn)) < size:
            distances = np.minimum(distances, nearest_distance(patches, patches[drawn].float()).cpu().numpy())
    return chosen


def coreset(patches: Tensor, size: int) -> Tensor:
    """Gives the indices of up to `size` patches that cover the others.

    It is the greedy k-centre algorithm of PatchCore, in rounds: each picks greedily among the patches that are furthest
    from the chosen ones, so that nearly all the work is matrix products.
    """
    distances = torch.full((len(patches),), torch.inf, device=patches.device)
    chosen, step = [torch.zeros(0, dtype=torch.long, device=patches.device)], max(size // _CORESET_ROUNDS, 16)
    for left in range(min(size, len(patches)), 0, -step):
        furthest = distances.topk(min(4 * step, len(patches))).indices
        candidates, gaps, picks = patches[furthest].float(), distances[furthest], []
        between = squared_distances(candidates, candidates)
        for _ in range(min(step, left)):
            picks.append(pick := int(gaps.argmax()))
            gaps = torch.minimum(gaps, between[pick])
            gaps[pick] = -torch.inf
        chosen.append(furthest[picks])
        distances = torch.minimum(distances, nearest_distance(patches, candidates[picks]))
        distances[chosen[-1]] = -torch.inf
    return torch.cat(chosen)
