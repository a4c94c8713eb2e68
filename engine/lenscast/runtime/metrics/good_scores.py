"""From the distances of good pictures alone: which of them look bad, and the threshold for a rate of false rejects."""

import math

import numpy as np
from numpy.typing import NDArray

_TINY = 1e-6
_MAD_TO_STD = 1.4826
_OUTLIER_STDS, _OUTLIER_RATIO = 3.5, 1.5  # an outlier lies this far above the median, in both ways
_MAX_OUTLIERS = 0.2  # of the pictures; more than these are another kind of good part
_MIN_STD = 0.05  # of the logarithms, for pictures that are nearly identical
_STEPS = 20_000


def outliers(distances: NDArray[np.float64]) -> NDArray[np.bool_]:
    logs = np.log(np.maximum(distances, _TINY))
    above = logs - np.median(logs)
    far = above > max(_OUTLIER_STDS * _MAD_TO_STD * float(np.median(np.abs(above))), math.log(_OUTLIER_RATIO))
    return far if far.mean() <= _MAX_OUTLIERS else np.zeros_like(far)


def upper_limit(distances: NDArray[np.float64], rate: float) -> float:
    """Gives the distance that a new good picture exceeds with a chance of `rate`. It needs two distances or more.

    With enough pictures, that is a quantile of theirs, which assumes no distribution. With fewer, it is the prediction
    limit of a log-normal distribution, which is the wider the fewer they are.
    """
    logs, count = np.log(np.maximum(distances, _TINY)), len(distances)
    if rate * (count + 1) >= 2:  # the highest distance alone would be too noisy a limit
        quantile = float(np.quantile(logs, 1 - rate, method="weibull"))
        return math.exp(max(quantile, float(np.median(logs)) + _MIN_STD * student_quantile(1 - rate, count - 1)))
    spread = max(float(logs.std(ddof=1)), _MIN_STD) * math.sqrt(1 + 1 / count)
    limit = float(logs.mean()) + spread * student_quantile(1 - rate, count - 1)
    return math.exp(min(limit, float(logs.max()) + math.log(1 / rate) / 4))  # Student's tail is absurd for two or three


def student_quantile(chance: float, freedom: int) -> float:
    """Integrates Student's density, which after the substitution t = √ν tan θ is a power of cos θ."""
    edges = np.linspace(-math.pi / 2, math.pi / 2, _STEPS + 1)
    masses = np.append(0, np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1)).cumsum()
    return math.sqrt(freedom) * math.tan(np.interp(chance, masses / masses[-1], edges))
