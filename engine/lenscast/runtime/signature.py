"""What a model takes and gives. A run and each bundle made from it hold the same one."""

import unicodedata
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from lenscast.errors import LenscastError
from lenscast.images import ImageSource, read_image, resize
from lenscast.runtime.windows import Region, Window, tiles_of, window_of
from lenscast.sample import Value

Size = tuple[int, int]
"""The width and height of an upright picture; (0, 0) for a row of a table."""


class Prepared(NamedTuple):
    inputs: NDArray[np.float32]  # a row for each window
    size: Size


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
    intensity: tuple[int, int] | None = None  # the 16-bit values that become 0 and 255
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


class Scale(BaseModel):
    mean: float
    std: float


class TableInput(BaseModel):
    """Each number as (value - mean) / std, a blank as 0; then a 1 among zeros for each text column's category."""

    kind: Literal["table"] = "table"
    numbers: dict[str, Scale]
    categories: dict[str, list[str]]  # as `category_of` spells them; any other value gives all zeros

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.numbers) + sum(map(len, self.categories.values())),)

    def prepare(self, row: dict[str, Value]) -> Prepared:
        if not isinstance(row, dict):
            raise LenscastError("This model takes rows of a table, not images.")
        if missing := [name for name in (*self.numbers, *self.categories) if name not in row]:
            raise LenscastError(f"The table lacks columns that the model needs: {', '.join(missing)}.")
        features = [_standardised(name, row[name], scale) for name, scale in self.numbers.items()]
        for name, known in self.categories.items():
            found = category_of(row[name])
            features += [float(category == found) for category in known]
        return Prepared(np.array([features], np.float32), (0, 0))


class Signature(BaseModel):
    task: str
    classes: list[str] = []  # in the order of the model's outputs
    input: Annotated[ImageInput | TableInput, Field(discriminator="kind")]
    thresholds: dict[str, float] = {}
    details: dict[str, Any] = {}  # what else the task's decoder needs


def category_of(value: Value) -> str | None:
    """'Ely' and 'ely' are one category, and so are the two ways to encode 'é'."""
    return None if value is None else unicodedata.normalize("NFKC", str(value)).casefold()


def _standardised(name: str, value: Value, scale: Scale) -> float:
    try:
        standard = 0.0 if value is None else (float(value) - scale.mean) / scale.std
        if abs(standard) < 1e30:  # not NaN, and with room for the network's sums in 32 bits
            return standard
    except (ValueError, OverflowError):
        pass
    raise LenscastError(f"The column '{name}' should hold numbers, but has '{value!s:.40}'.")
