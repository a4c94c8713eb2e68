"""Parses numbers from the text of a cell, and escapes text that a spreadsheet would run as a formula."""

import re

Cell = int | float | str | None
"""None is a blank."""

MISSING = frozenset(["", "na", "n/a", "#n/a", "n.a.", "nan", "null", "none", "-", "--", "–", "—", "?"])
"""The lower-case texts that mean a missing value in a numeric column. In a text column, NA may be Namibia."""

_SPELLING = str.maketrans({"−": "-", "\xa0": " ", "\u202f": " ", "\u2009": " ", "’": "'"})
_SPELLING |= str.maketrans({"．": ".", "，": ",", "＋": "+", "－": "-", "％": "%"})  # as East Asian keyboards type them
_CURRENCY = re.compile(r" ?[$€£¥₹] ?")
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?=\{mark}?\d)(?:\d*|[1-9]\d{{0,2}}([{group} '])(?:\d{{2,3}}\1)*\d{{3}})"  # 1 234, 12,34,567
        rf"(?:\{mark}\d*)?(?:[eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_GROUPING = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_FORMULA = re.compile(r"['\s]*[=+\-@]")


def parse_number(text: str) -> dict[str, float]:
    """Parse a number with each decimal mark that fits. Words give no result, and 1,234 gives two different ones."""
    if len(text) > 400:
        return {}
    text = _CURRENCY.sub("", text.translate(_SPELLING), count=1)
    if text.startswith("(") and text.endswith(")"):  # accountants write -5 as (5) or 5-
        text = f"-{text[1:-1]}"
    elif text.endswith("-"):
        text = f"-{text[:-1]}"
    divisor = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").rstrip()
    return {
        mark: float(text.translate(_GROUPING[mark])) / divisor
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(text)
    }


def escape_formula(text: str) -> str:
    """Prefix text with an apostrophe if a spreadsheet would otherwise run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
