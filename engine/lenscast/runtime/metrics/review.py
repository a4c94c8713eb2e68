"""Analyses an `Evaluation`: its worst errors, labels that are likely wrong, and what a threshold would do."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from lenscast.core.wording import lower_initial
from lenscast.runtime.metrics.evaluation import ClassMetrics, Evaluation, Outcome
from lenscast.runtime.metrics.marks import ERRORS, above_threshold

_FRACTIONS = {
    *("accuracy", "macro_f1", "precision", "recall", "map50", "map", "ap50", "ap", "landmark_error"),
    *(f"{kind}_{name}" for kind in ("mask", "oks") for name in ("map50", "map", "ap50", "ap")),
    *("miou", "iou", "defect_iou", "pixel_accuracy", "hmean", "hmean_iou", "word_accuracy", "cer"),
    *("e2e_hmean", "e2e_precision", "e2e_recall"),
    *("auroc", "aupro", "specificity", "sensitivity"),
}
_TITLES = {
    "macro_f1": "Macro F1",
    "rmse": "RMSE",
    "mae": "Mean error",
    "r2": "R²",
    "map50": "mAP 50",
    "map": "mAP",
    "ap50": "AP 50",
    "ap": "AP",
    "mask_map50": "Mask mAP 50",
    "mask_map": "Mask mAP",
    "mask_ap50": "Mask AP 50",
    "mask_ap": "Mask AP",
    "oks_map50": "OKS mAP 50",
    "oks_map": "OKS mAP",
    "oks_ap50": "OKS AP 50",
    "oks_ap": "OKS AP",
    "landmark_error": "Keypoint error",
    "miou": "Mean IoU",
    "iou": "IoU",
    "defect_iou": "Defect IoU",
    "e2e_hmean": "End-to-end H-mean",
    "e2e_precision": "End-to-end precision",
    "e2e_recall": "End-to-end recall",
    "hmean": "H-mean",
    "hmean_iou": "H-mean by IoU",
    "cer": "Character errors",
    "auroc": "AUROC",
    "aupro": "AUPRO",
    "specificity": "Good passed",
    "sensitivity": "Bad caught",
}
_MIN_CONFIDENCE, _SURE_OF_LABEL = 0.5, 0.9
_MIN_CORRECT_MARKS = 5  # a class needs this many correct marks before their mean score is used


def metric_title(name: str) -> str:
    return _TITLES.get(name, name.replace("_", " ").capitalize())


def metric_noun(name: str) -> str:
    """Its title, as it stands within a sentence."""
    return lower_initial(metric_title(name))


def metric_text(name: str, value: float) -> str:
    return f"{value:.1%}" if name in _FRACTIONS else number_text(value)


def number_text(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def answer_text(outcome: Outcome) -> str:
    return number_text(outcome.answer) + ("" if outcome.score is None else f" ({outcome.score:.0%})")


def label_errors(outcome: Outcome) -> str:
    """Says how the answer differs from a set of labels, as in 'Missed rust; false dent'. Other outcomes give ''."""
    labels, named = outcome.labels or [], outcome.named or []
    errors = {"missed": [n for n in labels if n not in named], "false": [n for n in named if n not in labels]}
    text = "; ".join(f"{error} {', '.join(names)}" for error, names in errors.items() if names)
    return text[:1].upper() + text[1:]


def has_marks(evaluation: Evaluation) -> bool:
    """Tells whether the evaluation is of boxes, regions or lines."""
    return any(outcome.labelled or outcome.found for outcome in evaluation.outcomes)


def is_wrong(outcome: Outcome, threshold: float | None) -> bool:
    if not (outcome.labelled or outcome.found):
        return outcome.answer != outcome.truth
    return any(mark.verdict in ERRORS for mark in (*outcome.labelled, *above_threshold(outcome.found, threshold)))


def worst_errors(evaluation: Evaluation) -> list[Outcome]:
    """Gives the samples that the model got wrong, by falling loss."""
    wrong = [outcome for outcome in evaluation.outcomes if is_wrong(outcome, evaluation.threshold)]
    return sorted(wrong, key=lambda outcome: -outcome.loss)


def outcomes_of(evaluation: Evaluation, truth: str, answer: str | None = None) -> list[Outcome]:
    """Gives the samples of a class, or those of them that got one answer, by falling loss.

    Where there are marks or sets of labels, a sample is of every class that is labelled or found in it.
    """
    marked = has_marks(evaluation)

    def belongs(outcome: Outcome) -> bool:
        if outcome.labels is not None:
            return truth in (*outcome.labels, *(outcome.named or ()))
        if not marked:
            return truth == outcome.truth and answer in (None, outcome.answer)
        labelled, found = (
            {m.label for m in above_threshold(ms, evaluation.threshold)} for ms in (outcome.labelled, outcome.found)
        )
        if answer is None:
            return truth in unmarked | labelled | found
        return truth in unmarked | labelled and answer in unmarked | found

    unmarked = {figures.name for figures in evaluation.classes if marked and figures.samples}  # the background
    unmarked -= {mark.label for outcome in evaluation.outcomes for mark in outcome.labelled}
    return sorted(filter(belongs, evaluation.outcomes), key=lambda outcome: (-_miss(outcome, truth), -outcome.loss))


def _miss(outcome: Outcome, label: str) -> float:
    """How far the score of one of a set of labels is from the truth. Other outcomes have 0."""
    return 0 if outcome.labels is None else abs((label in outcome.labels) - outcome.scores.get(label, 0))


def likely_wrong_labels(evaluation: Evaluation) -> list[Outcome]:
    """Finds errors in which the model is as confident of another class as it is on average for that class.

    Each class has its own threshold, since confidence differs between classes. The clearest case comes first.
    """
    if has_marks(evaluation):
        return _suspect_marks(evaluation)
    if any(outcome.labels is not None for outcome in evaluation.outcomes):
        return _suspect_label_sets(evaluation)
    class_scores = defaultdict(list)
    for outcome in evaluation.outcomes:
        if isinstance(outcome.truth, str) and outcome.truth in outcome.scores:
            class_scores[outcome.truth].append(outcome.scores[outcome.truth])
    cutoffs: dict[str | float, float] = {name: max(fmean(own), _MIN_CONFIDENCE) for name, own in class_scores.items()}
    # A score that is a little under the class's mean is still an ordinary one for it.
    return [o for o in worst_errors(evaluation) if o.answer in cutoffs and (o.score or 0) >= 0.9 * cutoffs[o.answer]]


def _suspect_label_sets(evaluation: Evaluation) -> list[Outcome]:
    """Finds images where the model is sure that a label is missing, or that one should go."""
    known = {figures.name for figures in evaluation.classes}

    def doubt(outcome: Outcome) -> float:
        differing = known & (set(outcome.labels or ()) ^ set(outcome.named or ()))
        return max((_miss(outcome, name) for name in differing), default=0)

    return sorted((each for each in evaluation.outcomes if doubt(each) >= _SURE_OF_LABEL), key=doubt, reverse=True)


def _suspect_marks(evaluation: Evaluation) -> list[Outcome]:
    """Finds images with a false or misclassified prediction that scores as highly as the correct ones."""
    class_scores = defaultdict(list)
    for mark in (
        mark for outcome in evaluation.outcomes for mark in above_threshold(outcome.found, evaluation.threshold)
    ):
        if mark.verdict == "right" and mark.score is not None:
            class_scores[mark.label].append(mark.score)
    cutoffs = {
        name: max(0.95 * fmean(own), _MIN_CONFIDENCE)
        for name, own in class_scores.items()
        if len(own) >= _MIN_CORRECT_MARKS
    }

    def margin(outcome: Outcome) -> float:
        suspect = (m for m in outcome.found if m.verdict in ("false", "wrong class") and m.label in cutoffs)
        return max(
            ((mark.score or 0) - cutoffs[mark.label] for mark in above_threshold(suspect, evaluation.threshold)),
            default=-1,
        )

    return sorted((outcome for outcome in evaluation.outcomes if margin(outcome) >= 0), key=margin, reverse=True)


def common_confusions(evaluation: Evaluation) -> list[tuple[int, int, int]]:
    """Gives (true class, predicted class, count) for each kind of error, the commonest first."""
    counts = np.array(evaluation.confusion, int, ndmin=2)
    cells = [(int(row), int(at), int(counts[row, at])) for row, at in np.argwhere(counts) if row != at]
    return sorted(cells, key=lambda cell: -cell[2])


def class_table(evaluation: Evaluation) -> tuple[list[str], list[list[str]]]:
    """Gives the headings, and a row for each class."""
    own = list(evaluation.classes[0].metrics) if evaluation.classes else []
    unit = "Pictures" if "iou" in own else "Objects" if own and "threshold" not in own else "Samples"
    headings = ["Class", unit, "Precision", "Recall", "F1", *map(metric_title, own)]
    rows = [
        [
            each.name,
            *class_cells(each),
            *(metric_text(name, each.metrics[name]) if each.samples else "–" for name in own),
        ]
        for each in evaluation.classes
    ]
    return headings, rows


def class_cells(figures: ClassMetrics) -> list[str]:
    """Gives samples, precision, recall and F1. Unless they are of pixels, the rates have their counts and intervals."""
    if not figures.samples:
        return ["0", "–", "–", "–"]
    rates = [rate.cell for rate in figures.rates.values()] or [f"{figures.precision:.1%}", f"{figures.recall:.1%}"]
    return [f"{figures.samples:,}", *rates, f"{figures.f1:.1%}"]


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


class PrecisionRecallCurve:
    """Computes precision and recall when only scores that reach a threshold count.

    With a class, a sample is accepted by its score for that class. With none, the model's own answer is accepted by
    its score, and the rest are left for a person to decide.
    """

    def __init__(self, evaluation: Evaluation, name: str | None = None) -> None:
        outcomes = evaluation.outcomes
        if name is None:
            scores, right = [o.score or 0 for o in outcomes], [o.answer == o.truth for o in outcomes]
        else:
            scores = [o.scores.get(name, 0) for o in outcomes]
            right = [name == o.truth if o.labels is None else name in o.labels for o in outcomes]
        order = np.argsort(scores)
        self._scores = np.array(scores, float)[order]
        self._right_from = np.append(np.cumsum(np.array(right, int)[order][::-1])[::-1], 0)
        self._positives = len(outcomes) if name is None else sum(right)

    def at(self, threshold: float) -> OperatingPoint:
        first = int(np.searchsorted(self._scores, threshold))
        return OperatingPoint(threshold, len(self._scores) - first, int(self._right_from[first]), self._positives)

    def curves(self, thresholds: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Gives precision and recall at each threshold, with NaN where they are undefined."""
        points = [self.at(threshold) for threshold in thresholds]
        return np.array([p.precision for p in points], float), np.array([p.recall for p in points], float)
