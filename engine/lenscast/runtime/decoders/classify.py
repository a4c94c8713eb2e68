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


@dataclass(kw_only=True)
class ClassDecoder(Decoder):
    good: str | None = None

    def decode(self, outputs: Outputs, sizes: Sequence[Size], threshold: float | None = None) -> list[ClassAnswer]:
        answers = []
        for row in self.scores(outputs):
            by_class = dict(zip(self.classes, row.tolist(), strict=True))
            answer = ClassAnswer(label=self.classes[row.argmax()], score=float(row.max()), scores=by_class)
            if self.inspects and self.good:
                limit = self.thresholds["score"] if threshold is None else threshold
                answer.set_verdict(self.verdict_rules.judge(class_findings(by_class, self.good), limit))
            elif threshold is not None:
                answer.confident = answer.score >= threshold
            answers.append(answer)
        return answers

    def scores(self, outputs: Outputs) -> NDArray[np.float64]:
        logits = np.nan_to_num(outputs[OUTPUT]).astype(np.float64)
        return np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)).clip(0, 1)
