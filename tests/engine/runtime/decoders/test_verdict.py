import itertools
from dataclasses import asdict

import cv2
import numpy as np
import pytest

from lenscast import LenscastError
from lenscast.labels.records import Record, Shape
from lenscast.runtime.decoders.verdict import Finding, Verdict, VerdictRules, class_findings
from lenscast.runtime.metrics.evaluator import evaluator_for
from lenscast.runtime.metrics.inspection import InspectionCurve
from lenscast.runtime.signature import Details, decoder_for
from support.ideal_outputs import signature_of

SIZE, CLASSES = (48, 32), {"classify": ["good"], "detect": [], "segment": ["background"]}


def test_a_verdict_gives_its_reason():
    rules = VerdictRules(min_area=10, review_from=0.3, class_thresholds={"stain": 0.9}, class_min_areas={"crack": 0})

    def judged(*findings):
        return rules.judge([Finding(*each) for each in findings], 0.5)

    assert judged().text == judged(("dent", 0.99, 9), ("dent", 0.29, 50)).text == "Pass"
    assert judged(("stain", 0.8, 50), ("dent", 0.5, 10)).to_dict() == {
        "passes": False,
        "verdict": "fail",
        "reason": "dent of 10 px scores 50%, and the limit is 50%",
        "cause": "dent",
    }
    review = judged(("stain", 0.8, 50))
    assert review.text == "Review: stain of 50 px scores 80%, and review starts at 30%"
    assert review.to_dict()["passes"] is False and Verdict.from_dict(review.to_dict()) == review
    assert judged(("crack", 0.6, 1)).cause == "crack"


def test_a_stricter_limit_for_one_class_never_lets_more_pass():
    findings = class_findings({"good": 0.45, "crack": 0.15, "dent": 0.4}, "good")
    causes = [VerdictRules(class_thresholds={"crack": limit}).judge(findings, 0.5).cause for limit in (0.2, 0.1)]
    assert causes == ["dent", "dent"]
    assert VerdictRules(class_thresholds={"crack": 0.1}).judge(findings, 0.9).cause == "crack"


def inspector(task, rules=None):
    signature = signature_of(task, SIZE)
    details = {"inspects": True, "rules": asdict(rules or VerdictRules())}
    details |= {"classify": {"good": "good"}, "segment": {"background": "background"}}.get(task, {})
    changes = {
        "classes": [*CLASSES[task], "dent", "stain"],
        "thresholds": {"score": 0.5},
        "details": Details(**details),
    }
    return signature.model_copy(update=changes)


def noise(task, count):
    """Outputs with findings of all scores and sizes."""
    rng = np.random.default_rng(0)
    if task == "classify":
        return rng.normal([1, 0, 0], 2, (count, 3)).astype(np.float32)
    planes, side = (3, (24, 16)) if task == "segment" else (7, (6, 4))
    maps = np.array([[cv2.resize(rng.normal(size=(4, 6)), side) for _ in range(planes)] for _ in range(count)])
    if task == "segment":
        maps[:, 0] += rng.uniform(1, 5, (count, 1, 1))
    else:
        maps[:, 0] -= rng.uniform(0, 4, (count, 1, 1))
        maps[:, 1:3] *= 4
        maps[:, 3:] = np.abs(maps[:, 3:])
    return maps.astype(np.float32)


def records_of(labels):
    whole = (0, 0, *SIZE)
    return [
        Record("", label=label, shapes=[] if label == "good" else [Shape(label, whole)], width=SIZE[0], height=SIZE[1])
        for label in labels
    ]


@pytest.mark.parametrize("task", CLASSES)
def test_the_counts_are_those_of_the_answers_under_any_rules(task):
    outputs, labels = {"output": noise(task, 24)}, ["good", "dent"] * 12
    stored = evaluator_for(inspector(task)).evaluate(records_of(labels), [outputs])
    areas = [0] if task == "classify" else [0, 40 if task == "segment" else 300]
    seen = set()
    for area, review, limits in itertools.product(areas, (None, 0.15), ({}, {"stain": 0.8})):
        rules = VerdictRules(area, review, limits)
        curve = InspectionCurve(stored, "good" if task == "classify" else None, rules)
        for threshold in (0.2, 0.25, 0.4, 0.7):
            answers = decoder_for(inspector(task, rules)).answers(outputs, [SIZE] * 24, threshold)
            verdicts = [answer["verdict"] for answer in answers]
            assert [curve.verdict(outcome, threshold).result for outcome in stored.outcomes] == verdicts
            good, bad, counts = verdicts[::2], verdicts[1::2], curve.at(threshold)
            assert (counts.escapes, counts.false_rejects) == (bad.count("pass"), good.count("fail"))
            assert (counts.reviewed_bad, counts.reviewed_good) == (bad.count("review"), good.count("review"))
            if task == "segment" and not (review or limits):
                assert [a["passes"] for a in answers] == [all(r["area"] < area for r in a["regions"]) for a in answers]
            seen.add(tuple(verdicts))
    assert len(seen) >= 6 * len(areas)


@pytest.mark.parametrize("task", CLASSES)
def test_a_defect_of_a_class_that_the_model_lacks_is_bad(task):
    evaluation = evaluator_for(inspector(task)).evaluate(
        records_of(["good", "dent", "rust"]), [{"output": noise(task, 3)}]
    )
    counts = InspectionCurve(evaluation, "good" if task == "classify" else None).at(1)
    assert (counts.bad, counts.good) == (2, 1) and "no class 'rust'" in evaluation.notes[-1]


def test_a_sample_of_a_class_that_the_classifier_lacks_is_wrong():
    evaluator, outputs = evaluator_for(inspector("classify")), [{"output": np.array([[9, 0, 0]] * 2, np.float32)}]
    evaluation = evaluator.evaluate(records_of(["good", "rust"]), outputs)
    assert (evaluation.metrics["accuracy"], evaluation.outcomes[1].truth) == (0.5, "rust")
    assert evaluation.classes[0].rates["precision"] == (1, 2) and np.sum(evaluation.confusion) == 1
    with pytest.raises(LenscastError, match="not trained on"):
        evaluator.evaluate(records_of(["rust", "mould"]), outputs)


def test_a_picture_with_only_small_defects_is_neither_good_nor_bad():
    evaluation = evaluator_for(inspector("detect")).evaluate(
        records_of(["good", "dent"]), [{"output": noise("detect", 2)}]
    )
    counts = InspectionCurve(evaluation, rules=VerdictRules(min_area=2000)).at(0.5)
    assert (counts.bad, counts.good, counts.too_small) == (0, 1, 1) and "under the least area: 1" in counts.text
