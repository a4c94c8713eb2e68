import numpy as np
import pytest

from lenscast.runtime.drawing import draw_answer

WHITE = np.full((480, 480, 3), 255, np.uint8)


def green_of(spots, regions):
    """The green at the centre of each spot: 255 where it is clear, over 235 where yellow, and under 210 where red."""
    heat = np.zeros((480, 480), np.uint8)
    for number, score in enumerate(spots):
        heat[200:300, 150 * number : 150 * number + 100] = round(255 * score)
    drawn = np.asarray(draw_answer(WHITE, {"heat": heat, "regions": regions}))
    return drawn[250, 50::150, 1][: len(spots)].tolist()


@pytest.mark.parametrize("spots", [(0.3, 0.1), (0.9, 0.6)])
def test_only_what_reaches_the_threshold_is_red_wherever_that_lies(spots):
    found, other = green_of(spots, [{"label": "anomaly", "area": 10_000, "box": [0, 200, 100, 300]}])
    assert found < 210 and other == 255


def test_a_picture_without_regions_has_no_red():
    assert min(green_of((0.8, 0.6), [])) > 235
