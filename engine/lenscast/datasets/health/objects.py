"""Checks on instances, rotated boxes and keypoints."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from lenscast.core.wording import counted, listed
from lenscast.datasets.health.findings import HealthFinding
from lenscast.datasets.queries import Ids
from lenscast.labels.records import Shape
from lenscast.labels.task_spec import LabelKind
from lenscast.project import Project

_STRAY = 0.25  # of its box's longer side, by which a keypoint may lie outside the box
_UPRIGHT = 1  # pixels by which a corner of an upright box may differ from its neighbour


def without_outline(project: Project) -> HealthFinding | None:
    if project.spec.label != LabelKind.INSTANCES:
        return None
    if not len(found := _samples_with(project, lambda shape: not (shape.polygons or shape.rle))):
        return None
    title = f"{counted(len(found), 'object has', 'objects have')} a box but no outline"
    return HealthFinding("warning", title, "They teach the model no mask. Open and outline them.", np.unique(found))


def all_upright(project: Project) -> HealthFinding | None:
    if project.spec.label != LabelKind.ROTATED_BOXES or any(_is_turned(shape) for _, shape in _objects(project)):
        return None
    if not len(found := _samples_with(project, lambda _: True)):
        return None
    advice = "Turn each box to fit its part. If the parts do lie upright, plain object detection suits them better."
    return HealthFinding("warning", "No box is rotated", advice, np.unique(found))


def without_keypoints(project: Project) -> HealthFinding | None:
    """Only classes in which some object has keypoints count."""
    if not _has_keypoints(project):
        return None
    posed = {shape.label for _, shape in _objects(project) if _labelled(shape)}
    if not len(found := _samples_with(project, lambda shape: shape.label in posed and not _labelled(shape))):
        return None
    title = f"{counted(len(found), 'object has', 'objects have')} no keypoints, though others of the class do"
    return HealthFinding("info", title, "They teach only their box. Open them to add the points.", np.unique(found))


def unused_keypoints(project: Project) -> HealthFinding | None:
    if not _has_keypoints(project):
        return None
    uses = Counter(index for _, shape in _objects(project) for index in _labelled(shape))
    if not uses or not (names := [name for index, name in enumerate(project.details["keypoints"]) if not uses[index]]):
        return None
    shown = listed(names if len(names) <= 3 else [*names[:2], f"{len(names) - 2:,} more"])
    title = f"{counted(len(names), 'keypoint is', 'keypoints are')} never labelled: {shown}"
    return HealthFinding("warning", title, "The model would only guess where they are.", np.zeros(0, np.int64))


def stray_keypoints(project: Project) -> HealthFinding | None:
    if not _has_keypoints(project) or not len(found := _samples_with(project, _has_stray_point)):
        return None
    title = f"{counted(len(found), 'object has', 'objects have')} a keypoint far outside the box"
    advice = "The point may belong to another object, or the box may be too small."
    return HealthFinding("warning", title, advice, np.unique(found))


def _objects(project: Project) -> Iterator[tuple[int, Shape]]:
    records = project.index.records()
    return ((record.id, shape) for record in records for shape in record.shapes or () if not shape.ignore)


def _samples_with(project: Project, test: Callable[[Shape], bool]) -> Ids:
    """The sample of each object that passes the test."""
    return np.fromiter((sample for sample, shape in _objects(project) if test(shape)), np.int64)


def _has_keypoints(project: Project) -> bool:
    return project.spec.label == LabelKind.BOXES and bool(project.details.get("keypoints"))


def _labelled(shape: Shape) -> list[int]:
    return [index for index, (*_, seen) in enumerate(shape.points or ()) if seen]


def _is_turned(shape: Shape) -> bool:
    steps = (np.abs(np.diff(np.reshape(outline, (-1, 2)), axis=0)) for outline in shape.polygons or ())
    return bool(shape.rle) or any((each.min(1) > _UPRIGHT).any() for each in steps)


def _has_stray_point(shape: Shape) -> bool:
    left, top, right, bottom = shape.box
    reach = _STRAY * max(right - left, bottom - top)
    return any(seen and max(left - x, x - right, top - y, y - bottom) > reach for x, y, seen in shape.points or ())
