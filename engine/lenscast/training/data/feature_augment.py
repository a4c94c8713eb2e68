"""Augmentation that costs no pass through the backbone: an image, its cached maps and its labels move together.

Without it, a head would memorise the few cached views within a few epochs.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from lenscast.aug import Chain
from lenscast.aug.fusion.lazy_sample import LazySample
from lenscast.aug.op import Rng
from lenscast.aug.ops.colour import Brightness, ColorJitter, levels_matrix
from lenscast.aug.ops.geometry import Affine, Flip, QuarterTurn, Rotate, VerticalFlip
from lenscast.aug.rng import keyed_rng
from lenscast.backbones.base import Features
from lenscast.labels.geometry import linear_about, scale_translate
from lenscast.labels.sample import Sample
from lenscast.models.network import Network, NetworkOutput

_ZOOM, _STRETCH, _SHIFT = 0.2, 0.08, 0.08  # the first two as logarithms
_BRIGHTNESS = 0.2  # of the gain, as a logarithm, and of the level, in standard deviations
_MEAN, _STD = 115, 58  # the levels that inputs are usually normalised by
_CHAIN_SAMPLES = 50  # of a chain, to learn what it does


@dataclass(frozen=True)
class FeatureAugment:
    """The transforms that are applied to cached views. They are limited to those that the chain applies to images."""

    flips: tuple[bool, bool]  # horizontal and vertical
    zoom: bool = True
    shift: bool = True
    brightness: bool = True

    @classmethod
    def of(cls, chain: Chain) -> "FeatureAugment | None":
        """Returns None for a chain without geometric transforms."""
        ops = [op for draw in range(_CHAIN_SAMPLES) for op in chain.plan(keyed_rng(draw))]
        if not any(op.moves for op in ops):
            return None
        framing = [op for op in ops if op.moves and not isinstance(op, Flip | VerticalFlip | QuarterTurn | Rotate)]
        return cls(
            (any(isinstance(op, Flip) for op in ops), any(isinstance(op, VerticalFlip) for op in ops)),
            zoom=any(not isinstance(op, Affine) or op.scale for op in framing),
            shift=any(not isinstance(op, Affine) or op.translate for op in framing),
            brightness=any(isinstance(op, Brightness) or (isinstance(op, ColorJitter) and op.brightness) for op in ops),
        )

    def sample(self, count: int, rng: Rng) -> tuple[NDArray[np.float64], ...]:
        """Returns scales (x, y), shifts as fractions of the sides (x, y), and (gain, offset). Each is N, 2."""
        zooms = rng.uniform(-_ZOOM, _ZOOM, (count, 1)) + rng.uniform(-_STRETCH, _STRETCH, (count, 2))
        signs = np.where(np.array(self.flips) & (rng.random((count, 2)) < 0.5), -1, 1)
        shifts, brightness = (
            rng.uniform(-_SHIFT, _SHIFT, (count, 2)),
            rng.uniform(-_BRIGHTNESS, _BRIGHTNESS, (2, count)).T,
        )
        return signs * np.exp(self.zoom * zooms), self.shift * shifts, self.brightness * brightness

    def apply_to_image(self, draft: LazySample, rng: Rng) -> None:
        """Applies one random transform to an image that has no maps."""
        scale, shift, (gain, level) = (each[0] for each in self.sample(1, rng))
        _move(draft, scale, shift)
        draft.recolour(levels_matrix(np.exp(gain), (1 - np.exp(gain)) * _MEAN + level * _STD))


@dataclass
class FeatureBatch:
    """A batch of images with their feature maps. It can be sliced like a tensor."""

    pixels: Tensor
    maps: list[Tensor]

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, rows: slice) -> "FeatureBatch":
        return FeatureBatch(self.pixels[rows], [each[rows] for each in self.maps])


class HeadOnly(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.head = network.head

    def forward(self, batch: FeatureBatch) -> NetworkOutput:
        return self.head(Features(batch.pixels[:, :0], batch.maps), batch.pixels)


def augment_features(
    batch: FeatureBatch, samples: list[Sample], rng: Rng, augment: FeatureAugment
) -> tuple[FeatureBatch, list[Sample]]:
    height, width = batch.pixels.shape[2:]
    scales, shifts, brightness = augment.sample(len(batch), rng)
    moved = []
    for sample, scale, shift in zip(samples, scales, shifts, strict=True):
        draft = LazySample(sample)
        _move(draft, scale, shift)
        moved.append(draft.labels((width, height)))

    inverse = batch.pixels.new_tensor(np.stack([1 / scales, -2 * shifts / scales], 2))  # N, axis, (factor, offset)
    theta = torch.cat([inverse[..., 0].diag_embed(), inverse[..., 1:]], 2)
    grid = functional.affine_grid(theta, list(batch.pixels.shape), align_corners=False)
    gain, level = batch.pixels.new_tensor(brightness.T)[..., None, None, None]
    pixels = functional.grid_sample(torch.addcmul(level, batch.pixels, gain.exp()), grid, align_corners=False)
    maps = [_resampled(each, inverse) for each in batch.maps]
    return FeatureBatch(pixels.contiguous(memory_format=torch.channels_last), maps), moved


def _move(draft: LazySample, scale: NDArray[np.float64], shift: NDArray[np.float64]) -> None:
    width, height = draft.width, draft.height
    draft.move(
        scale_translate(*shift * (width, height)) @ linear_about(width / 2, height / 2, scale[0], 0, 0, scale[1]),
        width,
        height,
    )


def _resampled(maps: Tensor, inverse: Tensor) -> Tensor:
    """Interpolates each axis by a matrix product, which is faster than `grid_sample` over hundreds of channels."""
    count, channels, rows, columns = maps.shape
    values = maps.permute(0, 2, 3, 1).reshape(count, rows, -1)
    values = (_interpolation_weights(rows, inverse[:, 1]) @ values).view(count, rows, columns, channels)
    return (_interpolation_weights(columns, inverse[:, 0])[:, None] @ values).permute(0, 3, 1, 2)


def _interpolation_weights(cells: int, inverse: Tensor) -> Tensor:
    """Returns weights of shape N, new cells, old cells. A cell outside the image gets the mean."""
    centres = (2 * torch.arange(cells, device=inverse.device) + 1) / cells - 1
    sources = centres * inverse[:, :1] + inverse[:, 1:]
    inside = sources.abs() <= 1
    sources = sources.clamp(centres[0], centres[-1])
    weights = (1 - (sources[..., None] - centres).abs() * cells / 2).clamp(min=0)
    return weights.where(inside[..., None], 1 / cells)
