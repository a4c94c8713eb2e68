"""The change to a picture's labels after which one of the model's mistakes would be none."""

from dataclasses import replace
from typing import NamedTuple

from lenscast.datasets import edits
from lenscast.labels.records import Record, Shape
from lenscast.project import Project
from lenscast.runtime.metrics.evaluation import Mark, Outcome
from lenscast_ui.dataset.overlay import box_of, overlap
from lenscast_ui.outcomes.marks import label_behind

_SAME = 0.9  # overlap; the box of a mark is rounded


class Correction(NamedTuple):
    title: str
    shapes: list[Shape]  # all that the picture then has


def correction(record: Record, outcome: Outcome, mark: Mark) -> Correction | None:
    """None for a mask or an outline with holes, which take the brush, or where the labels have been changed since."""
    if record.mask or record.shapes is None or len(mark.polygons) > 1:
        return None
    shapes, label = list(record.shapes), label_behind(outcome, mark)
    if mark.verdict == "false" and _place(shapes, mark) is None:
        points = [[*point, 2] for point in mark.points]
        added = Shape(mark.label, mark.box, mark.polygons or None, points=points or None)
        return Correction("Add it as a label", [*shapes, added])
    if label is None or (place := _place(shapes, label)) is None:
        return None
    shape = shapes[place]
    if mark.verdict == "missed":
        return Correction("Remove the label", shapes[:place] + shapes[place + 1 :])
    if mark.verdict == "wrong class" and mark is not label:
        shapes[place] = replace(shape, label=mark.label)
        return Correction("Take the model's class", shapes)
    if mark.verdict == "badly placed" and mark is not label and (mark.polygons or not (shape.polygons or shape.rle)):
        shapes[place] = replace(shape, box=mark.box, polygons=mark.polygons or None, rle=None)
        return Correction("Take the model's outline", shapes)
    return None


def correct(project: Project, outcome: Outcome, mark: Mark) -> None:
    """From the labels as they are now, since an earlier correction may only just have been saved."""
    for record in project.index.get([outcome.id]):
        if made := correction(record, outcome, mark):
            edits.set_shapes(project, [record.id], made.shapes, made.title)


def _place(shapes: list[Shape], mark: Mark) -> int | None:
    overlaps = [overlap(box_of(s), box_of(mark)) if s.label == mark.label else 0 for s in shapes]
    return overlaps.index(max(overlaps)) if max(overlaps, default=0) >= _SAME else None
