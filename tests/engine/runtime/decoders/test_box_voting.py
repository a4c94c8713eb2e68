import numpy as np
import pytest

from lenscast.labels.sample import Sample
from lenscast.models.box_targets import BOX_PLANES, SIDES, SIDES_WEIGHT, STRIDE, encode_boxes
from lenscast.runtime.decoders.box_voting import vote_on_sides

TRUE = np.array([2.2, 1.4, 12.7, 9.1])


def sides_for(box, shape=(12, 16)):
    ys, xs = np.indices(shape) + 0.5
    distances = np.stack([xs - box[0], ys - box[1], box[2] - xs, box[3] - ys])
    return np.log1p(distances.clip(min=-0.9)).astype(np.float32)


def test_cells_near_a_side_correct_those_that_see_it_from_afar():
    sides = sides_for(TRUE) + 0.1  # a tenth too far, which is much from the middle and little from the edge
    from_the_middle = TRUE + 0.6 * np.array([-1, -1, 1, 1])
    (voted,) = vote_on_sides(sides, np.zeros_like(sides), from_the_middle[None])
    assert voted == pytest.approx(TRUE, abs=0.25)


def test_cells_that_are_unsure_or_see_another_object_do_not_count():
    sides, spreads = sides_for(TRUE), np.zeros((4, 12, 16), np.float32)
    sides[:, :4], spreads[:, :4] = sides_for(TRUE + 1)[:, :4], 6
    sides[:, 6:, 10:] = sides_for([10, 6, 16, 12])[:, 6:, 10:]
    assert vote_on_sides(sides, spreads, TRUE[None] + 0.3)[0] == pytest.approx(TRUE, abs=0.02)


def test_a_box_without_votes_stays_and_extreme_outputs_are_finite():
    boxes = np.array([[-3, -3, 0.2, 0.2], [14, 10, 30, 30], TRUE])
    assert vote_on_sides(sides_for(TRUE), np.full((4, 12, 16), -1e4, np.float32), boxes) == pytest.approx(
        boxes, abs=0.02
    )


def test_every_cell_that_may_vote_on_a_box_has_learnt_its_sides():
    """Otherwise a cell just outside a side would claim to be inside, and push that side out."""
    box, planes = np.array([2.7, 1.6, 12.2, 9.1]), np.zeros((BOX_PLANES, 12, 16), np.float32)
    encode_boxes(planes, Sample(boxes=np.float32([STRIDE * box]), box_labels=np.array([0])), tiled=False)
    rows, columns = np.nonzero(planes[SIDES_WEIGHT])
    assert (columns.min(), rows.min(), columns.max(), rows.max()) == (2, 1, 12, 9)
    assert planes[SIDES, 1, 2] == pytest.approx([-0.2, -0.1, 9.7, 7.6], abs=1e-5)
