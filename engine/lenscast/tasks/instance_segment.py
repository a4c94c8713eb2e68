"""Instance segmentation: a detector whose cells also predict a kernel, which picks the object's mask from shared maps.

`decoders.instances` describes the outputs. All objects train one map of the foreground and one of the way to their
centres, so a few pictures are enough for outlines and for keeping neighbours apart. The kernels learn the rest.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from lenscast.backbones.base import Features
from lenscast.core.errors import LenscastError
from lenscast.labels.masks import mask_area, outline_patch
from lenscast.labels.records import Record, Shape
from lenscast.loss import Criterion, choose_loss
from lenscast.models.box_head import BoxHead, output_layer
from lenscast.models.box_loss import box_loss, object_count
from lenscast.models.box_targets import BOX_PLANES, SIDES, STRIDE, WEIGHT, Assignment
from lenscast.models.dense import feature_maps
from lenscast.models.network import NetworkOutput, named_outputs
from lenscast.models.oriented_heat import oriented_gaussians
from lenscast.models.pyramid import conv_bn_relu
from lenscast.runtime.decoders.instances import KERNELS, MARGIN, PIXELS, mask_features
from lenscast.runtime.signature import Signature
from lenscast.tasks.detect import Detect

_ZOOM = 2  # cells of the masks along one cell of the detector
_PROTOTYPES = 8
_FIRST_KERNEL = [0, 0, 0, -1, -1, 0, -2.5, *[0] * _PROTOTYPES]  # it takes the cells that point to its centre

# The extra planes of the targets are the number of the object whose mask a cell learns, from 1; and then the masks.
# Those are layers of the numbers of the objects in each fine cell, and as many layers of the fractions that they cover.
_LAYERS = 3
_NUMBER = BOX_PLANES

_KERNELS_PER_OBJECT, _MAX_KERNELS, _GRID = 3, 160, 28  # a step scores each of so many kernels on a grid of this side
_JITTER = 0.7548777, 0.5698403  # multiples of these spread evenly over a square


class InstanceHead(BoxHead):
    def __init__(self, maps: list[Tensor], height: int, classes: int) -> None:
        super().__init__(maps, height, classes)
        width, fine, planes = self.widths[STRIDE], self.widths[STRIDE // _ZOOM], [0.0] * (3 + _PROTOTYPES)
        self.kernels, self.context = output_layer(width, _FIRST_KERNEL), conv_bn_relu(width, width)
        self.narrower, self.coarse = nn.Conv2d(width, fine, 1, bias=False), output_layer(width, planes)
        self.fine = nn.Sequential(conv_bn_relu(fine, fine), output_layer(fine, planes))

    def forward(self, features: Features, inputs: Tensor) -> NetworkOutput:
        levels = self.levels(features, inputs)
        context = self.context(levels[STRIDE])
        pixels = self.fine(levels[STRIDE // _ZOOM] + _enlarged(self.narrower(context))) + _enlarged(
            self.coarse(context)
        )
        return self.boxes(levels) | {KERNELS: self.kernels(levels[STRIDE]), PIXELS: pixels}


def _enlarged(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=float(_ZOOM), mode="bilinear")


class _Picks(NamedTuple):
    """The S cells whose kernels a step trains, and for each the G fine cells on which it is scored."""

    cells: tuple[Tensor, ...]  # S each: image, row, column
    fine_cells: Tensor  # S, G: flat indices over the batch
    places: Tensor  # S, G, 2: from the centre of the object's box, in cells
    half_sides: Tensor  # S, 1, 2: of that box


def _pick(targets: Tensor, weights: Tensor) -> _Picks:
    """Cells are drawn in proportion to `weights`, at even intervals, so that the loss needs no random numbers."""
    candidates = weights.nonzero(as_tuple=True)
    totals = weights[candidates].cpu().cumsum(0).to(weights.device)
    steps = torch.arange(min(_KERNELS_PER_OBJECT * round(float(totals[-1])), _MAX_KERNELS), device=weights.device)
    chosen = torch.searchsorted(totals, (steps + 0.5) / len(steps) * totals[-1])
    images, rows, columns = cells = tuple(each[chosen] for each in candidates)
    before, after = targets[images, SIDES, rows, columns][:, None].chunk(2, 2)
    centres = torch.stack([columns, rows], 1)[:, None] + 0.5 + (after - before) / 2
    half_sides = ((before + after) / 2).clamp(min=0.5)

    size, reach = targets.new_tensor(targets.shape[:1:-1]), half_sides * (1 + 2 * MARGIN) + 1
    low, high = (centres - reach).clamp(min=0), torch.minimum(centres + reach, size)
    line = torch.arange(_GRID, device=weights.device)
    grid = torch.cartesian_prod(line, line) + (steps[:, None, None] * targets.new_tensor(_JITTER)) % 1
    fine = torch.minimum(((low + (high - low) * grid / _GRID) * _ZOOM).floor(), size * _ZOOM - 1)
    height, width = (side * _ZOOM for side in targets.shape[2:])
    flat = (images[:, None] * height + fine[..., 1].long()) * width + fine[..., 0].long()
    return _Picks(cells, flat, (fine + 0.5) / _ZOOM - centres, half_sides)


def _at(maps: Tensor, cells: Tensor) -> Tensor:
    """The values of N, C, H, W at flat indices of S, G, as S, G, C."""
    return maps.permute(0, 2, 3, 1).flatten(0, 2).index_select(0, cells.flatten()).unflatten(0, cells.shape)


def instance_loss(outputs: NetworkOutput, targets: Tensor) -> Tensor:
    """Around each object: cross-entropy and Dice for its mask, cross-entropy for the foreground, and L1 for the way."""
    maps, weights = named_outputs(outputs), targets[:, WEIGHT] * (targets[:, _NUMBER] > 0)
    if not weights.any():
        return box_loss(outputs, targets) + 0 * (maps[PIXELS].sum() + maps[KERNELS].sum())
    (images, rows, columns), cells, places, half_sides = _pick(targets, weights)
    numbers, covered = _at(functional.pixel_shuffle(targets[:, _NUMBER + 1 :], _ZOOM), cells).chunk(2, 2)
    own = (covered * (numbers == targets[images, _NUMBER, rows, columns][:, None, None])).sum(2)
    pixels, kernels = _at(maps[PIXELS], cells), maps[KERNELS][images, :, rows, columns]

    away = (pixels[..., 1:3].clamp(-8, 8).sinh() + places) / half_sides
    x, y = (places / half_sides).unbind(2)
    features = torch.stack(mask_features(x, y, away[..., 0], away[..., 1], torch.log), 2)
    logits = kernels[:, :1] + (torch.cat([features, pixels[..., 3:]], 2) * kernels[:, None, 1:]).sum(2)
    log_chances = functional.logsigmoid(logits) + functional.logsigmoid(pixels[..., 0])
    chances = log_chances.exp()
    entropy = -(own * log_chances + (1 - own) * (1 + 1e-4 - chances).log()).mean(1)
    dice = 1 - (2 * (chances * own).sum(1) + 1) / ((chances.square() + own.square()).sum(1) + 1)

    foreground = functional.binary_cross_entropy_with_logits(pixels[..., 0], covered.sum(2).clamp(max=1))
    alone = own * (covered.sum(2) - own < 0.25)
    way = ((pixels[..., 1:3] + (places + places.square().add(1).sqrt()).log()).abs().sum(2) * alone).sum(1)
    masks = (2 * entropy + 3 * dice + 0.5 * way / alone.sum(1).clamp(min=1)).mean() + foreground
    return box_loss(outputs, targets) + masks * weights.sum() / object_count(targets)


class InstanceSegment(Detect):
    gaussians = staticmethod(oriented_gaussians)
    learns_points = False
    min_side = 384  # outlines need more pixels than boxes do

    def check_data(self, train: Sequence[Record]) -> list[str]:
        shapes = [shape for record in train for shape in record.shapes or () if not shape.ignore]
        plain = sum(not (shape.polygons or shape.rle) for shape in shapes)
        if plain == len(shapes):
            raise LenscastError(
                "No object in the training images has an outline. Draw some on the Data page, import labelled data, "
                "or change the task to detect."
            )
        warning = f"Of the {len(shapes):,} training objects, {plain:,} have only a box, and teach nothing about masks."
        return super().check_data(train) + [warning] * bool(plain)

    def object_area(self, shape: Shape, record: Record) -> float:
        return mask_area(shape)

    def head(self, features: Features, signature: Signature) -> InstanceHead:
        return InstanceHead(feature_maps(features), signature.input.shape[1], len(signature.classes))

    def extra_planes(self, signature: Signature) -> int:
        return 1 + 2 * _LAYERS * _ZOOM**2

    def encode_extra(self, planes: NDArray[np.float32], assignment: Assignment, signature: Signature) -> None:
        """Where more objects meet than there are layers, those that cover the least are left out."""
        sample, rows, columns, objects, _ = assignment
        (height, width), cell = sample.image.shape[:2], STRIDE // _ZOOM
        layers = np.zeros((2, _LAYERS, height // cell, width // cell), np.float32)
        for number, outlines in enumerate(sample.polygons or (), 1):
            if not outlines:
                continue
            planes[0, rows[objects == number - 1], columns[objects == number - 1]] = number
            left, top, inside = outline_patch(outlines, width, height)
            padding = [
                (start % cell, -(start + side) % cell) for start, side in zip((top, left), inside.shape, strict=True)
            ]
            padded = np.pad(inside, padding)
            cover = padded.reshape(len(padded) // cell, cell, padded.shape[1] // cell, cell).mean((1, 3))
            ys, xs = np.nonzero(cover)
            cover, ys, xs = cover[ys, xs], ys + top // cell, xs + left // cell
            free = layers[1, :, ys, xs].argmin(1)
            more = cover > layers[1, free, ys, xs]
            layers[:, free[more], ys[more], xs[more]] = np.full(more.sum(), number), cover[more]
        planes[1:] = functional.pixel_unshuffle(torch.from_numpy(layers).flatten(0, 1), _ZOOM).numpy()

    def criterion(self) -> Criterion:
        return choose_loss(self.config.loss, (), instance_loss)
