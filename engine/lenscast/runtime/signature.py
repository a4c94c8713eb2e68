"""What a model takes and gives. A run and each bundle made from it hold the same one."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from lenscast.images import ImageSource, Intensity, read_image, resize
from lenscast.runtime.prepared import Prepared, Size
from lenscast.runtime.table_input import TableInput
from lenscast.runtime.windows import Region, Window, tiles_of, window_of


class Tiles(BaseModel):
    side: int  # in the picture's own pixels
    overlap: float  # the least share of a side that neighbours have in common


class ImageInput(BaseModel):
    """Each window of the upright RGB picture, fitted to the size, as (pixel / 255 - mean) / std, channels first."""

    kind: Literal["image"] = "image"
    width: int
    height: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    intensity: Intensity | None = None  # the 16-bit values that become 0 and 255
    fit: Literal["stretch", "line"] = "stretch"  # a line keeps its shape if it fits, and zeros follow on its right
    region: Region | None = None
    tiles: Tiles | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return 3, self.height, self.width

    def windows(self, size: Size) -> list[Window]:
        """The parts of a picture that the model sees, row by row: one, unless there are tiles."""
        whole = window_of(self.region, *size)
        return tiles_of(whole, self.tiles.side, self.tiles.overlap) if self.tiles else [whole]

    def fitted_width(self, width: float, height: float) -> int:
        """How much of the input's width a window of this shape takes."""
        if self.fit == "stretch":
            return self.width
        return min(max(round(self.height * width / height), self.height // 2), self.width)

    def pixels(self, image: NDArray[np.uint8], window: Window) -> NDArray[np.uint8]:
        part = image[window.top : window.bottom, window.left : window.right]
        return resize(part, self.fitted_width(window.width, window.height), self.height)

    def prepare(self, source: ImageSource) -> Prepared:
        image = read_image(source, self.intensity)
        size = image.shape[1], image.shape[0]
        return Prepared(self.normalised([self.pixels(image, window) for window in self.windows(size)]), size)

    def normalised(self, pictures: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
        levels = np.arange(256, dtype=np.float32) / 255
        tables = (levels - np.array(self.mean, np.float32)[:, None]) / np.array(self.std, np.float32)[:, None]
        rows = np.zeros((len(pictures), *self.shape), np.float32)
        for row, pixels in zip(rows, pictures, strict=True):
            for plane, values, table in zip(row, cv2.split(pixels), tables, strict=True):
                cv2.LUT(values, table, plane[:, : pixels.shape[1]])
        return rows


class Signature(BaseModel):
    task: str
    classes: list[str] = []  # in the order of the model's outputs
    input: Annotated[ImageInput | TableInput, Field(discriminator="kind")]
    thresholds: dict[str, float] = {}
    details: dict[str, Any] = {}  # what else the task's decoder needs
