"""The intensity range of a project's images that are deeper than 8 bits."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenscast.core.file_tree import evenly_spaced
from lenscast.core.images import ImageError, read_header, read_native
from lenscast.core.intensity_range import Intensity, depth_range, extremes
from lenscast.core.wording import counted
from lenscast.project import Project

_NO_DATA = (0, 65535, -9999, -32768, -32767)  # what cameras and maps store where they have no reading
_MAX_VALUE = 1e30  # and so is anything beyond this
_MARGIN = 0.05  # of a fitted range, on either side, for later pictures
_PROBES = 200
_DARK = 1 / 16  # a picture that stays within this share of the range from black can hardly be seen


def value_range(pixels: NDArray[Any]) -> tuple[float, float]:
    """The darkest and brightest values of a deep image, without no-data values."""
    colour = pixels[..., : 1 if pixels.shape[2] < 3 else 3] if pixels.ndim == 3 else pixels
    colour = np.where(np.abs(colour) < _MAX_VALUE, colour, np.nan) if colour.dtype.kind == "f" else colour
    low, high = extremes(colour)
    if low in _NO_DATA or high in _NO_DATA:
        least, most = extremes(np.where(np.isin(colour, _NO_DATA), np.nan, colour))
        if least < most:
            span = most - least
            return least if low < least - span else low, most if high > most + span else high
    return low, high


def _fitted_range(low: float, high: float) -> Intensity:
    """The camera's bit depth if the values fill a third of it, or else their own range with a margin."""
    if depth := depth_range(low, high, 1 / 3):
        return depth
    margin = _MARGIN * (high - low or abs(low))
    digits = -math.floor(math.log10(margin))
    black, white = round(low - margin, digits), round(high + margin, digits)
    black = max(black, 0) if low >= 0 else black
    return (int(black), int(white)) if digits <= 0 else (black, white)


def _common_range(ranges: list[tuple[float, float]]) -> Intensity:
    not_blank = [(low, high) for low, high in ranges if low < high or high not in _NO_DATA]  # blank frames do not count
    ranges = not_blank if any(low < high for low, high in not_blank) else ranges
    return _fitted_range(min(low for low, _ in ranges), max(high for _, high in ranges))


def estimated_range(paths: Sequence[str]) -> Intensity | None:
    """Estimate the range from some of the files, for data that was not imported. None if they have 8 bits."""
    ranges = []
    for path in evenly_spaced(paths, _PROBES):
        with suppress(ImageError):
            if read_header(path).deep:
                ranges.append(value_range(read_native(path)))
    return _common_range(ranges) if ranges else None


def set_intensity(project: Project) -> None:
    """Set one range for the whole project, so that brightness is comparable. A range that the user set stays."""
    measured = project.index.facts.intensity()
    current = project.config.datasets.intensity
    if current is not None and measured != list(current):
        return
    if not (ranges := project.index.statistics.intensity_ranges()):
        return
    intensity = list(_common_range(ranges))
    with project.transaction():
        project.index.facts.set_intensity(intensity)
        project.configure({"datasets.intensity": intensity})


def intensity_warnings(project: Project) -> Iterator[str]:
    if not (intensity := project.config.datasets.intensity):
        return
    black, white = intensity
    yield (
        f"In images deeper than 8 bits, {black} is shown as black and {white} as white. "
        "The setting datasets.intensity changes that."
    )
    count, example = project.index.statistics.images_darker_than(black + _DARK * (white - black))
    if count:
        yield (
            f"In that range, {counted(count, 'picture')} will be nearly black, such as {example}. If a camera of "
            "fewer bits took them, and the scene was not dark, save all pictures at one depth."
        )
