"""Scores a classifier: accuracy, F1 and the confusion matrix."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from lenscast.core.errors import LenscastError
from lenscast.labels.class_names import JOINER, split_joined
from lenscast.labels.records import Record
from lenscast.runtime.decoders.classify import ClassDecoder
from lenscast.runtime.decoders.outputs import Outputs, concatenate
from lenscast.runtime.metrics.evaluation import ClassMetrics, Evaluation, Outcome
from lenscast.runtime.metrics.evaluator import Evaluator
from lenscast.runtime.metrics.rates import Rate

_STORED_SCORES = 10  # for each outcome; a thousand classes would make the file too large


class ClassEvaluator(Evaluator):
    decoder: ClassDecoder
    metric = "accuracy"
    fitness_weights: ClassVar[Mapping[str, float]] = {"accuracy": 0.5, "macro_f1": 0.5}  # accuracy hides rare classes

    def is_labelled(self, record: Record) -> bool:
        return bool(record.image_classes)

    def can_score(self, record: Record) -> bool:
        return self._name(record) in self.signature.classes

    def agree(self, first: Outputs, second: Outputs) -> NDArray[np.bool_]:
        return np.asarray(self.decoder.scores(first).argmax(1) == self.decoder.scores(second).argmax(1))

    def evaluate(self, records: Sequence[Record], batches: Iterable[Outputs]) -> Evaluation:
        classes, scores = self.signature.classes, self.decoder.scores(concatenate(batches))
        truth, predicted = self._truth(records), np.arange(len(classes)) == scores.argmax(1)[:, None]
        known, correct = np.asarray(truth.any(1)), int((truth & predicted).sum())
        hits, actual, positives = (truth & predicted).sum(0), truth.sum(0), predicted.sum(0)
        f1 = 2 * hits / np.maximum(actual + positives, 1)
        likelihood = np.where(truth, scores, 1)
        losses = -np.log(np.maximum(likelihood * known[:, None], 1e-12)).sum(1)
        confusion = np.zeros((len(classes), len(classes)), int)
        np.add.at(confusion, (truth.argmax(1), predicted.argmax(1)), known)
        unknown = Counter(name for name in map(self._name, records) if name not in classes)
        return Evaluation(
            samples=len(records),
            metrics={"accuracy": correct / len(records), "macro_f1": float(f1[actual + positives > 0].mean())},
            intervals={"accuracy": Rate(correct, len(records)).interval},
            classes=[
                ClassMetrics(
                    name=name,
                    samples=support,
                    precision=hit / max(guessed, 1),
                    recall=hit / max(support, 1),
                    f1=f,
                    predicted=guessed,
                )
                for name, hit, support, guessed, f in zip(classes, hits, actual, positives, f1, strict=True)
            ],
            confusion=confusion.tolist(),
            notes=[
                f"The model has no class '{name}': {count:,} samples count as wrong." for name, count in unknown.items()
            ],
            outcomes=[
                Outcome(
                    file=record.path,
                    id=record.id,
                    truth=self._name(record),
                    answer=classes[row.argmax()],
                    score=row.max(),
                    scores={classes[n]: row[n] for n in (*np.argsort(-row)[:_STORED_SCORES], *np.flatnonzero(true))},
                    loss=loss,
                )
                for record, true, row, loss in zip(records, truth, scores, losses, strict=True)
            ],
        )

    def _name(self, record: Record) -> str:
        """In a project that has since become multi-label, a set of labels stands for the class that joins them."""
        if not record.labels:
            return record.label or ""
        joined = (name for name in self.signature.classes if sorted(split_joined(name)) == record.labels)
        return next(joined, JOINER.join(record.labels))

    def _truth(self, records: Sequence[Record]) -> NDArray[np.bool_]:
        indices = {name: index for index, name in enumerate(self.signature.classes)}
        truth = np.zeros((len(records), len(indices)), bool)
        for row, record in enumerate(records):
            if (name := self._name(record)) in indices:
                truth[row, indices[name]] = True
        if len(records) and not truth.any():
            raise LenscastError(
                f"{records[0].path} is labelled '{self._name(records[0])}', a class that this model was not trained "
                f"on. It knows: {', '.join(indices)}."
            )
        return truth
