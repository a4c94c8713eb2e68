"""Writes 'CVAT for images': `annotations.xml`, with the images in `images/SPLIT`."""

import math
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from lenscast.datasets.formats.cvat.reader import OWN_META
from lenscast.datasets.formats.write_job import UNLABELLED_SPLIT, OutputImage, WriteJob, compact_number, xml_text
from lenscast.labels import masks, rle
from lenscast.labels.records import Shape
from lenscast.labels.rotated import RotatedBox
from lenscast.labels.task_spec import LabelKind, first_task_with

_SKELETON = "keypoints"  # the label of the skeleton that is grouped with each object


def write(job: WriteJob) -> None:
    root = Element("annotations")
    _add(root, "version", "1.1")
    meta = SubElement(root, "meta")
    labels, own = SubElement(SubElement(meta, "project"), "labels"), SubElement(meta, OWN_META)
    _add(own, "task", first_task_with(job.label_kind))
    skeleton, attributes = _SKELETON, {name: dict[str, None]() for name in job.classes}
    while skeleton in job.numbers:
        skeleton += "_"
    for index, item in enumerate(job.items()):
        job.save(f"images/{item.split}/{item.name}", item.data)
        record = item.record
        image = _add(
            root, "image", id=index, name=item.name, subset=item.split, width=record.width, height=record.height
        )
        if item.split == UNLABELLED_SPLIT:
            _add(own, "unlabelled", item.name)
        for name in record.image_classes:
            _add(image, "tag", label=name, source="manual")
        for group, shape in enumerate(job.shapes(record), 1):
            given = _attributes(job, item, shape)
            attributes[shape.label] |= dict.fromkeys(given)
            elements = list(_elements(job, item, shape, image))
            for element in elements:
                for name, value in given.items():
                    _add(element, "attribute", value, name=name)
            elements += _skeleton(job, item, shape, image, skeleton)
            for element in elements if len(elements) > 1 else ():
                element.set("group_id", str(group))
    for name in job.classes:
        _add_label(labels, name, "any" if job.label_kind.has_objects else "tag", list(attributes[name]))
    _add_skeleton_labels(job.project.details, labels, own, skeleton)
    indent(root)
    job.save("annotations.xml", tostring(root, "utf-8", xml_declaration=True))


def _add(parent: Element, tag: str, text: object = None, /, **attributes: object) -> Element:
    element = SubElement(parent, tag, {name: _text(value) for name, value in attributes.items()})
    element.text = None if text is None else _text(text)
    return element


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return xml_text(str(compact_number(value) if isinstance(value, float) else value))


def _attributes(job: WriteJob, item: OutputImage, shape: Shape) -> dict[str, Any]:
    given = {name: value for name, value in (shape.attributes or {}).items() if not isinstance(value, dict | list)}
    if len(given) < len(shape.attributes or ()):
        job.warn_of_loss("Objects with nested attributes, which were left out", item.name)
    given.pop("occluded", None)
    return given | ({"text": shape.text} if shape.text else {}) | ({"is_crowd": True} if shape.ignore else {})


def _elements(job: WriteJob, item: OutputImage, shape: Shape, image: Element) -> Iterator[Element]:
    occluded = (shape.attributes or {}).get("occluded") in (True, "1", "true")
    usual = {"label": shape.label, "source": "manual", "occluded": int(occluded), "z_order": 0}
    size = item.record.width, item.record.height
    if job.label_kind == LabelKind.ROTATED_BOXES:
        x, y, width, height, angle = RotatedBox.of(shape, *size)
        corners = _corners([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
        yield _add(image, "box", **usual, **corners, rotation=round(angle, 4) % 360)
    elif shape.rle:
        left, top, inside = masks.patch_of(shape, *size)
        runs = ", ".join(map(str, rle.encode(inside.T)))
        yield _add(image, "mask", **usual, rle=runs, left=left, top=top, width=inside.shape[1], height=inside.shape[0])
    elif shape.polygons:
        yield from (_add(image, "polygon", **usual, points=_pairs(outline)) for outline in shape.polygons)
    else:
        yield _add(image, "box", **usual, **_corners(shape.box))


def _corners(box: list[float]) -> dict[str, float]:
    return dict(zip(("xtl", "ytl", "xbr", "ybr"), map(float, box), strict=True))


def _pairs(flat: list[float]) -> str:
    return ";".join(f"{compact_number(x)},{compact_number(y)}" for x, y in np.reshape(flat, (-1, 2)).tolist())


def _skeleton(job: WriteJob, item: OutputImage, shape: Shape, image: Element, label: str) -> list[Element]:
    names = job.project.details.get("keypoints", ())
    if len(points := shape.points or []) > len(names):
        job.warn_of_loss("Objects with keypoints that have no name, which were left out", item.name)
    if not any(seen for *_, seen in points[: len(names)]):
        return []
    skeleton = _add(image, "skeleton", label=label, source="manual", z_order=0)
    for name, (x, y, seen) in zip(names, [*points, *[[0.0, 0.0, 0.0]] * len(names)], strict=False):
        flags = {"outside": int(not seen), "occluded": int(seen == 1)}
        _add(skeleton, "points", label=name, source="manual", **flags, points=_pairs([x, y]))
    return [skeleton]


def _add_label(labels: Element, name: str, kind: str, attributes: list[str]) -> Element:
    label = SubElement(labels, "label")
    _add(label, "name", name)
    _add(label, "type", kind)
    listed = SubElement(label, "attributes")
    for own in attributes:
        attribute = SubElement(listed, "attribute")
        for tag, text in (
            ("name", own),
            ("mutable", "False"),
            ("input_type", "text"),
            ("default_value", ""),
            ("values", ""),
        ):
            _add(attribute, tag, text)
    return label


def _add_skeleton_labels(details: dict[str, Any], labels: Element, own: Element, skeleton: str) -> None:
    """CVAT wants a drawing of the skeleton, so its points are set on a circle."""
    if not (names := details.get("keypoints")):
        return
    turns = (math.tau * index / len(names) for index in range(len(names)))
    spots, svg = (
        [(round(50 + 40 * math.sin(turn), 1), round(50 - 40 * math.cos(turn), 1)) for turn in turns],
        Element("svg"),
    )
    for one, other in details.get("skeleton", ()):
        ends = dict(zip(("x1", "y1", "x2", "y2"), (*spots[one], *spots[other]), strict=True))
        _add(svg, "line", **ends, **{"data-type": "edge", "data-node-from": one + 1, "data-node-to": other + 1})
    for number, (name, (x, y)) in enumerate(zip(names, spots, strict=True), 1):
        ids = {"data-type": "element node", "data-element-id": number, "data-node-id": number, "data-label-name": name}
        _add(svg, "circle", r=0.75, cx=x, cy=y, **ids)
    drawing = "".join(tostring(each, "unicode", short_empty_elements=False) for each in svg)
    _add(_add_label(labels, skeleton, "skeleton", []), "svg", drawing)
    for name in names:
        _add(_add_label(labels, name, "points", []), "parent", skeleton)
    for key in filter(details.__contains__, ("mirror", "sigmas")):
        _add(own, key, " ".join(map(str, details[key])))
