"""Pictures for anomaly detection: which are good, where the masks belong, and that no bad one is trained on."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lenscast
from lenscast.core.errors import LenscastError
from lenscast.datasets import edits, health
from lenscast.datasets.importing.importer import import_summary
from lenscast.datasets.writing import write
from lenscast.labels.masks import defect_mask
from support.anomalies import draw_mvtec, draw_part, draw_parts
from support.drawing import draw_boxes

RED = (220, 40, 0)


def placed(project):
    return Counter((record.label, record.split) for record in project.index.records())


def imported(tmp_path, *sources, task="anomaly"):
    return lenscast.import_data(list(sources), tmp_path / "project", task=task)


def test_mvtecs_tree_is_recognised_and_keeps_its_test_split_and_masks(tmp_path):
    project = imported(tmp_path, draw_mvtec(tmp_path / "part", good=10, tests=3), task=None)
    held_out = placed(project)["good", "val"]  # copies stay together, so it may be fewer than a fifth
    expected = {("good", "train"): 10 - held_out, ("good", "val"): held_out or 2}
    expected |= {(name, "test"): 3 for name in ("good", "rust", "paint")}
    assert (project.task, project.classes, placed(project)) == ("anomaly", ["good", "paint", "rust"], expected)
    for record in project.index.records():
        mask = record.mask and Path(record.mask.path).relative_to(tmp_path / "part" / "ground_truth").as_posix()
        assert mask == (None if record.label == "good" else f"{record.label}/{Path(record.path).stem}_mask.png")
    assert not import_summary(project).skipped
    assert not health.examine(project).findings.keys() & {"conflicts", "imbalance", "unvalidated classes"}

    write(project, tmp_path / "written", "folders")
    again = lenscast.import_data(tmp_path / "written", tmp_path / "again", task="anomaly")
    assert placed(again) == expected
    assert [int(defect_mask(each).sum()) for each in again.index.records() if each.mask] == [196] * 6


def test_several_categories_are_refused_by_name(tmp_path):
    for name in "nut", "cap":
        draw_mvtec(tmp_path / "all" / name, good=2, tests=1)
    with pytest.raises(LenscastError, match=r"2 categories.*import one of them.*cap"):
        imported(tmp_path, tmp_path / "all")


@pytest.mark.parametrize("folders", [[""], ["images"], ["day1", "day2"]])
def test_pictures_without_classes_are_good(tmp_path, folders):
    for seed, folder in enumerate(folders):
        draw_parts(tmp_path / "caps" / folder, 10 // len(folders), 10 * seed)
    project = imported(tmp_path, tmp_path / "caps")
    assert placed(project) == {("good", "train"): 8, ("good", "val"): 2}
    assert not project.warnings


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize(("good", "bad"), [("OK", "NG"), ("good", "dent"), ("train/normal", "train/defective")])
def test_bad_pictures_are_all_held_out(tmp_path, good, bad, apart):
    sources = draw_parts(tmp_path / "data" / bad, 5, 50, RED), draw_parts(tmp_path / "data" / good, 10)
    project = imported(tmp_path, *(sources if apart else [tmp_path / "data"]))
    good, bad = Path(good).name, Path(bad).name
    assert placed(project) == {(good, "train"): 8, (good, "val"): 2, (bad, "val"): 5}


def test_folders_that_do_not_say_which_is_good_are_refused(tmp_path):
    for name in "dent", "smooth":
        draw_parts(tmp_path / "data" / name, 2)
    with pytest.raises(LenscastError, match="none is named as good"):
        imported(tmp_path, tmp_path / "data")


@pytest.mark.parametrize("white", [1, 255])
def test_without_folders_the_masks_say_which_are_bad(tmp_path, white):
    for number in range(8):
        mask = tmp_path / "data" / "masks" / f"{number}.png"
        draw_part(tmp_path / "data" / "images" / f"{number}.png", number, RED if number < 3 else None, mask)
        Image.fromarray(np.asarray(Image.open(mask)) // 255 * np.uint8(white)).save(mask)
    project = imported(tmp_path, tmp_path / "data")
    assert placed(project) == {("good", "train"): 4, ("good", "val"): 1, ("anomaly", "val"): 3}
    assert [int(defect_mask(each).sum()) for each in project.index.records() if each.mask] == [196] * 3


def test_a_picture_that_is_relabelled_as_bad_leaves_training(tmp_path):
    project = imported(tmp_path, draw_parts(tmp_path / "good", 10))
    before, sample = placed(project), next(iter(project.index.records("train"))).id
    edits.set_label(project, [sample], "scratch")
    assert placed(project)["scratch", "val"] == 1
    edits.undo(project)
    assert placed(project) == before


def test_pictures_with_boxes_are_not_all_taken_for_good(tmp_path):
    source = draw_boxes(tmp_path / "parts", 6)
    with pytest.raises(LenscastError, match="has coco labels"):
        imported(tmp_path, source)
    project = lenscast.import_data(source, tmp_path / "project", task="anomaly", format="good-bad")
    assert {record.label for record in project.index.records()} == {"good"}


def test_a_folder_beside_the_good_one_is_good_only_if_the_user_says_so(load):
    found = load(["good/a.png", "scratched/b.png"], "scratched", task="anomaly")
    assert found.each("label") == {"b.png": None} and "--format good-bad" in found.warnings
    assert load((), "scratched", task="anomaly", format="good-bad").each("label") == {"b.png": "good"}
