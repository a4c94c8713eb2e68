"""A feature pyramid over any backbone: the part of the head that boxes, masks and text regions share."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

COARSEST = 32
"""The longest stride; the sides of an input are multiples of it."""

_DROPOUT = 0.3  # of the backbone's channels; frozen features of a few hundred pictures are soon overfitted


class PyramidDesign(NamedTuple):
    widths: dict[int, int]  # channels by stride
    depths: dict[int, int]  # further layers of a level that is made here; the last must span large objects
    dropout_from: int  # the least number of a backbone's channels that get dropout
    subpixel_up_to: int  # levels up to this stride take each of four cells from above through weights of its own


WIDE = PyramidDesign({2: 16, 4: 32, 8: 64, 16: 128, 32: 128}, {4: 1, 8: 1, 32: 2}, 0, 0)
NARROW = PyramidDesign({2: 16, 4: 24, 8: 48, 16: 96, 32: 96}, {32: 1}, 256, 8)
"""It costs half as much, so a compute budget pays for twice the steps."""

WIDTHS = WIDE.widths


def conv_bn_relu(inputs: int, outputs: int, kernel: int | tuple[int, int] = 3, stride: int = 1) -> nn.Sequential:
    rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
    convolution = nn.Conv2d(inputs, outputs, (rows, columns), stride, (rows // 2, columns // 2), bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _lateral(inputs: int, outputs: int, dropout: float) -> nn.Sequential:
    """Standardises first: a few of a transformer's channels are huge and all but constant."""
    return nn.Sequential(nn.BatchNorm2d(inputs, affine=False), nn.Dropout2d(dropout), *conv_bn_relu(inputs, outputs, 1))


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
    """Levels that the backbone lacks are made: finer ones from the pixels, coarser ones from the level below.

    With `keep_finer`, there is also a level of half the finest stride, which feeds the finest and sees none above it.
    """

    def __init__(
        self, maps: list[Tensor], height: int, finest: int, design: PyramidDesign = WIDE, keep_finer: bool = False
    ) -> None:
        super().__init__()
        self.sources = [min(stride_of(each, height), COARSEST) for each in maps]
        if max(self.sources) < finest:  # as from a U-Net
            self.sources = [finest] * len(maps)
        widths, first = design.widths, finest // 2 if keep_finer else finest
        self.strides = [stride for stride in widths if stride >= first or first not in self.sources]
        self.finest, self.subpixel_up_to = finest, design.subpixel_up_to
        self.makers, self.narrowers, self.mixers = nn.ModuleDict(), nn.ModuleDict(), nn.ModuleDict()
        for stride in self.strides:
            width, key = widths[stride], str(stride)
            channels = sum(each.shape[1] for each, source in zip(maps, self.sources, strict=True) if source == stride)
            if channels:
                self.makers[key] = _lateral(channels, width, _DROPOUT * (channels >= design.dropout_from))
            else:
                maker = conv_bn_relu(widths.get(stride // 2, 3), width, 3, 2)
                self.makers[key] = maker.extend(Residual(width) for _ in range(design.depths.get(stride, 0)))
            if stride >= finest:
                self.mixers[key] = Residual(width)
            if finest <= stride <= design.subpixel_up_to:
                self.narrowers[key] = nn.ConvTranspose2d(widths[2 * stride], width, 2, 2, bias=False)
            elif finest <= stride < COARSEST:
                self.narrowers[key] = nn.Conv2d(widths[2 * stride], width, 1, bias=False)
        feeds_finest = keep_finer and finest in self.sources  # otherwise the finest level is made from it
        self.detail = conv_bn_relu(widths[first], widths[finest], 3, 2) if feeds_finest else None

    def standardise_by(self, maps: list[Tensor]) -> None:
        """From now on, evaluation standardises the backbone's channels by their mean and variance in these maps."""
        for stride in set(self.sources) & set(self.strides):
            own = [each for each, source in zip(maps, self.sources, strict=True) if source == stride]
            norm = self.get_submodule(f"makers.{stride}.0")
            norm.get_buffer("running_mean").copy_(torch.cat([each.mean((0, 2, 3)) for each in own]))
            norm.get_buffer("running_var").copy_(torch.cat([each.var((0, 2, 3)) for each in own]))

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
        if self.detail is not None:
            levels[self.finest] = levels[self.finest] + self.detail(levels[self.finest // 2])
        for stride in reversed(self.strides):
            if stride >= self.finest:
                level = levels[stride]
                if stride < COARSEST:
                    above = self.narrowers[str(stride)](levels[2 * stride])
                    if stride > self.subpixel_up_to:
                        above = functional.interpolate(above, scale_factor=2.0)
                    level = level + above
                levels[stride] = self.mixers[str(stride)](level)
        return levels


def pyramids_in(head: nn.Module) -> list[FeaturePyramid]:
    return [module for module in head.modules() if isinstance(module, FeaturePyramid)]
