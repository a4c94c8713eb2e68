"""The elements of CVAT's XML that describe one shape."""

import re
from collections.abc import Iterable
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from lenscast.core import images
from lenscast.datasets.parsing.coordinates import Size, bounding_box, rotate_box
from lenscast.datasets.parsing.documents import parse_class_name, parse_coordinates, parse_rotation
from lenscast.datasets.parsing.regions import (
    BOX,
    LINE,
    OUTLINE,
    POINTS,
    ROTATED,
    SKELETON,
    Keypoints,
    Region,
    ellipse_outline,
)
from lenscast.labels import rle
from lenscast.labels.records import Shape

SHAPE_TAGS = frozenset({"box", "polygon", "ellipse", "mask", "skeleton", "points", "polyline", "cuboid"})

_TEXT_NAMES = ("text", "transcription")
_IGNORE_NAMES = ("is_crowd", "iscrowd", "difficult")


def is_set(element: Element, name: str) -> bool:
    return element.get(name, "").strip().lower() in ("1", "true")


def parse_region(element: Element, owner: Element, size: Size | None, nodes: Iterable[Element] = ()) -> Region | None:
    """`owner` has the label and the group: it is the shape itself, or its track. None stands for an empty mask."""
    if element.tag in ("polyline", "cuboid"):
        return Region(LINE, Shape("", []))
    shape, group = Shape(parse_class_name(owner.get("label")), []), owner.get("group_id", "").strip()
    region = Region(OUTLINE, shape, group=group if group not in ("", "0") else None)
    degrees = parse_rotation(element.get("rotation"))
    if element.tag == "box":
        shape.box = _numbers(element, "xtl", "ytl", "xbr", "ybr")
        rotate_box(shape, degrees)
        region.kind = ROTATED if shape.polygons else BOX
    elif element.tag == "mask":
        if not _add_mask(shape, element, size):
            return None
    elif element.tag == "skeleton":
        region.kind = SKELETON
        region.keypoints = [point for node in (*element.findall("points"), *nodes) for point in _keypoints(node, node)]
    elif element.tag == "points":
        region.kind, region.keypoints = POINTS, _keypoints(element, owner)
    else:
        outline = (
            ellipse_outline(_numbers(element, "cx", "cy"), _numbers(element, "rx", "ry"), degrees)
            if element.tag == "ellipse"
            else _points(element)
        )
        if len(outline) < 6:
            return Region(LINE, shape)
        shape.box, shape.polygons = bounding_box(outline), [outline]
    _add_attributes(shape, element)
    return region


def _numbers(element: Element, *names: str) -> list[float]:
    return parse_coordinates([element.attrib[name] for name in names])


def _points(element: Element) -> list[float]:
    pairs = (pair.split(",") for pair in element.attrib["points"].split(";") if pair.strip())
    return parse_coordinates([value for x, y in pairs for value in (x, y)])


def _keypoints(element: Element, owner: Element) -> Keypoints:
    """A point that is outside is not labelled, and an occluded one is hidden. Several in one shape are numbered."""
    name, flat = parse_class_name(owner.get("label")), _points(element)
    seen = 0 if is_set(element, "outside") else 1 if is_set(element, "occluded") else 2
    points = [[x, y, seen] if seen else [0.0, 0.0, 0] for x, y in zip(flat[::2], flat[1::2], strict=True)]
    return [(f"{name} {number}" if len(points) > 1 else name, point) for number, point in enumerate(points, 1)]


def _add_mask(shape: Shape, element: Element, size: Size | None) -> bool:
    """The runs go along the rows of the mask's own box, background first. Return whether any pixel is set."""
    runs = list(map(int, re.findall(r"[^\s,]+", element.attrib["rle"])))
    left, top, box_width, box_height = map(round, _numbers(element, "left", "top", "width", "height"))
    width, height = map(round, size or ())
    if sum(runs) == (box_width + 1) * (box_height + 1):  # the sides were given from first pixel to last
        box_width, box_height = box_width + 1, box_height + 1
    if min(*runs, box_width, box_height) < 0 or not sum(runs) <= box_width * box_height <= images.MAX_PIXELS:
        raise ValueError("the runs do not fit the mask")
    if not 0 < width * height <= images.MAX_PIXELS:
        raise ValueError("not the size of an image")
    lengths = [*runs, *[0] * (len(runs) % 2), box_width * box_height - sum(runs)]
    inside = rle.decode(lengths, box_height, box_width).T
    inside = inside[max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)]
    if not inside.any():
        return False
    left, top = max(left, 0), max(top, 0)
    shape.rle = rle.encode_patch(rle.Patch(left, top, inside), width, height)
    shape.box = np.add(rle.bounds(inside), [left, top, left, top]).tolist()
    return True


def _add_attributes(shape: Shape, element: Element) -> None:
    attributes: dict[str, Any] = {"occluded": True} if is_set(element, "occluded") else {}
    for attribute in element.findall("attribute"):
        name, value = attribute.get("name", ""), attribute.text or ""
        if name.lower() in _TEXT_NAMES:
            shape.text = value or shape.text
        elif name.lower() in _IGNORE_NAMES:
            shape.ignore |= value.strip().lower() in ("1", "true")
        elif value:
            attributes[name] = {"true": True, "false": False}.get(value, value)
    shape.attributes = attributes or None
