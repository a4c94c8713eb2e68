"""Decodes a record's image and labels into a `Sample`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from lenscast.core.images import read_image
from lenscast.core.intensity_range import Intensity
from lenscast.labels import masks
from lenscast.labels.geometry import clip_polygon
from lenscast.labels.records import Record, Shape
from lenscast.labels.rotated import as_rotated
from lenscast.labels.sample import PolygonKind, Sample
from lenscast.labels.task_spec import TASKS, LabelKind
from lenscast.project import Project

_POLYGON_KINDS: dict[LabelKind, PolygonKind] = {LabelKind.INSTANCES: "masks", LabelKind.ROTATED_BOXES: "rectangles"}


class SampleReader:
    """Decodes a project's records. It is thread-safe."""

    def __init__(self, project: Project, classes: list[str] | None = None) -> None:
        self.numbers = {name: number for number, name in enumerate(project.classes if classes is None else classes)}
        self.intensity = project.config.datasets.intensity
        self.task, self.details = project.task, project.details

    def __call__(self, record: Record, min_side: int = 0) -> Sample:
        """With `min_side`, the image and its labels may be downscaled, but no side becomes shorter than that."""
        return read_sample(record, self.task, self.numbers, self.details, self.intensity, min_side)


def read_sample(
    record: Record,
    task: str,
    numbers: Mapping[str, int],
    details: Mapping[str, Any],
    intensity: Intensity | None,
    min_side: int = 0,
) -> Sample:
    label = None if record.label is None else numbers.get(record.label)
    if record.values is not None:
        return Sample(label=label, values=record.values)
    sample = Sample(read_image(record.path, intensity, min_side), label, text=record.text)
    if record.labels is not None:
        sample.labels = {numbers[name]: 1.0 for name in record.labels if name in numbers}
    height, width = sample.image.shape[:2]
    has_mask = record.mask or (record.shapes is not None and TASKS[task].label == LabelKind.MASK)
    if has_mask and (mask := masks.class_mask(record, numbers)) is not None:
        sample.mask = masks.resize_mask(mask, width, height)
    if record.shapes is not None:
        scale = (width / record.width, height / record.height) if record.width else (1.0, 1.0)
        shapes = [shape for shape in record.shapes if shape.label in numbers]
        sample.polygon_kind = _POLYGON_KINDS.get(TASKS[task].label)
        if sample.polygon_kind:
            size = (record.width, record.height) if record.width else (width, height)
            shapes = [_outlined(shape, sample.polygon_kind, *size) for shape in shapes]
        _add_objects(sample, shapes, numbers, scale)
        if sample.points is not None and len(details.get("mirror", ())) == sample.points.shape[1]:
            sample.mirror = tuple(details["mirror"])
    return sample


def _outlined(shape: Shape, kind: PolygonKind, width: int, height: int) -> Shape:
    """Polygons move exactly, and may overlap. They are clipped here, so that only augmentation counts as cutting."""
    if kind == "rectangles":
        shape = as_rotated(shape, width, height)
    outlines = masks.polygons_of(shape, width, height) if shape.rle else shape.polygons or []
    inside = (clip_polygon(np.array(outline, np.float32).reshape(-1, 2), width, height) for outline in outlines)
    return replace(shape, polygons=[outline.ravel().tolist() for outline in inside if len(outline)])


def _add_objects(sample: Sample, shapes: list[Shape], numbers: Mapping[str, int], by: tuple[float, float]) -> None:
    scale = np.array(by, np.float32)
    sample.boxes = np.array([shape.box for shape in shapes], np.float32).reshape(-1, 4) * np.tile(scale, 2)
    sample.box_labels = np.array([numbers[shape.label] for shape in shapes], np.int64)
    sample.ignored = np.array([shape.ignore for shape in shapes], bool)
    if any(shape.polygons for shape in shapes):
        sample.polygons = [
            [np.array(outline, np.float32).reshape(-1, 2) * scale for outline in shape.polygons or ()]
            for shape in shapes
        ]
    if any(shape.text is not None for shape in shapes):
        sample.texts = [shape.text or "" for shape in shapes]
    if count := max((len(shape.points or ()) for shape in shapes), default=0):
        sample.points = np.zeros((len(shapes), count, 3), np.float32)
        for row, shape in zip(sample.points, shapes, strict=True):
            if shape.points:
                row[: len(shape.points)] = shape.points
        sample.points[..., :2] *= scale
