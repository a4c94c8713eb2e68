"""The fused warp and colour matrix for a whole batch at once, on whichever device holds it. This module loads torch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lenscast.aug.fusion.warp import Warp, size_of
from lenscast.labels.geometry import Size


class WarpBatch(NamedTuple):
    sources: Tensor  # N, H, W, 3 bytes; each picture lies in the top left corner
    recipes: Tensor  # N, 24: the 3x3 matrix from result to source, the 3x4 colour matrix, width, height, fill level
    size: Size

    @classmethod
    def of(cls, warps: Sequence[Warp], pinned: bool) -> "WarpBatch":
        width, height = np.max([size_of(warp.image) for warp in warps], 0).tolist()
        sources = torch.empty(len(warps), height, width, 3, dtype=torch.uint8, pin_memory=pinned)
        recipes = torch.empty(len(warps), 24, pin_memory=pinned)
        for source, recipe, (image, back, _, level, colour) in zip(
            sources.numpy(), recipes.numpy(), warps, strict=True
        ):
            source[: image.shape[0], : image.shape[1]] = image
            back, colour = np.eye(3) if back is None else back, np.eye(4) if colour is None else colour
            recipe[:] = *back.flat, *colour[:3].flat, *size_of(image), -1 if level is None else level
        return cls(sources, recipes, warps[0].size)

    def render(self, device: torch.device) -> Tensor:
        """N, H, W, 3 floats from 0 to 255: what `Warp.render` gives, but for rounding."""
        sources, recipes = self.sources.to(device, non_blocking=True), self.recipes.to(device, non_blocking=True)
        back, colour, sides, level = recipes[:, None, None].split((9, 12, 2, 1), -1)
        x, y = (torch.arange(side, device=device) for side in self.size)
        # Written out, since a matrix product would run in 16 bits under autocast, or as TF32.
        spots = back[..., 0::3] * x[:, None] + back[..., 1::3] * y[:, None, None] + back[..., 2::3]
        spots = spots[..., :2] / spots[..., 2:] + 0.5
        nearest = torch.minimum(spots.clamp(min=0.5), sides - 0.5)
        grid = torch.stack([nearest[..., 0] / sources.shape[2], nearest[..., 1] / sources.shape[1]], -1) * 2 - 1
        pixels = functional.grid_sample(sources.permute(0, 3, 1, 2).float(), grid, align_corners=False)
        inside = (1 - (spots - nearest).abs()).clamp(min=0).prod(-1, keepdim=True)
        pixels = torch.lerp(level, pixels.permute(0, 2, 3, 1), torch.where(level < 0, 1, inside))
        result = colour[..., 3::4]
        for channel in range(3):
            result = torch.addcmul(result, pixels[..., channel, None], colour[..., channel::4])
        return result.clamp_(0, 255).contiguous()
