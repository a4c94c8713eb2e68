"""Tiles switch on by themselves where labelled things would vanish."""

import numpy as np
import pytest
from PIL import Image

from lenscast.config import resolve
from lenscast.datasets.loading.tiling import choose_tile_size, measure_objects
from lenscast.labels.records import Mask, Record, Shape
from lenscast.labels.task_spec import TASKS, LabelKind


def squares(side, count=6, label="speck", pitch=300, columns=8):
    corners = ((pitch * (number % columns), pitch * (number // columns)) for number in range(count))
    return [Shape(label, [x, y, x + side, y + side]) for x, y in corners]


def advice(shapes, task="detect", size=(3000, 2000), region=None):
    return choose_tile_size(
        measure_objects([Record("a.png", shapes=shapes, width=size[0], height=size[1])], TASKS[task].label), region, 352
    )


@pytest.mark.parametrize("task", ["detect", "segment", "text-detect"])
def test_small_things_get_tiles_in_which_they_are_seen(task):
    assert 12 * 352 / advice(squares(12), task) >= 10
    assert advice(squares(200), task) == 0
    assert advice(squares(12), task, region=(0, 0, 0.1, 0.1)) == 0


def test_a_small_class_counts_beside_large_ones_but_one_stray_box_does_not():
    assert advice(squares(200, 40, "part") + squares(12, 4))
    assert advice(squares(200, 40, "part") + squares(12, 1)) == 0


def test_objects_too_crowded_for_the_detectors_cells_get_tiles():
    assert advice(squares(20, 600, pitch=25, columns=25), size=(640, 640))
    assert advice(squares(20, 9, pitch=200, columns=3), size=(640, 640)) == 0


@pytest.mark.parametrize(("thickness", "tiled"), [(4, True), (120, False)])
def test_a_crack_is_measured_by_its_thickness(tmp_path, thickness, tiled):
    mask = np.zeros((1000, 1500), np.uint8)
    mask[500 : 500 + thickness] = mask[10:400:20, 10] = 255  # and some stray pixels
    Image.fromarray(mask).save(tmp_path / "mask.png")
    labels = Mask(str(tmp_path / "mask.png"), "binary", "crack", areas={"crack": int((mask > 0).sum())})
    things = measure_objects([Record("a.png", mask=labels, width=1500, height=1000)], LabelKind.MASK)
    assert bool(choose_tile_size(things, None, 320)) == tiled


@pytest.mark.parametrize(("setting", "tile", "told"), [(None, 352, True), (0, 0, False), (640, 640, False)])
def test_a_run_says_what_it_chose_and_obeys_the_setting(setting, tile, told):
    task = TASKS["detect"].task(resolve({"datasets": {"tile": setting}}), ["speck"])
    records = [Record("a.png", shapes=squares(12), width=3000, height=2000)]
    task.choose_size(records, 352, None)
    assert task.tile == tile
    assert any("datasets.tile=0" in notice for notice in task.filter_trainable(None, records, [])[1]) == told
