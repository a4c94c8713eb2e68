"""Finds and parses a source's COCO files."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from lenscast.core.file_tree import FileTree
from lenscast.core.filenames import name_of, natural_key, suffix_of
from lenscast.datasets.parsing.coordinates import Size
from lenscast.datasets.parsing.documents import (
    MALFORMED,
    LabelFileError,
    parse_class_name,
    read_json,
)

KINDS = ("instances", "keypoints", "stuff", "images")  # where several cover the same images, the first is read
_TASKS = ("detect", "segment", "text-detect", "instance-segment", "rotated-detect")
_COCO_KEYS = re.compile(r'"(images|annotations|categories|licenses)"\s*:\s*\[|^\s*\{\s*"info"\s*:')


@dataclass
class CocoFile:
    file: str
    kind: str  # one of KINDS, or the name of a kind that is not read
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
        return {parse_id(each) for each in {str(item.get("category_id")) for item in self.content["annotations"]}}

    @cached_property
    def used(self) -> set[str]:
        """Return the classes that have objects."""
        return {name for each, name in self.classes.items() if each in self.used_ids}

    @cached_property
    def has_crowds(self) -> bool:
        """Many tools set `iscrowd` on every mask, where it only means run lengths."""
        return bool(self.task) or (self.kind != "stuff" and not all(map(is_crowd, self.content["annotations"])))


ImageAnnotations = tuple[CocoFile, Size | None, list[dict[str, Any]]]  # of one image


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
                content.get("categories") or [], key=lambda item: natural_key(parse_id(item["id"]))
            )
            classes = {parse_id(item["id"]): parse_class_name(item["name"]) for item in content["categories"]}
            found.append(CocoFile(file, _kind(file, content), content, classes))
        except MALFORMED:
            reason = "each category needs 'id' and 'name', and each annotation must be an object"
            raise LabelFileError(tree.absolute(file), reason) from None
    return found


def parse_id(value: Any) -> str:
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


def is_crowd(item: dict[str, Any]) -> bool:
    return item.get("iscrowd") in (1, "1")
