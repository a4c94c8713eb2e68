"""Ops that imitate defects of print, pens and paper."""

from typing import ClassVar, Literal

import cv2
import numpy as np

from lenscast.aug.fusion.warp import Pixels, size_of
from lenscast.aug.op import PixelOp, Rng, between, param


def ink_is_dark(image: Pixels) -> bool:
    """Ink covers less area than paper, so it pulls the mean away from the median towards its own level."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[::2, ::2]
    return bool(grey.mean() <= np.median(grey))


class TextOp(PixelOp):
    family: ClassVar[str] = "Text"
    default_probability: ClassVar[float] = 0.5


class StrayLines(TextOp):
    """Draw lines across the picture, like underlining, table borders or scratches."""

    count: int = param(2, 1, 10, "The most lines.")
    thickness: int = param(2, 1, 8, "The thickest line, in pixels.")
    slant: float = param(0.2, 0, 1, "The most that a line's ends differ, as a share of the side.")

    def pixels(self, image: Pixels, rng: Rng) -> Pixels:
        image, (width, height), dark = image.copy(), size_of(image), ink_is_dark(image)
        for _ in range(1 + int(rng.random() * self.count)):
            start, lean, upright, shade, weight = rng.random(5).tolist()
            ends = np.array(((0, start), (1, start + self.slant * (2 * lean - 1))))
            first, last = ((ends[:, ::-1] if upright < 0.3 else ends) * (width, height)).astype(int).tolist()
            level = 90 * shade if dark else 255 - 90 * shade
            cv2.line(image, first, last, (level,) * 3, 1 + int(weight * self.thickness), cv2.LINE_AA)
        return image


class Stripes(TextOp):
    """Rule the picture with evenly spaced lines, like a worn print head."""

    direction: Literal["horizontal", "vertical"] = param("horizontal", doc="The way that the lines run.")
    space: int = param(6, 2, 64, "From one line to the next, in pixels.")
    thickness: int = param(1, 1, 8, "In pixels.")
    level: int = param(0, 0, 255, "The lines' shade, from black to white.")

    def pixels(self, image: Pixels, rng: Rng) -> Pixels:
        image = image.copy()
        lines = image if self.direction == "horizontal" else image.swapaxes(0, 1)
        lines[(np.arange(len(lines)) + int(rng.random() * self.space)) % self.space < self.thickness] = self.level
        return image


class StrokeOp(TextOp):
    grows: ClassVar[bool]

    amount: float = param(0.8, 0, 4, "The most that each edge of a stroke moves, in pixels.")

    def pixels(self, image: Pixels, rng: Rng) -> Pixels:
        morph = cv2.erode if ink_is_dark(image) == self.grows else cv2.dilate
        whole, part = divmod(self.amount * between(rng, 0.5, 1), 1)
        cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
        image = morph(image, cross, iterations=int(whole))
        return cv2.addWeighted(image, 1 - part, morph(image, cross), part, 0)


class Thin(StrokeOp):
    """Make strokes thinner, whether the ink is dark or light."""

    grows: ClassVar[bool] = False


class Thicken(StrokeOp):
    """Make strokes bolder, whether the ink is dark or light."""

    grows: ClassVar[bool] = True
