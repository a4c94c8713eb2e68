"""Steps that convert between image types. They matter only when a chain is called directly on an image."""

from typing import Any, ClassVar

import numpy as np
from PIL import Image

from lenscast.aug import image_types
from lenscast.aug.fusion.lazy_sample import LazySample
from lenscast.aug.op import ColourOp, Op, Rng
from lenscast.aug.plan import DirectCall
from lenscast.labels.geometry import Matrix


class Conversion(Op):
    family: ClassVar[str] = "Conversions"
    moves: ClassVar[bool] = False

    def run(self, lazy: LazySample, rng: Rng) -> None:
        """Do nothing, because a `Sample` has only one representation."""


class Cv2Pil(Conversion):
    """Convert to a PIL image. A Sample is left unchanged."""

    def direct(self, bgr: bool) -> DirectCall:
        return lambda value, rng: image_types.map_image(
            value, lambda image: Image.fromarray(image_types.to_pixels(image, bgr))
        )


class Pil2Cv(Conversion):
    """Convert to an array. A Sample is left unchanged."""

    def direct(self, bgr: bool) -> DirectCall:
        return lambda value, rng: image_types.map_image(
            value, lambda image: image_types.to_array(image_types.to_pixels(image, bgr), bgr)
        )


class GatherToList(Conversion):
    """Collect several inputs into one list. A Sample is left unchanged."""

    def direct(self, bgr: bool) -> DirectCall:
        def gather(value: Any, rng: Rng) -> list[Any]:
            return list(value) if isinstance(value, list | tuple) else [value]

        return gather


class RGB2BGR(ColourOp):
    """Swap red and blue."""

    family: ClassVar[str] = "Conversions"

    def colours(self, picture: LazySample, rng: Rng) -> Matrix:
        return np.eye(4)[[2, 1, 0, 3]]


class BGR2RGB(RGB2BGR):
    """Swap blue and red."""
