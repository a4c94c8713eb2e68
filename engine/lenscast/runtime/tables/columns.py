"""Decides how each column of a table is encoded."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from lenscast.core.errors import LenscastError
from lenscast.core.tables.dates import are_dates, infer_date_order, parse_dates
from lenscast.core.tables.row_features import DATE_ADVICE, category_of, parts_of
from lenscast.labels.sample import Value
from lenscast.runtime.tables.inputs import DateColumn, Familiar, Scale, TableInput

MAX_CATEGORIES = 200  # of a column; the rarer ones count as unknown

_SAMPLED_CELLS = 2000  # cells
_MAX_FAMILIAR_CATEGORIES = 10_000
_MAX_NEW_SHARE = 0.1  # a column in which more rows than this have a value of their own is expected to have new ones
_RANGE_MARGIN = 0.5  # how far beyond the training values is still familiar, as a fraction of their span
_MIN_SPAN = {"days": 0, "hour": 1, "weekday": 14, "month": 548}  # in days: a cycle has to be seen to repeat

Rows = Sequence[Mapping[str, Value]]


def fit_columns(kinds: Mapping[str, str], train: Rows, others: Rows = ()) -> TableInput:
    """Every statistic comes from the training rows. The others only help to tell how dates are written."""
    numbers, dates, categories = {}, {}, {}
    for name, kind in kinds.items():
        cells = [cell for row in train if (cell := row.get(name)) is not None]
        if kind == "number" and cells:
            numbers[name] = _scale(np.array(cells, np.float64))
        elif holds_dates(cells):
            written = dict.fromkeys(str(row.get(name)) for rows in (train, others) for row in rows)
            dates[name] = _date_column(name, list(map(str, cells)), written)
        elif common := common_categories(cells):
            categories[name] = common
    return TableInput(numbers=numbers, dates=dates, categories=categories)


def fit_familiar_rows(table: TableInput, train: Rows, values: NDArray[np.float32]) -> Familiar:
    """`values` are the rows' continuous inputs. A few rows show only a part of a range, so their margin is wider."""
    low, high = values.min(0), values.max(0)
    margin = np.maximum(high - low, 1) * max(_RANGE_MARGIN, 10 / len(train))
    categories = {}
    for name, used in table.categories.items():
        cells = [cell for row in train if (cell := row.get(name)) is not None]
        known = {*used, *common_categories(cells, _MAX_FAMILIAR_CATEGORIES)}
        if sum(category_of(cell) not in known for cell in cells) <= max(_MAX_NEW_SHARE * len(train), 2):
            categories[name] = sorted(known)
    return Familiar(ranges=np.stack([low - margin, high + margin], 1).tolist(), categories=categories)


def unused_column_notes(table: TableInput, target: str, train: Rows) -> list[str]:
    """Gives a sentence for each column that the model does not see, or sees only a part of."""
    sentences = []
    for name in dict.fromkeys(name for row in train for name in row):
        if name == target or name in table.numbers or name in table.dates:
            continue
        cells = [cell for row in train if (cell := row.get(name)) is not None]
        if name in table.categories:
            known = table.categories[name]
            rare = sum(count for cell, count in Counter(cells).items() if category_of(cell) not in known)
            if 10 * rare > len(cells):
                sentences.append(
                    f"Of the column '{name}', the {len(known):,} commonest values are used. Those of {rare:,} rows "
                    "are too rare to learn from."
                )
        elif not cells:
            sentences.append(f"The column '{name}' is left out, since it is blank in every training row.")
        elif isinstance(cells[0], str) and not holds_dates(cells) and not common_categories(cells):
            sentences.append(f"The column '{name}' is left out, since it holds text that never repeats.")
        else:
            sentences.append(f"The column '{name}' is left out, since the run that this one starts from lacks it.")
    return sentences


def holds_dates(cells: Sequence[Value]) -> bool:
    return are_dates(cell for cell in cells[:: len(cells) // _SAMPLED_CELLS + 1] if isinstance(cell, str))


def common_categories(cells: Sequence[Value], most: int = MAX_CATEGORIES) -> list[str]:
    """A value that is seen once, such as a serial number, teaches nothing."""
    counts = Counter(map(category_of, cells)).most_common(most)
    return sorted(category for category, count in counts if category and count > 1)


def _scale(values: np.ndarray) -> Scale:
    return Scale(mean=values.mean(), std=values.std() or 1)


def _date_column(name: str, cells: list[str], written: Collection[str]) -> DateColumn:
    try:
        order = infer_date_order(written)
    except ValueError as error:
        raise LenscastError(f"In the column '{name}', {error}. {DATE_ADVICE} Then import the table again.") from None
    found = [parts_of(moment) for cell in cells if (moment := parse_dates(cell).get(order or "dmy"))]
    parts = {part: np.array([each[part] for each in found]) for part in _MIN_SPAN}
    span = np.ptp(parts["days"])
    kept = ["days"] + [part for part, min_span in _MIN_SPAN.items() if span > min_span > 0 and parts[part].std() > 1e-6]
    return DateColumn.model_validate({"order": order, "parts": {part: _scale(parts[part]) for part in kept}})
