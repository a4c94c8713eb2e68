"""YOLO: a text file for each image, in fractions of its size; Ultralytics' `data.yaml` or Darknet's `obj.data`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from lenscast.core.file_tree import Tree, probes
from lenscast.core.filenames import exact_split, folder_of, skeleton, stem_of, suffix_of
from lenscast.datasets.formats.yolo.data_yaml import DataYaml, DataYamls, data_yaml_above, data_yamls
from lenscast.datasets.formats.yolo.lines import Layout, layout_of, shape_of, values_of
from lenscast.datasets.parsing.class_lists import class_list, class_list_files, sole_class_list
from lenscast.datasets.parsing.coordinates import UNIT, classes_for, placed
from lenscast.datasets.parsing.documents import Unreadable, numbered_lines
from lenscast.datasets.parsing.keypoints import Keypoints
from lenscast.datasets.parsing.list_files import listed_splits
from lenscast.datasets.parsing.pairing import empty_label_files, label_files, pair, paired_records
from lenscast.datasets.parsing.reading import Choices, Notes, Reading, coverage
from lenscast.labels.records import Record

_FRACTION = r"-?(?:[012](?:[.,]\d*)?|\.\d+|\d(?:\.\d+)?[eE]-\d+)(?:[eE]\+?00?)?"
_LINE = re.compile(rf"^[ \t]*\d{{1,6}}(?:\.0*(?:e\+0\d)?)?(?:[ \t,;]+{_FRACTION}){{4}}(?:[ \t,;]|$)", re.MULTILINE)


@dataclass(slots=True)
class _Labels:
    tree: Tree
    files: list[str]
    pairs: dict[str, str]  # the file of each image
    yamls: DataYamls
    layout: Layout


def detect(tree: Tree, choices: Choices) -> Iterator[Reading]:
    if tree.only and suffix_of(tree.only) not in (".yaml", ".yml", ".data", ".names"):
        return
    found = data_yamls(tree)
    if tree.only and not found and suffix_of(tree.only) in (".yaml", ".yml"):
        return
    tree = tree.whole
    files = label_files(tree, ".txt", _LINE.search)
    if files and not found and (not tree.images or exact_split(tree.root.name)):
        found = data_yaml_above(tree)
    if not files and not found:
        files = _empty_labels(tree)
        if not files:
            return
    pairs = pair(tree, {file: stem_of(file) for file in files})
    yamls = DataYamls(tree, found, {*tree.images, *pairs})
    pairs |= yamls.label_files()
    if not files:  # they lie outside the source, or are all empty
        heads = [tree.head(file) for file in probes(list(pairs.values()), 60)]
        if not heads or (any(map(str.strip, heads)) and not any(map(_LINE.search, heads))):
            return
    files = sorted({*files, *pairs.values()})
    used = [file for image, file in pairs.items() if not yamls.leaves_out(image)]
    settings = yamls.used[0] if yamls.used else DataYaml()
    rows = list(_rows(tree, probes(used, 100)))
    layout = Layout(settings.pose) if settings.pose or settings.task not in ("", "pose") else layout_of(rows)
    labels = _Labels(tree, files, pairs, yamls, layout)
    kinds = _kinds(_rows(tree, used) if choices.task == "segment" else rows, layout)
    # Four corners on nearly every line are rotated boxes.
    mostly = kinds["polygon"] + kinds["corners"] > kinds["box"] and 10 * kinds["polygon"] > kinds["corners"]
    segments = settings.task == "segment" or (mostly and not settings.task)
    weight = 0.85 * coverage(tree, len(pairs))
    for task in ("detect", "segment") if segments or kinds["polygon"] or kinds["corners"] else ("detect",):
        yield Reading(
            "yolo", task, partial(_read, labels, task), weight * (1 if segments == (task == "segment") else 0.9)
        )


def _empty_labels(tree: Tree) -> list[str]:
    """Find the label files of a set with no objects, which only a `labels` folder or a class list identifies."""
    texts, listed = tree.ending(".txt"), class_list_files(tree)
    stems = set(map(stem_of, tree.images)) if texts else set()
    files = [file for file in texts if stem_of(file) in stems and (listed or "labels" in file.lower().split("/"))]
    return empty_label_files(tree, files)


def _rows(tree: Tree, files: Iterable[str]) -> Iterator[list[float]]:
    """The numbers of the first lines of each file. What cannot be read is reported later."""
    for file in files:
        with suppress(Unreadable):
            for _, line in numbered_lines(tree.absolute(file))[:200]:
                with suppress(ValueError):
                    yield values_of(line)[1]


def _kinds(rows: Iterable[list[float]], layout: Layout) -> Counter[str]:
    kinds: Counter[str] = Counter()
    for row in rows:
        with suppress(ValueError):
            outlines = shape_of(row, layout).polygons
            kinds["box" if not outlines else "corners" if len(outlines[0]) == 8 else "polygon"] += 1
    return kinds


def _read(labels: _Labels, task: str, notes: Notes) -> Iterator[Record]:
    tree, pairs, yamls = labels.tree, labels.pairs, labels.yamls

    def parse(file: str, image: str) -> Record | None:
        if (relative := images.get(image)) is None:
            return Record(image)
        settings, given = sources[folder_of(pairs[relative]), yamls.naming(relative)]
        layout, shapes = Layout(settings.pose) if settings.pose else labels.layout, []
        for place, line in numbered_lines(file):
            if line[0] == "#":
                continue
            try:
                index, values = values_of(line)
                shapes.append(shape := shape_of(values, layout))
            except ValueError:
                raise Unreadable(file, f"line {place} is not a class number and a box, polygon or pose") from None
            shape.label = given.get(index) or name_by_number(index, bool(given), file)
            if shape.points and (settings, index) in places:
                shape.points = keypoints.arranged(places[settings, index], shape.points)
        return placed(image, shapes, UNIT, notes)

    def name_by_number(index: int, listed: bool, file: str) -> str:
        if listed:
            notes.tally("Objects of a class number that has no name, called by the number", tree.relative(file))
        elif index >= len(numbers):  # so that the numbers survive, even of classes that are never used
            numbers.extend(map(str, range(len(numbers), index + 1)))
            notes.classes = classes_for(task, [*names, *numbers])
        return str(index)

    sources: dict[tuple[str, DataYaml | None], tuple[DataYaml, dict[int, str]]] = {}  # by folder, and who names it
    images = {tree.absolute(image): image for image in sorted(pairs) if not yamls.leaves_out(image)}
    for image in images.values():
        if (key := (folder_of(pairs[image]), yamls.naming(image))) not in sources:
            sources[key] = _names(tree, pairs[image], yamls.describing(pairs[image], key[1]), notes)
    names = [name for settings, given in sources.values() for name in (*settings.names.values(), *given.values())]
    numbers: list[str] = []
    notes.classes = classes_for(task, names)
    if not all(given for _, given in sources.values()):
        notes.warnings.append("No data.yaml or classes.txt names the classes, so they are called by number.")
    keypoints = Keypoints()
    places = _add_keypoints([settings for settings, _ in sources.values()], labels.layout, keypoints, notes.details)
    yamls.report(notes)
    splits = listed_splits(tree) | yamls.splits
    for record in paired_records(tree, notes, labels.files, pairs, _LINE.search, parse, splits):
        if record.path not in images and (file := yamls.leaves_out(image := tree.relative(record.path))):
            notes.skip(record.path, f"{file} puts it in no split")
            notes.tally(f"Images that {file} puts in no split, left out", image)
        else:
            yield record


def _names(tree: Tree, file: str, settings: DataYaml, notes: Notes) -> tuple[DataYaml, dict[int, str]]:
    """The classes of a label file: those of its data.yaml, unless a class list is nearer."""
    if not settings.names:
        return settings, sole_class_list(tree, file).names
    listed = class_list(tree, file)
    own = skeleton(folder_of(listed.file))
    if len(own) <= len(skeleton(settings.folder.strip("."))) or own != skeleton(folder_of(file))[: len(own)]:
        return settings, settings.names
    spellings = {name.casefold(): name for name in settings.names.values()}
    names = {number: spellings.get(name.casefold(), name) for number, name in listed.names.items()}
    if names.items() <= settings.names.items():
        return settings, settings.names
    notes.tally(f"Folders whose own class list differs from {settings.file}, read with their own", listed.file)
    return settings, names


def _add_keypoints(
    described: list[DataYaml], layout: Layout, keypoints: Keypoints, details: dict[str, Any]
) -> dict[tuple[DataYaml, int], list[int]]:
    """Where the points of each class go among all, since each may have its own names for them."""
    places = {}
    mirror: dict[int, int] = {}
    for settings in dict.fromkeys(described):
        if pose := settings.pose or layout.pose:
            usual = next(iter(settings.point_names.values()), [str(number + 1) for number in range(pose[0])])
            for index in settings.names or [0]:
                places[settings, index] = own = keypoints.add(settings.point_names.get(index, usual))
                mirror |= {own[place]: own[other] for place, other in enumerate(settings.mirror)}
    details |= {name: value for name, value in keypoints.details().items() if value}
    if mirror and sorted(mirror.values()) == list(range(len(keypoints.names))):
        details["mirror"] = [mirror[place] for place in sorted(mirror)]
    elif "mirror" in details and details["mirror"] == sorted(details["mirror"]):
        del details["mirror"]  # nothing says which points a flip swaps
    return places
