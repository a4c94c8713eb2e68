"""Ultralytics' layout: `images/SPLIT`, `labels/SPLIT` and `data.yaml`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import yaml

from lenscast.datasets.formats.write_job import UNLABELLED_SPLIT, OutputImage, WriteJob
from lenscast.datasets.formats.yolo.data_yaml import OWN_TASK
from lenscast.labels import masks
from lenscast.labels.records import SPLITS, Shape
from lenscast.labels.sample import IGNORE
from lenscast.labels.task_spec import LabelKind, first_task_with

_LINE_KINDS = {LabelKind.MASK: "segment", LabelKind.INSTANCES: "instances", LabelKind.ROTATED_BOXES: "obb"}
_TASKS = {"pose": "pose", "segment": "segment", "instances": "segment", "obb": "obb"}  # as Ultralytics calls them
_MARGIN = 0.01  # of the image's size, by which Ultralytics lets a point lie outside it


def write(job: WriteJob) -> None:
    points, outlined, plain = 0, False, False
    for record in job.project.index.records():
        for shape in record.shapes or ():
            points = max(points, len(shape.points or ()))
            outlined, plain = (
                outlined or bool(shape.polygons),
                plain or len(shape.polygons or ()) != 1 or bool(shape.rle),
            )
    # A data set has one kind of line: a pose, a polygon or a box.
    kind = _LINE_KINDS.get(job.label_kind) or ("pose" if points else "outline" if outlined and not plain else "box")
    first = int(job.label_kind == LabelKind.MASK)  # YOLO has no class for the background
    splits = set()
    for item in job.items():
        job.save(f"images/{item.split}/{item.name}", item.data)
        if item.split != UNLABELLED_SPLIT:
            splits.add(item.split)
            objects = ((job.numbers[label] - first, values) for label, values in _objects(job, item, kind, points))
            lines = (" ".join([str(number), *map(_decimal, values)]) for number, values in objects)
            job.save_lines(f"labels/{item.split}/{item.stem}.txt", lines)
    settings: dict[str, Any] = {split: f"images/{split}" for split in SPLITS if split in splits}
    settings |= {
        "names": dict(enumerate(job.classes[first:])),
        "task": _TASKS.get(kind, "detect"),
    }
    if kind in ("instances", "obb"):
        settings[OWN_TASK] = first_task_with(job.label_kind)
    if kind == "pose":
        details = job.project.details
        settings |= {"kpt_shape": [points, 3], "flip_idx": details.get("mirror") or list(range(points))}
        if "keypoints" in details:
            settings["kpt_names"] = {number: list(details["keypoints"]) for number in settings["names"]}
        if details.get("skeleton"):
            settings["skeleton"] = [[one + 1, other + 1] for one, other in details["skeleton"]]
        if "sigmas" in details:
            settings["kpt_oks_sigmas"] = list(details["sigmas"])
    job.save("data.yaml", yaml.safe_dump(settings, allow_unicode=True, sort_keys=False))


def _objects(job: WriteJob, item: OutputImage, kind: str, points: int) -> Iterator[tuple[str, list[float]]]:
    record = item.record
    size, shapes = np.array([record.width, record.height]), []
    for shape in () if record.mask else job.shapes(record):
        if shape.ignore:
            job.warn_of_loss("Crowds and difficult objects, which YOLO cannot mark, left out", item.name)
        else:
            job.warn_of_unsupported(item, shape, *(["points"] if kind in ("box", "pose") else ["polygons", "rle"]))
            shapes.append(shape)
    for shape in _regions(job, item, shapes) if kind == "segment" else shapes:
        if kind in ("box", "pose"):
            start, end = np.reshape(shape.box, (2, 2)) / size
            pose = np.zeros((points, 3))
            pose[: len(shape.points or ())] = np.reshape(shape.points or [], (-1, 3)) / [*size, 1]
            yield shape.label, [*(start + end) / 2, *end - start, *pose.ravel()]
        elif outline := _one_outline(job, item, shape) if kind == "instances" else shape.polygons:
            values = np.reshape(outline, (-1, 2)) / size
            if kind == "obb" and np.abs(values - 0.5).max() > 0.5 + _MARGIN:
                job.warn_of_loss("Rotated boxes that reach out of their image, which Ultralytics refuses", item.name)
            yield shape.label, values.ravel().tolist()


def _one_outline(job: WriteJob, item: OutputImage, shape: Shape) -> list[list[float]]:
    """Return one polygon for the whole object. Cuts of zero width join its pieces, as they join its holes."""
    size = item.record.width, item.record.height
    if not (shape.polygons or shape.rle):
        job.warn_of_loss("Objects with no outline, whose box became one", item.name)
    if len(pieces := masks.polygons_of(shape, *size)) < 2:
        return pieces
    inside = masks.region(shape, *size)
    if np.array_equal(masks.region(Shape("", [], joined := [_joined(pieces)]), *size), inside):
        return joined
    return [_joined(masks.outlines(inside))] if inside.any() else joined  # pieces that overlap would cancel out


def _joined(pieces: list[list[float]]) -> list[float]:
    line, *others = (np.reshape(piece, (-1, 2)).astype(float) for piece in pieces)
    for piece in others:
        here = int(np.abs(line - piece.mean(0)).sum(1).argmin())
        ring = np.roll(piece, -int(np.abs(piece - line[here]).sum(1).argmin()), axis=0)
        bend = [[ring[0, 0], line[here, 1]]]  # a slanted cut would not cancel out exactly on its way back
        line = np.concatenate([line[: here + 1], bend, ring, ring[:1], bend, line[here:]])
    return line.ravel().tolist()


def _regions(job: WriteJob, item: OutputImage, shapes: list[Shape]) -> list[Shape]:
    """Return objects of one polygon each that together reproduce the sample's mask."""
    record = item.record
    size = record.width, record.height
    if (mask := job.mask(record) if record.mask else None) is None:
        mask = masks.rasterize(shapes, *size, job.numbers)
        pieces = [
            Shape(shape.label, shape.box, [outline])
            for shape in shapes
            if job.numbers[shape.label]
            for outline in _outlines(job, item, shape)
        ]
        # They differ where an object of the background's class cuts a hole, or pieces overlap another object.
        if np.array_equal(masks.rasterize(pieces, *size, job.numbers), mask):
            return pieces
    numbers = np.unique(mask).tolist()
    if IGNORE in numbers:
        job.warn_of_loss("Masks with ignored pixels, which became background", item.name)
    return [
        Shape(job.classes[number], [], [outline])
        for number in numbers
        if 0 < number < IGNORE
        for outline in masks.outlines(mask == number)
    ]


def _outlines(job: WriteJob, item: OutputImage, shape: Shape) -> list[list[float]]:
    outlines = masks.polygons_of(shape, item.record.width, item.record.height)
    if len(outlines) > 1:
        job.warn_of_loss("Objects in several pieces, each of which became an object", item.name)
    return outlines


def _decimal(value: float) -> str:
    return f"{value:.8f}".rstrip("0").rstrip(".")
