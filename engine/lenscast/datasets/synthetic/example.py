"""Draws a small data set of machine parts, for a first try with no download."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from lenscast.core import storage
from lenscast.core.progress import Progress, silent

Field = NDArray[np.float64]
_SIDE = 192
_METALS = np.array([(200, 205, 214), (214, 178, 102), (205, 140, 104), (150, 158, 172)])  # steel, brass, copper, iron
_BELTS = np.array([(38, 46, 62), (30, 66, 70), (52, 52, 58), (36, 54, 92), (62, 48, 60)])


def draw_example(folder: Path, each: int = 60, progress: Progress = silent) -> Path:
    """Fill a new folder with class folders, the same each time. One that exists is left as it is."""
    if folder.exists():
        return folder
    with storage.atomic_folder(folder) as draft:
        for place, (name, part) in enumerate(_PARTS.items()):
            (draft / name).mkdir()
            for number in range(each):
                progress("Drawing machine parts", place * each + number, len(_PARTS) * each)
                picture = _photograph(part, np.random.default_rng([place, number]))
                picture.save(draft / name / f"part_{place * each + number + 1:04}.jpg", quality=90)
    return folder


# A part gives each point's depth inside its outline, negative outside. It fits a circle of radius 1.


def _washer(x: Field, y: Field, rng: np.random.Generator) -> Field:
    radius = np.hypot(x, y)
    return np.minimum(0.92 - radius, radius - rng.uniform(0.35, 0.55))


def _cracked_washer(x: Field, y: Field, rng: np.random.Generator) -> Field:
    wander = 0.04 * np.sin(x * rng.uniform(12, 22)) + 0.025 * np.sin(x * rng.uniform(30, 45))
    crack = np.maximum(np.abs(y - wander) - rng.uniform(0.015, 0.06) * x, -x)
    return np.minimum(_washer(x, y, rng), crack)


def _nut(x: Field, y: Field, rng: np.random.Generator) -> Field:
    flats = np.max([np.abs(x * np.cos(turn) + y * np.sin(turn)) for turn in np.arange(3) * np.pi / 3], axis=0)
    return np.minimum(0.82 - flats, np.hypot(x, y) - rng.uniform(0.36, 0.5))


def _gear(x: Field, y: Field, rng: np.random.Generator) -> Field:
    radius, teeth = np.hypot(x, y), np.clip(2 * np.sin(np.arctan2(y, x) * rng.integers(9, 18)), -1, 1)
    return np.minimum(0.86 + 0.11 * teeth - radius, radius - rng.uniform(0.15, 0.35))


def _screw(x: Field, y: Field, rng: np.random.Generator) -> Field:
    thread = 0.045 * np.sin((x + 0.25 * y) * rng.uniform(34, 46)) * (x > -0.4)
    shank = np.min([rng.uniform(0.15, 0.22) + thread - np.abs(y), 0.7 * (1.05 - x) - np.abs(y), x + 0.9], axis=0)
    return np.maximum(shank, np.minimum(0.16 - np.abs(x + 0.8), 0.42 - np.abs(y)))


Part = Callable[[Field, Field, np.random.Generator], Field]
_PARTS: dict[str, Part] = {
    "cracked washer": _cracked_washer,
    "gear": _gear,
    "nut": _nut,
    "screw": _screw,
    "washer": _washer,
}


def _photograph(part: Part, rng: np.random.Generator) -> Image.Image:
    down, across = np.mgrid[-1 : 1 : _SIDE * 1j, -1 : 1 : _SIDE * 1j]
    size, turn, (left, top) = rng.uniform(0.55, 0.8), rng.uniform(0, 2 * np.pi), rng.uniform(-0.15, 0.15, 2)
    place = (across - left + 1j * (down - top)) * np.exp(1j * turn) / size
    depth = part(place.real, place.imag, rng) * size * _SIDE / 2  # pixels
    cover = np.clip(depth + 0.5, 0, 1)

    slope_down, slope_across = np.gradient(np.clip(depth, 0, 4))
    sheen = 0.14 * np.cos(2 * np.angle(place)) + 0.012 * np.sin(np.abs(place) * 70)
    light = 0.86 + sheen + 0.3 * np.clip(slope_down + slope_across, -1, 1) - 0.08 * (down + across)
    metal = light[..., None] * rng.choice(_METALS)

    shadow = Image.fromarray((np.roll(cover, (6, 4), (0, 1)) * 255).astype(np.uint8)).filter(ImageFilter.BoxBlur(4))
    lamp = (rng.uniform(1.1, 1.5) - 0.22 * (across**2 + down**2)) * (1 - np.asarray(shadow) / 480)
    belt = lamp[..., None] * rng.choice(_BELTS)

    pixels = belt + cover[..., None] * (metal - belt) + rng.normal(0, 3, (_SIDE, _SIDE, 1))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
