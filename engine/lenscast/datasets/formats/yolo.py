"""YOLO: a text file for each image, in fractions of its size; Ultralytics' `data.yaml` or Darknet's `obj.data`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from lenscast.datasets import limits
from lenscast.datasets.formats.class_lists import class_list
from lenscast.datasets.formats.documents import MALFORMED, Unreadable, class_name, numbered_lines, numbers, read_yaml
from lenscast.datasets.formats.names import exact_split, folder_of, skeleton, stem_of, suffix_of
from lenscast.datasets.formats.pairing import label_files, pair, paired_records
from lenscast.datasets.formats.placing import UNIT, box_around, classes_for, placed
from lenscast.datasets.formats.reading import Choices, Notes, Reading, coverage
from lenscast.datasets.formats.split_lists import images_in, listed_splits
from lenscast.datasets.formats.tree import Tree, probes
from lenscast.datasets.records import SPLITS, Record, Shape

_FRACTION = r"-?(?:[012](?:[.,]\d*)?|\.\d+|\d(?:\.\d+)?[eE]-\d+)(?:[eE]\+?00?)?"
_LINE = re.compile(rf"^[ \t]*\d{{1,6}}(?:\.0*(?:e\+0\d)?)?(?:[ \t,;]+{_FRACTION}){{4}}(?:[ \t,;]|$)", re.MULTILINE)


@dataclass(slots=True)
class _Settings:
    names: dict[int, str] = field(default_factory=dict)
    splits: dict[str, list[str]] = field(default_factory=dict)  # folders, lists or images, as written
    points: tuple[int, ...] = ()  # how many, and with two values or three
    details: dict[str, Any] = field(default_factory=dict)
    task: str = ""
    home: str = ""


def readings(tree: Tree, choices: Choices) -> Iterator[Reading]:
    files = [path for path in tree.ending(".yaml", ".yml") if re.search(r"(?m)^(names|train|nc)\s*:", tree.head(path))]
    if tree.only and not files and suffix_of(tree.only) not in (".data", ".names"):
        return
    tree = tree.whole
    if not files and (not tree.images or exact_split(tree.root.name)):  # a part of a data set, below its settings
        files = [path for path in tree.beside("..") if path.lower().endswith("data.yaml")]
    nearest = min(files, key=lambda path: (path.count("/"), "data" not in path), default=None)
    labels = label_files(tree, ".txt", _LINE.search)
    if not labels and not (nearest and "names" in tree.head(nearest)):
        return
    settings = _settings(tree, nearest) if nearest else _Settings()
    if not labels and settings.home and (home := Path(tree.absolute(settings.home))).is_dir():
        tree = Tree(home, None, tree.progress)
        labels = label_files(tree, ".txt", _LINE.search)
    if not labels:
        return
    pairs = pair(tree, {file: stem_of(file) for file in labels})
    counts = [len(line.split()) for file in probes(labels, 50) for line in tree.head(file).split("\n") if line.strip()]
    outlined = not settings.points and any(count >= 7 and count % 2 for count in counts)
    # Four corners on every line are rotated boxes.
    segments = settings.task == "segment" or (outlined and not settings.task and set(counts) - {5} != {9})
    weight = 0.85 * coverage(tree, len(pairs))
    for task in ("detect", "segment") if outlined or segments else ("detect",):
        read = partial(_read, tree, labels, pairs, settings, task)
        yield Reading("yolo", task, read, weight * (1 if segments == (task == "segment") else 0.9))


def _settings(tree: Tree, file: str) -> _Settings:
    content = read_yaml(tree.absolute(file))
    try:
        names = content.get("names") or []
        numbered = names.items() if isinstance(names, dict) else enumerate(names if isinstance(names, list) else [])
        settings = _Settings(dict(sorted((int(index), class_name(name)) for index, name in numbered)))
        for key, value in content.items():
            if split := exact_split(key):
                entries = value if isinstance(value, list) else [value]
                settings.splits[split] = [entry.replace("\\", "/") for entry in entries if entry]
        settings.points = tuple(map(int, content.get("kpt_shape") or ()))
        if sorted(mirror := list(map(int, content.get("flip_idx") or ()))) == list(range(len(mirror))) and mirror:
            settings.details["mirror"] = mirror
        if settings.points:
            count, _ = settings.points
            given = next(iter((content.get("kpt_names") or {}).values()), None)
            settings.details["keypoints"] = list(map(class_name, given or range(1, min(count, 10_000) + 1)))
        settings.task, settings.home = content.get("task", "").strip(), content.get("path", "").strip()
    except MALFORMED:
        raise Unreadable(tree.absolute(file), "its names, splits or kpt_shape are not as YOLO writes them") from None
    return settings


def _splits(tree: Tree, settings: _Settings) -> dict[str, str]:
    """The paths are often another computer's, so they are matched by their ends."""
    splits: dict[str, str] = {}
    ends = {folder: "/".join(("", *skeleton(folder), "")) for folder in set(map(folder_of, tree.images))}
    for split in SPLITS:
        for entry in settings.splits.get(split, ()):
            tail = entry.rstrip("/").rpartition("/")[2]
            if suffix_of(entry) == ".txt":
                lists = [path for path in tree.ending(".txt") if path.rpartition("/")[2] == tail]
                found = images_in(tree, lists[0]) if lists else []
            else:
                own = [part for part in skeleton(entry) if part.strip(".")][-1:]
                folders = {folder for folder, end in ends.items() if own and f"/{own[0]}/" in end}
                found = [
                    image for image in tree.images if folder_of(image) in folders or f"/{entry}".endswith(f"/{image}")
                ]
            for image in found:
                splits.setdefault(image, split)
    return listed_splits(tree) | splits


def _read(
    tree: Tree, files: list[str], pairs: dict[str, str], settings: _Settings, task: str, notes: Notes
) -> Iterator[Record]:
    def parse(file: str, image: str) -> Record | None:
        shapes = []
        for place, line in numbered_lines(file):
            if line[0] == "#":
                continue
            try:
                index, shape = _shape(line, settings.points)
            except ValueError:
                raise Unreadable(file, f"line {place} is not a class number and a box, polygon or pose") from None
            if index not in names and not given:  # so that the numbers survive, even of classes that are never used
                names.update({each: str(each) for each in range(index + 1)})
                notes.classes = classes_for(task, names.values())
            elif index not in names:
                notes.tally("Objects of a class number that has no name, called by the number", tree.relative(file))
            shape.label = names.get(index) or str(index)
            shapes.append(shape)
        return placed(image, shapes, UNIT, notes)

    given = settings.names or class_list(tree, files[0]).names
    names = dict(given)
    notes.classes = classes_for(task, names.values())
    notes.details |= settings.details
    if not given:
        notes.warnings.append("No data.yaml or classes.txt names the classes, so they are called by number.")
    return paired_records(tree, notes, files, pairs, _LINE.search, parse, _splits(tree, settings))


def _shape(line: str, points: tuple[int, ...]) -> tuple[int, Shape]:
    if "," in line or ";" in line:
        # A comma between two digits is a decimal mark, unless nothing else separates the values.
        line = line.strip(",;").replace(";" if re.search(r"\d[\s;]+[-\d.]", line) else ",", " ")
    index, *values = numbers(line.split())
    if not (index.is_integer() and 0 <= index < limits.CLASSES):
        raise ValueError("not a class number")
    if not points and len(values) >= 6 and not len(values) % 2:
        return int(index), Shape("", box_around(values), [values])
    x, y, across, down, *rest = values
    shape = Shape("", [x - across / 2, y - down / 2, x + across / 2, y + down / 2])
    if len(rest) > 1:  # one more value is a prediction's score
        size = points[1] if points else 3
        if size not in (2, 3) or len(rest) % size or (points and len(rest) != points[0] * size):
            raise ValueError("not a pose")
        rows = [rest[start : start + size] for start in range(0, len(rest), size)]
        shape.points = [[*row[:2], round(row[2]) if size == 3 else 2 * (min(row) >= 0 and any(row))] for row in rows]
    return int(index), shape
