import pytest
from scipy.stats import binomtest

from lenscast.runtime.metrics.baseline import no_skill
from lenscast.runtime.metrics.evaluation import ClassMetrics, Evaluation, Mark, Outcome
from lenscast.runtime.metrics.rates import Rate, most_events, percent


@pytest.mark.parametrize("counts", [(0, 1), (0, 2), (2, 2), (1, 3), (9, 10), (3, 5000), (400_000, 1_000_000)])
def test_the_interval_is_clopper_and_pearsons(counts):
    assert Rate(*counts).interval == pytest.approx(tuple(binomtest(*counts).proportion_ci()), abs=1e-8)


def test_a_rate_says_how_little_it_proves():
    assert Rate(0, 2).error_text == "0 of 2; could be as high as 84%"
    assert Rate(2, 2).success_text == "2 of 2; could be as low as 16%"
    assert Rate(9, 10).cell == "90.0% (9 of 10; 55% to 99.7%)"
    assert (Rate(0, 0).error_text, Rate(0, 0).value) == ("not measured", None)
    assert list(map(percent, (0, 0.000037, 0.99996, 1))) == ["0%", "0.0037%", "99.996%", "100%"]


def test_the_parts_that_would_prove_a_rate():
    assert [Rate(0, total).more_to_prove(0.01) for total in (2, 367, 368, 999)] == [366, 1, 0, 0]
    assert Rate(1, 2).more_to_prove(0.01) == 553 and Rate(0, 2).more_to_prove(0) is None
    assert [most_events(total, 0.01) for total in (367, 368, 554, 555)] == [None, 0, 0, 1]


def classified(good, bad):
    """Each is the number that are answered rightly, and the number that are not."""
    pairs = [("good", "good")] * good[0] + [("good", "bad")] * good[1]
    pairs += [("bad", "bad")] * bad[0] + [("bad", "good")] * bad[1]
    outcomes = [Outcome(file="", truth=truth, answer=answer) for truth, answer in pairs]
    return Evaluation(samples=len(pairs), metrics={"accuracy": (good[0] + bad[0]) / len(pairs)}, outcomes=outcomes)


@pytest.mark.parametrize(
    ("good", "bad", "words"),
    [
        ((18, 0), (0, 2), "no better than always answering 'good': it gets 18 of 20 right, and that would get 18"),
        ((16, 2), (1, 1), "does no better"),
        ((6, 4), (5, 5), "may be no better"),
        ((20, 0), (0, 0), "Every sample is 'good'"),
        ((18, 0), (2, 0), None),
        ((600, 400), (600, 400), None),
    ],
)
def test_a_classifier_must_beat_its_commonest_class(good, bad, words):
    said = no_skill(classified(good, bad))
    assert words in said if words else said is None


@pytest.mark.parametrize(
    ("metric", "useless", "useful"), [("r2", -0.1, 0.3), ("auroc", 0.5, 0.8), ("map50", 0, 0.2), ("hmean", 0.01, 0.2)]
)
def test_other_models_must_beat_a_fixed_answer(metric, useless, useful):
    outcomes = [Outcome(file="", truth="", answer="", labelled=[Mark(label="dent", box=[0, 0, 1, 1])])]
    said = [no_skill(Evaluation(samples=1, metrics={metric: value}, outcomes=outcomes)) for value in (useless, useful)]
    assert "no better" in said[0] and said[1] is None


def test_a_segmenter_must_beat_an_empty_mask():
    classes = [ClassMetrics(name=name, samples=1, precision=0, recall=0, f1=0) for name in ("background", "dent")]
    empty = Evaluation(samples=1, metrics={"miou": 0.495}, classes=classes, confusion=[[99, 0], [1, 0]])
    assert "every pixel 'background'" in no_skill(empty)
    assert no_skill(empty.model_copy(update={"metrics": {"miou": 0.8, "defect_iou": 0.6}})) is None
