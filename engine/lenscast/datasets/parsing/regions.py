"""What CVAT and Label Studio share: one export holds regions and tags of any kind, and may suit several tasks."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from lenscast.core.file_tree import FileTree
from lenscast.core.filenames import name_of
from lenscast.datasets.formats.icdar import ILLEGIBLE, TEXT_CLASS
from lenscast.datasets.parsing.class_lists import JOINED_WARNING, join_classes
from lenscast.datasets.parsing.coordinates import Size, bounding_box, record_with_shapes, task_classes
from lenscast.datasets.parsing.keypoints import KeypointSchema
from lenscast.datasets.parsing.merging import FileEntries, count_images, merge_entries
from lenscast.datasets.parsing.objects import is_outlined, join_pieces, outline_boxes
from lenscast.datasets.parsing.reading import FormatCandidate, ReadNotes, coverage
from lenscast.labels import masks
from lenscast.labels.class_names import is_background
from lenscast.labels.records import Record, Shape
from lenscast.labels.task_spec import TASKS, LabelKind

Keypoints = list[tuple[str, list[float]]]  # each name with its x, y and visibility

BOX, ROTATED, OUTLINE, SKELETON, POINTS, LINE = "box", "rotated", "outline", "skeleton", "points", "line"

_WEIGHT = 0.9
_OWN_TASKS = "classify", "multi-label", "detect", "rotated-detect", "instance-segment"
_ALSO_SUITS = {"rotated-detect": "detect", "multi-label": "classify"}
_ROTATED_SHARE = 0.05  # of the boxes; fewer are slips of the mouse
_THINNEST = 0.2  # of its longer side, for the box around keypoints that lie in a line
_POINT_BOX = 8  # pixels a side, for a lone keypoint
_LOOSE = "Points and lines that enclose nothing and belong to no object, left out"
_EMPTY = "Images on which nothing is drawn, imported as showing no object"
_PROPOSED = "Images with only a model's prediction, which became a proposal"


@dataclass(slots=True)
class Region:
    """One thing that was drawn, in pixels. Points and lines have a shape with only a label."""

    kind: str
    shape: Shape
    keypoints: Keypoints = field(default_factory=list)
    group: Hashable = None
    score: float | None = None  # of a prediction


@dataclass(slots=True)
class Annotation:
    """All that a tool holds for one image."""

    size: Size | None = None
    regions: list[Region] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    text: str | None = None
    problem: str = ""  # why a part of it cannot be read
    predicted: bool = False
    score: float | None = None


Parts = list[FileEntries[Annotation | None]]  # None for an image that nobody has labelled


@dataclass(slots=True)
class Export:
    parts: Parts
    classes: list[str] = field(default_factory=list)  # of regions, as far as the files list them
    tags: list[str] = field(default_factory=list)
    keypoints: KeypointSchema = field(default_factory=KeypointSchema)
    task: str | None = None  # that files written by Lenscast state
    unpack: Callable[[ReadNotes], Parts] | None = None  # gives the parts once their images have been taken from videos

    def annotations(self) -> Iterator[Annotation]:
        return (each for part in self.parts for each in part.labels if each)


def export_candidates(format: str, tree: FileTree, export: Export) -> Iterator[FormatCandidate]:
    weight = _WEIGHT * coverage(tree, count_images(export.parts))
    labelled = [each for each in export.annotations() if not each.predicted]
    tasks = _tasks(labelled) or _tasks(list(export.annotations()))
    tasks = list(dict.fromkeys([export.task, *tasks] if export.task and export.task in _OWN_TASKS else tasks)) or [
        "detect"
    ]
    # Upright boxes are rotated boxes too, and images with one tag or none have a set of labels.
    further = [task for task, given in _ALSO_SUITS.items() if given in tasks and task not in tasks]
    for index, task in enumerate([*tasks, *further]):
        read, unlikely = partial(_read, tree, export, task), task in further
        yield FormatCandidate(format, task, read, weight * (0.9 if index else 1), unlikely, converted=unlikely)


def _tasks(annotations: Sequence[Annotation]) -> list[str]:
    """The tasks that the labels suit, the likeliest first."""
    regions = [region for each in annotations for region in each.regions]
    kinds = Counter(region.kind for region in regions)
    boxes, tasks = kinds[BOX] + kinds[ROTATED], []
    texts = sum(region.shape.text is not None for region in regions)
    posed = kinds[SKELETON] or any(region.kind == POINTS and region.group is not None for region in regions)
    if 2 * texts > len(regions):
        tasks.append("text-detect")
    if kinds[OUTLINE] > boxes and not posed:
        tasks += ["segment", "instance-segment"]
    elif kinds[ROTATED] > _ROTATED_SHARE * boxes and not posed:
        tasks.append("rotated-detect")
    for task, found in (
        ("detect", boxes or kinds[OUTLINE] or kinds[SKELETON]),
        ("rotated-detect", kinds[ROTATED]),
        ("segment", kinds[OUTLINE]),
        ("instance-segment", kinds[OUTLINE]),
        ("text-detect", texts),
    ):
        tasks += [task] if found else []
    if most := max((len(set(each.tags)) for each in annotations), default=0):
        tasks += ["multi-label", "classify"] if most > 1 else ["classify"]
    if any(each.text for each in annotations):
        tasks.append("text-recognize")
    return tasks


def _read(tree: FileTree, export: Export, task: str, notes: ReadNotes) -> Iterator[Record]:
    kind, keypoints = TASKS[task].label, export.keypoints
    if kind in (LabelKind.CLASS, LabelKind.LABELS):
        notes.classes = list(dict.fromkeys(export.tags))
    elif kind == LabelKind.TEXT_LINES:
        notes.classes = [TEXT_CLASS]
    elif kind != LabelKind.TEXT:
        listed = (name for name in export.classes if kind != LabelKind.INSTANCES or not is_background(name))
        notes.classes = task_classes(task, listed)
    if kind.has_objects:  # every object needs the whole list
        for each in export.annotations():
            for points in _keypoints_by_owner(each.regions).values():
                keypoints.add(name for name, _ in points)
        notes.details |= keypoints.details()
    drawn = any(each.regions and not each.predicted for each in export.annotations())
    for image, split, annotation in merge_entries(tree, export.unpack(notes) if export.unpack else export.parts, notes):
        path = tree.absolute(image)
        if annotation is None:
            notes.tally("Images that have no annotation, imported as not labelled", image)
            record: Record | None = Record(path)
        elif annotation.problem:
            notes.skip(f"{path}: its annotation", annotation.problem)
            record = notes.unlabelled(path)
        elif kind in (LabelKind.CLASS, LabelKind.LABELS, LabelKind.TEXT):
            record = _whole_image(path, annotation, kind, notes)
        elif annotation.regions or drawn or export.task:
            record = _with_regions(path, annotation, kind, keypoints, notes)
            if not (annotation.regions or annotation.predicted or export.task):
                notes.tally(_EMPTY, image)
        else:
            record = Record(path)
        if record and annotation and annotation.predicted:
            record = _as_proposal(record, annotation, kind, notes)
        if record:
            record.split = split
            yield record


def _whole_image(path: str, annotation: Annotation, kind: LabelKind, notes: ReadNotes) -> Record:
    tags = sorted(set(annotation.tags))
    if kind == LabelKind.TEXT:
        return Record(path, text=annotation.text)
    if kind == LabelKind.LABELS:
        return Record(path, labels=tags)
    if len(tags) > 1:
        notes.tally(JOINED_WARNING, name_of(path))
    return Record(path, label=join_classes(tags) or None)


def _with_regions(
    path: str, annotation: Annotation, kind: LabelKind, keypoints: KeypointSchema, notes: ReadNotes
) -> Record | None:
    regions, size = annotation.regions, annotation.size or (0, 0)
    owned = _keypoints_by_owner(regions)
    loose = sum(region.kind == LINE or len(region.keypoints) for region in regions) - sum(map(len, owned.values()))
    outlined = {(each.group, each.shape.label) for each in regions if each.kind == OUTLINE and each.group is not None}
    objects: defaultdict[Hashable, list[Shape]] = defaultdict(list)
    for index, region in enumerate(regions):
        shape, points = replace(region.shape), owned.get(index)
        if region.kind == SKELETON and points and kind.has_objects:
            shape.box = _box_around(points, size)
        elif region.kind in (SKELETON, POINTS, LINE):
            continue
        if points and kind.has_objects:
            shape.points = keypoints.arrange_points(keypoints.add(name for name, _ in points), [at for _, at in points])
        grouped = (region.group, shape.label) in outlined and kind != LabelKind.TEXT_LINES
        objects[(region.group, shape.label) if grouped else index].append(shape)
    shapes = [join_pieces(pieces, round(size[0]), round(size[1])) for pieces in objects.values()]
    if loose:
        notes.tally(_LOOSE, name_of(path), loose)
    if regions and not shapes:  # only lines and points, such as along a crack
        return notes.unlabelled(path)
    outline_boxes(shapes if kind in (LabelKind.INSTANCES, LabelKind.TEXT_LINES) else ())
    for shape in shapes if kind == LabelKind.TEXT_LINES else ():
        shape.ignore |= shape.text == ILLEGIBLE
        shape.label, shape.text = TEXT_CLASS, None if shape.text == ILLEGIBLE else shape.text
        shape.polygons, shape.rle = masks.polygons_of(shape, round(size[0]), round(size[1]))[:1], None
    masked = [shape for shape in shapes if shape.rle and kind != LabelKind.BOXES]
    record = record_with_shapes(path, shapes, annotation.size, notes)
    return notes.unlabelled(path) if record and not all(map(is_outlined, masked)) else record


def _keypoints_by_owner(regions: Sequence[Region]) -> dict[int, Keypoints]:
    """Points belong to the object of their group, or else to the only one that they lie in. A skeleton can be one."""
    owned: defaultdict[int, Keypoints] = defaultdict(list)
    if not any(region.keypoints for region in regions):
        return owned
    objects = {index: region for index, region in enumerate(regions) if region.kind in (BOX, ROTATED, OUTLINE)}
    groups = {region.group: index for index, region in reversed(objects.items()) if region.group is not None}
    indices, boxes = list(objects), np.reshape([bounding_box(each.shape.box) for each in objects.values()], (-1, 4))
    for index, region in enumerate(regions):
        if not (seen := [at[:2] for _, at in region.keypoints if at[2]]):
            continue
        if region.group in groups:
            owned[groups[region.group]] += region.keypoints
        elif region.kind == SKELETON:
            owned[index] += region.keypoints
        else:
            around = np.flatnonzero((boxes[:, :2] <= np.min(seen, 0)).all(1) & (boxes[:, 2:] >= np.max(seen, 0)).all(1))
            if len(around) == 1:
                owned[indices[around[0]]] += region.keypoints
    return owned


def _box_around(points: Keypoints, size: Size) -> list[float]:
    corners = np.reshape(bounding_box([value for _, at in points if at[2] for value in at[:2]]), (2, 2))
    sides = corners[1] - corners[0]
    margin = ((_THINNEST * sides.max() or _POINT_BOX) - sides).clip(0) / 2
    low = np.maximum(corners[0] - margin, corners[0].clip(max=0))
    high = np.minimum(corners[1] + margin, np.maximum(corners[1], size)) if min(size) else corners[1] + margin
    return np.round([*low, *high], 3).tolist()


def _as_proposal(record: Record, annotation: Annotation, kind: LabelKind, notes: ReadNotes) -> Record:
    """Return the record without its labels, which become an answer as `predict` gives one."""
    answer: dict[str, Any] = {"label": record.label, "text": record.text, "labels": record.labels}
    answer = {key: value for key, value in answer.items() if value}
    if record.shapes:
        scores = [region.score for region in annotation.regions if region.kind in (BOX, ROTATED, OUTLINE, SKELETON)]
        scores = scores if len(scores) == len(record.shapes) else [None] * len(record.shapes)
        key = {LabelKind.MASK: "regions", LabelKind.TEXT_LINES: "lines"}.get(kind, "objects")
        answer[key] = [
            _answer_item(shape, record, kind) | {"score": annotation.score if score is None else score}
            for shape, score in zip(record.shapes, scores, strict=True)
        ]
    if answer:
        notes.answers[record.path] = answer | {"score": annotation.score}
        notes.tally(_PROPOSED, name_of(record.path))
    return Record(record.path, width=record.width, height=record.height)


def _answer_item(shape: Shape, record: Record, kind: LabelKind) -> dict[str, Any]:
    item: dict[str, Any] = {"label": shape.label, "box": shape.box, "text": shape.text}
    outlines = masks.polygons_of(shape, record.width, record.height)
    if kind in (LabelKind.MASK, LabelKind.INSTANCES):
        item["polygons"] = outlines
    elif kind != LabelKind.BOXES and outlines:
        item["polygon"] = np.reshape(outlines[0], (-1, 2)).tolist()
    if shape.points:
        item |= {"points": [at[:2] for at in shape.points], "point_scores": [float(at[2] > 0) for at in shape.points]}
    return item


def ellipse_outline(centre: Sequence[float], radii: Sequence[float], degrees: float = 0) -> list[float]:
    """Return the polygon of an ellipse that is turned clockwise about its centre."""
    turns = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    points = complex(*centre) + (radii[0] * np.cos(turns) + 1j * radii[1] * np.sin(turns)) * np.exp(
        1j * np.radians(degrees)
    )
    return np.stack([points.real, points.imag], 1).round(3).ravel().tolist()


def used_labels(annotations: Iterable[Annotation]) -> tuple[set[str], set[str]]:
    """Return the labels of objects, and those of tags."""
    objects, tags = set[str](), set[str]()
    for each in annotations:
        owners = _keypoints_by_owner(each.regions)
        own = (
            region for at, region in enumerate(each.regions) if region.kind in (BOX, ROTATED, OUTLINE) or at in owners
        )
        objects.update(region.shape.label for region in own)
        tags.update(each.tags)
    return objects, tags
