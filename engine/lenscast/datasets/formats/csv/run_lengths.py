"""Reads Kaggle's run-length masks: pairs of a start and a length, counted from 1 down the columns."""

import operator
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenscast.core import images
from lenscast.core.errors import Skipped
from lenscast.core.file_tree import FileTree, evenly_spaced
from lenscast.core.filenames import natural_key
from lenscast.core.tables.cells import MISSING
from lenscast.core.tables.table import Row
from lenscast.datasets.formats.csv.sheets import LabelSheet
from lenscast.datasets.parsing.class_lists import resolve_classes
from lenscast.datasets.parsing.coordinates import record_with_shapes, task_classes
from lenscast.datasets.parsing.merging import FileEntries, count_images, join_by_class, merge_entries
from lenscast.datasets.parsing.reading import FormatCandidate, ReadNotes, ReadOptions, coverage
from lenscast.labels import masks, rle
from lenscast.labels.class_names import is_background
from lenscast.labels.records import Record, Shape

_RLE_HEADER = re.compile(
    r"rles?(mask|string|encoding|encoded)?|\w*masks?rle|encoded(pixels?|mask)|runlengths?(encoding)?"
)
_POSSIBLE_RLE_HEADER = re.compile(r"encoding|(segmentation|annotation|mask|pixel|run)s?")
_OTHER_HEADER = re.compile(r"text|transcription|words?|b?box|xywh|xyxy|polygon|points")
_NUMBERS = re.compile(r"[\[(]?[\d\s,;]+[\])]?", re.ASCII)
_BLANK = MISSING | {"-1", "-1.0", "0", "[]"}
_PUNCTUATION = str.maketrans("[](),;", " " * 6)

Runs = NDArray[np.int64]  # N, 2: a start and a length


class _RunsCell(NamedTuple):
    place: str
    label: str
    text: str  # '' if the image has nothing of this class
    size: tuple[int, int] | None  # of the image, if the row states it


class _Convention(NamedTuple):
    first: int  # the number of the first pixel
    relative: bool  # each start counts from the end of the run before
    along_rows: bool


def detect_run_lengths(tree: FileTree, sheets: list[LabelSheet], choices: ReadOptions) -> FormatCandidate | None:
    found = [(sheet, indices) for sheet in sheets if (indices := _rle_columns(sheet))]
    if not any(_text(row, index) for sheet, indices in found for row in sheet.rows for index in indices):
        return None
    parts = [each for sheet, indices in found for each in _entries(tree, sheet, indices, choices)]
    return FormatCandidate("csv", "segment", partial(_read, tree, parts), 0.65 * coverage(tree, count_images(parts)))


def _text(row: Row, index: int) -> str:
    cell = row.cells[index]
    return "" if len(cell) < 5 and cell.lower() in _BLANK else cell


def _parse_runs(text: str) -> Runs:
    if not _NUMBERS.fullmatch(text) or max(map(len, words := text.translate(_PUNCTUATION).split()), default=11) > 10:
        raise ValueError("they are not whole numbers")
    if len(words) % 2:
        raise ValueError("a start has no length")
    return np.array(words, np.int64).reshape(-1, 2)


def _ascending(pairs: Runs) -> bool:
    return bool((pairs[1:, 0] >= pairs[:-1].sum(axis=1)).all())


def _rle_columns(sheet: LabelSheet) -> list[int]:
    """Find the columns of run lengths. Without a telling header, a column needs long lists of ascending runs."""
    sure: list[int] = []
    likely: list[int] = []
    short: list[int] = []
    for index in sheet.columns(".*", sheet.columns(_OTHER_HEADER)):
        cells, parsed = evenly_spaced([text for row in sheet.rows if (text := _text(row, index))], 50), []
        for cell in cells:
            try:
                parsed.append(_parse_runs(cell))
            except ValueError:
                continue
        ascending = [pairs for pairs in parsed if _ascending(pairs)]
        if _RLE_HEADER.fullmatch(sheet.headers[index]):
            sure.append(index)
        elif 2 * len(ascending) > len(cells):
            long = any(len(pairs) > 2 and pairs[-1, 0] > 10 * len(pairs) for pairs in ascending)
            (
                likely
                if _POSSIBLE_RLE_HEADER.fullmatch(sheet.headers[index]) or (long and len(ascending) == len(parsed))
                else short
            ).append(index)
    return sure or (sorted(likely + short) if likely else [])


def _entries(
    tree: FileTree, sheet: LabelSheet, indices: list[int], choices: ReadOptions
) -> Iterator[FileEntries[list[_RunsCell]]]:
    """Group the runs by split and image. If there are several columns of runs, each is a class."""
    column, sides = sheet.label_column(choices.target, indices), sheet.size_columns()
    for split, rows in sheet.by_split(continued=True).items():
        found = defaultdict(list)
        for row in rows:
            size = [int(side) for index in sides if (side := row.cells[index].removesuffix(".0")).isdecimal()]
            for index in indices:
                label = "foreground" if column is None else row.cells[column]
                if len(indices) > 1:
                    label = re.sub(r"(?i)[\W_]+(rle|mask)$|^(rle|mask)[\W_]+", "", sheet.table.columns[index])
                stated = (size[0], size[1]) if len(size) == 2 and 0 < size[0] * size[1] <= images.MAX_PIXELS else None
                found[row.cells[sheet.image]].append(_RunsCell(row.place, label, _text(row, index), stated))
        yield sheet.part(tree, list(found), list(found.values()), split)


def _size(path: str, cells: list[_RunsCell]) -> tuple[int, int]:
    header = images.read_header(path)
    return cells[0].size or (header.width, header.height)


def _infer_convention(tree: FileTree, parts: list[FileEntries[list[_RunsCell]]]) -> _Convention:
    """Infer how the runs are counted. Kaggle's convention is assumed unless the data rules it out."""
    texts = (cell.text for each in parts for cells in each.labels for cell in cells)
    first = 0 if any(re.match(r"\W*0[\s,;]+[1-9]", text) for text in texts) else 1
    marked = [
        (image, cells)
        for each in parts
        for image, cells in zip(each.images, each.labels, strict=True)
        if image and any(cell.text for cell in cells)
    ]
    samples = []
    for image, cells in evenly_spaced(marked, 50):
        try:
            samples.append((_parse_runs(max((cell.text for cell in cells), key=len)), _size(tree.peek(image), cells)))
        except (ValueError, images.ImageError):
            continue
    several = [pairs for pairs, _ in samples if len(pairs) > 2]
    if 2 * sum(not _ascending(pairs[np.argsort(pairs[:, 0])]) for pairs in several) > len(several):
        return _Convention(0, True, False)
    # Read the wrong way, a region of an image that is not square falls apart into stripes.
    by_rows, by_columns = (sum(_count_adjacent_runs(pairs, size[side]) for pairs, size in samples) for side in (0, 1))
    return _Convention(first, False, by_rows > max(2 * by_columns, sum(len(pairs) for pairs, _ in samples) / 2))


def _count_adjacent_runs(pairs: Runs, stride: int) -> int:
    """Count the runs that touch a run in the next line, if a line has `stride` pixels."""
    starts, ends = np.sort(pairs[:, 0]), np.sort(pairs.sum(axis=1))
    return int((np.searchsorted(starts, ends + stride) > np.searchsorted(ends, starts + stride, "right")).sum())


def _decode_mask(text: str, width: int, height: int, convention: _Convention) -> NDArray[np.bool_]:
    pairs = _parse_runs(text)
    ends = pairs.sum(axis=1).cumsum() if convention.relative else pairs.sum(axis=1) - convention.first
    starts = ends - pairs[:, 1]
    if ends.max() > width * height or starts[pairs[:, 1] > 0].min(initial=0) < 0:
        raise ValueError(f"they do not fit an image of {width} x {height}")
    flat = np.zeros(width * height, bool)
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        flat[start:end] = True
    return flat.reshape(height, width) if convention.along_rows else flat.reshape(width, height).T


def _read(tree: FileTree, parts: list[FileEntries[list[_RunsCell]]], notes: ReadNotes) -> Iterator[Record]:
    convention = _infer_convention(tree, parts)
    way = "along the rows" if convention.along_rows else "down the columns"
    start = "the end of the run before" if convention.relative else convention.first
    notes.warnings.append(f"The masks are read as run lengths, counted from {start}, {way}.")
    rows = [(each.file, cells) for each in parts for cells in each.labels]
    labels = {(file, cell.label) for file, cells in rows for cell in cells if cell.label and (cell.text or cells[1:])}
    names = resolve_classes(tree, sorted(labels, key=lambda key: (natural_key(key[1]), key)), notes)
    for file, cells in rows:
        cells[:] = [cell._replace(label=names.get((file, cell.label), "")) for cell in cells]
    notes.classes = task_classes("segment", [*notes.classes, *names.values()])
    # Where an image has several rows of one class, a row is an object. Otherwise it is all of a class.
    objects = any(count > 1 for _, cells in rows for count in Counter(c.label for c in cells if c.text).values())
    parts = join_by_class(parts, lambda cells: {cell.label for cell in cells if cell.text}, operator.add)
    for image, split, cells in merge_entries(tree, parts, notes):
        path, shapes, errors = tree.absolute(image), [], []
        try:
            size = _size(path, cells)
        except images.ImageError as error:
            notes.skip(path, error.reason)
            continue
        for cell in (cell for cell in cells if cell.text):
            try:
                inside = _decode_mask(cell.text, *size, convention)
            except ValueError as error:
                errors.append(Skipped(cell.place, f"its run lengths cannot be read: {error}"))
                continue
            if not cell.label:
                errors.append(Skipped(cell.place, "its mask has no class"))
            elif inside.any() and not is_background(label := cell.label):
                whole = [Shape(label, rle.bounds(inside), rle=rle.encode(inside))] if objects else None
                shapes += whole or masks.component_shapes(inside, label)
        notes.skipped += errors
        if record := notes.unlabelled(path) if errors else record_with_shapes(path, shapes, size, notes):
            record.split = split
            yield record
