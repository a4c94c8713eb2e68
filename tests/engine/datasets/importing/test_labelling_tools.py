"""The exports of CVAT and Label Studio, and the text files of DOTA and KITTI."""

import numpy as np
import pytest
from PIL import Image

from lenscast.core.errors import LenscastError
from lenscast.datasets import proposals
from lenscast.labels import masks
from lenscast.labels.rotated import RotatedBox
from support.tool_exports import brush, cvat, cvat_box, cvat_image, studio, studio_box, studio_result, studio_task
from support.videos import write_video

SKELETON = (
    '<label><name>arm</name><type>skeleton</type><svg>&lt;line data-node-from="2" data-node-to="1"&gt;&lt;circle '
    'data-node-id="1" data-label-name="left"&gt;&lt;circle data-node-id="2" data-label-name="tip"&gt;</svg></label>'
) + "".join(f"<label><name>{name}</name><parent>arm</parent></label>" for name in ("left", "right", "tip"))


def regions(found, name="a.jpg"):
    return [masks.region(shape, 40, 30) for shape in found.records[name].shapes]


def test_cvat_turns_a_box_about_its_centre(load):
    found = load({"a.jpg": None, "x.xml": cvat(cvat_image("a.jpg", cvat_box("nut", 10, 12, 30, 18, 'rotation="30"')))})
    assert found.kind == ("cvat", "rotated-detect")
    assert RotatedBox.of(found.records["a.jpg"].shapes[0], 40, 30) == pytest.approx((20, 15, 20, 6, 30), abs=0.02)


def test_cvat_groups_make_one_instance(load):
    drawn = (
        '<mask label="nut" rle="1, 3, 1, 1" left="2" top="4" width="3" height="2" group_id="1"/>',
        '<polygon label="nut" points="10,10;14,10;14,12;10,12" group_id="1"/>',
        cvat_box("nut", 2, 4, 14, 12, 'group_id="1"'),
        '<ellipse label="bolt" cx="25" cy="15" rx="10" ry="4" rotation="90"/>',
    )
    found = load({"a.jpg": None, "x.xml": cvat(cvat_image("a.jpg", *drawn))}, task="instance-segment")
    expected = np.zeros((30, 40), bool)
    expected[4:6, 2:5], expected[10:12, 10:14] = [[0, 1, 1], [1, 0, 1]], True
    assert np.array_equal(regions(found)[0], expected)
    assert found.boxes("a.jpg") == [("nut", 2, 4, 14, 12), ("bolt", 21, 5, 29, 25)]


def test_cvat_skeletons_keep_their_order_bones_and_hidden_points(load):
    points = (
        '<points label="tip" outside="0" occluded="1" points="20,20"/><points label="right" outside="1" points="1,1"/>'
        '<points label="left" outside="0" occluded="0" points="10,5"/>'
    )
    found = load(
        {"a.jpg": None, "x.xml": cvat(cvat_image("a.jpg", f'<skeleton label="arm">{points}</skeleton>'), SKELETON)}
    )
    assert (found.kind, found.classes, found.boxes("a.jpg")) == (("cvat", "detect"), ["arm"], [("arm", 10, 5, 20, 20)])
    assert found.records["a.jpg"].shapes[0].points == [[10, 5, 2], [0, 0, 0], [20, 20, 1]]
    assert found.project.details == {"keypoints": ["left", "right", "tip"], "skeleton": [[2, 0]], "mirror": [1, 0, 2]}


def test_cvat_tags_and_subsets(load):
    tags = ['<tag label="dent"/>', '<tag label="rust"/>']
    body = cvat_image("a.jpg", *tags, more='subset="Train"') + cvat_image("a.jpg", more='subset="Validation"')
    found = load({"images/Train/a.jpg": None, "images/Validation/a.jpg": None, "annotations.xml": cvat(body)})
    labels = {record.split: record.labels for record in found.project.index.records()}
    assert (found.kind, labels) == (("cvat", "multi-label"), {"train": ["dent", "rust"], "val": []})


def test_an_unreadable_shape_is_not_learnt_as_background(load):
    body = cvat_image("a.jpg", cvat_box("nut", 1, 2, 9, 9), cvat_box("nut", 1, 2, "x", 9))
    found = load({"a.jpg": None, "b.jpg": None, "x.xml": cvat(body + cvat_image("b.jpg", cvat_box("nut", 1, 2, 9, 9)))})
    assert found.records["a.jpg"].shapes is None and found.boxes("b.jpg") == [("nut", 1, 2, 9, 9)]


@pytest.mark.parametrize("frames", [True, False])
def test_cvat_tracks_label_the_frames_that_they_are_in(load, data, frames):
    boxes = [cvat_box("", n, 2, 19, 9, f'frame="{n}" outside="{int(n == 3)}"') for n in (1, 2, 3)]
    meta = "<mode>interpolation</mode><original_size><width>40</width><height>30</height></original_size>"
    entries = {"annotations.xml": cvat(f'<track id="0" label="car">{"".join(boxes)}</track>', meta=meta)}
    pictures = [np.full((30, 40, 3), 50 * number, np.uint8) for number in range(5)]
    data.mkdir()
    if frames:
        entries |= {f"images/frame_{number:06}.png": pixels for number, pixels in enumerate(pictures)}
    else:
        write_video(data / "belt.mp4", pictures)
    found = load(entries)
    labelled = [record for record in found.records.values() if record.shapes is not None]
    seen = [(round(np.mean(Image.open(each.path)) / 50), each.shapes[0].box[0]) for each in labelled]
    assert (seen, len(found.records), found.skipped) == ([(1, 1), (2, 2)], 5 if frames else 2, {})


def test_tracks_of_several_videos_are_refused(load):
    tracks = (f'<track id="0" label="car" task_id="{number}"></track>' for number in (1, 2))
    with pytest.raises(LenscastError, match="CVAT for images"):
        load({"a.jpg": None, "x.xml": cvat("".join(tracks))})


def test_label_studio_turns_a_box_about_its_top_left_corner(load):
    task = studio_task("/data/upload/3/0a1b2c3d-my_part_1.jpg", studio_box("nut", rotation=90))
    found = load({"my part (1).jpg": None, "x.json": studio(task)})
    assert found.kind == ("label-studio", "rotated-detect") and found.boxes("my part (1).jpg") == [
        ("nut", 4, 3, 10, 23)
    ]


def test_two_uploads_of_one_name_are_not_guessed_at(load):
    tasks = [studio_task(f"/data/upload/3/{prefix * 8}-a.jpg", studio_box(prefix)) for prefix in "ab"]
    tasks.append(studio_task("/data/local-files/?d=parts%5Cb.jpg", studio_box("nut")))
    found = load({"a.jpg": None, "b.jpg": None, "x.json": studio(*tasks)})
    assert list(found.records) == ["b.jpg"] and found.boxes("b.jpg") == [("nut", 10, 3, 30, 9)]


def test_label_studio_polygons_and_brushes(load):
    inside = np.random.default_rng(0).random((30, 40)) < 0.3
    results = (
        studio_result("brushlabels", "a", format="rle", rle=brush(inside), brushlabels=["rust"]),
        studio_result("polygonlabels", "b", points=[[0, 0], [50, 0], [50, 50], [0, 50]], polygonlabels=["nut"]),
    )
    found = load({"a.jpg": None, "x.json": studio(studio_task("s3://b/a.jpg", *results))}, task="instance-segment")
    assert np.array_equal(regions(found)[0], inside) and found.boxes("a.jpg")[1] == ("nut", 0, 0, 20, 15)


def test_only_submitted_annotations_are_labels(load):
    def annotation(label, day, **more):
        return {"result": [studio_box(label)], "created_at": f"2025-01-0{day}"} | more

    tasks = (
        studio_task(
            "a.jpg", annotations=[annotation("x", 1), annotation("new", 2), annotation("x", 3, was_cancelled=True)]
        ),
        studio_task("b.jpg", annotations=[annotation("true", 1, ground_truth=True), annotation("x", 2)]),
        studio_task("c.jpg", annotations=[annotation("x", 1, was_cancelled=True)], drafts=[annotation("x", 1)]),
        studio_task("d.jpg", annotations=[], predictions=[annotation("new", 1, score=0.75)]),
        studio_task("e.jpg", predictions=[7]),
    )
    found = load({f"{name}.jpg": None for name in "abcde"} | {"x.json": studio(*tasks)})
    labels = [shapes and [shape.label for shape in shapes] for shapes in found.each("shapes").values()]
    assert labels == [["new"], ["true"], None, None, []]
    ((proposal,),) = proposals.pending(found.project, [each.id for each in found.records.values()]).values()
    assert (proposal.sample, proposal.score, proposal.shape.box) == (found.records["d.jpg"].id, 0.75, [10, 3, 30, 9])


def test_label_studio_keypoints_go_to_their_parent(load):
    points = [
        studio_result("keypointlabels", n, "q", x=50, y=20, width=0.3, keypointlabels=[n]) for n in ("tip", "end")
    ]
    found = load(
        {"a.jpg": None, "x.json": studio(studio_task("a.jpg", *points, studio_box("a"), studio_box("b", "q")))}
    )
    assert [shape.points for shape in found.records["a.jpg"].shapes] == [None, [[20, 6, 2]] * 2]
    assert (found.classes, found.project.details["keypoints"]) == (["a", "b"], ["end", "tip"])


BOX = {"x": 25, "y": 10, "width": 50, "height": 20, "rotation": 0}
SIZED = BOX | {"original_width": 40, "original_height": 30}
OCR = [
    studio_result(kind, "r", **BOX, **more)
    for kind, more in (("labels", {"labels": ["Text"]}), ("textarea", {"text": ["A7"]}))
]


@pytest.mark.parametrize(
    ("results", "row", "task", "expected"),
    [
        ([studio_result("choices", "c", choices=["cat"])], {"choice": "cat"}, "classify", "cat"),
        (
            [studio_result("choices", "c", choices=["b", "a"])],
            {"c": {"choices": ["b", "a"]}},
            "multi-label",
            ["a", "b"],
        ),
        ([studio_result("textarea", "t", text=["A7"])], {"transcription": "A7"}, "text-recognize", "A7"),
        ([studio_box("nut")], {"label": [SIZED | {"rectanglelabels": ["nut"]}]}, "detect", [("nut", None)]),
        (
            OCR,
            {"bbox": [SIZED], "label": [SIZED | {"labels": ["Text"]}], "transcription": "A7"},
            "text-detect",
            [("text", "A7")],
        ),
    ],
)
def test_json_and_json_min_agree(load, results, row, task, expected):
    data = {"image": "/data/upload/1/a.jpg", "camera": "left"}
    flat = data | {"id": 1} | row | {"annotator": 1, "annotation_id": 1, "lead_time": 2.5}
    waiting = {"image": "b.jpg", "camera": "left", "id": 2, "annotator": None, "annotation_id": None}
    for export in (
        studio(studio_task("", *results, data=data), studio_task("b.jpg", annotations=[])),
        studio(flat, waiting),
    ):
        found = load({"a.jpg": None, "b.jpg": None, "x.json": export})
        first = found.records["a.jpg"]
        assert found.kind == ("label-studio", task) and not found.records["b.jpg"].has_labels
        assert (
            first.label or first.labels or first.text or [(each.label, each.text) for each in first.shapes]
        ) == expected
        assert all(each.box == [10, 3, 30, 9] for each in first.shapes or ())


@pytest.mark.parametrize("separator", [" ", ", ", "\t"])
def test_dota(load, separator):
    lines = ["10 5 30 15 26 23 6 13 small-car 0", "-2 1 8 1 8 4 -2 4 ship 1"]
    text = "imagesource:GoogleEarth\r\ngsd:0.14\r\n" + "\r\n".join(line.replace(" ", separator) for line in lines)
    found = load({"val/images/a.jpg": None, "val/labelTxt/a.txt": text})
    car, ship = found.records["a.jpg"].shapes
    assert (found.kind, car.label, car.ignore, ship.ignore) == (("dota", "rotated-detect"), "small-car", False, True)
    assert car.polygons == [[10, 5, 30, 15, 26, 23, 6, 13]] and (ship.polygons[0][0], ship.box[0]) == (-2, 0)


def test_kitti_takes_the_left_camera_and_ignores_what_it_does_not_care_about(load):
    text = "Car 0.00 1 1.5 10 11 20 21 1.6 1.6 3.2 -0.6 1.7 46.7 -1.5\n"
    text += "DontCare -1 -1 -10 1 2 8 9 -1 -1 -1 -1000 -1000 -1000 -10"
    found = load({"training/image_2/0.png": None, "training/image_3/0.png": None, "training/label_2/0.txt": text})
    assert (found.kind, found.classes) == (("kitti", "detect"), ["Car"]) and "image_2" in found.records["0.png"].path
    assert [(each.box, each.ignore) for each in found.records["0.png"].shapes] == [
        ([10, 11, 20, 21], False),
        ([1, 2, 8, 9], True),
    ]
