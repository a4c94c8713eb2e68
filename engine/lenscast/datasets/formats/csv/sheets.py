"""Finds the CSV files and the sheets of workbooks that have a column of images."""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar
from unicodedata import normalize

from lenscast.core.errors import LenscastError
from lenscast.core.file_tree import FileTree
from lenscast.core.filenames import name_of, suffix_of
from lenscast.core.images import SUFFIX, SUFFIXES
from lenscast.core.tables.table import TABLE_SUFFIXES, Row, Table
from lenscast.core.tables.workbook import TableSheet, sheets_in
from lenscast.datasets.formats.folders import has_classes
from lenscast.datasets.parsing.folder_names import split_of
from lenscast.datasets.parsing.merging import FileEntries, resolve_entries
from lenscast.datasets.parsing.reading import ReadNotes
from lenscast.datasets.parsing.resolve_paths import image_resolver

T = TypeVar("T")

# Headers in lower case and without punctuation.
IMAGE_HEADER = re.compile(r"(image|img|file|picture|photo)(name|path|id|file|filename)?s?|path|name|id|idcode")
SPLIT_HEADER = re.compile(r"split|set|subset|dataset|partition|usage")
_LABEL = re.compile(r"(label|class|category|mask)(name|path|file)?s?|text|transcription|words?|target|species|breed")
_LABEL_NUMBER = re.compile(r"(label|class|category)(id|index)|cls|name|type|y|tags")
_OBJECT_LABEL = re.compile(r"(object|defect|damage|cell)(type|class|name|label)|defect|object|organ|tag|kind")
_IMAGE_AND_LABEL = re.compile(r"(image|img|file)(name|id)?(label|class|category)(id|name)?")


@dataclass(slots=True)
class LabelSheet:
    file: str
    source: TableSheet
    table: Table
    headers: list[str]
    image: int  # the index of the image column
    rows: list[Row]
    continued: list[Row] = field(default_factory=list)  # rows that name no image, with that of the row above filled in
    nameless: list[Row] = field(default_factory=list)  # such rows, where nothing shows that they continue another

    def columns(self, pattern: str | re.Pattern[str], used: Collection[int] = ()) -> list[int]:
        indices = (index for index, name in enumerate(self.headers) if re.fullmatch(pattern, name))
        return [index for index in indices if index != self.image and index not in used]

    def column(self, pattern: str | re.Pattern[str], used: Collection[int] = ()) -> int | None:
        return next(iter(self.columns(pattern, used)), None)

    def label_column(self, target: str | None, shapes: Collection[int] = ()) -> int | None:
        """Return the label column. `shapes` are the columns that hold each row's box or mask, if any."""
        if target and len(self.headers) == 1:
            return None
        if target and (index := self.table.columns.index(self.table.column(target))) not in shapes:
            return index
        found = (self.column(pattern, shapes) for pattern in (_LABEL, _LABEL_NUMBER, *[_OBJECT_LABEL] * bool(shapes)))
        return next((index for index in found if index is not None), None)

    def size_columns(self, used: Collection[int] = ()) -> list[int]:
        """Return the columns of the image's width and height, or an empty list."""
        sides = [self.column(f"(image|img)?{side}|(image|img){side[0]}", used) for side in ("width", "height")]
        return [] if None in sides else [index for index in sides if index is not None]

    def add_rows(self, rows: Iterable[Row]) -> None:
        """Pivot tables and people name an image only in the first of its rows."""
        shared = [self.image, *self.columns(SPLIT_HEADER)]
        for row in rows:
            if row.cells[self.image]:
                self.rows.append(row)
            elif self.rows and any(re.search(r"\d", cell) for cell in row.cells):
                for index in shared:
                    row.cells[index] = self.rows[-1].cells[index]
                self.continued.append(row)
        if len({row.cells[self.image] for row in self.rows}) < len(self.rows):  # names repeat, so these were forgotten
            self.nameless, self.continued = self.continued, []

    def by_split(self, continued: bool = False) -> dict[str | None, list[Row]]:
        column, groups = self.column(SPLIT_HEADER), defaultdict(list)
        for row in self.rows + self.continued if continued else self.rows:
            groups[None if column is None else split_of(normalize("NFKC", row.cells[column]))].append(row)
        return groups

    def part(
        self, tree: FileTree, names: Sequence[str], labels: Sequence[T], split: str | None, rank: int = 0
    ) -> FileEntries[T]:
        return resolve_entries(tree, self.file, names, labels, rank, split or split_of(self.source.name))

    def note_problems(self, notes: ReadNotes) -> None:
        for row in self.nameless:
            notes.skip(row.place, "it names no image")
        if (column := self.column(SPLIT_HEADER)) is not None:
            for name in filter(None, (row.cells[column] for row in self.by_split()[None])):
                notes.tally("Rows whose split is not train, val or test, and was not used", name)


def label_sheets(tree: FileTree) -> list[LabelSheet]:
    files = tree.matching(lambda path: suffix_of(path) in TABLE_SUFFIXES or _has_shape_header(tree, path))
    return [sheet for file in files if "submission" not in name_of(file).lower() for sheet in _sheets_in(tree, file)]


def _has_shape_header(tree: FileTree, path: str) -> bool:
    """A line with a colon only speaks of these columns, as a read-me or PASCAL's old annotation files do."""
    header = r"(?im)^(?!.*:).*(x_?min.*y_?min|encoded_?pixels).*\n"
    return suffix_of(path) == ".txt" and bool(re.search(header, tree.head(path)))


def _sheets_in(tree: FileTree, file: str) -> Iterator[LabelSheet]:
    try:
        sources = sheets_in(Path(tree.peek(file)))
    except LenscastError:  # a workbook that cannot be opened matters where nothing else labels the images
        if tree.images and not has_classes(tree):
            raise
        return
    for source in sources:
        lines = (" ".join(cells) for _, cells in (source.rows or [])[:50])
        head = tree.head(file) if source.rows is None else "\n".join(lines)
        sure = SUFFIX.search(head)
        if not (sure or tree.images or (tree.only and re.search(r"(?i)image|img|file", head))):
            continue
        try:
            table = Table(source)
            start = list(itertools.islice(table.cells(), 50))
        except LenscastError:
            if sure and (source.rows is None or 2 * len(SUFFIX.findall(head)) > head.count("\n")):
                raise
            continue
        prose = (
            source.name
            and len(table.columns) == 1
            and not any(image_resolver(tree).find([row.cells[0] for row in start], file))
        )
        if not prose and (sheet := _label_sheet(tree, file, source, table, start)):
            yield sheet


def _label_sheet(tree: FileTree, file: str, source: TableSheet, table: Table, start: list[Row]) -> LabelSheet | None:
    headers = [re.sub(r"[\W_]|^b?box|\(.*\)$", "", name.lower()) or name.lower() for name in table.columns]
    columns = [[row.cells[index] for row in start if row.cells[index]] for index in range(len(headers))]
    indices = [at for at, cells in enumerate(columns) if 2 * sum(suffix_of(c) in SUFFIXES for c in cells) > len(cells)]
    for index, cells in enumerate(columns) if not indices else ():
        joined = cells and all(_image_and_label(cell, False)[1] for cell in cells)
        if joined or (_IMAGE_AND_LABEL.fullmatch(headers[index]) and "_" in "".join(cells)):
            rows = [row for row in table.cells() if row.cells[index]]
            for row in rows:
                row.cells[index], label = _image_and_label(row.cells[index], True)
                row.cells.append(label)
            return LabelSheet(file, source, table, [*headers, "class"], index, rows)
        named_so = IMAGE_HEADER.fullmatch(headers[index]) or index == 0
        if named_so and 2 * sum(map(bool, image_resolver(tree).find(cells, file))) > len(cells):
            indices.append(index)
    if not indices or (len(headers) == 1 and " " in "".join(columns[0]) and not table.has_header):
        return None
    image = min(indices, key=lambda index: ("mask" in headers[index], not IMAGE_HEADER.fullmatch(headers[index])))
    sheet = LabelSheet(file, source, table, headers, image, [])
    sheet.add_rows(table.cells())
    return sheet


def _image_and_label(cell: str, sure: bool) -> tuple[str, str]:
    """Split a cell such as Kaggle's `a.jpg_crack`. If the header makes that `sure`, the name may lack its suffix."""
    for found in re.finditer(r"(\.[A-Za-z]+)_", cell):
        if found[1].lower() in SUFFIXES:
            return cell[: found.end(1)], cell[found.end() :]
    name, _, label = cell.rpartition("_")
    return (name, label) if name and sure else (cell, "")
