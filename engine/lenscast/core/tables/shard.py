"""One CSV file or sheet of a table."""

import itertools
import math
from collections import Counter
from collections.abc import Generator, Sequence
from functools import cached_property

from lenscast.core.errors import LenscastError
from lenscast.core.parallel import iterating
from lenscast.core.tables.cells import MISSING, parse_number
from lenscast.core.tables.layout import find_layout, is_total, split_rows
from lenscast.core.tables.workbook import NumberedRow, NumericCell, TableSheet

_DECIMAL_SAMPLE_ROWS = 2000  # rows that are searched for a number that shows the decimal mark


class Shard:
    def __init__(
        self,
        sheet: TableSheet,
        header: bool | None,
        names: Sequence[str] | None,
        delimiter: str | None,
        decimal: str | None,
    ) -> None:
        self.sheet, self.path, self.decimal = sheet, sheet.path, decimal
        self.layout = find_layout(sheet, delimiter, header)
        self.places = self.layout.used
        if names is not None and len(names) != len(self.places):
            if len(names) <= self.places[-1]:
                raise LenscastError(f"{sheet} has {len(self.places)} columns, but {len(names)} names were given.")
            self.places = list(range(len(names)))
        found = names or self.layout.header or [""] * len(self.places)
        self.columns = [name or f"column_{number}" for number, name in enumerate(found, 1)]
        name, count = Counter(self.columns).most_common(1)[0]
        if count > 1:
            raise LenscastError(f"{sheet} has {count} columns named '{name}'. Give each a name of its own.")

    def follow(self, first: "Shard") -> None:
        """Take the names and order of another shard's columns, which must be the same but for order and case."""
        if self.columns == first.columns:
            return
        own, wanted = ([name.casefold() for name in shard.columns] for shard in (self, first))
        if sorted(own) != sorted(wanted) or len(set(own)) < len(own):
            raise LenscastError(
                f"{self.sheet} has the columns {', '.join(self.columns)}, but {first.sheet} has "
                f"{', '.join(first.columns)}. The files of one table need the same columns."
            )
        self.places, self.columns = [self.places[own.index(name)] for name in wanted], first.columns

    def cells(self) -> Generator[NumberedRow, None, None]:
        layout, width = self.layout, max(self.places) + 1
        unused = sorted(set(range(width)) - set(self.places))
        with iterating(split_rows(self.sheet, layout.delimiter)) as rows:
            for (number, cells), following in itertools.pairwise(itertools.chain(rows, [(0, [""])])):
                if number < layout.start or (following[0] == 0 and number > layout.start and is_total(cells)):
                    continue
                cells += [""] * (width - len(cells))
                if any(cells[width:]) or any(cells[index] for index in unused):
                    quoting = f", or put quotation marks around a cell that contains {layout.delimiter!r}"
                    raise LenscastError(
                        f"{self.sheet}, row {number} has a cell outside the table's {len(self.columns)} columns. "
                        f"Remove it{'' if self.sheet.name else quoting}."
                    )
                if [cells[index] for index in layout.used] != layout.header:  # files joined end to end repeat it
                    yield number, [cells[index] for index in self.places]

    def number(self, text: str, column: str) -> float | None:
        """Parse a number, or return None for a blank. A ValueError says why a cell is invalid or ambiguous."""
        if isinstance(text, NumericCell):
            return float(text)
        if self.decimal != "," and text[-4:-3] != "." and "_" not in text:  # most cells need no more than this
            try:
                if math.isfinite(value := float(text)):
                    return value
            except ValueError:
                pass
        if text.lower() in MISSING:
            return None
        values = {mark: value for mark, value in parse_number(text).items() if self.decimal in (None, mark)}
        if not values or not all(map(math.isfinite, values.values())):
            raise ValueError(f"'{text}' is not a number. Correct the cell, or read the column as text.")
        if len(set(values.values())) == 1:
            return values.popitem()[1]
        # A file separated by commas has decimal points, unless its own numbers say otherwise.
        usual = {"."} if self.layout.delimiter == "," and "." in text else set()
        marks = self._marks[column] or set().union(*self._marks.values()) or usual
        if len(marks) != 1:
            low, high = sorted(values.values(), key=abs)
            raise ValueError(
                f"'{text}' could mean {high:g} or {low:g}, and the file's other numbers do not tell which. "
                "Save it without thousands separators and with another number of decimals, or give the decimal mark."
            )
        return values[next(iter(marks))]

    @cached_property
    def _marks(self) -> dict[str, set[str]]:
        """Return the decimal marks that each column's unambiguous numbers use."""
        marks: dict[str, set[str]] = {column: set() for column in self.columns}
        with iterating(self.cells()) as rows:
            for _, cells in itertools.islice(rows, _DECIMAL_SAMPLE_ROWS):
                for found, cell in zip(marks.values(), cells, strict=True):
                    if (
                        not (found or cell.isdigit() or isinstance(cell, NumericCell))
                        and len(values := parse_number(cell)) == 1
                    ):
                        found.update(values)
        return marks
