"""COCO's JSON: boxes, polygons, run-length masks and keypoints."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from lenscast import images
from lenscast.datasets import rle
from lenscast.datasets.formats.documents import MALFORMED, Unreadable, class_name, number, numbers, read_json
from lenscast.datasets.formats.keypoints import mirror_of
from lenscast.datasets.formats.merging import Part, covered, merged, part
from lenscast.datasets.formats.names import name_of, natural, suffix_of
from lenscast.datasets.formats.placing import Size, box_around, classes_for, placed
from lenscast.datasets.formats.reading import Choices, Notes, Reading, coverage
from lenscast.datasets.formats.tree import Tree
from lenscast.datasets.records import Record, Shape

_KINDS = ("instances", "keypoints", "stuff", "images")  # where several cover the same images, the first is read
_OPENS = re.compile(r'"(images|annotations|categories|licenses)"\s*:\s*\[|^\s*\{\s*"info"\s*:')


@dataclass(slots=True)
class Document:
    file: str
    kind: str  # one of _KINDS, or the name of a kind that is not read
    content: dict[str, Any]
    classes: dict[str, str]  # by id, in the order of the ids


Labels = tuple[Document, Size | None, list[dict[str, Any]]]


def readings(tree: Tree, choices: Choices) -> Iterator[Reading]:
    found = [document for document in tree.once(documents) if document.kind in _KINDS]
    if not found:
        return
    parts = [_part(tree, document) for document in found]
    first = min(found, key=lambda document: _KINDS.index(document.kind))
    some = [item for each in found if each.kind == first.kind for item in each.content["annotations"][:1000]]
    tasks = ["detect"]
    if any(item.get("segmentation") for item in some) or first.kind == "images":
        tasks.insert(first.kind != "stuff", "segment")
    if any("text" in item for item in some):
        tasks.append("text-detect")
    info = first.content.get("info")
    if isinstance(info, dict) and info.get("task") in ("detect", "segment", "text-detect"):  # as Lenscast writes it
        tasks = list(dict.fromkeys([info["task"], *tasks]))
    weight = 0.95 * coverage(tree, covered(parts))
    for place, task in enumerate(tasks):
        read = partial(_read, tree, found, parts, task)
        yield Reading("coco", task, read, weight * (0.9 if place else 1), fallback=first.kind == "images")


def documents(tree: Tree) -> list[Document]:
    """Get them through `tree.once`."""
    found = []
    for file in tree.matching(lambda path: suffix_of(path) == ".json" and _OPENS.search(tree.head(path))):
        tree.progress(f"Reading {name_of(file)}", 0, 0)
        content = read_json(tree.absolute(file))
        if not (isinstance(content, dict) and content.get("images") and isinstance(content["images"], list)):
            continue
        try:
            content["annotations"] = content.get("annotations") or []
            content["categories"] = sorted(content.get("categories") or [], key=lambda item: natural(_id(item["id"])))
            classes = {_id(item["id"]): class_name(item["name"]) for item in content["categories"]}
            found.append(Document(file, _kind(file, content), content, classes))
        except MALFORMED:
            reason = "each category needs 'id' and 'name', and each annotation must be an object"
            raise Unreadable(tree.absolute(file), reason) from None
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
    return "stuff" if "stuff" in name_of(file) else "keypoints" if "keypoints" in name_of(file) else "instances"


def _part(tree: Tree, document: Document) -> Part[Labels]:
    try:
        by_image = defaultdict(list)
        for item in document.content["annotations"]:
            by_image[_id(item["image_id"])].append(item)
        entries = document.content["images"]
        names = [str(entry.get("file_name") or entry["coco_url"]) for entry in entries]
        labels = [(document, _size(entry), by_image.get(_id(entry["id"]), [])) for entry in entries]
    except MALFORMED:
        reason = "each image needs 'id' and 'file_name', and each annotation 'image_id'"
        raise Unreadable(tree.absolute(document.file), reason) from None
    return part(tree, document.file, names, labels, _KINDS.index(document.kind))


def _size(entry: dict[str, Any]) -> Size | None:
    return (number(entry["width"]), number(entry["height"])) if entry.get("width") and entry.get("height") else None


def _read(tree: Tree, found: list[Document], parts: list[Part[Labels]], task: str, notes: Notes) -> Iterator[Record]:
    notes.classes = classes_for(task, [])
    described = set()
    for document in found:
        ids = {_id(entry["id"]) for entry in document.content["images"]}
        if lost := sum(_id(item["image_id"]) not in ids for item in document.content["annotations"]):
            notes.tally("Annotations of images that their file does not list, dropped", document.file, lost)
    for image, split, (document, size, items) in merged(tree, parts, notes):
        if document.file not in described:
            described.add(document.file)
            _describe(document, task, notes)
        shapes = []
        for item in items:
            try:
                shapes.append(_shape(item, document))
            except MALFORMED:
                notes.tally("Annotations with no valid category, box or mask, dropped", f"{image}, id {item.get('id')}")
        path = tree.absolute(image)
        if record := Record(path) if document.kind == "images" else placed(path, shapes, size, notes):
            record.split = split
            yield record


def _describe(document: Document, task: str, notes: Notes) -> None:
    own = [name for name in notes.classes if len(notes.classes) > 1 or task != "segment"]
    notes.classes = classes_for(task, [*own, *document.classes.values()])
    for category in document.content["categories"]:
        if isinstance(above := category.get("supercategory"), str) and above.strip():
            notes.details.setdefault("supercategories", {})[class_name(category["name"])] = class_name(above)
        try:
            if names := [class_name(name) for name in category.get("keypoints") or ()]:
                links = [[int(one), int(other)] for one, other in category.get("skeleton") or ()]
                start = min([1, *map(min, links)])  # COCO counts from 1, and some tools from 0
                skeleton = [[one - start, other - start] for one, other in links]
                notes.details |= {"keypoints": names, "skeleton": skeleton, "mirror": mirror_of(names)}
        except MALFORMED:
            notes.tally("Categories whose keypoints or skeleton cannot be read", class_name(category["name"]))


def _shape(item: dict[str, Any], document: Document) -> Shape:
    shape = Shape(document.classes[_id(item["category_id"])], [])
    shape.ignore = item.get("iscrowd") in (1, "1") and document.kind != "stuff"  # for stuff it only means run lengths
    segmentation = item.get("segmentation")
    if isinstance(segmentation, dict) and segmentation.get("counts"):
        height, width = map(int, segmentation["size"])
        counts = segmentation["counts"]
        shape.rle = rle.expand(counts) if isinstance(counts, str) else list(map(int, counts))
        if min(*shape.rle, width, height) < 0 or not sum(shape.rle) == width * height <= images.MAX_PIXELS:
            raise ValueError("the runs do not fill the mask")
    elif segmentation and isinstance(segmentation, list):
        outlines = segmentation if isinstance(segmentation[0], list) else [segmentation]
        shape.polygons = [numbers(line) for line in outlines if len(line) >= 6 and not len(line) % 2] or None
    if flat := item.get("keypoints"):
        flat = numbers(flat)
        shape.points = [[x, y, int(seen)] for x, y, seen in zip(flat[::3], flat[1::3], flat[2::3], strict=True)]
    if item.get("bbox") and (any(item["bbox"]) or not segmentation):
        x, y, across, down = numbers(item["bbox"])
        shape.box = [x, y, round(x + across, 6), round(y + down, 6)]
    elif shape.rle:
        shape.box = rle.bounds(rle.decode(shape.rle, width, height))
    else:
        points = shape.polygons or [point[:2] for point in shape.points or () if point[2]]
        shape.box = box_around([value for line in points for value in line])
    shape.text = item["text"] if isinstance(item.get("text"), str) else None
    shape.attributes = item.get("attributes") or None if isinstance(item.get("attributes"), dict) else None
    return shape
