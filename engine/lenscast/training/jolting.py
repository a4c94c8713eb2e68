"""Augmentation that costs no pass through the backbone: a picture, its kept feature maps and its labels move together.

A head learns a few kept views by heart within a few epochs. Moved, they never come twice.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lenscast.aug.draft import Draft
from lenscast.aug.matrices import about, place
from lenscast.aug.op import Rng
from lenscast.backbones.base import Features
from lenscast.sample import Sample
from lenscast.tasks.network import Network

_ZOOM, _STRETCH, _SHIFT = 0.2, 0.08, 0.08  # the first two as logarithms
_LIGHT = 0.2  # of the gain, as a logarithm, and of the level, in standard deviations


@dataclass
class Seen:
    """A batch with its feature maps, sliced as a tensor is."""

    pixels: Tensor
    maps: list[Tensor]

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, rows: slice) -> "Seen":
        return Seen(self.pixels[rows], [each[rows] for each in self.maps])


class HeadAlone(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.head = network.head

    def forward(self, seen: Seen) -> Tensor:
        return self.head(Features(seen.pixels[:, :0], seen.maps), seen.pixels)


def jolted(seen: Seen, samples: list[Sample], rng: Rng, mirrors: tuple[bool, bool]) -> tuple[Seen, list[Sample]]:
    """`mirrors` says whether it may be flipped across, and down."""
    count, (height, width) = len(seen), seen.pixels.shape[2:]
    scales = np.exp(rng.uniform(-_ZOOM, _ZOOM, (count, 1)) + rng.uniform(-_STRETCH, _STRETCH, (count, 2)))
    scales *= np.where(np.array(mirrors) & (rng.random((count, 2)) < 0.5), -1, 1)
    shifts = rng.uniform(-_SHIFT, _SHIFT, (count, 2))  # of the sides
    moved = []
    for sample, (across, down), shift in zip(samples, scales, shifts, strict=True):
        draft = Draft(sample)
        draft.move(place(*shift * (width, height)) @ about(width / 2, height / 2, across, 0, 0, down), width, height)
        moved.append(draft.labels((width, height)))

    back = seen.pixels.new_tensor(np.stack([1 / scales, -2 * shifts / scales], 2))  # N, axis, (factor, offset)
    theta = torch.cat([back[..., 0].diag_embed(), back[..., 1:]], 2)
    grid = functional.affine_grid(theta, list(seen.pixels.shape), align_corners=False)
    gain, level = seen.pixels.new_tensor(rng.uniform(-_LIGHT, _LIGHT, (2, count, 1, 1, 1)))
    pixels = functional.grid_sample(torch.addcmul(level, seen.pixels, gain.exp()), grid, align_corners=False)
    maps = [_resampled(each, back) for each in seen.maps]
    return Seen(pixels.contiguous(memory_format=torch.channels_last), maps), moved


def _resampled(maps: Tensor, back: Tensor) -> Tensor:
    """Bilinearly, an axis at a time by a product of matrices: over hundreds of channels that beats `grid_sample`."""
    count, channels, rows, columns = maps.shape
    values = maps.permute(0, 2, 3, 1).reshape(count, rows, -1)
    values = (_weights(rows, back[:, 1]) @ values).view(count, rows, columns, channels)
    return (_weights(columns, back[:, 0])[:, None] @ values).permute(0, 3, 1, 2)


def _weights(cells: int, back: Tensor) -> Tensor:
    """N, new, old. What lies outside the picture gets the mean."""
    centres = (2 * torch.arange(cells, device=back.device) + 1) / cells - 1
    sources = centres * back[:, :1] + back[:, 1:]
    inside = sources.abs() <= 1
    sources = sources.clamp(centres[0], centres[-1])
    weights = (1 - (sources[..., None] - centres).abs() * cells / 2).clamp(min=0)
    return weights.where(inside[..., None], 1 / cells)
