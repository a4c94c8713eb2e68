"""Answers with outlines and keypoints, as `predict --out`, the Serve page and the live view draw them."""

import numpy as np

from lenscast.runtime.drawing import draw_answer

BLACK = np.zeros((480, 640, 3), np.uint8)


def drawn(item, places, **options):
    pixels = np.asarray(draw_answer(BLACK, {"objects": [{"label": "part", "score": 0.9} | item]}, **options))
    return [bool(pixels[y, x].any()) for x, y in places]


def test_an_instance_is_tinted_except_for_its_hole():
    rings = [[100, 100, 300, 100, 300, 300, 100, 300], [180, 180, 220, 180, 220, 220, 180, 220]]
    item = {"box": [100, 100, 300, 300], "polygons": rings}
    assert drawn(item, [(140, 200), (200, 200), (340, 200)]) == [True, False, False]


def test_a_rotated_box_is_drawn_in_place_of_its_upright_one():
    item = {"box": [100, 100, 300, 300], "polygon": [[200, 100], [300, 200], [200, 300], [100, 200]]}
    assert drawn(item, [(250, 250), (300, 290), (200, 200)]) == [True, False, False]


def test_bones_join_keypoints_and_a_doubtful_point_is_a_ring():
    points = {"points": [[150, 200], [250, 200], [200, 270]], "point_scores": [0.9, 0.9, 0.1]}
    item, places = {"box": [100, 100, 300, 300]} | points, [(200, 200), (150, 200), (200, 270), (204, 270)]
    assert drawn(item, places, skeleton=[[0, 1]]) == [True, True, False, True]
    assert not drawn(item, places)[0]
