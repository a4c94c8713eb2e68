"""Writes CSV files that are safe to open in a spreadsheet."""

import csv
import itertools
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from lenscast.core import storage
from lenscast.core.tables.cells import Cell, escape_formula


def write_csv(path: str | PathLike[str], columns: Iterable[str], rows: Iterable[Iterable[Cell]]) -> None:
    """Text that would start a formula is written behind an apostrophe, which `Table` takes off again."""
    # Without the byte-order mark, Excel reads UTF-8 in the computer's code page.
    with storage.atomic_file(Path(path)) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        for row in itertools.chain([columns], rows):
            writer.writerow([escape_formula(cell) if isinstance(cell, str) else cell for cell in row])
