"""A spreadsheet with a column of images, and beside it labels, boxes or masks."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from lenscast.core.file_tree import FileTree
from lenscast.core.filenames import suffix_of
from lenscast.core.images import SUFFIXES
from lenscast.datasets.formats.csv.boxes import detect_boxes
from lenscast.datasets.formats.csv.class_columns import detect_class_columns
from lenscast.datasets.formats.csv.run_lengths import detect_run_lengths
from lenscast.datasets.formats.csv.sheets import IMAGE_HEADER, SPLIT_HEADER, LabelSheet, label_sheets
from lenscast.datasets.formats.folders import has_classes
from lenscast.datasets.parsing.mask_layers import Layers, are_binary, layered_records
from lenscast.datasets.parsing.mask_legends import without_label_words
from lenscast.datasets.parsing.merging import FileEntries, count_images, merge_entries
from lenscast.datasets.parsing.predictions import detect_predictions, holds_predictions
from lenscast.datasets.parsing.reading import ChoiceNeeded, FormatCandidate, ReadNotes, ReadOptions, coverage
from lenscast.datasets.parsing.resolve_paths import ImageResolver
from lenscast.datasets.parsing.value_labels import detect_values
from lenscast.labels.records import Record

_NUMBERED_LABEL = re.compile(r"(label|tag|class|defect)\d")  # of columns that each hold one of an image's labels


def detect(tree: FileTree, choices: ReadOptions) -> Iterator[FormatCandidate]:
    def read(candidate: FormatCandidate, notes: ReadNotes) -> Iterable[Record]:
        for sheet in sheets:
            sheet.note_problems(notes)
        return candidate.read(notes)

    found = label_sheets(tree)
    sheets = [sheet for sheet in found if not holds_predictions(sheet)]
    yield from detect_predictions(tree, list(filter(holds_predictions, found)))
    yield from (replace(candidate, read=partial(read, candidate)) for candidate in _candidates(tree, sheets, choices))


def _candidates(tree: FileTree, sheets: list[LabelSheet], choices: ReadOptions) -> Iterator[FormatCandidate]:
    shaped = [
        found
        for reader in (detect_boxes, detect_run_lengths, _detect_mask_columns)
        if (found := reader(tree, sheets, choices))
    ]
    yield from shaped
    if not shaped and (by_column := detect_class_columns(tree, sheets, choices)):
        yield from by_column
    elif sheets and not any(candidate.task == "detect" or not choices.target for candidate in shaped):
        parts, hint = [], ""
        for sheet in sheets:
            values, name = _row_labels(tree, sheet, choices.target)
            hint = hint or name
            for split, rows in sheet.by_split().items():
                labels = [values[row.number] for row in rows]
                parts.append(sheet.part(tree, [row.cells[sheet.image] for row in rows], labels, split, not any(labels)))
        yield from detect_values("csv", 0.6 if shaped else 0.7, tree, choices, parts, [], hint)


def _row_labels(tree: FileTree, sheet: LabelSheet, target: str | None) -> tuple[dict[int, str], str]:
    """Return the label of each row, and the name of the label column."""
    index = sheet.label_column(target)
    others = [at for at in range(len(sheet.headers)) if at not in (sheet.image, sheet.column(SPLIT_HEADER))]
    others = [at for at in others if len(others) == 1 or not IMAGE_HEADER.fullmatch(sheet.headers[at])]
    if index is None and len(others) == 1 and not (_is_measurement(sheet, others[0]) and has_classes(tree)):
        index = others[0]
    if index is not None:
        return {row.number: row.cells[index] for row in sheet.rows}, sheet.headers[index]
    numbered = sheet.columns(_NUMBERED_LABEL)
    if not numbered and any(row.cells[at] for row in sheet.rows for at in others):
        choices = [sheet.table.columns[at] for at in others]
        message = f"Say which column of {sheet.file} holds the labels, with --target: {', '.join(choices)}."
        raise ChoiceNeeded(message, "target", choices)
    return {row.number: ";".join(filter(None, (row.cells[at] for at in numbered))) for row in sheet.rows}, "classes"


def _is_measurement(sheet: LabelSheet, index: int) -> bool:
    """Whether a named column holds numbers that seldom repeat, such as the sizes of the files."""
    cells = [row.cells[index] for row in sheet.rows[:1000]]
    numbers = all(re.fullmatch(r"[-\d.,]*", cell) for cell in cells)
    return sheet.table.has_header and numbers and 2 * len(set(cells)) > len(cells)


def _detect_mask_columns(tree: FileTree, sheets: list[LabelSheet], choices: ReadOptions) -> FormatCandidate | None:
    """Detect sheets that name a binary mask for each class of an image, in a row or a column each."""
    parts = (
        []
        if choices.masks not in (None, "binary")
        else [each for sheet in sheets for each in _mask_entries(tree, sheet)]
    )
    pairs = [
        (image, mask)
        for each in parts
        for image, layers in zip(each.images, each.labels, strict=True)
        for mask in layers
        if image
    ]
    if len(pairs) <= count_images(parts) or not are_binary(tree, pairs):
        return None

    def read(notes: ReadNotes) -> Iterator[Record]:
        entries = merge_entries(tree, parts, notes, {mask for _, mask in pairs})
        return layered_records(tree, [(image, layers, split) for image, split, layers in entries], notes)

    return FormatCandidate("csv", "segment", read, 0.7 * coverage(tree, count_images(parts) + len(pairs)))


def _mask_entries(tree: FileTree, sheet: LabelSheet) -> Iterator[FileEntries[Layers]]:
    cells = {index: [row.cells[index] for row in sheet.rows if row.cells[index]] for index in sheet.columns(".*")}
    indices = [index for index, own in cells.items() if own and all(suffix_of(cell) in SUFFIXES for cell in own)]
    column = sheet.label_column(None, indices)
    for split, rows in sheet.by_split().items() if indices else ():
        found: dict[str, Layers] = {row.cells[sheet.image]: {} for row in rows}
        part = sheet.part(tree, list(found), list(found.values()), split)
        among = ImageResolver(tree, without=set(part.images))
        for index in indices:
            filled = [row for row in rows if row.cells[index]]
            for row, mask in zip(filled, among.find([row.cells[index] for row in filled], sheet.file), strict=True):
                label = "" if column is None else row.cells[column]
                label = without_label_words(sheet.table.columns[index]) if len(indices) > 1 else label
                found[row.cells[sheet.image]][mask or row.cells[index]] = label
        yield part
