"""The JSON files of the labelme app, one for each image."""

import base64
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from lenscast import images
from lenscast.datasets import masks, rle
from lenscast.datasets.formats.class_lists import class_list
from lenscast.datasets.formats.documents import MALFORMED, Unreadable, class_name, number, read_json
from lenscast.datasets.formats.names import is_background, name_of, stem_of
from lenscast.datasets.formats.pairing import label_files, pair_by_name, paired_records
from lenscast.datasets.formats.placing import box_around, classes_for, placed
from lenscast.datasets.formats.reading import Choices, Notes, Reading, coverage
from lenscast.datasets.formats.split_lists import listed_splits
from lenscast.datasets.formats.tree import Tree, probes
from lenscast.datasets.formats.unpacking import Unpacker
from lenscast.datasets.records import Record, Shape

_OPENS = re.compile(r'"shapes"\s*:\s*\[|"image(Path|Data)"\s*:')
_IGNORE = "__ignore__"


def readings(tree: Tree, choices: Choices) -> Iterator[Reading]:
    if not (files := label_files(tree, ".json", _OPENS.search)):
        return
    pairs = pair_by_name(tree, files, partial(_field, tree, "imagePath"))
    kinds: Counter[str] = Counter()
    for file in probes(files, 20):
        with suppress(Unreadable, *MALFORMED):
            content = read_json(tree.absolute(file))
            kinds.update(item.get("shape_type") or "polygon" for item in content["shapes"])
            kinds["flags"] += any((content.get("flags") or {}).values())
    outlines = kinds["polygon"] + kinds["mask"] + kinds["circle"]
    tasks = ["segment", "detect"] if outlines > kinds["rectangle"] else ["detect", "segment"]
    if kinds["flags"]:
        tasks.insert(0 if kinds["flags"] == kinds.total() else 2, "classify")
    weight = 0.88 * coverage(tree, len(pairs))
    for place, task in enumerate(tasks):
        read = partial(_read, tree, files, pairs, task)
        yield Reading(
            "labelme", task, read, weight * (0.9 if place else 1), fallback=task == "segment" and not outlines
        )


def _field(tree: Tree, name: str, file: str) -> str | None:
    with suppress(Unreadable, *MALFORMED):
        return value if isinstance(value := read_json(tree.absolute(file))[name], str) else None
    return None


def _read(tree: Tree, files: list[str], pairs: dict[str, str], task: str, notes: Notes) -> Iterator[Record]:
    def parse(file: str, image: str) -> Record | None:
        content = read_json(file)
        try:
            if task == "classify":
                marked = [class_name(name) for name, on in (content.get("flags") or {}).items() if on]
                return Record(image, label=marked[0] if len(marked) == 1 else None)
            size = number(content.get("imageWidth") or 0), number(content.get("imageHeight") or 0)
            shapes = _shapes(content["shapes"], round(size[0]), round(size[1]), name_of(tree.relative(file)), notes)
        except (*MALFORMED, images.ImageError):
            raise Unreadable(file, "its shapes are not as labelme writes them") from None
        for shape in shapes:
            if shape.label == _IGNORE:
                shape.label, shape.ignore = notes.classes[0] if notes.classes else "ignored", True
        return placed(image, shapes, size, notes)

    listed = class_list(tree, files[0]).names.values()
    notes.classes = classes_for(task, [name for name in listed if task == "segment" or not is_background(name)])
    return paired_records(
        tree, notes, files, pairs | _embedded(tree, files, pairs, notes), _OPENS.search, parse, listed_splits(tree)
    )


def _embedded(tree: Tree, files: list[str], pairs: dict[str, str], notes: Notes) -> dict[str, str]:
    """labelme can keep the image in the JSON file, so people often send no other."""
    used, found, unpacker = set(pairs.values()), {}, None
    for file in files:
        if file not in used and (text := _field(tree, "imageData", file)):
            unpacker = unpacker or Unpacker(tree.absolute(tree.only or ""), notes)
            with suppress(ValueError):
                found[tree.relative(unpacker.save(stem_of(file) + ".png", base64.b64decode(text)))] = file
    if unpacker:
        unpacker.finish()
    return found


def _shapes(items: list[dict[str, Any]], width: int, height: int, file: str, notes: Notes) -> list[Shape]:
    shapes: list[Shape] = []
    groups: dict[tuple[str, Any], Shape] = {}  # polygons of one label and group are pieces of one object
    for item in items:
        label, kind = notes.spelled(class_name(item["label"])), item.get("shape_type") or "polygon"
        flat = [number(value) for x, y in item["points"] for value in (x, y)]
        if kind == "circle":
            x, y, radius = *flat[:2], math.dist(flat[:2], flat[2:])
            turns = (step * math.tau / 48 for step in range(48))
            flat = [round(value, 3) for t in turns for value in (x + radius * math.cos(t), y + radius * math.sin(t))]
        flags = {name: on for name, on in (item.get("flags") or {}).items() if on}
        shape = Shape(label, box_around(flat), text=item.get("description") or None, attributes=flags or None)
        if kind == "mask":
            _add_mask(shape, base64.b64decode(item["mask"]), width, height)
        elif kind in ("polygon", "circle", "rotation", "oriented_rectangle") and len(flat) >= 6:
            shape.polygons = [flat]
            if item.get("group_id") is not None:
                whole = groups.setdefault((label, item["group_id"]), shape)
                if whole is not shape:
                    whole.polygons, whole.box = [*(whole.polygons or ()), flat], box_around(whole.box + shape.box)
                    continue
        elif kind != "rectangle":
            notes.tally("Points and lines, which enclose nothing, left out", file)
            continue
        shapes.append(shape)
    return shapes


def _add_mask(shape: Shape, png: bytes, width: int, height: int) -> None:
    """The mask covers only the shape's box."""
    if width * height > images.MAX_PIXELS:
        raise ValueError("too large")
    patch = masks.codes(masks.stored_values(png), "indices") > 0
    left, top = max(int(shape.box[0]), 0), max(int(shape.box[1]), 0)
    region = np.zeros((height, width), bool)
    window = region[top : top + patch.shape[0], left : left + patch.shape[1]]
    window[:] = patch[: window.shape[0], : window.shape[1]]
    shape.rle, shape.box = rle.encode(region), rle.bounds(region)
