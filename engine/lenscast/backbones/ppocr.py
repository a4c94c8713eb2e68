"""PP-OCRv6 small, the recogniser and the detector, each up to its output layer.

The published files have their batch norms folded into the convolutions, and so have these. Every module declares its
layers in the order in which it runs them, which is how `ppocr_weights` pairs them with the nodes of a file.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from lenscast.backbones.base import Backbone, Features
from lenscast.backbones.ppocr_files import DETECTOR, RECOGNIZER

LINE_HEIGHT, LINE_STRIDE = 48, 8  # pixels of the recogniser's input: its height, and the width of a step
_SEQUENCE_WIDTH, _HEADS = 120, 8
_PYRAMID_WIDTH = 96

Stride = tuple[int, int]


def _depthwise(width: int, kernel: int, stride: Stride = (1, 1)) -> nn.Conv2d:
    return nn.Conv2d(width, width, kernel, stride, kernel // 2, groups=width)


class Stem(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        half = width // 2
        self.first = nn.Conv2d(3, half, 3, 2, 1)
        self.narrow, self.widen = nn.Conv2d(half, half // 2, 2), nn.Conv2d(half // 2, half, 2)
        self.reduce, self.last = nn.Conv2d(width, half, 3, 2, 1), nn.Conv2d(half, width, 1)

    def forward(self, inputs: Tensor) -> Tensor:
        maps = functional.pad(self.first(inputs).relu(), (0, 1, 0, 1))
        branch = self.widen(functional.pad(self.narrow(maps).relu(), (0, 1, 0, 1))).relu()
        return self.last(self.reduce(torch.cat([functional.max_pool2d(maps, 2, 1), branch], 1)).relu()).relu()


class SqueezeExcite(nn.Module):
    """Scales each channel by `floor` plus a hard sigmoid of this `slope`."""

    def __init__(self, width: int, slope: float = 1 / 6, floor: float = 0) -> None:
        super().__init__()
        self.squeeze, self.excite = nn.Conv2d(width, width // 4, 1), nn.Conv2d(width // 4, width, 1)
        self.slope, self.floor = slope, floor

    def forward(self, maps: Tensor) -> Tensor:
        logits = self.excite(self.squeeze(functional.adaptive_avg_pool2d(maps, 1)).relu())
        return maps * (logits * self.slope + (0.5 + self.floor)).clamp(self.floor, self.floor + 1)


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: Stride = (1, 1), excite: bool = False) -> None:
        super().__init__()
        self.spatial = _depthwise(inputs, 3, stride)
        self.excite = SqueezeExcite(inputs) if excite else nn.Identity()
        self.expand, self.project = nn.Conv2d(inputs, 2 * inputs, 1), nn.Conv2d(2 * inputs, outputs, 1)
        self.residual = inputs == outputs

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.excite(self.spatial(maps))
        mixed = self.project(functional.gelu(self.expand(maps)))
        return maps + mixed if self.residual else mixed


def _stage(width: int, excites: Sequence[bool], stride: Stride | None = None) -> nn.Sequential:
    """With a stride, it begins with a block that doubles the width."""
    first = [Block(width // 2, width, stride)] if stride else []
    return nn.Sequential(*first, *(Block(width, width, excite=excite) for excite in excites))


class AttentionBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.qkv, self.merge = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.norm2 = nn.LayerNorm(width)
        self.mlp = nn.Sequential(nn.Linear(width, 2 * width), nn.SiLU(), nn.Linear(2 * width, width))

    def forward(self, tokens: Tensor) -> Tensor:
        count, steps, width = tokens.shape
        parts = self.qkv(self.norm1(tokens)).chunk(3, 2)
        query, key, value = (part.reshape(count, steps, _HEADS, -1).transpose(1, 2) for part in parts)
        attended = functional.scaled_dot_product_attention(query, key, value)
        tokens = tokens + self.merge(attended.transpose(1, 2).reshape(count, steps, width))
        return tokens + self.mlp(self.norm2(tokens))


class PublishedBackbone(Backbone):
    """It takes RGB, although the published files take BGR."""

    stem: Stem
    source: str
    lr, folded_norms = 2e-4, True


class RecognizerBackbone(PublishedBackbone):
    """Its only map has one row, and a column for each step."""

    source = RECOGNIZER
    mean = std = (0.5, 0.5, 0.5)

    def __init__(self, height: int = LINE_HEIGHT) -> None:
        """`height` is a multiple of 16."""
        super().__init__()
        self.size, self._rows, width = height, height // 16, _SEQUENCE_WIDTH
        self.stem = Stem(96)
        self.stages = nn.Sequential(
            _stage(96, (True, False, False)), _stage(192, (True, False) * 3, (2, 1)), _stage(384, (True, False), (2, 1))
        )
        self.skip, self.reduce = nn.Conv2d(384, width, 1), nn.Conv2d(384, width, 1)
        self.local = nn.Conv2d(width, width, (1, 7), padding=(0, 3), groups=width)
        self.blocks = nn.Sequential(AttentionBlock(width), AttentionBlock(width))
        self.norm = nn.LayerNorm(width, 1e-6)

    def forward(self, inputs: Tensor) -> Features:
        columns = functional.avg_pool2d(self.stages(self.stem(inputs)), (self._rows, 2))
        skipped, reduced = functional.silu(self.skip(columns)), functional.silu(self.reduce(columns))
        tokens = (reduced + functional.silu(self.local(reduced))).flatten(2).transpose(1, 2)
        steps = self.norm(self.blocks(tokens)).transpose(1, 2).unsqueeze(2) + skipped
        return Features(columns.mean((2, 3)), [steps])


class DetectorBackbone(PublishedBackbone):
    """Its only map has a stride of 2. The sides of its input are multiples of 32."""

    source = DETECTOR
    mean, std = Backbone.mean[::-1], Backbone.std[::-1]  # it was trained with ImageNet's figures for RGB on BGR pixels

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size, wide, narrow = size, _PYRAMID_WIDTH, _PYRAMID_WIDTH // 4
        self.stem = Stem(48)
        self.stages = nn.ModuleList([_stage(48, (True, False))])
        self.stages.extend(_stage(width, (True, False) * n, (2, 2)) for width, n in ((96, 1), (192, 2), (384, 1)))
        self.lateral = nn.ModuleList(  # from the deepest level, as are the next
            nn.Sequential(nn.Conv2d(width, wide, 1, bias=False), SqueezeExcite(wide, 0.2, 1))
            for width in (384, 192, 96, 48)
        )
        self.smooth = nn.ModuleList(
            nn.Sequential(_depthwise(wide, 7), nn.Conv2d(wide, narrow, 1, bias=False), SqueezeExcite(narrow, 0.2, 1))
            for _ in self.lateral
        )
        self.fuse = nn.Sequential(
            nn.Conv2d(wide, narrow, 3, padding=1), nn.ReLU(), nn.ConvTranspose2d(narrow, narrow, 2, 2), nn.ReLU()
        )

    def forward(self, inputs: Tensor) -> Features:
        maps = [self.stem(inputs)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        levels: list[Tensor] = []
        for lateral, each in zip(self.lateral, maps[:0:-1], strict=True):
            levels.append(lateral(each) + _upsample(levels[-1], 2) if levels else lateral(each))
        smoothed = [_upsample(smooth(levels[at]), 8 >> at) for at, smooth in enumerate(self.smooth)]
        return Features(maps[-1].mean((2, 3)), [self.fuse(torch.cat(smoothed, 1))])


def is_ppocr_state(weights: Mapping[str, Tensor]) -> bool:
    """Whether these are the saved weights of a network on one of these backbones, or of such a backbone alone."""
    return any(name.removeprefix("backbone.") == "stem.narrow.weight" for name in weights)


def _upsample(maps: Tensor, factor: int) -> Tensor:
    return functional.interpolate(maps, scale_factor=float(factor)) if factor > 1 else maps
