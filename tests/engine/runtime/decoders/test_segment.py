import cv2
import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import confusion_matrix, jaccard_score

import lenscast
from lenscast.labels.records import Mask, Record
from lenscast.runtime.decoders.regions import connected_components
from lenscast.runtime.decoders.tile_merge import stitch_maps
from lenscast.runtime.decoders.tiles import Window, tile_grid
from lenscast.runtime.signature import Tiles
from support.drawing import draw_masks
from support.ideal_outputs import SingleOutput, colour_model, signature_of

SIZE = (96, 64)


def decoder(**settings):
    return SingleOutput(signature_of("segment", **settings))


def painted(*patches):
    """Each patch is x, y, a side and a class."""
    mask = np.zeros(SIZE[::-1], np.uint8)
    for x, y, side, label in patches:
        mask[y : y + side, x : x + side] = label
    return mask


def logits(mask, sureness=9.0):
    return np.where(np.arange(3)[:, None, None] == mask, sureness, 0).astype(np.float32)


def record(path, mask, names=("background", "disc", "square")):
    Image.fromarray(mask).save(path)
    legend = {str(number): name for number, name in enumerate(names)}
    return Record("a.png", mask=Mask(str(path), "indices", legend=legend), width=mask.shape[1], height=mask.shape[0])


def test_figures_equal_scikit_learns_without_ignored_pixels_and_absent_classes(tmp_path):
    rng, names = np.random.default_rng(0), list("abcd")
    outputs = rng.normal(size=(3, 4, 32, 48)).astype(np.float32)
    truth = rng.choice(np.array([0, 1, 2, 4, 255], np.uint8), (3, 70, 101))
    records = [record(tmp_path / f"{at}.png", mask, [*names, "void"]) for at, mask in enumerate(truth)]
    evaluation = decoder(classes=names, details={}).evaluate(records, iter(outputs))
    said = np.array([[cv2.resize(plane, (101, 70)) for plane in row] for row in outputs]).argmax(1)
    true, said = truth[truth < 4], said[truth < 4]
    assert evaluation.confusion == confusion_matrix(true, said).tolist()
    ious = jaccard_score(true, said, average=None)
    assert [figures.metrics["iou"] for figures in evaluation.classes] == pytest.approx(ious)
    assert evaluation.metrics == pytest.approx({"miou": ious[:3].mean(), "pixel_accuracy": (true == said).mean()})
    assert "'void'" in evaluation.notes[0]


def test_regions_get_verdicts_and_defect_iou_overlooks_the_class(tmp_path):
    truth = painted((0, 0, 10, 1), (20, 0, 9, 1), (40, 0, 8, 1), (60, 0, 7, 1), (0, 40, 20, 255))
    said = painted((0, 0, 10, 1), (20, 0, 9, 2), (46, 0, 8, 1), (60, 40, 6, 1), (4, 44, 5, 1))
    evaluation = decoder().evaluate([record(tmp_path / "a.png", truth)], logits(said)[None])
    [outcome] = evaluation.outcomes
    assert [mark.verdict for mark in outcome.labelled] == ["right", "wrong class", "badly placed", "missed"]
    assert [mark.verdict for mark in outcome.found] == ["right", "wrong class", "badly placed", "false", "ignored"]
    assert evaluation.errors == {"missed": 1, "false": 1, "wrong class": 1, "badly placed": 1}
    assert evaluation.metrics["defect_iou"] == (100 + 81 + 16) / (100 + 81 + 112 + 49 + 36)
    assert outcome.labelled[1].box == [20, 0, 29, 9] and outcome.alarm > 0.99


def test_an_answer_has_the_mask_areas_and_regions_with_their_holes():
    mask = painted((10, 10, 30, 2), (20, 20, 10, 0), (60, 5, 1, 1))
    [answer] = decoder().answers(logits(mask)[None], [SIZE])
    assert (answer["mask"] == mask).all()
    assert answer["areas"] == {"background": 96 * 64 - 801, "disc": 1, "square": 800}
    described = [(each["label"], each["area"], each["box"], len(each["polygons"])) for each in answer["regions"]]
    assert described == [("square", 800, [10, 10, 40, 40], 2), ("disc", 1, [60, 5, 61, 6], 1)]
    assert set(answer["regions"][1]["polygons"][0]) == {60, 61, 5, 6}


def test_regions_hold_each_pixel_of_a_ragged_mask_once():
    mask = (cv2.blur(np.random.default_rng(0).random((80, 80)), (2, 2)) > 0.5).view(np.uint8)
    areas = cv2.connectedComponentsWithStats(mask)[2][1:, cv2.CC_STAT_AREA]
    assert sorted(region.inside.sum() for region in connected_components(mask, [1], 1000)) == sorted(areas)


def test_a_high_threshold_drops_faint_regions_whole_and_a_low_one_adds_them():
    odds = np.full(SIZE[::-1], -9, np.float32)
    odds[:10, :10], odds[5, 5], odds[:10, 20:30], odds[:10, 40:50] = 1, 5, 1, -1
    outputs = np.stack([0 * odds, odds, 0 * odds - 99])[None]
    areas = [decoder().answers(outputs, [SIZE], bar)[0]["areas"]["disc"] for bar in (1, 0.9, None, 0.2, 0)]
    assert areas == [0, 100, 200, 300, 96 * 64]


def test_outside_the_region_is_background_and_is_not_scored(tmp_path):
    reader, inside = decoder(region=(0.5, 0, 1, 1)), painted((10, 10, 20, 1))
    [answer] = reader.answers(logits(inside)[None], [(192, 64)])
    assert (answer["mask"] == np.hstack([0 * inside, inside])).all()
    assert answer["regions"][0]["box"] == [106, 10, 126, 30]
    labelled = record(tmp_path / "a.png", np.hstack([painted((0, 0, 50, 2)), inside]))
    assert reader.evaluate([labelled], logits(inside)[None]).metrics["miou"] == 1


def test_tiles_join_without_a_seam_or_a_shift():
    windows, ramp = tile_grid(Window(10, 20, 211, 153), 64, 0.25), np.add.outer(np.arange(160.0), np.arange(220.0))
    rows = np.array([[cv2.resize(ramp[w.top : w.bottom, w.left : w.right], (32, 32))] for w in windows], np.float32)
    error = np.abs(stitch_maps(rows, windows, zoom=2)[0] - ramp[20:153, 10:211])
    assert error[1:-1, 1:-1].max() < 0.1


def test_a_tiled_model_scores_large_pictures(tmp_path):
    project = lenscast.import_data(draw_masks(tmp_path / "data", 4, size=(300, 170)), tmp_path / "project")
    model = colour_model("segment", size=(64, 64), tiles=Tiles(side=64, overlap=0.2))
    evaluation = model.evaluate(project.index.records())
    assert evaluation.metrics["miou"] > 0.95 and not any(evaluation.errors.values())


def test_models_that_differ_on_a_small_defect_do_not_agree():
    first = np.stack([logits(painted((10, 10, 4, 1)))] * 3)
    second = np.stack([logits(painted((10, 10, 4, 1)), 5), logits(painted()), logits(painted((10, 10, 4, 2)))])
    assert decoder().agree(first, second).tolist() == [True, False, False]
