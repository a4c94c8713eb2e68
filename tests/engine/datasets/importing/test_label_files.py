"""Which label files an import uses, and with which class list."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lenscast.datasets.formats import FORMATS
from lenscast.datasets.parsing.unpacking import encode_image
from lenscast.datasets.tfrecord import encode_example, write_records
from lenscast.datasets.writing import formats_for, write
from lenscast.labels import masks
from lenscast.labels.task_spec import TASKS
from support.data_files import Imported, coco, files, noise, voc

BOX = {"category_id": 1, "bbox": [2, 2, 10, 10]}


def marked(value=1):
    mask = np.zeros((30, 40), np.uint8)
    mask[5:20, 5:20] = value
    return mask


def npz(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def classes_by_split(found):
    return {record.split: record.classes - {"background"} for record in found.project.index.records()}


@pytest.mark.parametrize(
    ("name", "text", "features"),
    [
        ("classes.txt", "other\n{}\n", {"label": 1}),
        ("label_map.pbtxt", "item {{ id: 1 name: '{}' }}", {"label": 1}),
        ("classes.txt", "background\n{}\n", {"mask": encode_image(marked())}),
    ],
)
def test_each_tfrecord_file_takes_its_nearest_class_list(load, data, name, text, features):
    for split, label in ("train", "cat"), ("val", "dog"):
        files(data, {f"{split}/{name}": text.format(label)})
        write_records(data / split / "a.tfrecord", [encode_example({"image": encode_image(noise(split))} | features)])
    found = load()
    assert classes_by_split(found) == {"train": {"cat"}, "val": {"dog"}}
    assert not found.skipped


@pytest.mark.parametrize("where", ["beside", "inside", "masks"])
def test_each_array_takes_its_nearest_class_list(load, data, where):
    for split, label in ("train", "cat"), ("val", "dog"):
        arrays = {"x": noise(split)[None], "y": marked()[None] if where == "masks" else np.array([1])}
        if where == "inside":
            files(data, {f"{split}.npz": npz(**arrays, classes=np.array(["background", label]))})
        else:
            files(data, {f"{split}/a.npz": npz(**arrays), f"{split}/classes.txt": f"background\n{label}\n"})
    assert classes_by_split(load()) == {"train": {"cat"}, "val": {"dog"}}


def test_each_folder_of_object_masks_takes_its_nearest_class_list(load, data):
    for split, label in ("train", "cat"), ("val", "dog"):
        layers = {f"{split}/masks/a_mask_1.png": marked(255), f"{split}/masks/a_mask_2.png": marked(255)[:, ::-1]}
        files(data, {f"{split}/images/a.jpg": None, f"{split}/classes.txt": label} | layers)
    assert classes_by_split(load()) == {"train": {"cat"}, "val": {"dog"}}


@pytest.mark.parametrize(
    ("entries", "kind"),
    [
        ({"scenes/a.jpg": None, "gt/gt_a.txt": ""}, ("icdar", "text-detect")),
        ({"scenes/a.jpg": None, "scenes/a_gt.txt": "\n", "scenes/readme.txt": "Hello"}, ("icdar", "text-detect")),
        ({"images/a.jpg": None, "labels/a.txt": ""}, ("yolo", "detect")),
        ({"shift/a.jpg": None, "shift/a.txt": "", "classes.txt": "dent"}, ("yolo", "detect")),
    ],
)
def test_label_files_that_are_all_empty_label_images_with_no_objects(load, entries, kind):
    found = load(entries)
    assert (found.kind, found.each("shapes"), found.skipped) == (kind, {"a.jpg": []}, {})


def test_a_stray_empty_file_leaves_class_folders_alone(load):
    found = load({"cat/a.jpg": None, "dog/b.jpg": None, "dog/b.txt": "", "gt_other.txt": ""})
    assert found.kind == ("folders", "classify")


@pytest.mark.parametrize("name", ["person_keypoints_val2017.json", "a_pose.json"])
def test_a_coco_keypoints_file_is_joined_to_the_instances(load, name):
    boxes = [BOX, BOX | {"bbox": [20, 2, 10, 10]}, {"category_id": 2, "bbox": [2, 15, 9, 9]}]
    poses = coco(
        [
            {"id": 0, "category_id": 7, "bbox": [20, 2, 10, 10], "keypoints": [21, 3, 2, 25, 8, 1]},  # by its box
            {"id": 0, "category_id": 7, "keypoints": [3, 3, 2, 8, 8, 2]},  # by its id
            {"id": 1, "category_id": 7, "bbox": [30, 20, 5, 5], "keypoints": [31, 21, 2, 0, 0, 0]},
        ],
        {7: "person"},
    )
    poses["categories"][0] |= {"keypoints": ["left_eye", "right_eye"], "skeleton": [[1, 2]]}
    found = load({"a.jpg": None, "instances_val2017.json": coco(boxes, {1: "person", 2: "dog"}), name: poses})
    assert [(shape.label, shape.points) for shape in found.records["a.jpg"].shapes] == [
        ("person", [[3, 3, 2], [8, 8, 2]]),
        ("person", [[21, 3, 2], [25, 8, 1]]),
        ("dog", None),
    ]
    assert (found.project.details["keypoints"], found.skipped) == (["left_eye", "right_eye"], {})
    assert "belong to no object of the instances file, dropped: 1 " in found.warnings


@pytest.mark.parametrize("names", [["x.jpg", "dent"], ["a.png", "b.png"]])
@pytest.mark.parametrize("labels", [{"a.txt": "0 .5 .5 .2 .2"}, {"train.txt": "a.jpg 0"}])
def test_a_class_may_be_named_like_an_image(load, names, labels):
    found = load({"a.jpg": None, "classes.txt": "\n".join(names)} | labels)
    assert (found.classes, found.records["a.jpg"].classes, found.skipped) == (names, {names[0]}, {})


def test_a_file_called_classes_may_still_label_images(load):
    found = load({"a.jpg": None, "b.jpg": None, "classes.txt": "a.jpg cat\nb.jpg cat\n"})
    assert found.each("label") == {"a.jpg": "cat", "b.jpg": "cat"}


LABELME = {"imagePath": "a.jpg", "shapes": [{"label": "cat", "shape_type": "rectangle", "points": [[1, 1], [9, 9]]}]}


@pytest.mark.parametrize(
    ("used", "name", "content"),
    [
        ({"a.json": coco([BOX], {1: "cat"})}, "other.json", {"images": [], "annotations": []}),
        ({"a.json": coco([BOX], {1: "cat"})}, "other.json", coco([{"caption": "A cat."}], {})),
        ({"a.json": coco([BOX], {1: "cat"})}, "other.json", coco([BOX, BOX], {1: "cat"})),
        ({"a.json": LABELME}, "settings.json", {"theme": "dark"}),
        ({"a.xml": voc(("cat", 1, 1, 9, 9))}, "settings.xml", "<settings/>"),
        ({"a.xml": voc(("cat", 1, 1, 9, 9))}, "val.txt", "nothing\n"),
        ({"a.txt": "0 .5 .5 .2 .2"}, "model.yaml", "nc: 1\nbackbone: []\n"),
        ({"list.txt": "a.jpg cat"}, "boxes.txt", "a.jpg 1,1,9,9,0"),
        ({"boxes.csv": "image,xmin,ymin,xmax,ymax\na.jpg,1,1,9,9"}, "runs.csv", "image,rle\na.jpg,1 5"),
    ],
)
def test_a_label_file_that_is_opened_and_rejected_is_reported(load, used, name, content):
    assert list(load({"a.jpg": None, name: content} | used).skipped) == [name]


def test_a_class_list_that_does_not_describe_the_folders_is_reported(load):
    assert list(load({"cat/a.jpg": None, "dog/b.jpg": None, "classes.txt": "car\nbus"}).skipped) == ["classes.txt"]


@pytest.mark.parametrize("format", ["list", "voc", "tfrecord"])
def test_written_masks_of_only_background_and_ignored_pixels_come_back_so(load, tmp_path, format):
    entries = {"images/a.jpg": None, "masks/a.png": marked(255), "classes.txt": "background\ncrack"}
    write(load(entries, masks="indices").project, tmp_path / "out", format)
    again = Imported(tmp_path / "out", tmp_path / "again")
    (record,) = again.records.values()
    assert again.classes == ["background", "crack"]
    assert np.array_equal(masks.class_mask(record, {"background": 0, "crack": 1}), marked(255))


def test_255_in_pascal_vocs_palette_is_ignored(load):
    mask = Image.fromarray(marked(255))
    mask.putpalette([0] * 765 + [224, 224, 192])
    assert load({"images/a.jpg": None, "masks/a.png": mask}).records["a.jpg"].mask.legend["255"] is None


@pytest.mark.parametrize("like", ["detect", "segment"])
def test_a_new_task_is_written_and_read_in_every_format_for_its_kind_of_label(load, tmp_path, monkeypatch, like):
    monkeypatch.setitem(TASKS._entries, "new", TASKS[like])
    outline = BOX | {"segmentation": [[2, 2, 12, 2, 12, 12]]}
    project = load({"a.jpg": None, "a.json": coco([outline], {1: "cat"})}, task="new").project
    formats = formats_for(project)
    assert {"voc", "coco", "yolo", "tfrecord"} <= formats.keys() <= set(FORMATS)
    for format in formats:
        write(project, tmp_path / format, format)
        again = Imported(tmp_path / format, tmp_path / f"{format} again", task="new")
        assert again.kind == (format, "new")
        assert ["cat" in record.classes for record in again.records.values()] == [True]
    assert json.loads(next(Path(tmp_path, "coco/annotations").iterdir()).read_text())["info"]["task"] == like
