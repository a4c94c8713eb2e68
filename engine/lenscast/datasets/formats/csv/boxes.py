"""Reads a sheet that has a box in each row."""

import math
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from lenscast.core import images
from lenscast.core.errors import Skipped
from lenscast.core.file_tree import FileTree, evenly_spaced
from lenscast.core.tables.table import Row
from lenscast.datasets.formats.csv.sheets import LabelSheet
from lenscast.datasets.parsing.class_lists import resolve_classes
from lenscast.datasets.parsing.coordinates import NORMALISED, Size, bounding_box, record_with_shapes, rotate_box
from lenscast.datasets.parsing.documents import parse_coordinate, parse_rotation
from lenscast.datasets.parsing.merging import FileEntries, count_images, join_by_class, merge_entries
from lenscast.datasets.parsing.reading import FormatCandidate, ReadNotes, ReadOptions, coverage
from lenscast.datasets.parsing.resolve_paths import image_resolver
from lenscast.labels.records import Record, Shape

_LAYOUTS = (
    ("polygon", tuple(f"{axis}{corner}" for corner in (1, 2, 3, 4) for axis in "xy")),
    ("polygon", tuple(f"{axis}{corner}" for corner in (0, 1, 2, 3) for axis in "xy")),
    ("corners", ("x0", "y0", "x1", "y1")),
    ("corners", ("xmin|minx|x1|left|xtl", "ymin|miny|y1|top|ytl", "xmax|maxx|x2|right|xbr", "ymax|maxy|y2|bottom|ybr")),
    ("centre", ("cx|xc|xcent(er|re)|cent(er|re)x", "cy|yc|ycent(er|re)|cent(er|re)y", "w|width", "h|height")),
    ("size", ("x|xmin|x1|left", "y|ymin|y1|top", "w|width", "h|height")),
    ("corners", ("xyxy",)),
    ("size", ("b?box|xywh",)),
)
_DIGIT = re.compile(r"\d")
_NUMBER = re.compile(r"-?[\d.,]+")
_SCORE = re.compile(r"0?[.,]\d+|1([.,]0*)?")


class _RowBox(NamedTuple):
    label: str
    points: list[float]  # two opposite corners, or all four
    angle: float  # clockwise about its centre


ImageBoxes = tuple[Size | None, list[_RowBox]]

_UNREADABLE = _RowBox("", [], 0)


def detect_boxes(tree: FileTree, sheets: list[LabelSheet], choices: ReadOptions) -> FormatCandidate | None:
    errors: list[Skipped] = []
    boxed = [(sheet, columns) for sheet in sheets if (columns := _box_columns(tree, sheet))]
    parts = [each for sheet, columns in boxed for each in _entries(tree, sheet, *columns, choices, errors)]
    weight = 0.7 * coverage(tree, count_images(parts))
    return FormatCandidate("csv", "detect", partial(_read, tree, parts, errors), weight) if boxed else None


def _box_columns(tree: FileTree, sheet: LabelSheet) -> tuple[str, list[int]] | None:
    for layout, patterns in _LAYOUTS:
        if all(found := [sheet.columns(pattern) for pattern in patterns]):
            # Where the image's width and the box's both have a column, the box's is the one among its other numbers.
            indices = [min(each, key=lambda index: abs(index - found[0][0] - at)) for at, each in enumerate(found)]
            return "corners" if len(indices) == 1 and _holds_corners(tree, sheet, indices[0]) else layout, indices
    return None if sheet.table.has_header or sheet.image else _unnamed_columns(sheet)


def _holds_corners(tree: FileTree, sheet: LabelSheet, index: int) -> bool:
    """Whether the cells of a `bbox` column all fit their images as two corners, and many would not as a size."""
    rows, overhanging = evenly_spaced([row for row in sheet.rows if row.cells[index]], 50), 0
    for row, image in zip(
        rows, image_resolver(tree).find([row.cells[sheet.image] for row in rows], sheet.file), strict=True
    ):
        try:
            left, top, right, bottom = _parse_box_cell(row.cells[index])
            header = images.read_header(tree.peek(image or ""))
        except (ValueError, images.ImageError):
            continue
        if not (left < right <= header.width + 1 and top < bottom <= header.height + 1):
            return False
        overhanging += left + right > 1.05 * header.width or top + bottom > 1.05 * header.height
    return overhanging > max(1, len(rows) / 5)


def _unnamed_columns(sheet: LabelSheet) -> tuple[str, list[int]] | None:
    """Find the box in a sheet with no header.

    The class follows it in keras-retinanet, and precedes it in TensorFlow.
    """
    rows = [row.cells for row in sheet.rows if any(row.cells[2:])][:200]
    if not rows or not 5 <= len(sheet.headers) <= 11:
        return None
    columns = {index: [cells[index] for cells in rows] for index in range(1, len(sheet.headers))}
    numeric = [index for index, cells in columns.items() if all(map(_NUMBER.fullmatch, cells))]
    scores = [index for index in numeric if all(map(_SCORE.fullmatch, columns[index]))]
    if all(cell in ("0", "1") for index in numeric for cell in columns[index]):  # a column for each class
        return None
    scores = [index for index in scores if len(numeric) - len(scores) >= 4 and set(columns[index]) != {"1"}]
    usable = set(numeric) - set(scores)
    if usable == set(range(1, 9)):
        layout, indices = "polygon", sorted(usable)
    elif starts := [index for index in sorted(usable) if usable.issuperset(range(index, index + 4))]:
        start = max(starts, key=lambda start: _corner_score([cells[start : start + 4] for cells in rows]))
        layout, indices = "corners", list(range(start, start + 4))
    else:
        return None
    others = [index for index in columns if index not in indices and index not in scores]
    if others[:3] == [1, 2, 3] and usable >= {1, 2}:
        sheet.headers[1:3], others = ["width", "height"], others[2:]
    if others:
        sheet.headers[min(others, key=numeric.__contains__)] = "class"
    return layout, indices


def _corner_score(rows: list[list[str]]) -> tuple[int, int]:
    """Score four columns as corners: by the rows in which they are ordered, and then by how much they vary."""
    boxes = [[float(re.sub(r"[.,].*", "", cell).strip("-") or 0) for cell in cells] for cells in rows]
    variety = min(len(set(column)) for column in zip(*rows, strict=True))
    return sum(box[0] < box[2] and box[1] < box[3] for box in boxes), variety


def _entries(
    tree: FileTree, sheet: LabelSheet, layout: str, indices: list[int], choices: ReadOptions, errors: list[Skipped]
) -> Iterator[FileEntries[ImageBoxes]]:
    label, size_places = sheet.label_column(choices.target, indices), sheet.size_columns(indices)
    angle = sheet.column("rotation|angle|theta" if layout == "centre" else "rotation")
    # 1.234 may be a thousand and more, unless every coordinate is written so.
    start = [row.cells[index] for row in sheet.rows[:50] for index in indices if row.cells[index]]
    fixed = all(re.fullmatch(r"-?\d+[.,]\d{3}", cell) for cell in start)

    def read(row: Row, index: int) -> float | None:
        cell = row.cells[index]
        return (
            parse_coordinate(cell)
            if fixed and cell and index in indices
            else row.shard.number(cell, sheet.table.columns[index])
        )

    # A row without a box may say 'no finding'. If it names a class that has boxes, its box is missing.
    boxed = {row.cells[label] for row in sheet.rows if label is not None and _DIGIT.search(row.cells[indices[0]])}
    for split, rows in sheet.by_split(continued=True).items():
        found: dict[str, ImageBoxes] = {}
        for row in rows:
            size: list[float] = []
            try:
                if len(indices) == 1:
                    values = _parse_box_cell(row.cells[indices[0]])
                else:
                    values = [value for index in indices if (value := read(row, index)) is not None]
                size = [read(row, index) or 0 for index in size_places]
                turned = 0 if angle is None else parse_rotation(row.cells[angle])
                name = "object" if label is None else row.cells[label]
                boxes = [_RowBox(name, _points(layout, values, len(indices)), turned)] if values else []
                if boxes and not name:
                    errors.append(Skipped(row.place, "its box has no class"))
                    boxes = [_UNREADABLE]
                elif name and not boxes and name in boxed:
                    raise ValueError("it is blank")
            except ValueError as error:
                cause = str(error).partition(". ")[0]
                errors.append(Skipped(row.place, f"its box cannot be read: {cause}"))
                boxes = [_UNREADABLE]
            image = posixpath.normpath(cell) if (cell := row.cells[sheet.image]).startswith("./") else cell
            found.setdefault(image, ((size[0], size[1]) if size else None, []))[1].extend(boxes)
        if max((value for _, boxes in found.values() for box in boxes for value in box.points), default=2) <= 1.5:
            found = {name: (NORMALISED, boxes) for name, (_, boxes) in found.items()}
        yield sheet.part(tree, list(found), list(found.values()), split)


def _parse_box_cell(cell: str) -> list[float]:
    """Parse a box from one cell, without the score that a model puts before or after it."""
    values = list(map(parse_coordinate, re.findall(r"[^][(),;\s]+", cell)))
    if len(values) not in (5, 9):
        return values
    return values[:-1] if 0 <= values[-1] <= 1 else values[1:] if 0 < values[0] <= 1 else values


def _points(layout: str, values: list[float], columns: int) -> list[float]:
    if len(values) not in ((4, 8) if columns == 1 else (columns,)):
        raise ValueError(f"it has {len(values)} numbers, not {max(columns, 4)}")
    if len(values) == 8 or layout == "corners":
        return values
    x, y, width, height = values
    if layout == "centre":
        x, y = x - width / 2, y - height / 2
    return [x, y, x + width, y + height]


def _classes(labels: ImageBoxes) -> set[str]:
    return {box.label for box in labels[1] if box.label}


def _to_pixels(path: str, shapes: list[Shape]) -> Size:
    try:
        header = images.read_header(path)
    except images.ImageError:
        return NORMALISED
    size = header.width, header.height
    for shape in shapes:
        for flat in (shape.box, *(shape.polygons or ())):
            flat[:] = [value * size[index % 2] for index, value in enumerate(flat)]
    return size


def _read(
    tree: FileTree, parts: list[FileEntries[ImageBoxes]], errors: list[Skipped], notes: ReadNotes
) -> Iterator[Record]:
    notes.skipped += errors
    boxed = [(each.file, boxes) for each in parts for _, boxes in each.labels]
    names = resolve_classes(tree, ((file, box.label) for file, boxes in boxed for box in boxes if box.label), notes)
    if errors and not names:  # no row could be read, so the import stops with the first one's cause
        return
    for file, boxes in boxed:
        boxes[:] = [box._replace(label=names.get((file, box.label), "")) for box in boxes]
    angles = [box.angle for _, boxes in boxed for box in boxes if box.angle]
    radians = max(map(abs, angles), default=0) <= math.tau and any(angle % 1 for angle in angles)
    if angles:
        notes.warnings.append(f"The rotations of the boxes are read as {'radians' if radians else 'degrees'}.")
    if len({size == NORMALISED for each in parts for size, _ in each.labels}) == 1:
        parts = join_by_class(parts, _classes, lambda one, other: (one[0], one[1] + other[1]))
    for image, split, (size, boxes) in merge_entries(tree, parts, notes):
        if _UNREADABLE in boxes:
            yield replace(notes.unlabelled(tree.absolute(image)), split=split)
            continue
        shapes = [Shape(label, bounding_box(points), [points] if points[4:] else None) for label, points, _ in boxes]
        if any(box.angle for box in boxes):
            if size == NORMALISED:  # an angle holds among pixels, not among fractions of two different sides
                size = _to_pixels(tree.absolute(image), shapes)
            for shape, box in zip(shapes, boxes, strict=True):
                rotate_box(shape, 0 if shape.polygons else math.degrees(box.angle) if radians else box.angle)
        if record := record_with_shapes(tree.absolute(image), shapes, size, notes):
            record.split = split
            yield record
