"""A table in one CSV file or workbook or in many, and the types of its columns."""

import itertools
import re
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from lenscast.core.errors import LenscastError, suggestion
from lenscast.core.parallel import iterating
from lenscast.core.tables.cells import MISSING, Cell, parse_number
from lenscast.core.tables.shard import Shard
from lenscast.core.tables.workbook import WORKBOOK_SUFFIXES, TableSheet, sheets_in

Source = str | PathLike[str] | TableSheet

TABLE_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES)

_INTEGER = re.compile(r"[+-]?\d{1,18}")  # fits 64 bits
_CODE = re.compile(r"0\d+|\d{19,}")  # a number would lose its zeros or its last digits


class Row(NamedTuple):
    shard: Shard
    number: int  # as a spreadsheet shows it
    cells: list[str]  # one for each of the table's columns

    @property
    def place(self) -> str:
        return f"{self.shard.sheet}, row {self.number}"


class Table:
    """Reads only the start of each file until rows are asked for. What is not given is found from the content.

    Without a header or `names`, the columns are called column_1, column_2, ... Of a workbook, the sheets are read
    that have every column in `having`; without it, those that hold more than notes.
    """

    def __init__(
        self,
        paths: Source | Iterable[Source],
        *,
        header: bool | None = None,
        names: Sequence[str] | None = None,
        delimiter: str | None = None,
        decimal: str | None = None,
        having: Collection[str] = (),
    ) -> None:
        if decimal not in (None, ".", ","):
            raise LenscastError(f"The decimal mark is '.' or ',', not {decimal!r}.")
        if delimiter is not None and len(delimiter) != 1:
            raise LenscastError(f"The delimiter is one character, not {delimiter!r}.")
        files = [paths] if isinstance(paths, str | PathLike | TableSheet) else paths
        opener = partial(Shard, header=header, names=names, delimiter=delimiter, decimal=decimal)
        self.shards = [shard for file in files for shard in _shards_of(file, opener, having)]
        if not self.shards:
            raise LenscastError("A table needs at least one file.")
        first = self.shards[0]
        for shard in self.shards[1:]:
            shard.follow(first)
        self.columns = first.columns
        self.has_header = first.layout.header is not None

    def column(self, name: str) -> str:
        """Return the table's own spelling of a column's name."""
        for column in sorted(self.columns, key=name.__ne__):
            if column.casefold() == name.strip().casefold():
                return column
        hint = suggestion(name, self.columns) or f" Its columns are: {', '.join(self.columns)}."
        raise LenscastError(f"{self.shards[0].sheet} has no column named '{name}'.{hint}")

    def cells(self, shard: Shard | None = None) -> Generator[Row, None, None]:
        """Yield the rows as text, of one shard or of all."""
        for each in [shard] if shard else self.shards:
            with iterating(each.cells()) as rows:
                for number, cells in rows:
                    yield Row(each, number, cells)

    def infer_types(self, rows: int | None = 2000) -> dict[str, type]:
        """Infer int, float or str for each column, from this many rows across the shards. None reads them all."""
        share = rows and max(rows // len(self.shards), 10)
        tallies = [_CellTypeCounts() for _ in self.columns]
        for shard in self.shards:
            with iterating(shard.cells()) as numbered:
                for _, cells in itertools.islice(numbered, share):
                    for tally, cell, column in zip(tallies, cells, self.columns, strict=True):
                        tally.add(cell if tally.fractional else _without_grouping(shard, cell, column))
        return {column: tally.kind() for column, tally in zip(self.columns, tallies, strict=True)}

    def decoder(
        self,
        types: Mapping[str, type] | None = None,
        defaults: Mapping[str, Cell] | None = None,
        select: Sequence[str] | None = None,
    ) -> Callable[[Row], dict[str, Cell]]:
        """Return a thread-safe function that converts a row to its values by column.

        Types that are not given are inferred. A blank becomes its column's default, which may be None.
        """
        kinds = {self.column(name): kind for name, kind in (types or {}).items()}
        fills = {self.column(name): value for name, value in (defaults or {}).items()}
        chosen = self.columns if select is None else [self.column(name) for name in select]
        if not kinds.keys() >= set(chosen):
            inferred = self.infer_types()
            for column, value in fills.items():  # a default of 0.5 or 'unknown' widens its column's type
                if isinstance(value, str) or (isinstance(value, float) and inferred[column] is int):
                    inferred[column] = str if isinstance(value, str) else float
            kinds = inferred | kinds
        for column in chosen:
            kind, value = kinds[column], fills.get(column)
            if kind not in (int, float, str):
                raise LenscastError(f"The type of column '{column}' must be int, float or str, not {kind!r}.")
            if value is not None:
                if isinstance(value, str) != (kind is str) or (kind is int and not float(value).is_integer()):
                    raise LenscastError(f"Column '{column}' holds {kind.__name__}, so {value!r} cannot be its default.")
                fills[column] = kind(value)
        plan = [(column, self.columns.index(column), kinds[column]) for column in chosen]

        def decode(row: Row) -> dict[str, Cell]:
            values: dict[str, Cell] = {}
            try:
                for column, index, kind in plan:
                    value = _parse(row.shard, row.cells[index], column, kind)
                    if value is None and column not in fills:
                        raise ValueError("the cell is blank. Fill it in, or give the column a default.")
                    values[column] = fills[column] if value is None else value
            except ValueError as error:
                raise LenscastError(f"{row.place}, column '{column}': {error}") from None
            return values

        return decode

    def rows(
        self,
        types: Mapping[str, type] | None = None,
        defaults: Mapping[str, Cell] | None = None,
        select: Sequence[str] | None = None,
    ) -> Generator[dict[str, Cell], None, None]:
        """Yield every row as `decoder` converts it."""
        decode = self.decoder(types, defaults, select)
        with iterating(self.cells()) as rows:
            yield from map(decode, rows)


def _shards_of(source: Source, opener: Callable[[TableSheet], Shard], having: Collection[str]) -> list[Shard]:
    sheets = [source] if isinstance(source, TableSheet) else sheets_in(Path(source))
    if len(sheets) == 1:
        return [opener(sheets[0])]
    wanted = {name.strip().casefold() for name in having}

    def fits(sheet: TableSheet) -> bool:
        rows = [cells for _, cells in (sheet.rows or [])[:100]]
        if wanted:
            return any(wanted <= set(map(str.casefold, cells)) for cells in rows)
        return sum(sum(map(bool, cells)) > 1 for cells in rows) > 1

    shards = [opener(sheet) for sheet in filter(fits, sheets)]
    if not shards and wanted:
        raise LenscastError(f"No sheet of {sheets[0].path} has the columns {', '.join(having)}.")
    shards = shards or list(map(opener, sheets))
    if len({frozenset(map(str.casefold, shard.columns)) for shard in shards}) > 1:
        listed = ", ".join(f"'{shard.sheet.name}'" for shard in shards)
        raise LenscastError(
            f"{sheets[0].path} holds different tables in its sheets {listed}. Hide the sheets that are not meant, "
            "or save the one that is as a file of its own."
        )
    return shards


def _parse(shard: Shard, text: str, column: str, kind: type) -> Cell:
    if kind is str:
        return str(text) or None
    if kind is int and _INTEGER.fullmatch(text):
        return int(text)
    value = shard.number(text, column)
    if kind is float or value is None:
        return value
    if not value.is_integer():
        raise ValueError(f"'{text}' is not a whole number. Correct the cell, or give the column the type float.")
    return int(value)


def _without_grouping(shard: Shard, text: str, column: str) -> str:
    """Return the digits of a whole number such as $250,000, and any other cell unchanged."""
    digits = re.sub(r"\D", "", text)
    with suppress(ValueError):
        if digits != text and 0 < int(digits) == abs(shard.number(text, column) or 0):
            return digits
    return text


class _CellTypeCounts:
    """Counts the kinds of cell in one column."""

    def __init__(self) -> None:
        self.whole = self.fractional = self.words = self.codes = 0

    def add(self, cell: str) -> None:
        if _CODE.fullmatch(cell):
            self.codes += 1
        elif _INTEGER.fullmatch(cell):
            self.whole += 1
        elif cell.replace(".", "", 1).removeprefix("-").isdecimal() or parse_number(cell):
            self.fractional += 1
        elif cell.lower() not in MISSING:
            self.words += 1

    def kind(self) -> type:
        # A few words among many numbers are typing errors. They are reported, and do not make categories of the rest.
        if (self.codes and not self.fractional) or 4 * self.words > self.whole + self.fractional:
            return str
        return int if self.whole and not self.fractional else float
