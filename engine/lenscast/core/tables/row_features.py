"""Turns the cells of a row into a network's input.

A bundle's example runs a copy of this module, `cells` and `dates`.
"""

import math
import unicodedata
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from .cells import MISSING, parse_number
from .dates import EPOCH, parse_date

DATE_ADVICE = "Write dates as 2024-12-31."

_BLANKS = MISSING | {"<na>", "nat"}  # as pandas prints its own
_TRUTH = {"true": 1.0, "false": 0.0}
_ANSWERS = _TRUTH | {"yes": 1.0, "no": 0.0}
_UNKNOWN_CATEGORY = 2.0  # its unfamiliarity


def features_of(row: Mapping[str, Any], spec: Mapping[str, Any]) -> list[float]:
    """`spec` is the `input` of `bundle.json`. A ValueError says what is wrong with the row."""
    numbers, dates, categories = spec["numbers"], spec["dates"], spec["categories"]
    cells = cells_of(row, [*numbers, *dates, *categories])
    features = [_standardised(name, cells[name], scale) for name, scale in numbers.items()]
    for name, column in dates.items():
        try:
            text = str(cells[name]).strip()
            parts = {} if text.lower() in _BLANKS else parts_of(parse_date(text, column["order"]))
        except ValueError as error:
            raise ValueError(f"In the column '{name}', {error}. {DATE_ADVICE}") from None
        features += [_standardised(name, parts.get(part), scale) for part, scale in column["parts"].items()]
    for name, known in categories.items():
        found = matching_category(cells[name], known)
        features += [float(category == found) for category in known]
    return features


def unfamiliarity_of(row: Mapping[str, Any], features: Sequence[float], familiar: Mapping[str, Any]) -> float:
    """Is above 1 if a value is out of range or a category is unknown. `familiar` is that of `bundle.json`.

    The network cannot tell this itself, since its input is the same for an unknown category as for a blank.
    """
    cells = cells_of(row, list(familiar["categories"]))
    for name, known in familiar["categories"].items():
        if str(cells[name]).strip().lower() not in _BLANKS and matching_category(cells[name], known) is None:
            return _UNKNOWN_CATEGORY
    ranges = zip(features, familiar["ranges"], strict=False)
    return max((abs(2 * value - low - high) / (high - low) for value, (low, high) in ranges), default=0.0)


def cells_of(row: Mapping[str, Any], names: Sequence[str]) -> Mapping[str, Any]:
    """The row with these names among its keys, which may have been spelt in another letter case."""
    if all(name in row for name in names):
        return row
    spelt = {str(key).strip().casefold(): key for key in row}
    if missing := [name for name in names if name.casefold() not in spelt]:
        raise ValueError(f"The table lacks columns that the model needs: {', '.join(missing)}.")
    return {name: row[name if name in row else spelt[name.casefold()]] for name in names}


def parts_of(moment: datetime) -> dict[str, float]:
    days = (moment - EPOCH) / timedelta(days=1)
    return {"days": days, "hour": days % 1 * 24, "weekday": moment.weekday(), "month": moment.month}


def category_of(value: object) -> str | None:
    """'Ely' and 'ely' are one category, and so are the two ways to encode 'é'."""
    return None if value is None else unicodedata.normalize("NFKC", str(value)).casefold()


def matching_category(value: object, known: Sequence[str]) -> str | None:
    """The one that is spelt as the value is, or else the first that means the same, as 3 and 3.0 do."""
    spelt = category_of(value)
    if spelt is None or spelt in known:
        return spelt
    if spelt.strip() in known:
        return spelt.strip()
    meaning = meaning_of(spelt)
    return next((category for category in known if meaning_of(category) == meaning), None)


@lru_cache(4096)
def meaning_of(category: str) -> float | str:
    """The number that it spells, with true and yes as 1; or else itself."""
    text = category.strip()
    values = set(parse_number(text).values()) if sum(map(str.isdigit, text)) <= 15 else set()  # more would be rounded
    return values.pop() if len(values) == 1 else _ANSWERS.get(text, text)


def _standardised(name: str, value: Any, scale: Mapping[str, float]) -> float:
    try:
        number = _number(value)
        standard = 0.0 if math.isnan(number) else (number - scale["mean"]) / scale["std"]
        if abs(standard) < 1e30:  # with room for the network's sums in 32 bits
            return standard
    except (ValueError, TypeError, OverflowError):
        pass
    raise ValueError(f"The column '{name}' should hold numbers, but has '{value!s:.40}'.")


def _number(value: Any) -> float:
    """NaN for a blank."""
    if isinstance(value, int | float):
        return float(value)
    text = str(value).strip().lower()
    if text in _BLANKS or text in _TRUTH:
        return _TRUTH.get(text, math.nan)
    found = parse_number(text)
    if "." in text and "." in found:
        return found["."]
    (number,) = set(found.values())  # 1,234 could be either of two
    return number
