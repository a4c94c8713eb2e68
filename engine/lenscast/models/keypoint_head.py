"""A detector's head with keypoints, and its targets and loss. `decoders.keypoints` describes the outputs."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from lenscast.backbones.base import Features
from lenscast.labels.records import Record
from lenscast.models.box_head import BoxHead, output_layer
from lenscast.models.box_loss import at_cells, box_loss, object_count
from lenscast.models.box_targets import BOX_PLANES, HEAT_WEIGHT, STRIDE, WEIGHT, Assignment
from lenscast.models.network import NetworkOutput, named_outputs
from lenscast.models.pyramid import conv_bn_relu
from lenscast.runtime.decoders.keypoints import POINT_MAPS, POINTS
from lenscast.runtime.metrics.keypoints import oks_sigmas
from lenscast.runtime.signature import Details

# The planes of the targets for each keypoint. The first four are set near an object's centre.
_ESTIMATE, _LABELLED, _VISIBLE = slice(0, 2), 2, 3
_HEAT, _OFFSET = 4, slice(5, 7)
_DISCOUNT = 7  # the fraction of the loss on the heat that does not count; 1 in an object with no labelled point
PLANES_PER_POINT = 8

_SIGMA, _MIN_SIGMA, _MAX_SIGMA = 0.05, 0.7, 2  # of a point's heat: in mean sides of the box, and its limits in cells
_VOTING_HEAT = 0.1  # cells with at least this heat learn their offset to the point


class KeypointHead(BoxHead):
    def __init__(self, maps: list[Tensor], height: int, classes: int, points: int) -> None:
        super().__init__(maps, height, classes)
        width = self.widths[STRIDE]
        self.points = nn.Sequential(conv_bn_relu(width, width), output_layer(width, [0, 0, 0] * points))
        self.point_maps = nn.Sequential(conv_bn_relu(width, width), output_layer(width, [-4, 0, 0] * points))

    def forward(self, features: Features, inputs: Tensor) -> NetworkOutput:
        levels = self.levels(features, inputs)
        return self.boxes(levels) | {POINTS: self.points(levels[STRIDE]), POINT_MAPS: self.point_maps(levels[STRIDE])}


def keypoint_details(described: Mapping[str, Any], train: Sequence[Record]) -> Details:
    """What a signature says of the keypoints in these records. `described` is the project's details."""
    objects = [shape.points for record in train for shape in record.shapes or () if shape.points]
    flags = {point[2] for points in objects for point in points}
    if not any(flags):
        return Details()
    count = max(map(len, objects))
    names = list(described.get("keypoints", ()))[:count]
    names += [f"point {number + 1}" for number in range(len(names), count)]
    return Details(
        points=names,
        skeleton=[list(link) for link in described.get("skeleton", ()) if 0 <= min(link) <= max(link) < count],
        sigmas=oks_sigmas(names, described.get("sigmas", ())[:count]),
        all_points_visible=max(flags) < 2,
    )


def encode_keypoints(planes: NDArray[np.float32], assignment: Assignment, all_visible: bool) -> None:
    """Hidden points teach their place as visible ones do. Points that are not labelled count as hidden."""
    sample, rows, columns, objects, _ = assignment
    assert sample.boxes is not None
    by_point, boxes = planes.reshape(-1, PLANES_PER_POINT, *planes.shape[1:]), sample.boxes / STRIDE
    points = np.zeros((len(boxes), len(by_point), 3), np.float32)
    if sample.points is not None:
        points[:, : sample.points.shape[1]] = sample.points[:, : len(by_point)]
    places, flags, sides = points[..., :2] / STRIDE, points[..., 2:], np.maximum(boxes[:, 2:] - boxes[:, :2], 1e-3)
    estimates = (places[objects] - np.stack([columns, rows], 1)[:, None] - 0.5) / sides[objects, None]
    at_centres = [estimates, flags[objects] > 0, flags[objects] > (0 if all_visible else 1)]
    by_point[:, :_HEAT, rows, columns] = np.concatenate(at_centres, 2).transpose(1, 2, 0)

    for left, top, right, bottom in boxes[~flags.any((1, 2))]:
        by_point[:, _DISCOUNT, int(top) : math.ceil(bottom), int(left) : math.ceil(right)] = 1
    sigmas = (_SIGMA * np.sqrt(sides.prod(1))).clip(_MIN_SIGMA, _MAX_SIGMA)
    for number, point in np.argwhere(flags[..., 0] > 0):
        x, y = places[number, point]
        _draw_point(by_point[point], x, y, sigmas[number])


def _draw_point(planes: NDArray[np.float32], x: float, y: float, sigma: float) -> None:
    top, left = max(int(y - 3 * sigma), 0), max(int(x - 3 * sigma), 0)
    near = planes[:, top : math.ceil(y + 3 * sigma), left : math.ceil(x + 3 * sigma)]
    down, across = np.array([y - top, x - left])[:, None, None] - np.indices(near.shape[1:]) - 0.5
    squares = across**2 + down**2
    heat = np.exp((squares.min(initial=np.inf) - squares) / (2 * sigma**2))
    hotter = heat > near[_HEAT]
    discount = np.where(heat >= _VOTING_HEAT, 1 - (_MIN_SIGMA / sigma) ** 2, 0)  # or large objects drown small ones
    near[_HEAT:, hotter] = np.stack([heat, across, down, discount])[:, hotter]


def keypoint_loss(outputs: NetworkOutput, targets: Tensor) -> Tensor:
    """L1 for estimates and offsets, cross-entropy for visibility, and a focal loss towards each point's heat."""
    maps, by_point = named_outputs(outputs), targets[:, BOX_PLANES:].unflatten(1, (-1, PLANES_PER_POINT))
    predicted, target = at_cells(targets[:, WEIGHT] > 0, maps[POINTS], targets)
    predicted, weights = predicted.unflatten(1, (-1, 3)), target[:, WEIGHT]
    target = target[:, BOX_PLANES:].unflatten(1, (-1, PLANES_PER_POINT))
    labelled = target[..., _LABELLED]
    errors = ((predicted[..., :2] - target[..., _ESTIMATE]).abs().sum(2) * labelled).sum(1)
    visibility = functional.binary_cross_entropy_with_logits(predicted[..., 2], target[..., _VISIBLE], reduction="none")
    at_centres = ((4 * errors / labelled.sum(1).clamp(min=1) + visibility.mean(1)) * weights).sum()

    point_maps, heat = maps[POINT_MAPS].unflatten(1, (-1, 3)), by_point[:, :, _HEAT]
    counted = (1 - by_point[:, :, _DISCOUNT]) * (targets[:, HEAT_WEIGHT, None] > 0)
    entropy = functional.binary_cross_entropy_with_logits(point_maps[:, :, 0], heat, reduction="none")
    offsets = (point_maps[:, :, 1:] - by_point[:, :, _OFFSET]).abs().sum(2) * heat * (heat >= _VOTING_HEAT)
    in_maps = ((2 * entropy * (point_maps[:, :, 0].sigmoid() - heat).square() + 0.3 * offsets) * counted).sum()
    return box_loss(outputs, targets) + (at_centres + in_maps / heat.shape[1]) / object_count(targets)
