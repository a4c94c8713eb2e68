"""Assigns the cells of a detector's output to objects, and encodes what each cell should answer."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenscast.labels.sample import Sample

STRIDE = 8

# The planes of the targets.
HEAT = 0  # 1 at an object's centre, falling off around it
HEAT_WEIGHT = 1  # the weight of the loss on the heat; 0 within a crowd
WEIGHT = 2  # of a cell among those near one object's centre, which add up to 1
LABEL = 3
SIDES = slice(4, 8)  # from the cell's centre to the left, top, right and bottom, in cells
SIDES_WEIGHT = 8  # of a cell among all those that one object's box touches, which add up to 1
BOX_PLANES = 9

_MIN_VISIBLE = 0.7  # an object that augmentation crops to less than this is ignored
_POSITIVE_HEAT = 0.1  # cells with at least this heat learn their object's class and box
_RIM = 0.5  # cells; every cell that a box touches learns its sides, or those just outside would vote it larger


class Assignment(NamedTuple):
    """The cells near the objects' centres. The arrays have an entry for each such cell."""

    sample: Sample  # with only the objects that are learnt
    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    objects: NDArray[np.intp]  # indices into the objects of `sample`
    weights: NDArray[np.floating]  # those of one object add up to 1


Gaussians = Callable[[Sample, tuple[int, ...]], tuple[NDArray[np.floating], NDArray[np.floating]]]
"""From a sample and the rows and columns of cells, gives each object's heat, N, H, W, and its two sigmas in cells."""


def heat_sigmas(sides: NDArray[np.floating]) -> NDArray[np.floating]:
    """How far the heat spreads along sides of these lengths, all in cells."""
    return np.maximum(np.maximum(0.35 * np.sqrt(sides), sides / 8), 0.5)


def box_gaussians(sample: Sample, cells: tuple[int, ...]) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
    assert sample.boxes is not None
    boxes = sample.boxes / STRIDE
    centres, sigmas = (boxes[:, :2] + boxes[:, 2:]) / 2, heat_sigmas(boxes[:, 2:] - boxes[:, :2])
    ys, xs = _cell_centres(cells)
    across, down = _gaussians(xs, centres[:, :1], sigmas[:, :1]), _gaussians(ys, centres[:, 1:], sigmas[:, 1:])
    return down[:, :, None] * across[:, None, :], sigmas


def encode_boxes(
    planes: NDArray[np.float32], sample: Sample, tiled: bool, gaussians: Gaussians = box_gaussians
) -> Assignment | None:
    """Fills the first `BOX_PLANES` of one sample's zeroed targets. Returns None if it has no object to learn."""
    planes[HEAT_WEIGHT] = 1
    if sample.boxes is None:
        return None
    ignored = _ignored(sample, sample.boxes, planes.shape[1:], tiled)
    for left, top, right, bottom in sample.boxes[ignored] / STRIDE:
        planes[HEAT_WEIGHT, int(top) : math.ceil(bottom), int(left) : math.ceil(right)] = 0
    sample = sample.with_objects(~ignored)
    if sample.boxes is None or sample.box_labels is None or not len(sample.boxes):
        return None
    heats, sigmas = gaussians(sample, planes.shape[1:])
    planes[HEAT] = heat = heats.max(0)
    rows, columns = np.nonzero(heat >= _POSITIVE_HEAT)
    objects, cell_heat = heats[:, rows, columns].argmax(0), heat[rows, columns]
    weights = cell_heat / np.bincount(objects, cell_heat)[objects]
    planes[HEAT_WEIGHT, rows, columns] = np.minimum(2 / sigmas.prod(1), 1)[objects]  # or large objects drown small ones
    planes[WEIGHT, rows, columns] = weights
    planes[LABEL, rows, columns] = sample.box_labels[objects]

    boxes, (ys, xs) = sample.boxes / STRIDE, _cell_centres(planes.shape[1:])
    in_column = (xs > boxes[:, :1] - _RIM) & (xs < boxes[:, 2:3] + _RIM)
    in_row = (ys > boxes[:, 1:2] - _RIM) & (ys < boxes[:, 3:] + _RIM)
    inside = heats * in_row[:, :, None] * in_column[:, None, :]
    owners = np.where(inside.any(0), inside.argmax(0), -1)
    owners[rows, columns] = objects
    _encode_sides(planes, boxes, owners)
    return Assignment(sample, rows, columns, objects, weights)


def _ignored(sample: Sample, boxes: NDArray[np.float32], cells: tuple[int, ...], tiled: bool) -> NDArray[np.bool_]:
    """Crowds, and small pieces that augmentation has left of an object."""
    ignored = np.zeros(len(boxes), bool) if sample.ignored is None else sample.ignored
    if sample.shown is None:
        return ignored
    lengths, half = boxes[:, 2:] - boxes[:, :2], STRIDE * min(cells) / 2
    large = lengths.min(1) >= half
    if tiled:  # there may be no tile that holds more of a long object, so it has to be found piece by piece
        cut = (boxes[:, :2] < 1) | (boxes[:, 2:] > STRIDE * np.array(cells[::-1]) - 1)
        uncut = lengths / np.where(cut, np.maximum(sample.shown, 1e-6)[:, None], 1)
        large |= (uncut.max(1) >= half) & (lengths.min(1) >= STRIDE / 2)
    return ignored | ((sample.shown < _MIN_VISIBLE) & ~large)


def _encode_sides(planes: NDArray[np.float32], boxes: NDArray[np.floating], owners: NDArray[np.intp]) -> None:
    """`owners` has each cell's index into `boxes`, or -1."""
    rows, columns = np.nonzero(owners >= 0)
    objects, at = owners[rows, columns], np.stack([columns, rows], 1) + 0.5
    planes[SIDES, rows, columns] = np.concatenate([at - boxes[objects, :2], boxes[objects, 2:] - at], 1).T
    planes[SIDES_WEIGHT, rows, columns] = 1 / np.bincount(objects)[objects]


def _cell_centres(cells: tuple[int, ...]) -> list[NDArray[np.float32]]:
    return [np.arange(side, dtype=np.float32) + 0.5 for side in cells]


def _gaussians(
    at: NDArray[np.floating], centres: NDArray[np.floating], sigmas: NDArray[np.floating]
) -> NDArray[np.floating]:
    """Gaussians along one axis, scaled to be 1 at the cell nearest each centre."""
    squares = (at - centres) ** 2
    return np.exp((squares.min(1, keepdims=True) - squares) / (2 * sigmas**2))
