"""ICDAR's Robust Reading files: `gt_NAME.txt` with the words of a scene, or a list of `word_1.png, "text"`."""

import itertools
import re
from collections.abc import Iterator
from functools import partial

from lenscast.core.file_tree import FileTree
from lenscast.core.filenames import stem_of
from lenscast.datasets.parsing.coordinates import bounding_box, record_with_shapes
from lenscast.datasets.parsing.documents import LabelFileError, numbered_lines
from lenscast.datasets.parsing.list_files import detect_lists, list_files
from lenscast.datasets.parsing.pairing import empty_label_files, label_files, pair_files, paired_records
from lenscast.datasets.parsing.reading import FormatCandidate, ReadNotes, ReadOptions, coverage
from lenscast.labels.masks import box_polygon
from lenscast.labels.records import Record, Shape

TEXT_CLASS = "text"  # the one class
ILLEGIBLE = "###"

_GT = re.compile(r"^gt_|_gt$", re.IGNORECASE)
_NUMBER = r"-?\d{1,9}(?:\.\d+)?"
_QUAD = re.compile(rf"((?:{_NUMBER} *([,;\t]) *){{7}}{_NUMBER}) *(?:\2 *(.*))?")
_EXTRA_POINTS = re.compile(
    rf"((?:{_NUMBER} *[,;\t] *{_NUMBER} *[,;\t] *){{2,}})(.*)"
)  # the further corners of a bent line
_SCRIPT = re.compile(r"(?:Arabic|Bangla|Chinese|Hindi|Japanese|Korean|Latin|Mixed|None|Symbols),")  # in MLT's files
_BOX = re.compile(r'((?:-?\d{1,9}(?: *([,;\t]) *| +)){3}-?\d{1,9})(?: *[,;\t ] *(".*"|[^\d\s.].*))')


def detect(tree: FileTree, choices: ReadOptions) -> Iterator[FormatCandidate]:
    scenes = label_files(tree, ".txt", _is_scene_labels)
    files = scenes or empty_label_files(
        tree, [file for file in tree.with_suffixes(".txt") if _GT.search(stem_of(file))]
    )
    pairs = pair_files(tree, {file: _GT.sub("", stem_of(file)) for file in files})
    if scenes or pairs:
        yield FormatCandidate(
            "icdar", "text-detect", partial(_read, tree, files, pairs), 0.8 * coverage(tree, len(pairs))
        )
    word_lists = [file for file in tree.once(list_files) if file.quoted or (choices.format and not scenes)]
    yield from detect_lists("icdar", tree, choices, word_lists, "text")


def text_shape(outline: list[float], text: str) -> Shape:
    """Make a text line from a polygon, or from two opposite corners."""
    if len(outline) == 4:
        outline = box_polygon(bounding_box(outline))
    if len(outline) < 6:
        raise ValueError("a polygon needs three points")
    unreadable = text == ILLEGIBLE
    return Shape(
        TEXT_CLASS, bounding_box(outline), [outline], text=None if unreadable else text or None, ignore=unreadable
    )


def _is_scene_labels(head: str) -> bool:
    lines = [line.strip() for line in head.split("\n") if line.strip()][:4]
    return 2 * sum(bool(_QUAD.fullmatch(line) or _BOX.fullmatch(line)) for line in lines) >= max(len(lines), 1)


def _read(tree: FileTree, files: list[str], pairs: dict[str, str], notes: ReadNotes) -> Iterator[Record]:
    def parse(file: str, image: str) -> Record | None:
        lines = []
        for number, line in numbered_lines(file):
            if found := _QUAD.fullmatch(line) or _BOX.fullmatch(line):
                lines.append((found[1], (found[3] or "").strip()))
            elif line.strip(",;") and line[0] != "#":
                raise LabelFileError(file, f"line {number} is not four or eight coordinates and a text")
        if all(_SCRIPT.match(text) for _, text in lines):
            lines = [(coordinates, text.partition(",")[2]) for coordinates, text in lines]
        shapes = list(itertools.starmap(_shape, lines))
        return record_with_shapes(image, shapes, None, notes)

    notes.classes = [TEXT_CLASS]
    return paired_records(tree, notes, files, pairs, _is_scene_labels, parse, {})


def _shape(coordinates: str, text: str) -> Shape:
    if more := _EXTRA_POINTS.fullmatch(text):
        coordinates, text = f"{coordinates},{more[1]}", more[2]
    outline = [float(value) for value in re.findall(_NUMBER, coordinates)]
    if len(text) > 1 and text[0] == text[-1] == '"':
        text = re.sub(r'\\(["\\])', r"\1", text[1:-1]) if "\\" in text else text[1:-1].replace('""', '"')
    return text_shape(outline, text)
