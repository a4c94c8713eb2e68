"""The fused warp and colour matrix for a whole batch at once, on whichever device holds it. This module loads torch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lenscast.aug.draft import Pixels, Warp, size_of
from lenscast.aug.matrices import Matrix, Size, corners, place


class WarpBatch(NamedTuple):
    sources: Tensor  # N, H, W, 3 bytes; each picture lies in the top left corner
    recipes: Tensor  # N, 24: the 3x3 matrix from result to source, the 3x4 colour matrix, width, height, fill level
    size: Size

    @classmethod
    def of(cls, warps: Sequence[Warp], pinned: bool) -> "WarpBatch":
        parts = [_needed(warp) for warp in warps]
        width, height = np.max([size_of(image) for image, _ in parts], 0).tolist()
        sources = torch.empty(len(warps), height, width, 3, dtype=torch.uint8, pin_memory=pinned)
        recipes = torch.empty(len(warps), 24, pin_memory=pinned)
        for source, recipe, warp, (image, back) in zip(sources.numpy(), recipes.numpy(), warps, parts, strict=True):
            source[: image.shape[0], : image.shape[1]] = image
            colour = np.eye(4) if warp.colour is None else warp.colour
            recipe[:] = *back.flat, *colour[:3].flat, *size_of(image), -1 if warp.level is None else warp.level
        return cls(sources, recipes, warps[0].size)

    def render(self, device: torch.device) -> Tensor:
        """N, H, W, 3 floats from 0 to 255: what `Warp.render` gives, but for rounding."""
        sources, recipes = self.sources.to(device, non_blocking=True), self.recipes.to(device, non_blocking=True)
        back, colour, sides, level = recipes[:, None, None].split((9, 12, 2, 1), -1)
        x, y = (torch.arange(side, device=device) + 0.5 for side in self.size)
        # Written out, since a matrix product would run in 16 bits under autocast, or as TF32.
        spots = back[..., 0::3] * x[:, None] + back[..., 1::3] * y[:, None, None] + back[..., 2::3]
        spots = spots[..., :2] / spots[..., 2:]
        nearest = torch.minimum(spots.clamp(min=0.5), sides - 0.5)
        grid = torch.stack([nearest[..., 0] / sources.shape[2], nearest[..., 1] / sources.shape[1]], -1) * 2 - 1
        pixels = functional.grid_sample(sources.permute(0, 3, 1, 2).float(), grid, align_corners=False)
        inside = (1 - (spots - nearest).abs()).clamp(min=0).prod(-1, keepdim=True)
        pixels = torch.lerp(level, pixels.permute(0, 2, 3, 1), torch.where(level < 0, 1, inside))
        result = colour[..., 3::4]
        for channel in range(3):
            result = torch.addcmul(result, pixels[..., channel, None], colour[..., channel::4])
        return result.clamp_(0, 255).contiguous()


def _needed(warp: Warp) -> tuple[Pixels, Matrix]:
    """The part of the source that the result shows, which is all that has to travel, and the matrix back to it."""
    back = np.linalg.inv(warp.matrix)
    reach = corners(*warp.size) @ back[:, :2].T + back[:, 2]
    if reach[:, 2].min() <= 0:  # the horizon is in view
        return warp.image, back
    spots, sides = reach[:, :2] / reach[:, 2:], np.array(size_of(warp.image))
    left, top = (spots.min(0) - 2).clip(0, sides - 1).astype(int).tolist()
    right, bottom = (spots.max(0) + 3).clip(1, sides).astype(int).tolist()
    return warp.image[top:bottom, left:right], place(-left, -top) @ back
