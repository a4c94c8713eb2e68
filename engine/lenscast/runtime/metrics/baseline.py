"""Tells whether a model does better than one that ignores its input."""

from collections import Counter

import numpy as np

from lenscast.runtime.metrics.evaluation import Evaluation
from lenscast.runtime.metrics.rates import Rate

_NEGLIGIBLE = 0.02  # the least by which a score must exceed that of a fixed answer
_CHANCE_AUROC = 0.55
_CHANCE_GAIN = 0.15  # of the way from a label's share to an average precision of 1


def no_skill(evaluation: Evaluation) -> str | None:
    """Says in a sentence that the model has not been shown to beat a fixed answer, or gives None if it has."""
    metrics = evaluation.metrics
    if "auroc" in metrics:
        chance = metrics["auroc"] <= _CHANCE_AUROC
        return "The model tells bad pictures from good ones no better than chance." if chance else None
    if "r2" in metrics:
        return "The model does no better than always giving the mean." if metrics["r2"] < _NEGLIGIBLE else None
    if any(outcome.labels is not None for outcome in evaluation.outcomes[:1]):
        return _against_frequencies(evaluation)
    if "miou" in metrics:
        return _against_one_class(evaluation)
    if metrics.get("e2e_hmean", 1) < _NEGLIGIBLE <= metrics.get("hmean", 0):
        return "The model finds lines, but reads next to none of them correctly."
    if found := metrics.keys() & {"map50", "hmean"}:
        useless = metrics[found.pop()] < _NEGLIGIBLE and any(outcome.labelled for outcome in evaluation.outcomes)
        return "The model does no better than finding nothing." if useless else None
    return _against_commonest(evaluation) if metrics.keys() & {"accuracy", "word_accuracy"} else None


def _against_commonest(evaluation: Evaluation) -> str | None:
    """A lead that chance can explain counts only if it at least halves the errors."""
    if not (outcomes := evaluation.outcomes):
        return None
    ((name, count),) = Counter(outcome.truth for outcome in outcomes).most_common(1)
    right = Rate(sum(outcome.answer == outcome.truth for outcome in outcomes), len(outcomes))
    figures = f"it gets {right.counted} right, and that would get {count:,}"
    if count == right.total:
        return f"Every sample is '{name}', so they cannot show that the model does better than always answering that."
    if right.events <= count:
        return f"The model does no better than always answering '{name}': {figures}."
    if right.low <= count / right.total and 2 * (right.total - right.events) > right.total - count:
        return f"The model may be no better than always answering '{name}': {figures}."
    return None


def _against_frequencies(evaluation: Evaluation) -> str | None:
    """Scores that ignore the picture have an average precision of about the label's share of the samples."""
    mixed = [each for each in evaluation.classes if 0 < each.samples < evaluation.samples]
    if not mixed:
        return "Every sample has the same labels, so they cannot show that the model has learnt anything."
    gains = [(each.metrics.get("ap", 1) - (share := each.samples / evaluation.samples)) / (1 - share) for each in mixed]
    useless = np.mean(gains) < _CHANCE_GAIN
    return "The model ranks the pictures of each label little better than chance." if useless else None


def _against_one_class(evaluation: Evaluation) -> str | None:
    pixels = np.array(evaluation.confusion, ndmin=2).sum(1)
    if np.count_nonzero(pixels) < 2:
        return None
    fixed = pixels.max() / pixels.sum() / np.count_nonzero(pixels)
    if evaluation.metrics["miou"] > fixed and evaluation.metrics.get("defect_iou", 1) >= _NEGLIGIBLE:
        return None
    return f"The model does no better than calling every pixel '{evaluation.classes[pixels.argmax()].name}'."
