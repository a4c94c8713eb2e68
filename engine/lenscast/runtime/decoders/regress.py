"""Decodes a standardised output into a number in the target column's own unit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .answers import ValueAnswer
from .base import Decoder
from .outputs import OUTPUT, Outputs
from .tiles import Size


@dataclass(kw_only=True)
class ValueDecoder(Decoder):
    target_mean: float = 0
    target_std: float = 1

    def decode(self, outputs: Outputs, sizes: Sequence[Size], threshold: float | None = None) -> list[ValueAnswer]:
        return [ValueAnswer(value=value) for value in self.values(outputs).tolist()]

    def values(self, outputs: Outputs) -> NDArray[np.float64]:
        return np.nan_to_num(outputs[OUTPUT][:, 0]).astype(np.float64) * self.target_std + self.target_mean
