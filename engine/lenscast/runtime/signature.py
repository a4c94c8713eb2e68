"""What a model takes and gives. A run and each bundle made from it hold the same one."""

import unicodedata
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from lenscast.errors import LenscastError
from lenscast.images import ImageSource, read_image, resize
from lenscast.sample import Value


class ImageInput(BaseModel):
    """The whole upright RGB picture, stretched to the size, as (pixel / 255 - mean) / std, channels first."""

    kind: Literal["image"] = "image"
    width: int
    height: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    intensity: tuple[int, int] | None = None  # the 16-bit values that become 0 and 255

    @property
    def shape(self) -> tuple[int, ...]:
        return 3, self.height, self.width

    def prepare(self, source: ImageSource) -> NDArray[np.float32]:
        pixels = resize(read_image(source, self.intensity), self.width, self.height)
        mean, std = (np.array(values, np.float32)[:, None, None] for values in (self.mean, self.std))
        return np.divide(pixels.transpose(2, 0, 1).astype(np.float32, order="C") / 255 - mean, std, dtype=np.float32)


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

    def prepare(self, row: dict[str, Value]) -> NDArray[np.float32]:
        if not isinstance(row, dict):
            raise LenscastError("This model takes rows of a table, not images.")
        if missing := [name for name in (*self.numbers, *self.categories) if name not in row]:
            raise LenscastError(f"The table lacks columns that the model needs: {', '.join(missing)}.")
        features = [_standardised(name, row[name], scale) for name, scale in self.numbers.items()]
        for name, known in self.categories.items():
            found = category_of(row[name])
            features += [float(category == found) for category in known]
        return np.array(features, np.float32)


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
        return 0.0 if value is None else (float(value) - scale.mean) / scale.std
    except ValueError:
        raise LenscastError(f"The column '{name}' should hold numbers, but has '{value}'.") from None
