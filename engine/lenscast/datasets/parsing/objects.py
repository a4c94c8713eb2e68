"""Turns the shapes and masks that a reader gives into the objects that a task needs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lenscast.core.images import ImageError
from lenscast.datasets.parsing.coordinates import bounding_box
from lenscast.datasets.parsing.reading import ReadNotes
from lenscast.labels import masks, rle
from lenscast.labels.class_names import is_background
from lenscast.labels.records import Record, Shape
from lenscast.labels.rotated import as_rotated
from lenscast.labels.sample import IGNORE
from lenscast.labels.task_spec import LabelKind

_BOX_SLACK = 2  # pixels by which an outline may reach out of the box that was drawn around it


def fit_to_kind(records: Iterable[Record], notes: ReadNotes) -> Iterator[Record]:
    """Pass the records on, with their shapes as rotated boxes or instances if the task has those."""
    for record in records:
        if record.shapes and notes.kind == LabelKind.ROTATED_BOXES:
            record.shapes = [as_rotated(shape, record.width, record.height) for shape in record.shapes]
        elif record.shapes and notes.kind == LabelKind.INSTANCES:
            record.shapes = _without_background(record)
            if plain := sum(not (shape.polygons or shape.rle or shape.ignore) for shape in record.shapes):
                notes.tally("Objects with a box but no outline, which teach no mask", Path(record.path).name, plain)
        yield record


def _without_background(record: Record) -> list[Shape]:
    """A shape of the background's class cuts a hole into the larger objects under it, as it does in a mask."""
    shapes, size = record.shapes or [], (record.width, record.height)
    if not (holes := [shape for shape in shapes if is_background(shape.label) and not shape.ignore]):
        return shapes
    regions, kept = [masks.patch_of(hole, *size) for hole in holes], []
    for shape in shapes:
        if is_background(shape.label) and not shape.ignore:
            continue
        inside = masks.region(shape, *size)
        area = np.count_nonzero(inside)
        for hole in regions:
            if np.count_nonzero(hole.inside) < area:
                hole.of(inside)[hole.inside] = False
        if np.count_nonzero(inside) == area:
            kept.append(shape)
        elif inside.any():
            kept.append(replace(shape, box=rle.bounds(inside), polygons=None, rle=rle.encode(inside)))
    return kept


def mask_objects(read: Callable[[ReadNotes], Iterable[Record]], notes: ReadNotes) -> Iterator[Record]:
    """Read a source as for segmentation, and make an object of each connected region of a class."""
    classes = None
    for record in read(notes):
        if notes.classes is not classes:  # the reader has listed them anew, with the background first
            notes.classes = classes = notes.classes[1:]
            numbers = {name: number for number, name in enumerate(classes, 1)}
        if record.mask:
            notes.masks.add(record.mask.path)
            try:
                yield replace(record, mask=None, shapes=_regions(record, numbers, notes))
            except ImageError as error:
                notes.skip(error.name, error.reason)
                yield replace(notes.unlabelled(record.path), split=record.split)
        else:
            yield record


def _regions(record: Record, numbers: dict[str, int], notes: ReadNotes) -> list[Shape]:
    mask, names = np.asarray(masks.class_mask(record, numbers)), list(numbers)
    found = [number for number in np.unique(mask).tolist() if 0 < number < IGNORE]
    if found:
        what = "Masks of classes, in which each connected region became an object, so objects that touch are one"
        notes.tally(what, Path(record.path).name)
    return [shape for number in found for shape in masks.component_shapes(mask == number, names[number - 1])]


def is_outlined(shape: Shape) -> bool:
    return bool(shape.polygons or shape.rle)


def join_pieces(pieces: Sequence[Shape], width: int, height: int) -> Shape:
    """Make one object of shapes that a tool has grouped. A box around all the outlines is only their box."""
    if len(pieces) == 1:
        return pieces[0]
    outlined = list(filter(is_outlined, pieces))
    bounds = bounding_box([value for shape in outlined or pieces for value in shape.box])
    drawn = [shape for shape in pieces if is_outlined(shape) or not (outlined and _surrounds(shape.box, bounds))]
    whole = replace(
        drawn[0],
        box=bounding_box([value for shape in drawn for value in shape.box]),
        points=next((shape.points for shape in pieces if shape.points), None),
        ignore=any(shape.ignore for shape in pieces),
    )
    if any(shape.rle for shape in drawn):
        inside = np.zeros((height, width), bool)
        for patch in (masks.patch_of(shape, width, height) for shape in drawn):
            patch.of(inside)[patch.inside] = True
        whole.polygons, whole.rle = None, rle.encode(inside)
    else:
        whole.polygons = [line for shape in drawn for line in shape.polygons or [masks.box_polygon(shape.box)]]
    return whole


def _surrounds(box: Sequence[float], other: Sequence[float]) -> bool:
    slack = _BOX_SLACK + 0.05 * max(other[2] - other[0], other[3] - other[1])
    return max(box[0] - other[0], box[1] - other[1], other[2] - box[2], other[3] - box[3]) <= slack


def outline_boxes(shapes: Iterable[Shape]) -> None:
    """In a labelling tool, a rectangle among polygons is the outline of a rectangular object."""
    for shape in shapes:
        if not (is_outlined(shape) or shape.points):
            shape.polygons = [masks.box_polygon(bounding_box(shape.box))]
