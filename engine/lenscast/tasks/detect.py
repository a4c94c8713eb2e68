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
from lenscast.loss import boxes
from lenscast.loss.choice import Criterion, choose_loss
from lenscast.models.dense import DenseTask, maps_of
from lenscast.models.network import Head
from lenscast.models.pyramid import WIDTHS, Pyramid, block
from lenscast.models.task import too_few
from lenscast.project import Project
from lenscast.runtime.prepared import Size
from lenscast.runtime.signature import ImageInput, Signature

STRIDE = 8
_SMALL_OBJECT = 28  # pixels of the input that nine boxes in ten should measure, and half of each class
_LEAST_SIDE = 320  # of a square of the input's area
_MOSTLY_SHOWN = 0.7  # labellers differ on whether a sliver at the edge counts, so those that we cut do not
_NEAR = 0.1  # cells at least this hot learn their object's class and box


class BoxHead(Head):
    def __init__(self, maps: list[Tensor], height: int, classes: int, points: int) -> None:
        super().__init__()
        width = WIDTHS[STRIDE]
        self.pyramid, self.tower = Pyramid(maps, height, STRIDE), block(width, width)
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
        return too_few("boxes", self.classes, counts)

    def scale_needed(self, train: Sequence[Record], shape: Size) -> float:
        shares: defaultdict[str, list[float]] = defaultdict(list)  # of a window's area, by class
        for record in train:
            for each in record.shapes or ():
                left, top, right, bottom = each.box
                shares[each.label].append((right - left) * (bottom - top) / math.prod(self.window_size(record)))
        small = min(np.percentile(np.concatenate(list(shares.values())), 10), *map(np.median, shares.values()))
        side = max(_LEAST_SIDE, _SMALL_OBJECT / math.sqrt(max(small, 1e-9)))
        return side / math.sqrt(math.prod(shape))

    def particulars(self, project: Project, train: Sequence[Record]) -> dict[str, Any]:
        count = max((len(shape.points or ()) for record in train for shape in record.shapes or ()), default=0)
        names = list(project.details.get("keypoints", ()))[:count]
        names += [f"point {number + 1}" for number in range(len(names), count)]
        return {"thresholds": {"score": 0.3}, "details": {"points": names} if names else {}}

    def head(self, features: Features, signature: Signature) -> BoxHead:
        points = len(signature.details.get("points", ()))
        return BoxHead(maps_of(features), signature.input.shape[1], len(signature.classes), points)

    def targets(self, samples: Sequence[Sample], signature: Signature) -> Tensor:
        """Laid out as `loss.boxes` says."""
        height, width = (side // STRIDE for side in samples[0].image.shape[:2])
        points = len(signature.details.get("points", ()))
        targets = np.zeros((len(samples), boxes.POINTS + 3 * points, height, width), np.float32)
        targets[:, boxes.COUNTS] = 1
        tiled = isinstance(signature.input, ImageInput) and signature.input.tiles is not None
        for planes, sample in zip(targets, samples, strict=True):
            _draw_objects(planes, sample, points, tiled)
        return torch.from_numpy(targets)

    def criterion(self) -> Criterion:
        return choose_loss(self.config.loss, (), boxes.box_loss)


def _draw_objects(planes: NDArray[np.float32], sample: Sample, points: int, tiled: bool) -> None:
    if sample.boxes is None or sample.box_labels is None or not len(sample.boxes):
        return
    ys, xs = (np.arange(side, dtype=np.float32) + 0.5 for side in planes.shape[1:])
    unsure = np.zeros(len(sample.boxes), bool) if sample.ignored is None else sample.ignored
    if sample.shown is not None:
        lengths, half = sample.boxes[:, 2:] - sample.boxes[:, :2], STRIDE * min(planes.shape[1:]) / 2
        large = lengths.min(1) >= half
        if tiled:  # there may be no tile that holds more of a long object, so it has to be found piece by piece
            cut = (sample.boxes[:, :2] < 1) | (sample.boxes[:, 2:] > STRIDE * np.array(planes.shape[:0:-1]) - 1)
            whole = lengths / np.where(cut, np.maximum(sample.shown, 1e-6)[:, None], 1)
            large |= (whole.max(1) >= half) & (lengths.min(1) >= STRIDE / 2)
        unsure = unsure | ((sample.shown < _MOSTLY_SHOWN) & ~large)
    for left, top, right, bottom in sample.boxes[unsure] / STRIDE:
        planes[boxes.COUNTS, int(top) : math.ceil(bottom), int(left) : math.ceil(right)] = 0
    sample = sample.with_objects(~unsure)
    if sample.boxes is None or sample.box_labels is None or not len(sample.boxes):
        return
    cells = sample.boxes / STRIDE
    centres, sides = (cells[:, :2] + cells[:, 2:]) / 2, cells[:, 2:] - cells[:, :2]
    spreads = np.maximum(np.maximum(0.35 * np.sqrt(sides), sides / 8), 0.5)
    across, down = _bumps(xs, centres[:, :1], spreads[:, :1]), _bumps(ys, centres[:, 1:], spreads[:, 1:])
    bumps = down[:, :, None] * across[:, None, :]
    planes[boxes.HEAT] = heat = bumps.max(0)
    rows, columns = np.nonzero(heat >= _NEAR)
    owners, near = bumps[:, rows, columns].argmax(0), heat[rows, columns]
    spots, owned = np.stack([xs[columns], ys[rows]], 1), cells[owners]
    values = np.zeros((len(rows), len(planes)), np.float32)
    values[:, boxes.HEAT] = near
    values[:, boxes.COUNTS] = np.minimum(2 / spreads.prod(1), 1)[owners]  # or large objects would drown small ones
    values[:, boxes.WEIGHT] = near / np.bincount(owners, near)[owners]
    values[:, boxes.LABEL] = sample.box_labels[owners]
    values[:, boxes.SIDES] = np.concatenate([spots - owned[:, :2], owned[:, 2:] - spots], 1)
    if points and sample.points is not None:
        marks = sample.points[owners, :points]
        offsets = (marks[..., :2] / STRIDE - spots[:, None]) / (owned[:, 2:] - owned[:, :2])[:, None]
        given = np.concatenate([offsets, marks[..., 2:] > 0], 2).reshape(len(rows), -1)
        values[:, boxes.POINTS : boxes.POINTS + given.shape[1]] = given
    planes[:, rows, columns] = values.T


def _bumps(
    at: NDArray[np.floating], centres: NDArray[np.floating], spreads: NDArray[np.floating]
) -> NDArray[np.floating]:
    """Along one axis, 1 at the cell nearest each centre."""
    squares = (at - centres) ** 2
    return np.exp((squares.min(1, keepdims=True) - squares) / (2 * spreads**2))
