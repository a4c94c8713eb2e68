"""A spreadsheet with a column of images, and beside it labels, boxes or masks."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from lenscast.core.file_tree import Tree
from lenscast.core.filenames import suffix_of
from lenscast.core.images import SUFFIXES
from lenscast.datasets.formats.csv.boxes import box_reading
from lenscast.datasets.formats.csv.run_lengths import runs_reading
from lenscast.datasets.formats.csv.sheets import IMAGE, SPLIT, LabelSheet, label_sheets
from lenscast.datasets.formats.folders import has_classes
from lenscast.datasets.parsing.class_lists import JOINED, joined
from lenscast.datasets.parsing.mask_layers import Layers, are_binary, layered_records
from lenscast.datasets.parsing.mask_legends import without_label_words
from lenscast.datasets.parsing.merging import Part, covered, merged
from lenscast.datasets.parsing.reading import ChoiceNeeded, Choices, Notes, Reading, coverage
from lenscast.datasets.parsing.resolve_paths import Finder
from lenscast.datasets.parsing.value_labels import value_readings
from lenscast.labels.records import JOINER, Record

_MARKED = "class columns"  # what the labels are called where each class has a column, with these cells:
_YES = frozenset({"1", "1.0", "true", "x"})
_NO = frozenset({"0", "0.0", "false", ""})


def detect(tree: Tree, choices: Choices) -> Iterator[Reading]:
    def read(reading: Reading, notes: Notes) -> Iterable[Record]:
        for sheet in sheets:
            sheet.note_unknown_splits(notes)
        return reading.read(notes)

    sheets = label_sheets(tree)
    return (replace(reading, read=partial(read, reading)) for reading in _readings(tree, sheets, choices))


def _readings(tree: Tree, sheets: list[LabelSheet], choices: Choices) -> Iterator[Reading]:
    shaped = [
        found for reader in (box_reading, runs_reading, _layers_reading) if (found := reader(tree, sheets, choices))
    ]
    yield from shaped
    if sheets and not any(reading.task == "detect" or not choices.target for reading in shaped):
        parts, hint = [], ""
        for sheet in sheets:
            values, name = _values(tree, sheet, choices.target)
            hint = hint or name
            for split, rows in sheet.by_split().items():
                labels = [values[row.number] for row in rows]
                parts.append(sheet.part(tree, [row.cells[sheet.image] for row in rows], labels, split, not any(labels)))
        for reading in value_readings("csv", 0.6 if shaped else 0.7, tree, choices, parts, [], hint):
            yield replace(reading, read=partial(_noting_joined, reading)) if hint == _MARKED else reading


def _noting_joined(reading: Reading, notes: Notes) -> Iterator[Record]:
    for record in reading.read(notes):
        if JOINER in (record.label or ""):
            notes.tally(JOINED, Path(record.path).name)
        yield record


def _values(tree: Tree, sheet: LabelSheet, target: str | None) -> tuple[dict[int, str], str]:
    """The label in each row, and what the sheet calls it."""
    place = sheet.label_column(target)
    others = [at for at in range(len(sheet.headers)) if at not in (sheet.image, sheet.column(SPLIT))]
    others = [at for at in others if len(others) == 1 or not IMAGE.fullmatch(sheet.headers[at])]
    if place is None and len(others) == 1 and not (_measures(sheet, others[0]) and has_classes(tree)):
        place = others[0]
    if place is not None:
        return {row.number: row.cells[place] for row in sheet.rows}, sheet.headers[place]
    names = sheet.table.columns
    if any(row.cells[at].lower() not in _YES | _NO for row in sheet.rows for at in others):
        choices = [names[at] for at in others]
        message = f"Say which column of {sheet.file} holds the labels, with --target: {', '.join(choices)}."
        raise ChoiceNeeded(message, "target", choices)
    marked = {row.number: [names[at] for at in others if row.cells[at].lower() in _YES] for row in sheet.rows}
    return {number: joined(classes) for number, classes in marked.items()}, _MARKED


def _measures(sheet: LabelSheet, place: int) -> bool:
    """Whether a named column holds numbers that seldom repeat, such as the sizes of the files."""
    cells = [row.cells[place] for row in sheet.rows[:1000]]
    numbers = all(re.fullmatch(r"[-\d.,]*", cell) for cell in cells)
    return sheet.table.has_header and numbers and 2 * len(set(cells)) > len(cells)


def _layers_reading(tree: Tree, sheets: list[LabelSheet], choices: Choices) -> Reading | None:
    """Sheets that name a binary mask for each class of an image: a row for each, or a column."""
    parts = [] if choices.masks not in (None, "binary") else [each for sheet in sheets for each in _layers(tree, sheet)]
    pairs = [
        (image, mask)
        for each in parts
        for image, layers in zip(each.images, each.labels, strict=True)
        for mask in layers
        if image
    ]
    if len(pairs) <= covered(parts) or not are_binary(tree, pairs):
        return None

    def read(notes: Notes) -> Iterator[Record]:
        entries = merged(tree, parts, notes, {mask for _, mask in pairs})
        return layered_records(tree, [(image, layers, split) for image, split, layers in entries], notes)

    return Reading("csv", "segment", read, 0.7 * coverage(tree, covered(parts) + len(pairs)))


def _layers(tree: Tree, sheet: LabelSheet) -> Iterator[Part[Layers]]:
    cells = {place: [row.cells[place] for row in sheet.rows if row.cells[place]] for place in sheet.columns(".*")}
    places = [place for place, own in cells.items() if own and all(suffix_of(cell) in SUFFIXES for cell in own)]
    column = sheet.label_column(None, places)
    for split, rows in sheet.by_split().items() if places else ():
        found: dict[str, Layers] = {row.cells[sheet.image]: {} for row in rows}
        part = sheet.part(tree, list(found), list(found.values()), split)
        among = Finder(tree, without=set(part.images))
        for place in places:
            filled = [row for row in rows if row.cells[place]]
            for row, mask in zip(filled, among.find([row.cells[place] for row in filled], sheet.file), strict=True):
                label = "" if column is None else row.cells[column]
                label = without_label_words(sheet.table.columns[place]) if len(places) > 1 else label
                found[row.cells[sheet.image]][mask or row.cells[place]] = label
        yield part
