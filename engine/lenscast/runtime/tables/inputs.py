"""Describes how a row of a table becomes a network's input."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from lenscast.core.errors import LenscastError
from lenscast.core.tables.row_features import features_of
from lenscast.labels.sample import Value
from lenscast.runtime.decoders.tiles import Prepared


class Scale(BaseModel):
    mean: float
    std: float


class DateColumn(BaseModel):
    order: str | None = None  # dmy, mdy or ymd: how training read a date such as 03/04/2024
    parts: dict[Literal["days", "hour", "weekday", "month"], Scale]  # days since 1970; Monday is 0, January is 1


class Familiar(BaseModel):
    """The rows that are like the training data. Both are empty for images, which the network itself judges."""

    ranges: list[tuple[float, float]] = []  # of each continuous input, standardised
    categories: dict[str, list[str]] = {}  # a column that often has new values is left out


class TableInput(BaseModel):
    """The input holds each number and then each part of each date as (value - mean) / std, with a blank as 0. The
    one-hot category of each text column follows."""

    kind: Literal["table"] = "table"
    numbers: dict[str, Scale]
    dates: dict[str, DateColumn] = {}
    categories: dict[str, list[str]]  # as `category_of` spells them; any other value gives all zeros

    @property
    def columns(self) -> list[str]:
        return [*self.numbers, *self.dates, *self.categories]

    @property
    def continuous(self) -> int:
        """This is the number of inputs that come before the one-hot categories."""
        return len(self.numbers) + sum(len(column.parts) for column in self.dates.values())

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.continuous + sum(map(len, self.categories.values())),)

    def prepare(self, row: dict[str, Value]) -> Prepared:
        if not isinstance(row, dict):
            raise LenscastError("This model takes rows of a table, not images.")
        try:
            return Prepared(np.array([features_of(row, self._json)], np.float32), (0, 0))
        except ValueError as error:
            raise LenscastError(str(error)) from None

    @cached_property
    def _json(self) -> dict[str, Any]:
        return self.model_dump()
