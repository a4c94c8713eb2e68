"""A sheet with a box in each row."""

import math
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from lenscast.core import images
from lenscast.core.errors import Skipped
from lenscast.core.file_tree import Tree, probes
from lenscast.core.tables.table import Row
from lenscast.datasets.formats.csv.sheets import LabelSheet
from lenscast.datasets.parsing.class_lists import class_names
from lenscast.datasets.parsing.coordinates import UNIT, Size, box_around, placed, turn
from lenscast.datasets.parsing.documents import number, rotation
from lenscast.datasets.parsing.merging import Part, covered, merged
from lenscast.datasets.parsing.reading import Choices, Notes, Reading, coverage
from lenscast.datasets.parsing.resolve_paths import finder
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
_NUMBER = re.compile(r"-?[\d.,]+")
_SCORE = re.compile(r"0?[.,]\d+|1([.,]0*)?")


class _Box(NamedTuple):
    label: str
    points: list[float]  # two opposite corners, or all four
    angle: float  # clockwise about its centre


Labels = tuple[Size | None, list[_Box]]


def box_reading(tree: Tree, sheets: list[LabelSheet], choices: Choices) -> Reading | None:
    faults: list[Skipped] = []
    boxed = [(sheet, columns) for sheet in sheets if (columns := _columns(tree, sheet))]
    parts = [each for sheet, columns in boxed for each in _parts(tree, sheet, *columns, choices, faults)]
    weight = 0.7 * coverage(tree, covered(parts))
    return Reading("csv", "detect", partial(_read, tree, parts, faults), weight) if boxed else None


def _columns(tree: Tree, sheet: LabelSheet) -> tuple[str, list[int]] | None:
    for layout, patterns in _LAYOUTS:
        if all(found := [sheet.columns(pattern) for pattern in patterns]):
            # Where the image's width and the box's both have a column, the box's is the one among its other numbers.
            places = [min(each, key=lambda place: abs(place - found[0][0] - at)) for at, each in enumerate(found)]
            return "corners" if len(places) == 1 and _holds_corners(tree, sheet, places[0]) else layout, places
    return None if sheet.table.has_header or sheet.image else _unnamed_columns(sheet)


def _holds_corners(tree: Tree, sheet: LabelSheet, place: int) -> bool:
    """Whether the cells of a `bbox` column all fit their images as two corners, and many would not as a size."""
    rows, overhanging = probes([row for row in sheet.rows if row.cells[place]], 50), 0
    for row, image in zip(rows, finder(tree).find([row.cells[sheet.image] for row in rows], sheet.file), strict=True):
        try:
            left, top, right, bottom = _in_cell(row.cells[place])
            header = images.read_header(tree.peek(image or ""))
        except (ValueError, images.ImageError):
            continue
        if not (left < right <= header.width + 1 and top < bottom <= header.height + 1):
            return False
        overhanging += left + right > 1.05 * header.width or top + bottom > 1.05 * header.height
    return overhanging > max(1, len(rows) / 5)


def _unnamed_columns(sheet: LabelSheet) -> tuple[str, list[int]] | None:
    """Corners with the class after them, as keras-retinanet has it, or before, as in TensorFlow's tutorials."""
    rows = [row.cells for row in sheet.rows if any(row.cells[2:])][:200]
    if not rows or not 5 <= len(sheet.headers) <= 11:
        return None
    columns = {place: [cells[place] for cells in rows] for place in range(1, len(sheet.headers))}
    numeric = [place for place, cells in columns.items() if all(map(_NUMBER.fullmatch, cells))]
    scores = [place for place in numeric if all(map(_SCORE.fullmatch, columns[place]))]
    if all(cell in ("0", "1") for place in numeric for cell in columns[place]):  # a column for each class
        return None
    scores = [place for place in scores if len(numeric) - len(scores) >= 4 and set(columns[place]) != {"1"}]
    usable = set(numeric) - set(scores)
    if usable == set(range(1, 9)):
        layout, places = "polygon", sorted(usable)
    elif starts := [place for place in sorted(usable) if usable.issuperset(range(place, place + 4))]:
        start = max(starts, key=lambda start: _ordered([cells[start : start + 4] for cells in rows]))
        layout, places = "corners", list(range(start, start + 4))
    else:
        return None
    others = [place for place in columns if place not in places and place not in scores]
    if others[:3] == [1, 2, 3] and usable >= {1, 2}:
        sheet.headers[1:3], others = ["width", "height"], others[2:]
    if others:
        sheet.headers[min(others, key=numeric.__contains__)] = "class"
    return layout, places


def _ordered(rows: list[list[str]]) -> tuple[int, int]:
    """In how many rows the second corner lies beyond the first, and how much the columns vary."""
    boxes = [[float(re.sub(r"[.,].*", "", cell).strip("-") or 0) for cell in cells] for cells in rows]
    variety = min(len(set(column)) for column in zip(*rows, strict=True))
    return sum(box[0] < box[2] and box[1] < box[3] for box in boxes), variety


def _parts(
    tree: Tree, sheet: LabelSheet, layout: str, places: list[int], choices: Choices, faults: list[Skipped]
) -> Iterator[Part[Labels]]:
    label, size_places = sheet.label_column(choices.target, places), sheet.size_columns(places)
    angle = sheet.column("rotation|angle|theta" if layout == "centre" else "rotation")
    # 1.234 may be a thousand and more, unless every coordinate is written so.
    start = [row.cells[place] for row in sheet.rows[:50] for place in places if row.cells[place]]
    fixed = all(re.fullmatch(r"-?\d+[.,]\d{3}", cell) for cell in start)

    def read(row: Row, place: int) -> float | None:
        cell = row.cells[place]
        return (
            number(cell) if fixed and cell and place in places else row.shard.number(cell, sheet.table.columns[place])
        )

    for split, rows in sheet.by_split().items():
        found: dict[str, Labels] = {}
        for row in rows:
            try:
                if len(places) == 1:
                    values = _in_cell(row.cells[places[0]])
                else:
                    values = [value for place in places if (value := read(row, place)) is not None]
                size = [read(row, place) or 0 for place in size_places]
                turned = 0 if angle is None else rotation(row.cells[angle])
                name = "object" if label is None else row.cells[label]
                boxes = [_Box(name, _points(layout, values, len(places)), turned)] if values else []
            except ValueError as error:
                cause = str(error).partition(". ")[0]
                faults.append(Skipped(row.place, f"its box cannot be read: {cause}"))
                continue
            if boxes and not name:
                faults.append(Skipped(row.place, "its box has no class"))
                continue
            found.setdefault(row.cells[sheet.image], ((size[0], size[1]) if size else None, []))[1].extend(boxes)
        if max((max(box.points) for _, boxes in found.values() for box in boxes), default=2) <= 1.5:
            found = {name: (UNIT, boxes) for name, (_, boxes) in found.items()}
        yield sheet.part(tree, list(found), list(found.values()), split)


def _in_cell(cell: str) -> list[float]:
    """The numbers of a box, without the score that a model puts after them or before."""
    values = list(map(number, re.findall(r"[^][(),;\s]+", cell)))
    if len(values) not in (5, 9):
        return values
    return values[:-1] if 0 <= values[-1] <= 1 else values[1:] if 0 < values[0] <= 1 else values


def _points(layout: str, values: list[float], columns: int) -> list[float]:
    if len(values) not in ((4, 8) if columns == 1 else (columns,)):
        raise ValueError(f"it has {len(values)} numbers, not {max(columns, 4)}")
    if len(values) == 8 or layout == "corners":
        return values
    x, y, across, down = values
    if layout == "centre":
        x, y = x - across / 2, y - down / 2
    return [x, y, x + across, y + down]


def _to_pixels(path: str, shapes: list[Shape]) -> Size:
    try:
        header = images.read_header(path)
    except images.ImageError:
        return UNIT
    size = header.width, header.height
    for shape in shapes:
        for flat in (shape.box, *(shape.polygons or ())):
            flat[:] = [value * size[place % 2] for place, value in enumerate(flat)]
    return size


def _read(tree: Tree, parts: list[Part[Labels]], faults: list[Skipped], notes: Notes) -> Iterator[Record]:
    notes.skipped += faults
    boxed = [(each.file, boxes) for each in parts for _, boxes in each.labels]
    names = class_names(tree, ((file, box.label) for file, boxes in boxed for box in boxes), notes)
    for file, boxes in boxed:
        boxes[:] = [box._replace(label=names[file, box.label]) for box in boxes]
    angles = [box.angle for _, boxes in boxed for box in boxes if box.angle]
    radians = max(map(abs, angles), default=0) <= math.tau and any(angle % 1 for angle in angles)
    if angles:
        notes.warnings.append(f"The rotations of the boxes are read as {'radians' if radians else 'degrees'}.")
    for image, split, (size, boxes) in merged(tree, parts, notes):
        shapes = [Shape(label, box_around(points), [points] if points[4:] else None) for label, points, _ in boxes]
        if any(box.angle for box in boxes):
            if size == UNIT:  # an angle holds among pixels, not among fractions of two different sides
                size = _to_pixels(tree.absolute(image), shapes)
            for shape, box in zip(shapes, boxes, strict=True):
                turn(shape, 0 if shape.polygons else math.degrees(box.angle) if radians else box.angle)
        if record := placed(tree.absolute(image), shapes, size, notes):
            record.split = split
            yield record
