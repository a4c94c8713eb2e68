"""YOLO: a text file for each image, in fractions of its size; Ultralytics' `data.yaml` or Darknet's `obj.data`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from lenscast.core.errors import LenscastError
from lenscast.core.file_tree import FileTree, evenly_spaced
from lenscast.core.filenames import folder_of, stem_of, suffix_of
from lenscast.datasets.formats.yolo.data_yaml import DataYaml, DataYamls, data_yaml_above, data_yamls
from lenscast.datasets.formats.yolo.lines import LineLayout, has_score_first, infer_layout, parse_line, parse_shape
from lenscast.datasets.parsing.class_lists import class_list, class_list_files, unambiguous_class_list
from lenscast.datasets.parsing.coordinates import NORMALISED, record_with_shapes, task_classes
from lenscast.datasets.parsing.documents import LabelFileError, numbered_lines
from lenscast.datasets.parsing.folder_names import exact_split, parallel_key
from lenscast.datasets.parsing.keypoints import KeypointSchema
from lenscast.datasets.parsing.list_files import listed_splits
from lenscast.datasets.parsing.pairing import empty_label_files, label_files, pair_files, paired_records
from lenscast.datasets.parsing.reading import FormatCandidate, ReadNotes, ReadOptions, coverage
from lenscast.labels.class_names import is_background
from lenscast.labels.records import Record
from lenscast.labels.task_spec import LabelKind

_OUTLINED = "segment", "instance-segment", "rotated-detect"
_FRACTION = r"-?(?:[012](?:[.,]\d*)?|\.\d+|\d(?:\.\d+)?[eE]-\d+)(?:[eE]\+?00?)?"
_LINE = re.compile(rf"^[ \t]*\d{{1,6}}(?:\.0*(?:e\+0\d)?)?(?:[ \t,;]+{_FRACTION}){{4}}(?:[ \t,;]|$)", re.MULTILINE)


@dataclass(slots=True)
class _YoloSource:
    tree: FileTree
    files: list[str]
    pairs: dict[str, str]  # the file of each image
    yamls: DataYamls
    layout: LineLayout


def detect(tree: FileTree, choices: ReadOptions) -> Iterator[FormatCandidate]:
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
    pairs = pair_files(tree, {file: stem_of(file) for file in files})
    yamls = DataYamls(tree, found, {*tree.images, *pairs})
    pairs |= yamls.label_files()
    if not files:  # they lie outside the source, or are all empty
        heads = [tree.head(file) for file in evenly_spaced(list(pairs.values()), 60)]
        if not heads or (any(map(str.strip, heads)) and not any(map(_LINE.search, heads))):
            return
    files = sorted({*files, *pairs.values()})
    used = [file for image, file in pairs.items() if not yamls.excluded_by(image)]
    settings = yamls.used[0] if yamls.used else DataYaml()
    rows = list(_rows(tree, evenly_spaced(used, 100)))
    layout = LineLayout(settings.pose) if settings.pose or settings.task not in ("", "pose") else infer_layout(rows)
    if choices.task in _OUTLINED[1:] and not settings.pose and all(len(row) == 8 for row in rows):
        layout = LineLayout()  # four corners may look like a box with two keypoints
    layout = replace(layout, score_first=has_score_first(rows))
    labels = _YoloSource(tree, files, pairs, yamls, layout)
    kinds = _count_shape_types(_rows(tree, used) if choices.task in _OUTLINED else rows, layout)
    # Four corners on nearly every line are rotated boxes.
    mostly = kinds["polygon"] + kinds["corners"] > kinds["box"] and 10 * kinds["polygon"] > kinds["corners"]
    segments = settings.task == "segment" or (mostly and not settings.task)
    weight = 0.85 * coverage(tree, len(pairs))
    tasks = ["segment", "detect"] if segments else ["detect"]
    if kinds["corners"] > 10 * kinds["polygon"] or settings.task == "obb":
        tasks.append("rotated-detect")
    if segments or kinds["polygon"] or kinds["corners"]:
        tasks += ["segment", "instance-segment"]
    if settings.own_task in tasks:
        tasks.insert(0, settings.own_task)
    for index, task in enumerate(dict.fromkeys(tasks)):
        yield FormatCandidate("yolo", task, partial(_read, labels, task), weight * (0.9 if index else 1))


def _empty_labels(tree: FileTree) -> list[str]:
    """Find the label files of a set with no objects, which only a `labels` folder or a class list identifies."""
    texts, listed = tree.with_suffixes(".txt"), class_list_files(tree)
    stems = set(map(stem_of, tree.images)) if texts else set()
    files = [file for file in texts if stem_of(file) in stems and (listed or "labels" in file.lower().split("/"))]
    return empty_label_files(tree, files)


def _rows(tree: FileTree, files: Iterable[str]) -> Iterator[list[float]]:
    """Yield the numbers on the first lines of each file. Unreadable lines are reported later."""
    for file in files:
        with suppress(LabelFileError):
            for _, line in numbered_lines(tree.absolute(file))[:200]:
                with suppress(ValueError):
                    yield parse_line(line)[1]


def _count_shape_types(rows: Iterable[list[float]], layout: LineLayout) -> Counter[str]:
    kinds: Counter[str] = Counter()
    for row in rows:
        with suppress(ValueError):
            outlines = parse_shape(row, layout).polygons
            kinds["box" if not outlines else "corners" if len(outlines[0]) == 8 else "polygon"] += 1
    return kinds


def _read(labels: _YoloSource, task: str, notes: ReadNotes) -> Iterator[Record]:
    tree, pairs, yamls = labels.tree, labels.pairs, labels.yamls

    def parse(file: str, image: str) -> Record | None:
        if (relative := images.get(image)) is None:
            return Record(image)
        settings, given = sources[folder_of(pairs[relative]), yamls.naming(relative)]
        layout, shapes = LineLayout(settings.pose) if settings.pose else labels.layout, []
        for position, line in numbered_lines(file):
            if line[0] == "#":
                continue
            try:
                index, values = parse_line(line)
                shapes.append(shape := parse_shape(values, layout))
            except ValueError:
                raise LabelFileError(
                    file, f"line {position} is not a class number and a box, polygon or pose"
                ) from None
            if notes.kind == LabelKind.ROTATED_BOXES and len(values) == 5:
                raise LenscastError(
                    f"{file}, line {position} has a box and a fifth number, and tools disagree on how an angle there "
                    "turns the box. Write each rotated box as its four corners."
                )
            index -= given in from_one
            shape.label = given.get(index) or name_by_number(index, bool(given), file)
            if shape.points and (settings, index) in indices:
                shape.points = keypoints.arrange_points(indices[settings, index], shape.points)
        return record_with_shapes(image, shapes, NORMALISED, notes)

    def name_by_number(index: int, listed: bool, file: str) -> str:
        if listed:
            notes.tally("Objects of a class number that has no name, called by the number", tree.relative(file))
        elif index >= len(numbers):  # so that the numbers survive, even of classes that are never used
            numbers.extend(map(str, range(len(numbers), index + 1)))
            notes.classes = task_classes(task, [*names, *numbers])
        return str(index)

    sources: dict[tuple[str, DataYaml | None], tuple[DataYaml, dict[int, str]]] = {}  # by label folder and YAML file
    images = {tree.absolute(image): image for image in sorted(pairs) if not yamls.excluded_by(image)}
    by_source = defaultdict(list)
    for image in images.values():
        if (key := (folder_of(pairs[image]), yamls.naming(image))) not in sources:
            sources[key] = _class_names(tree, pairs[image], yamls.for_label_file(pairs[image], key[1]), notes)
        by_source[key].append(pairs[image])
    by_list: defaultdict[tuple[tuple[int, str], ...], list[str]] = defaultdict(list)
    for key, files in by_source.items():
        by_list[tuple(sources[key][1].items())] += files
    from_one = [dict(listed) for listed, files in by_list.items() if _counts_from_one(tree, files, dict(listed))]
    if from_one:
        notes.warnings.append("No class number is 0 and the highest is the number of classes, so they count from 1.")
    if labels.layout.score_first:
        notes.warnings.append(
            "The lines were read as 'class score x y width height', since only then do the boxes fit."
        )
    names = [name for settings, given in sources.values() for name in (*settings.names.values(), *given.values())]
    numbers: list[str] = []
    notes.classes = task_classes(task, names)
    if not all(given for _, given in sources.values()):
        notes.warnings.append("No data.yaml or classes.txt names the classes, so they are called by number.")
    keypoints = KeypointSchema()
    indices = _add_keypoints([settings for settings, _ in sources.values()], labels.layout, keypoints, notes.details)
    yamls.report(notes)
    splits = listed_splits(tree) | yamls.splits
    for record in paired_records(tree, notes, labels.files, pairs, _LINE.search, parse, splits):
        if record.path not in images and (file := yamls.excluded_by(image := tree.relative(record.path))):
            notes.skip(record.path, f"{file} puts it in no split")
            notes.tally(f"Images that {file} puts in no split, left out", image)
        else:
            yield record


def _counts_from_one(tree: FileTree, files: list[str], names: dict[int, str]) -> bool:
    """Whether no class number is 0, and the highest is one past the end of a list that starts at 0."""
    if 0 not in names or len(names) in names or is_background(names[0]):
        return False
    highest = 0
    for file in files:
        with suppress(LabelFileError):
            for _, line in numbered_lines(tree.absolute(file)):
                with suppress(ValueError):
                    if not 0 < (index := parse_line(line)[0]) <= len(names):
                        return False
                    highest = max(highest, index)
    return highest == len(names)


def _class_names(tree: FileTree, file: str, settings: DataYaml, notes: ReadNotes) -> tuple[DataYaml, dict[int, str]]:
    """Return the classes of a label file: those of its data.yaml, unless a class list is nearer."""
    if not settings.names:
        return settings, unambiguous_class_list(tree, file).names
    listed = class_list(tree, file)
    own = parallel_key(folder_of(listed.file))
    if len(own) <= len(parallel_key(settings.folder.strip("."))) or own != parallel_key(folder_of(file))[: len(own)]:
        return settings, settings.names
    spellings = {name.casefold(): name for name in settings.names.values()}
    names = {number: spellings.get(name.casefold(), name) for number, name in listed.names.items()}
    if names.items() <= settings.names.items():
        return settings, settings.names
    notes.tally(f"Folders whose own class list differs from {settings.file}, read with their own", listed.file)
    return settings, names


def _add_keypoints(
    described: list[DataYaml], layout: LineLayout, keypoints: KeypointSchema, details: dict[str, Any]
) -> dict[tuple[DataYaml, int], list[int]]:
    """Return the indices of each class's keypoints in the project's list, since classes may name their own."""
    indices = {}
    for settings in dict.fromkeys(described):
        if pose := settings.pose or layout.pose:
            usual = next(iter(settings.point_names.values()), [str(number + 1) for number in range(pose[0])])
            for index in settings.names or [0]:
                names = settings.point_names.get(index, usual)
                indices[settings, index] = keypoints.add(names, settings.skeleton, settings.mirror, settings.sigmas)
    details |= {name: value for name, value in keypoints.details().items() if value}
    if not keypoints.mirror and "mirror" in details and details["mirror"] == sorted(details["mirror"]):
        del details["mirror"]  # nothing says which points a flip swaps
    return indices
