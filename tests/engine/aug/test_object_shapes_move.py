"""Augmentation keeps an instance's mask on its pixels, and a rotated box a rectangle."""

import numpy as np
import pytest

from lenscast.aug import Chain
from lenscast.datasets.loading.project_chain import starting_chain
from lenscast.datasets.loading.samples import SampleReader
from lenscast.datasets.loading.torch_datasets import objects_of
from lenscast.labels import rle
from lenscast.labels.masks import region
from lenscast.labels.records import Record, Shape
from lenscast.labels.rotated import RotatedBox
from support.drawn_projects import make_project

SIZE = 160, 120
BAR = RotatedBox(70, 60, 90, 30, 30).shape("bar", *SIZE)
DISTANCES = np.hypot(*np.indices(SIZE[::-1]) - np.array([60, 100])[:, None, None])
RING = (DISTANCES > 14) & (DISTANCES < 36)


def sample_of(folder, task, shapes):
    """The first shape is drawn in red and the second in green, so that each shows where they overlap."""
    picture = np.zeros((*SIZE[::-1], 3), np.uint8)
    for channel, shape in enumerate(shapes):
        picture[region(shape, *SIZE), channel] = 255
    project = make_project(folder, [Record("a.png", shapes=shapes)], task, ["bar", "ring"], {"a.png": picture})
    return SampleReader(project)(next(iter(project.index.records())))


@pytest.mark.parametrize(
    "text", ["Affine(degrees=60, shear=20, translate=0.2, fill=black) => Flip", "Mosaic@1", "CutMix@1"]
)
def test_masks_that_overlap_and_have_holes_follow_their_pixels(tmp_path, text):
    sample = sample_of(tmp_path, "instance-segment", [BAR, Shape("ring", rle.bounds(RING), rle=rle.encode(RING))])
    for seed in range(5):
        result = Chain(text)(sample, np.random.default_rng(seed), others=[sample])
        objects = objects_of(result)
        for label in 0, 1:
            masks, drawn = objects["masks"][objects["labels"] == label].numpy(), result.image[..., label] > 127
            assert (masks.any(0) != drawn).sum() < 0.12 * drawn.sum()
            assert masks.sum(0).max() == 1


@pytest.mark.parametrize("text", ["Affine(degrees=90, shear=20, translate=0.3, fill=black)", "Perspective", "Elastic"])
def test_a_rotated_box_stays_the_least_rectangle_around_its_pixels(tmp_path, text):
    sample = sample_of(tmp_path, "rotated-detect", [BAR])
    for seed in range(5):
        result = Chain(text)(sample, np.random.default_rng(seed), others=[sample])
        ((corners,),), drawn = result.polygons, RotatedBox.around(np.argwhere(result.image[..., 0].T > 127) + 0.5)
        box = RotatedBox.around(corners)
        assert corners == pytest.approx(box.corners(), abs=0.01)
        assert box == pytest.approx(drawn, abs=3)


def test_a_box_that_is_labelled_beyond_the_edge_is_not_taken_for_one_that_was_cut(tmp_path):
    sample = sample_of(tmp_path, "rotated-detect", [RotatedBox(10, 10, 90, 30, 45).shape("bar", *SIZE)])
    shown = Chain("Flip@1")(sample, np.random.default_rng(0)).shown
    assert shown is None or shown == pytest.approx(1)


@pytest.mark.parametrize(("classes", "degrees"), [(["bolt", "nut"], 90), (["arrow up", "arrow down"], 10)])
def test_classes_that_name_directions_are_only_tilted(tmp_path, classes, degrees):
    project = make_project(tmp_path, [Record("a.png", shapes=[])], "rotated-detect", classes)
    assert f"degrees={degrees}," in starting_chain(project)
