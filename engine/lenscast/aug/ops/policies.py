"""Published recipes that pick their own ops. The ranges are those of torchvision's versions."""

import math
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from lenscast.aug.fusion.lazy_sample import Draft
from lenscast.aug.op import ColourOp, GeometricOp, Move, Op, Rng, param
from lenscast.aug.ops.colour import enhanced
from lenscast.aug.ops.degradation import Sharpen
from lenscast.aug.ops.light import AutoContrast, Equalize, Posterize, Solarize
from lenscast.labels.geometry import Matrix, about, place, turn


class Ranges(NamedTuple):
    """What the full strength means."""

    degrees: float
    shear: float
    shift: float  # share of a side
    colour: float
    bits_lost: int


class ExactMove(GeometricOp):
    degrees: float = 0
    shear_x: float = 0
    shear_y: float = 0
    right: float = 0
    down: float = 0

    def move(self, picture: Draft, rng: Rng) -> Move:
        width, height = picture.width, picture.height
        slant = about(width / 2, height / 2, 1, self.shear_x, self.shear_y, 1)
        shift = place(self.right * width, self.down * height)
        return Move(shift @ turn(width / 2, height / 2, self.degrees) @ slant, width, height)


class ExactColour(ColourOp):
    light: float = 1
    harshness: float = 1
    strength: float = 1

    def colours(self, picture: Draft, rng: Rng) -> Matrix:
        return enhanced(picture, self.light, self.harshness, self.strength)


def one_op(strength: float, ranges: Ranges, rng: Rng) -> Op:
    """One of the fourteen ops that both recipes choose from, at a strength from 0 to 1."""
    signed = math.copysign(strength, rng.random() - 0.5)
    factor = 1 + signed * ranges.colour
    choices: tuple[tuple[type[Op], dict[str, float]], ...] = (
        (ExactMove, {}),
        (ExactMove, {"degrees": signed * ranges.degrees}),
        (ExactMove, {"shear_x": signed * ranges.shear}),
        (ExactMove, {"shear_y": signed * ranges.shear}),
        (ExactMove, {"right": signed * ranges.shift}),
        (ExactMove, {"down": signed * ranges.shift}),
        (ExactColour, {"light": factor}),
        (ExactColour, {"harshness": factor}),
        (ExactColour, {"strength": factor}),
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
        return [one_op(self.magnitude / 30, Ranges(30, 0.3, 0.45, 0.9, 4), rng) for _ in range(self.num_ops)]


class TrivialAugment(Op):
    """Apply one op, picked at random, at a random strength."""

    family: ClassVar[str] = "Policies"

    strength: float = param(1, 0, 1, "The greatest strength; 1 is the published, wide range.")

    def plan(self, rng: Rng) -> Sequence[Op]:
        return [one_op(self.strength * rng.random(), Ranges(135, 0.99, 1 / 7, 0.99, 6), rng)]
