"""Decodes logits into class scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .answers import ClassAnswer
from .base import Decoder
from .outputs import OUTPUT, Outputs
from .tiles import Size
from .verdict import class_findings

LABEL_SEPARATOR = "+"
"""For a multi-label model, the label 'dent+scratch' means both classes."""


def split_label(label: str) -> list[str]:
    return [part.strip() for part in label.split(LABEL_SEPARATOR) if part.strip()]


@dataclass(kw_only=True)
class ClassDecoder(Decoder):
    multi_label: bool = False
    good: str | None = None

    def decode(self, outputs: Outputs, sizes: Sequence[Size], threshold: float | None = None) -> list[ClassAnswer]:
        scores, answers = self.scores(outputs), []
        for row, predicted in zip(scores, self.predicted(scores, threshold), strict=True):
            by_class = dict(zip(self.classes, row.tolist(), strict=True))
            answer = ClassAnswer(label=self.label(predicted), score=float(row[predicted].min()), scores=by_class)
            if self.multi_label:
                answer.labels = [self.classes[index] for index in np.flatnonzero(predicted)]
            if self.inspects and self.good:
                answer.set_verdict(
                    self.verdict_rules.judge(class_findings(by_class, self.good), self._threshold(threshold))
                )
            elif threshold is not None:
                answer.confident = answer.score >= threshold
            answers.append(answer)
        return answers

    def scores(self, outputs: Outputs) -> NDArray[np.float64]:
        logits = np.nan_to_num(outputs[OUTPUT]).astype(np.float64)
        if self.multi_label:
            return 0.5 + 0.5 * np.tanh(logits / 2)
        return np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)).clip(0, 1)

    def predicted(self, scores: NDArray[np.float64], threshold: float | None = None) -> NDArray[np.bool_]:
        """Marks the best class, and for a multi-label model every other class that reaches the threshold."""
        best = np.arange(scores.shape[1]) == scores.argmax(1)[:, None]
        return best | (scores >= self._threshold(threshold)) if self.multi_label else best

    def label(self, predicted: NDArray[np.bool_]) -> str:
        return LABEL_SEPARATOR.join(self.classes[index] for index in np.flatnonzero(predicted))

    def _threshold(self, override: float | None) -> float:
        return self.thresholds["score"] if override is None else override
