"""Answers and scores hold every object, region and line."""

import numpy as np

from lenscast.labels.records import Record, Shape
from lenscast.runtime.decoders import regions
from support.ideal_outputs import SingleOutput, colour_model, signature_of

SIZE = (960, 640)
BOXES = [[x, y, x + 10, y + 10] for y in range(4, 640, 16) for x in range(4, 960, 16)]


def tray():
    picture = np.zeros((SIZE[1], SIZE[0], 3), np.uint8)
    for left, top, right, bottom in BOXES:
        picture[top:bottom, left:right] = (255, 0, 0)
    return picture


def test_every_seed_of_a_tray_is_found_and_scored():
    record = Record("a.png", shapes=[Shape("disc", box) for box in BOXES], width=SIZE[0], height=SIZE[1])
    for task, key, metric in ("detect", "objects", "map50"), ("segment", "regions", "miou"):
        model = colour_model(task, size=SIZE)
        answer = model.predict(tray())
        assert len(answer[key]) == len(BOXES) == 2400 and "truncated" not in answer
        evaluation = model.evaluator.evaluate([record], [model.outputs([tray()])])
        assert evaluation.metrics[metric] > 0.95
        assert [mark.verdict for mark in evaluation.outcomes[0].found] == ["right"] * len(BOXES)


def test_every_line_of_a_page_is_found():
    logits = 20 * (tray()[None, None, ::2, ::2, 0] / np.float32(255) - 0.5)
    (answer,) = SingleOutput(signature_of("text-detect", SIZE)).answers(logits, [SIZE])
    assert len(answer["lines"]) == len(BOXES)


def test_an_answer_that_reaches_the_limit_says_so(monkeypatch):
    monkeypatch.setattr(regions, "MAX_REGIONS", 100)
    answer = colour_model("segment", size=SIZE).predict(tray())
    assert len(answer["regions"]) == 100 and answer["truncated"]
