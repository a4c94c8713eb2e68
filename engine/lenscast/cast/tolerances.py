"""How far an export's raw outputs may differ from the checkpoint's. Each output is judged on its own scale."""

import numpy as np

from lenscast.runtime.backends.base import Array
from lenscast.runtime.decoders.outputs import UNFAMILIARITY, Outputs

FP32 = 1e-3
"""The largest difference allowed, as a fraction of the output's `magnitude`."""

RELATIVE = {"fp16": 0.05, "int8": 0.35}
"""The RMS difference allowed, as a fraction of the output's `spread`. A model that ignores its input has 1 or more."""

ON_DEVICE = {"fp32": FP32, "fp16": 0.03, "int8": 0.25}
"""Like `FP32`, for the test cases in a bundle, which are too few to have a spread."""

WANTED_SAMPLES, MIN_SAMPLES = 300, 30
"""FP16 and INT8 are compared on this many samples if the data has them, and cannot be verified on fewer than this."""

CHANGES_PER_LOSS = 5
"""Quantisation changes answers for the better as well as for the worse, so more may change than may be lost."""

UNFAMILIARITY_MARGIN = 0.05
"""An input whose unfamiliarity is this close to 1 may fall on either side."""


def flag_changes(expected: Array, values: Array) -> int:
    """Counts the rows that were clearly familiar or clearly unfamiliar, and no longer are."""
    before, after = expected.max(1), values.max(1)
    return int(((np.abs(before - 1) > UNFAMILIARITY_MARGIN) & ((before <= 1) != (after <= 1))).sum())


def magnitude(values: Array) -> float:
    """The largest absolute value, and at least 1."""
    return max(1.0, float(values.max()), -float(values.min()))


def fp32_limit(name: str, values: Array) -> float:
    """The largest difference allowed in an output. Unfamiliarity amplifies rounding, and only its flags count."""
    return (UNFAMILIARITY_MARGIN / 2 if name == UNFAMILIARITY else FP32) * magnitude(values)


def spread(values: Array) -> float:
    """The RMS distance of values from their channel's mean, so that a large bias does not hide an error."""
    channels = np.moveaxis(values, 1, 0) if values.ndim > 1 else [values]
    variance, means = np.mean([each.var() for each in channels]), np.array([each.mean() for each in channels])
    return float(max(np.sqrt(variance), 0.02 * np.sqrt(np.mean(means**2)), 1e-6))  # one sample has no variance


def match_at_fp32(outputs: Outputs, expected: Outputs) -> bool:
    return outputs.keys() == expected.keys() and all(
        outputs[name].shape == values.shape and np.abs(outputs[name] - values).max() <= fp32_limit(name, values)
        for name, values in expected.items()
    )
