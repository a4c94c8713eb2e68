"""Conditions on an answer, such as `score >= 0.5` or `label in dent, scratch`. They are parsed, never executed."""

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
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Condition:
    def __init__(self, text: str, keys: Keys) -> None:
        self.text = text.strip()
        if not (match := _SYNTAX.fullmatch(self.text)):
            raise LenscastError(
                f"The condition '{text}' should be a key, one of == != < <= > >= in, not in, matches, and a value."
            )
        self.subject, comparison, value = str(match[1]), match[2] or match[3], match[4]
        first, _, rest = self.subject.partition(".")
        self._op = first if rest and any(key.startswith(f"{first}.") for key in keys) else ""
        self._key, _, self._entry = (rest if self._op else self.subject).partition(".")
        self._classes = self._classes_in(keys)
        if self._entry:
            self._check_class(self._entry)
        self._test, self._negated = self._test_for(comparison, value), comparison in ("!=", "not in")

    def value_of(self, roi: Roi) -> Any:
        source = roi.source(self._key, self._op)
        value = source.get("labels" if self._key == "label" and "labels" in source else self._key)
        if value is None and not self._op and self._key in ("width", "height", "area") and roi.identity[0]:
            return _measure(roi, self._key)
        if self._entry:
            return value.get(self._entry) if isinstance(value, dict) else None
        return value

    def holds(self, roi: Roi) -> bool:
        """Return whether the ROI meets the condition. It does not if it lacks the key.

        For a list, such as a multi-label model's classes, one element must match; for != and `not in`, none may.
        """
        value = self.value_of(roi)
        return (
            value is not None and any(map(self._test, value if isinstance(value, list) else [value])) != self._negated
        )

    def _classes_in(self, keys: Keys) -> frozenset[str]:
        prefix = f"{self._op}." if self._op else ""
        if prefix + self._key not in keys and prefix + ANY_KEY not in keys:
            plain = ", ".join(key for key in keys if "." not in key) or "none"
            hint = suggestion(prefix + self._key, keys) or f" The keys here are: {plain}."
            raise LenscastError(f"In '{self.text}', no op before this one gives '{prefix}{self._key}'.{hint}")
        return keys.get(prefix + self._key, frozenset())

    def _check_class(self, name: str) -> None:
        if self._classes and name not in self._classes:
            hint = suggestion(name, self._classes) or f" Its classes are: {', '.join(sorted(self._classes)[:20])}."
            raise LenscastError(f"In '{self.text}', the model has no class '{name}'.{hint}")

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
        for name in () if self._entry else wanted:
            self._check_class(name)
        return lambda value: any(_equal(value, each) for each in wanted)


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
