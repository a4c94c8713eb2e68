"""Augmentation that costs no pass through the backbone: a picture, its kept feature maps and its labels move together.

A head learns a few kept views by heart within a few epochs. Moved, they never come twice.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from lenscast.aug import Chain
from lenscast.aug.fusion.lazy_sample import Draft
from lenscast.aug.op import Rng
from lenscast.aug.ops.colour import Brightness, ColorJitter, levels
from lenscast.aug.ops.geometry import Affine, Flip, QuarterTurn, Rotate, VerticalFlip
from lenscast.aug.rng import keyed_rng
from lenscast.backbones.base import Features
from lenscast.labels.geometry import about, place
from lenscast.labels.sample import Sample
from lenscast.models.network import Network

_ZOOM, _STRETCH, _SHIFT = 0.2, 0.08, 0.08  # the first two as logarithms
_LIGHT = 0.2  # of the gain, as a logarithm, and of the level, in standard deviations
_MEAN, _SPREAD = 115, 58  # the levels that inputs are usually normalised by
_DRAWS = 50  # of a chain, to learn what it does


@dataclass(frozen=True)
class Jolts:
    """The ways in which kept views are varied further. They are only those in which the chain varies pictures."""

    mirrors: tuple[bool, bool]  # across, and down
    zoom: bool = True
    shift: bool = True
    light: bool = True

    @classmethod
    def of(cls, chain: Chain) -> "Jolts | None":
        """None for a chain that keeps things in place."""
        ops = [op for draw in range(_DRAWS) for op in chain.plan(keyed_rng(draw))]
        if not any(op.moves for op in ops):
            return None
        framing = [op for op in ops if op.moves and not isinstance(op, Flip | VerticalFlip | QuarterTurn | Rotate)]
        return cls(
            (any(isinstance(op, Flip) for op in ops), any(isinstance(op, VerticalFlip) for op in ops)),
            zoom=any(not isinstance(op, Affine) or op.scale for op in framing),
            shift=any(not isinstance(op, Affine) or op.translate for op in framing),
            light=any(isinstance(op, Brightness) or (isinstance(op, ColorJitter) and op.brightness) for op in ops),
        )

    def draw(self, count: int, rng: Rng) -> tuple[NDArray[np.float64], ...]:
        """Scales, and shifts as shares of the sides, each across and down; then gains and levels. All are N, 2."""
        zooms = rng.uniform(-_ZOOM, _ZOOM, (count, 1)) + rng.uniform(-_STRETCH, _STRETCH, (count, 2))
        signs = np.where(np.array(self.mirrors) & (rng.random((count, 2)) < 0.5), -1, 1)
        shifts, light = rng.uniform(-_SHIFT, _SHIFT, (count, 2)), rng.uniform(-_LIGHT, _LIGHT, (2, count)).T
        return signs * np.exp(self.zoom * zooms), self.shift * shifts, self.light * light

    def apply(self, draft: Draft, rng: Rng) -> None:
        """To a picture without maps."""
        scale, shift, (gain, level) = (each[0] for each in self.draw(1, rng))
        _move(draft, scale, shift)
        draft.recolour(levels(np.exp(gain), (1 - np.exp(gain)) * _MEAN + level * _SPREAD))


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


def jolted(seen: Seen, samples: list[Sample], rng: Rng, jolts: Jolts) -> tuple[Seen, list[Sample]]:
    height, width = seen.pixels.shape[2:]
    scales, shifts, light = jolts.draw(len(seen), rng)
    moved = []
    for sample, scale, shift in zip(samples, scales, shifts, strict=True):
        draft = Draft(sample)
        _move(draft, scale, shift)
        moved.append(draft.labels((width, height)))

    back = seen.pixels.new_tensor(np.stack([1 / scales, -2 * shifts / scales], 2))  # N, axis, (factor, offset)
    theta = torch.cat([back[..., 0].diag_embed(), back[..., 1:]], 2)
    grid = functional.affine_grid(theta, list(seen.pixels.shape), align_corners=False)
    gain, level = seen.pixels.new_tensor(light.T)[..., None, None, None]
    pixels = functional.grid_sample(torch.addcmul(level, seen.pixels, gain.exp()), grid, align_corners=False)
    maps = [_resampled(each, back) for each in seen.maps]
    return Seen(pixels.contiguous(memory_format=torch.channels_last), maps), moved


def _move(draft: Draft, scale: NDArray[np.float64], shift: NDArray[np.float64]) -> None:
    width, height = draft.width, draft.height
    draft.move(place(*shift * (width, height)) @ about(width / 2, height / 2, scale[0], 0, 0, scale[1]), width, height)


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
