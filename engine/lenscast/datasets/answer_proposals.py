"""Turns a model's answer, as `predict` gives it, into proposals for a project's kind of label."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from lenscast.core.errors import LenscastError
from lenscast.labels import rle
from lenscast.labels.class_names import ANOMALY, GOOD, good_classes
from lenscast.labels.outlines import Outline, without_specks
from lenscast.labels.records import Record, Shape
from lenscast.labels.task_spec import TASKS, LabelKind
from lenscast.project import Project
from lenscast.project.index.proposals import Proposal
from lenscast.runtime.decoders.answers import INSTANCE_KEYS, Instance, instances_in
from lenscast.runtime.decoders.multi_label import set_score

NO_SCORE = 0.0
"""The score of 'nothing in the image' where the model's is not known. Any lowest score leaves it to the user."""

_ANSWER_KEYS = {
    LabelKind.CLASS: "label",
    LabelKind.LABELS: "labels",
    LabelKind.BOXES: "objects",
    LabelKind.ROTATED_BOXES: "objects",
    LabelKind.INSTANCES: "objects",
    LabelKind.MASK: "regions",
    LabelKind.TEXT_LINES: "lines",
    LabelKind.TEXT: "text",
}
_TEXT_CLASS = "text"
_VISIBLE_FROM = 0.5  # a keypoint's score
_FAINT = 0.02  # the lowest score that is looked for in an image without findings


def can_propose(project: Project) -> bool:
    return project.spec.label in _ANSWER_KEYS


def check_can_propose(project: Project, task: str | None = None) -> None:
    """Refuse a project that takes no proposals, or a model of a task whose answers do not suit its labels."""
    if not can_propose(project):
        raise LenscastError(f"Labels are proposed only for images, and {project.name} holds a table.")
    if task and TASKS[task].label != project.spec.label:
        raise LenscastError(f"The model's task is {task}, but {project.name} is for {project.task}.")


def answer_to_propose(
    decode: Callable[[float | None], dict[str, Any]], threshold: float | None = None
) -> dict[str, Any]:
    """The answer at a threshold. One that finds nothing gets a `score`: one less that of its best rejected finding."""
    answer = decode(threshold)
    if "score" in answer or answer.keys().isdisjoint(INSTANCE_KEYS) or instances_in(answer):
        return answer
    best = max((each.score or 0 for each in instances_in(decode(_FAINT))), default=0)
    return answer | {"score": round(1 - max(best, _FAINT), 4)}


def proposals_from(project: Project, record: Record, answer: Mapping[str, Any]) -> list[Proposal]:
    """An answer of another kind than the project's labels is an error."""
    key = _ANSWER_KEYS.get(project.spec.label, "")
    if key == "label" and key not in answer and answer.get("passes") is not None:
        return [_from_verdict(project, answer)]
    if key not in answer:
        raise LenscastError(f"The model's answers cannot become labels for {project.spec.title.lower()}.")
    if key == "label":
        return [Proposal(_score(answer.get("score")), label=str(answer[key]))] if answer[key] else []
    if key == "labels":
        return [Proposal(_score(set_score(answer)), labels=sorted(set(map(str, answer[key]))))]
    if key == "text":
        return [Proposal(_score(answer.get("score")), text=str(answer[key]))] if answer[key] else []
    proposals = []
    for instance in map(Instance.from_dict, answer[key]):
        label = instance.label or next(iter(project.classes), _TEXT_CLASS)
        if shape := shape_from(instance, label, record, project.spec.label):
            proposals.append(Proposal(_score(instance.score), label, shape))
    return proposals or [Proposal(_score(answer.get("score") or NO_SCORE))]


def as_stored(record: Record, answer: Mapping[str, Any], stored: Sequence[Proposal]) -> dict[str, Any]:
    """The answer with the project's names for its classes, and without the objects that were not stored."""
    if stored[0].labels is not None:
        return {**answer, "labels": stored[0].labels}
    if stored[0].label and not stored[0].shape:
        return {**answer, "label": stored[0].label}
    labels, changed = {tuple(each.shape.box): each.label for each in stored if each.shape}, {}
    for key in answer.keys() & INSTANCE_KEYS:
        items = ((item, labels.get(tuple(_box(Instance.from_dict(item), record) or ()))) for item in answer[key])
        changed[key] = [item | {"label": label} if "label" in item else item for item, label in items if label]
    return {**answer, **changed}


def _from_verdict(project: Project, answer: Mapping[str, Any]) -> Proposal:
    """An anomaly model knows no kinds of defect, so it names a bad image's class only if there is just one."""
    good, score = good_classes(project.classes), _score(answer.get("score"))
    if answer["passes"]:
        return Proposal(round(1 - score, 4), label=good[0] if good else GOOD)
    bad = [name for name in project.classes if name not in good]
    return Proposal(score, label=bad[0] if len(bad) == 1 else ANOMALY)


def _score(score: float | None) -> float:
    return 1.0 if score is None else round(float(np.nan_to_num(score).clip(0, 1)), 4)


def _box(instance: Instance, record: Record) -> list[float] | None:
    """None if nothing of it lies in the image."""
    corners = np.array(instance.box or instance.polygon or (instance.polygons or [[0, 0]])[0], float).reshape(-1, 2)
    corners = corners.clip(0, [record.width or np.inf, record.height or np.inf])
    low, high = corners.min(0), corners.max(0)
    return np.round([*low, *high], 2).tolist() if np.isfinite(corners).all() and (high - low > 0.01).all() else None


def shape_from(instance: Instance, label: str, record: Record, kind: LabelKind) -> Shape | None:
    """What a model has found, as a label of this kind. None if it lies outside the image."""
    if not (box := _box(instance, record)):
        return None
    polygons = [np.ravel(instance.polygon).tolist()] if instance.polygon else instance.polygons or None
    shape = Shape(label, box, polygons, text=instance.text, points=_points(instance, record))
    if polygons and record.width and kind in (LabelKind.MASK, LabelKind.INSTANCES):
        patch = _patch(box, polygons)
        if not patch.inside.any():
            return None
        shape.polygons, shape.rle = None, rle.encode_patch(patch, record.width, record.height)
        if kind == LabelKind.INSTANCES:  # polygons where it has no hole, since their vertices can be dragged
            cleaned = without_specks(patch.inside - np.float32(0.5), []) > 0
            outlined = Outline(patch._replace(inside=cleaned)).shape(label, "polygon", record.width, record.height)
            shape.polygons, shape.rle = outlined.polygons, outlined.rle
    return shape


def _points(instance: Instance, record: Record) -> list[list[float]] | None:
    """A keypoint with a low score is hidden, and one outside the image is not labelled."""
    points: list[list[float]] = []
    for number, (x, y, *_) in enumerate(instance.points or ()):
        inside = 0 <= x <= (record.width or np.inf) and 0 <= y <= (record.height or np.inf)
        visible = not instance.point_scores or instance.point_scores[number] >= _VISIBLE_FROM
        points.append([x, y, 2 if visible else 1] if inside else [0, 0, 0])
    return points or None


def _patch(box: Sequence[float], polygons: list[list[float]]) -> rle.Patch:
    """An answer's outlines and holes run through the centres of its edge pixels."""
    left, top, right, bottom = int(box[0]), int(box[1]), int(np.ceil(box[2])), int(np.ceil(box[3]))
    contours = [np.floor(np.reshape(line, (-1, 2))).astype(np.int32) for line in polygons]
    inside = cv2.fillPoly(np.zeros((bottom - top, right - left), np.uint8), contours, (1,), offset=(-left, -top))
    return rle.Patch(left, top, inside > 0)
