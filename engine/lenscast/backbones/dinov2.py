"""DINOv2, the vision transformer, with the conversion of its published weights."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from lenscast.backbones.base import Backbone, Features

PATCH = 14
_DEPTH, _HEAD_WIDTH = 12, 64
_TAPS = (2, 5, 8, 11)  # the blocks whose patches become feature maps
_LOCAL_TAPS = (8,)  # small defects stand out most here
_PARTS = {  # ours, and as Hugging Face's copy names it
    "norm1": "norm1",
    "norm2": "norm2",
    "proj": "attention.output.dense",
    "fc1": "mlp.fc1",
    "fc2": "mlp.fc2",
}
STRIDE = 16
_PUBLISHED_GRID = 37


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = width // _HEAD_WIDTH
        self.norm1, self.norm2 = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.fc1, self.fc2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.gain1, self.gain2 = nn.Parameter(torch.full((width,), 0.1)), nn.Parameter(torch.full((width,), 0.1))

    def forward(self, tokens: Tensor) -> Tensor:
        count, width = int(tokens.shape[1]), int(tokens.shape[2])
        parts = self.qkv(self.norm1(tokens)).reshape(-1, count, 3 * self.heads, _HEAD_WIDTH).transpose(1, 2)
        attended = functional.scaled_dot_product_attention(*parts.split(self.heads, 1))
        tokens = torch.addcmul(tokens, self.proj(attended.transpose(1, 2).reshape(-1, count, width)), self.gain1)
        return torch.addcmul(tokens, self.fc2(functional.gelu(self.fc1(self.norm2(tokens)))), self.gain2)


class Dinov2(Backbone):
    lr = 4e-5
    min_finetune_epochs, min_finetune_images = 30, 2000

    def __init__(self, width: int, size: int, source: str) -> None:
        super().__init__()
        self.width, self.source = width, source
        self.taps: tuple[int, ...] = _TAPS
        self.grid = max(1, round(size / PATCH))
        self.size = self.grid * PATCH
        self.patches = nn.Conv2d(3, width, PATCH, PATCH)
        self.positions = nn.Parameter(0.02 * torch.randn(1, self.grid**2, width))
        self.class_token = nn.Parameter(0.02 * torch.randn(1, 1, width))  # with its position added
        self.blocks = nn.ModuleList(Block(width) for _ in range(_DEPTH))
        self.norm = nn.LayerNorm(width, 1e-6)

    def forward(self, images: Tensor) -> Features:
        patches = self.patches(images)
        rows, columns = int(patches.shape[2]), int(patches.shape[3])
        patches = patches.flatten(2).transpose(1, 2) + self.positions_for(rows, columns)
        tokens = torch.cat([self.class_token.expand(patches.shape[0], -1, -1), patches], 1)
        maps = []
        for number, block in enumerate(self.blocks):
            tokens = block(tokens)
            if number in self.taps:
                last = number == _DEPTH - 1
                normed = self.norm(tokens) if last else functional.layer_norm(tokens, (self.width,))
                maps.append(normed[:, 1:].transpose(1, 2).reshape(-1, self.width, rows, columns))
        return Features(torch.cat([normed[:, 0], maps[-1].mean((2, 3))], 1), maps)

    def positions_for(self, rows: int, columns: int) -> Tensor:
        return self.positions

    def keep_local_features(self) -> None:
        self.blocks, self.taps = self.blocks[: _LOCAL_TAPS[-1] + 1], _LOCAL_TAPS

    def layers(self) -> list[list[nn.Parameter]]:
        groups = [list(block.parameters()) for block in self.blocks]
        groups[0] += [*self.patches.parameters(), self.positions, self.class_token]
        groups[-1] += self.norm.parameters()
        return groups

    def load_published(self, weights: dict[str, Tensor]) -> None:
        positions = weights["embeddings.position_embeddings"]
        state = {
            "positions": resample_positions(positions[:, 1:], self.grid, self.grid),
            "class_token": weights["embeddings.cls_token"] + positions[:, :1],
        }
        for kind in ("weight", "bias"):
            state[f"patches.{kind}"] = weights[f"embeddings.patch_embeddings.projection.{kind}"]
            state[f"norm.{kind}"] = weights[f"layernorm.{kind}"]
        for number in (at for at, each in enumerate(self.blocks) if isinstance(each, Block)):  # others are shortcuts
            block, published = f"blocks.{number}", f"encoder.layer.{number}"
            for gain in "12":
                state[f"{block}.gain{gain}"] = weights[f"{published}.layer_scale{gain}.lambda1"]
            for kind in ("weight", "bias"):
                state |= {
                    f"{block}.{part}.{kind}": weights[f"{published}.{name}.{kind}"] for part, name in _PARTS.items()
                }
                projections = [
                    weights[f"{published}.attention.attention.{p}.{kind}"] for p in ("query", "key", "value")
                ]
                state[f"{block}.qkv.{kind}"] = torch.cat(projections)
        self.load_state_dict(self.state_dict() | state)


def resample_positions(positions: Tensor, rows: int, columns: int) -> Tensor:
    """The embeddings of a square grid, 1, N, D, for another grid."""
    square = positions.transpose(1, 2).unflatten(2, (math.isqrt(positions.shape[1]), -1))
    square = square.cpu() if square.is_mps else square  # MPS lacks this op's backward pass in torch 2.11
    resampled = functional.interpolate(square, (rows, columns), mode="bicubic", antialias=True)
    return resampled.flatten(2).transpose(1, 2).to(positions.device)


class Dinov2Maps(Dinov2):
    """For feature maps: it takes inputs of any shape, in patches of 16 pixels, so that its maps fit a pyramid."""

    def __init__(self, width: int, shape: tuple[int, int], source: str) -> None:
        super().__init__(width, _PUBLISHED_GRID * PATCH, source)
        self.size, self._cells = max(shape), (shape[1] // STRIDE, shape[0] // STRIDE)
        self.patches = nn.Conv2d(3, width, STRIDE, STRIDE)
        self._folded = False

    def positions_for(self, rows: int, columns: int) -> Tensor:
        return self.positions if self._folded else resample_positions(self.positions, rows, columns)

    def load_published(self, weights: dict[str, Tensor]) -> None:
        """Shrinking a patch to the published 14 pixels is linear, so it becomes a part of the first layer."""
        shrink = functional.interpolate(torch.eye(STRIDE)[None], PATCH, mode="linear")[0]  # 16, 14
        name = "embeddings.patch_embeddings.projection.weight"
        super().load_published({**weights, name: shrink @ weights[name] @ shrink.T})

    def fold(self) -> None:
        self.positions = nn.Parameter(self.positions_for(*self._cells).detach(), requires_grad=False)
        self._folded = True
