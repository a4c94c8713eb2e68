"""A detector of small objects trains on crops, which pays for a larger input."""

import numpy as np
import pytest

from lenscast import Config
from lenscast.labels.records import Record, Shape
from lenscast.labels.task_spec import TASKS


def records_with(*classes, count=60):
    """Each class is a name, a side in pixels, the range of its left edges, and how many images have one."""
    rng, records = np.random.default_rng(0), []
    for number in range(count):
        places = [
            (name, side, rng.uniform(*lefts), rng.uniform(0, 640 - side))
            for name, side, lefts, n in classes
            if number < n
        ]
        shapes = [Shape(name, [x, y, x + side, y + side]) for name, side, x, y in places]
        records.append(Record(f"{number}.png", shapes=shapes, width=640, height=640))
    return records


SPECKS = "speck", 30, (0, 610), 60


def detector():
    return TASKS["detect"].task(Config(), ["speck", "other"])


@pytest.mark.parametrize(
    ("classes", "side", "crop"),
    [
        ([SPECKS], 512, 224),
        ([SPECKS], 288, None),  # a crop would save little
        ([SPECKS, ("other", 200, (0, 440), 60)], 512, 288),
        ([SPECKS, ("other", 400, (0, 240), 2)], 512, None),  # however rare, a large class has to fit
        ([SPECKS, ("other", 30, (0, 290), 60)], 512, None),  # it may be a speck that lies on the left
        ([], 512, None),
    ],
)
def test_a_crop_holds_the_objects_of_every_class(classes, side, crop):
    assert detector().crop_side(records_with(*classes), side) == crop
