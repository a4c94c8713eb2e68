"""Counts the escapes and false rejects of each threshold by which whole images pass or are rejected."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lenscast.core.errors import LenscastError, suggestion
from lenscast.runtime.metrics.evaluation import Evaluation, Outcome

_GOOD = re.compile(r"(good|ok|okay|pass|passed|normal|free|clean|intact|no ?defects?|non ?defective)( \w+)?")
_BAD = re.compile(r"\b(not|no|non)\b")
_GRID = np.arange(1, 10_001) / 10_000  # thresholds have four decimals, as stored scores do


@dataclass(frozen=True, slots=True)
class InspectionCounts:
    threshold: float
    escapes: int  # bad pictures that pass
    bad: int
    false_rejects: int  # good pictures that do not
    good: int

    @property
    def escape_rate(self) -> float | None:
        return self.escapes / self.bad if self.bad else None

    @property
    def false_reject_rate(self) -> float | None:
        return self.false_rejects / self.good if self.good else None

    @property
    def text(self) -> str:
        escapes = f"{self.escapes:,} of {self.bad:,} bad pictures escape" if self.bad else "no picture is bad"
        rejects = f"{self.false_rejects:,} of {self.good:,} good ones are rejected" if self.good else "none is good"
        return f"At {self.threshold:g}, {escapes}, and {rejects}."


def has_alarms(evaluation: Evaluation) -> bool:
    return any(outcome.alarm is not None for outcome in evaluation.outcomes)


def good_class(classes: Sequence[str]) -> str | None:
    """Finds the one class whose name says that nothing is wrong, such as 'ok', 'good_parts' or 'MT_Free'."""

    def is_good(name: str) -> bool:
        words = " ".join(re.findall(r"[a-z]+", name.lower()))
        return bool(_GOOD.fullmatch(words) or (_GOOD.fullmatch(words.rpartition(" ")[2]) and not _BAD.search(words)))

    found = list(filter(is_good, classes))
    return found[0] if len(found) == 1 else None


class InspectionCurve:
    """A picture is rejected when its alarm reaches the threshold.

    It is bad if anything is labelled in it, and its alarm is the score of the best prediction. For a classifier,
    it is bad unless its class is `good`, and its alarm is one minus its score for that class.
    """

    def __init__(self, evaluation: Evaluation, good: str | None = None) -> None:
        classes = [figures.name for figures in evaluation.classes]
        if good is not None and good not in classes:
            raise LenscastError(f"The model has no class '{good}'.{suggestion(good, classes)}")
        self._outcomes = [outcome for outcome in evaluation.outcomes if not _only_ignored(outcome)]
        alarms = [1 - o.scores.get(good, 0) if good else o.alarm or 0 for o in self._outcomes]
        self._alarms = np.array(alarms, float)
        self._is_bad = np.array([o.truth != good if good else bool(o.labelled) for o in self._outcomes], bool)
        self._of_bad, self._of_good = np.sort(self._alarms[self._is_bad]), np.sort(self._alarms[~self._is_bad])
        self.bad, self.good = len(self._of_bad), len(self._of_good)

    def at(self, threshold: float) -> InspectionCounts:
        escapes, rejects = self._counts(np.array(threshold))
        return InspectionCounts(threshold, int(escapes), self.bad, int(rejects), self.good)

    def curves(self, thresholds: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Gives the escape rate and the false reject rate at each threshold, with NaN where they are undefined."""
        escapes, rejects = self._counts(thresholds)
        return escapes / (self.bad or math.nan), rejects / (self.good or math.nan)

    def escaped(self, threshold: float) -> list[Outcome]:
        """The one that was furthest from being caught comes first."""
        return self._select(self._is_bad & (self._alarms < threshold), self._alarms)

    def falsely_rejected(self, threshold: float) -> list[Outcome]:
        return self._select(~self._is_bad & (self._alarms >= threshold), -self._alarms)

    def for_escapes(self, rate: float) -> float:
        """Finds the threshold with the fewest false rejects that keeps to this escape rate."""
        if not self.bad:
            raise LenscastError("Escapes cannot be counted: no validation picture is bad.")
        escapes, rejects = self._counts(_GRID)
        return _best_threshold(escapes <= rate * self.bad + 1e-9, rejects, escapes)

    def for_false_rejects(self, rate: float) -> float:
        if not self.good:
            raise LenscastError("False rejects cannot be counted: no validation picture is good.")
        escapes, rejects = self._counts(_GRID)
        return _best_threshold(rejects <= rate * self.good + 1e-9, escapes, rejects)

    def balanced(self) -> float:
        """Finds the threshold with the lowest sum of both rates. Ties go to the one with fewer escapes."""
        escapes, rejects = self._counts(_GRID)
        return _best_threshold(_GRID >= 0, escapes * max(self.good, 1) + rejects * max(self.bad, 1), escapes)

    def _counts(self, thresholds: NDArray[np.float64]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        return np.searchsorted(self._of_bad, thresholds), self.good - np.searchsorted(self._of_good, thresholds)

    def _select(self, which: NDArray[np.bool_], order: NDArray[np.float64]) -> list[Outcome]:
        return [self._outcomes[at] for at in np.argsort(order, kind="stable") if which[at]]


def _best_threshold(allowed: NDArray[np.bool_], *costs: NDArray[np.intp]) -> float:
    """Takes the middle of the cheapest thresholds, which leaves the widest margin for new images."""
    if not allowed.any():
        raise LenscastError("No threshold achieves that on the validation pictures. Allow more, or improve the model.")
    for cost in costs:
        allowed = allowed & (cost == cost[allowed].min())
    return float(_GRID[allowed][allowed.sum() // 2])


def _only_ignored(outcome: Outcome) -> bool:
    """A picture that holds only what is to be ignored is neither good nor bad."""
    return bool(outcome.labelled) and all(mark.verdict == "ignored" for mark in outcome.labelled)
