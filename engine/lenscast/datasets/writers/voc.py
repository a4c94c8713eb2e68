"""Pascal VOC: boxes in `Annotations`, or masks in `SegmentationClass`."""

import re
from collections import defaultdict
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from lenscast.datasets.formats.voc import CORNERS, USUAL, corners_of
from lenscast.datasets.writers.job import UNLABELLED, Item, Job, compact

_TAG = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")  # XML has no way to write them


def write(job: Job) -> None:
    lists = defaultdict(list)
    for item in job.items():
        job.save(f"JPEGImages/{item.name}", item.data)
        if item.split == UNLABELLED:
            continue
        lists[item.split].append(item.stem)
        if job.task == "segment":
            job.save(f"SegmentationClass/{item.stem}.png", job.mask_png(item.record, palette=True) or b"")
        else:
            job.save(f"Annotations/{item.stem}.xml", _annotation(job, item))
    for split, stems in lists.items():
        job.save_lines(f"ImageSets/{'Segmentation' if job.task == 'segment' else 'Main'}/{split}.txt", stems)
    job.save_classes()


def _annotation(job: Job, item: Item) -> bytes:
    root = Element("annotation")
    size = {"width": item.record.width, "height": item.record.height, "depth": 3}
    _add(root, {"folder": "JPEGImages", "filename": item.name, "size": size, "segmented": 0})
    shapes = item.record.shapes or []
    boxes = corners_of([list(map(compact, shape.box)) for shape in shapes])
    for shape, corners in zip(shapes, boxes, strict=True):
        job.keep_only(item, shape, "attributes")
        box = dict(zip(CORNERS, map(compact, corners), strict=True))
        own = {"name": shape.label, "difficult": int(shape.ignore), "bndbox": box}
        _add(root, {"object": {"name": None} | USUAL | (shape.attributes or {}) | own})
    indent(root)
    return tostring(root, "utf-8")


def _add(parent: Element, children: dict[str, Any]) -> None:
    for tag, given in children.items():
        for value in given if isinstance(given, list) else [given]:
            child = SubElement(parent, tag if _TAG.fullmatch(tag) else "_" + re.sub(r"[^A-Za-z0-9]", "_", tag))
            if isinstance(value, dict):
                _add(child, value)
            else:
                child.text = _CONTROL.sub("", str(int(value) if isinstance(value, bool) else value))
