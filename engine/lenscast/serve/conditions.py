"""Conditions on an answer, such as `score >= 0.5` or `text same as code`. They are parsed, never executed."""

import csv
import operator
import re
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from lenscast.core.errors import BAD_REGEX, LenscastError, suggestion
from lenscast.serve.schema import ANY_KEY, Keys
from lenscast.serve.state import Roi

_SYNTAX = re.compile(r"(.+?)(?:\s*(==|!=|<=|>=|<|>|=)|\s+(not in|in|matches)\s)\s*(.+)", re.DOTALL)
_TWO_KEYS = re.compile(r"(\S+)\s+(same as|part of)\s+(\S+)")
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_TEXT_KEYS = "text", "code"


class Operand:
    """A key in a condition, such as `score`, `find.score` or `scores.dent`."""

    def __init__(self, name: str, condition: str, keys: Keys, image_keys: Keys | None = None) -> None:
        """With `image_keys`, a key that an object or a line lacks is that of the whole image."""
        self.name, self._condition = name, condition
        self._of_image = image_keys is not None and name not in keys and name in image_keys
        keys = image_keys if image_keys and self._of_image else keys
        first, _, rest = name.partition(".")
        self.op = first if rest and any(key.startswith(f"{first}.") for key in keys) else ""
        self.key, _, self.entry = (rest if self.op else name).partition(".")
        self._classes = self._classes_in(keys, image_keys or {})
        if self.entry:
            self.check_class(self.entry)

    @property
    def is_text(self) -> bool:
        return self.key in _TEXT_KEYS

    def source(self, roi: Roi, image: Roi) -> dict[str, Any]:
        """Return the answer that the value comes from."""
        return (image if self._of_image else roi).source(self.key, self.op)

    def value(self, roi: Roi, image: Roi) -> Any:
        source = self.source(roi, image)
        value = source.get("labels" if self.key == "label" and "labels" in source else self.key)
        if value is None and not self.op and self.key in ("width", "height", "area") and roi.identity[0]:
            return _measure(roi, self.key)
        if self.entry:
            return value.get(self.entry) if isinstance(value, dict) else None
        return value

    def check_class(self, name: str) -> None:
        if self._classes and name not in self._classes:
            hint = suggestion(name, self._classes) or f" Its classes are: {', '.join(sorted(self._classes)[:20])}."
            raise LenscastError(f"In '{self._condition}', the model has no class '{name}'.{hint}")

    def _classes_in(self, keys: Keys, image_keys: Keys) -> frozenset[str]:
        prefix = f"{self.op}." if self.op else ""
        if prefix + self.key not in keys and prefix + ANY_KEY not in keys:
            plain = ", ".join(key for key in keys | image_keys if "." not in key) or "none"
            hint = suggestion(prefix + self.key, keys | image_keys) or f" The keys here are: {plain}."
            raise LenscastError(f"In '{self._condition}', no op before this one gives '{prefix}{self.key}'.{hint}")
        return keys.get(prefix + self.key, frozenset())


class Condition:
    """`keys` are those of what it is tested on, and `image_keys` those of the whole image."""

    def __init__(self, text: str, keys: Keys, image_keys: Keys) -> None:
        self.text = text.strip()
        if not (match := _SYNTAX.fullmatch(self.text) or _TWO_KEYS.fullmatch(self.text)):
            raise LenscastError(
                f"The condition '{text}' should be a key, one of == != < <= > >= in, not in, matches, and a value; "
                "or two keys, with 'same as' or 'part of' between them."
            )
        self._test: Callable[..., bool]
        if match.re is _TWO_KEYS:
            self.operands = [Operand(name, self.text, keys, image_keys) for name in (match[1], match[3])]
            self._test, self._negated = _same if match[2] == "same as" else _part_of, False
            self.names_no_text = False
            if match[1] == match[3]:
                raise LenscastError(f"'{self.text}' compares a key with itself. Name an op, as in read.text.")
        else:
            comparison = match[2] or match[3]
            self.operands = [Operand(match[1], self.text, keys)]
            self._test, self._negated = self._test_for(comparison, match[4]), comparison in ("!=", "not in")
            self.names_no_text = comparison in ("==", "=", "in") and self._test("")  # as in text == ""
            if {self.subject.key, match[4]} == set(_TEXT_KEYS) and match[4] in keys | image_keys:
                raise LenscastError(
                    f"'{self.text}' compares with the word '{match[4]}'. Put that in quotes, or write "
                    f"'{self.subject.name} same as {match[4]}'."
                )

    @property
    def subject(self) -> Operand:
        return self.operands[0]

    def holds(self, roi: Roi, image: Roi) -> bool:
        """Return whether the ROI meets the condition. It does not if it lacks a key.

        For a list, such as a multi-label model's classes, one element must match; for != and `not in`, none may.
        """
        value, *others = values = [operand.value(roi, image) for operand in self.operands]
        if any(each is None for each in values):
            return False
        return (
            any(self._test(each, *others) for each in (value if isinstance(value, list) else [value])) != self._negated
        )

    def _test_for(self, comparison: str, text: str) -> Callable[[Any], bool]:
        if comparison in _COMPARISONS:
            if np.isnan(limit := _number(text)):
                raise LenscastError(f"In '{self.text}', '{text}' should be a number, such as 0.5.")
            return lambda value: _COMPARISONS[comparison](_number(value), limit)
        if comparison == "matches":
            try:
                pattern = re.compile(_unquoted(text))
            except BAD_REGEX as error:
                raise LenscastError(f"In '{self.text}', the pattern is not a regular expression: {error}.") from None
            return lambda value: pattern.fullmatch(str(value)) is not None
        parts = (
            next(csv.reader([text.replace("\n", " ")], skipinitialspace=True)) if comparison.endswith("in") else [text]
        )
        wanted = list(map(_unquoted, parts))
        for name in () if self.subject.entry else wanted:
            self.subject.check_class(name)
        return lambda value: any(_equal(value, each) for each in wanted)


def _same(one: Any, other: Any) -> bool:
    """Spaces do not count, since print groups the characters of a code."""
    return "".join(str(one).split()) == "".join(str(other).split()) != ""


def _part_of(part: Any, whole: Any) -> bool:
    """The part may not begin or end inside a word or a number, or a text that was cut short would pass."""
    characters = r"\s*".join(map(re.escape, "".join(str(part).split())))
    return bool(characters and re.search(rf"(?<![^\W_]){characters}(?![^\W_])", str(whole)))


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] in "'\"" else text


def _number(value: Any) -> float:
    """Return NaN for text that is not a number, so that every comparison with it is false."""
    try:
        return float(value)
    except (TypeError, ValueError):
        return np.nan


def _equal(value: Any, text: str) -> bool:
    if isinstance(value, bool):
        return str(value).lower() == text.lower()
    return value == text if isinstance(value, str) else _number(value) == _number(text)


def _measure(roi: Roi, key: str) -> float:
    """Return a width, height or area in image pixels. A quadrilateral is measured along its own sides."""
    outline = roi.outline()
    if key == "area":
        return cv2.contourArea(outline.astype(np.float32))
    sides = np.hypot(*np.diff(outline[:3], axis=0).T) if len(outline) == 4 else np.ptp(outline, axis=0)
    return float(sides[int(key == "height")])
