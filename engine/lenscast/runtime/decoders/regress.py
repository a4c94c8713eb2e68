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
        return [
            ValueAnswer(value=value) if finite else ValueAnswer(value=None, unfamiliar=True)
            for value, finite in zip(self.values(outputs).tolist(), np.isfinite(outputs[OUTPUT][:, 0]), strict=True)
        ]

    def values(self, outputs: Outputs) -> NDArray[np.float64]:
        """Gives finite numbers for the metrics, in which a NaN counts as the mean."""
        return np.nan_to_num(outputs[OUTPUT][:, 0]).astype(np.float64) * self.target_std + self.target_mean
