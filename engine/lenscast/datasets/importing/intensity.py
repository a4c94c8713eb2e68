"""The range of values that a project's deep pictures use."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenscast.core.file_tree import probes
from lenscast.core.images import ImageError, Intensity, depth_range, extremes, read_header, read_native
from lenscast.core.wording import counted
from lenscast.project import Project

_FILLS = (0, 65535, -9999, -32768, -32767)  # what cameras and maps store where they have no reading
_HUGE = 1e30  # and so is anything beyond this
_MARGIN = 0.05  # of a fitted range, on either side, for later pictures
_PROBES = 200
_FLAT = 1 / 16  # a picture that stays within this share of the range from black can hardly be seen


def measure(pixels: NDArray[Any]) -> tuple[float, float]:
    """The darkest and brightest values of a deep picture, without those that stand for no reading."""
    colour = pixels[..., : 1 if pixels.shape[2] < 3 else 3] if pixels.ndim == 3 else pixels
    colour = np.where(np.abs(colour) < _HUGE, colour, np.nan) if colour.dtype.kind == "f" else colour
    low, high = extremes(colour)
    if low in _FILLS or high in _FILLS:
        least, most = extremes(np.where(np.isin(colour, _FILLS), np.nan, colour))
        if least < most:
            span = most - least
            return least if low < least - span else low, most if high > most + span else high
    return low, high


def fitted_range(low: float, high: float) -> Intensity:
    """The depth of the camera if the values fill a third of it, or else the values' own band."""
    if depth := depth_range(low, high, 1 / 3):
        return depth
    margin = _MARGIN * (high - low or abs(low))
    digits = -math.floor(math.log10(margin))
    black, white = round(low - margin, digits), round(high + margin, digits)
    black = max(black, 0) if low >= 0 else black
    return (int(black), int(white)) if digits <= 0 else (black, white)


def _common_range(bands: list[tuple[float, float]]) -> Intensity:
    shown = [(low, high) for low, high in bands if low < high or high not in _FILLS]  # blank frames do not count
    bands = shown if any(low < high for low, high in shown) else bands
    return fitted_range(min(low for low, _ in bands), max(high for _, high in bands))


def estimated_range(paths: Sequence[str]) -> Intensity | None:
    """From some of the files, for data that no import has measured. None if those are not deep."""
    bands = []
    for path in probes(paths, _PROBES):
        with suppress(ImageError):
            if read_header(path).deep:
                bands.append(measure(read_native(path)))
    return _common_range(bands) if bands else None


def set_intensity(project: Project) -> None:
    """One range for the whole project, so that brightness can be compared; a range that the user set stays."""
    db = project.index.db
    measured = db.execute("SELECT value FROM facts WHERE name = 'intensity'").fetchone()
    current = project.config.datasets.intensity
    if current is not None and not (measured and json.loads(measured[0]) == list(current)):
        return
    if not (bands := db.execute("SELECT coalesce(floor, 0), peak FROM samples WHERE peak IS NOT NULL").fetchall()):
        return
    intensity = list(_common_range(bands))
    with project.transaction():
        db.execute("INSERT OR REPLACE INTO facts VALUES ('intensity', ?)", (json.dumps(intensity),))
        project.configure({"datasets.intensity": intensity})


def intensity_warnings(project: Project) -> Iterator[str]:
    if not (intensity := project.config.datasets.intensity):
        return
    black, white = intensity
    yield (
        f"In images deeper than 8 bits, {black} is shown as black and {white} as white. "
        "The setting datasets.intensity changes that."
    )
    query = "SELECT count(*), min(path) FROM samples WHERE peak > max(floor, 1) AND peak <= ? AND NOT excluded"
    count, example = project.index.db.execute(query, (black + _FLAT * (white - black),)).fetchone()
    if count:
        yield (
            f"In that range, {counted(count, 'picture')} will be nearly black, such as {example}. If a camera of "
            "fewer bits took them, and the scene was not dark, save all pictures at one depth."
        )
