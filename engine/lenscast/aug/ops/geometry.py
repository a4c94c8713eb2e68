"""Flips, rotations, and affine and perspective warps."""

import math
from dataclasses import replace
from typing import ClassVar

import cv2
import numpy as np

from lenscast.aug.fusion.lazy_sample import Fill, LazySample
from lenscast.aug.op import GeometricOp, Move, Rng, between, param
from lenscast.labels.geometry import FACE_MIRROR, corners, linear_about, rotation_matrix, scale_translate

FILL_DOC = "The fill for areas outside the picture."


class Geometry(GeometricOp):
    family: ClassVar[str] = "Geometry"


class Flip(Geometry):
    """Flip horizontally (mirror left and right)."""

    default_probability: ClassVar[float] = 0.5

    def move(self, picture: LazySample, rng: Rng) -> Move:
        return Move(scale_translate(picture.width, 0, -1, 1), picture.width, picture.height)


class FaceFlip(Flip):
    """Flip a face horizontally and swap its five landmarks, unless the data defines its own pairs."""

    def run(self, lazy: LazySample, rng: Rng) -> None:
        sample = lazy.sample
        if sample.points is not None and sample.mirror is None and sample.points.shape[1] == len(FACE_MIRROR):
            lazy.sample = replace(sample, mirror=FACE_MIRROR)
        super().run(lazy, rng)


class VerticalFlip(Geometry):
    """Flip vertically (mirror top and bottom)."""

    default_probability: ClassVar[float] = 0.5

    def move(self, picture: LazySample, rng: Rng) -> Move:
        return Move(scale_translate(0, picture.height, 1, -1), picture.width, picture.height)


class QuarterTurn(Geometry):
    """Rotate by a random multiple of 90 degrees, for objects that have no fixed orientation."""

    turns: int = param(0, 0, 3, "Clockwise quarter turns; 0 picks one of the four orientations at random.")

    def move(self, picture: LazySample, rng: Rng) -> Move:
        matrix, width, height = scale_translate(), picture.width, picture.height
        for _ in range(self.turns or rng.integers(4)):
            matrix, width, height = np.array(((0, -1, height), (1, 0, 0), (0, 0, 1))) @ matrix, height, width
        return Move(matrix, width, height)


class Rotate(Geometry):
    """Rotate about the centre."""

    degrees: float = param(10, 0, 180, "The largest angle, either way.")
    expand: bool = param(False, doc="Grow the frame so that no corner is lost.")
    fill: Fill = param("edge", doc=FILL_DOC)

    def move(self, picture: LazySample, rng: Rng) -> Move:
        width, height = picture.width, picture.height
        matrix = rotation_matrix(width / 2, height / 2, between(rng, -self.degrees, self.degrees))
        if self.expand:
            width, height = (np.abs(matrix[:2, :2]) @ (width, height)).tolist()
            matrix = scale_translate((width - picture.width) / 2, (height - picture.height) / 2) @ matrix
        return Move(matrix, width, height, self.fill)


class Affine(Geometry):
    """Rotate, scale, shear and translate."""

    degrees: float = param(5, 0, 180, "The largest angle, either way.")
    scale: float = param(0.1, 0, 0.9, "The largest change of size, as a share of the size.")
    shear: float = param(5, 0, 45, "The largest horizontal shear, in degrees.")
    translate: float = param(0.05, 0, 0.5, "The largest shift, as a share of each side.")
    fill: Fill = param("edge", doc=FILL_DOC)

    @property
    def zoom(self) -> float:
        return 1 + self.scale

    def move(self, picture: LazySample, rng: Rng) -> Move:
        width, height = picture.width, picture.height
        angle, scale, shear, right, down = rng.uniform(-1, 1, 5).tolist()
        shift = scale_translate(right * self.translate * width, down * self.translate * height)
        rotated = rotation_matrix(width / 2, height / 2, angle * self.degrees, 1 + scale * self.scale)
        sheared = linear_about(width / 2, height / 2, 1, math.tan(math.radians(shear * self.shear)), 0, 1)
        return Move(shift @ rotated @ sheared, width, height, self.fill)


class Perspective(Geometry):
    """Apply a random perspective warp."""

    amount: float = param(0.1, 0, 0.3, "The most that a corner moves inwards, as a share of each side.")
    fill: Fill = param("edge", doc=FILL_DOC)

    def move(self, picture: LazySample, rng: Rng) -> Move:
        frame = corners(picture.width, picture.height)
        inwards = (frame[2] - 2 * frame) * rng.random((4, 2), np.float32) * self.amount
        matrix = np.asarray(cv2.getPerspectiveTransform(frame, frame + inwards), np.float64)
        return Move(matrix, picture.width, picture.height, self.fill)
