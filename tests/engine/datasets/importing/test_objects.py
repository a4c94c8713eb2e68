import base64
import io
import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

from lenscast.core.errors import LenscastError
from lenscast.datasets.importing.importer import candidate_formats
from support.data_files import coco, noise, picture, voc


def test_voc_pairs_whatever_the_names_say(load):
    found = load(
        {
            "img/a.JPG": None,
            "ann/a.XML": "\ufeff" + voc(("cat", 1, 2, "9,5", 8), name="b.x.y.png").replace("\n", "\r\n"),
            "img/b.x.y.png": None,
            "ann/b.x.y.xml": voc(),
            "img/c.jpg": None,
            "ann/renamed.xml": voc((" Cat ", 1, 1, 5, 5), name="c.jpg"),
            "img/d.jpg": None,
            "ann/gone.xml": voc(),
        }
    )
    assert (found.boxes("a.JPG"), found.boxes("c.jpg")) == ([("cat", 0, 1, 9.5, 8)], [("cat", 0, 0, 5, 5)])
    assert (found.records["b.x.y.png"].shapes, found.records["d.jpg"].shapes) == ([], None)
    assert found.records["d.jpg"].split is None and "no label file, imported as not labelled: 1" in found.warnings
    assert found.skipped.keys() == {"gone.xml"} and found.sample("b.x.y.png").boxes.shape == (0, 4)


def test_boxes_are_clipped_or_dropped_and_counted(load):
    found = load(
        {"a.jpg": None, "a.xml": voc(("x", -5, 2, 50, 8), ("x", 41, 1, 60, 9), ("x", 3, 3, 3, 9), ("x", 4, 4, 4, 4))}
    )
    assert found.boxes("a.jpg") == [("x", 0, 2, 40, 8)]
    for words in ("clipped: 1", "outside their image, dropped: 1", "no area, dropped: 2"):
        assert words in found.warnings


def test_boxes_follow_an_image_that_was_resized(load):
    found = load({"a.jpg": None, "a.xml": voc(("x", 11, 21, 40, 60), size=(80, 60))})
    assert found.boxes("a.jpg") == [("x", 5, 10, 20, 30)] and "scaled" in found.warnings


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("drawn", ["upright", "stored", "stored, no size", "yolo", "coco mask"])
def test_a_box_covers_its_object_under_exif_rotation(load, data, orientation, drawn):
    stored = np.zeros((40, 80, 3), np.uint8)
    stored[8:24, 48:72] = 255
    (exif := Image.Exif())[0x0112] = orientation
    picture(data / "a.jpg", stored, exif=exif, quality=95)
    bright = load().sample("a.jpg").image[..., 0] > 127
    ys, xs = np.nonzero(bright)
    left, top, right, bottom = box = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
    runs = coco_mask.encode(np.asfortranarray(stored[..., 0] // 255))
    runs = {"size": [40, 80], "counts": runs["counts"].decode()}
    labels = {
        "upright": {"a.xml": voc(("x", left + 1, top + 1, right, bottom), size=(40, 80))},
        "stored": {"a.xml": voc(("x", 49, 9, 72, 24), size=(80, 40))},
        "stored, no size": {"a.xml": voc(("x", 49, 9, 72, 24), size=None)},
        "yolo": {
            "a.txt": f"0 {(left + right) / 80} {(top + bottom) / 160} {(right - left) / 40} {(bottom - top) / 80}"
        },
        "coco mask": {"a.json": coco([{"category_id": 1, "segmentation": runs}], {1: "x"}, size=(80, 40))},
    }
    assert load(labels[drawn]).sample("a.jpg").boxes.tolist() == [box]
    if drawn == "coco mask":
        assert (load(task="segment").sample("a.jpg").mask == bright).all()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_xml_entities_are_not_loaded(load, tmp_path, encoding):
    (tmp_path / "note.txt").write_text("private")
    entity = f'<!DOCTYPE annotation [<!ENTITY x SYSTEM "{(tmp_path / "note.txt").as_uri()}">]>' + voc(
        ("&x;", 1, 1, 5, 5)
    )
    good = {"b.xml": voc(("cat", 1, 1, 5, 5))}
    found = load(
        {"a.jpg": None, "b.jpg": None, "c.jpg": None, "a.xml": entity.encode(encoding), "c.xml": "<annotation><obj"}
        | good
    )
    assert found.classes == ["cat"] and "entities" in found.skipped["a.xml"] and "line 1" in found.skipped["c.xml"]


def test_coco_names_stay_with_their_boxes(load):
    items = [
        {"category_id": 90, "bbox": [1, 2, 3, 4]},
        {"category_id": "0", "bbox": [5, 5, 9, 9], "iscrowd": 1},
        {"category_id": 3, "bbox": [1, 1, 2, 2]},
        {"category_id": 0, "bbox": [1, 1, 2, 2], "image_id": 77},
    ]
    text = "\ufeff" + json.dumps(coco(items, {90: "last", 7: "unused", 0: "zero"}, ["C:\\x\\a.jpg"]), indent=1)
    found = load({"images/val2017/a.jpg": None, "annotations/instances_val2017.json": text.replace("\n", "\r\n")})
    sample = found.sample("a.jpg")
    assert (found.classes, sample.box_labels.tolist(), sample.ignored.tolist()) == (
        ["zero", "unused", "last"],
        [2, 0],
        [False, True],
    )
    assert "no valid category" in found.warnings and "does not list" in found.warnings
    assert load((), "annotations/instances_val2017.json").boxes("a.jpg") == found.boxes("a.jpg")


def test_coco_masks_match_pycocotools(load):
    speckle = noise(3)[..., 0] > 150
    runs = coco_mask.encode(np.asfortranarray(speckle.astype(np.uint8)))
    square = [2, 3, 12, 3, 12, 9, 2, 9]
    items = [
        {"category_id": 5, "segmentation": {"size": [30, 40], "counts": runs["counts"].decode()}},
        {"category_id": 5, "segmentation": [square], "bbox": [2, 3, 10, 6], "image_id": 1},
        {"category_id": 5, "segmentation": {"size": [30, 40], "counts": [1170, 30]}, "iscrowd": 1, "image_id": 1},
    ]
    found = load({"a.jpg": None, "b.jpg": None, "x.json": coco(items, {5: "spot"}, ["a.jpg", "b.jpg"])}, task="segment")
    expected = coco_mask.decode(coco_mask.frPyObjects([square], 30, 40))[..., 0]
    expected[:, -1] = 255
    assert found.classes == ["background", "spot"]
    assert (found.sample("a.jpg").mask == speckle).all() and (found.sample("b.jpg").mask == expected).all()


def test_coco_keypoints_know_their_mirror(load):
    content = coco([{"category_id": 1, "bbox": [1, 1, 20, 20], "keypoints": [5, 6, 2, 0, 0, 0, 9, 9, 1]}], {1: "face"})
    content["categories"][0] |= {"keypoints": ["left_eye", "nose", "right_eye"], "skeleton": [[1, 2], [2, 3]]}
    found = load({"a.jpg": None, "x.json": content})
    sample = found.sample("a.jpg")
    assert (sample.points.tolist(), sample.mirror) == ([[[5, 6, 2], [0, 0, 0], [9, 9, 1]]], (2, 1, 0))
    assert found.project.details["skeleton"] == [[0, 1], [1, 2]]


def test_a_broken_coco_file_is_an_error_and_not_unlabelled_images(load):
    with pytest.raises(LenscastError, match=r"x\.json cannot be read: it is not valid JSON"):
        load({"a.jpg": None, "x.json": json.dumps(coco([], {1: "x"}))[:-9]})


@pytest.mark.parametrize(
    "line",
    [
        "1 0.5 0.5 0.25 0.2",
        "\ufeff1\t0,5\t0,5\t0,25\t0,2\r\n\r\n",
        "1.0, .5, .5, 2.5e-1, 0.2",
        "1 0.5 0.5 0.25 0.2 0.93",
    ],
)
def test_yolo_lines_as_tools_write_them(load, line):
    settings = "\ufefftrain: C:/Users/x/set/first/images\r\nval: ../second/images\r\nnames: [no, 010]\r\n"
    pictures = dict.fromkeys(["first/images/a.rf.1.jpg", "second/images/b.jpg", "second/images/c.jpg"])
    found = load(pictures | {"first/labels/a.rf.1.txt": line, "second/labels/b.txt": "", "data.yaml": settings})
    assert (found.classes, found.boxes("a.rf.1.jpg")) == (["no", "010"], [("010", 15, 12, 25, 18)])
    assert (found.records["b.jpg"].shapes, found.records["c.jpg"].shapes) == ([], None)
    assert (found.records["a.rf.1.jpg"].split, found.records["b.jpg"].split) == ("train", "val")


def test_yolo_keeps_splits_with_the_same_names_apart(load):
    pictures = dict.fromkeys(["images/train/1.jpg", "images/val/1.jpg"])
    labels = {f"labels/{split}/1.txt": f"{n} .5 .5 .5 .5" for n, split in enumerate(["test", "val", "train"])}
    found = load(pictures | labels)
    assert {record.split: record.shapes[0].label for record in found.project.index.records()} == {
        "train": "2",
        "val": "1",
    }
    assert found.classes == ["0", "1", "2"] and found.skipped.keys() == {"1.txt"}


def test_a_yolo_line_that_is_wrong_is_named(load):
    found = load({"a.jpg": None, "a.txt": "0 .5 .5 .5 .5\n0 .5 nan .5 .5", "classes.txt": "cat"})
    assert "line 2" in found.skipped["a.txt"] and found.records["a.jpg"].shapes is None


def test_yolo_polygons_become_masks(load):
    found = load({"a.jpg": None, "a.txt": "0 0 0 0.5 0 0.5 0.5 0.25 0.5 0 0.5", "classes.txt": "crack"})
    assert (found.kind, found.classes) == (("yolo", "segment"), ["background", "crack"])
    assert found.sample("a.jpg").mask.sum() == 20 * 15


def labelme(shapes, **more):
    keys = ("label", "shape_type", "points", "group_id")
    shapes = [dict(zip(keys, shape, strict=False)) for shape in shapes]
    return {
        "version": "5.4",
        "flags": {},
        "shapes": shapes,
        "imagePath": "..\\a.jpg",
        "imageWidth": 40,
        "imageHeight": 30,
    } | more


def test_labelme_shapes(load):
    shapes = [
        ("nut", "rectangle", [[20, 15], [4, 6]]),
        ("bolt", "polygon", [[0, 0], [4, 0], [4, 4]], 1),
        ("bolt", "polygon", [[30, 20], [34, 20], [34, 24]], 1),
        ("nut", "circle", [[10, 10], [10, 15]]),
        ("tip", "point", [[1, 1]]),
    ]
    found = load({"a.jpg": None, "json/other name.json": labelme(shapes)})
    assert found.kind == ("labelme", "segment") and "Points and lines" in found.warnings
    assert found.boxes("a.jpg") == [("nut", 4, 6, 20, 15), ("bolt", 0, 0, 34, 24), ("nut", 5, 5, 15, 15)]


def test_labelme_files_that_carry_their_image_and_masks(load):
    def packed(pixels):
        Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
        return base64.b64encode(file.getvalue()).decode()

    content = labelme([("dent", "mask", [[3, 4], [5, 6]])], imageData=packed(noise(1)))
    content["shapes"][0]["mask"] = packed(np.eye(3, dtype=np.uint8))
    sample = load({"a.json": content}).sample("a.png")
    assert (sample.image == noise(1)).all() and np.argwhere(sample.mask).tolist() == [[4, 3], [5, 4], [6, 5]]


def test_labelme_flags_are_classes(load):
    found = load({"a.jpg": None, "a.json": labelme([], flags={"good": False, "bad": True})})
    assert (found.kind, found.each("label")) == (("labelme", "classify"), {"a.jpg": "bad"})


@pytest.mark.parametrize(
    "labels",
    [
        {"gts/gt_a.txt": "\ufeff1,2,9,2,9,8,1,8,1,000\r\n\r\n11,2,19,2,19,8,11,8,###\r\n"},
        {"gts/gt_a.txt": '1, 2, 9, 8, "1,000"\n11 2 19 8 "###"'},
        {
            "Label.txt": 'imgs\\a.jpg\t[{"transcription": "1,000", "points": [[1, 2], [9, 2], [9, 8], [1, 8]]}, '
            '{"transcription": "###", "points": [[11, 2], [19, 2], [19, 8], [11, 8]]}]\r\n'
        },
    ],
)
def test_scene_text(load, labels):
    found = load({"imgs/a.jpg": None} | labels)
    sample = found.sample("a.jpg")
    assert (found.summary.task, sample.texts, sample.ignored.tolist()) == ("text-detect", ["1,000", ""], [False, True])
    assert sample.polygons[0][0].tolist() == [[1, 2], [9, 2], [9, 8], [1, 8]]


def test_icdar_words_are_text_however_often_they_repeat(load):
    found = load({"1.png": None, "2.png": None, "gt.txt": '\ufeff1.png, "a, \\"b\\""\r\n2.png, "a, \\"b\\""\r\n'})
    assert (found.kind, set(found.each("text").values())) == (("icdar", "text-recognize"), {'a, "b"'})


def test_other_readings_are_named_and_can_be_chosen(load, data):
    found = load({"a.jpg": None, "a.xml": voc(("cat", 1, 1, 5, 5)), "a.txt": "0 .5 .5 .5 .5"})
    assert found.kind == ("voc", "detect") and "--format yolo" in found.warnings
    assert candidate_formats(data)[:2] == [("voc", "detect"), ("yolo", "detect")]
    assert load(format="yolo").boxes("a.jpg") == [("0", 10, 7.5, 30, 22.5)]
    with pytest.raises(LenscastError, match="nothing in the format coco"):
        load(format="coco")
    with pytest.raises(LenscastError, match="Did you mean 'detect'"):
        load(task="detcet")


@pytest.mark.parametrize(
    ("name", "entries"),
    [
        ("LabelMe XML", {"a.xml": "<annotation><object><polygon><pt><x>1</x></pt></polygon></object></annotation>"}),
        ("COCO captions", {"x.json": coco([{"caption": "a cat"}], {})}),
        ("KITTI tracking", {"a.txt": "0 1 Car 0.00 0 1.5 10 10 20 20 1.6 1.6 3.2 -0.6 1.7 46.7 -1.5\n"}),
    ],
)
def test_formats_that_are_not_read_are_refused_by_name(load, name, entries):
    with pytest.raises(LenscastError, match=name):
        load({"a.jpg": None} | entries)
    assert load(format="images").summary.samples == 1


def test_images_in_a_folder_without_labels_are_counted(load):
    found = load({"images/a.jpg": None, "images/a.xml": voc(), "extra/b.jpg": None, "unlabeled/c.jpg": None})
    assert found.records.keys() == {"a.jpg", "c.jpg"} and "left out: 1 (first: extra/b.jpg)" in found.warnings


def test_one_split_of_a_yolo_set_takes_its_names_from_above(load):
    entries = {"train/images/a.jpg": None, "train/labels/a.txt": "1 0.5 0.5 0.2 0.2", "data.yaml": "names: [cat, dog]"}
    assert load(entries, "train").classes == ["cat", "dog"]


@pytest.mark.parametrize(
    ("entries", "name"), [({"a.txt": "0 20 15 10 10.5"}, "in pixels"), ({"a.json": {"imgHeight": 30}}, "Cityscapes")]
)
def test_labels_that_are_not_read_do_not_pass_for_none(load, entries, name):
    with pytest.raises(LenscastError, match=name):
        load({"a.jpg": None} | entries)


def test_an_outline_that_reaches_absurdly_far_is_dropped_and_counted(load):
    sound = {"category_id": 1, "bbox": [1, 1, 8, 8], "segmentation": [[1, 1, 9, 1, 9, 9]]}
    absurd = sound | {"segmentation": [[1, 1, 1e39, 1, 9, 9]]}
    found = load({"a.jpg": None, "labels.json": json.dumps(coco([sound, absurd], {1: "cat"}))})
    assert found.boxes("a.jpg") == [("cat", 1, 1, 9, 9)]
    assert "far outside any image, dropped: 1" in found.warnings
