"""A table of numbers and categories, in CSV files or workbooks. It is written as one CSV file for each split."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from lenscast.core.errors import LenscastError
from lenscast.core.file_tree import FileTree
from lenscast.core.parallel import iterating
from lenscast.core.tables.cells import MISSING, Cell
from lenscast.core.tables.dates import are_dates, parse_dates
from lenscast.core.tables.table import TABLE_SUFFIXES, Row, Table
from lenscast.core.tables.workbook import TableSheet, sheets_in
from lenscast.core.tables.writing import write_csv
from lenscast.datasets.formats.write_job import WriteJob
from lenscast.datasets.parsing.folder_names import split_of
from lenscast.datasets.parsing.reading import ChoiceNeeded, FormatCandidate, ReadNotes, ReadOptions
from lenscast.labels.records import Record

_SUFFIXES = (*TABLE_SUFFIXES, ".csv.gz", ".tsv.gz")
_SHEET_ROWS = 10_000_000  # the rows of a workbook's second sheet are numbered from here, and so on
_MAX_BAD_ROW_FRACTION = 0.05  # with more than this share of rows unreadable, the rest would not stand for the table


def detect(tree: FileTree, choices: ReadOptions) -> Iterator[FormatCandidate]:
    files = [path for path in tree.with_suffixes(*TABLE_SUFFIXES, ".gz") if path.lower().endswith(_SUFFIXES)]
    if not files and (choices.target or choices.format):
        files = [tree.only] if tree.only else tree.with_suffixes(".txt", ".data", ".dat")
    if files:
        weight = 0.4 if choices.target else 0.08
        yield FormatCandidate("table", "regress", partial(_read, tree, files, choices.target), weight, fallback=True)


def _shards(tree: FileTree, files: list[str], target: str | None, notes: ReadNotes) -> list[TableSheet]:
    """Choose the table's files and sheets: the largest group with the same columns, the target among them."""
    filled = [file for file in files if len(files) == 1 or tree.head(file).strip()]
    sheets = [sheet for file in filled for sheet in sheets_in(Path(tree.absolute(file)))]
    if not sheets:
        raise LenscastError(f"{tree.absolute(files[0])} is empty.")
    wanted, groups = (target or "").strip().casefold(), defaultdict(list)
    for sheet in sheets:
        try:
            groups[frozenset(name.casefold() for name in Table(sheet).columns)].append(sheet)
        except LenscastError:  # a sheet of notes need not be a table
            heads = {cell.casefold() for _, cells in (sheet.rows or [])[:100] for cell in cells}
            if not sheet.name or (wanted and wanted in heads) or (sheet is sheets[-1] and not groups):
                raise
    best = max(groups, key=lambda names: (wanted in names, len(names) > 2, len(groups[names]), len(names)))
    first = groups[best][0]
    alternatives = [each[0] for names, each in groups.items() if wanted in names and names != best]
    if alternative := next(
        (each for each in alternatives if each.path == first.path and _similar_in_size(each, first)), None
    ):
        raise LenscastError(
            f"The sheets '{first.name}' and '{alternative.name}' of {first.path} both have the column '{target}', but "
            "their other columns differ. Hide the sheet that is not meant."
        )
    chosen = set(groups[best])
    for sheet in sheets:
        if sheet not in chosen:
            notes.skip(str(sheet), f"its columns are not those of {first.name or first.path.name}")
    return groups[best]


def _similar_in_size(other: TableSheet, chosen: TableSheet) -> bool:
    """Whether the other is too long to be a mere summary of the chosen one."""
    return 4 * len(other.rows or ()) > len(chosen.rows or ())


def _date_columns(table: Table, texts: list[str]) -> list[str]:
    with iterating(table.cells()) as rows:
        start = [row.cells for row in itertools.islice(rows, 2000)]
    return [name for at, name in enumerate(table.columns) if name in texts and are_dates(row[at] for row in start)]


def _require_dates(row: Row, values: dict[str, Cell], columns: list[str]) -> None:
    """Check the dates, which are stored as written. The model decides the order of day and month."""
    for name in columns:
        if (text := str(values[name])).lower() not in MISSING and not parse_dates(text):
            raise LenscastError(f"{row.place}, column '{name}': '{text:.40}' is not a date.")


def _read(tree: FileTree, files: list[str], target: str | None, notes: ReadNotes) -> Iterator[Record]:
    table = Table(_shards(tree, files, target, notes))
    types: dict[str, type] = {name: str if kind is str else float for name, kind in table.infer_types().items()}
    numbers = [name for name, kind in types.items() if kind is float]
    if not numbers:
        raise LenscastError(f"{table.shards[0].sheet} has no column of numbers to predict, and names no images.")
    if not target:
        raise ChoiceNeeded(f"Say which column to predict, with --target: {', '.join(numbers)}.", "target", numbers)
    target = table.column(target)
    if target not in numbers:
        message = f"The column '{target}' holds text, and a table's target is a number: {', '.join(numbers)}."
        raise ChoiceNeeded(message, "target", numbers)
    notes.details = {"target": target, "columns": {name: "number" if name in numbers else "text" for name in types}}
    decode = table.decoder(types, dict.fromkeys(types))
    count, errors, dates = 0, [], _date_columns(table, [name for name in types if name not in numbers])
    sheets_read: Counter[str] = Counter()
    for shard in table.shards:
        path = str(shard.path)
        split, start = split_of(f"{tree.relative(path)}/{shard.sheet.name}"), _SHEET_ROWS * sheets_read[path]
        sheets_read[path] += 1
        for row in table.cells(shard):
            count += 1
            try:
                values = decode(row)
                _require_dates(row, values, dates)
            except LenscastError as error:
                errors.append(error)
                notes.skip(row.place, str(error).removeprefix(f"{row.place}, ").rstrip("."))
                continue
            if values[target] is None:
                notes.skip(row.place, f"its '{target}' is blank")
            else:
                yield Record(path, start + row.number, split=split, values=dict(values))
    if len(errors) > max(1, _MAX_BAD_ROW_FRACTION * count):
        raise LenscastError(f"{len(errors):,} of {count:,} rows cannot be read. The first is {errors[0]}")


def write(job: WriteJob) -> None:
    columns, total = list(job.project.details["columns"]), job.project.index.count()

    def rows(split: str) -> Iterator[list[Cell]]:
        for record in job.project.index.records(split):
            job.written += 1
            job.progress("Writing rows", job.written, total)
            cells = map((record.values or {}).get, columns)
            yield [
                int(cell) if isinstance(cell, float) and abs(cell) < 1e15 and cell.is_integer() else cell
                for cell in cells
            ]

    for split in job.project.index.split_counts():
        write_csv(job.folder / f"{split}.csv", columns, rows(split))
