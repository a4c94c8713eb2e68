"""Version 1 of the detector's head, which stored runs have. Its one output ends with two channels for each landmark."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from lenscast.backbones.base import Features
from lenscast.models.box_head import output_layer
from lenscast.models.box_loss import at_cells, box_loss, object_count
from lenscast.models.box_targets import BOX_PLANES, STRIDE, WEIGHT, Assignment
from lenscast.models.network import Head
from lenscast.models.pyramid import WIDTHS, FeaturePyramid, conv_bn_relu

PLANES_PER_LANDMARK = 3  # x and y from the cell's centre in sides of the box, and whether it is labelled


class BoxHeadV1(Head):
    def __init__(self, maps: list[Tensor], height: int, classes: int, points: int) -> None:
        super().__init__()
        width = WIDTHS[STRIDE]
        self.pyramid, self.tower = FeaturePyramid(maps, height, STRIDE), conv_bn_relu(width, width)
        self.centres, self.places = output_layer(width, [-4]), output_layer(width, [1.4] * 4 + [0] * 2 * points)
        self.classes = nn.ModuleList(nn.Conv2d(WIDTHS[stride], classes, 1) for stride in (STRIDE, 2 * STRIDE))

    def forward(self, features: Features, inputs: Tensor) -> Tensor:
        levels = self.pyramid(features.maps, inputs)
        fine = self.tower(levels[STRIDE])
        coarse = functional.interpolate(self.classes[1](levels[2 * STRIDE]), scale_factor=2.0)
        return torch.cat([self.centres(fine), self.classes[0](fine) + coarse, self.places(fine)], 1)


def encode_landmarks(planes: NDArray[np.float32], assignment: Assignment) -> None:
    sample, rows, columns, objects, _ = assignment
    if not len(planes) or sample.points is None or sample.boxes is None:
        return
    points, boxes = sample.points[objects, : len(planes) // PLANES_PER_LANDMARK], sample.boxes[objects, None]
    centres = STRIDE * (np.stack([columns, rows], 1)[:, None] + 0.5)
    offsets = (points[..., :2] - centres) / (boxes[..., 2:] - boxes[..., :2])
    encoded = np.concatenate([offsets, points[..., 2:] > 0], 2).reshape(len(rows), -1)
    planes[: encoded.shape[1], rows, columns] = encoded.T


def box_and_landmark_loss(outputs: Tensor, targets: Tensor) -> Tensor:
    if not (points := (targets.shape[1] - BOX_PLANES) // PLANES_PER_LANDMARK):
        return box_loss(outputs, targets)
    predicted, target = at_cells(targets[:, WEIGHT] > 0, outputs[:, -2 * points :], targets)
    labelled = target[:, BOX_PLANES:].unflatten(1, (points, PLANES_PER_LANDMARK))
    errors = ((predicted.unflatten(1, (points, 2)) - labelled[..., :2]).abs().sum(2) * labelled[..., 2]).mean(1)
    return box_loss(outputs[:, : -2 * points], targets) + 4 * (errors * target[:, WEIGHT]).sum() / object_count(targets)
