"""What the built-in ops answer."""

import cv2
import numpy as np
import pytest
from PIL import Image

import lenscast
from lenscast import Pipeline
from lenscast.serve.chain import chain
from lenscast.serve.context import RequestContext, RequestError
from lenscast.serve.ops.crop import CropOp
from lenscast.serve.pipeline import trace
from lenscast.serve.state import Roi
from support.tiny_bundles import classifier, detector, encoded, page, scene, segmenter

FIND = {"name": "find", "op": "detect", "model": "detector"}
GRADE = {"name": "grade", "op": "classify", "model": "grader"}
LINES, READ = {"op": "text-detect", "model": "line_finder"}, {"op": "text-recognize", "model": "line_reader"}
THINGS = [("red", (16, 16, 64, 48)), ("green", (96, 16, 128, 48)), ("blue", (128, 96, 160, 176))]


def labels(answer):
    return [each["label"] for each in answer["objects"]]


@pytest.mark.parametrize("name", ["classifier", "detector", "segmenter", "line_finder", "line_reader"])
def test_one_op_answers_as_its_bundle_does(bundles, name):
    picture = page(["RGB"]) | scene(THINGS[2:])
    np.testing.assert_equal(
        Pipeline(chain([bundles / name])).predict(picture), lenscast.load(bundles / name).predict(picture)
    )


def test_find_then_grade_in_the_upright_pictures_pixels(written):
    exif = Image.Exif()
    exif[0x0112] = 6
    stored = encoded(np.rot90(scene(THINGS).repeat(3, 0).repeat(3, 1)).copy(), exif=exif)
    objects = Pipeline(written(FIND, "crop", GRADE)).predict(stored)["objects"]
    assert [(each["earlier"]["find"]["label"], each["label"], each["box"]) for each in objects] == [
        (colour, grade, [3 * side for side in box])
        for (colour, box), grade in zip(THINGS, ["ripe", "unripe", "mouldy"], strict=True)
    ]


def test_a_picture_with_nothing_in_it(written):
    assert Pipeline(written(FIND, "crop", GRADE)).predict(scene()) == {"objects": []}
    reader = Pipeline(written(LINES, "crop", READ, "reading-order"))
    assert reader.predict(scene()) == reader.predict(np.zeros((1, 1), np.uint8)) == {"lines": [], "text": ""}


@pytest.mark.parametrize("degrees", [0, 12, -12])
def test_slanted_lines_are_rectified_and_read_in_order(written, degrees):
    straight = page(["RG", "GBB", "BR"], [(40, 60), (140, 62), (40, 100)])
    picture = cv2.warpAffine(straight, cv2.getRotationMatrix2D((128, 96), degrees, 1), (256, 192))
    assert Pipeline(written(LINES, "crop", READ, "reading-order")).predict(picture)["text"] == "RG GBB\nBR"
    backwards = written(LINES, "crop", READ, {"op": "reading-order", "right_to_left": True})
    assert Pipeline(backwards).predict(picture)["text"] == "GBB RG\nBR"


def test_what_is_found_in_a_crop_maps_back(written, tmp_path):
    (tmp_path / "plate.py").write_text(
        "class Plate:\n    def answer(self, picture, found):\n"
        "        return {'objects': [{'label': 'plate', 'box': [300, 200, 556, 392]}]}"
    )
    plate = {"name": "plate", "op": "python", "code": "plate.py", "class": "Plate", "gives": ["objects"]}
    picture = np.zeros((500, 700, 3), np.uint8)
    picture[200:392, 300:556] = page(["GRB"])
    keep = {"op": "filter", "keep": ["plate.label == plate"]}
    (line,) = Pipeline(written(plate, "crop", LINES, "crop", READ, keep), trust=True).predict(picture)["lines"]
    assert (line["text"], line["within"]["label"]) == ("GRB", "plate")
    assert np.array(line["polygon"]) == pytest.approx(np.array([[316, 216], [372, 216], [372, 232], [316, 232]]), abs=1)


def test_masks_of_crops_become_one_mask(written, bundles):
    picture, segment = scene(THINGS), {"op": "segment", "model": "segmenter"}
    whole = lenscast.load(bundles / "segmenter").predict(picture)
    answer = Pipeline(written(FIND, "crop", segment)).predict(picture)
    assert (answer["mask"] != whole["mask"]).sum() <= 12  # the boxes' corners
    assert [region["box"] for region in answer["regions"]] == [list(box) for _, box in THINGS]
    assert answer["areas"]["blue"] == 32 * 80


def test_regions_can_be_graded(bundles):
    answer = Pipeline(chain([bundles / "segmenter", bundles / "grader"])).predict(scene(THINGS))
    assert sorted(region["label"] for region in answer["regions"]) == ["mouldy", "ripe", "unripe"]


@pytest.mark.parametrize(
    ("keep", "kept"),
    [
        (["label == ripe"], ["ripe"]),
        (["label != 'ripe'"], ["unripe", "mouldy"]),
        (['find.label in red, "blue"'], ["ripe", "mouldy"]),
        (["find.label not in red"], ["unripe", "mouldy"]),
        (["label matches .*ripe", "width<48"], ["unripe"]),
        (["height > 32"], ["mouldy"]),
        (["area = 1024"], ["unripe"]),
        (["grade.scores.mouldy >= 0.5"], ["mouldy"]),
        (["score > 1"], []),
    ],
)
def test_filter(written, keep, kept):
    pipeline = Pipeline(written(FIND, "crop", GRADE, {"op": "filter", "keep": keep}))
    assert labels(pipeline.predict(scene(THINGS))) == kept


def test_filter_keeps_the_surest(written):
    picture = scene(THINGS)
    picture[:, :64, 1] = picture[:, :64, 0] // 2 + picture[:, :64, 0] // 4  # the red one turns orange
    pipeline = Pipeline(written(FIND, "crop", GRADE, {"op": "filter", "most": 2}))
    assert sorted(labels(pipeline.predict(picture))) == ["mouldy", "unripe"]


def test_classes_that_look_like_numbers(written, tmp_path):
    digits = {"op": "classify", "model": str(classifier(tmp_path / "digits", ["10", "2", "2.0"]))}
    pipeline = Pipeline(written(FIND, "crop", digits, {"op": "filter", "keep": ["label == 2"]}))
    assert labels(pipeline.predict(scene(THINGS))) == ["2"]


def test_branches_treat_things_apart_and_join(written):
    pipeline = Pipeline(
        written(
            FIND,
            "crop",
            {"name": "reds", "op": "filter", "keep": ["label == red"]},
            GRADE,
            {"name": "blues", "op": "filter", "keep": ["label == blue"], "after": "crop"},
            {"name": "whole", "op": "classify", "model": "classifier", "after": []},
            {"op": "join", "after": ["grade", "blues", "whole"]},
        )
    )
    answer = pipeline.predict(scene(THINGS))
    assert (labels(answer), answer["label"]) == (["ripe", "blue"], "blue")


def test_what_two_branches_say_of_one_thing_is_merged(written):
    colour = {"name": "colour", "op": "classify", "model": "classifier", "after": "crop"}
    keep = {"op": "filter", "after": ["grade", "colour"], "keep": ["grade.label == unripe"]}
    (found,) = Pipeline(written(FIND, "crop", GRADE, colour, keep)).predict(scene(THINGS))["objects"]
    assert (found["label"], found["earlier"]["grade"]["label"]) == ("green", "unripe")


def test_rules_say_why_and_add_up(written):
    first = {"op": "rule", "each": ["label != mouldy"], "at_least": 1}
    pipeline = Pipeline(written(FIND, "crop", GRADE, first, {"op": "rule", "count": ["label == unripe"], "at_most": 0}))
    verdicts = [pipeline.predict(scene(things)) for things in (THINGS[:1], [], THINGS)]
    assert [(each["passes"], each["reasons"]) for each in verdicts] == [
        (True, []),
        (False, ["objects: 0, but should be at least 1"]),
        (
            False,
            [
                "objects[2]: label is 'mouldy', against label != mouldy",
                "objects where label == unripe: 1, but should be at most 0",
            ],
        ),
    ]


def test_a_rule_overrules_a_models_own_verdict_unless_it_asks_for_it(written, tmp_path):
    strict = FIND | {"model": str(detector(tmp_path / "strict", inspects=True))}
    picture, lenient = scene(THINGS[:1]), {"op": "rule", "at_most": 1}
    assert Pipeline(written(strict)).predict(picture)["passes"] is False
    assert Pipeline(written(strict, lenient)).predict(picture)["passes"] is True
    assert Pipeline(written(strict, lenient | {"require": ["passes == true"]})).predict(picture)["passes"] is False


def test_a_calls_threshold_replaces_the_files(written):
    pipeline = Pipeline(written(FIND | {"threshold": 0.99}))
    assert [len(pipeline.predict(scene(THINGS), threshold)["objects"]) for threshold in (None, 0.5)] == [0, 3]


def test_each_model_scales_deep_samples_by_its_own_range(written, tmp_path):
    twelve_bits = classifier(tmp_path / "deep", intensity=(0, 4095))
    picture = scene([("red", (0, 0, 256, 192))]).astype(np.uint16) * 16
    answer = Pipeline(written({"op": "classify", "model": str(twelve_bits)}, GRADE)).predict(picture)
    assert answer["earlier"]["classify"]["score"] > 0.99
    assert answer["score"] > 0.99


@pytest.mark.parametrize(
    ("crop", "place", "shape"),
    [
        (CropOp(margin=0.5), {"box": [20, 20, 60, 30]}, (20, 50)),
        (CropOp(), {"box": [-9, 180, 20, 400]}, (12, 20)),
        (CropOp(), {"box": [300, 5, 300, 5]}, (1, 1)),
        (CropOp(), {"polygon": [[5, 5], [9, 5], [30, 5], [7, 5]]}, (1, 25)),
        (CropOp(margin=0.2), {"polygon": [50, 20, 90, 50, 84, 58, 44, 28]}, (14, 54)),
        (CropOp(), {"polygon": [10, 10, 30, 8, 50, 10, 50, 20, 10, 20]}, (12, 40)),
        (CropOp(turn_tall=True), {"polygon": [20, 20, 30, 20, 30, 60, 20, 60]}, (10, 40)),
    ],
)
def test_a_crops_matrix_leads_back_to_its_pixels(crop, place, shape):
    places = np.dstack(np.meshgrid(np.arange(256), np.arange(192))).astype(np.float32)  # each pixel holds its x and y
    pixels, matrix = crop.view(places, Roi(("", 0), {"": place}))
    assert pixels.shape[:2] == pytest.approx(shape, abs=1)
    for x, y in (0, 0), (pixels.shape[1] - 1, pixels.shape[0] - 1):
        assert cv2.perspectiveTransform(np.array([[[x + 0.5, y + 0.5]]]), matrix)[0, 0] == pytest.approx(
            pixels[y, x] + 0.5, abs=0.75
        )


def test_a_trace_has_each_stages_picture_answer_and_time(written):
    pipeline, picture = Pipeline(written(FIND, "crop", GRADE)), scene(THINGS)
    find, crop, grade = trace(pipeline, picture)
    assert (labels(find.answer), grade.answer) == (["red", "green", "blue"], pipeline.predict(picture))
    assert [each.shape[:2] for each in crop.crops] == [(32, 48), (32, 32), (80, 32)]
    assert not find.crops
    assert not np.array_equal(find.image, grade.image)
    assert min(find.ms, crop.ms, grade.ms) > 0


def test_verdicts_on_crops_reach_the_picture_and_add_up(written, tmp_path):
    def likes(colour):
        folder = classifier(tmp_path / colour, details={"inspects": True, "good": colour})
        return {"op": "classify", "model": str(folder)}

    rule = {"op": "rule", "require": ["passes == true"]}
    for ending in [], [rule]:
        pipeline = Pipeline(written(FIND, "crop", likes("red"), *ending))
        assert [pipeline.predict(scene(THINGS[:count]))["passes"] for count in range(3)] == [True, True, False]
    assert not Pipeline(written(FIND, "crop", likes("blue"), likes("red"), rule)).predict(scene(THINGS[:1]))["passes"]


def test_a_threshold_gives_confident(written):
    pipeline = Pipeline(written(GRADE | {"threshold": 0.9}, {"op": "rule", "require": ["confident == true"]}))
    assert [pipeline.predict(scene([("red", (0, 0, side, side))]))["passes"] for side in (9, 999)] == [False, True]


@pytest.mark.parametrize(
    ("condition", "holds"),
    [("label == green", True), ("label != green", False), ("labels not in blue", True), ("labels in blue", False)],
)
def test_a_condition_on_several_labels(written, tmp_path, condition, holds):
    several = {"op": "classify", "model": str(classifier(tmp_path / "several", details={"multi_label": True}))}
    yellow = np.full((9, 9, 3), (255, 255, 0), np.uint8)
    assert Pipeline(written(several, {"op": "rule", "require": [condition]})).predict(yellow)["passes"] is holds


def test_only_the_last_mask_is_kept(bundles):
    answer = Pipeline(chain([bundles / "segmenter"] * 2)).predict(scene(THINGS))
    assert list(answer["earlier"]["segment"]) == ["areas"]


def test_tiles_are_bounded_and_answer_as_the_bundle_does(tmp_path):
    folder = segmenter(tmp_path / "tiled", tiles={"side": 64, "overlap": 0.25})
    pipeline, picture = Pipeline(chain([folder])), scene(THINGS)
    np.testing.assert_equal(
        pipeline.answer(picture, RequestContext(max_pixels=50_000)), lenscast.load(folder).predict(picture)
    )
    with pytest.raises(RequestError, match="tiles") as refusal:
        pipeline.answer(np.zeros((1, 50_000), np.uint8), RequestContext(max_pixels=50_000))
    assert refusal.value.status == 413


@pytest.mark.parametrize("value", ["1,234", "inf", 1e300, 10**400], ids=lambda value: str(value)[:6])
def test_a_number_that_no_model_can_use(bundles, value):
    with pytest.raises(RequestError, match="'a' should hold numbers"):
        Pipeline(chain([bundles / "regressor"])).predict({"a": value, "b": 1})
