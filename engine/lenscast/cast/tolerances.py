"""How far an export's raw outputs may lie from the checkpoint's."""

import numpy as np
from numpy.typing import NDArray

FP32 = 1e-3
"""The largest difference, as a share of the largest output, or of 1 if that is less."""

RELATIVE = {"fp16": 0.05, "int8": 0.35}
"""The RMS difference, as a share of the outputs' spread. A model that ignores its input has 1 or more."""

ON_DEVICE = {"fp32": FP32, "fp16": 0.03, "int8": 0.25}
"""As `FP32`, for the few cases that a converted bundle carries, which are too few to have a spread."""

COMPARED, ENOUGH = 300, 30
"""How many samples FP16 and INT8 are compared on where the data has them, and the fewest that can prove them."""

CHANGES_PER_LOSS = 5
"""Rounding changes answers for the better as well as for the worse, so more may change than may be lost."""


def fp32_tolerance(expected: NDArray[np.float32]) -> float:
    return FP32 * size_of(expected)


def size_of(expected: NDArray[np.float32]) -> float:
    return max(1.0, float(expected.max()), -float(expected.min()))


def spread_of(expected: NDArray[np.float32]) -> float:
    """The RMS distance of outputs from their channel's mean, so that a large bias does not hide an error."""
    channels = [expected[:, number] for number in range(expected.shape[1])]
    variance, means = np.mean([each.var() for each in channels]), np.array([each.mean() for each in channels])
    return float(max(np.sqrt(variance), 0.02 * np.sqrt(np.mean(means**2)), 1e-6))  # one sample has no variance
