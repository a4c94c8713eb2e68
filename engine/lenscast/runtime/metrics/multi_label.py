"""Scores a model that gives a set of labels: average precision, F1, and the best threshold for each label."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from lenscast.core.errors import LenscastError
from lenscast.labels.class_names import split_joined
from lenscast.labels.records import Record
from lenscast.runtime.decoders.multi_label import LabelsDecoder, labels_text
from lenscast.runtime.decoders.outputs import Outputs, concatenate
from lenscast.runtime.metrics.evaluation import ClassMetrics, Evaluation, Outcome
from lenscast.runtime.metrics.evaluator import Evaluator
from lenscast.runtime.metrics.rates import Rate
from lenscast.runtime.signature import Signature, decoder_for

Scores = NDArray[np.float64]  # samples, labels
Marked = NDArray[np.bool_]

_STORED_SCORES, _STORED_FROM = 20, 0.01  # an outcome keeps its best scores, and any other from here up
_CANDIDATES = np.linspace(-4, 4, 161)  # thresholds, as logits
_BLUR = 0.4  # of a threshold, in logits, so that no single sample decides where it lies
_PULL = 0.02  # the F1 that a step of one logit away from 0.5 must gain, over the root of the rarer side's count
_MIN_TO_TUNE = 5  # samples with a label, and without it


class LabelsEvaluator(Evaluator):
    """Mean average precision is over the labels that some sample has. Accuracy counts the sets that are all right."""

    decoder: LabelsDecoder
    metric = "map"

    def is_labelled(self, record: Record) -> bool:
        return record.labels is not None or record.label is not None

    def can_score(self, record: Record) -> bool:
        return self.is_labelled(record) and set(_labels(record)) <= set(self.signature.classes)

    def agree(self, first: Outputs, second: Outputs) -> NDArray[np.bool_]:
        one, other = (self.decoder.predicted(self.decoder.scores(outputs)) for outputs in (first, second))
        return np.asarray((one == other).all(1))

    def evaluate(self, records: Sequence[Record], batches: Iterable[Outputs]) -> Evaluation:
        classes, scores = self.signature.classes, self.decoder.scores(concatenate(batches))
        truth = self._marked(sets := list(map(_labels, records)))
        unknown = Counter(name for labels in sets for name in set(labels).difference(classes))
        if unknown and not truth.any():
            raise LenscastError(
                f"The samples are labelled '{min(unknown)}', a label that this model was not trained on. "
                f"It knows: {', '.join(classes)}."
            )
        losses = -np.log(np.maximum(np.where(truth, scores, 1 - scores), 1e-12)).sum(1)
        stored = truth | (scores >= _STORED_FROM)
        np.put_along_axis(stored, np.argsort(-scores)[:, :_STORED_SCORES], True, 1)
        outcomes = [
            Outcome(
                file=record.path,
                id=record.id,
                truth="",
                answer="",
                labels=labels,
                scores={classes[at]: row[at] for at in np.flatnonzero(kept)},
                loss=loss,
            )
            for record, labels, row, kept, loss in zip(records, sets, scores, stored, losses, strict=True)
        ]
        notes = [
            f"The model has no label '{name}': {count:,} samples count as wrong." for name, count in unknown.items()
        ]
        return self._decided(Evaluation(samples=len(records), metrics={}, notes=notes, outcomes=outcomes), scores)

    def tuned(self, evaluation: Evaluation) -> Signature:
        if self.signature.head_version == 1 or not evaluation.outcomes:
            return self.signature
        truth, scores = self._marked(each.labels or () for each in evaluation.outcomes), self._scores(evaluation)
        limits = dict(zip(self.signature.classes, map(best_threshold, truth.T, scores.T), strict=True))
        details = self.signature.details.model_copy(update={"label_thresholds": limits})
        return self.signature.model_copy(update={"details": details})

    def at_threshold(self, evaluation: Evaluation, threshold: float) -> Evaluation:
        """Applies the thresholds of the signature, which has one for each label."""
        return self._decided(evaluation, self._scores(evaluation)) if evaluation.outcomes else evaluation

    def _decided(self, evaluation: Evaluation, scores: Scores) -> Evaluation:
        """Fills in what follows from the thresholds. A known average precision stays, as faint scores are dropped."""
        classes, predicted = self.signature.classes, self.decoder.predicted(scores)
        truth = self._marked(each.labels or () for each in evaluation.outcomes)
        order, outcomes = {name: at for at, name in enumerate(classes)}, []
        certainties = np.where(predicted, scores, 1 - scores).min(1).tolist()
        for outcome, row, certainty in zip(evaluation.outcomes, predicted, certainties, strict=True):
            labels = sorted(outcome.labels or (), key=lambda name: order.get(name, len(order)))
            named = [classes[at] for at in np.flatnonzero(row)]
            texts = {"truth": labels_text(labels), "answer": labels_text(named)}
            outcomes.append(outcome.model_copy(update={"labels": labels, "named": named, "score": certainty, **texts}))
        hits, actual, positives = (truth & predicted).sum(0), truth.sum(0), predicted.sum(0)
        f1 = 2 * hits / np.maximum(actual + positives, 1)
        known = [each.metrics["ap"] for each in evaluation.classes if "ap" in each.metrics]
        precisions: Scores = np.array(known or list(map(average_precision, truth.T, scores.T)), np.float64)
        exact = Rate(sum(each.labels == each.named for each in outcomes), len(outcomes))
        means = {"map": precisions[actual > 0], "macro_f1": f1[actual + positives > 0]}
        figures = [
            ClassMetrics(
                name=name,
                samples=actual[at],
                precision=hits[at] / max(positives[at], 1),
                recall=hits[at] / max(actual[at], 1),
                f1=f1[at],
                predicted=positives[at],
                metrics={"ap": precisions[at], "threshold": limit},
            )
            for at, (name, limit) in enumerate(zip(classes, self.decoder.limits(), strict=True))
        ]
        metrics = {name: float(values.mean()) for name, values in means.items() if len(values)}
        return evaluation.model_copy(
            update={
                "metrics": metrics | {"accuracy": exact.events / exact.total},
                "intervals": {"accuracy": exact.interval},
                "classes": figures,
                "outcomes": outcomes,
            }
        )

    def _marked(self, sets: Iterable[Iterable[str]]) -> Marked:
        classes = self.signature.classes
        return np.array([[name in labels for name in classes] for labels in map(set, sets)], bool, ndmin=2)

    def _scores(self, evaluation: Evaluation) -> Scores:
        return np.array([[each.scores.get(name, 0) for name in self.signature.classes] for each in evaluation.outcomes])


def label_limits(signature: Signature) -> dict[str, float]:
    """Gives the threshold from which a multi-label model names each label. A model of another kind has none."""
    decoder = decoder_for(signature)
    return dict(zip(signature.classes, decoder.limits(), strict=True)) if isinstance(decoder, LabelsDecoder) else {}


def with_label_sets(evaluation: Evaluation) -> Evaluation:
    """Brings a stored evaluation of release 0.1.0, whose outcomes say 'a+b', up to date."""
    for outcome in evaluation.outcomes:
        if outcome.labels is None:
            outcome.labels, outcome.named = split_joined(str(outcome.truth)), split_joined(str(outcome.answer))
            outcome.truth, outcome.answer = labels_text(outcome.labels), labels_text(outcome.named)
    return evaluation


def average_precision(truth: NDArray[np.bool_], scores: NDArray[np.float64]) -> float:
    """The mean, over the samples that have a label, of the precision at their scores. It is 0 if there are none."""
    own = np.sort(scores[truth])
    accepted = len(scores) - np.searchsorted(np.sort(scores), own)
    return float(((len(own) - np.searchsorted(own, own)) / accepted).sum() / max(len(own), 1))


def best_threshold(truth: NDArray[np.bool_], scores: NDArray[np.float64]) -> float:
    """Finds the threshold with the best F1 for one label. With little evidence it stays at or near 0.5."""
    if (evidence := min(truth.sum(), (~truth).sum())) < _MIN_TO_TUNE:
        return 0.5
    scores = scores.clip(1e-9, 1 - 1e-9)
    accepted = 0.5 + 0.5 * np.tanh((np.log(scores / (1 - scores)) - _CANDIDATES[:, None]) / (2 * _BLUR))
    f1 = 2 * accepted[:, truth].sum(1) / (truth.sum() + accepted.sum(1))
    best = _CANDIDATES[np.argmax(f1 - _PULL * np.abs(_CANDIDATES) / np.sqrt(evidence))]
    return round(float(1 / (1 + np.exp(-best))), 2)


def _labels(record: Record) -> list[str]:
    return split_joined(record.label) if record.label else record.labels or []
