"""A network's raw outputs by name, and the operations that treat all of them alike."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Outputs = Mapping[str, NDArray[np.float32]]
"""Each array has a row for each sample, or with tiles for each tile."""

OUTPUT = "output"
"""The name of the main output, which every model has."""

UNFAMILIARITY = "unfamiliarity"
"""An output of N, K distances from the training data. A sample is unfamiliar if one of them, averaged over the
sample's rows, is above 1."""


def row_count(outputs: Outputs) -> int:
    return len(outputs[OUTPUT])


def take_rows(outputs: Outputs, rows: slice | list[int] | NDArray[Any]) -> Outputs:
    return {name: array[rows] for name, array in outputs.items()}


def concatenate(batches: Iterable[Outputs]) -> Outputs:
    first, *others = batches
    if not others:
        return first
    return {name: np.concatenate([array, *(batch[name] for batch in others)]) for name, array in first.items()}
