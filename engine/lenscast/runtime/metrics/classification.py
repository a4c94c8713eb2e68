"""Scores a classifier: accuracy, F1 and the confusion matrix."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from lenscast.core.errors import LenscastError
from lenscast.labels.records import Record
from lenscast.runtime.decoders.classify import ClassDecoder, split_label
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
        return record.label is not None

    def can_score(self, record: Record) -> bool:
        return self.is_labelled(record) and all(name in self.signature.classes for name in self._names(record))

    def agree(self, first: Outputs, second: Outputs) -> NDArray[np.bool_]:
        one, other = (self.decoder.predicted(self.decoder.scores(outputs)) for outputs in (first, second))
        return np.asarray((one == other).all(1))

    def evaluate(self, records: Sequence[Record], batches: Iterable[Outputs]) -> Evaluation:
        classes, scores = self.signature.classes, self.decoder.scores(concatenate(batches))
        truth, predicted = self._truth(records), self.decoder.predicted(scores)
        known = np.array(list(map(self.can_score, records)), bool)
        correct = int(((truth == predicted).all(1) & known).sum())
        hits, actual, positives = (truth & predicted).sum(0), truth.sum(0), predicted.sum(0)
        f1 = 2 * hits / np.maximum(actual + positives, 1)
        likelihood = np.where(truth, scores, 1 - scores if self.decoder.multi_label else 1)
        losses = -np.log(np.maximum(likelihood * known[:, None], 1e-12)).sum(1)
        confusion = np.zeros((len(classes), len(classes)), int)
        np.add.at(confusion, (truth.argmax(1), predicted.argmax(1)), known)
        unknown = Counter(name for record in records for name in self._names(record) if name not in classes)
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
            confusion=[] if self.decoder.multi_label else confusion.tolist(),
            notes=[
                f"The model has no class '{name}': {count:,} samples count as wrong." for name, count in unknown.items()
            ],
            outcomes=[
                Outcome(
                    file=record.path,
                    id=record.id,
                    truth=self.decoder.label(true) if self.can_score(record) else record.label or "",
                    answer=self.decoder.label(guessed),
                    score=row[guessed].min(),
                    scores={classes[n]: row[n] for n in (*np.argsort(-row)[:_STORED_SCORES], *np.flatnonzero(true))},
                    loss=loss,
                )
                for record, true, guessed, row, loss in zip(records, truth, predicted, scores, losses, strict=True)
            ],
        )

    def _names(self, record: Record) -> list[str]:
        return split_label(record.label or "") if self.decoder.multi_label else [record.label or ""]

    def _truth(self, records: Sequence[Record]) -> NDArray[np.bool_]:
        indices = {name: index for index, name in enumerate(self.signature.classes)}
        truth = np.zeros((len(records), len(indices)), bool)
        for row, record in enumerate(records):
            truth[row, [indices[name] for name in self._names(record) if name in indices]] = True
        if len(records) and not truth.any():
            raise LenscastError(
                f"{records[0].path} is labelled '{records[0].label}', a class that this model was not trained on. "
                f"It knows: {', '.join(indices)}."
            )
        return truth
