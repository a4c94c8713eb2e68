"""PaddleOCR's lists: a path, a tab, and either the text of a crop or the polygons of a scene in JSON."""

import json
from collections.abc import Iterator
from functools import partial

from lenscast.core.errors import Skipped
from lenscast.core.file_tree import FileTree
from lenscast.datasets.formats.icdar import ILLEGIBLE, TEXT_CLASS, text_shape
from lenscast.datasets.parsing.coordinates import record_with_shapes
from lenscast.datasets.parsing.documents import MALFORMED, parse_coordinate
from lenscast.datasets.parsing.list_files import detect_lists, list_entries, list_files, list_kind, skipped_lines
from lenscast.datasets.parsing.merging import FileEntries, count_images, merge_entries
from lenscast.datasets.parsing.reading import FormatCandidate, ReadNotes, ReadOptions, coverage
from lenscast.labels.records import Record, Shape


def detect(tree: FileTree, choices: ReadOptions) -> Iterator[FormatCandidate]:
    files = tree.once(list_files)
    # PPOCRLabel keeps what it has detected, and nobody has confirmed, in Cache.cach.
    if scenes := [file for file in files if list_kind(file) == "polygons" and not file.file.endswith("Cache.cach")]:
        parts = list_entries(tree, scenes)
        read = partial(_read, tree, parts, skipped_lines(tree, scenes))
        yield FormatCandidate("paddleocr", "text-detect", read, 0.75 * coverage(tree, count_images(parts)))
    if choices.format:  # otherwise these are plain lists
        yield from detect_lists(
            "paddleocr", tree, choices, [file for file in files if list_kind(file) == "values"], "text"
        )


def _read(tree: FileTree, parts: list[FileEntries[str]], errors: list[Skipped], notes: ReadNotes) -> Iterator[Record]:
    notes.classes = [TEXT_CLASS]
    notes.skipped += errors
    for image, split, value in merge_entries(tree, parts, notes):
        try:
            shapes = list(map(_shape, json.loads(value or "[]")))
        except MALFORMED:
            notes.skip(tree.absolute(image), "its labels are not a JSON list of 'points' and 'transcription'")
            continue
        if record := record_with_shapes(tree.absolute(image), shapes, None, notes):
            record.split = split
            yield record


def _shape(item: dict) -> Shape:
    outline = [parse_coordinate(value) for x, y, *_ in item["points"] for value in (x, y)]
    text = "" if item["transcription"] is None else str(item["transcription"])
    shape = text_shape(outline, ILLEGIBLE if text == "*" else text)
    shape.ignore |= item.get("difficult") is True
    return shape
