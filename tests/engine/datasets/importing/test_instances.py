"""Instances, rotated boxes and keypoints, from the formats that hold other kinds of label too."""

import numpy as np
import pytest
from PIL import Image

from lenscast import change_task, import_data
from lenscast.core.errors import LenscastError
from lenscast.datasets import edits, health
from lenscast.datasets.importing.contents import read_source
from lenscast.datasets.importing.importer import candidate_formats
from lenscast.datasets.writing import write
from lenscast.labels import masks, rle
from lenscast.labels.records import Shape
from lenscast.labels.rotated import RotatedBox
from support.data_files import coco, files

TASK = "instance-segment"
FIRST, SECOND, THIRD = np.zeros((3, 30, 40), bool)
FIRST[:, :8] = SECOND[5:20, 8:20] = THIRD[2:9, 25:40] = THIRD[22:30, 30:40] = True  # two touch; one is in two pieces


def ids(values, dtype=np.uint8):
    layers = (np.multiply.outer(inside, value) for inside, value in zip((FIRST, SECOND, THIRD), values, strict=False))
    return sum(layers).astype(dtype)


def objects(found, name="a.jpg"):
    return [(shape.label, masks.region(shape, 40, 30).tobytes()) for shape in found.records[name].shapes]


def labelled(*labels):
    return [(label, inside.tobytes()) for label, inside in zip(labels, (FIRST, SECOND, THIRD), strict=False)]


@pytest.mark.parametrize(
    ("folder", "mask"),
    [
        ("PedMasks", ids([1, 2, 3])),
        ("masks", ids([3, 70, 200])),
        ("masks", ids([1000, 2000, 65535], np.uint16)),
        ("masks", ids([(0, 0, 255), (0, 255, 0), (255, 0, 0)])),
        ("instances", ids([1, 2, 3])),
    ],
)
def test_each_id_is_an_object(load, folder, mask):
    found = load({"images/a.jpg": None, f"{folder}/a_mask.png": mask}, task=TASK)
    assert (found.classes, found.skipped, objects(found)) == (["object"], {}, labelled(*["object"] * 3))
    assert [shape.box for shape in found.records["a.jpg"].shapes] == [
        rle.bounds(each) for each in (FIRST, SECOND, THIRD)
    ]


def test_masks_of_ids_are_offered_beside_segmentation(load, data):
    readme = 'Objects, or ids.\nBounding box (Xmin, Ymin) - (Xmax, Ymax) : (1, 2) - (3, 4), in "a.jpg"\n'
    entries = {"images/a.jpg": None, "images/b.jpg": None, "masks/a.png": ids([1, 2, 3]), "masks/b.png": ids([1, 2])}
    found = load(entries | {"readme.txt": readme})
    assert found.kind == ("masks", "segment") and f"--task {TASK}" in found.warnings
    assert change_task(found.project, TASK).classes == ["object"]
    assert load(masks="instances").kind == ("masks", TASK) and len(load(task="detect").boxes("a.jpg")) == 3
    assert load(masks="instances", task="segment").classes == ["background", "object"]


@pytest.mark.parametrize(
    "entries",
    [
        {"SegmentationObject/a.png": ids([1, 2, 3]), "SegmentationClass/a.png": ids([1, 1, 2])},
        {"instance/a.png": ids([1001, 1002, 2001], np.uint16)},
        {"masks/nut/a.png": ids([1, 2]), "masks/screw/a.png": ids([0, 0, 1])},
        {"masks/a_nut_1.png": ids([255]), "masks/a_nut_2.png": ids([0, 255]), "masks/a_screw_1.png": ids([0, 0, 255])},
    ],
)
def test_what_gives_an_instance_its_class(load, entries):
    found = load({"images/a.jpg": None, "classes.txt": "background\nnut\nscrew"} | entries, task=TASK)
    assert (found.classes, found.skipped, objects(found)) == (["nut", "screw"], {}, labelled("nut", "nut", "screw"))


def test_classes_keep_their_order_in_a_folder_that_is_named_after_instances(load):
    entries = {f"instance data/images/{name}.jpg": None for name in "ab"} | {"classes.txt": "bg\nscrew\nnut"}
    entries |= {
        f"instance data/masks/{name}.png": ids([value], np.uint16) for name, value in (("a", 1001), ("b", 2001))
    }
    found = load(entries, task=TASK)
    assert (found.classes, objects(found, "b.jpg")) == (["screw", "nut"], labelled("nut"))


def test_masks_of_classes_give_their_regions(load):
    found = load({"images/a.jpg": None, "masks/a.png": ids([1, 2, 2]), "classes.txt": "bg\nnut\nscrew"}, task=TASK)
    assert [label for label, _ in objects(found)] == ["nut", "screw", "screw", "screw"] and not found.skipped
    assert "objects that touch are one" in found.warnings


def test_the_ignored_border_of_an_instance_is_no_object(load):
    mask = ids([1, 2])
    mask[20:23, 8:20] = mask[5:25, 28:40] = 255
    found = load({"images/a.jpg": None, "masks/a.png": Image.fromarray(mask)}, task=TASK)
    assert [(shape.ignore, shape.box) for shape in found.records["a.jpg"].shapes][2:] == [(True, [28, 5, 40, 25])]


def test_labelme_groups_and_holes(load):
    def shape(label, kind, points, group=None):
        return {"label": label, "shape_type": kind, "points": points, "group_id": group}

    shapes = [
        shape("nut", "rectangle", [[25, 2], [40, 9]], 1),
        shape("nut", "polygon", [[30, 22], [40, 22], [40, 30], [30, 30]], 1),
        shape("nut", "rectangle", [[8, 5], [20, 25]]),
        shape("_background_", "rectangle", [[8, 20], [20, 25]]),
    ]
    found = load({"a.jpg": None, "a.json": {"shapes": shapes, "imageWidth": 40, "imageHeight": 30}}, task=TASK)
    assert (found.classes, objects(found)) == (["nut"], [("nut", THIRD.tobytes()), ("nut", SECOND.tobytes())])


def test_polygons_give_their_least_rectangle_and_return_as_they_were(load, data):
    outline = [10, 5, 20, 10, 30, 15, 26, 23, 6, 13]
    found = load({"a.jpg": None, "x.json": coco([{"category_id": 1, "segmentation": [outline]}], {1: "nut"})})
    assert found.kind == ("coco", "detect") and ("coco", TASK) in candidate_formats(data)
    (shape,) = next(change_task(found.project, "rotated-detect").index.records()).shapes
    assert sorted(shape.polygons[0]) == pytest.approx(sorted([10, 5, 30, 15, 26, 23, 6, 13]), abs=0.02)
    assert next(change_task(found.project, TASK).index.records()).shapes[0].polygons == [outline]


def test_boxes_are_no_instances_and_an_angle_is_not_dropped(load):
    found = load({"a.jpg": None, "a.txt": "0 0.5 0.5 0.2 0.2"})
    with pytest.raises(LenscastError, match="no labels for that task"):
        change_task(found.project, TASK)
    assert "all upright" in health.examine(change_task(found.project, "rotated-detect")).findings
    with pytest.raises(LenscastError, match="four corners"):
        load({"a.txt": "0 0.5 0.5 0.2 0.2 0.7"}, task="rotated-detect")


def drawn(tmp_path, task, shapes):
    project = import_data(files(tmp_path / "data", ["a.jpg"]), tmp_path / "project", task=task)
    for name in dict.fromkeys(shape.label for shape in shapes):
        edits.add_class(project, name)
    edits.set_shapes(project, project.index.ids(), shapes)
    return project


@pytest.mark.parametrize("format", ["coco", "yolo", "cvat", "voc"])
def test_instances_are_written_whole(tmp_path, format):
    ring = SECOND.copy()
    ring[9:12, 11:15] = False
    pieces = [masks.box_polygon([25, 2, 40, 9]), masks.box_polygon([30, 22, 40, 30])]
    shapes = [Shape("big nut", [8, 5, 20, 20], rle=rle.encode(ring)), Shape("a", [25, 2, 40, 30], pieces)]
    assert not write(drawn(tmp_path, TASK, shapes), tmp_path / "out", format).warnings
    again = read_source(tmp_path / "out")
    assert (again.format, again.task, again.classes, again.skipped) == (format, TASK, ["big nut", "a"], [])
    assert [masks.region(each, 40, 30).tobytes() for each in again.records[0].shapes] == [
        ring.tobytes(),
        THIRD.tobytes(),
    ]


@pytest.mark.parametrize("format", ["coco", "yolo", "cvat", "dota"])
def test_rotated_boxes_are_written_whole(tmp_path, format):
    boxes = [RotatedBox(20, 15, 20, 6, -35), RotatedBox(3, 4, 12, 5, 70)]
    write(drawn(tmp_path, "rotated-detect", [box.shape("big nut", 40, 30) for box in boxes]), tmp_path / "out", format)
    again = read_source(tmp_path / "out")
    assert (again.format, again.task, again.classes, again.skipped) == (format, "rotated-detect", ["big nut"], [])
    assert np.allclose([RotatedBox.of(each, 40, 30) for each in again.records[0].shapes], boxes, atol=0.1)


def posed(names, points, image="a.jpg", **more):
    content = coco([{"category_id": 1, "bbox": [2, 2, 10, 10], "keypoints": points}], {1: "arm"}, [image])
    content["categories"][0] |= {"keypoints": names} | more
    return {image: None, "x.json": content}


@pytest.mark.parametrize("format", ["coco", "yolo", "cvat"])
def test_keypoints_are_written_whole(load, tmp_path, format):
    more = {"skeleton": [[2, 3]], "sigmas": [0.1, 0.2, 0.3], "flip_idx": [2, 1, 0]}
    found = load(posed(["a", "b & c", "d"], [4, 3, 2, 0, 0, 0, 8, 6, 1], **more))
    write(found.project, tmp_path / "out", format)
    again = read_source(tmp_path / "out")
    details = {"keypoints": ["a", "b & c", "d"], "skeleton": [[1, 2]], "mirror": [2, 1, 0], "sigmas": [0.1, 0.2, 0.3]}
    assert again.details.items() >= details.items() and again.classes == ["arm"]
    assert again.records[0].shapes == found.records["a.jpg"].shapes


def test_the_keypoints_of_two_sources_are_matched_by_name(tmp_path):
    first = files(tmp_path / "one", posed(["head", "tail"], [3, 3, 2, 9, 9, 2], skeleton=[[1, 2]]))
    second = files(tmp_path / "two", posed(["fin", "head"], [5, 5, 2, 4, 4, 2], "b.jpg", skeleton=[[1, 2]]))
    for sources in [first, second], [first], [second]:
        project = import_data(sources, tmp_path / "project")
        assert (project.details["keypoints"], project.details["skeleton"]) == (
            ["head", "tail", "fin"],
            [[0, 1], [2, 0]],
        )
        one, two = (record.shapes[0].points for record in project.index.records())
        assert (one[:2], two) == ([[3, 3, 2], [9, 9, 2]], [[4, 4, 2], [0, 0, 0], [5, 5, 2]])


def test_the_names_that_the_user_gave_to_keypoints_stay(load, data):
    project = load(posed(["1", "2"], [3, 3, 2, 9, 9, 2])).project
    named = {"keypoints": ["head", "tail"], "skeleton": [[0, 1]], "mirror": [0, 1], "keypoints_edited": True}
    project.update(details=named)
    assert import_data(data, project.folder).details == named


def test_health_finds_faulty_keypoints_and_missing_outlines(load, tmp_path):
    entries = posed(["head", "tail"], [35, 25, 2, 0, 0, 0])
    entries["x.json"]["annotations"].append({"id": 5, "image_id": 0, "category_id": 1, "bbox": [20, 2, 9, 9]})
    findings = health.examine(load(entries).project).findings
    assert findings.keys() >= {"stray keypoints", "no keypoints"} and findings["unused keypoints"].title.endswith(
        "tail"
    )
    assert "no outline" in health.examine(drawn(tmp_path, TASK, [Shape("nut", [1, 1, 9, 9])])).findings
