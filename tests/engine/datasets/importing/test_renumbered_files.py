"""Images that are renamed without their label file keep their labels, and the import says so."""

from pathlib import Path

import numpy as np
import pytest

from lenscast.datasets import edits
from lenscast.datasets.importing.verification import verify_samples
from lenscast.datasets.loading.samples import SampleReader
from support.data_files import coco, files, reimport, voc
from support.drawn_projects import scene

WARNING = "renumbered without their label file"
NAMES = ["ant", "bee", "cow", "dog"]


def sheet(names):
    return {"labels.csv": "file,label\n" + "".join(f"{n}.png,{name}\n" for n, name in enumerate(names))}


def yolo(names):
    lines = {f"labels/{n}.txt": f"{NAMES.index(name)} .5 .5 .5 .5" for n, name in enumerate(names)}
    return lines | {"classes.txt": "\n".join(NAMES)}


def pascal(names):
    return {f"{n}.xml": voc((name, 5, 5, 20, 20), size=(80, 60), name=f"{n}.png") for n, name in enumerate(names)}


def one_json(names):
    boxes = [{"image_id": n, "category_id": NAMES.index(name), "bbox": [5, 5, 9, 9]} for n, name in enumerate(names)]
    return {"labels.json": coco(boxes, dict(enumerate(NAMES)), [f"{n}.png" for n in range(len(names))], (80, 60))}


def masks(names):
    return {f"masks/{n}.png": np.tri(60, 80, 9 * NAMES.index(name), np.uint8) for n, name in enumerate(names)}


def images(order):
    return {f"images/{n}.png": scene(seed) for n, seed in enumerate(order)}


def classes(project):
    return {Path(record.path).name: record.text or "".join(record.classes) for record in project.index.records()}


def numbered(*names):
    return {f"{n}.png": name for n, name in enumerate(names)}


@pytest.mark.parametrize("notice", [reimport, verify_samples])
@pytest.mark.parametrize("write", [sheet, yolo, pascal, one_json])
def test_labels_stay_with_their_images_until_the_label_file_changes(load, data, write, notice):
    project = load(images([0, 1, 2, 3]) | write(NAMES)).project
    files(data, images([1, 2, 0, 3]))
    for step in notice, reimport:
        step(project)
        assert classes(project) == numbered("bee", "cow", "ant", "dog")
        assert f"{WARNING}, which keep the labels they had until it changes: 3" in str(project.warnings)
    files(data, write(["bee", "cow", "dog", "dog"]))
    assert classes(reimport(project)) == numbered("bee", "cow", "dog", "dog") and WARNING not in str(project.warnings)


@pytest.mark.parametrize("write", [sheet, yolo])
def test_labels_that_were_renumbered_too_are_taken_without_a_warning(load, data, write):
    project = load(images([0, 1, 2, 3]) | write(NAMES)).project
    files(data, images([1, 2, 0, 3]) | write(["bee", "cow", "ant", "dog"]))
    assert classes(reimport(project)) == numbered("bee", "cow", "ant", "dog") and WARNING not in str(project.warnings)


@pytest.mark.parametrize("notice", [reimport, verify_samples])
@pytest.mark.parametrize("write", [sheet, yolo, one_json])
def test_an_inserted_image_gets_no_label_of_another_and_the_last_keeps_its_own(load, data, write, notice):
    project = load(images([0, 1, 2, 3]) | write(NAMES)).project
    files(data, images([9, 0, 1, 2, 3]))
    notice(project)
    for _ in range(2):
        assert classes(reimport(project)) == numbered("", *NAMES)
        assert not project.index.skipped() and "left out" not in str(project.warnings)


def test_a_renamed_image_keeps_its_row_unless_the_row_was_deleted(load, data):
    project = load(images([0, 1, 2, 3]) | sheet(NAMES), task="classify").project
    for number in 0, 3:
        (data / f"images/{number}.png").rename(data / f"images/new{number}.png")
    files(data, sheet(NAMES[:3]))
    for _ in range(2):
        assert classes(reimport(project)) == {"new0.png": "ant", "1.png": "bee", "2.png": "cow"}
        assert "left out: 1 (first: images/new3.png)" in str(project.warnings)


def test_images_that_were_converted_and_renumbered_at_once_keep_their_labels(load, data):
    project = load(images([0, 1, 2, 3]) | yolo(NAMES)).project
    for number, seed in enumerate([1, 2, 0, 3]):
        (data / f"images/{number}.png").unlink()
        files(data, {f"images/{number}.jpg": scene(seed)})
    assert list(classes(reimport(project)).values()) == ["bee", "cow", "ant", "dog"]


def test_renumbering_twice_and_back(load, data):
    project = load(images([0, 1, 2, 3]) | sheet(NAMES), task="classify").project
    for order in [1, 2, 3, 0], [2, 3, 0, 1], [0, 1, 2, 3]:
        files(data, images(order))
        assert classes(reimport(project)) == numbered(*(NAMES[seed] for seed in order))
    assert WARNING not in str(project.warnings)


def test_undo_and_renames_use_the_images_own_label(load, data):
    found = load(images([0, 1, 2, 3]) | sheet(NAMES), task="classify")
    edits.rename_class(project := found.project, "bee", "wasp")
    edits.set_label(project, [found.records["0.png"].id], "own")
    files(data, images([1, 0, 2, 3]))
    assert classes(reimport(reimport(project))) == numbered("wasp", "own", "cow", "dog")
    edits.undo(project), edits.undo(project)
    assert classes(project) == numbered("bee", "ant", "cow", "dog")


@pytest.mark.parametrize("masks_too", [False, True])
def test_an_image_keeps_its_mask(load, data, masks_too):
    def read():
        return [SampleReader(project)(record).mask.sum() for record in project.index.records()]

    project = load(images([0, 1, 2, 3]) | masks(NAMES)).project
    before = read()
    files(data, images([1, 0, 2, 3]) | (masks(["bee", "ant", "cow", "dog"]) if masks_too else {}))
    reimport(reimport(project))
    assert read() == [before[seed] for seed in (1, 0, 2, 3)] and (WARNING in str(project.warnings)) != masks_too


def test_an_image_that_moves_to_another_class_folder_takes_that_class(load, data):
    project = load({"a/0.png": scene(0), "b/1.png": scene(1)}).project
    files(data, {"a/0.png": scene(1), "b/1.png": scene(0)})
    assert classes(reimport(project)) == numbered("a", "b") and WARNING not in str(project.warnings)
