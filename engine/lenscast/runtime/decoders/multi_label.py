"""Decodes logits into the set of labels whose scores reach their thresholds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .answers import LabelsAnswer
from .base import Decoder
from .outputs import OUTPUT, Outputs
from .tiles import Size
from .verdict import Finding, VerdictRules


def labels_text(labels: Iterable[str]) -> str:
    return ", ".join(labels) or "None"


def label_of(answer: Mapping[str, Any]) -> str | None:
    """Gives an answer's class, or its several in one text. An answer of another kind has none."""
    if answer.get("label") is not None:
        return str(answer["label"])
    return labels_text(map(str, answer["labels"])) if isinstance(answer.get("labels"), list) else None


def set_score(answer: Mapping[str, Any]) -> float:
    """Gives the confidence in a whole set of labels: that in the least certain label, present or absent."""
    present = set(answer["labels"])
    return min((score if name in present else 1 - score for name, score in answer.get("scores", {}).items()), default=1)


def label_findings(scores: Mapping[str, float], rules: VerdictRules) -> list[Finding]:
    return [Finding(name, score) for name, score in scores.items() if name not in rules.good_labels]


@dataclass(kw_only=True)
class LabelsDecoder(Decoder):
    """A head of version 1 always names its best label, and also answers as a classifier does, with 'a+b'."""

    label_thresholds: Mapping[str, float] = field(default_factory=dict)

    def decode(self, outputs: Outputs, sizes: Sequence[Size], threshold: float | None = None) -> list[LabelsAnswer]:
        scores, answers = self.scores(outputs), []
        for row, predicted in zip(scores, self.predicted(scores, threshold), strict=True):
            by_class = dict(zip(self.classes, row.tolist(), strict=True))
            answer = LabelsAnswer(labels=[self.classes[index] for index in np.flatnonzero(predicted)], scores=by_class)
            if self.head_version == 1:
                answer.label, answer.score = "+".join(answer.labels), float(row[predicted].min())
                answer.confident = None if threshold is None else answer.score >= threshold
            if self.inspects:
                rules, limit = self.verdict_rules, self.thresholds["score"] if threshold is None else threshold
                answer.set_verdict(rules.judge(label_findings(by_class, rules), limit))
            answers.append(answer)
        return answers

    def scores(self, outputs: Outputs) -> NDArray[np.float64]:
        return 0.5 + 0.5 * np.tanh(np.nan_to_num(outputs[OUTPUT]).astype(np.float64) / 2)

    def predicted(self, scores: NDArray[np.float64], threshold: float | None = None) -> NDArray[np.bool_]:
        reached = scores >= self.limits(threshold)
        if self.head_version == 1:
            reached[np.arange(len(scores)), scores.argmax(1)] = True
        return reached

    def limits(self, threshold: float | None = None) -> list[float]:
        """Gives each label's threshold: the user's own for it, else `threshold`, else the one that training chose.

        In a model that inspects, a defect is named exactly when it makes the picture fail.
        """
        rules, general = self.verdict_rules, self.thresholds["score"] if threshold is None else threshold
        trained = {
            name: limit
            for name, limit in self.label_thresholds.items()
            if threshold is None and (name in rules.good_labels or not self.inspects)
        }
        return [rules.class_thresholds.get(name, trained.get(name, general)) for name in self.classes]
