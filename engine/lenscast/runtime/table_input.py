"""How a row of a table becomes a network's input."""

import unicodedata
from typing import Literal

import numpy as np
from pydantic import BaseModel

from lenscast.errors import LenscastError
from lenscast.runtime.prepared import Prepared
from lenscast.sample import Value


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
