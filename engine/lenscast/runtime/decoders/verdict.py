"""Decides whether a picture passes, fails or goes to a person for review. Answers and evaluations both use this."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple


class Finding(NamedTuple):
    """A possible defect."""

    label: str
    score: float
    area: float | None = None  # in pixels of the picture; None for a finding about the whole picture


class Verdict(NamedTuple):
    result: Literal["pass", "review", "fail"]
    reason: str | None = None  # in plain words, unless it passes
    cause: str | None = None  # short and stable, for counting: a class, 'review' or 'unfamiliar'

    @classmethod
    def from_dict(cls, answer: Mapping[str, Any]) -> Verdict:
        """Reads an answer that has `passes`. That of a user's own op may have no other key."""
        if answer["passes"]:
            return PASS
        result: Literal["review", "fail"] = "review" if answer.get("verdict") == "review" else "fail"
        reason = answer.get("reason") or "; ".join(map(str, answer.get("reasons", ()))) or "No reason was given"
        return cls(result, reason, answer.get("cause") or result)

    def to_dict(self) -> dict[str, Any]:
        why = {"reason": self.reason, "cause": self.cause} if self.reason else {}
        return {"passes": self.result == "pass", "verdict": self.result, **why}

    @property
    def text(self) -> str:
        """Gives 'Pass', or a text such as 'Fail: dent scores 93%, and the limit is 50%'."""
        return self.result.capitalize() + (f": {self.reason}" if self.reason else "")


PASS = Verdict("pass")
VERDICT_KEYS = "passes", "verdict", "reason", "cause"


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Gives the first failure, or else the first review, or else a pass."""
    return min(verdicts, key=lambda verdict: ("fail", "review", "pass").index(verdict.result), default=PASS)


@dataclass(frozen=True)
class VerdictRules:
    """What a verdict depends on besides the model's threshold. A class's own value replaces the general one."""

    min_area: float = 0  # smaller defects are ignored
    review_from: float | None = None  # a score from here up to its threshold goes to a person
    class_thresholds: dict[str, float] = field(default_factory=dict)
    class_min_areas: dict[str, float] = field(default_factory=dict)
    good_labels: list[str] = field(default_factory=list)  # of a multi-label model: those that are no defects

    @property
    def has_areas(self) -> bool:
        return bool(self.min_area or any(self.class_min_areas.values()))

    @property
    def needs_findings(self) -> bool:
        """Whether a picture's best score alone is not enough for its verdict."""
        return self.has_areas or bool(self.class_thresholds)

    def sentences(self) -> list[str]:
        said = [f"Defects under {self.min_area:g} px are ignored."] if self.min_area else []
        said += [
            f"Defects of the class {name} under {area:g} px are ignored." for name, area in self.class_min_areas.items()
        ]
        said += [f"The threshold for {name} is {limit:g}." for name, limit in self.class_thresholds.items()]
        if self.good_labels:
            said.append(f"These labels are no defects: {', '.join(self.good_labels)}.")
        if self.review_from is not None:
            said.append(f"Scores from {self.review_from:g} up to the threshold go to a person for review.")
        return said

    def listed_from(self, label: str, threshold: float) -> float:
        """Gives the lowest score at which a finding of this class does not pass."""
        limit = self.class_thresholds.get(label, threshold)
        return limit if self.review_from is None else min(limit, self.review_from)

    def large_enough(self, findings: Iterable[Finding]) -> list[Finding]:
        return [f for f in findings if f.area is None or f.area >= self.class_min_areas.get(f.label, self.min_area)]

    def alarm(self, findings: Iterable[Finding]) -> float:
        """Gives the highest threshold at which the findings fail, other than by a class's own limit."""
        return max((f.score for f in self.large_enough(findings) if f.label not in self.class_thresholds), default=0)

    def judge(self, findings: Iterable[Finding], threshold: float) -> Verdict:
        """The reason names the finding with the highest score among those that decide."""
        counted = sorted(self.large_enough(findings), key=lambda finding: -finding.score)
        for finding in counted:
            if finding.score >= (limit := self.class_thresholds.get(finding.label, threshold)):
                return Verdict("fail", f"{_described(finding)}, and the limit is {_percent(limit)}", finding.label)
        if counted and self.review_from is not None and counted[0].score >= self.review_from:
            band = f"and review starts at {_percent(self.review_from)}"
            return Verdict("review", f"{_described(counted[0])}, {band}", "review")
        return PASS


def class_findings(scores: Mapping[str, float], good: str) -> list[Finding]:
    """Gives a classifier's findings. The likeliest defect has the probability of all defects together."""
    ranked = sorted((Finding(*pair) for pair in scores.items() if pair[0] != good), key=lambda each: -each.score)
    return [ranked[0]._replace(score=1 - scores.get(good, 0)), *ranked[1:]] if ranked else []


def decisive(findings: Sequence[Finding]) -> list[Finding]:
    """Drops each finding that another of its class matches in both score and area, since it changes no verdict."""
    kept, largest = [], dict.fromkeys((finding.label for finding in findings), -1.0)
    for finding in sorted(findings, key=lambda each: (-each.score, -(each.area or 0))):
        if (finding.area or 0) > largest[finding.label]:
            largest[finding.label] = finding.area or 0
            kept.append(finding)
    return kept


def _described(finding: Finding) -> str:
    size = "" if finding.area is None else f" of {finding.area:.0f} px"
    return f"{finding.label}{size} scores {_percent(finding.score)}"


def _percent(score: float) -> str:
    return f"{100 * score:.4g}%" if score > 0.99 else f"{100 * score:.3g}%"
