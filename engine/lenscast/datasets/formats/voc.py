"""Pascal VOC: an XML file for each image, split lists in `ImageSets`, and masks in `SegmentationClass`."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from lenscast.core.file_tree import Tree
from lenscast.core.filenames import is_background
from lenscast.datasets.formats.masks import find_masks
from lenscast.datasets.formats.write_job import UNLABELLED, OutputImage, WriteJob, compact_number
from lenscast.datasets.parsing.class_lists import listed_classes
from lenscast.datasets.parsing.coordinates import Size, box_around, placed, turn
from lenscast.datasets.parsing.documents import Unreadable, class_name, numbers, read_xml, rotation
from lenscast.datasets.parsing.list_files import listed_splits
from lenscast.datasets.parsing.pairing import label_files, pair_by_name, paired_records
from lenscast.datasets.parsing.reading import Choices, Notes, Reading, coverage
from lenscast.labels.records import Record, Shape
from lenscast.labels.task_spec import LabelKind

CORNERS = ("xmin", "ymin", "xmax", "ymax")
USUAL = {"pose": "Unspecified", "truncated": "0"}  # what tools write when nobody said anything

_READ = ("name", "bndbox", "robndbox", "polygon")
_DEPTH = 8  # of the elements within an object that are kept
_TAG = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")  # XML has no way to write them


def detect(tree: Tree, choices: Choices) -> Iterator[Reading]:
    weight = 0.6
    if files := label_files(tree, ".xml", _is_voc):
        pairs = pair_by_name(tree, files, partial(_named_inside, tree))
        weight = 0.9 * coverage(tree, len(pairs))
        yield Reading("voc", "detect", partial(_read, tree, files, pairs), weight)
    if (masks := tree.once(find_masks)) and masks.in_voc:
        yield Reading("voc", "segment", partial(masks.read, choices), 0.9 * weight)


def corners_of(boxes: list[list[float]]) -> list[list[float]]:
    """The xmin, ymin, xmax and ymax to write for the boxes of one image."""
    shifted = [[left + 1, top + 1, right, bottom] for left, top, right, bottom in boxes]
    return shifted if _are_pixels(shifted) else boxes


def _are_pixels(boxes: list[list[float]]) -> bool:
    """VOC names a box's first and last pixel, counted from 1. A file with a 0 or a fraction there gives edges."""
    return all(start >= 1 and not start % 1 for box in boxes for start in box[:2])


def _is_voc(head: str) -> bool:
    return bool(re.search(r"<annotation[\s>]", head)) and not is_labelme_xml(head)


def is_labelme_xml(head: str) -> bool:
    return bool(re.search(r"<(pt|imagesize|sourceAnnotation|deleted)>", head)) and "<bndbox>" not in head


def _named_inside(tree: Tree, file: str) -> str | None:
    try:
        root = read_xml(tree.absolute(file))
    except Unreadable:
        return None
    return (root.findtext("filename") or root.findtext("path") or "").strip()


def _read(tree: Tree, files: list[str], pairs: dict[str, str], notes: Notes) -> Iterator[Record]:
    def parse(file: str, image: str) -> Record | None:
        root = read_xml(file)
        shapes = _shapes(file, root.findall("object"))
        for shape in shapes:
            if shape.label not in exact:
                shape.label = notes.spelled(shape.label)
        return placed(image, shapes, _size(root), notes)

    listed = [name for name in listed_classes(tree, files) if not is_background(name)]
    exact = set(listed)
    notes.list_classes(listed)
    return paired_records(tree, notes, files, pairs, _is_voc, parse, listed_splits(tree))


def _size(root: Element) -> Size | None:
    if (size := root.find("size")) is None:
        return None
    try:
        width, height = numbers([size.findtext("width"), size.findtext("height")])
    except (ValueError, TypeError):
        return None
    return width, height


def _shapes(file: str, elements: list[Element]) -> list[Shape]:
    shapes, boxed = [], []
    for place, element in enumerate(elements, 1):
        try:
            shapes.append(shape := _shape(element))
        except (ValueError, TypeError):
            raise Unreadable(file, f"object {place} lacks a name or a box of four numbers") from None
        if element.find("bndbox") is not None and element.find("robndbox") is None:
            boxed.append(shape)
    if _are_pixels([shape.box for shape in boxed]):
        for shape in boxed:
            shape.box[:2] = shape.box[0] - 1, shape.box[1] - 1
    for shape in shapes:
        if shape.attributes and not shape.polygons:
            turn(shape, _take_rotation(shape.attributes))
            shape.attributes = shape.attributes or None
    return shapes


def _shape(element: Element) -> Shape:
    rest = _children([child for child in element if child.tag not in _READ], _DEPTH)
    difficult = str(rest.pop("difficult", "")).lower() in ("1", "true")
    attributes = {name: value for name, value in rest.items() if value != USUAL.get(name)}
    shape = Shape(class_name(element.findtext("name")), [], ignore=difficult, attributes=attributes or None)
    polygon, corners, rotated = map(element.find, ("polygon", "bndbox", "robndbox"))
    outline = [] if polygon is None else numbers([each.text for each in polygon if re.fullmatch(r"[xy]\d+", each.tag)])
    shape.polygons = [outline] if len(outline) >= 6 and not len(outline) % 2 else None
    if rotated is not None:  # roLabelImg's, in radians
        x, y, across, down, angle = numbers(list(map(rotated.findtext, ("cx", "cy", "w", "h", "angle"))))
        shape.box = [x - across / 2, y - down / 2, x + across / 2, y + down / 2]
        turn(shape, math.degrees(angle))
    elif corners is None:
        shape.box = box_around(outline)
    else:
        shape.box = box = numbers(list(map(corners.findtext, CORNERS)))
        for start, end in ((0, 2), (1, 3)):
            if box[start] - box[end] >= 1:  # by less, the box is narrower than a pixel
                box[start], box[end] = box[end], box[start]
    return shape


def _take_rotation(attributes: dict[str, Any]) -> float:
    """CVAT lists a box's rotation among its attributes. It is taken out, so that it is never applied twice."""
    if rotation(attributes.get("rotation")):
        return rotation(attributes.pop("rotation"))
    listed = attributes["attributes"].get("attribute") if isinstance(attributes.get("attributes"), dict) else None
    for entry in listed if isinstance(listed, list) else [listed]:
        if isinstance(entry, dict) and entry.get("name") == "rotation" and (degrees := rotation(entry.get("value"))):
            entry["value"] = "0"
            return degrees
    return 0


def _children(element: Iterable[Element], depth: int) -> dict[str, Any]:
    """Such as an object's parts and actions. A tag that repeats gives a list."""
    found: dict[str, list[Any]] = {}
    for child in element:
        value = _children(child, depth - 1) if len(child) and depth else (child.text or "").strip()
        found.setdefault(child.tag, []).append(value)
    return {tag: values if len(values) > 1 else values[0] for tag, values in found.items()}


def write(job: WriteJob) -> None:
    lists = defaultdict(list)
    for item in job.items():
        job.save(f"JPEGImages/{item.name}", item.data)
        if item.split == UNLABELLED:
            continue
        lists[item.split].append(item.stem)
        if job.label_kind == LabelKind.MASK:
            job.save(f"SegmentationClass/{item.stem}.png", job.mask_png(item.record, palette=True) or b"")
        else:
            job.save(f"Annotations/{item.stem}.xml", _annotation_xml(job, item))
    for split, stems in lists.items():
        job.save_lines(f"ImageSets/{'Segmentation' if job.label_kind == LabelKind.MASK else 'Main'}/{split}.txt", stems)
    job.save_classes()


def _annotation_xml(job: WriteJob, item: OutputImage) -> bytes:
    root = Element("annotation")
    size = {"width": item.record.width, "height": item.record.height, "depth": 3}
    _add_elements(root, {"folder": "JPEGImages", "filename": item.name, "size": size, "segmented": 0})
    shapes = item.record.shapes or []
    boxes = corners_of([list(map(compact_number, shape.box)) for shape in shapes])
    for shape, corners in zip(shapes, boxes, strict=True):
        job.keep_only(item, shape, "attributes")
        box = dict(zip(CORNERS, map(compact_number, corners), strict=True))
        own = {"name": shape.label, "difficult": int(shape.ignore), "bndbox": box}
        _add_elements(root, {"object": {"name": None} | USUAL | (shape.attributes or {}) | own})
    indent(root)
    return tostring(root, "utf-8")


def _add_elements(parent: Element, children: dict[str, Any]) -> None:
    for tag, given in children.items():
        for value in given if isinstance(given, list) else [given]:
            child = SubElement(parent, tag if _TAG.fullmatch(tag) else "_" + re.sub(r"[^A-Za-z0-9]", "_", tag))
            if isinstance(value, dict):
                _add_elements(child, value)
            else:
                child.text = _CONTROL.sub("", str(int(value) if isinstance(value, bool) else value))
