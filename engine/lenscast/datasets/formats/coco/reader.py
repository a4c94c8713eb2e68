"""COCO's JSON, with boxes, polygons, run-length masks and keypoints."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from lenscast.core import images
from lenscast.core.errors import Skipped
from lenscast.core.file_tree import FileTree
from lenscast.datasets.formats.coco.files import KINDS, CocoFile, ImageAnnotations, coco_files, is_crowd, parse_id
from lenscast.datasets.formats.coco.joining import join_keypoints, separate_extra_classes, separate_keypoints
from lenscast.datasets.formats.icdar import ILLEGIBLE
from lenscast.datasets.parsing.coordinates import Size, bounding_box, record_with_shapes, rotate_box, task_classes
from lenscast.datasets.parsing.documents import (
    MALFORMED,
    LabelFileError,
    parse_class_name,
    parse_coordinate,
    parse_coordinates,
    parse_rotation,
)
from lenscast.datasets.parsing.keypoints import KeypointSchema, parse_sigmas, parse_skeleton, visibility
from lenscast.datasets.parsing.merging import FileEntries, count_images, merge_entries, resolve_entries
from lenscast.datasets.parsing.reading import FormatCandidate, ReadNotes, ReadOptions, coverage
from lenscast.labels import rle
from lenscast.labels.class_names import is_background, normalise_class_name
from lenscast.labels.records import Record, Shape
from lenscast.labels.rotated import is_rectangle

_WITH_MASKS = "segment", "instance-segment", "rotated-detect"
_TEXT_KEYS = ("text", "transcription", "utf8_string")


def detect(tree: FileTree, choices: ReadOptions) -> Iterator[FormatCandidate]:
    found = [document for document in tree.once(coco_files) if document.kind in KINDS]
    if not found:
        return
    parts = [_entries(tree, document) for document in found]
    first = min(found, key=lambda document: KINDS.index(document.kind))
    some = [item for each in found if each.kind == first.kind for item in each.content["annotations"][:1000]]
    tasks = ["detect"]
    if any(item.get("segmentation") for item in some) or first.kind == "images":
        tasks.insert(first.kind != "stuff", "segment")
        tasks += ["instance-segment"] if first.kind != "stuff" else []
    if any(map(_is_rotated, some)):
        tasks.append("rotated-detect")
    if any(_text(item) is not None for item in some):
        tasks.append("text-detect")
    if first.task:
        tasks = list(dict.fromkeys([first.task, *tasks]))
    weight = 0.95 * coverage(tree, count_images(parts))
    for index, task in enumerate(tasks):
        read = partial(_read, tree, found, parts, task)
        yield FormatCandidate("coco", task, read, weight * (0.9 if index else 1), fallback=first.kind == "images")


def _entries(tree: FileTree, document: CocoFile) -> FileEntries[ImageAnnotations]:
    try:
        by_image = defaultdict(list)
        for item in document.content["annotations"]:
            by_image[parse_id(item["image_id"])].append(item)
        entries = document.content["images"]
        names = [str(entry.get("file_name") or entry["coco_url"]) for entry in entries]
        labels = [(document, _size(entry), by_image.get(parse_id(entry["id"]), [])) for entry in entries]
    except MALFORMED:
        reason = "each image needs 'id' and 'file_name', and each annotation 'image_id'"
        raise LabelFileError(tree.absolute(document.file), reason) from None
    if conflict := _id_conflict(document, names, by_image.keys()):
        raise LabelFileError(tree.absolute(document.file), conflict)
    return resolve_entries(tree, document.file, names, labels, KINDS.index(document.kind))


def _id_conflict(document: CocoFile, names: list[str], annotated: Collection[str]) -> str | None:
    """Say why the ids would give objects a wrong image or class, as after a careless merge or conversion."""
    content, ids = document.content, document.used_ids
    categories = [parse_class_name(item["name"]) for item in content["categories"]]
    for kind, given, used in (("images", names, annotated), ("categories", categories, ids)):
        owners: dict[str, str] = {}
        for item, name in zip(content[kind], given, strict=True):
            if owners.setdefault(key := parse_id(item["id"]), name) != name and key in used:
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
        ids = {parse_id(entry["id"]) for entry in document.content["images"]}
        if lost := sum(parse_id(item["image_id"]) not in ids for item in document.content["annotations"]):
            notes.tally("Annotations of images that their file does not list, dropped", document.file, lost)
        used |= document.used
        _add_keypoints(document, keypoints, notes)
    parts, poses = separate_keypoints(parts)
    notes.details |= keypoints.details() if poses else {}
    parts, further = separate_extra_classes(parts) if len(parts) > 1 else (parts, {})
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
            if lost := join_keypoints(objects, _shapes(tree, document, items, keypoints, notes, notes.skipped)):
                notes.tally("Keypoints that belong to no object of the instances file, dropped", image, lost)
        shapes = [shape for _, shape in objects]
        document, size, _ = first
        for shape in shapes if task == "text-detect" and not document.task else ():
            if shape.text == ILLEGIBLE:
                shape.text, shape.ignore = None, True
        path, masked = tree.absolute(image), [shape for shape in shapes if shape.rle and task in _WITH_MASKS]
        record = Record(path) if document.kind == "images" else record_with_shapes(path, shapes, size, notes)
        notes.skipped += unreadable
        if record and (unreadable or not all(shape.rle for shape in masked)):  # a box must not stand in for its mask
            record = notes.unlabelled(path)
        if record:
            record.split = split
            yield record


def _add_categories(document: CocoFile, task: str, used: set[str], notes: ReadNotes) -> None:
    """Add a file's categories to the classes. An unused supercategory or background is left out."""
    above = {
        parse_id(category["id"]): parse_class_name(name)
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
                document.places[parse_id(category["id"])] = keypoints.add(names)
                keypoints.add(
                    names, mirror=list(map(int, category.get("flip_idx") or ())), sigmas=parse_sigmas(category)
                )
                keypoints.add(names, parse_skeleton(category.get("skeleton")))
        except MALFORMED:
            notes.tally("Categories whose keypoints or skeleton cannot be read", parse_class_name(category["name"]))


def _is_rotated(item: dict[str, Any]) -> bool:
    """Whether an annotation is a box with an angle, or a slanted rectangle."""
    with suppress(*MALFORMED):
        if outlines := item.get("segmentation"):
            shape = Shape("", [], _polygons(outlines) if isinstance(outlines, list) else None)
            return is_rectangle(shape) and len({round(x) for x in (shape.polygons or [[]])[0][::2]}) > 2
        return bool(parse_rotation((item.get("attributes") or {}).get("rotation", item.get("rotation"))) % 90)
    return False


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
            yield parse_id(item.get("id")), _shape(item, document, keypoints)
        except MALFORMED:
            place = f"{document.file}, id {item.get('id')}"
            if parse_id(item.get("category_id")) in document.classes and (item.get("bbox") or item.get("segmentation")):
                unreadable.append(Skipped(tree.peek(place), "its box, mask or keypoints cannot be read"))
            else:  # a tag, or an object of a category that was taken out of the list
                notes.tally("Annotations with no valid category, box or mask, dropped", place)


def _shape(item: dict[str, Any], document: CocoFile, keypoints: KeypointSchema) -> Shape:
    category = parse_id(item["category_id"])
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
    shape.ignore = (is_crowd(item) and document.has_crowds and not painted) or item.get("ignore") == 1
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
