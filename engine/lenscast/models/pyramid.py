"""A feature pyramid over any backbone: the part of the head that boxes, masks and text regions share."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

COARSEST = 32
"""The longest stride; the sides of an input are multiples of it."""

WIDTHS = {2: 16, 4: 32, 8: 64, 16: 128, 32: 128}  # channels by stride, so that each level costs about the same
_DEPTHS = {4: 1, 8: 1, 32: 2}  # further layers of a level that is made here; the last must span large objects
_DROPOUT = 0.3  # of the backbone's channels; frozen features of a few hundred pictures are soon overfitted


def conv_bn_relu(inputs: int, outputs: int, kernel: int | tuple[int, int] = 3, stride: int = 1) -> nn.Sequential:
    rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
    convolution = nn.Conv2d(inputs, outputs, (rows, columns), stride, (rows // 2, columns // 2), bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _lateral(inputs: int, outputs: int) -> nn.Sequential:
    """Standardises first: a few of a transformer's channels are huge and all but constant."""
    return nn.Sequential(
        nn.BatchNorm2d(inputs, affine=False), nn.Dropout2d(_DROPOUT), *conv_bn_relu(inputs, outputs, 1)
    )


class Residual(nn.Module):
    def __init__(self, width: int, kernel: int | tuple[int, int] = 3) -> None:
        super().__init__()
        self.change = conv_bn_relu(width, width, kernel)

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs + self.change(inputs)


def stride_of(feature_map: Tensor, height: int) -> int:
    """The nearest power of two."""
    return 2 ** round(math.log2(height / feature_map.shape[2]))


def resize_to_stride(feature_map: Tensor, inputs: Tensor, down: int, across: int) -> Tensor:
    """Resizes a map to these strides, if the backbone's patches or padding gave it another size."""
    size = int(inputs.shape[2]) // down, int(inputs.shape[3]) // across
    fits = (int(feature_map.shape[2]), int(feature_map.shape[3])) == size
    return feature_map if fits else functional.interpolate(feature_map, size, mode="bilinear")


class FeaturePyramid(nn.Module):
    """Levels that the backbone lacks are made: finer ones from the pixels, coarser ones from the level below."""

    def __init__(self, maps: list[Tensor], height: int, finest: int, keep_finer: bool = False) -> None:
        super().__init__()
        self.sources = [min(stride_of(each, height), COARSEST) for each in maps]
        if max(self.sources) < finest:  # as from a U-Net
            self.sources = [finest] * len(maps)
        first = finest // 2 if keep_finer else finest
        first = first if first in self.sources else min(WIDTHS)
        self.strides = [stride for stride in WIDTHS if stride >= first]
        self.finest = finest
        self.makers, self.narrowers, self.mixers = nn.ModuleDict(), nn.ModuleDict(), nn.ModuleDict()
        for stride in self.strides:
            width, key = WIDTHS[stride], str(stride)
            channels = sum(each.shape[1] for each, source in zip(maps, self.sources, strict=True) if source == stride)
            maker = _lateral(channels, width) if channels else conv_bn_relu(WIDTHS.get(stride // 2, 3), width, 3, 2)
            self.makers[key] = maker.extend(Residual(width) for _ in range(0 if channels else _DEPTHS.get(stride, 0)))
            if stride >= finest:
                self.mixers[key] = Residual(width)
            if finest <= stride < COARSEST:
                self.narrowers[key] = nn.Conv2d(WIDTHS[2 * stride], width, 1, bias=False)

    def forward(self, maps: list[Tensor], inputs: Tensor) -> dict[int, Tensor]:
        """By stride, from `finest` up; each level has seen those above it."""
        levels, below = {}, inputs
        for stride in self.strides:
            backbone_maps = [
                resize_to_stride(each, inputs, s, s) for each, s in zip(maps, self.sources, strict=True) if s == stride
            ]
            source = (
                torch.cat(backbone_maps, 1) if len(backbone_maps) > 1 else backbone_maps[0] if backbone_maps else below
            )
            levels[stride] = below = self.makers[str(stride)](source)
        for stride in reversed(self.strides):
            if stride >= self.finest:
                level = levels[stride]
                if stride < COARSEST:
                    above = self.narrowers[str(stride)](levels[2 * stride])
                    level = level + functional.interpolate(above, scale_factor=2.0)
                levels[stride] = self.mixers[str(stride)](level)
        return levels
