"""Objects and lines that are longer than a tile."""

import numpy as np
import pytest

from lenscast.config import Config
from lenscast.labels.sample import Sample
from lenscast.labels.task_spec import TASKS
from lenscast.models.box_targets import WEIGHT
from lenscast.runtime.signature import Tiles
from support.ideal_outputs import SingleOutput, colour_model, detector_row, signature_of

TILED = {"size": (96, 96), "tiles": Tiles(side=96, overlap=0.2)}


def bars(rng, upright):
    """Three rows, each of two bars end to end."""
    picture, drawn = np.zeros((480, 480, 3), np.uint8), []
    for top in rng.integers(0, 380) + np.arange(3) * 30:
        left, length = rng.integers(0, 40), rng.choice([150, 260])
        for start, end in (left, left + length), (left + length + 14, left + length + 164):
            picture[top : top + 16, start:end] = (255, 0, 0)
            drawn.append([top, start, top + 16, end] if upright else [start, top, end, top + 16])
    return picture.swapaxes(0, 1).copy() if upright else picture, sorted(drawn)


@pytest.mark.parametrize("upright", [False, True])
def test_each_bar_has_one_box_and_neighbours_stay_apart(upright):
    model, rng = colour_model("detect", **TILED), np.random.default_rng(0)
    for _ in range(15):
        picture, drawn = bars(rng, upright)
        assert sorted(each["box"] for each in model.predict(picture)["objects"]) == drawn


@pytest.mark.parametrize(
    "pieces",
    [
        [[(10, 89)], [(7, 86)]],  # both stop short of their tile's edge
        [[(10, 96), (60, 96)], [(0, 86), (0, 30)]],  # each tile finds the bar twice
    ],
)
def test_the_pieces_of_an_inexact_detector_are_joined(pieces):
    found = [[([x1, 40, x2, 56], 0, 0.9 - 0.1 * n) for n, (x1, x2) in enumerate(own)] for own in pieces]
    rows = np.stack([detector_row(own, (96, 96)) for own in found])
    (answer,) = SingleOutput(signature_of("detect", **TILED)).answers(rows, [(168, 96)])
    assert [each["box"] for each in answer["objects"]] == [[10, 40, 158, 56]]


@pytest.mark.parametrize("upright", [False, True])
def test_a_line_of_text_over_many_tiles_is_one_line(upright):
    signature, (picture, drawn) = signature_of("text-detect", **TILED), bars(np.random.default_rng(1), upright)
    prepared = signature.input.prepare(picture)
    (answer,) = SingleOutput(signature).answers(20 * prepared.inputs[:, :1, ::2, ::2] - 10, [prepared.size])
    assert len(answer["lines"]) == len(drawn)


@pytest.mark.parametrize(("box", "shown", "learnt"), [([0, 40, 96, 52], 0.4, True), ([0, 40, 8, 60], 0.4, False)])
def test_the_pieces_of_a_long_object_are_learnt_and_those_of_a_small_one_are_not(box, shown, learnt):
    image, labels = np.zeros((96, 96, 3), np.uint8), np.zeros(1, int)
    sample = Sample(image, boxes=np.array([box], np.float32), box_labels=labels, shown=np.array([shown]))
    targets = TASKS["detect"].task(Config(), ["bar"]).targets([sample], signature_of("detect", **TILED))
    assert targets[:, WEIGHT].any() == learnt
