"""AUROC, AUPRO, and the threshold that good pictures alone give."""

import cv2
import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from lenscast.runtime.metrics.anomaly import RegionOverlap, auroc
from lenscast.runtime.metrics.good_scores import outliers, student_quantile, upper_limit


def test_auroc_agrees_with_scikit_learn_on_ties():
    rng = np.random.default_rng(0)
    good, bad = rng.integers(0, 8, 30), rng.integers(3, 12, 20)
    assert auroc(good, bad) == pytest.approx(roc_auc_score([0] * 30 + [1] * 20, [*good, *bad]))


def test_aupro_weighs_a_speck_as_much_as_a_stain():
    rng, defects = np.random.default_rng(0), np.zeros((80, 80), bool)
    defects[5:45, 5:45] = defects[60:64, 60:64] = True
    scores = (0.7 * rng.random(defects.shape)).astype(np.float32)
    scores[5:45, 5:45] += 0.3
    overlap = RegionOverlap()
    overlap.add(scores, defects)
    regions = cv2.connectedComponents(defects.view(np.uint8))[1]
    limits = np.quantile(scores[~defects], 1 - np.linspace(0, 0.3, 500))
    expected = np.mean([(scores[regions == number] > limit).mean() for limit in limits for number in (1, 2)])
    assert overlap.area() == pytest.approx(expected, abs=0.003)


@pytest.mark.parametrize("freedom", [1, 2, 7, 200])
def test_students_quantile_agrees_with_scipy(freedom):
    assert student_quantile(0.98, freedom) == pytest.approx(stats.t.ppf(0.98, freedom), rel=1e-3)


@pytest.mark.parametrize(("count", "rate"), [(8, 0.02), (8, 0.1), (40, 0.02), (300, 0.02), (300, 0.001)])
def test_the_threshold_rejects_the_share_of_new_good_pictures_that_was_asked_for(count, rate):
    rng = np.random.default_rng(0)
    limits = [upper_limit(rng.lognormal(0, 0.25, count), rate) for _ in range(300)]
    assert stats.norm.sf(np.log(limits) / 0.25).mean() == pytest.approx(rate, rel=0.25)


def test_a_few_far_pictures_are_outliers_and_a_second_kind_of_part_is_not():
    good = np.random.default_rng(0).lognormal(0, 0.1, 40)
    assert np.flatnonzero(outliers(np.append(good, [3, 4]))).tolist() == [40, 41]
    assert not outliers(np.append(good, 3 * good[:15])).any()
