import numpy as np
import pytest
from PIL import Image

import lenscast
from lenscast.datasets.loading.project_chain import project_chain
from lenscast.labels.records import Record, Shape
from support.drawn_projects import make_project, scene


def flips(project):
    return [step for step in str(project_chain(project)).split(" => ") if "Flip" in step]


@pytest.mark.parametrize(("side", "wanted"), [(8, ["Flip@0.5", "VerticalFlip@0.5"]), (50, ["Flip@0.5"])])
def test_masks_of_specks_are_also_flipped_upside_down(tmp_path, side, wanted):
    mask = np.zeros((60, 80), np.uint8)
    mask[:side, :side] = 1
    for number in range(4):
        for folder, pixels in (("images", scene(number)), ("masks", mask)):
            (tmp_path / "data" / folder).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(tmp_path / "data" / folder / f"{number}.png")
    assert flips(lenscast.import_data(tmp_path / "data", tmp_path / "project")) == wanted


@pytest.mark.parametrize(
    ("task", "details", "wanted"),
    [
        ("segment", {}, ["Flip@0.5", "VerticalFlip@0.5"]),
        ("detect", {}, ["Flip@0.5"]),
        ("detect", {"keypoints": ["tip", "tail"]}, []),
    ],
)
def test_the_flips_suit_the_shapes(tmp_path, task, details, wanted):
    records = [Record("a.png", shapes=[Shape("pit", [2, 2, 9, 9], [[2, 2, 9, 2, 9, 9]])])]
    assert flips(make_project(tmp_path, records, task, **details)) == wanted
