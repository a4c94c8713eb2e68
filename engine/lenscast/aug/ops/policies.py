"""RandAugment and TrivialAugment. Their magnitude ranges are those of torchvision."""

import math
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from lenscast.aug.fusion.lazy_sample import LazySample
from lenscast.aug.op import ColourOp, GeometricOp, Move, Op, Rng, param
from lenscast.aug.ops.colour import enhance_matrix
from lenscast.aug.ops.degradation import Sharpen
from lenscast.aug.ops.light import AutoContrast, Equalize, Posterize, Solarize
from lenscast.labels.geometry import Matrix, linear_about, rotation_matrix, scale_translate


class MagnitudeRanges(NamedTuple):
    """The magnitude of each kind of op at full strength."""

    degrees: float
    shear: float
    shift: float  # share of a side
    colour: float
    bits_lost: int


class FixedAffine(GeometricOp):
    degrees: float = 0
    shear_x: float = 0
    shear_y: float = 0
    right: float = 0
    down: float = 0

    def move(self, picture: LazySample, rng: Rng) -> Move:
        width, height = picture.width, picture.height
        shear = linear_about(width / 2, height / 2, 1, self.shear_x, self.shear_y, 1)
        shift = scale_translate(self.right * width, self.down * height)
        return Move(shift @ rotation_matrix(width / 2, height / 2, self.degrees) @ shear, width, height)


class FixedColour(ColourOp):
    brightness: float = 1
    contrast: float = 1
    saturation: float = 1

    def colours(self, picture: LazySample, rng: Rng) -> Matrix:
        return enhance_matrix(picture, self.brightness, self.contrast, self.saturation)


def _random_op(strength: float, ranges: MagnitudeRanges, rng: Rng) -> Op:
    """Pick one of the fourteen ops of both policies, at a strength from 0 to 1."""
    signed = math.copysign(strength, rng.random() - 0.5)
    factor = 1 + signed * ranges.colour
    choices: tuple[tuple[type[Op], dict[str, float]], ...] = (
        (FixedAffine, {}),
        (FixedAffine, {"degrees": signed * ranges.degrees}),
        (FixedAffine, {"shear_x": signed * ranges.shear}),
        (FixedAffine, {"shear_y": signed * ranges.shear}),
        (FixedAffine, {"right": signed * ranges.shift}),
        (FixedAffine, {"down": signed * ranges.shift}),
        (FixedColour, {"brightness": factor}),
        (FixedColour, {"contrast": factor}),
        (FixedColour, {"saturation": factor}),
        (Sharpen, {"amount": factor - 1}),
        (Posterize, {"bits": 8 - round(strength * ranges.bits_lost)}),
        (Solarize, {"threshold": round(256 * (1 - strength))}),
        (AutoContrast, {}),
        (Equalize, {}),
    )
    kind, params = choices[int(rng.random() * len(choices))]
    return kind(**params)


class RandAugment(Op):
    """Apply a few ops, picked at random, at one strength."""

    family: ClassVar[str] = "Policies"

    num_ops: int = param(2, 1, 6, "How many ops each draw applies.")
    magnitude: int = param(9, 0, 30, "Their strength.")

    def plan(self, rng: Rng) -> Sequence[Op]:
        return [
            _random_op(self.magnitude / 30, MagnitudeRanges(30, 0.3, 0.45, 0.9, 4), rng) for _ in range(self.num_ops)
        ]


class TrivialAugment(Op):
    """Apply one op, picked at random, at a random strength."""

    family: ClassVar[str] = "Policies"

    strength: float = param(1, 0, 1, "The greatest strength; 1 is the published, wide range.")

    def plan(self, rng: Rng) -> Sequence[Op]:
        return [_random_op(self.strength * rng.random(), MagnitudeRanges(135, 0.99, 1 / 7, 0.99, 6), rng)]
