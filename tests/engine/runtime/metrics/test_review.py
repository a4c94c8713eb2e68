import numpy as np
import pytest
from sklearn.metrics import precision_score, recall_score

from lenscast.labels.records import Record
from lenscast.runtime.metrics import review
from lenscast.runtime.signature import ImageInput, Signature
from support.ideal_outputs import SingleOutput

INPUT = ImageInput(width=8, height=8, mean=(0, 0, 0), std=(1, 1, 1))
NAMES = ["a", "b", "c++", "d"]
TRUTH = np.arange(400) % 4


def scored(labels, logits, names=NAMES, **details):
    signature = Signature(task="classify", classes=names, input=INPUT, details=details, thresholds={"score": 0.5})
    records = [Record(f"{number}.png", label=label, id=number) for number, label in enumerate(labels)]
    return SingleOutput(signature).evaluate(records, np.array(logits, np.float32))


def logits(skill):
    return np.random.default_rng(0).normal(size=(400, 4)) + skill * np.eye(4)[TRUTH]


def test_errors_come_worst_first_and_fill_the_matrix():
    evaluation = scored([NAMES[n] for n in TRUTH], logits(1.5))
    errors = review.worst_errors(evaluation)
    own_scores = [error.scores[error.truth] for error in errors]
    assert len(errors) == (logits(1.5).argmax(1) != TRUTH).sum()
    assert own_scores == sorted(own_scores)
    assert [[len(review.outcomes_of(evaluation, a, b)) for b in NAMES] for a in NAMES] == evaluation.confusion
    counts = [count for *_, count in review.common_confusions(evaluation)]
    assert counts == sorted(counts, reverse=True)
    assert sum(counts) == len(errors)


def test_swapped_labels_are_told_from_the_models_own_errors():
    labels, swapped = TRUTH.copy(), set(range(0, 400, 21))
    labels[list(swapped)] = (labels[list(swapped)] + 1) % 4
    evaluation = scored([NAMES[n] for n in labels], logits(3))
    found = {outcome.id for outcome in review.likely_wrong_labels(evaluation)}
    assert len(found & swapped) >= 0.7 * len(swapped)
    assert len(found - swapped) <= 0.3 * len({error.id for error in review.worst_errors(evaluation)} - swapped)


@pytest.mark.parametrize("threshold", [0, 0.2, 0.5, 0.9])
def test_a_class_threshold_agrees_with_scikit_learn(threshold):
    evaluation = scored([NAMES[n] for n in TRUTH], logits(1.5))
    accepted = np.exp(logits(1.5)[:, 2]) / np.exp(logits(1.5)).sum(1) >= threshold
    point = review.PrecisionRecallCurve(evaluation, "c++").at(threshold)
    assert point.precision == pytest.approx(precision_score(TRUTH == 2, accepted))
    assert point.recall == pytest.approx(recall_score(TRUTH == 2, accepted))


def test_a_threshold_on_any_answer_trades_recall_for_precision():
    evaluation = scored([NAMES[n] for n in TRUTH], logits(1.5))
    precision, recall = review.PrecisionRecallCurve(evaluation).curves(np.array([0, 0.8, 1]))
    assert precision[0] == recall[0] == evaluation.metrics["accuracy"]
    assert precision[1] > precision[0] > recall[1]
    assert np.isnan(precision[2])
    assert recall[2] == 0


def test_a_class_without_samples_has_no_figures():
    present, absent = scored(["a"] * 10, [[1, 0]] * 9 + [[0, 1]], ["a", "b"]).classes
    assert present.rates == {"precision": (9, 9), "recall": (9, 10)}
    assert set(review.class_cells(absent)) == {"0", "–"}
