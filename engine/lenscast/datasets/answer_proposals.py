"""Turns a model's answer, as `predict` gives it, into proposals for a project's kind of label."""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from lenscast.core.errors import LenscastError
from lenscast.labels import rle
from lenscast.labels.records import Record, Shape
from lenscast.labels.task_spec import LabelKind
from lenscast.project import Project
from lenscast.project.index.proposals import Proposal
from lenscast.runtime.decoders.answers import Instance

_ANSWER_KEYS = {
    LabelKind.CLASS: "label",
    LabelKind.BOXES: "objects",
    LabelKind.MASK: "regions",
    LabelKind.TEXT_LINES: "lines",
    LabelKind.TEXT: "text",
}
_TEXT_CLASS = "text"
_VISIBLE = 2  # of a keypoint
_EMPTY_SCORE = 0.5  # of 'nothing in the image', for which a model gives no score


def can_propose(project: Project) -> bool:
    return project.spec.label in _ANSWER_KEYS


def proposals_from(project: Project, record: Record, answer: Mapping[str, Any]) -> list[Proposal]:
    """An answer of another kind than the project's labels is an error."""
    key = _ANSWER_KEYS.get(project.spec.label, "")
    if key not in answer:
        raise LenscastError(f"The model's answers cannot become labels for {project.spec.title.lower()}.")
    if key == "label":
        return [Proposal(_score(answer.get("score")), label=str(answer[key]))] if answer[key] else []
    if key == "text":
        return [Proposal(_score(answer.get("score")), text=str(answer[key]))] if answer[key] else []
    proposals = []
    for instance in map(Instance.from_dict, answer[key]):
        label = instance.label or next(iter(project.classes), _TEXT_CLASS)
        if shape := _shape(instance, label, record, is_region=key == "regions"):
            proposals.append(Proposal(_score(instance.score), label, shape))
    return proposals or [Proposal(_EMPTY_SCORE)]


def _score(score: float | None) -> float:
    return 1.0 if score is None else round(float(np.nan_to_num(score).clip(0, 1)), 4)


def _shape(instance: Instance, label: str, record: Record, is_region: bool) -> Shape | None:
    """None if nothing of it lies in the image."""
    polygons = [np.ravel(instance.polygon).tolist()] if instance.polygon else instance.polygons
    corners = np.array(instance.box or (polygons or [[0, 0]])[0], float).reshape(-1, 2)
    corners = corners.clip(0, [record.width or np.inf, record.height or np.inf])
    low, high = corners.min(0), corners.max(0)
    if not (np.isfinite(corners).all() and (low < high).all()):
        return None
    shape = Shape(label, [*low.tolist(), *high.tolist()], polygons, text=instance.text)
    if instance.points:
        shape.points = [[x, y, _VISIBLE] for x, y, *_ in instance.points]
    if is_region and polygons and record.width:
        shape.polygons, shape.rle = None, _runs(shape.box, polygons, record)
    return shape


def _runs(box: Sequence[float], polygons: list[list[float]], record: Record) -> list[int]:
    """A region's outline and holes run through the centres of its edge pixels, and a shape's polygons have no holes."""
    left, top, right, bottom = int(box[0]), int(box[1]), int(np.ceil(box[2])), int(np.ceil(box[3]))
    contours = [np.floor(np.reshape(line, (-1, 2))).astype(np.int32) for line in polygons]
    inside = cv2.fillPoly(np.zeros((bottom - top, right - left), np.uint8), contours, (1,), offset=(-left, -top))
    return rle.encode_patch(rle.Patch(left, top, inside > 0), record.width, record.height)
