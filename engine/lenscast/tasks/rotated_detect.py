"""Rotated boxes: a detector whose cells also predict a rectangle, in the form that `decoders.rotated` describes."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lenscast.backbones.base import Features
from lenscast.labels.masks import box_polygon
from lenscast.labels.records import Record, Shape
from lenscast.labels.rotated import RotatedBox
from lenscast.loss import Criterion, choose_loss
from lenscast.models.box_head import BoxHead, output_layer
from lenscast.models.box_loss import at_cells, box_loss, object_count
from lenscast.models.box_targets import BOX_PLANES, STRIDE, WEIGHT, Assignment
from lenscast.models.dense import feature_maps
from lenscast.models.network import NetworkOutput, named_outputs
from lenscast.models.oriented_heat import oriented_gaussians
from lenscast.models.pyramid import conv_bn_relu
from lenscast.runtime.decoders.rotated import RECTANGLES
from lenscast.runtime.signature import Signature
from lenscast.tasks.detect import Detect

_PLANES = 7
_MIN_SIDE = 1  # pixel
_MAX_TURN_WEIGHT = 4


class RotatedHead(BoxHead):
    def __init__(self, maps: list[Tensor], height: int, classes: int) -> None:
        super().__init__(maps, height, classes)
        width = self.widths[STRIDE]
        self.rectangles = nn.Sequential(conv_bn_relu(width, width), output_layer(width, [0, 0, 1.7, 0, 0, 0, 0]))

    def forward(self, features: Features, inputs: Tensor) -> NetworkOutput:
        levels = self.levels(features, inputs)
        return self.boxes(levels) | {RECTANGLES: self.rectangles(levels[STRIDE])}


def rectangle_errors(predicted: Tensor, target: Tensor) -> Tensor:
    """Each is N, 7. To first order, an error weighs as much as the IoU that it costs."""
    error, elongation = predicted - target, target[:, 3:5].norm(dim=1)
    angle = torch.atan2(target[:, 4], target[:, 3]) / 2  # of the long side; no term changes as it wraps
    half_sides = (target[:, 2:3] + torch.stack([elongation, -elongation], 1)).exp() / 2
    shift = (_turned(error[:, :2], angle) / (half_sides + 0.5)).norm(dim=1)
    turn_weight = ((2 * elongation + 1e-3).sinh() / (2 * elongation + 1e-3)).clamp(max=_MAX_TURN_WEIGHT)
    stretch, turn = _turned(error[:, 3:5], 2 * angle).unbind(1)
    shape = torch.stack([stretch, turn_weight * turn], 1).norm(dim=1)
    return 1.5 * shift + 2 * error[:, 2].abs() + 2 * shape + 0.5 * error[:, 5:].norm(dim=1)


def _turned(vectors: Tensor, angle: Tensor) -> Tensor:
    """The components of N, 2 along and across the direction of `angle`."""
    (x, y), cos, sin = vectors.unbind(1), angle.cos(), angle.sin()
    return torch.stack([x * cos + y * sin, y * cos - x * sin], 1)


def rotated_loss(outputs: NetworkOutput, targets: Tensor) -> Tensor:
    predicted, target = at_cells(targets[:, WEIGHT] > 0, named_outputs(outputs)[RECTANGLES], targets)
    errors = rectangle_errors(predicted, target[:, BOX_PLANES:])
    return box_loss(outputs, targets) + (errors * target[:, WEIGHT]).sum() / object_count(targets)


class RotatedDetect(Detect):
    gaussians = staticmethod(oriented_gaussians)
    learns_points = False

    def object_area(self, shape: Shape, record: Record) -> float:
        box = RotatedBox.of(shape, record.width, record.height)
        return box.width * box.height

    def mirrors_maps(self, signature: Signature) -> bool:
        """Flipped maps would teach the look of one angle as that of its mirror image."""
        return False

    def head(self, features: Features, signature: Signature) -> RotatedHead:
        return RotatedHead(feature_maps(features), signature.input.shape[1], len(signature.classes))

    def extra_planes(self, signature: Signature) -> int:
        return _PLANES

    def encode_extra(self, planes: NDArray[np.float32], assignment: Assignment, signature: Signature) -> None:
        sample, rows, columns, objects, _ = assignment
        assert sample.boxes is not None
        outlines = zip(sample.polygons or [[]] * len(sample.boxes), sample.boxes.tolist(), strict=True)
        corners = (np.concatenate(parts) if parts else box_polygon(box) for parts, box in outlines)
        boxes = np.array([RotatedBox.around(each) for each in corners])
        x, y, length, width, degrees = boxes[objects].T
        length, width = (np.log(np.maximum(side, _MIN_SIDE) / STRIDE) for side in (length, width))
        twice = np.exp(2j * np.radians(degrees))
        centre = (x / STRIDE - columns - 0.5, y / STRIDE - rows - 0.5)
        elongation, edges = (length - width) / 2 * twice, twice**2
        planes[:, rows, columns] = (
            *centre,
            (length + width) / 2,
            elongation.real,
            elongation.imag,
            edges.real,
            edges.imag,
        )

    def criterion(self) -> Criterion:
        return choose_loss(self.config.loss, (), rotated_loss)
