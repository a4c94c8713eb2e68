"""Counts the escapes and false rejects of each threshold by which whole images pass or are rejected."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.core.errors import LenscastError, suggestion
from lenscast.labels.class_names import says_good
from lenscast.runtime.decoders.answers import UNFAMILIAR
from lenscast.runtime.decoders.multi_label import label_findings
from lenscast.runtime.decoders.segment import OUTLINE_LEVELS
from lenscast.runtime.decoders.verdict import Finding, Verdict, VerdictRules, class_findings
from lenscast.runtime.metrics.evaluation import Evaluation, Mark, Outcome
from lenscast.runtime.metrics.rates import Rate, most_events
from lenscast.runtime.signature import Signature

_GRID = np.arange(1, 10_001) / 10_000  # thresholds have four decimals, as stored scores do
_ALWAYS = 1.0001  # the alarm of a picture that fails at every threshold


@dataclass(frozen=True, slots=True)
class InspectionCounts:
    threshold: float
    escapes: int  # bad pictures that pass
    bad: int
    false_rejects: int  # good pictures that fail
    good: int
    reviewed_bad: int = 0  # those that go to a person neither pass nor fail
    reviewed_good: int = 0
    too_small: int = 0  # pictures whose labelled defects are all under the least area; they are neither bad nor good
    folds: int = 0  # if the pictures were scored by cross-validation

    @property
    def escaped(self) -> Rate:
        return Rate(self.escapes, self.bad)

    @property
    def rejected(self) -> Rate:
        return Rate(self.false_rejects, self.good)

    @property
    def escape_rate(self) -> float | None:
        return self.escaped.value

    @property
    def false_reject_rate(self) -> float | None:
        return self.rejected.value

    @property
    def text(self) -> str:
        parts = [
            f"At a threshold of {self.threshold:g}:",
            f"Escapes: {self.escaped.error_text if self.bad else 'not measured, since no picture is bad'}.",
            f"False rejects: {self.rejected.error_text if self.good else 'not measured, since no picture is good'}.",
        ]
        if self.reviewed_bad or self.reviewed_good:
            parts.append(f"Sent for review: {self.reviewed_bad:,} bad and {self.reviewed_good:,} good.")
        if self.too_small:
            parts.append(f"Not counted, since their labelled defects are under the least area: {self.too_small:,}.")
        return "\n".join(parts)

    @property
    def source(self) -> str:
        """For the counts of a run's own pictures: says which they are, and what choosing a threshold on them does."""
        pictures = "training and validation pictures, by cross-validation" if self.folds else "validation pictures"
        return (
            f"The counts are of the {pictures}. A threshold that is chosen on them does better on them than it will "
            "on new ones."
        )

    def proof(self, max_escapes: float | None = None, max_false_rejects: float | None = None) -> str:
        """Says whether the counts show each rate that was asked for, and if not, how many more parts would."""
        escapes = _proof(max_escapes, self.escaped, "escapes", "bad parts, all caught")
        rejects = _proof(max_false_rejects, self.rejected, "false rejects", "good parts, none rejected")
        return f"{escapes} {rejects}".strip()

    def to_dict(self) -> dict[str, Any]:
        rates = {"escapes": self.escaped.to_dict(), "false_rejects": self.rejected.to_dict()}
        return asdict(self) | {"rates": rates}


def _proof(limit: float | None, rate: Rate, errors: str, parts: str) -> str:
    if limit is None:
        return ""
    claim, more = f"at most {100 * limit:g}% of {errors}", rate.more_to_prove(limit)
    if more is None:
        return f"No number of parts can prove {claim}. {_proof(0.01, rate, errors, parts)}"
    if more:
        return f"These pictures do not prove {claim}. That would take {more:,} more {parts}."
    return f"These pictures show {claim}, with 95% confidence."


def has_alarms(evaluation: Evaluation) -> bool:
    return any(outcome.alarm is not None or outcome.labels is not None for outcome in evaluation.outcomes)


def good_class(classes: Sequence[str]) -> str | None:
    """Finds the one class whose name says that nothing is wrong, such as 'ok', 'good_parts' or 'MT_Free'."""
    found = list(filter(says_good, classes))
    return found[0] if len(found) == 1 else None


class InspectionCurve:
    """Gives each picture the verdict that its answer would have, at any threshold.

    A picture is bad if anything is labelled in it, or for a classifier, unless its class is `good`. Of a set of
    labels, the rules' good ones do not count. Its alarm is the highest threshold at which it fails, which is above 1 if
    it is unfamiliar or reaches a class's own limit.
    """

    def __init__(self, evaluation: Evaluation, good: str | None = None, rules: VerdictRules | None = None) -> None:
        classes, rules = [figures.name for figures in evaluation.classes], rules or VerdictRules()
        if good is not None and good not in classes:
            raise LenscastError(f"The model has no class '{good}'.{suggestion(good, classes)}")
        outcomes = [outcome for outcome in evaluation.outcomes if outcome.bad or not _only_ignored(outcome)]
        self._outcomes = [outcome for outcome in outcomes if outcome.bad or not _only_small(outcome, rules)]
        self._too_small, self._folds = len(outcomes) - len(self._outcomes), evaluation.folds
        self._good_class, self._rules, self._current = good, rules, evaluation.threshold
        self._grid = _GRID[lowest_threshold(evaluation, rules) <= _GRID]
        findings = [_findings(outcome, good, rules) for outcome in self._outcomes]
        results = np.array([rules.judge(each, math.inf).result for each in findings], str)  # without the threshold
        always_fails = (results == "fail") | np.array([outcome.unfamiliar for outcome in self._outcomes], bool)
        self._alarms = np.where(always_fails, _ALWAYS, [rules.alarm(each) for each in findings])
        self._in_band = results == "review"
        self._is_bad = np.array([_is_bad(outcome, good, rules) for outcome in self._outcomes], bool)
        self.bad_alarms, self.good_alarms = np.sort(self._alarms[self._is_bad]), np.sort(self._alarms[~self._is_bad])
        self.bad, self.good = len(self.bad_alarms), len(self.good_alarms)

    @property
    def source(self) -> str:
        return self.at(0).source

    def at(self, threshold: float) -> InspectionCounts:
        fails, bad = self._alarms >= threshold, self._is_bad
        reviewed = self._in_band & ~fails
        return InspectionCounts(
            threshold,
            escapes=int((bad & ~fails & ~reviewed).sum()),
            bad=self.bad,
            false_rejects=int((~bad & fails).sum()),
            good=self.good,
            reviewed_bad=int((bad & reviewed).sum()),
            reviewed_good=int((~bad & reviewed).sum()),
            too_small=self._too_small,
            folds=self._folds,
        )

    def verdict(self, outcome: Outcome, threshold: float) -> Verdict:
        findings = _findings(outcome, self._good_class, self._rules)
        return UNFAMILIAR if outcome.unfamiliar else self._rules.judge(findings, threshold)

    def curves(self, thresholds: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Gives the escape rate and the false reject rate at each threshold, with NaN where they are undefined."""
        escapes = np.searchsorted(np.sort(self._alarms[self._is_bad & ~self._in_band]), thresholds)
        return escapes / (self.bad or math.nan), self._counts(thresholds)[1] / (self.good or math.nan)

    def escaped(self, threshold: float) -> list[Outcome]:
        """The one that was furthest from being caught comes first."""
        return self._select(self._is_bad & (self._alarms < threshold) & ~self._in_band, self._alarms)

    def falsely_rejected(self, threshold: float) -> list[Outcome]:
        return self._select(~self._is_bad & (self._alarms >= threshold), -self._alarms)

    def reviewed(self, threshold: float) -> list[Outcome]:
        return self._select(self._in_band & (self._alarms < threshold), -self._alarms)

    def for_escapes(self, rate: float) -> float:
        """Finds the threshold with the fewest false rejects at which the escape rate's interval is within `rate`.

        If the bad pictures are too few for that, as few escape as possible. They then say little about how low a bad
        one can score, so the threshold leans towards the good ones, the more so the fewer they are.
        """
        if not self.bad:
            raise LenscastError("Escapes cannot be counted: no validation picture is bad.")
        escapes, rejects = self._counts(self._grid)
        place = min(self.bad / (self.bad + self.good), 0.5) if most_events(self.bad, rate) is None else 0.5
        return self._best(_within(rate, escapes, self.bad), rejects, escapes, place=place)

    def for_false_rejects(self, rate: float) -> float:
        """Is the counterpart of `for_escapes`. With no bad picture, it takes the lowest threshold that is allowed.

        That is under the model's own only if the good pictures prove the rate: just above the highest of two scores,
        a third of new good pictures would fail.
        """
        if not self.good:
            raise LenscastError("False rejects cannot be counted: no validation picture is good.")
        escapes, rejects = self._counts(self._grid)
        allowed = _within(rate, rejects, self.good)
        if self.bad:
            return self._best(allowed, escapes, rejects)
        if self._current and most_events(self.good, rate) is None:
            allowed &= self._grid >= self._current
        return self._best(allowed, place=0)

    def balanced(self) -> float:
        """Finds the threshold with the lowest sum of both rates. Ties go to the one with fewer escapes."""
        escapes, rejects = self._counts(self._grid)
        return self._best(self._grid >= 0, escapes * max(self.good, 1) + rejects * max(self.bad, 1), escapes)

    def _counts(self, thresholds: NDArray[np.float64]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Leaves out the review band, or the best threshold would always be the one that fails nothing."""
        return np.searchsorted(self.bad_alarms, thresholds), self.good - np.searchsorted(self.good_alarms, thresholds)

    def _select(self, which: NDArray[np.bool_], order: NDArray[np.float64]) -> list[Outcome]:
        return [self._outcomes[at] for at in np.argsort(order, kind="stable") if which[at]]

    def _best(self, allowed: NDArray[np.bool_], *costs: NDArray[np.intp], place: float = 0.5) -> float:
        """Takes the threshold at `place` among the cheapest. The middle leaves the widest margin for new images."""
        if not allowed.any():
            raise LenscastError(
                "No threshold achieves that on the validation pictures. Allow more, or improve the model."
            )
        for cost in costs:
            allowed = allowed & (cost == cost[allowed].min())
        return float(self._grid[allowed][int(allowed.sum() * place)])


def counts_for(signature: Signature, evaluation: Evaluation) -> InspectionCounts | None:
    """Counts the verdicts that a model gives, if it passes and rejects pictures."""
    details = signature.details
    if not (details.inspects and (details.good or has_alarms(evaluation))):
        return None
    return InspectionCurve(evaluation, details.good, details.rules).at(signature.thresholds["score"])


def lowest_threshold(evaluation: Evaluation, rules: VerdictRules) -> float:
    """A segmenter outlines no region under a certain score, so it knows neither area nor class there."""
    outlines = evaluation.metrics.keys() & {"defect_iou", "specificity", "sensitivity"}
    return OUTLINE_LEVELS[-1] if rules.needs_findings and outlines else 0


def _within(rate: float, errors: NDArray[np.intp], total: int) -> NDArray[np.bool_]:
    """Marks the counts that prove the rate. If none does, it marks the lowest, provided that it is within the rate."""
    return (errors <= max(most_events(total, rate) or 0, errors.min())) & (errors <= rate * total + 1e-9)


def _is_bad(outcome: Outcome, good: str | None, rules: VerdictRules) -> bool:
    if outcome.labels is not None:
        return any(name not in rules.good_labels for name in outcome.labels)
    return outcome.truth != good if good else bool(outcome.bad or outcome.labelled)


def _findings(outcome: Outcome, good: str | None, rules: VerdictRules) -> list[Finding]:
    if outcome.labels is not None:
        return label_findings(outcome.scores, rules)
    if good:
        return class_findings(outcome.scores, good)
    if not rules.needs_findings:
        named: Sequence[Finding | Mark] = outcome.findings or outcome.found
        best = max(named, key=lambda each: each.score or 0, default=None)
        return [Finding(best.label if best else "a defect", outcome.alarm or 0)]
    if outcome.findings is not None:
        return outcome.findings
    return [Finding(mark.label, mark.score or 0, _area(mark)) for mark in outcome.found]


def _area(mark: Mark) -> float:
    if mark.area is not None:
        return mark.area
    if mark.polygons:
        return cv2.contourArea(np.array(mark.polygons[0], np.float32).reshape(-1, 2))
    return (mark.box[2] - mark.box[0]) * (mark.box[3] - mark.box[1])


def _only_small(outcome: Outcome, rules: VerdictRules) -> bool:
    labelled = (Finding(mark.label, 1, _area(mark)) for mark in outcome.labelled if mark.verdict != "ignored")
    return rules.has_areas and bool(outcome.labelled) and not rules.large_enough(labelled)


def _only_ignored(outcome: Outcome) -> bool:
    """A picture that holds only what is to be ignored is neither good nor bad."""
    return bool(outcome.labelled) and all(mark.verdict == "ignored" for mark in outcome.labelled)
