"""Ops that crop, pad and resize."""

import math

import numpy as np

from lenscast.aug.fusion.lazy_sample import Fill, LazySample
from lenscast.aug.op import Move, Rng, between, param
from lenscast.aug.ops.geometry import FILL_DOC, Geometry
from lenscast.labels.geometry import scale_translate

MAX_SIDE = 4096


class ResizedCrop(Geometry):
    """Crop a random part of the picture and resize it to the full size."""

    min_area: float = param(0.35, 0.02, 1, "The smallest share of the picture that is kept.")
    max_area: float = param(1, 0.02, 1, "The largest share of the picture that is kept.")
    stretch: float = param(1.33, 1, 3, "The largest change of the aspect ratio, as a factor.")

    @property
    def zoom(self) -> float:
        return 1 / math.sqrt(min(self.min_area, self.max_area))

    def move(self, picture: LazySample, rng: Rng) -> Move:
        area = between(rng, self.min_area, self.max_area)
        ratio = min(self.stretch, 1 / area) ** between(rng, -1, 1)  # no further than still fits
        across, down = 1 / math.sqrt(area * ratio), math.sqrt(ratio / area)  # enlargements
        x, y = picture.width * (1 - across) * rng.random(), picture.height * (1 - down) * rng.random()
        return Move(scale_translate(x, y, across, down), picture.width, picture.height)


class BoxCrop(Geometry):
    """Crop at random, but keep objects whole."""

    min_side: float = param(0.5, 0.1, 1, "The smallest share of each side that is kept.")
    keep_all: bool = param(False, doc="Keep every object whole, not only one.")
    square: bool = param(False, doc="Cut a square.")

    @property
    def zoom(self) -> float:
        return 1 / self.min_side

    def move(self, picture: LazySample, rng: Rng) -> Move:
        image_size = np.array((picture.width, picture.height), np.float64)
        sides = between(rng, self.min_side, 1) * (np.full(2, image_size.min()) if self.square else image_size)
        boxes, pick, where = picture.boxes(), rng.random(), rng.random(2)
        first, last = np.zeros(2), image_size - sides  # where the crop may start
        if len(boxes):
            kept = boxes if self.keep_all else boxes[[int(pick * len(boxes))]]
            low, high = kept[:, :2].min(0), kept[:, 2:].max(0)
            sides = np.minimum(sides * max(1, ((high - low) / sides).max()), image_size)
            first, last = np.maximum(high - sides, 0), np.minimum(low, image_size - sides)
        x, y = first + (last - first) * where
        return Move(scale_translate(-x, -y), *sides.tolist())


class Crop(Geometry):
    """Cut a window of a fixed size, in the picture's own pixels."""

    width: int = param(224, 8, MAX_SIDE, "In pixels; a narrower picture keeps its width.")
    height: int = param(224, 8, MAX_SIDE, "In pixels; a lower picture keeps its height.")
    centre: bool = param(False, doc="Cut from the middle, not at random.")

    @property
    def zoom(self) -> float:
        return math.inf

    def move(self, picture: LazySample, rng: Rng) -> Move:
        width, height = min(self.width, picture.width), min(self.height, picture.height)
        across, down = (0.5, 0.5) if self.centre else rng.random(2)
        x, y = round(across * (picture.width - width)), round(down * (picture.height - height))
        return Move(scale_translate(-x, -y), width, height)


class Resize(Geometry):
    """Stretch to a size."""

    width: int = param(0, 0, MAX_SIDE, "In pixels; 0 keeps the aspect ratio. If both are 0, the input size is used.")
    height: int = param(0, 0, MAX_SIDE, "In pixels; 0 keeps the aspect ratio. If both are 0, the input size is used.")

    def move(self, picture: LazySample, rng: Rng) -> Move:
        width, height = _output_size(self.width, self.height, picture.width / picture.height, picture)
        return Move(scale_translate(0, 0, width / picture.width, height / picture.height), width, height)


class PadOp(Geometry):
    def run(self, lazy: LazySample, rng: Rng) -> None:
        move = self.move(lazy, rng)
        lazy.prepare_fill(move.fill)  # even for "edge", so that cropped pixels never show in the padding
        lazy.move(*move)


class PadSquare(PadOp):
    """Pad the shorter side until the picture is square."""

    centre: bool = param(True, doc="Pad both sides, not only the right or the bottom.")
    fill: Fill = param("grey", doc=FILL_DOC)

    def move(self, picture: LazySample, rng: Rng) -> Move:
        side = max(picture.width, picture.height)
        x, y = (side - picture.width) // 2, (side - picture.height) // 2
        return Move(scale_translate(x, y) if self.centre else scale_translate(), side, side, self.fill)


class Letterbox(PadOp):
    """Fit the picture into a size without stretching it, and pad the rest."""

    width: int = param(0, 0, MAX_SIDE, "In pixels; 0 takes the height, or the network's size if both are 0.")
    height: int = param(0, 0, MAX_SIDE, "In pixels; 0 takes the width, or the network's size if both are 0.")
    fill: Fill = param("grey", doc=FILL_DOC)

    def move(self, picture: LazySample, rng: Rng) -> Move:
        width, height = _output_size(self.width, self.height, 1, picture)
        scale = min(width / picture.width, height / picture.height)
        x, y = (width - picture.width * scale) // 2, (height - picture.height * scale) // 2
        return Move(scale_translate(max(x, 0), max(y, 0), scale, scale), width, height, self.fill)


def _output_size(width: float, height: float, aspect: float, picture: LazySample) -> tuple[float, float]:
    if not width and not height:
        if picture.target:
            return picture.target
        width = picture.width if aspect != 1 else max(picture.width, picture.height)
    return width or height * aspect, height or width / aspect
