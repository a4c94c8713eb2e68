"""Applies the fused warp and colour matrix to a whole batch on its device. This module imports torch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lenscast.aug.fusion.warp import Warp, size_of
from lenscast.labels.geometry import Size


class WarpBatch(NamedTuple):
    sources: Tensor  # N, H, W, 3 bytes; each picture lies in the top left corner
    params: Tensor  # N, 24: the 3x3 matrix from result to source, the 3x4 colour matrix, width, height, fill level
    size: Size

    @classmethod
    def of(cls, warps: Sequence[Warp], pinned: bool) -> "WarpBatch":
        width, height = np.max([size_of(warp.image) for warp in warps], 0).tolist()
        sources = torch.empty(len(warps), height, width, 3, dtype=torch.uint8, pin_memory=pinned)
        params = torch.empty(len(warps), 24, pin_memory=pinned)
        for source, row, (image, inverse, _, fill_level, colour) in zip(
            sources.numpy(), params.numpy(), warps, strict=True
        ):
            source[: image.shape[0], : image.shape[1]] = image
            inverse, colour = np.eye(3) if inverse is None else inverse, np.eye(4) if colour is None else colour
            row[:] = *inverse.flat, *colour[:3].flat, *size_of(image), -1 if fill_level is None else fill_level
        return cls(sources, params, warps[0].size)

    def render(self, device: torch.device) -> Tensor:
        """Return N, H, W, 3 floats from 0 to 255. They equal the results of `Warp.render` up to rounding."""
        sources, params = self.sources.to(device, non_blocking=True), self.params.to(device, non_blocking=True)
        inverse, colour, sides, fill_level = params[:, None, None].split((9, 12, 2, 1), -1)
        x, y = (torch.arange(side, device=device) for side in self.size)
        # Written out, since a matrix product would run in 16 bits under autocast, or as TF32.
        coords = inverse[..., 0::3] * x[:, None] + inverse[..., 1::3] * y[:, None, None] + inverse[..., 2::3]
        coords = coords[..., :2] / coords[..., 2:] + 0.5
        nearest = torch.minimum(coords.clamp(min=0.5), sides - 0.5)
        pixels = _bilinear(sources, nearest - 0.5, sides.long() - 1)
        inside = (1 - (coords - nearest).abs()).clamp(min=0).prod(-1, keepdim=True)
        pixels = torch.lerp(fill_level, pixels, torch.where(fill_level < 0, 1, inside))
        result = colour[..., 3::4]
        for channel in range(3):
            result = torch.addcmul(result, pixels[..., channel, None], colour[..., channel::4])
        return result.clamp_(0, 255).contiguous()


def _bilinear(sources: Tensor, coords: Tensor, last: Tensor) -> Tensor:
    """grid_sample would scale the coordinates by the size of the batch's largest picture. An image's rounding would
    then depend on its batch, and the cache of frozen features, which goes by the pixels, would never find it."""
    (left, top), (across, down) = coords.long().unbind(-1), coords.frac().split(1, -1)
    right, bottom = torch.minimum(coords.long() + 1, last).unbind(-1)
    image = torch.arange(len(sources), device=sources.device)[:, None, None]
    upper, lower = (
        torch.lerp(sources[image, row, left].float(), sources[image, row, right].float(), across)
        for row in (top, bottom)
    )
    return torch.lerp(upper, lower, down)
