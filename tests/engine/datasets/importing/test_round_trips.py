"""What the writers make of particular projects."""

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from lenscast.core.errors import Cancelled, LenscastError
from lenscast.datasets import edits
from lenscast.datasets.loading.samples import SampleReader
from lenscast.datasets.writing import formats_for, write
from lenscast.project import Project
from support.data_files import Imported, coco, files, picture, voc


def state(project):
    reader, found = SampleReader(project), {}
    for record in project.index.records():
        if record.split:
            sample = reader(record)
            labels = sample.mask.tolist() if project.task == "segment" else record.shapes
            found[sample.image.tobytes()] = record.split, record.label, record.text, labels
    return project.task, project.classes, found


def square(label, start, end):
    return {"label": label, "points": [[start, start], [end, start], [end, end], [start, end]]}


def written_mask(project, format, folder):
    write(project, folder / "out", format)
    again = Imported(folder / "out", folder / "again")
    return again.sample(next(iter(again.records))).mask


@pytest.mark.parametrize("format", ["voc", "list", "coco", "yolo", "tfrecord"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_small_shape_shows_on_a_large_one(load, tmp_path, format, order):
    shapes = [square("dent", 10, 15), square("plate", 2, 28), square("background", 20, 22)][::order]
    found = load({"a.jpg": None, "a.json": {"shapes": shapes}}, task="segment")
    for mask in (found.sample("a.jpg").mask, written_mask(found.project, format, tmp_path)):
        assert np.bincount(mask.ravel()).tolist()[1:] == [25, 26 * 26 - 25 - 4]


def test_a_small_ignored_region_shows_on_a_large_object(load):
    found = load({"a.jpg": None, "a.json": {"shapes": [square("__ignore__", 10, 15), square("plate", 2, 28)]}})
    assert (found.sample("a.jpg").mask == 255).sum() == 25


def washers():
    mask = np.zeros((30, 40), np.uint8)
    mask[2:26, 2:26] = mask[3:9, 30:36] = mask[20:26, 30:36] = 1
    mask[6:22, 6:22] = 0
    mask[12:16, 12:16] = 2
    return mask


def test_pycocotools_finds_each_region_of_a_mask(load, tmp_path):
    write(load({"images/a.jpg": None, "masks/a.png": washers()}).project, tmp_path / "out", "coco")
    oracle = COCO(next((tmp_path / "out/annotations").iterdir()))
    items = oracle.anns.values()
    assert sorted(item["bbox"] for item in items) == [[2, 2, 24, 24], [12, 12, 4, 4], [30, 3, 6, 6], [30, 20, 6, 6]]
    assert (sum(oracle.annToMask(item) * (item["category_id"] - 1) for item in items) == washers()).all()


def test_a_hole_survives_one_polygon_format_after_another(load, tmp_path):
    project = load({"images/a.jpg": None, "masks/a.png": washers()}).project
    for format in ("yolo", "coco", "yolo"):
        tmp_path /= format
        assert (written_mask(project, format, tmp_path) == washers()).all()
        project = Project(tmp_path / "again")
    assert len(next(project.index.records()).shapes) == 4


def test_what_a_format_cannot_hold_is_said(load, tmp_path):
    items = [{"category_id": 1, "bbox": [1, 1, 9, 9], "keypoints": [2, 2, 2], "iscrowd": crowd} for crowd in (0, 1)]
    project = load({"a.jpg": None, "x.json": coco(items, {1: "cat"})}).project
    assert write(project, tmp_path / "voc", "voc").warnings == [
        "Objects whose keypoints this format cannot hold: 2 (first: a.jpg)."
    ]
    assert "Crowds" in write(project, tmp_path / "yolo", "yolo").warnings[0]
    assert list(formats_for(project)) == ["voc", "coco", "yolo", "cvat", "tfrecord"]
    with pytest.raises(LenscastError, match="cannot hold detect data"):
        write(project, tmp_path / "folders", "folders")


def test_a_rotated_image_is_written_upright(load, data, tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    picture(data / "a.jpg", exif=exif)
    found = load({"a.xml": voc(("x", 1, 2, 30, 9))})
    write(found.project, tmp_path / "out", "voc")
    assert (np.asarray(Image.open(tmp_path / "out/JPEGImages/a.png")) == found.sample("a.jpg").image).all()
    assert Imported(tmp_path / "out", tmp_path / "again").boxes("a.png") == found.boxes("a.jpg")


def test_equal_names_are_kept_apart_and_excluded_samples_left_out(load, tmp_path):
    project = load(["a/1.jpg", "a/2.jpg", "b/1.jpg", "b/1.png"]).project
    edits.exclude(project, [project.index.ids()[1]])
    write(project, tmp_path / "out", "list")
    assert state(Imported(tmp_path / "out", tmp_path / "again").project) == state(project)


def test_a_table_round_trips_and_makes_no_formula(load, tmp_path):
    project = load({"t.csv": "note,y\n" + "".join(f"=cmd{n},{n / 7}\n" for n in range(10))}, target="y").project
    write(project, tmp_path / "out", "table")
    assert "\"'=cmd" in (tmp_path / "out/train.csv").read_text()
    again = Imported(tmp_path / "out", tmp_path / "again", target="y").project
    for split in ("train", "val"):
        assert [row.values for row in again.index.records(split)] == [
            row.values for row in project.index.records(split)
        ]


def test_writing_is_whole_or_absent_and_overwrites_nothing(load, tmp_path):
    def cancel(message, done, total):
        if done:
            raise Cancelled

    project = load(["a/1.jpg", "b/2.jpg"]).project
    with pytest.raises(Cancelled):
        write(project, tmp_path / "new/out", "folders", cancel)
    assert not list((tmp_path / "new").iterdir())
    with pytest.raises(LenscastError, match="not an empty folder"):
        write(project, files(tmp_path / "used", {"keep.txt": "x"}), "folders")
