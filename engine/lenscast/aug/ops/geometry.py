"""Flips, turns and warps that keep the picture's content."""

import math
from dataclasses import replace
from typing import ClassVar

import cv2
import numpy as np

from lenscast.aug.fusion.lazy_sample import Draft, Fill
from lenscast.aug.op import GeometricOp, Move, Rng, between, param
from lenscast.labels.geometry import FACE_MIRROR, about, corners, place, turn

FILL = "What shows where the picture does not reach."


class Geometry(GeometricOp):
    family: ClassVar[str] = "Geometry"


class Flip(Geometry):
    """Mirror left and right."""

    usual_chance: ClassVar[float] = 0.5

    def move(self, picture: Draft, rng: Rng) -> Move:
        return Move(place(picture.width, 0, -1, 1), picture.width, picture.height)


class FaceFlip(Flip):
    """Mirror a face. Five landmarks swap as eyes, nose and mouth corners do, unless the data says otherwise."""

    def run(self, draft: Draft, rng: Rng) -> None:
        sample = draft.sample
        if sample.points is not None and sample.mirror is None and sample.points.shape[1] == len(FACE_MIRROR):
            draft.sample = replace(sample, mirror=FACE_MIRROR)
        super().run(draft, rng)


class VerticalFlip(Geometry):
    """Mirror top and bottom."""

    usual_chance: ClassVar[float] = 0.5

    def move(self, picture: Draft, rng: Rng) -> Move:
        return Move(place(0, picture.height, 1, -1), picture.width, picture.height)


class QuarterTurn(Geometry):
    """Turn by a random number of quarters, for things that have no upright."""

    turns: int = param(0, 0, 3, "Clockwise quarters; 0 draws any of the four positions.")

    def move(self, picture: Draft, rng: Rng) -> Move:
        matrix, width, height = place(), picture.width, picture.height
        for _ in range(self.turns or rng.integers(4)):
            matrix, width, height = np.array(((0, -1, height), (1, 0, 0), (0, 0, 1))) @ matrix, height, width
        return Move(matrix, width, height)


class Rotate(Geometry):
    """Turn about the centre."""

    degrees: float = param(10, 0, 180, "The largest angle, either way.")
    expand: bool = param(False, doc="Grow the frame so that no corner is lost.")
    fill: Fill = param("edge", doc=FILL)

    def move(self, picture: Draft, rng: Rng) -> Move:
        width, height = picture.width, picture.height
        matrix = turn(width / 2, height / 2, between(rng, -self.degrees, self.degrees))
        if self.expand:
            width, height = (np.abs(matrix[:2, :2]) @ (width, height)).tolist()
            matrix = place((width - picture.width) / 2, (height - picture.height) / 2) @ matrix
        return Move(matrix, width, height, self.fill)


class Affine(Geometry):
    """Turn, scale, slant and shift."""

    degrees: float = param(5, 0, 180, "The largest angle, either way.")
    scale: float = param(0.1, 0, 0.9, "The most that it grows or shrinks, as a share of its size.")
    shear: float = param(5, 0, 45, "The largest sideways slant, in degrees.")
    translate: float = param(0.05, 0, 0.5, "The largest shift, as a share of each side.")
    fill: Fill = param("edge", doc=FILL)

    @property
    def zoom(self) -> float:
        return 1 + self.scale

    def move(self, picture: Draft, rng: Rng) -> Move:
        width, height = picture.width, picture.height
        angle, growth, slant, right, down = rng.uniform(-1, 1, 5).tolist()
        shift = place(right * self.translate * width, down * self.translate * height)
        turned = turn(width / 2, height / 2, angle * self.degrees, 1 + growth * self.scale)
        slanted = about(width / 2, height / 2, 1, math.tan(math.radians(slant * self.shear)), 0, 1)
        return Move(shift @ turned @ slanted, width, height, self.fill)


class Perspective(Geometry):
    """Look at the picture from an angle."""

    amount: float = param(0.1, 0, 0.3, "The most that a corner moves inwards, as a share of each side.")
    fill: Fill = param("edge", doc=FILL)

    def move(self, picture: Draft, rng: Rng) -> Move:
        frame = corners(picture.width, picture.height)
        inwards = (frame[2] - 2 * frame) * rng.random((4, 2), np.float32) * self.amount
        matrix = np.asarray(cv2.getPerspectiveTransform(frame, frame + inwards), np.float64)
        return Move(matrix, picture.width, picture.height, self.fill)
