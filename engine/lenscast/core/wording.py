"""Formats counts and lists for messages."""

from collections.abc import Iterable


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(names: Iterable[str]) -> str:
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


def lower_initial(title: str) -> str:
    """Turn 'Accuracy' into 'accuracy', but leave an abbreviation such as 'F1' or 'RMSE' as it is."""
    return title[0].lower() + title[1:] if title[1:2].islower() else title
