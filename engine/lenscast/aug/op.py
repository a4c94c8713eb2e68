"""The base classes of ops. An op defines its parameters and its matrix or pixel function."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from lenscast.aug.fusion.lazy_sample import Fill, LazySample
from lenscast.aug.fusion.warp import Pixels, size_of
from lenscast.aug.plan import Augmentation, DirectCall
from lenscast.aug.plan import Rng as Rng
from lenscast.core.errors import LenscastError
from lenscast.labels.geometry import Matrix
from lenscast.labels.sample import Sample


def param(default: Any, low: float | None = None, high: float | None = None, doc: str = "") -> Any:
    """Declare an op's parameter: its default, its limits (which give the editor a slider) and its description."""
    return Field(default, ge=low, le=high, description=doc or None)


def between(rng: Rng, low: float, high: float) -> float:
    """Draw a uniform random number. The limits may be in either order."""
    return low + (high - low) * rng.random()


class Op(BaseModel, Augmentation):
    """Transforms a `Sample` using a random generator. Annotated class attributes are its parameters.

    Threads share an op and a cache shares the arrays, so an op must keep no state and never modify its input.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    family: ClassVar[str] = "Your ops"  # its heading in the editor
    default_probability: ClassVar[float] = 1.0  # used when the editor adds the op
    moves: ClassVar[bool] = True  # whether it may move pixels or depends on the picture's shape

    @property
    def title(self) -> str:
        return type(self).__name__

    def apply(self, sample: Sample, rng: Rng) -> Sample:
        raise NotImplementedError(f"{type(self).__name__} needs an apply(sample, rng) method")

    def plan(self, rng: Rng) -> Sequence["Op"]:
        """Return the ops to run for one draw. A policy such as RandAugment returns other ops than itself."""
        return (self,)

    def run(self, lazy: LazySample, rng: Rng) -> None:
        result = self.apply(replace(lazy.materialize()), rng)
        if not isinstance(result, Sample):
            raise TypeError(f"apply should return a Sample, not {type(result).__name__}")
        _check_image(result.image)
        if result.mask is not None and result.mask.shape[:2] != result.image.shape[:2]:
            raise TypeError("the mask should keep the image's size; a GeometricOp moves every label for you")
        lazy.update(result)

    def direct(self, bgr: bool) -> DirectCall | None:
        """Return a function that handles an array or a PIL image directly, or None to go through a `Sample`."""
        return None


class Move(NamedTuple):
    """A 3x3 matrix from the old image to the new one, the new size, and the fill for uncovered areas."""

    matrix: Matrix
    width: float
    height: float
    fill: Fill = "edge"


class GeometricOp(Op):
    """Returns a 3x3 matrix. Consecutive geometric ops fuse into one warp, and labels move with the pixels."""

    def move(self, picture: LazySample, rng: Rng) -> Move:
        """`picture` offers `width`, `height` and `boxes()`."""
        raise NotImplementedError(f"{type(self).__name__} needs a move(picture, rng) method")

    def run(self, lazy: LazySample, rng: Rng) -> None:
        lazy.move(*self.move(lazy, rng))


class ColourOp(Op):
    """Returns a 4x4 matrix over (R, G, B, 1), in levels from 0 to 255. Consecutive colour ops fuse into one."""

    moves: ClassVar[bool] = False

    def colours(self, picture: LazySample, rng: Rng) -> Matrix:
        """`picture` offers `mean()`."""
        raise NotImplementedError(f"{type(self).__name__} needs a colours(picture, rng) method")

    def run(self, lazy: LazySample, rng: Rng) -> None:
        lazy.recolour(self.colours(lazy, rng))


class PixelOp(Op):
    """Changes pixel values without moving anything."""

    moves: ClassVar[bool] = False

    def pixels(self, image: Pixels, rng: Rng) -> Pixels:
        """Map an H, W, 3 RGB uint8 image to one of the same shape. A custom op gets a copy, and may modify it."""
        raise NotImplementedError(f"{type(self).__name__} needs a pixels(image, rng) method")

    def apply(self, sample: Sample, rng: Rng) -> Sample:
        built_in = type(self).__module__.startswith("lenscast.")
        image = self.pixels(sample.image if built_in else sample.image.copy(), rng)
        _check_image(image)
        if size_of(image) != size_of(sample.image):
            raise TypeError("a PixelOp keeps the picture's size; to move labels too, make it a GeometricOp")
        return replace(sample, image=image)


class MixingOp(Op):
    """Combines a sample with others, which have been through the preceding steps of the chain."""

    moves: ClassVar[bool] = False

    def mix(self, sample: Sample, draw: Callable[[], Sample], rng: Rng) -> Sample:
        """`draw()` gives another sample of the same size."""
        raise NotImplementedError(f"{type(self).__name__} needs a mix(sample, draw, rng) method")

    def run(self, lazy: LazySample, rng: Rng) -> None:
        draw_partner = lazy.draw_partner
        if draw_partner is None:
            raise LenscastError(f"{type(self).__name__} mixes samples: give the chain others, as in others=samples.")
        sample = lazy.materialize()
        lazy.update(self.mix(sample, lambda: draw_partner().materialize(size_of(sample.image)), rng))


def _check_image(image: object) -> None:
    if not (isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,) and image.size):
        found = f"{image.dtype} {image.shape}" if isinstance(image, np.ndarray) else type(image).__name__
        raise TypeError(f"the image should be a uint8 array of height, width and 3, not {found}")
