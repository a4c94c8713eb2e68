import numpy as np

from lenscast.labelling.selection import clusters, labelling_order

KINDS = np.repeat(np.arange(4), [40, 20, 10, 5])
VECTORS = np.eye(16)[KINDS] + np.random.default_rng(0).normal(0, 0.02, (len(KINDS), 16))


def test_the_first_picks_are_of_every_kind_that_is_not_labelled():
    order = labelling_order(VECTORS, VECTORS[:1], np.ones(len(KINDS)))
    assert set(KINDS[order[:3]]) == {1, 2, 3}
    assert sorted(order) == list(range(len(KINDS)))


def test_doubt_outweighs_numbers():
    assert KINDS[labelling_order(VECTORS, VECTORS[:0], (KINDS == 2) * 1.0)[0]] == 2


def test_a_group_holds_one_kind():
    groups = clusters(VECTORS)
    assert {len(set(KINDS[rows])) for rows in groups} == {1}
    assert sorted(np.concatenate(groups)) == list(range(len(KINDS)))


def test_no_images_and_identical_ones():
    assert (clusters(VECTORS[:0]), len(labelling_order(VECTORS[:0], VECTORS, np.ones(0)))) == ([], 0)
    assert [len(rows) for rows in clusters(np.ones((9, 4)))] == [9]
