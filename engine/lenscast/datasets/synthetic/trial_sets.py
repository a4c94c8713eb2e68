"""Draws a tiny data set for any kind of label, to try a task on this computer without the user's data."""

import csv
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw

from lenscast.datasets.importing.importer import import_data
from lenscast.datasets.synthetic.sets import render_lines, render_scenes
from lenscast.labels.task_spec import TASKS, InputKind, LabelKind
from lenscast.project import Project

_TARGET = "area"  # the column to predict, if the set is a table
_COUNT, _SIDE = 24, 96
_COLOURS = {"red": (235, 70, 60), "blue": (70, 130, 245)}
_DIGITS = "[0-9]{3}"

Corners = list[float]


def trial_project(task: str, folder: Path) -> Project:
    """Draw data for this task in `folder`, and import it into a project there. It is the same each time."""
    spec, data = TASKS[task], folder / "data"
    data.mkdir(parents=True)
    (_good_and_bad if spec.good_only else _DRAWERS[spec.label])(data)
    return import_data(data, folder / "project", task=task, target=_TARGET if spec.input == InputKind.TABLE else None)


def _draw_bars(path: Path, seed: int, names: Sequence[str]) -> list[tuple[str, Corners]]:
    """Save an image with a bar of each named colour, side by side, and return their corners."""
    rng, bars = np.random.default_rng(seed), []
    image = Image.fromarray(rng.integers(0, 90, (6, 6, 3), np.uint8)).resize((_SIDE, _SIDE))
    for half, name in zip(rng.permutation(2), names, strict=False):
        centre = _SIDE * (0.25 + half / 2), _SIDE * rng.uniform(0.25, 0.75)
        corners = cv2.boxPoints((centre, (rng.uniform(28, 38), 16), rng.uniform(0, 180))).ravel().tolist()
        ImageDraw.Draw(image).polygon(corners, _COLOURS[name])
        bars.append((name, corners))
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)
    return bars


def _classes(folder: Path) -> None:
    for number, name in enumerate([*_COLOURS] * (_COUNT // 2)):
        _draw_bars(folder / name / f"{number}.png", number, [name])


def _good_and_bad(folder: Path) -> None:
    for number in range(_COUNT):
        is_bad = number % 6 == 0
        _draw_bars(folder / ("bad" if is_bad else "good") / f"{number}.png", number, ["blue", "red"][: 1 + is_bad])


def _several_labels(folder: Path) -> None:
    rows = []
    for number in range(_COUNT):
        flags = [number >> bit & 1 for bit in range(len(_COLOURS))]
        _draw_bars(folder / f"{number}.png", number, [name for name, on in zip(_COLOURS, flags, strict=True) if on])
        rows.append([f"{number}.png", *flags])
    _write_table(folder / "_classes.csv", ["filename", *_COLOURS], rows)


def _objects(folder: Path) -> None:
    """COCO with polygons, from which boxes, rotated boxes and masks follow."""
    images, objects = [], []
    for number in range(_COUNT):
        images.append({"id": number, "file_name": f"{number}.png", "width": _SIDE, "height": _SIDE})
        for name, corners in _draw_bars(folder / f"{number}.png", number, [*_COLOURS]):
            left, top = min(corners[::2]), min(corners[1::2])
            box = [left, top, max(corners[::2]) - left, max(corners[1::2]) - top]
            category = 1 + [*_COLOURS].index(name)
            objects.append({"image_id": number, "category_id": category, "bbox": box, "segmentation": [corners]})
    categories = [{"id": number, "name": name} for number, name in enumerate(_COLOURS, 1)]
    content = {"images": images, "annotations": objects, "categories": categories}
    (folder / "annotations.json").write_text(json.dumps(content), encoding="utf-8")


def _values(folder: Path) -> None:
    sides = np.random.default_rng(0).uniform(1, 9, (10 * _COUNT, 2)).round(2)
    _write_table(folder / "plates.csv", ["width", "height", _TARGET], np.c_[sides, sides.prod(1)].tolist())


def _write_table(path: Path, header: list[str], rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])


_DRAWERS: dict[LabelKind, Callable[[Path], object]] = {
    LabelKind.CLASS: _classes,
    LabelKind.LABELS: _several_labels,
    **dict.fromkeys((LabelKind.BOXES, LabelKind.ROTATED_BOXES, LabelKind.INSTANCES, LabelKind.MASK), _objects),
    LabelKind.TEXT_LINES: lambda folder: render_scenes(folder, _COUNT // 2, pattern=_DIGITS, size=(256, 192)),
    LabelKind.TEXT: lambda folder: render_lines(folder, _COUNT, pattern=_DIGITS),
    LabelKind.VALUE: _values,
}
