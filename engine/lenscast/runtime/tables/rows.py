"""Reads the rows of a table for a model."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from lenscast.core.errors import LenscastError
from lenscast.core.tables.cells import MISSING
from lenscast.core.tables.dates import infer_date_order, parse_dates
from lenscast.core.tables.row_features import DATE_ADVICE
from lenscast.core.tables.table import Row, Table
from lenscast.labels.sample import Value
from lenscast.runtime.tables.inputs import TableInput


def read_model_rows(file: Path, spec: TableInput) -> list[tuple[dict[str, Any], dict[str, Value]]]:
    """Gives for each row its `file`, `sheet` and `row`, and the cells that the model needs."""
    table = Table(file, having=spec.columns)
    places, rows = {name: table.columns.index(table.column(name)) for name in spec.columns}, list(table.cells())
    if not rows:
        raise LenscastError(f"{file} has no rows.")

    def value(row: Row, name: str) -> Value:
        text = str(cell := row.cells[places[name]])
        if name not in spec.numbers or text.lower() in ("true", "false"):
            if name in spec.dates and not parse_dates(text) and text.lower() not in MISSING:
                raise LenscastError(f"{row.place}, column '{name}': '{text:.40}' is not a date. {DATE_ADVICE}")
            return text or None
        try:
            return row.shard.number(cell, table.columns[places[name]])
        except ValueError as error:
            raise LenscastError(f"{row.place}, column '{name}': {error}") from None

    def place(row: Row) -> dict[str, Any]:
        sheet = row.shard.sheet.name
        return {"file": str(file), **({"sheet": sheet} if sheet else {}), "row": row.number}

    values = [{name: value(row, name) for name in places} for row in rows]
    normalize_dates(values, spec, file)
    return list(zip(map(place, rows), values, strict=True))


def normalize_dates(rows: Sequence[dict[str, Value]], spec: TableInput, source: object) -> None:
    """Rewrites the dates year first, since a whole column can show an order that one row does not."""
    for name, column in spec.dates.items():
        keys = {key for key in rows[0] if key.casefold() == name.casefold()} if rows else ()
        for key in keys:
            try:
                rewrite_dates(rows, key, column.order)
            except ValueError as error:
                raise LenscastError(f"In the column '{key}' of {source}, {error}. {DATE_ADVICE}") from None


def rewrite_dates(rows: Sequence[dict[str, Value]], name: str, usual: str | None = None) -> None:
    """A ValueError says why their order cannot be told."""
    order = infer_date_order(dict.fromkeys(str(row.get(name)) for row in rows), usual) or "dmy"
    for row in rows:
        if moment := parse_dates(str(row.get(name))).get(order):
            row[name] = moment.isoformat()


def merge_inputs(inputs: Iterable[TableInput]) -> TableInput:
    """Gives the union of the columns that several models need."""
    every = list(inputs)
    return TableInput(
        numbers={name: scale for each in every for name, scale in each.numbers.items()},
        dates={name: column for each in every for name, column in each.dates.items()},
        categories={name: known for each in every for name, known in each.categories.items()},
    )
