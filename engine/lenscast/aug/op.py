"""The kinds of op. An op states its parameters and its matrix or pixel function; shared code does the rest."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from lenscast.aug.fusion.lazy_sample import Draft, Fill
from lenscast.aug.fusion.warp import Pixels, size_of
from lenscast.aug.plan import Direct, Planner
from lenscast.aug.plan import Rng as Rng
from lenscast.core.errors import LenscastError
from lenscast.labels.geometry import Matrix
from lenscast.labels.sample import Sample


def param(default: Any, low: float | None = None, high: float | None = None, doc: str = "") -> Any:
    """A parameter's default, its limits (which give the editor a slider), and a line that says what it does."""
    return Field(default, ge=low, le=high, description=doc or None)


def between(rng: Rng, low: float, high: float) -> float:
    """A uniform draw; the limits may come in either order."""
    return low + (high - low) * rng.random()


class Op(BaseModel, Planner):
    """A `Sample` and a random generator in, a `Sample` out. Annotated class attributes are its parameters.

    Threads share an op, and arrays are shared with a cache: keep no state, and never write into an input.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    family: ClassVar[str] = "Your ops"  # its heading in the editor
    usual_chance: ClassVar[float] = 1.0  # what the editor gives it when it is added
    moves: ClassVar[bool] = True  # whether it may move pixels or depends on the picture's shape

    @property
    def title(self) -> str:
        return type(self).__name__

    def apply(self, sample: Sample, rng: Rng) -> Sample:
        raise NotImplementedError(f"{type(self).__name__} needs an apply(sample, rng) method")

    def plan(self, rng: Rng) -> Sequence["Op"]:
        """The ops that one draw runs; a policy picks others in its place."""
        return (self,)

    def run(self, draft: Draft, rng: Rng) -> None:
        result = self.apply(replace(draft.settle()), rng)
        if not isinstance(result, Sample):
            raise TypeError(f"apply should return a Sample, not {type(result).__name__}")
        _check(result.image)
        if result.mask is not None and result.mask.shape[:2] != result.image.shape[:2]:
            raise TypeError("the mask should keep the image's size; a GeometricOp moves every label for you")
        draft.update(result)

    def direct(self, bgr: bool) -> Direct | None:
        """How it treats an array or image in a direct call, if not by way of a `Sample`."""
        return None


class Move(NamedTuple):
    """A 3x3 matrix from the old picture to the new, the new one's size, and what fills its empty parts."""

    matrix: Matrix
    width: float
    height: float
    fill: Fill = "edge"


class GeometricOp(Op):
    """Gives a matrix. Neighbours fuse into one warp, and every label moves with it."""

    def move(self, picture: Draft, rng: Rng) -> Move:
        """`picture` offers `width`, `height` and `boxes()`."""
        raise NotImplementedError(f"{type(self).__name__} needs a move(picture, rng) method")

    def run(self, draft: Draft, rng: Rng) -> None:
        draft.move(*self.move(draft, rng))


class ColourOp(Op):
    """Gives a 4x4 matrix over (R, G, B, 1), in levels from 0 to 255. Neighbours fuse into one."""

    moves: ClassVar[bool] = False

    def colours(self, picture: Draft, rng: Rng) -> Matrix:
        """`picture` offers `mean()`."""
        raise NotImplementedError(f"{type(self).__name__} needs a colours(picture, rng) method")

    def run(self, draft: Draft, rng: Rng) -> None:
        draft.recolour(self.colours(draft, rng))


class PixelOp(Op):
    """Changes pixels and leaves everything where it is."""

    moves: ClassVar[bool] = False

    def pixels(self, image: Pixels, rng: Rng) -> Pixels:
        """H, W, 3 RGB bytes in, the same shape out. An op of your own gets a copy, and may draw on it."""
        raise NotImplementedError(f"{type(self).__name__} needs a pixels(image, rng) method")

    def apply(self, sample: Sample, rng: Rng) -> Sample:
        built_in = type(self).__module__.startswith("lenscast.")
        image = self.pixels(sample.image if built_in else sample.image.copy(), rng)
        _check(image)
        if size_of(image) != size_of(sample.image):
            raise TypeError("a PixelOp keeps the picture's size; to move labels too, make it a GeometricOp")
        return replace(sample, image=image)


class MixingOp(Op):
    """Combines a sample with others, which have been through the steps before this one."""

    moves: ClassVar[bool] = False

    def mix(self, sample: Sample, draw: Callable[[], Sample], rng: Rng) -> Sample:
        """`draw()` gives another sample of the same size."""
        raise NotImplementedError(f"{type(self).__name__} needs a mix(sample, draw, rng) method")

    def run(self, draft: Draft, rng: Rng) -> None:
        partner = draft.partner
        if partner is None:
            raise LenscastError(f"{type(self).__name__} mixes samples: give the chain others, as in others=samples.")
        sample = draft.settle()
        draft.update(self.mix(sample, lambda: partner().settle(size_of(sample.image)), rng))


def _check(image: object) -> None:
    if not (isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,) and image.size):
        found = f"{image.dtype} {image.shape}" if isinstance(image, np.ndarray) else type(image).__name__
        raise TypeError(f"the image should be a uint8 array of height, width and 3, not {found}")
