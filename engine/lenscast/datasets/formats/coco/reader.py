"""COCO's JSON, with boxes, polygons, run-length masks and keypoints."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from lenscast.core import images
from lenscast.core.errors import Skipped
from lenscast.core.file_tree import FileTree
from lenscast.core.filenames import name_of, natural_key, suffix_of
from lenscast.datasets.formats.icdar import ILLEGIBLE
from lenscast.datasets.parsing.coordinates import Size, bounding_box, record_with_shapes, rotate_box, task_classes
from lenscast.datasets.parsing.documents import (
    MALFORMED,
    LabelFileError,
    parse_class_name,
    parse_coordinate,
    parse_coordinates,
    parse_rotation,
    read_json,
)
from lenscast.datasets.parsing.keypoints import KeypointSchema, visibility
from lenscast.datasets.parsing.merging import FileEntries, count_images, merge_entries, resolve_entries
from lenscast.datasets.parsing.reading import FormatCandidate, ReadNotes, ReadOptions, coverage
from lenscast.labels import rle
from lenscast.labels.class_names import is_background, normalise_class_name
from lenscast.labels.records import Record, Shape

_KINDS = ("instances", "keypoints", "stuff", "images")  # where several cover the same images, the first is read
_TASKS = ("detect", "segment", "text-detect")
_TEXT_KEYS = ("text", "transcription", "utf8_string")
_COCO_KEYS = re.compile(r'"(images|annotations|categories|licenses)"\s*:\s*\[|^\s*\{\s*"info"\s*:')


@dataclass
class CocoFile:
    file: str
    kind: str  # one of _KINDS, or the name of a kind that is not read
    content: dict[str, Any]
    classes: dict[str, str]  # by id, in the order of the ids
    places: dict[str, list[int]] = field(
        default_factory=dict
    )  # the indices of each category's keypoints in the project's list

    @cached_property
    def task(self) -> str | None:
        """Return the task that a file written by Lenscast states. Such a file needs no workarounds for other tools."""
        info = self.content.get("info")
        return info["task"] if isinstance(info, dict) and info.get("task") in _TASKS else None

    @cached_property
    def used_ids(self) -> set[str]:
        """Return the category ids that annotations name."""
        return {_id(each) for each in {str(item.get("category_id")) for item in self.content["annotations"]}}

    @cached_property
    def used(self) -> set[str]:
        """Return the classes that have objects."""
        return {name for each, name in self.classes.items() if each in self.used_ids}

    @cached_property
    def has_crowds(self) -> bool:
        """Many tools set `iscrowd` on every mask, where it only means run lengths."""
        return bool(self.task) or (self.kind != "stuff" and not all(map(_is_crowd, self.content["annotations"])))


ImageAnnotations = tuple[CocoFile, Size | None, list[dict[str, Any]]]  # of one image


def detect(tree: FileTree, choices: ReadOptions) -> Iterator[FormatCandidate]:
    found = [document for document in tree.once(coco_files) if document.kind in _KINDS]
    if not found:
        return
    parts = [_entries(tree, document) for document in found]
    first = min(found, key=lambda document: _KINDS.index(document.kind))
    some = [item for each in found if each.kind == first.kind for item in each.content["annotations"][:1000]]
    tasks = ["detect"]
    if any(item.get("segmentation") for item in some) or first.kind == "images":
        tasks.insert(first.kind != "stuff", "segment")
    if any(_text(item) is not None for item in some):
        tasks.append("text-detect")
    if first.task:
        tasks = list(dict.fromkeys([first.task, *tasks]))
    weight = 0.95 * coverage(tree, count_images(parts))
    for index, task in enumerate(tasks):
        read = partial(_read, tree, found, parts, task)
        yield FormatCandidate("coco", task, read, weight * (0.9 if index else 1), fallback=first.kind == "images")


def coco_files(tree: FileTree) -> list[CocoFile]:
    """Parse the source's COCO files. Call it through `tree.once`."""
    found = []
    for file in tree.matching(lambda path: suffix_of(path) == ".json" and _COCO_KEYS.search(tree.head(path))):
        tree.progress(f"Reading {name_of(file)}", 0, 0)
        content = read_json(tree.absolute(file))
        if not (isinstance(content, dict) and content.get("images") and isinstance(content["images"], list)):
            continue
        try:
            content["annotations"] = content.get("annotations") or []
            content["categories"] = sorted(
                content.get("categories") or [], key=lambda item: natural_key(_id(item["id"]))
            )
            classes = {_id(item["id"]): parse_class_name(item["name"]) for item in content["categories"]}
            found.append(CocoFile(file, _kind(file, content), content, classes))
        except MALFORMED:
            reason = "each category needs 'id' and 'name', and each annotation must be an object"
            raise LabelFileError(tree.absolute(file), reason) from None
    return found


def _id(value: Any) -> str:
    return str(value).removesuffix(".0")  # some tools write 1 in one place and "1" in another


def _kind(file: str, content: dict[str, Any]) -> str:
    keys = {key for item in content["annotations"] for key in item.keys()}  # noqa: SIM118 - refuses what is no object
    if not keys:
        return "instances" if content["categories"] and "image_info" not in file else "images"
    if "segments_info" in keys:
        return "COCO panoptic"
    if keys.isdisjoint(("bbox", "segmentation", "keypoints")):
        return "COCO captions" if "caption" in keys else "COCO image labels"
    by_name = next((kind for kind in ("stuff", "keypoints", "instances") if kind in name_of(file)), None)
    return by_name or ("keypoints" if all("keypoints" in item for item in content["annotations"]) else "instances")


def _entries(tree: FileTree, document: CocoFile) -> FileEntries[ImageAnnotations]:
    try:
        by_image = defaultdict(list)
        for item in document.content["annotations"]:
            by_image[_id(item["image_id"])].append(item)
        entries = document.content["images"]
        names = [str(entry.get("file_name") or entry["coco_url"]) for entry in entries]
        labels = [(document, _size(entry), by_image.get(_id(entry["id"]), [])) for entry in entries]
    except MALFORMED:
        reason = "each image needs 'id' and 'file_name', and each annotation 'image_id'"
        raise LabelFileError(tree.absolute(document.file), reason) from None
    if conflict := _id_conflict(document, names, by_image.keys()):
        raise LabelFileError(tree.absolute(document.file), conflict)
    return resolve_entries(tree, document.file, names, labels, _KINDS.index(document.kind))


def _id_conflict(document: CocoFile, names: list[str], annotated: Collection[str]) -> str | None:
    """Say why the ids would give objects a wrong image or class, as after a careless merge or conversion."""
    content, ids = document.content, document.used_ids
    categories = [parse_class_name(item["name"]) for item in content["categories"]]
    for kind, given, used in (("images", names, annotated), ("categories", categories, ids)):
        owners: dict[str, str] = {}
        for item, name in zip(content[kind], given, strict=True):
            if owners.setdefault(key := _id(item["id"]), name) != name and key in used:
                return f"the {kind} {owners[key]} and {name} have the same id, {key}. Give each its own"
    listed = list(document.classes)
    if listed and not ids <= {*listed} and all(map(str.isdecimal, [*ids, *listed])):
        for step, end in ((1, listed[-1]), (-1, listed[0])):
            if end not in ids and {str(int(each) + step) for each in ids} <= {*listed}:
                start = int(listed[0])
                return f"its categories count from {start}, and its annotations from {start - step}. Number them alike"
    return None


def _size(entry: dict[str, Any]) -> Size | None:
    return (
        (parse_coordinate(entry["width"]), parse_coordinate(entry["height"]))
        if entry.get("width") and entry.get("height")
        else None
    )


def _read(
    tree: FileTree, found: list[CocoFile], parts: list[FileEntries[ImageAnnotations]], task: str, notes: ReadNotes
) -> Iterator[Record]:
    notes.classes = task_classes(task, [])
    keypoints, used, described = KeypointSchema(), set(), set()
    for document in found:
        ids = {_id(entry["id"]) for entry in document.content["images"]}
        if lost := sum(_id(item["image_id"]) not in ids for item in document.content["annotations"]):
            notes.tally("Annotations of images that their file does not list, dropped", document.file, lost)
        used |= document.used
        _add_keypoints(document, keypoints, notes)
    parts, poses = _separate_keypoints(parts)
    notes.details |= keypoints.details() if poses else {}
    parts, further = _separate_extra_classes(parts) if len(parts) > 1 else (parts, {})
    for image, split, first in merge_entries(tree, parts, notes):
        objects: list[tuple[str, Shape]] = []
        unreadable: list[Skipped] = []
        for document, _, items in (first, *further.get(image, ())):
            if document.file not in described:
                described.add(document.file)
                _add_categories(document, task, used, notes)
                notes.details |= keypoints.details() if document.places else {}
            objects += _shapes(tree, document, items, keypoints, notes, unreadable)
        for document, _, items in poses.get(image, ()):
            if lost := _join_keypoints(objects, _shapes(tree, document, items, keypoints, notes, notes.skipped)):
                notes.tally("Keypoints that belong to no object of the instances file, dropped", image, lost)
        shapes = [shape for _, shape in objects]
        document, size, _ = first
        for shape in shapes if task == "text-detect" and not document.task else ():
            if shape.text == ILLEGIBLE:
                shape.text, shape.ignore = None, True
        path, masked = tree.absolute(image), [shape for shape in shapes if shape.rle and task == "segment"]
        record = Record(path) if document.kind == "images" else record_with_shapes(path, shapes, size, notes)
        notes.skipped += unreadable
        if record and (unreadable or not all(shape.rle for shape in masked)):  # a box must not stand in for its mask
            record = notes.unlabelled(path)
        if record:
            record.split = split
            yield record


def _separate(
    parts: list[FileEntries[ImageAnnotations]], adds: Callable[[str, CocoFile], bool]
) -> tuple[list[FileEntries[ImageAnnotations]], dict[str, list[ImageAnnotations]]]:
    """Take out the labels that only add to an image of another file, and return them by image."""
    kept, additions = [], defaultdict(list)
    for each in parts:
        rows = []
        for name, image, labels in zip(each.names, each.images, each.labels, strict=True):
            if image and adds(image, labels[0]):
                additions[image].append(labels)
            else:
                rows.append((name, image, labels))
        names, paths, own = zip(*rows, strict=True) if rows else ((), (), ())
        kept.append(replace(each, names=names, images=paths, labels=own))
    return kept, additions


def _separate_extra_classes(
    parts: list[FileEntries[ImageAnnotations]],
) -> tuple[list[FileEntries[ImageAnnotations]], dict[str, list[ImageAnnotations]]]:
    """Where each class was labelled in a file of its own, an image gets the objects of all the files."""
    labelled: dict[str, list[CocoFile]] = defaultdict(list)

    def adds(image: str, document: CocoFile) -> bool:
        others = labelled[image]
        if not all(other.kind == document.kind and other.used.isdisjoint(document.used) for other in others):
            return False
        others.append(document)
        return len(others) > 1 and all(other.used for other in others)

    return _separate(parts, adds)


def _separate_keypoints(
    parts: list[FileEntries[ImageAnnotations]],
) -> tuple[list[FileEntries[ImageAnnotations]], dict[str, list[ImageAnnotations]]]:
    """COCO keeps keypoints in a second file, which repeats some objects of the instances file."""
    if all(each.rank != _KINDS.index("keypoints") for each in parts):
        return parts, {}
    labelled = {image for each in parts if each.rank == _KINDS.index("instances") for image in each.images}
    return _separate(parts, lambda image, document: document.kind == "keypoints" and image in labelled)


def _join_keypoints(objects: list[tuple[str, Shape]], poses: Iterable[tuple[str, Shape]]) -> int:
    """Give each pose to the object of its class with the same box, or else the same id. Return how many have none."""
    by_box, by_id = defaultdict(list), dict(objects)
    for _, shape in objects:
        by_box[shape.label, *map(round, shape.box)].append(shape)
    lost = 0
    for key, pose in poses:
        if not pose.points:
            continue
        owners = by_box[pose.label, *map(round, pose.box)]
        # Two files may number their annotations independently, so an id counts only where the boxes agree.
        if (match := by_id.get(key)) and match.label == pose.label and _contains_centre(match.box, pose.box):
            owners = [*owners, match]
        if owner := next((shape for shape in owners if not shape.points), None):
            owner.points = pose.points
        elif not owners and any(seen for *_, seen in pose.points):
            lost += 1
    return lost


def _contains_centre(box: list[float], other: list[float]) -> bool:
    return box[0] <= (other[0] + other[2]) / 2 <= box[2] and box[1] <= (other[1] + other[3]) / 2 <= box[3]


def _add_categories(document: CocoFile, task: str, used: set[str], notes: ReadNotes) -> None:
    """Add a file's categories to the classes. An unused supercategory or background is left out."""
    above = {
        _id(category["id"]): parse_class_name(name)
        for category in document.content["categories"]
        if isinstance(name := category.get("supercategory"), str) and normalise_class_name(name)
    }
    classes = document.classes
    if not document.task:
        headings = {name for each, name in above.items() if name != classes[each]}
        classes = {
            each: name
            for each, name in classes.items()
            if name in used or not (name in headings or (is_background(name) and task != "segment"))
        }
    own = [name for name in notes.classes if len(notes.classes) > 1 or task != "segment"]
    notes.classes = task_classes(task, [*own, *classes.values()])
    for each in filter(above.__contains__, classes):
        notes.details.setdefault("supercategories", {})[classes[each]] = above[each]


def _add_keypoints(document: CocoFile, keypoints: KeypointSchema, notes: ReadNotes) -> None:
    for category in document.content["categories"]:
        try:
            if names := [parse_class_name(name) for name in category.get("keypoints") or ()]:
                document.places[_id(category["id"])] = keypoints.add(names)
                links = [[int(one), int(other)] for one, other in category.get("skeleton") or ()]
                start = min([1, *map(min, links)])  # COCO counts from 1, and some tools from 0
                keypoints.add(names, [[one - start, other - start] for one, other in links])
        except MALFORMED:
            notes.tally("Categories whose keypoints or skeleton cannot be read", parse_class_name(category["name"]))


def _is_crowd(item: dict[str, Any]) -> bool:
    return item.get("iscrowd") in (1, "1")


def _is_scored(item: dict[str, Any]) -> bool:
    """Whether a box of more than four numbers is usable, because its fifth is a score or it has a segmentation."""
    return bool(item.get("segmentation")) or (isinstance(score := item["bbox"][4], int | float) and 0 <= score <= 1)


def _text(item: dict[str, Any]) -> str | None:
    """Return an annotation's text, which CVAT keeps among the attributes."""
    for key in _TEXT_KEYS:
        if key in item and isinstance(item[key], str):
            return item[key]
    return _text(item["attributes"]) if isinstance(item.get("attributes"), dict) else None


def _shapes(
    tree: FileTree,
    document: CocoFile,
    items: list[dict[str, Any]],
    keypoints: KeypointSchema,
    notes: ReadNotes,
    unreadable: list[Skipped],
) -> Iterator[tuple[str, Shape]]:
    """Yield each annotation's id and object."""
    for item in items:
        if isinstance(box := item.get("bbox"), list) and len(box) > 4 and not _is_scored(item):
            reason = (
                f"the bbox of annotation {item.get('id')} has {len(box)} numbers, and tools disagree on how an "
                "angle there turns the box. Give its corners as the segmentation"
            )
            raise LabelFileError(tree.absolute(document.file), reason)
        try:
            yield _id(item.get("id")), _shape(item, document, keypoints)
        except MALFORMED:
            place = f"{document.file}, id {item.get('id')}"
            if _id(item.get("category_id")) in document.classes and (item.get("bbox") or item.get("segmentation")):
                unreadable.append(Skipped(tree.peek(place), "its box, mask or keypoints cannot be read"))
            else:  # a tag, or an object of a category that was taken out of the list
                notes.tally("Annotations with no valid category, box or mask, dropped", place)


def _shape(item: dict[str, Any], document: CocoFile, keypoints: KeypointSchema) -> Shape:
    category = _id(item["category_id"])
    shape = Shape(document.classes[category], [], text=_text(item))
    attributes = dict(given) if isinstance(given := item.get("attributes"), dict) else {}
    if document.task and "text" not in item:
        shape.text = None
    segmentation = item.get("segmentation")
    if isinstance(segmentation, dict) and segmentation.get("counts"):
        height, width = map(int, segmentation["size"])
        counts = segmentation["counts"]
        shape.rle = rle.decompress(counts) if isinstance(counts, str) else list(map(int, counts))
        if min(*shape.rle, width, height) < 0 or not sum(shape.rle) == width * height <= images.MAX_PIXELS:
            raise ValueError("the runs do not fill the mask")
    elif segmentation and isinstance(segmentation, list):
        shape.polygons = _polygons(segmentation)
    painted = bool(shape.rle) and "occluded" in attributes and not document.task  # CVAT calls each mask a crowd
    shape.ignore = (_is_crowd(item) and document.has_crowds and not painted) or item.get("ignore") == 1
    if flat := item.get("keypoints"):
        indices = document.places.get(category, [])
        shape.points = keypoints.arrange_points(indices, _points(parse_coordinates(flat), len(indices)))
    outlined = bool(shape.rle or shape.polygons)
    box = item.get("bbox")
    if box and not (outlined and (len(box) > 4 or not (box[2] and box[3]))):
        x, y, box_width, box_height = parse_coordinates(box[:4])
        shape.box = [x, y, round(x + box_width, 6), round(y + box_height, 6)]
    elif shape.rle:
        shape.box = rle.bounds(rle.decode(shape.rle, width, height))
    else:
        points = shape.polygons or [point[:2] for point in shape.points or () if point[2]]
        shape.box = bounding_box([value for line in points for value in line])
    # Once applied, the rotation is no attribute any more, so that it is never applied twice.
    angle = attributes.get("rotation", item.get("rotation"))
    if angle and not outlined and not document.task and (degrees := parse_rotation(angle)):
        attributes.pop("rotation", None)
        rotate_box(shape, degrees)
    shape.attributes = attributes or None
    return shape


def _polygons(segmentation: list[Any]) -> list[list[float]] | None:
    """Parse one polygon or several, each flat or in pairs. An odd number at the end is a score."""
    if not isinstance(segmentation[0], list) or all(len(pair) == 2 for pair in segmentation):
        segmentation = [segmentation]
    lines = (
        [value for pair in line for value in pair[:2]] if isinstance(line[0], list) else line
        for line in filter(None, segmentation)
    )
    return [parse_coordinates(line[: len(line) // 2 * 2]) for line in lines if len(line) >= 6] or None


def _points(flat: list[float], count: int) -> list[list[float]]:
    """Parse `count` keypoints. A model's predictions have a confidence in place of the visibility flag."""
    if len(flat) == 2 * count:
        return [[x, y, 2 * bool(x or y)] for x, y in zip(flat[::2], flat[1::2], strict=True)]
    flat = flat[:-1] if len(flat) == 3 * count + 1 else flat
    return [[x, y, visibility(seen)] for x, y, seen in zip(flat[::3], flat[1::3], flat[2::3], strict=True)]
