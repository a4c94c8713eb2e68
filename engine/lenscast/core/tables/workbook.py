"""The sheets of an Excel or OpenDocument workbook, with each cell as the text that a CSV file would hold."""

import datetime
import re
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lenscast.core.errors import LenscastError
from lenscast.core.tables.cells import unescape_formula

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MAX_UNPACKED = 2 * 2**30  # bytes
MAX_CELLS = 50_000_000  # from a sheet's first filled cell to its last, all of which the library holds in memory

_FILLED = re.compile(rb'<(?:\w+:)?c\s[^<>]{0,200}?\br="([A-Z]{1,3})(\d{1,10})"[^<>]{0,200}(?<!/)>')

NumberedRow = tuple[int, list[str]]


class NumericCell(str):
    """The text of a cell that the workbook holds as a number, so that its point is certainly a decimal mark."""

    __slots__ = ()


@dataclass(frozen=True)
class TableSheet:
    """A CSV file, or one sheet of a workbook."""

    path: Path
    name: str = ""
    rows: list[NumberedRow] | None = field(default=None, repr=False, compare=False)  # a CSV file's are read when needed

    def __str__(self) -> str:
        return f"{self.path}, sheet '{self.name}'" if self.name else str(self.path)


def sheets_in(path: Path) -> list[TableSheet]:
    """Return a workbook's visible, non-empty sheets. Any other file is one sheet."""
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        return [TableSheet(path)]
    import python_calamine as calamine  # a device that only runs bundles does without it

    try:
        _check_size(path)
        with path.open("rb") as file, calamine.load_workbook(file) as book:  # by its content, whatever its suffix
            names = [
                each.name
                for each in book.sheets_metadata
                if each.typ == calamine.SheetTypeEnum.WorkSheet and each.visible == calamine.SheetVisibleEnum.Visible
            ]
            merges = path.suffix.lower() != ".ods"  # the library cannot read them there
            sheets = [
                TableSheet(path, n, _rows(book.get_sheet_by_name(n, load_merged_cells=merges), merges)) for n in names
            ]
    except calamine.PasswordError:
        raise LenscastError(f"{path} is protected by a password. Save a copy without one.") from None
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise LenscastError(
            f"{path} cannot be read as a workbook ({error}). Open it in a spreadsheet, and save it as .xlsx or CSV."
        ) from None
    if not any(sheet.rows for sheet in sheets):
        raise LenscastError(f"{path} is empty.")
    return [sheet for sheet in sheets if sheet.rows]


def _check_size(path: Path) -> None:
    """The library ends the process when memory runs out, as one stray cell in a sheet's far corner would make it."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED:
            raise LenscastError(f"{path} unpacks to over {MAX_UNPACKED >> 30} GB. Save its table as CSV.")
        for name in archive.namelist():
            if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                continue
            column, row, rest = b"A", 1, b""
            with archive.open(name) as part:
                while block := part.read(1 << 20):
                    cells, rest = _FILLED.findall(rest + block), block[-500:]
                    column = max({column, *(cell[0] for cell in cells)}, key=lambda each: (len(each), each))
                    row = max([row, *(int(cell[1]) for cell in cells)])
            if row * sum((letter - 64) * 26**index for index, letter in enumerate(column[::-1])) > MAX_CELLS:
                raise LenscastError(
                    f"{path} has a sheet that reaches to column {column.decode()} and row {row:,}, which is over "
                    f"{MAX_CELLS:,} cells. Clear the cells outside its table, or save the table as CSV."
                )


def _rows(sheet: "CalamineSheet", merges: bool) -> list[NumberedRow]:
    grid: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges if merges else ():
        if left == right and top < len(grid) and left < len(grid[top]):  # one value that stands for several rows
            for row in grid[top + 1 : bottom + 1]:
                row[left] = grid[top][left] if any(cell != "" for cell in row) else ""
    texts = (list(map(_text, row)) for row in grid)
    return [(number, cells) for number, cells in enumerate(texts, 1) if any(cells)]


def _text(cell: object) -> str:
    match cell:
        case str():
            return unescape_formula(cell.strip())
        case bool():
            return str(cell).upper()
        case int() | float():
            return NumericCell(int(cell) if abs(cell) < 1e18 and cell == int(cell) else cell)
        case datetime.datetime() if cell.time() == datetime.time():
            return str(cell.date())
        case datetime.timedelta():
            minutes, seconds = divmod(round(abs(cell.total_seconds())), 60)
            return f"{'-' * (cell.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(getattr(cell, "value", cell))  # an error's value is its text, such as #N/A
