"""Ultralytics' layout: `images/SPLIT`, `labels/SPLIT` and `data.yaml`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import yaml
from numpy.typing import NDArray

from lenscast.datasets import masks
from lenscast.datasets.records import SPLITS, Shape
from lenscast.datasets.writers.job import UNLABELLED, Item, Job
from lenscast.sample import IGNORE


def write(job: Job) -> None:
    points, outlined, plain = 0, False, False
    for record in job.project.index.records():
        for shape in record.shapes or ():
            points = max(points, len(shape.points or ()))
            outlined, plain = outlined or bool(shape.polygons), plain or len(shape.polygons or ()) != 1
    # A data set has one kind of line: a pose, a polygon or a box.
    kind = "segment" if job.task == "segment" else "pose" if points else "outline" if outlined and not plain else "box"
    first = int(job.task == "segment")  # YOLO has no class for the background
    splits = set()
    for item in job.items():
        job.save(f"images/{item.split}/{item.name}", item.data)
        if item.split != UNLABELLED:
            splits.add(item.split)
            objects = ((job.numbers[label] - first, values) for label, values in _objects(job, item, kind, points))
            lines = (" ".join([str(number), *map(_decimal, values)]) for number, values in objects if number >= 0)
            job.save_lines(f"labels/{item.split}/{item.stem}.txt", lines)
    settings: dict[str, Any] = {split: f"images/{split}" for split in SPLITS if split in splits}
    settings |= {"names": dict(enumerate(job.classes[first:])), "task": "pose" if kind == "pose" else job.task}
    if kind == "pose":
        details = job.project.details
        settings |= {"kpt_shape": [points, 3], "flip_idx": details.get("mirror") or list(range(points))}
        if "keypoints" in details:
            settings["kpt_names"] = {number: list(details["keypoints"]) for number in settings["names"]}
    job.save("data.yaml", yaml.safe_dump(settings, allow_unicode=True, sort_keys=False))


def _objects(job: Job, item: Item, kind: str, points: int) -> Iterator[tuple[str, list[float]]]:
    record = item.record
    size = np.array([record.width, record.height])
    if record.mask and (mask := job.mask(record)) is not None:
        for number in np.unique(mask).tolist():
            if number == IGNORE:
                job.lose("Masks with ignored pixels, which became background", item.name)
            elif number:
                for outline in _traced(job, item, mask == number):
                    yield job.classes[number], (np.reshape(outline, (-1, 2)) / size).ravel().tolist()
        return
    for shape in record.shapes or ():
        if shape.ignore:
            job.lose("Crowds and difficult objects, which YOLO cannot mark, left out", item.name)
        elif kind in ("box", "pose"):
            job.keep_only(item, shape, "points")
            start, end = np.reshape(shape.box, (2, 2)) / size
            pose = np.zeros((points, 3))
            pose[: len(shape.points or ())] = np.reshape(shape.points or [], (-1, 3)) / [*size, 1]
            yield shape.label, [*(start + end) / 2, *end - start, *pose.ravel()]
        else:
            job.keep_only(item, shape, "polygons", "rle")
            for outline in _outlines(job, item, shape):
                yield shape.label, (np.reshape(outline, (-1, 2)) / size).ravel().tolist()


def _outlines(job: Job, item: Item, shape: Shape) -> list[list[float]]:
    outlines = shape.polygons or [masks.corners(shape.box)]
    if shape.rle:
        outlines = _traced(job, item, masks.region(shape, item.record.width, item.record.height))
    if len(outlines) > 1:
        job.lose("Objects in several pieces, each of which became an object", item.name)
    return outlines


def _traced(job: Job, item: Item, inside: NDArray[np.bool_]) -> list[list[float]]:
    outlines = masks.outlines(inside)
    if outlines and (masks.region(Shape("", [], outlines), *inside.shape[::-1]) != inside).any():
        job.lose("Regions with holes, which a polygon cannot have, filled", item.name)
    return outlines


def _decimal(value: float) -> str:
    return f"{value:.8f}".rstrip("0").rstrip(".")
