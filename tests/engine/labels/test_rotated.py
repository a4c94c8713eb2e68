"""A rotated box has one normal form, whichever corners or sides describe it."""

import numpy as np
import pytest

from lenscast.labels import rle
from lenscast.labels.records import Shape
from lenscast.labels.rotated import RotatedBox, as_rotated, is_rectangle


@pytest.mark.parametrize("angle", [-89, -45, -10, 0, 30, 45, 89, 90])
def test_corners_in_any_order_give_the_box_back(angle):
    box = RotatedBox(5000, 40, 60, 20, angle)
    for corners in box.corners(), box.corners()[::-1], np.roll(box.corners(), 1, 0):
        assert RotatedBox.around(corners) == pytest.approx(box, abs=1e-3)
    assert RotatedBox(5000, 40, 20, 60, angle + 270).normalised() == pytest.approx(box)


def test_a_positive_angle_turns_clockwise_on_the_screen():
    assert RotatedBox(0, 0, 4, 2, 90).corners() == pytest.approx(np.array([[1, -2], [1, 2], [-1, 2], [-1, -2]]))
    assert RotatedBox(0, 0, 4, 4, 80).normalised().angle == -10


def test_corners_may_leave_the_picture():
    shape = RotatedBox(5, 5, 30, 10, 45).shape("screw", 100, 100)
    assert is_rectangle(shape)
    assert min(shape.polygons[0]) < 0 == min(shape.box)
    assert as_rotated(shape, 100, 100) is shape


def test_any_shape_has_a_least_rectangle():
    mask = np.zeros((20, 30), bool)
    mask[2:18, 4:10] = True
    box, trapezium = [4, 2, 10, 18], [[4, 2, 10, 2, 10, 18, 4, 10]]
    for shape in Shape("a", box), Shape("a", box, rle=rle.encode(mask)), Shape("a", box, trapezium):
        assert not is_rectangle(shape)
        assert RotatedBox.of(as_rotated(shape, 30, 20), 30, 20) == pytest.approx((7, 10, 16, 6, 90))
