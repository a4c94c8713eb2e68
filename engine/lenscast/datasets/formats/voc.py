"""Pascal VOC: an XML file for each image, split lists in `ImageSets`, and masks in `SegmentationClass`."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from lenscast.core.errors import LenscastError
from lenscast.core.file_tree import FileTree, evenly_spaced
from lenscast.datasets.formats.masks import find_instance_masks, find_masks, instance_candidate
from lenscast.datasets.formats.write_job import (
    UNLABELLED_SPLIT,
    OutputImage,
    WriteJob,
    compact_number,
    encode_mask,
    xml_text,
)
from lenscast.datasets.parsing.class_lists import matching_classes
from lenscast.datasets.parsing.coordinates import Size, bounding_box, record_with_shapes, rotate_box, task_classes
from lenscast.datasets.parsing.documents import (
    LabelFileError,
    parse_class_name,
    parse_coordinates,
    parse_rotation,
    read_xml,
)
from lenscast.datasets.parsing.instance_masks import INSTANCE_MASK_COMMENT
from lenscast.datasets.parsing.list_files import listed_splits
from lenscast.datasets.parsing.mask_legends import INDEX_MASK_COMMENT
from lenscast.datasets.parsing.pairing import label_files, pair_by_name, paired_records
from lenscast.datasets.parsing.reading import FormatCandidate, ReadNotes, ReadOptions, coverage
from lenscast.labels.class_names import is_background
from lenscast.labels.masks import patch_of
from lenscast.labels.records import Record, Shape
from lenscast.labels.sample import IGNORE
from lenscast.labels.task_spec import LabelKind

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_DEFAULT_TAGS = {"pose": "Unspecified", "truncated": "0"}  # what tools write when nobody said anything

_PARSED_TAGS = ("name", "bndbox", "robndbox", "polygon")
_SHAPE_TASKS = {  # the further tasks that the objects suit
    "rotated-detect": re.compile(r"<robndbox>|<rotation>[-0.]*[1-9]|<name>rotation</name>\s*<value>[-0.]*[1-9]"),
    "instance-segment": re.compile(r"<polygon>"),
}
_MAX_DEPTH = 8  # of the elements within an object that are kept
_TAG = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*")


def detect(tree: FileTree, choices: ReadOptions) -> Iterator[FormatCandidate]:
    weight = 0.6
    if files := label_files(tree, ".xml", _is_voc):
        pairs = pair_by_name(tree, files, partial(_image_name, tree))
        weight = 0.9 * coverage(tree, len(pairs))
        yield FormatCandidate("voc", "detect", partial(_read, tree, files, pairs), weight)
        heads = " ".join(map(tree.head, evenly_spaced(files, 60)))
        for task, pattern in _SHAPE_TASKS.items():
            if pattern.search(heads):
                yield FormatCandidate("voc", task, partial(_read, tree, files, pairs), 0.7 * weight)
    if (masks := tree.once(find_masks)) and masks.in_voc:
        yield FormatCandidate("voc", "segment", partial(masks.read, choices), 0.9 * weight)
    if (numbered := tree.once(find_instance_masks)) and numbered.in_voc:
        yield instance_candidate("voc", numbered, choices, 0.9 * weight)


def voc_corners(boxes: list[list[float]]) -> list[list[float]]:
    """Return the xmin, ymin, xmax and ymax to write for the boxes of one image."""
    shifted = [[left + 1, top + 1, right, bottom] for left, top, right, bottom in boxes]
    return shifted if _are_one_based(shifted) else boxes


def _are_one_based(boxes: list[list[float]]) -> bool:
    """Whether the corners are VOC's inclusive, 1-based pixels. A 0 or a fraction shows that they are edges."""
    return all(start >= 1 and not start % 1 for box in boxes for start in box[:2])


def _is_voc(head: str) -> bool:
    return bool(re.search(r"<annotation[\s>]", head)) and not is_labelme_xml(head)


def is_labelme_xml(head: str) -> bool:
    return bool(re.search(r"<(pt|imagesize|sourceAnnotation|deleted)>", head)) and "<bndbox>" not in head


def _image_name(tree: FileTree, file: str) -> str | None:
    try:
        root = read_xml(tree.absolute(file))
    except LabelFileError:
        return None
    return (root.findtext("filename") or root.findtext("path") or "").strip()


def _read(tree: FileTree, files: list[str], pairs: dict[str, str], notes: ReadNotes) -> Iterator[Record]:
    def parse(file: str, image: str) -> Record | None:
        root = read_xml(file)
        shapes = _shapes(file, _objects(root))
        for shape in shapes:
            shape.label = class_of(tree.relative(file), shape.label)
            if shape.label not in exact:
                shape.label = notes.spelled(shape.label)
        return record_with_shapes(image, shapes, _size(root), notes)

    def labels_in(file: str) -> set[str]:
        return {parse_class_name(element.findtext("name")) for element in _objects(read_xml(tree.peek(file)))}

    classes, class_of = matching_classes(tree, files, labels_in, notes)
    listed = [name for name in classes if not is_background(name)]
    exact = set(listed)
    notes.list_classes(listed)
    return paired_records(tree, notes, files, pairs, _is_voc, parse, listed_splits(tree))


def _objects(root: Element) -> list[Element]:
    return root.findall("object") or root.findall("*/object")  # some converters wrap them in <objects>


def _size(root: Element) -> Size | None:
    if (size := root.find("size")) is None:
        return None
    try:
        width, height = parse_coordinates([size.findtext("width"), size.findtext("height")])
    except (ValueError, TypeError):
        return None
    return width, height


def _shapes(file: str, elements: list[Element]) -> list[Shape]:
    shapes, boxed = [], []
    for index, element in enumerate(elements, 1):
        try:
            shapes.append(shape := _shape(element))
        except (ValueError, TypeError):
            raise LabelFileError(file, f"object {index} lacks a name or a box of four numbers") from None
        if element.find("bndbox") is not None and element.find("robndbox") is None:
            boxed.append(shape)
    if _are_one_based([shape.box for shape in boxed]):
        for shape in boxed:
            shape.box[:2] = shape.box[0] - 1, shape.box[1] - 1
    for shape in shapes:
        if shape.attributes and not shape.polygons:
            rotate_box(shape, _take_rotation(shape.attributes))
            shape.attributes = shape.attributes or None
    return shapes


def _shape(element: Element) -> Shape:
    rest = _children([child for child in element if child.tag not in _PARSED_TAGS], _MAX_DEPTH)
    difficult = str(rest.pop("difficult", "")).lower() in ("1", "true")
    attributes = {name: value for name, value in rest.items() if value != _DEFAULT_TAGS.get(name)}
    shape = Shape(parse_class_name(element.findtext("name")), [], ignore=difficult, attributes=attributes or None)
    polygon, corners, rotated = map(element.find, ("polygon", "bndbox", "robndbox"))
    outline = (
        []
        if polygon is None
        else parse_coordinates([each.text for each in polygon if re.fullmatch(r"[xy]\d+", each.tag)])
    )
    shape.polygons = [outline] if len(outline) >= 6 and not len(outline) % 2 else None
    if rotated is not None:  # roLabelImg's, in radians
        x, y, width, height, angle = parse_coordinates(list(map(rotated.findtext, ("cx", "cy", "w", "h", "angle"))))
        shape.box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        rotate_box(shape, math.degrees(angle))
    elif corners is None:
        shape.box = bounding_box(outline)
    else:
        shape.box = box = parse_coordinates(list(map(corners.findtext, _CORNERS)))
        for start, end in ((0, 2), (1, 3)):
            if box[start] - box[end] >= 1:  # by less, the box is narrower than a pixel
                box[start], box[end] = box[end], box[start]
    return shape


def _take_rotation(attributes: dict[str, Any]) -> float:
    """Remove and return the rotation that CVAT lists among the attributes, so that it is applied only once."""
    if parse_rotation(attributes.get("rotation")):
        return parse_rotation(attributes.pop("rotation"))
    listed = attributes["attributes"].get("attribute") if isinstance(attributes.get("attributes"), dict) else None
    for entry in listed if isinstance(listed, list) else [listed]:
        if (
            isinstance(entry, dict)
            and entry.get("name") == "rotation"
            and (degrees := parse_rotation(entry.get("value")))
        ):
            entry["value"] = "0"
            return degrees
    return 0


def _children(element: Iterable[Element], depth: int) -> dict[str, Any]:
    """Convert nested elements, such as an object's parts, to a dict. A repeated tag gives a list."""
    found: dict[str, list[Any]] = {}
    for child in element:
        value = _children(child, depth - 1) if len(child) and depth else (child.text or "").strip()
        found.setdefault(child.tag, []).append(value)
    return {tag: values if len(values) > 1 else values[0] for tag, values in found.items()}


def write(job: WriteJob) -> None:
    lists = defaultdict(list)
    for item in job.items():
        job.save(f"JPEGImages/{item.name}", item.data)
        if item.split == UNLABELLED_SPLIT:
            continue
        lists[item.split].append(item.stem)
        if job.label_kind == LabelKind.MASK:
            job.save(f"SegmentationClass/{item.stem}.png", job.mask_png(item.record, palette=True) or b"")
        elif job.label_kind == LabelKind.INSTANCES:
            _save_instances(job, item)
        else:
            job.save(f"Annotations/{item.stem}.xml", _annotation_xml(job, item))
    for split, stems in lists.items():
        job.save_lines(
            f"ImageSets/{'Main' if job.label_kind == LabelKind.BOXES else 'Segmentation'}/{split}.txt", stems
        )
    job.save_classes(task_classes("segment", job.classes) if job.label_kind == LabelKind.INSTANCES else None)


def _save_instances(job: WriteJob, item: OutputImage) -> None:
    """Write a mask of ids and one of classes. Where objects overlap, the smaller keeps the pixels."""
    record, numbers = item.record, {name: number for number, name in enumerate(task_classes("segment", job.classes))}
    shapes = record.shapes or []
    patches = [patch_of(shape, record.width, record.height) for shape in shapes]
    if len(numbers) > IGNORE or len(shapes) >= 2**16 - 1:
        raise LenscastError(f"Masks cannot hold so many classes or objects as {item.name} has. Write COCO.")
    ids = np.zeros((record.height, record.width), np.uint8 if len(shapes) < IGNORE else np.uint16)
    classes = np.zeros(ids.shape, np.uint8)
    for index in sorted(range(len(shapes)), key=lambda index: -np.count_nonzero(patches[index].inside)):
        shape, patch = shapes[index], patches[index]
        if patch.of(ids)[patch.inside].any():
            job.warn_of_loss("Objects that overlap a larger one, which lost those pixels", item.name)
        job.warn_of_unsupported(item, shape, "polygons", "rle")
        patch.of(ids)[patch.inside] = IGNORE if shape.ignore else index + 1 + (index + 1 >= IGNORE)
        patch.of(classes)[patch.inside] = numbers[shape.label]
    job.save(f"SegmentationObject/{item.stem}.png", encode_mask(ids, INSTANCE_MASK_COMMENT, ids.dtype == np.uint8))
    job.save(f"SegmentationClass/{item.stem}.png", encode_mask(classes, INDEX_MASK_COMMENT, True))


def _annotation_xml(job: WriteJob, item: OutputImage) -> bytes:
    root = Element("annotation")
    size = {"width": item.record.width, "height": item.record.height, "depth": 3}
    _add_elements(root, {"folder": "JPEGImages", "filename": item.name, "size": size, "segmented": 0})
    shapes = item.record.shapes or []
    boxes = voc_corners([list(map(compact_number, shape.box)) for shape in shapes])
    for shape, corners in zip(shapes, boxes, strict=True):
        job.warn_of_unsupported(item, shape, "attributes")
        box = dict(zip(_CORNERS, map(compact_number, corners), strict=True))
        own = {"name": shape.label, "difficult": int(shape.ignore), "bndbox": box}
        _add_elements(root, {"object": {"name": None} | _DEFAULT_TAGS | (shape.attributes or {}) | own})
    indent(root)
    return tostring(root, "utf-8")


def _add_elements(parent: Element, children: dict[str, Any]) -> None:
    for tag, given in children.items():
        for value in given if isinstance(given, list) else [given]:
            child = SubElement(parent, tag if _TAG.fullmatch(tag) else "_" + re.sub(r"[^A-Za-z0-9]", "_", tag))
            if isinstance(value, dict):
                _add_elements(child, value)
            else:
                child.text = xml_text(str(int(value) if isinstance(value, bool) else value))
