"""Steps that change the form of a picture. Built-in steps need none; a direct call returns what the last one made."""

from typing import Any, ClassVar

import numpy as np
from PIL import Image

from lenscast.aug import image_types
from lenscast.aug.fusion.lazy_sample import Draft
from lenscast.aug.op import ColourOp, Op, Rng
from lenscast.aug.plan import Direct
from lenscast.labels.geometry import Matrix


class Conversion(Op):
    family: ClassVar[str] = "Conversions"
    moves: ClassVar[bool] = False

    def run(self, draft: Draft, rng: Rng) -> None:
        """A sample has only one form."""


class Cv2Pil(Conversion):
    """Hand on a PIL image. A sample stays a sample."""

    def direct(self, bgr: bool) -> Direct:
        return lambda value, rng: image_types.on_image(
            value, lambda image: Image.fromarray(image_types.to_pixels(image, bgr))
        )


class Pil2Cv(Conversion):
    """Hand on an array. A sample stays a sample."""

    def direct(self, bgr: bool) -> Direct:
        return lambda value, rng: image_types.on_image(
            value, lambda image: image_types.to_array(image_types.to_pixels(image, bgr), bgr)
        )


class GatherToList(Conversion):
    """Hand on several inputs as one list. A sample stays a sample."""

    def direct(self, bgr: bool) -> Direct:
        def gather(value: Any, rng: Rng) -> list[Any]:
            return list(value) if isinstance(value, list | tuple) else [value]

        return gather


class RGB2BGR(ColourOp):
    """Swap red and blue."""

    family: ClassVar[str] = "Conversions"

    def colours(self, picture: Draft, rng: Rng) -> Matrix:
        return np.eye(4)[[2, 1, 0, 3]]


class BGR2RGB(RGB2BGR):
    """Swap blue and red."""
