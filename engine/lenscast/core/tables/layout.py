"""Detects the layout of a CSV file or a sheet: its delimiter, its header, and any title above it."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Generator
from dataclasses import dataclass

from lenscast.core.errors import LenscastError
from lenscast.core.images import SUFFIX
from lenscast.core.parallel import iterating
from lenscast.core.tables.cells import MISSING, parse_number, unescape_formula
from lenscast.core.tables.dates import parse_dates
from lenscast.core.tables.workbook import NumberedRow, TableSheet
from lenscast.core.text_files import MAX_LINE, read_lines

_SAMPLE_ROWS = 100  # rows that decide the layout
_MAX_PATH_LENGTH = 4096  # characters of a path
_DELIMITERS = "\t;|,"  # the comma loses a tie, since it is also a decimal mark
_TOTALS = ("total", "totals", "grand total", "sum")
_DATE_OR_FILE = re.compile(rf"\d+[-./]\d+[-./]\d.*|.+{SUFFIX.pattern}", re.IGNORECASE)


@dataclass(frozen=True)
class TableLayout:
    delimiter: str
    header: list[str] | None
    start: int  # the number of the first row that may hold data
    used: list[int]  # the positions of the columns; a table may have empty ones around it


def split_rows(sheet: TableSheet, delimiter: str) -> Generator[NumberedRow, None, None]:
    """Yield the non-blank rows with stripped cells, numbered as in a spreadsheet."""
    if sheet.rows is not None:
        yield from ((number, cells.copy()) for number, cells in sheet.rows)
        return
    number, path = 0, sheet.path
    with iterating(read_lines(path)) as lines:
        try:
            for number, row in enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True), 1):
                cells = [unescape_formula(cell.strip()) if "'" in cell else cell.strip() for cell in row]
                if any(cells):
                    yield number, cells
        except csv.Error as error:
            raise LenscastError(
                f"{path}, row {number + 1} is not valid CSV ({error}). Look there for an unpaired quotation mark."
            ) from None


def find_layout(sheet: TableSheet, delimiter: str | None = None, header: bool | None = None) -> TableLayout:
    csv.field_size_limit(max(MAX_LINE, csv.field_size_limit()))  # a mask's run lengths can take megabytes
    if sheet.rows is None:
        with iterating(read_lines(sheet.path)) as lines:
            head = list(itertools.islice((line for line in lines if line.strip()), _SAMPLE_ROWS))
    else:
        head, delimiter = [], ","
    declared = re.fullmatch(r'"?sep=(.)"?', head[0].rstrip("\r\n")) if head else None  # a first line that Excel obeys
    separator = delimiter or (declared[1] if declared else _find_delimiter(head))
    with iterating(split_rows(sheet, separator)) as numbered:
        rows = list(itertools.islice(numbered, bool(declared), _SAMPLE_ROWS))
    if not rows:
        raise LenscastError(f"{sheet} is empty.")
    top, named = _find_first_row(rows, header)
    body = [cells for _, cells in rows[top:]]
    if top and not named and not delimiter and all(re.fullmatch(r"-?\d+(,\d+)?", line.strip()) for line in head[top:]):
        raise LenscastError(
            f"{sheet} could be two columns, or one column with decimal commas. "
            "Name both columns in its first row, or save it with decimal points."
        )
    width = len(body[0]) if named else max(map(len, body))
    used = [index for index in range(width) if any(any(cells[index : index + 1]) for cells in body)]
    if not named:
        return TableLayout(separator, None, rows[top][0], used)
    last_heading = top + _has_units(body)
    return TableLayout(separator, [body[0][index] for index in used], rows[last_heading][0] + 1, used)


def is_total(cells: list[str]) -> bool:
    """Whether a table's last row sums up the others."""
    first, *rest = filter(None, cells)
    return first.lower().rstrip(":") in _TOTALS and bool(rest) and all(map(parse_number, rest))


def _has_units(table: list[list[str]]) -> bool:
    """Whether the row under the header holds units: dashes, '$', '[mm]', or words above several columns of numbers."""
    if len(table) < 3 or any(_is_data(cell) or re.match(r"\W*\d", cell) for cell in table[1]):
        return False
    if not "".join(table[1]).strip("-$€£¥₹%"):
        return True
    bracketed = all(re.fullmatch(r"\[.*]|\(.*\)", cell) for cell in table[1] if cell)
    return len(_data_column_heads(table[1:])) >= (1 if bracketed else 2)


def _find_delimiter(lines: list[str]) -> str:
    """Choose the delimiter that gives the longest run of rows of one width."""

    def longest_run(delimiter: str) -> int:
        try:
            widths = [len(row) for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)]
        except csv.Error:
            return 0
        if 2 * widths.count(1) > len(widths) and 1 in widths[-2:]:  # it merely occurs in the text of some cells
            return 0
        return max((len(list(run)) for width, run in itertools.groupby(widths) if width > 1), default=0)

    best = max(_DELIMITERS, key=longest_run)
    return best if longest_run(best) else ","


def _find_first_row(rows: list[NumberedRow], header: bool | None) -> tuple[int, bool]:
    """Return the index of the table's first row, and whether that row is a header."""
    table = [cells for _, cells in rows]
    reach = [max(index for index, cell in enumerate(cells) if cell) + 1 for cells in table]
    usual = Counter(reversed(reach)).most_common(1)[0][0]
    top = next(row for row in range(len(table)) if reach[row] >= usual)
    if header is not False:
        # A title can be as wide as a narrow table. Then a blank row and the real header follow it.
        for row in range(top + 1, min(top + 5, len(table))):
            if rows[row][0] > rows[row - 1][0] + 1 and reach[row] >= usual and _has_words_above_data(table[row:]):
                return row, True
        if header or _is_header(table[top:]):
            return top, True
    # With no header below it, a short row is a title only if it looks like nothing else.
    top = next(row for row, cells in enumerate(table) if row == top or reach[row] > 1 or _is_data(cells[0]))
    return top, header is None and _is_header(table[top:])


def _is_data(cell: str) -> bool:
    return len(cell) < _MAX_PATH_LENGTH and bool(
        parse_number(cell) or parse_dates(cell) or _DATE_OR_FILE.fullmatch(cell)
    )


def _columns(table: list[list[str]]) -> list[tuple[str, list[str]]]:
    """Pair each filled cell of the first row with the filled cells below it."""
    columns = itertools.zip_longest(*table[:20], fillvalue="")
    return [
        (first, [cell for cell in below if cell.lower() not in MISSING])
        for first, *below in columns
        if first.lower() not in MISSING
    ]


def _data_column_heads(table: list[list[str]]) -> list[str]:
    return [first for first, below in _columns(table) if 5 * sum(map(_is_data, below)) > 3 * len(below)]


def _has_words_above_data(table: list[list[str]]) -> bool:
    """Whether the first row has words above the numbers, dates or file names, more often than not."""
    tops = _data_column_heads(table)
    words = sum(not _is_data(first) for first in tops)
    years = sum(bool(re.fullmatch(r"(19|20)\d\d", first)) for first in tops)
    return words > 0 and 2 * words > len(tops) - years


def _is_header(table: list[list[str]]) -> bool:
    return _has_words_above_data(table) or not any(
        _is_data(first) or first in below for first, below in _columns(table)
    )
