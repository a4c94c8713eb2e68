"""Class scores from logits."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from lenscast.core.errors import LenscastError
from lenscast.labels.records import Record
from lenscast.runtime.decoders.base import Decoder, Outputs
from lenscast.runtime.metrics.evaluation import ClassFigures, Evaluation, Outcome
from lenscast.runtime.prepared import Size

JOINER = "+"
"""For a multi-label model, the class 'dent+scratch' means both."""

_SCORES_KEPT = 10  # for each outcome; all of a thousand classes would swell the file


def parts_of(label: str) -> list[str]:
    return [part.strip() for part in label.split(JOINER) if part.strip()]


class ClassDecoder(Decoder):
    metric = "accuracy"
    ranked_by: ClassVar[Mapping[str, float]] = {"accuracy": 0.5, "macro_f1": 0.5}  # accuracy hardly sees a rare class

    @property
    def multi_label(self) -> bool:
        return bool(self.signature.details.get("multi_label"))

    def is_labelled(self, record: Record) -> bool:
        return record.label is not None

    def can_score(self, record: Record) -> bool:
        return self.is_labelled(record) and all(name in self.signature.classes for name in self._names(record))

    def answers(self, outputs: Outputs, sizes: Sequence[Size], threshold: float | None = None) -> list[dict[str, Any]]:
        classes, scores = self.signature.classes, self._scores(outputs)
        answers = []
        for row, chosen in zip(scores, self._chosen(scores, threshold), strict=True):
            answer: dict[str, Any] = {"label": self._name(chosen), "score": float(row[chosen].min())}
            if self.multi_label:
                answer["labels"] = [classes[number] for number in np.flatnonzero(chosen)]
            if self.inspects and (good := self.signature.details.get("good")):
                bar = self.signature.thresholds["score"] if threshold is None else threshold
                answer["passes"] = bool(1 - row[classes.index(good)] < bar)
            elif threshold is not None:
                answer["confident"] = answer["score"] >= threshold
            answers.append({**answer, "scores": dict(zip(classes, row.tolist(), strict=True))})
        return answers

    def agree(self, first: Outputs, second: Outputs) -> NDArray[np.bool_]:
        return np.asarray((self._chosen(self._scores(first)) == self._chosen(self._scores(second))).all(1))

    def evaluate(self, records: Sequence[Record], outputs: Iterable[Outputs]) -> Evaluation:
        classes, scores = self.signature.classes, self._scores(np.array(list(outputs)))
        truth, chosen = self._truth(records), self._chosen(scores)
        right = int((truth == chosen).all(1).sum())
        hits, actual, claimed = (truth & chosen).sum(0), truth.sum(0), chosen.sum(0)
        f1 = 2 * hits / np.maximum(actual + claimed, 1)
        likelihood = np.where(truth, scores, 1 - scores if self.multi_label else 1)
        losses = -np.log(np.maximum(likelihood, 1e-12)).sum(1)
        confusion = np.zeros((len(classes), len(classes)), int)
        np.add.at(confusion, (truth.argmax(1), chosen.argmax(1)), 1)
        return Evaluation(
            samples=len(records),
            metrics={"accuracy": right / len(records), "macro_f1": float(f1[actual + claimed > 0].mean())},
            intervals={"accuracy": wilson(right, len(records))},
            classes=[
                ClassFigures(name=name, samples=has, precision=hit / max(said, 1), recall=hit / max(has, 1), f1=f)
                for name, hit, has, said, f in zip(classes, hits, actual, claimed, f1, strict=True)
            ],
            confusion=[] if self.multi_label else confusion.tolist(),
            outcomes=[
                Outcome(
                    file=record.path,
                    id=record.id,
                    truth=self._name(true),
                    answer=self._name(said),
                    score=row[said].min(),
                    scores={classes[n]: row[n] for n in (*np.argsort(-row)[:_SCORES_KEPT], *np.flatnonzero(true))},
                    loss=loss,
                )
                for record, true, said, row, loss in zip(records, truth, chosen, scores, losses, strict=True)
            ],
        )

    def _scores(self, outputs: Outputs) -> NDArray[np.float64]:
        logits = np.nan_to_num(outputs).astype(np.float64)
        if self.multi_label:
            return 0.5 + 0.5 * np.tanh(logits / 2)
        return np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)).clip(0, 1)

    def _chosen(self, scores: NDArray[np.float64], threshold: float | None = None) -> NDArray[np.bool_]:
        """The best class, and for a multi-label model every other that reaches the threshold."""
        best = np.arange(scores.shape[1]) == scores.argmax(1)[:, None]
        if not self.multi_label:
            return best
        return best | (scores >= (self.signature.thresholds["score"] if threshold is None else threshold))

    def _name(self, chosen: NDArray[np.bool_]) -> str:
        return JOINER.join(self.signature.classes[number] for number in np.flatnonzero(chosen))

    def _names(self, record: Record) -> list[str]:
        return parts_of(record.label or "") if self.multi_label else [record.label or ""]

    def _truth(self, records: Sequence[Record]) -> NDArray[np.bool_]:
        numbers = {name: number for number, name in enumerate(self.signature.classes)}
        truth = np.zeros((len(records), len(numbers)), bool)
        for row, record in enumerate(records):
            for name in self._names(record):
                if name not in numbers:
                    raise LenscastError(
                        f"{record.path} is labelled '{name}', a class that this model was not trained on. "
                        f"It knows: {', '.join(numbers)}."
                    )
                truth[row, numbers[name]] = True
        return truth


def wilson(right: int, total: int, z: float = 1.959964) -> tuple[float, float]:
    centre = (right + z * z / 2) / (total + z * z)
    spread = z * math.sqrt(right * (total - right) / total + z * z / 4) / (total + z * z)
    return max(0.0, centre - spread), min(1.0, centre + spread)
