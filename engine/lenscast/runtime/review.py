"""Ways into an `Evaluation`: its worst errors, labels that are likely wrong, and what a threshold would do."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from lenscast.runtime.decoders.classify import parts_of, wilson
from lenscast.runtime.evaluation import ClassFigures, Evaluation, Outcome

_FRACTIONS = ("accuracy", "macro_f1", "map50", "map", "miou", "hmean", "word_accuracy")
_TITLES = {
    "macro_f1": "Macro F1",
    "rmse": "RMSE",
    "mae": "Mean error",
    "r2": "R²",
    "map50": "mAP 50",
    "map": "mAP",
    "miou": "Mean IoU",
}
_SURE_AT_LEAST = 0.5


def metric_title(name: str) -> str:
    return _TITLES.get(name, name.replace("_", " ").capitalize())


def metric_text(name: str, value: float) -> str:
    return f"{value:.1%}" if name in _FRACTIONS else number_text(value)


def number_text(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def answer_text(outcome: Outcome) -> str:
    return number_text(outcome.answer) + ("" if outcome.score is None else f" ({outcome.score:.0%})")


def worst_errors(evaluation: Evaluation) -> list[Outcome]:
    """The samples that the model got wrong, the one with the largest loss first."""
    wrong = [outcome for outcome in evaluation.outcomes if outcome.answer != outcome.truth]
    return sorted(wrong, key=lambda outcome: -outcome.loss)


def outcomes_of(evaluation: Evaluation, truth: str, answer: str | None = None) -> list[Outcome]:
    """The samples of a class, or those of them that got one answer; the worst first."""
    names = {figures.name for figures in evaluation.classes}
    chosen = [o for o in evaluation.outcomes if truth in _classes(o.truth, names) and answer in (None, o.answer)]
    return sorted(chosen, key=lambda outcome: -outcome.loss)


def likely_wrong_labels(evaluation: Evaluation) -> list[Outcome]:
    """The errors in which the model is as sure of another class as it is, on average, of that class's own samples.

    The bar is set for each class, since a model is surer of some than of others. The clearest case comes first.
    """
    own_scores = defaultdict(list)
    for outcome in evaluation.outcomes:
        if isinstance(outcome.truth, str) and outcome.truth in outcome.scores:
            own_scores[outcome.truth].append(outcome.scores[outcome.truth])
    bars: dict[str | float, float] = {name: max(fmean(own), _SURE_AT_LEAST) for name, own in own_scores.items()}
    # A score that is a little under the class's mean is still an ordinary one for it.
    return [o for o in worst_errors(evaluation) if o.answer in bars and (o.score or 0) >= 0.9 * bars[o.answer]]


def common_confusions(evaluation: Evaluation) -> list[tuple[int, int, int]]:
    """(true class, answer, count) for each kind of error, the commonest first."""
    counts = np.array(evaluation.confusion, int, ndmin=2)
    cells = [(int(row), int(at), int(counts[row, at])) for row, at in np.argwhere(counts) if row != at]
    return sorted(cells, key=lambda cell: -cell[2])


def class_cells(figures: ClassFigures) -> list[str]:
    """Samples, precision, recall, the 95% interval of recall, and F1. A class with no samples has no figures."""
    if not figures.samples:
        return ["0", "–", "–", "–", "–"]
    low, high = wilson(round(figures.recall * figures.samples), figures.samples)
    precision, recall, f1 = (f"{value:.1%}" for value in (figures.precision, figures.recall, figures.f1))
    return [f"{figures.samples:,}", precision, recall, f"{100 * low:.0f}–{high:.0%}", f1]


@dataclass(frozen=True, slots=True)
class OperatingPoint:
    threshold: float
    accepted: int  # samples whose score reaches it
    right: int  # of those
    positives: int  # that could have been accepted rightly

    @property
    def precision(self) -> float | None:
        return self.right / self.accepted if self.accepted else None

    @property
    def recall(self) -> float | None:
        return self.right / self.positives if self.positives else None


class Thresholds:
    """Precision and recall when only scores that reach a threshold count.

    With a class, a sample is accepted by its score for that class. With none, the model's own answer is accepted by
    its score, and the rest are left for a person to decide.
    """

    def __init__(self, evaluation: Evaluation, name: str | None = None) -> None:
        outcomes, names = evaluation.outcomes, {figures.name for figures in evaluation.classes}
        if name is None:
            scores, right = [o.score or 0 for o in outcomes], [o.answer == o.truth for o in outcomes]
        else:
            scores = [o.scores.get(name, 0) for o in outcomes]
            right = [name in _classes(o.truth, names) for o in outcomes]
        order = np.argsort(scores)
        self._scores = np.array(scores, float)[order]
        self._right_from = np.append(np.cumsum(np.array(right, int)[order][::-1])[::-1], 0)
        self._positives = len(outcomes) if name is None else sum(right)

    def at(self, threshold: float) -> OperatingPoint:
        first = int(np.searchsorted(self._scores, threshold))
        return OperatingPoint(threshold, len(self._scores) - first, int(self._right_from[first]), self._positives)

    def curves(self, thresholds: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Precision and recall at each threshold; NaN where there is none."""
        points = [self.at(threshold) for threshold in thresholds]
        return np.array([p.precision for p in points], float), np.array([p.recall for p in points], float)


def _classes(label: str | float, names: set[str]) -> list[str]:
    """A label that is not a class itself joins several."""
    return [str(label)] if label in names else parts_of(str(label))
