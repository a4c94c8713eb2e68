"""KITTI's object labels: a text file for each image, with a class and fourteen numbers on each line."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from lenscast.core.file_tree import FileTree, evenly_spaced
from lenscast.core.filenames import folder_of, name_of, stem_of
from lenscast.datasets.parsing.class_lists import listed_classes
from lenscast.datasets.parsing.coordinates import record_with_shapes
from lenscast.datasets.parsing.documents import LabelFileError, numbered_lines, parse_class_name, parse_coordinates
from lenscast.datasets.parsing.instance_masks import OBJECT_CLASS
from lenscast.datasets.parsing.list_files import listed_splits
from lenscast.datasets.parsing.pairing import label_files, pair_files, paired_records
from lenscast.datasets.parsing.reading import FormatCandidate, ReadNotes, ReadOptions, coverage
from lenscast.labels.class_names import is_background
from lenscast.labels.records import Record, Shape

_DONT_CARE = "dontcare"
_NUMBER = r"[-+]?(?:\d{1,12}(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d{1,2})?"
_LINE = re.compile(rf"([^\W\d][^:\t]{{0,200}}?)((?:\s+{_NUMBER}){{14,15}})")  # the fifteenth is a score


def detect(tree: FileTree, choices: ReadOptions) -> Iterator[FormatCandidate]:
    if files := label_files(tree, ".txt", _is_kitti):
        pairs = pair_files(tree, {file: _image_name(file) for file in files})
        yield FormatCandidate("kitti", "detect", partial(_read, tree, files, pairs), 0.86 * coverage(tree, len(pairs)))


def _is_kitti(head: str) -> bool:
    matches = (_LINE.fullmatch(line.strip()) for line in head.split("\n")[:8])
    return any(found and not re.search(r"\.\w|\s[-\d]", found[1]) for found in matches)  # no image's name, no numbers


def _image_name(file: str) -> str:
    """The labels in `label_2` are for `image_2`, and not for the other camera's `image_3`."""
    camera = re.fullmatch(r"label(_\d+)", name_of(folder_of(file)))
    return f"image{camera[1]}/{stem_of(file)}" if camera else stem_of(file)


def _shapes(file: str) -> Iterator[Shape]:
    for number, line in numbered_lines(file):
        if found := _LINE.fullmatch(line):
            truncated, occluded, _, *box = parse_coordinates(found[2].split()[:7])
            given = {name: value for name, value in (("truncated", truncated), ("occluded", occluded)) if value > 0}
            name = parse_class_name(found[1])
            yield Shape(name, box, ignore=name.lower() == _DONT_CARE, attributes=given or None)
        elif line[0] != "#":
            raise LabelFileError(file, f"line {number} is not a class and fourteen numbers")


def _read(tree: FileTree, files: list[str], pairs: dict[str, str], notes: ReadNotes) -> Iterator[Record]:
    def parse(file: str, image: str) -> Record | None:
        shapes = list(_shapes(file))
        for shape in shapes:
            shape.label = notes.spelled(commonest if shape.ignore else shape.label)
        return record_with_shapes(image, shapes, None, notes)

    counts: Counter[str] = Counter()  # an ignored region needs a class too
    for file in evenly_spaced(files, 200):
        with suppress(LabelFileError):
            counts.update(shape.label for shape in _shapes(tree.peek(file)) if not shape.ignore)
    commonest = max(counts, key=counts.__getitem__, default=OBJECT_CLASS)
    listed = listed_classes(tree, files)
    notes.list_classes(name for name in listed if name.lower() != _DONT_CARE and not is_background(name))
    return paired_records(tree, notes, files, pairs, _is_kitti, parse, listed_splits(tree))
