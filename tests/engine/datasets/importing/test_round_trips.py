"""Seeded random projects, written in each format and imported again."""

import random

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from data_files import Imported, coco, files, noise, picture, voc
from lenscast.datasets import edits, rle
from lenscast.datasets.records import Shape
from lenscast.datasets.samples import SampleReader
from lenscast.datasets.writers import formats_for, write
from lenscast.errors import Cancelled, LenscastError

NAMES = ["10", "2", "big cat", "naïve 猫", "a/b", "<b>&", "no", "test", 'say "x"', "..", "# 1", "a, b", "1 st", "x: 1"]
TEXTS = [*NAMES, '"all quoted"', " padded ", "tab\tinside", "back\\slash", "=1+1", "[1]", "ends,", "x.jpg"]
SEEDS = [0, 5, *(pytest.param(seed, marks=pytest.mark.full) for seed in (*range(1, 5), *range(6, 20)))]


def box(chance):
    (left, right), (top, bottom) = (sorted(chance.sample(range(2 * side + 1), 2)) for side in (40, 30))
    return [left / 2, top / 2, right / 2, bottom / 2]


def shape(chance, label, held):
    made = Shape(label, box(chance), ignore="ignore" in held and chance.random() < 0.3)
    left, top, right, bottom = made.box
    if "polygons" in held:
        made.polygons = [[left, top, right, top, left, bottom]]
    if "rle" in held and chance.random() < 0.5:
        made.rle, made.polygons = rle.encode(noise(chance.random())[..., 0] > 200), None
    if "points" in held:
        made.points = [[left, top, 2], [0, 0, 0], [right, bottom, 1]]
    if "text" in held:
        made.text = chance.choice(TEXTS)
    if "attributes" in held:
        made.attributes = {"occluded": "1", "part": [{"name": "head"}, {"name": "<hand>"}]}
    return made


def labelled(load, seed, task, held=()):
    chance = random.Random(seed)
    found = load([f"p {number}.v1.{chance.choice(['jpg', 'png', 'bmp'])}" for number in range(7)], task=task)
    project = found.project
    for name in chance.sample(NAMES, 4) if task in ("classify", "detect", "segment") else ():
        edits.add_class(project, name)
    for number, record in enumerate(list(found.records.values())[1:]):
        if task == "classify":
            edits.set_label(project, [record.id], chance.choice(project.classes[:3]))
        elif task == "text-recognize":
            edits.set_text(project, [record.id], chance.choice(TEXTS))
        elif task == "segment" and "polygons" not in held:
            values = [0, 1, 2, 3, 255 if "ignore" in held else 0]
            edits.set_mask(
                project, record.id, np.array(chance.choices(values, k=8), np.uint8).repeat(5)[None].repeat(30, 0)
            )
        else:
            labels = chance.choices(project.classes[task == "segment" :], k=number % 4)
            edits.set_shapes(project, [record.id], [shape(chance, label, held) for label in labels])
        edits.move_to_split(project, [record.id], ["train", "val", "test"][number % 3])
    return project


def state(project):
    reader, found = SampleReader(project), {}
    for record in project.index.records():
        if record.split:
            sample = reader(record)
            labels = sample.mask.tolist() if project.task == "segment" else record.shapes
            found[sample.image.tobytes()] = record.split, record.label, record.text, labels
    return project.task, project.classes, found


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("task", "format", "held"),
    [
        ("classify", "folders", ""),
        ("classify", "list", ""),
        ("classify", "tfrecord", ""),
        ("detect", "voc", "ignore attributes"),
        ("detect", "coco", "ignore attributes polygons rle points text"),
        ("detect", "yolo", ""),
        ("detect", "yolo", "points"),
        ("detect", "yolo", "polygons"),
        ("detect", "tfrecord", "ignore"),
        ("segment", "voc", "ignore"),
        ("segment", "list", "ignore"),
        ("segment", "coco", "ignore"),
        ("segment", "coco", "polygons"),
        ("segment", "yolo", ""),
        ("segment", "yolo", "polygons"),
        ("segment", "tfrecord", "ignore"),
        ("text-detect", "list", "polygons text ignore"),
        ("text-detect", "coco", "polygons text ignore"),
        ("text-recognize", "list", ""),
        ("text-recognize", "tfrecord", ""),
    ],
)
def test_a_round_trip_loses_nothing(load, tmp_path, seed, task, format, held):
    project = labelled(load, seed, task, held.split())
    written = write(project, tmp_path / "out", format)
    again = Imported(tmp_path / "out", tmp_path / "again")
    assert state(again.project) == state(project)
    assert (again.summary.samples, again.skipped) == (written.samples, {})
    assert written.samples == 7 or "without labels, left out: 1" in written.warnings.pop()
    assert not written.warnings


def test_pycocotools_reads_what_is_written(load, tmp_path):
    project = labelled(load, 5, "segment")
    write(project, tmp_path / "out", "coco")
    oracle, masks = COCO(tmp_path / "out/annotations/instances_train.json"), []
    for image in oracle.imgs:
        masks.append(
            sum(oracle.annToMask(item) * (item["category_id"] - 1) for item in oracle.imgToAnns[image]).tolist()
        )
    assert masks == [labels for split, *_, labels in state(project)[2].values() if split == "train"]


def test_what_a_format_cannot_hold_is_said(load, tmp_path):
    items = [{"category_id": 1, "bbox": [1, 1, 9, 9], "keypoints": [2, 2, 2], "iscrowd": crowd} for crowd in (0, 1)]
    project = load({"a.jpg": None, "x.json": coco(items, {1: "cat"})}).project
    assert write(project, tmp_path / "voc", "voc").warnings == [
        "Objects whose keypoints this format cannot hold: 2 (first: a.jpg)."
    ]
    assert "Crowds" in write(project, tmp_path / "yolo", "yolo").warnings[0]
    assert list(formats_for(project)) == ["voc", "coco", "yolo", "tfrecord"]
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
