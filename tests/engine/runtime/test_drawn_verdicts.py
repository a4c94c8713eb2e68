import numpy as np

from lenscast.runtime.decoders.verdict import PASS, Verdict
from lenscast.runtime.drawing import draw_answer

GREY = np.full((120, 240, 3), 128, np.uint8)


def drawn(answer):
    return np.asarray(draw_answer(GREY, answer))


def test_a_pass_is_drawn_without_the_class_that_would_contradict_it():
    assert np.array_equal(drawn({"label": "bad", "score": 0.51, **PASS.to_dict()}), drawn(PASS.to_dict()))


def test_each_verdict_has_its_colour_and_a_long_reason_takes_more_lines():
    reason = "a scratch of 1,200 px scores 93.5%, and the limit for that class is 50%"
    passed, review, failed = (drawn(each.to_dict()) for each in (PASS, Verdict("review", reason), Verdict("fail", "x")))
    assert len({tuple(each[-1, 0]) for each in (passed, review, failed)}) == 3
    assert len(review) > len(failed) and len(np.unique(review[120:, -2:].reshape(-1, 3), axis=0)) == 1, "none is cut"


def test_an_unfamiliar_picture_is_not_drawn_as_a_plain_answer():
    answer = {"label": "daisy", "score": 0.99}
    assert (drawn(answer | {"unfamiliar": True})[-1, 0] != drawn(answer | {"unfamiliar": False})[-1, 0]).any()


def test_a_heat_map_tints_only_what_is_hot():
    heat = np.full(GREY.shape[:2], 40, np.uint8)
    heat[10:30, 50:70] = 220
    assert np.array_equal((drawn({"heat": heat}) != GREY).any(2), heat > 128)
