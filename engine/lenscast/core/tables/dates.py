"""Parses dates and times of day in the common written forms."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache

from .cells import MISSING

EPOCH = datetime(1970, 1, 1)
"""A time without a date lies on this day."""

ORDERS = "dmy", "mdy", "ymd"

_MONTHS = "january february march april may june july august september october november december"
_MONTH = {name[:length]: number for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)}
_TIME = re.compile(
    r"(?:^|(?<=\d)t|,? (?:at )?)(?P<hour>\d{1,4})"
    r"(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?|(?= ?[ap]))"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?:z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?$"
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.年] ?(\d\d?)[-/.月] ?(\d\d?)[.日]?|[-/](\d\d)|年(\d\d?)月)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_NAMED = [
    re.compile(rf"{_DAY}[-/ ]?(?:of )?(?P<month>[a-z]+)\.?,?[-/ ]?(?P<year>\d{{4}}|\d\d)"),
    re.compile(rf"(?P<month>[a-z]+)\.?[-/ ]{_DAY}(?:, ?|[-/ ])(?P<year>\d{{4}}|\d\d)"),
    re.compile(r"(?P<year>\d{4})[-/ ](?P<month>[a-z]+)[-/ ](?P<day>\d\d?)"),
    re.compile(r"(?P<month>[a-z]+)\.?,?[-/ ](?P<year>\d{4})(?P<day>)"),
    re.compile(r"(?P<month>\d\d?)/(?P<year>\d{4})(?P<day>)"),
]


@lru_cache(4096)
def parse_dates(text: str) -> dict[str, datetime]:
    """Parse a date in each order of day, month and year that fits. A time with a zone becomes UTC."""
    if len(text) > 64:
        return {}
    text, time = " ".join(text.lower().split()), timedelta()
    if clock := _TIME.search(text):
        text, hour = text[: clock.start()], int(clock["hour"])
        if clock["half"] and hour <= 12:
            hour = hour % 12 + 12 * (clock["half"] == "p")
        elif (text and hour > 24) or not clock["minute"]:  # alone, 36:15 is a duration
            return {}
        seconds = float((clock["second"] or "0").replace(",", "."))
        zone = timedelta(hours=int(clock["hours"] or 0), minutes=int(clock["minutes"] or 0))
        time = timedelta(hours=hour, minutes=int(clock["minute"] or 0), seconds=seconds)
        time += zone if clock["sign"] == "-" else -zone
        if not text:
            return dict.fromkeys(ORDERS, EPOCH + time)
    found = {}
    for order, (year, month, day) in _fields(_WEEKDAY.sub("", text)).items():
        number = int(year) + (0 if len(year) == 4 else 2000 if int(year) < 69 else 1900)
        with suppress(ValueError):
            if 1600 <= number < 2300:  # beyond these it is a part number
                found[order] = datetime(number, _MONTH.get(month) or int(month), int(day or 1)) + time
    return found


def _fields(text: str) -> dict[str, tuple[str, str, str]]:
    """Return the year, month and day for each order that fits."""
    if match := _YEAR_FIRST.fullmatch(text):
        return dict.fromkeys(ORDERS, (match[1], match[2] or match[4] or match[5], match[3] or ""))
    if match := _YEAR_LAST.fullmatch(text):
        first, mark, second, last = match.groups()
        short, padded = len(last) == 2, len(first + second) == 4
        if short and mark != "/" and not padded:  # a version, such as 1.4.12
            return {}
        fields = {"dmy": (last, second, first), "mdy": (last, first, second)}
        return fields | ({"ymd": (first, second, last)} if short and padded else {})
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _NAMED)), None)
    return dict.fromkeys(ORDERS, (match["year"], match["month"], match["day"])) if match else {}


def are_dates(cells: Iterable[str]) -> bool:
    """Whether a column holds dates or times, but for blanks and a few typing errors."""
    filled = [cell for cell in cells if cell.lower() not in MISSING]
    return 5 * sum(bool(parse_dates(cell)) for cell in filled) > 4 * len(filled)


def infer_date_order(cells: Collection[str], usual: str | None = None) -> str | None:
    """Infer the order of a column's dates. Return None if it makes no difference to any of them.

    `usual` is taken if they all can be read in it. A ValueError says why the order cannot be told.
    """
    unsure = {cell: found for cell in cells if (found := parse_dates(cell)) and not _is_plain(found)}
    if not unsure:
        return None
    orders = [order for order in ORDERS if all(order in found for found in unsure.values())]
    if usual in orders:
        return usual
    if not orders:
        first = next(cell for cell, found in unsure.items() if "mdy" not in found or "dmy" not in found)
        other = next((cell for cell, found in unsure.items() if not found.keys() & unsure[first].keys()), "others")
        raise ValueError(f"'{first}' and '{other}' put the day and the month in different orders")
    if "ymd" in orders and len(orders) > 1:  # years of two digits: the year is the end that varies less
        leading, trailing = ({found[order].year for found in unsure.values()} for order in ("ymd", orders[0]))
        orders = ["ymd"] if len(leading) < len(trailing) else orders[:-1]
    if len(orders) > 1 and not all(re.search(r"\d\. ?\d+\. ?\d", cell) for cell in unsure):  # dots follow the day
        for cell, found in unsure.items():
            if found["dmy"] != found["mdy"]:
                raise ValueError(f"'{cell}' could have the day or the month first, and no other date tells which")
    return orders[0]


def _is_plain(found: dict[str, datetime]) -> bool:
    return "dmy" in found and found["dmy"] == found.get("mdy") == found.get("ymd", found["dmy"])


def parse_date(text: str, usual: str | None = None) -> datetime:
    """Parse one date. A ValueError says why it is invalid or ambiguous."""
    found = parse_dates(text)
    if not found:
        raise ValueError(f"'{text:.40}' is not a date or a time")
    return found[usual if usual in found else infer_date_order([text]) or "dmy"]
