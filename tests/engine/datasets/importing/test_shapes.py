"""Shapes and classes as labelling tools write them."""

import itertools
import json

import cv2
import numpy as np
import pytest

from lenscast.core.errors import LenscastError
from lenscast.datasets.formats.voc import voc_corners
from lenscast.datasets.importing.contents import read_source
from support.data_files import coco, files, voc

RUNS = {"size": [30, 40], "counts": [1170, 30]}


def labelme(*shapes):
    keys = ("label", "shape_type", "points", "group_id", "description")
    shapes = [dict(zip(keys, shape, strict=False)) for shape in shapes]
    return {"shapes": shapes, "imagePath": "a.jpg", "imageWidth": 40, "imageHeight": 30}


def voc_with(inside):
    return f"<annotation><object><name>pen</name>{inside}</object></annotation>"


@pytest.mark.parametrize(
    ("corners", "box"),
    [
        ((1, 1, 40, 30), (0, 0, 40, 30)),
        ((5, 7, 5, 7), (4, 6, 5, 7)),
        ((20, 9, 11, 3), (10, 2, 20, 9)),
        ((0, 5, 10, 9), (0, 5, 10, 9)),
        ((2.5, 5, 10, 9), (2.5, 5, 10, 9)),
    ],
)
def test_voc_counts_pixels_from_one_unless_the_file_gives_edges(load, corners, box):
    found = load({"a.jpg": None, "a.xml": voc(("x", *corners))})
    assert found.boxes("a.jpg") == [("x", *box)] and "clipped" not in found.warnings


@pytest.mark.parametrize("boxes", [[[0, 0, 1, 1]], [[5, 5, 5.5, 9]], [[0, 3, 9, 9], [2.25, 1, 4, 4]]])
def test_voc_corners_are_read_as_they_are_written(load, boxes):
    found = load({"a.jpg": None, "a.xml": voc(*(("x", *corners) for corners in voc_corners(boxes)))})
    assert [shape.box for shape in found.records["a.jpg"].shapes] == boxes


@pytest.mark.parametrize(
    "labels",
    [
        {"a.json": coco([{"category_id": 1, "bbox": [10, 13, 20, 4], "attributes": {"rotation": 90.0}}], {1: "pen"})},
        {
            "a.xml": voc_with(
                "<bndbox><xmin>11</xmin><ymin>14</ymin><xmax>30</xmax><ymax>17</ymax></bndbox>"
                "<attributes><attribute><name>rotation</name><value>270.0</value></attribute></attributes>"
            )
        },
        {"a.xml": voc_with("<robndbox><cx>20</cx><cy>15</cy><w>20</w><h>4</h><angle>1.570796</angle></robndbox>")},
        {"a.json": labelme(("pen", "rotation", [[22, 5], [22, 25], [18, 25], [18, 5]]))},
    ],
)
def test_a_rotated_box(load, labels):
    found = load({"a.jpg": None} | labels)
    assert (found.summary.task, found.boxes("a.jpg")) == ("detect", [("pen", 18, 5, 22, 25)])


def test_rotation_is_clockwise_and_applied_once(load):
    item = {"category_id": 1, "bbox": [10, 14, 20, 2], "attributes": {"rotation": 45}}
    (shape,) = load({"a.jpg": None, "a.json": coco([item], {1: "pen"})}).records["a.jpg"].shapes
    assert shape.polygons[0][2:4] == pytest.approx([27.778, 21.364]) and shape.attributes is None


@pytest.mark.parametrize(
    "item",
    [
        {"bbox": [12, 9, -10, -6]},
        {"bbox": [2, 3, 10, 6, 0.9]},
        {"bbox": [0, 0, 0, 0], "segmentation": [[2, 3, 12, 3, 12, 9, 0.9]]},
        {"segmentation": [[[2, 3], [12, 3], [12, 9]]]},
        {"segmentation": [[2, 3], [12, 3], [12, 9]]},
    ],
)
def test_coco_shapes_in_other_forms(load, item):
    assert load({"a.jpg": None, "a.json": coco([item | {"category_id": 1}], {1: "x"})}).boxes("a.jpg") == [
        ("x", 2, 3, 12, 9)
    ]


def test_a_coco_box_with_an_angle_is_ambiguous(load):
    with pytest.raises(LenscastError, match="has 5 numbers"):
        load({"a.jpg": None, "a.json": coco([{"category_id": 1, "bbox": [9, 9, 4, 4, 30]}], {1: "x"})})


@pytest.mark.parametrize("format", ["icdar", "paddleocr", "yolo", "labelme"])
def test_a_quadrilateral_in_any_order_of_its_corners(data, format):
    orders = list(itertools.permutations([[4, 6], [20, 3], [24, 12], [8, 15]]))
    labels = {
        "icdar": {"gt_a.txt": "\n".join(",".join(map(str, np.ravel(order))) + ",A" for order in orders)},
        "paddleocr": {"Label.txt": "a.jpg\t" + json.dumps([{"transcription": "A", "points": each} for each in orders])},
        "yolo": {"a.txt": "\n".join("0 " + " ".join(map(str, np.divide(each, (40, 30)).ravel())) for each in orders)},
        "labelme": {"a.json": labelme(*(("A", "polygon", order) for order in orders))},
    }
    (record,) = read_source(files(data, {"a.jpg": None} | labels[format])).records
    assert [cv2.contourArea(np.float32(shape.polygons[0]).reshape(4, 2)) for shape in record.shapes] == [156] * 24


@pytest.mark.parametrize(
    ("items", "more", "ignored"),
    [
        ([{}, {}], {}, [False, False]),
        ([{}, {"iscrowd": 0}], {}, [True, False]),
        ([{"attributes": {"occluded": False}}, {"iscrowd": 0}], {}, [False, False]),
        ([{}], {"info": {"task": "segment"}}, [True]),
    ],
)
def test_a_mask_is_a_crowd_only_where_the_tool_means_it(load, items, more, ignored):
    items = [{"category_id": 1, "iscrowd": 1, "segmentation": RUNS} | item for item in items]
    found = load({"a.jpg": None, "a.json": coco(items, {1: "pen"}) | more}, task="segment")
    assert [shape.ignore for shape in found.records["a.jpg"].shapes] == ignored


@pytest.mark.parametrize(("used", "classes"), [(1, ["pen", "cup"]), (0, ["things", "pen", "cup"])])
def test_a_category_that_only_heads_others_is_no_class(load, used, classes):
    content = coco([{"category_id": used, "bbox": [1, 1, 5, 5]}], {0: "things", 1: "pen", 2: "cup", 3: "_background_"})
    for category, above in zip(content["categories"], ["none", "things", "cup", ""], strict=True):
        category["supercategory"] = above
    assert load({"a.jpg": None, "a.json": content}).classes == classes


def test_each_category_may_have_its_own_keypoints(load):
    items = [
        {"category_id": 1, "bbox": [1, 1, 20, 20], "keypoints": [2, 2, 2, 3, 3, 2]},
        {"category_id": 2, "bbox": [1, 1, 20, 20], "keypoints": [4, 4, 0.9, 5, 5, 1, 6, 6, 2]},
    ]
    content = coco(items, {1: "pen", 2: "cup"})
    content["categories"][0] |= {"keypoints": ["tip", "top"], "skeleton": [[1, 2]]}
    content["categories"][1] |= {"keypoints": ["left", "right", "top"], "skeleton": [[1, 3]]}
    found = load({"a.jpg": None, "a.json": content})
    details, sample = found.project.details, found.sample("a.jpg")
    assert (details["keypoints"], details["skeleton"]) == (["tip", "top", "left", "right"], [[0, 1], [2, 1]])
    assert (sample.points[..., 0].tolist(), sample.mirror) == ([[2, 3, 0, 0], [0, 6, 4, 5]], (0, 1, 3, 2))
    assert sample.points[1, :, 2].tolist() == [0, 2, 2, 1]


@pytest.mark.parametrize(
    "name", ["a%20%C3%A9.jpg", "https://host/x/a%20e%CC%81.jpg?v=1", "/files/?d=x%5Ca%20%C3%A9.jpg"]
)
def test_an_image_named_by_its_url(load, name):
    found = load({"x/a é.jpg": None, "a.json": coco([{"category_id": 1, "bbox": [1, 1, 5, 5]}], {1: "x"}, [name])})
    assert len(found.boxes("a é.jpg")) == 1


@pytest.mark.parametrize("group", [0, None])
def test_labelme_points_are_their_objects_keypoints(load, group):
    box, tip, grip = ("tool", "rectangle", [[4, 4], [30, 20]]), ("tip", "point", [[5, 6]]), ("grip", "point", [[9, 8]])
    entries = {
        "a.json": labelme((*tip, group), (*box, group)),
        "b.json": labelme(*((*each, group) for each in (box, grip, tip))),
    }
    found = load({"a.jpg": None, "b.jpg": None, "labels.txt": "tool\ntip\ngrip"} | entries)
    assert (found.classes, found.project.details["keypoints"]) == (["tool"], ["tip", "grip"])
    assert found.sample("a.jpg").points.tolist() == [[[5, 6, 2], [0, 0, 0]]]
    assert found.sample("b.jpg").points.tolist() == [[[5, 6, 2], [9, 8, 2]]] and "left out" not in found.warnings


def test_labelme_lines_of_text(load):
    content = labelme(
        ("text", "rectangle", [[1, 1], [30, 1], [30, 9], [1, 9]], None, "LOT 7"),
        ("No. 5", "rectangle", [[30, 19], [1, 11]]),
        ("text", "polygon", [[1, 21], [30, 21], [30, 29]], None, "###"),
    )
    found = load({"a.jpg": None, "a.json": content}, task="text-detect")
    sample = found.sample("a.jpg")
    assert (found.classes, sample.texts, sample.ignored.tolist()) == (["text"], ["LOT 7", "No. 5", ""], [0, 0, 1])


def test_a_star_is_ignored_text_in_paddleocr_alone(load):
    line = json.dumps([{"transcription": text, "points": [[1, 2], [9, 8]]} for text in ("*", "2*3")])
    entries = {"a.jpg": None, "Label.txt": f"a.jpg\t{line}", "gt_a.txt": "1,2,9,2,9,8,1,8,*"}
    assert load(entries, format="paddleocr").sample("a.jpg").ignored.tolist() == [True, False]
    assert load(format="icdar").sample("a.jpg").texts == ["*"]


def test_each_list_of_labels_is_read_with_its_own_classes(load):
    entries = {
        "x/classes.txt": "bolt\nnut",
        "y/classes.txt": "nut\nbolt",
        "x/list.txt": "a.jpg 0",
        "y/list.txt": "b.jpg 0",
    }
    found = load({"x/a.jpg": None, "y/b.jpg": None} | entries)
    assert (found.classes, found.each("label")) == (["bolt", "nut"], {"a.jpg": "bolt", "b.jpg": "nut"})


def test_coco_files_of_one_class_each_are_joined(load):
    pens, cups = (coco([{"category_id": 1, "bbox": [at, 1, 5, 5]}], {1: name}) for at, name in ((1, "pen"), (9, "cup")))
    found = load({"a.jpg": None, "1.json": pens, "2.json": cups, "3.json": pens})
    assert found.boxes("a.jpg") == [("pen", 1, 1, 6, 6), ("cup", 9, 1, 14, 6)] and "3.json" in found.warnings


@pytest.mark.parametrize(
    ("size", "right", "kept"),
    [((30, 40), 20, True), ((10, 30), 20, True), ((80, 30), 20, False), ((80, 30), 70, False)],
)
def test_labels_of_a_picture_of_another_shape_are_used_only_if_the_size_is_a_slip(load, size, right, kept):
    found = load({"a.jpg": None, "a.xml": voc(("x", 1, 1, right, 9), size=size)})
    assert found.records["a.jpg"].shapes if kept else found.records["a.jpg"].shapes is None
    assert ("cropped, stretched or turned" in found.warnings) != kept


@pytest.mark.parametrize(
    ("line", "corners", "text"),
    [
        ("1,2,9,2,9,8,1,8,Latin,a,b", 4, "a,b"),
        ("1,2,9,2,9,8,1,8,Latin,###", 4, None),
        ("1,2,9,2,9,8,1,8,1,000,000,000", 4, "1,000,000,000"),
        ("1,2,5,1,9,2,9,8,5,7,1,8,2024", 6, "2024"),
    ],
)
def test_scene_text_with_further_columns(load, line, corners, text):
    (shape,) = load({"a.jpg": None, "gt_a.txt": line}).records["a.jpg"].shapes
    assert (len(shape.polygons[0]), shape.text) == (2 * corners, text)


def test_several_labelme_flags_are_several_labels(load):
    found = load({"a.jpg": None, "a.json": labelme() | {"flags": {"scratch": True, "dent": True}}})
    assert found.each("labels") == {"a.jpg": ["dent", "scratch"]}
    assert load(task="classify").each("label") == {"a.jpg": "dent+scratch"}
