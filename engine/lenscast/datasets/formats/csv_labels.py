"""A spreadsheet with a column of images, and either one of labels or four of box coordinates."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from unicodedata import normalize

from lenscast.datasets.formats.class_lists import class_list, named
from lenscast.datasets.formats.documents import number
from lenscast.datasets.formats.finding import finder
from lenscast.datasets.formats.folders import has_classes
from lenscast.datasets.formats.labelled import value_readings
from lenscast.datasets.formats.merging import Part, covered, merged, part
from lenscast.datasets.formats.names import name_of, split_of, suffix_of
from lenscast.datasets.formats.placing import UNIT, Size, placed
from lenscast.datasets.formats.reading import ChoiceNeeded, Choices, Notes, Reading, coverage
from lenscast.datasets.formats.tree import Tree
from lenscast.datasets.records import Record, Shape, Skipped
from lenscast.datasets.tables import Row, Table
from lenscast.errors import LenscastError
from lenscast.images import SUFFIX, SUFFIXES

# Headers in lower case and without punctuation.
_IMAGE = re.compile(r"(image|img|file|picture|photo)(name|path|id|file|filename)?s?|path|name|id|idcode")
_LABEL = re.compile(r"(label|class|category|mask)(name|path|file)?s?|text|transcription|words?|target|species|breed")
_LABEL_NUMBER = re.compile(r"(label|class|category)(id|index)|cls|name|type|y")
_SPLIT = re.compile(r"split|set|subset|dataset|partition|usage")
_BOXES = {
    "corners": ("xmin|minx|x1|left|xtl", "ymin|miny|y1|top|ytl", "xmax|maxx|x2|right|xbr", "ymax|maxy|y2|bottom|ybr"),
    "centre": ("cx|xc|xcent(er|re)|cent(er|re)x", "cy|yc|ycent(er|re)|cent(er|re)y", "w|width", "h|height"),
    "size": ("x|xmin|x1|left", "y|ymin|y1|top", "w|width", "h|height"),
}

Box = tuple[str, list[float]]  # its label and corners


@dataclass(slots=True)
class _Sheet:
    file: str
    table: Table
    headers: list[str]
    image: int
    rows: list[Row]

    def column(self, pattern: str | re.Pattern[str]) -> int | None:
        places = (place for place, name in enumerate(self.headers) if re.fullmatch(pattern, name))
        return next((place for place in places if place != self.image), None)

    def by_split(self) -> dict[str | None, list[Row]]:
        column, groups = self.column(_SPLIT), defaultdict(list)
        for row in self.rows:
            groups[None if column is None else split_of(normalize("NFKC", row.cells[column]))].append(row)
        return groups

    def note_unknown_splits(self, notes: Notes) -> None:
        if (column := self.column(_SPLIT)) is not None:
            for name in filter(None, (row.cells[column] for row in self.by_split()[None])):
                notes.tally("Rows whose split is not train, val or test, and was not used", name)


def readings(tree: Tree, choices: Choices) -> Iterator[Reading]:
    def read(reading: Reading, notes: Notes) -> Iterable[Record]:
        for sheet in sheets:
            sheet.note_unknown_splits(notes)
        return reading.read(notes)

    sheets = _sheets(tree)
    return (replace(reading, read=partial(read, reading)) for reading in _readings(tree, sheets, choices))


def _readings(tree: Tree, sheets: list[_Sheet], choices: Choices) -> Iterator[Reading]:
    if boxed := [(sheet, columns) for sheet in sheets if (columns := _box_columns(sheet))]:
        faults: list[Skipped] = []
        found = [each for sheet, columns in boxed for each in _box_parts(tree, sheet, *columns, choices, faults)]
        yield Reading("csv", "detect", partial(_boxes, tree, found, faults), 0.7 * coverage(tree, covered(found)))
    elif sheets:
        faults, parts, hint = [], [], ""
        for sheet in sheets:
            values, name = _values(tree, sheet, choices.target, faults)
            hint = hint or name
            for split, rows in sheet.by_split().items():
                labels = [values[row.number] for row in rows]
                names = [row.cells[sheet.image] for row in rows]
                parts.append(part(tree, sheet.file, names, labels, not any(labels), split))
        yield from value_readings("csv", 0.7, tree, choices, parts, faults, hint)


def _sheets(tree: Tree) -> list[_Sheet]:
    """The CSV files that name images."""
    files = tree.matching(lambda path: suffix_of(path) in (".csv", ".tsv") or _heads_boxes(tree, path))
    return [sheet for file in files if "submission" not in name_of(file).lower() and (sheet := _sheet(tree, file))]


def _heads_boxes(tree: Tree, path: str) -> bool:
    return suffix_of(path) == ".txt" and bool(re.search(r"(?i)x_?min.*y_?min.*\n", tree.head(path)))


def _sheet(tree: Tree, file: str) -> _Sheet | None:
    sure = SUFFIX.search(tree.head(file))
    if not (sure or tree.images or (tree.only and re.search(r"(?i)image|img|file", tree.head(file)))):
        return None
    try:
        table = Table(tree.absolute(file))
        start = list(itertools.islice(table.cells(), 50))
    except LenscastError:
        if sure:
            raise
        return None
    headers = [re.sub(r"[\W_]|^b?box|\(.*\)$", "", name.lower()) or name.lower() for name in table.columns]
    columns = [[row.cells[place] for row in start if row.cells[place]] for place in range(len(headers))]
    places = [at for at, cells in enumerate(columns) if 2 * sum(suffix_of(c) in SUFFIXES for c in cells) > len(cells)]
    for place, cells in enumerate(columns) if not places else ():
        named_so = _IMAGE.fullmatch(headers[place]) or place == 0
        if named_so and 2 * sum(map(bool, finder(tree).find(cells, file))) > len(cells):
            places.append(place)
    if not places or (len(headers) == 1 and " " in "".join(columns[0]) and not table.has_header):
        return None
    image = min(places, key=lambda place: "mask" in headers[place])
    rows = [row for row in table.cells() if row.cells[image]]
    return _Sheet(file, table, headers, image, rows)


def _label_column(sheet: _Sheet, target: str | None, used: list[int]) -> int | None:
    if target:
        return sheet.table.columns.index(sheet.table.column(target)) if len(sheet.headers) > 1 else None
    found = (sheet.column(pattern) for pattern in (_LABEL, _LABEL_NUMBER))
    return next((place for place in found if place is not None and place not in used), None)


def _values(tree: Tree, sheet: _Sheet, target: str | None, faults: list[Skipped]) -> tuple[dict[int, str], str]:
    """The label in each row, and what the sheet calls it."""
    place = _label_column(sheet, target, [])
    others = [at for at in range(len(sheet.headers)) if at not in (sheet.image, sheet.column(_SPLIT))]
    others = [at for at in others if len(others) == 1 or not _IMAGE.fullmatch(sheet.headers[at])]
    if place is None and len(others) == 1 and not (_measures(sheet, others[0]) and has_classes(tree)):
        place = others[0]
    if place is not None:
        return {row.number: row.cells[place] for row in sheet.rows}, sheet.headers[place]
    names = sheet.table.columns
    if any(row.cells[at] not in ("0", "1", "0.0", "1.0") for row in sheet.rows for at in others):
        choices = [names[at] for at in others]
        message = f"Say which column of {sheet.file} holds the labels, with --target: {', '.join(choices)}."
        raise ChoiceNeeded(message, "target", choices)
    values = {}
    for row in sheet.rows:  # a column for each class
        marked = [names[at] for at in others if row.cells[at][0] == "1"]
        if len(marked) > 1:
            faults.append(Skipped(row.place, "it marks several classes. Give them in one column, as in a+b"))
        values[row.number] = marked[0] if len(marked) == 1 else ""
    return values, "class"


def _measures(sheet: _Sheet, place: int) -> bool:
    """Whether a named column holds numbers that seldom repeat, such as the sizes of the files."""
    cells = [row.cells[place] for row in sheet.rows[:1000]]
    numbers = all(re.fullmatch(r"[-\d.,]*", cell) for cell in cells)
    return sheet.table.has_header and numbers and 2 * len(set(cells)) > len(cells)


def _box_columns(sheet: _Sheet) -> tuple[str, list[int]] | None:
    for layout, patterns in _BOXES.items():
        if None not in (places := [sheet.column(pattern) for pattern in patterns]):
            return layout, [place for place in places if place is not None]
    if (place := sheet.column("b?box")) is not None:
        return "size", [place]
    if not sheet.table.has_header and len(sheet.headers) in (5, 6, 8) and sheet.image == 0:
        # As keras-retinanet writes them, or in the order of TensorFlow's tutorials.
        filled = [row.cells for row in sheet.rows[:50] if row.cells[4]]
        for start in (1, len(sheet.headers) - 4):
            if all(re.fullmatch(r"-?[\d.,]+", cell) for cells in filled for cell in cells[start : start + 4]):
                if len(sheet.headers) == 8:
                    sheet.headers[1:4], start = ["width", "height", "class"], 4
                elif len(sheet.headers) == 6:
                    sheet.headers[5 if start == 1 else 1] = "class"
                return "corners", list(range(start, start + 4))
    return None


def _box_parts(
    tree: Tree, sheet: _Sheet, layout: str, places: list[int], choices: Choices, faults: list[Skipped]
) -> Iterator[Part[tuple[Size | None, list[Box]]]]:
    label = _label_column(sheet, choices.target, places)
    sides = [sheet.column(f"(image|img)?{side}") for side in ("width", "height")]
    size_places = [place for place in sides if place is not None and place not in places]
    # 1.234 may be a thousand and more, unless every coordinate is written so.
    start = [row.cells[place] for row in sheet.rows[:50] for place in places if row.cells[place]]
    fixed = all(re.fullmatch(r"-?\d+[.,]\d{3}", cell) for cell in start)

    def read(row: Row, place: int) -> float | None:
        cell = row.cells[place]
        return (
            number(cell) if fixed and cell and place in places else row.shard.number(cell, sheet.table.columns[place])
        )

    for split, rows in sheet.by_split().items():
        images: dict[str, tuple[Size | None, list[Box]]] = {}
        for row in rows:
            try:
                if len(places) == 1:
                    values = list(map(number, re.findall(r"[^][(),;\s]+", row.cells[places[0]])))
                else:
                    values = [value for place in places if (value := read(row, place)) is not None]
                size = [read(row, place) or 0 for place in size_places]
                boxes = [("object" if label is None else row.cells[label], _corners(layout, values))] if values else []
            except ValueError as error:
                cause = str(error).partition(". ")[0]
                faults.append(Skipped(row.place, f"its box cannot be read: {cause}"))
                continue
            if boxes and not boxes[0][0]:
                faults.append(Skipped(row.place, "its box has no class"))
                continue
            images.setdefault(row.cells[sheet.image], ((size[0], size[1]) if size[1:] else None, []))[1].extend(boxes)
        if max((max(box) for _, boxes in images.values() for _, box in boxes), default=2) <= 1.5:
            images = {name: (UNIT, boxes) for name, (_, boxes) in images.items()}
        yield part(tree, sheet.file, list(images), list(images.values()), split=split)


def _corners(layout: str, values: list[float]) -> list[float]:
    if len(values) != 4:
        raise ValueError(f"it has {len(values)} numbers, not four")
    x, y, across, down = values
    if layout == "centre":
        x, y = x - across / 2, y - down / 2
    return values if layout == "corners" else [x, y, x + across, y + down]


def _boxes(
    tree: Tree, parts: list[Part[tuple[Size | None, list[Box]]]], faults: list[Skipped], notes: Notes
) -> Iterator[Record]:
    notes.skipped += faults
    labels = {label for each in parts for _, boxes in each.labels for label, _ in boxes}
    names = named(labels, class_list(tree, parts[0].file), notes)
    for image, split, (size, boxes) in merged(tree, parts, notes):
        shapes = [Shape(names.get(label) or notes.spelled(label), box) for label, box in boxes]
        if record := placed(tree.absolute(image), shapes, size, notes):
            record.split = split
            yield record
