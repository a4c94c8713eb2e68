"""The metrics of sets of labels against scikit-learn, and each label's threshold."""

import numpy as np
import pytest
from sklearn import metrics

from lenscast.labels.records import Record
from lenscast.runtime.metrics import review
from lenscast.runtime.metrics.baseline import no_skill
from lenscast.runtime.metrics.evaluator import evaluator_for
from lenscast.runtime.metrics.multi_label import best_threshold
from lenscast.runtime.signature import ImageInput, Signature, decoder_for

NAMES = ["dent", "a+b", "rust, deep"]
INPUT = ImageInput(width=8, height=8, mean=(0, 0, 0), std=(1, 1, 1))


def signature(**details):
    return Signature(
        task="multi-label", head_version=2, classes=NAMES, input=INPUT, thresholds={"score": 0.5}, details=details
    )


def scored(truth, logits):
    records = [Record(f"{n}.png", id=n, labels=sorted(np.compress(row, NAMES).tolist())) for n, row in enumerate(truth)]
    return evaluator_for(signature()).evaluate(records, [{"output": np.array(logits, np.float32)}])


def test_the_metrics_are_scikit_learns():
    rng = np.random.default_rng(0)
    truth = rng.random((300, 3)) < [0.5, 0.1, 0.3]
    logits = (2 * truth - 1 + rng.normal(size=truth.shape)).round(1) + 0.05  # with ties
    evaluation = scored(truth, logits)
    assert evaluation.metrics == pytest.approx(
        {
            "map": metrics.average_precision_score(truth, logits),
            "macro_f1": metrics.f1_score(truth, logits > 0, average="macro"),
            "accuracy": metrics.accuracy_score(truth, logits > 0),
        }
    )
    assert no_skill(evaluation) is None
    assert "chance" in no_skill(scored(truth, rng.normal(size=truth.shape)))


def test_a_label_that_the_model_underrates_gets_a_lower_threshold():
    rng = np.random.default_rng(0)
    truth = rng.random((400, 3)) < 0.3
    evaluation = scored(truth, 3 * truth + rng.normal(0, 0.5, truth.shape) - [1.5, 4, 0])
    tuned = evaluator_for(signature()).tuned(evaluation)
    assert list(tuned.details.label_thresholds.values()) == pytest.approx([0.5, 0.08, 0.82], abs=0.08)
    again = evaluator_for(tuned).at_threshold(evaluation, 0.5)
    assert again.metrics["macro_f1"] > 0.98 > 0.6 > evaluation.metrics["macro_f1"]
    assert again.metrics["map"] == evaluation.metrics["map"]
    assert best_threshold(np.arange(50) < 4, np.where(np.arange(50) < 4, 0.2, 0.01)) == 0.5


def test_whose_threshold_counts():
    def answer(threshold=None, **details):
        decoder = decoder_for(signature(label_thresholds=dict.fromkeys(NAMES, 0.2), **details))
        (found,) = decoder.answers({"output": np.full((1, 3), -0.5, np.float32)}, [(8, 8)], threshold)
        return found["labels"], found.get("passes")

    assert answer() == (NAMES, None)
    assert answer(0.9) == ([], None)
    assert answer(rules={"class_thresholds": {"dent": 0.9}}) == (NAMES[1:], None)
    assert answer(inspects=True, rules={"good_labels": ["dent"]}) == (["dent"], True)
    assert answer(0.3, inspects=True, rules={"good_labels": ["dent"]}) == (NAMES, False)


def test_errors_are_told_by_label():
    evaluation = scored([[1, 0, 1], [0, 0, 0], [0, 1, 0]], [[5, 0.1, -0.1], [5, -5, -5], [-5, 5, -5]])
    errors = review.worst_errors(evaluation)
    assert list(map(review.label_errors, errors)) == ["False dent", "Missed rust, deep; false a+b"]
    assert [each.id for each in review.likely_wrong_labels(evaluation)] == [1]
    assert [each.id for each in review.outcomes_of(evaluation, "a+b")] == [0, 2]
    assert review.PrecisionRecallCurve(evaluation, "dent").at(0.5).precision == 0.5
