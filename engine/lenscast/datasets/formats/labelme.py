"""The JSON files of the labelme app, one for each image."""

import base64
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np

from lenscast.core import images
from lenscast.core.file_tree import FileTree, evenly_spaced
from lenscast.core.filenames import name_of, stem_of
from lenscast.datasets.formats.icdar import ILLEGIBLE, TEXT_CLASS
from lenscast.datasets.parsing.class_lists import JOINED_WARNING, join_classes, matching_classes
from lenscast.datasets.parsing.coordinates import Size, bounding_box, record_with_shapes, rotate_box, task_classes
from lenscast.datasets.parsing.documents import MALFORMED, LabelFileError, parse_class_name, parse_coordinate, read_json
from lenscast.datasets.parsing.keypoints import KeypointSchema
from lenscast.datasets.parsing.list_files import listed_splits
from lenscast.datasets.parsing.objects import join_pieces, outline_boxes
from lenscast.datasets.parsing.pairing import label_files, pair_by_name, paired_records
from lenscast.datasets.parsing.reading import FormatCandidate, ReadNotes, ReadOptions, coverage
from lenscast.datasets.parsing.unpacking import Unpacker
from lenscast.labels import masks, rle
from lenscast.labels.class_names import is_background
from lenscast.labels.records import Record, Shape

_LABELME_KEYS = re.compile(r'"shapes"\s*:\s*\[|"image(Path|Data)"\s*:')
_IGNORE = "__ignore__"
_WHOLE_OBJECTS = "instance-segment", "rotated-detect"
_POINT_TYPES = ("point", "points")
_POLYGON_TYPES = ("polygon", "circle", "rotation", "oriented_rectangle")


def detect(tree: FileTree, choices: ReadOptions) -> Iterator[FormatCandidate]:
    if not (files := label_files(tree, ".json", _LABELME_KEYS.search)):
        return
    pairs = pair_by_name(tree, files, partial(_field, tree, "imagePath"))
    kinds: Counter[str] = Counter()
    posed = described = flagged = False
    corners = 0  # polygons that have four
    for file in evenly_spaced(files, 20):
        with suppress(LabelFileError, *MALFORMED):
            content = read_json(tree.absolute(file))
            kinds.update(map(_shape_type, content["shapes"]))
            kinds["flags"] += any((content.get("flags") or {}).values())
            flagged |= bool(content.get("flags"))
            corners += sum(_shape_type(item) == "polygon" and len(item["points"]) == 4 for item in content["shapes"])
            posed |= any(
                _shape_type(item) in _POINT_TYPES and item.get("group_id") is not None for item in content["shapes"]
            )
            described |= any(map(_description, content["shapes"]))
    several = bool(kinds["flags"]) and _has_several_flags(tree, files)
    outlines = kinds["polygon"] + kinds["mask"] + kinds["circle"]
    boxes = kinds["rectangle"] + kinds["rotation"] + kinds["oriented_rectangle"]
    tasks = ["segment", "detect"] if outlines > boxes and not posed else ["detect", "segment"]
    tasks += ["instance-segment", "rotated-detect"]
    if kinds["flags"] or flagged:
        place = 0 if kinds["flags"] == kinds.total() and kinds["flags"] else len(tasks)
        tasks[place:place] = ["multi-label", "classify"] if several else ["classify", "multi-label"]
    weight = 0.88 * coverage(tree, len(pairs))
    unlikely = dict.fromkeys(("segment", "instance-segment"), not outlines) | {"text-detect": not described}
    unlikely |= {"classify": not kinds["flags"], "multi-label": not several}
    unlikely["rotated-detect"] = not (kinds["rotation"] or kinds["oriented_rectangle"] or 2 * corners > outlines)
    for index, task in enumerate([*tasks, "text-detect"]):
        read, fallback = partial(_read, tree, files, pairs, task), unlikely.get(task, False)
        converted = fallback and task in ("rotated-detect", "multi-label")
        yield FormatCandidate("labelme", task, read, weight * (0.9 if index else 1), fallback, converted)


def _has_several_flags(tree: FileTree, files: list[str]) -> bool:
    for file in files:
        with suppress(LabelFileError, *MALFORMED):
            if sum(map(bool, read_json(tree.peek(file))["flags"].values())) > 1:
                return True
    return False


def _shape_type(item: dict[str, Any]) -> str:
    return item.get("shape_type") or "polygon"


def _description(item: dict[str, Any]) -> str | None:
    return next((text for key in ("description", "transcription", "text") if (text := item.get(key))), None)


def _field(tree: FileTree, name: str, file: str) -> str | None:
    with suppress(LabelFileError, *MALFORMED):
        return value if isinstance(value := read_json(tree.peek(file))[name], str) else None
    return None


def _read(tree: FileTree, files: list[str], pairs: dict[str, str], task: str, notes: ReadNotes) -> Iterator[Record]:
    def parse(file: str, image: str) -> Record | None:
        content = read_json(file)
        try:
            if task == "multi-label":
                flags = {notes.spelled(parse_class_name(name)): on for name, on in (content.get("flags") or {}).items()}
                flags.pop(_IGNORE, None)
                notes.classes += [name for name in flags if name not in notes.classes]
                return Record(image, labels=sorted(name for name, on in flags.items() if on) if flags else None)
            if task == "classify":
                marked = [parse_class_name(name) for name, on in (content.get("flags") or {}).items() if on]
                if len(marked) > 1:
                    notes.tally(JOINED_WARNING, tree.relative(image))
                return Record(image, label=join_classes(marked) or None)
            size = parse_coordinate(content.get("imageWidth") or 0), parse_coordinate(content.get("imageHeight") or 0)
            for item in content["shapes"]:
                item["label"] = (
                    class_of(tree.relative(file), str(item["label"])) if item.get("label") is not None else None
                )
            shapes = _shapes(content["shapes"], size, task, keypoints, name_of(tree.relative(file)), notes)
        except (*MALFORMED, images.ImageError):
            raise LabelFileError(file, "its shapes are not as labelme writes them") from None
        for shape in shapes:
            if shape.label == _IGNORE:
                shape.label, shape.ignore = notes.classes[0] if notes.classes else "ignored", True
        if content["shapes"] and not shapes:  # only lines and points, such as along a crack
            return notes.unlabelled(image)
        return record_with_shapes(image, shapes, size, notes)

    def labels_in(file: str) -> set[str]:
        content = read_json(tree.peek(file))
        return set(
            map(parse_class_name, [*(content.get("flags") or ()), *(item["label"] for item in content["shapes"])])
        )

    @cache
    def keypoints() -> KeypointSchema:
        """Collect the keypoint names of all files, since every object needs the whole list."""
        found, objects = KeypointSchema(), set()
        for file in files:
            with suppress(LabelFileError, *MALFORMED):
                items = read_json(tree.peek(file))["shapes"]
                objects |= {parse_class_name(item["label"]) for item in items if _shape_type(item) not in _POINT_TYPES}
                for points in _keypoints_by_object(items).values():
                    found.add(name for name, _ in points)
        notes.classes = [name for name in notes.classes if name in objects or name not in found.names]
        notes.details |= found.details()
        return found

    listed, class_of = matching_classes(tree, [] if task == "text-detect" else files, labels_in, notes)
    listed = [TEXT_CLASS] if task == "text-detect" else listed
    notes.classes = task_classes(task, [name for name in listed if task == "segment" or not is_background(name)])
    return paired_records(
        tree,
        notes,
        files,
        pairs | _unpack_embedded_images(tree, files, pairs, notes),
        _LABELME_KEYS.search,
        parse,
        listed_splits(tree),
    )


def _unpack_embedded_images(
    tree: FileTree, files: list[str], pairs: dict[str, str], notes: ReadNotes
) -> dict[str, str]:
    """Unpack the images that are embedded in JSON files, which often come without image files."""
    used, found, unpacker = set(pairs.values()), {}, None
    for file in files:
        if file not in used and (text := _field(tree, "imageData", file)):
            unpacker = unpacker or Unpacker(tree.absolute(tree.only or ""), notes)
            with suppress(ValueError):
                found[tree.relative(unpacker.save(stem_of(file) + ".png", base64.b64decode(text)))] = file
    if unpacker:
        unpacker.finish()
    return found


def _shapes(
    items: list[dict[str, Any]],
    size: Size,
    task: str,
    keypoints: Callable[[], KeypointSchema],
    file: str,
    notes: ReadNotes,
) -> list[Shape]:
    shapes: list[Shape] = []
    groups: dict[tuple[str, Any], Shape] = {}  # polygons of one label and group are pieces of one object
    pieces: defaultdict[tuple[str, Any], list[Shape]] = defaultdict(list)  # for a task that joins any shapes so
    owned = _keypoints_by_object(items)
    loose = sum(len(item["points"]) for item in items if _shape_type(item) in _POINT_TYPES) - sum(
        map(len, owned.values())
    )
    for index, item in enumerate(items):
        if _shape_type(item) in _POINT_TYPES:
            continue
        if not (shape := _shape(item, size)):
            loose += 1
            continue
        if task == "text-detect":
            _make_text(shape)
        shape.label = notes.spelled(shape.label)
        whole = shape
        if item.get("group_id") is not None and task in _WHOLE_OBJECTS:
            pieces[shape.label, item["group_id"]].append(shape)
        elif shape.polygons and item.get("group_id") is not None and task != "text-detect":
            whole = groups.setdefault((shape.label, item["group_id"]), shape)
        if whole is shape:
            shapes.append(shape)
        else:
            whole.polygons = [*(whole.polygons or ()), *(shape.polygons or ())]
            whole.box = bounding_box(whole.box + shape.box)
        if points := owned.get(index):
            indices = keypoints().add(name for name, _ in points)
            whole.points = keypoints().arrange_points(indices, [point for _, point in points])
    if loose:
        notes.tally("Points and lines that enclose nothing and belong to no object, left out", file, loose)
    joined = {id(own[0]): join_pieces(own, round(size[0]), round(size[1])) for own in pieces.values()}
    further = {id(shape) for own in pieces.values() for shape in own[1:]}
    shapes = [joined.get(id(shape), shape) for shape in shapes if id(shape) not in further]
    outline_boxes(shapes if task == "instance-segment" else ())
    return shapes


def _shape(item: dict[str, Any], size: Size) -> Shape | None:
    kind, flat = _shape_type(item), _coordinates(item)
    if kind == "circle":
        x, y, radius = *flat[:2], math.dist(flat[:2], flat[2:4])
        turns = (step * math.tau / 48 for step in range(48))
        flat = [round(value, 3) for t in turns for value in (x + radius * math.cos(t), y + radius * math.sin(t))]
    flags = {name: on for name, on in (item.get("flags") or {}).items() if on}
    shape = Shape(
        parse_class_name(item["label"]), bounding_box(flat), text=_description(item), attributes=flags or None
    )
    shape.ignore = item.get("difficult") is True
    slanted = len(flat) == 8 and len(set(flat[::2])) > 2
    if kind == "mask":
        _add_mask(shape, base64.b64decode(item["mask"]), round(size[0]), round(size[1]))
    elif (kind in _POLYGON_TYPES and len(flat) >= 6) or (kind == "rectangle" and slanted):
        shape.polygons = [flat]
    elif kind == "rotation":  # two corners, and an angle in radians
        rotate_box(shape, math.degrees(parse_coordinate(item.get("direction") or 0)))
    elif kind != "rectangle":
        return None
    return shape


def _coordinates(item: dict[str, Any]) -> list[float]:
    return [parse_coordinate(value) for x, y, *_ in item["points"] for value in (x, y)]


def _make_text(shape: Shape) -> None:
    """Turn a shape into a text line. Its text is its description, or else its label."""
    if shape.text is None and shape.label.lower() not in (TEXT_CLASS, _IGNORE):
        shape.text = shape.label
    shape.ignore |= shape.label == _IGNORE or shape.text == ILLEGIBLE
    shape.label, shape.text = TEXT_CLASS, None if shape.text == ILLEGIBLE else shape.text
    shape.polygons = shape.polygons or [masks.box_polygon(shape.box)]


def _keypoints_by_object(items: list[dict[str, Any]]) -> dict[int, list[tuple[str, list[float]]]]:
    """Return each object's keypoints by its index: those of its group, and ungrouped ones inside its box only."""
    owned: dict[int, list[tuple[str, list[float]]]] = {}
    if not (points := [item for item in items if _shape_type(item) in _POINT_TYPES]):
        return owned
    groups: dict[Any, int] = {}
    rectangles = {
        index: bounding_box(_coordinates(item)) for index, item in enumerate(items) if _shape_type(item) == "rectangle"
    }
    for index in [
        *rectangles,
        *(index for index, item in enumerate(items) if _shape_type(item) in (*_POLYGON_TYPES, "mask")),
    ]:
        if (group := items[index].get("group_id")) is not None:
            groups.setdefault(group, index)
    for item in points:
        flat = _coordinates(item)
        for x, y in zip(flat[::2], flat[1::2], strict=True):
            if item.get("group_id") in groups:
                owners = [groups[item["group_id"]]]
            else:
                owners = [index for index, box in rectangles.items() if box[0] <= x <= box[2] and box[1] <= y <= box[3]]
            if len(owners) == 1:
                owned.setdefault(owners[0], []).append((parse_class_name(item["label"]), [x, y, 2]))
    return owned


def _add_mask(shape: Shape, png: bytes, width: int, height: int) -> None:
    """Give a shape its run-length mask, from a PNG that covers only its box."""
    if width * height > images.MAX_PIXELS:
        raise ValueError("too large")
    patch = masks.codes(masks.stored_values(png), "indices") > 0
    left, top = max(int(shape.box[0]), 0), max(int(shape.box[1]), 0)
    region = np.zeros((height, width), bool)
    window = region[top : top + patch.shape[0], left : left + patch.shape[1]]
    window[:] = patch[: window.shape[0], : window.shape[1]]
    shape.rle, shape.box = rle.encode(region), rle.bounds(region)
