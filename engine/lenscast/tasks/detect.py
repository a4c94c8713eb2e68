"""Boxes, and landmarks on them: each cell of the pyramid's finest level asks whether an object's centre lies in it.

One level answers for objects of every size, and "is something here" is asked apart from "what is it". So every box
trains the same few weights, which is what lets a few hundred pictures and a few thousand steps be enough.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from lenscast.backbones.base import Features
from lenscast.core.errors import LenscastError
from lenscast.labels.records import Record
from lenscast.labels.sample import Sample
from lenscast.loss import Criterion, choose_loss
from lenscast.models.dense import DenseTask, feature_maps
from lenscast.models.network import Head
from lenscast.models.pyramid import WIDTHS, FeaturePyramid, conv_bn_relu
from lenscast.models.task import rare_class_warnings
from lenscast.project import Project
from lenscast.runtime.decoders.tiles import Size
from lenscast.runtime.signature import Details, ImageInput, Signature

STRIDE = 8

# The channels of the targets.
HEAT = 0  # 1 at an object's centre, falling off around it
HEAT_WEIGHT = 1  # the weight of the loss on the heat; 0 within a crowd
WEIGHT = 2  # of a cell among those that learn one object, which add up to 1
LABEL = 3
SIDES = slice(4, 8)  # from the cell's centre to the left, top, right and bottom, in cells
POINTS = 8  # from here on, for each landmark: x and y as shares of the box, and whether it is labelled

_SMALL_OBJECT = 28  # pixels of the input that nine boxes in ten should measure, and half of each class
_MIN_SIDE = 320  # of a square of the input's area
_MIN_VISIBLE = 0.7  # an object that augmentation crops to less than this is ignored
_POSITIVE_HEAT = 0.1  # cells with at least this heat learn their object's class and box


def box_loss(outputs: Tensor, targets: Tensor) -> Tensor:
    """A focal loss towards the heat; and near each centre, the class, the box's generalised IoU and its landmarks."""
    logits, heat = outputs[:, 0], targets[:, HEAT]
    entropy = functional.binary_cross_entropy_with_logits(logits, heat, reduction="none")
    loss = (entropy * (logits.sigmoid() - heat).square() * targets[:, HEAT_WEIGHT]).sum()

    positive = targets[:, WEIGHT] > 0
    predicted, target = outputs.permute(0, 2, 3, 1)[positive], targets.permute(0, 2, 3, 1)[positive]
    points = (target.shape[1] - POINTS) // 3
    _, classes, sides, keypoints = predicted.split([1, predicted.shape[1] - 5 - 2 * points, 4, 2 * points], 1)
    per_cell = functional.cross_entropy(classes, target[:, LABEL].long(), reduction="none", label_smoothing=0.02)
    per_cell = per_cell + 2 * (1 - _generalised_iou(sides.clamp(max=8).exp() - 1, target[:, SIDES]))
    per_cell = per_cell + (sides - (target[:, SIDES] + 1).clamp(min=0.1).log()).abs().mean(1)
    if points:
        target_points = target[:, POINTS:].unflatten(1, (points, 3))
        per_cell = per_cell + 4 * (
            (keypoints.unflatten(1, (points, 2)) - target_points[..., :2]).abs().sum(2) * target_points[..., 2]
        ).mean(1)
    return (loss + (per_cell * target[:, WEIGHT]).sum()) / target[:, WEIGHT].sum().clamp(min=len(outputs))


def _generalised_iou(first: Tensor, second: Tensor) -> Tensor:
    def area(sides: Tensor) -> Tensor:
        return (sides[:, :2] + sides[:, 2:]).clamp(min=0).prod(1)

    intersection, hull = area(torch.minimum(first, second)), area(torch.maximum(first, second)) + 1e-6
    union = area(first) + area(second) - intersection + 1e-6
    return intersection / union - (hull - union) / hull


class BoxHead(Head):
    def __init__(self, maps: list[Tensor], height: int, classes: int, points: int) -> None:
        super().__init__()
        width = WIDTHS[STRIDE]
        self.pyramid, self.tower = FeaturePyramid(maps, height, STRIDE), conv_bn_relu(width, width)
        self.centres, self.places = nn.Conv2d(width, 1, 1), nn.Conv2d(width, 4 + 2 * points, 1)
        self.classes = nn.ModuleList(nn.Conv2d(WIDTHS[stride], classes, 1) for stride in (STRIDE, 2 * STRIDE))
        for layer, bias in (self.centres, -4), (self.places, [1.4] * 4 + [0] * 2 * points):
            nn.init.normal_(layer.weight, std=0.01)
            layer.register_parameter("bias", nn.Parameter(torch.tensor(bias).float().reshape(-1)))

    def forward(self, features: Features, inputs: Tensor) -> Tensor:
        levels = self.pyramid(features.maps, inputs)
        fine = self.tower(levels[STRIDE])
        coarse = functional.interpolate(self.classes[1](levels[2 * STRIDE]), scale_factor=2.0)
        return torch.cat([self.centres(fine), self.classes[0](fine) + coarse, self.places(fine)], 1)


class Detect(DenseTask):
    def check_data(self, train: Sequence[Record]) -> list[str]:
        counts = Counter(shape.label for record in train for shape in record.shapes or () if not shape.ignore)
        if not counts:
            raise LenscastError("No training image has a box. Draw some on the Data page, or import labelled data.")
        return rare_class_warnings("boxes", self.classes, counts)

    def scale_needed(self, train: Sequence[Record], shape: Size) -> float:
        areas: defaultdict[str, list[float]] = defaultdict(list)  # of a window's area, by class
        for record in train:
            for each in record.shapes or ():
                left, top, right, bottom = each.box
                areas[each.label].append((right - left) * (bottom - top) / math.prod(self.window_size(record)))
        small = min(np.percentile(np.concatenate(list(areas.values())), 10), *map(np.median, areas.values()))
        side = max(_MIN_SIDE, _SMALL_OBJECT / math.sqrt(max(small, 1e-9)))
        return side / math.sqrt(math.prod(shape))

    def signature_fields(self, project: Project, train: Sequence[Record]) -> dict[str, Any]:
        count = max((len(shape.points or ()) for record in train for shape in record.shapes or ()), default=0)
        names = list(project.details.get("keypoints", ()))[:count]
        names += [f"point {number + 1}" for number in range(len(names), count)]
        return {"thresholds": {"score": 0.3}, "details": Details(points=names) if names else Details()}

    def head(self, features: Features, signature: Signature) -> BoxHead:
        points = len(signature.details.points)
        return BoxHead(feature_maps(features), signature.input.shape[1], len(signature.classes), points)

    def targets(self, samples: Sequence[Sample], signature: Signature) -> Tensor:
        """Maps over the cells, with the channels that `HEAT` and the constants after it name."""
        height, width = (side // STRIDE for side in samples[0].image.shape[:2])
        points = len(signature.details.points)
        targets = np.zeros((len(samples), POINTS + 3 * points, height, width), np.float32)
        targets[:, HEAT_WEIGHT] = 1
        tiled = isinstance(signature.input, ImageInput) and signature.input.tiles is not None
        for planes, sample in zip(targets, samples, strict=True):
            _encode_objects(planes, sample, points, tiled)
        return torch.from_numpy(targets)

    def criterion(self) -> Criterion:
        return choose_loss(self.config.loss, (), box_loss)


def _encode_objects(planes: NDArray[np.float32], sample: Sample, points: int, tiled: bool) -> None:
    if sample.boxes is None or sample.box_labels is None or not len(sample.boxes):
        return
    ys, xs = (np.arange(side, dtype=np.float32) + 0.5 for side in planes.shape[1:])
    ignored = np.zeros(len(sample.boxes), bool) if sample.ignored is None else sample.ignored
    if sample.shown is not None:
        lengths, half = sample.boxes[:, 2:] - sample.boxes[:, :2], STRIDE * min(planes.shape[1:]) / 2
        large = lengths.min(1) >= half
        if tiled:  # there may be no tile that holds more of a long object, so it has to be found piece by piece
            cut = (sample.boxes[:, :2] < 1) | (sample.boxes[:, 2:] > STRIDE * np.array(planes.shape[:0:-1]) - 1)
            uncut = lengths / np.where(cut, np.maximum(sample.shown, 1e-6)[:, None], 1)
            large |= (uncut.max(1) >= half) & (lengths.min(1) >= STRIDE / 2)
        ignored = ignored | ((sample.shown < _MIN_VISIBLE) & ~large)
    for left, top, right, bottom in sample.boxes[ignored] / STRIDE:
        planes[HEAT_WEIGHT, int(top) : math.ceil(bottom), int(left) : math.ceil(right)] = 0
    sample = sample.with_objects(~ignored)
    if sample.boxes is None or sample.box_labels is None or not len(sample.boxes):
        return
    cells = sample.boxes / STRIDE
    centres, sides = (cells[:, :2] + cells[:, 2:]) / 2, cells[:, 2:] - cells[:, :2]
    sigmas = np.maximum(np.maximum(0.35 * np.sqrt(sides), sides / 8), 0.5)
    across, down = _gaussians(xs, centres[:, :1], sigmas[:, :1]), _gaussians(ys, centres[:, 1:], sigmas[:, 1:])
    gaussians = down[:, :, None] * across[:, None, :]
    planes[HEAT] = heat = gaussians.max(0)
    rows, columns = np.nonzero(heat >= _POSITIVE_HEAT)
    assigned, cell_heat = gaussians[:, rows, columns].argmax(0), heat[rows, columns]
    cell_centres, assigned_boxes = np.stack([xs[columns], ys[rows]], 1), cells[assigned]
    values = np.zeros((len(rows), len(planes)), np.float32)
    values[:, HEAT] = cell_heat
    values[:, HEAT_WEIGHT] = np.minimum(2 / sigmas.prod(1), 1)[assigned]  # or large objects would drown small ones
    values[:, WEIGHT] = cell_heat / np.bincount(assigned, cell_heat)[assigned]
    values[:, LABEL] = sample.box_labels[assigned]
    values[:, SIDES] = np.concatenate([cell_centres - assigned_boxes[:, :2], assigned_boxes[:, 2:] - cell_centres], 1)
    if points and sample.points is not None:
        keypoints = sample.points[assigned, :points]
        offsets = (keypoints[..., :2] / STRIDE - cell_centres[:, None]) / (
            assigned_boxes[:, 2:] - assigned_boxes[:, :2]
        )[:, None]
        encoded = np.concatenate([offsets, keypoints[..., 2:] > 0], 2).reshape(len(rows), -1)
        values[:, POINTS : POINTS + encoded.shape[1]] = encoded
    planes[:, rows, columns] = values.T


def _gaussians(
    at: NDArray[np.floating], centres: NDArray[np.floating], sigmas: NDArray[np.floating]
) -> NDArray[np.floating]:
    """Gaussians along one axis, scaled to be 1 at the cell nearest each centre."""
    squares = (at - centres) ** 2
    return np.exp((squares.min(1, keepdims=True) - squares) / (2 * sigmas**2))
