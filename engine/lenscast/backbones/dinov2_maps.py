"""DINOv2 for feature maps: inputs of any shape, and patches of 16 pixels, so that its maps fit a pyramid."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lenscast.backbones.dinov2 import PATCH, Dinov2, resampled

STRIDE = 16
_PUBLISHED_GRID = 37


class Dinov2Maps(Dinov2):
    def __init__(self, width: int, shape: tuple[int, int], source: str) -> None:
        super().__init__(width, _PUBLISHED_GRID * PATCH, source)
        self.size, self._cells = max(shape), (shape[1] // STRIDE, shape[0] // STRIDE)
        self.patches = nn.Conv2d(3, width, STRIDE, STRIDE)
        self._folded = False

    def positions_for(self, rows: int, columns: int) -> Tensor:
        return self.positions if self._folded else resampled(self.positions, rows, columns)

    def load_published(self, weights: dict[str, Tensor]) -> None:
        """Shrinking a patch to the published 14 pixels is linear, so it becomes a part of the first layer."""
        shrink = functional.interpolate(torch.eye(STRIDE)[None], PATCH, mode="linear")[0]  # 16, 14
        name = "embeddings.patch_embeddings.projection.weight"
        super().load_published({**weights, name: shrink @ weights[name] @ shrink.T})

    def fold(self) -> None:
        self.positions = nn.Parameter(self.positions_for(*self._cells).detach(), requires_grad=False)
        self._folded = True
