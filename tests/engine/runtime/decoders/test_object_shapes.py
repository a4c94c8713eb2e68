"""Masks, rotated boxes and keypoints, decoded and scored from the outputs of a network that is told what to say."""

import cv2
import numpy as np
import pytest
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval, Params

from lenscast.labels import rle
from lenscast.labels.masks import region
from lenscast.labels.records import Record, Shape
from lenscast.labels.rotated import RotatedBox
from lenscast.runtime.decoders.outputs import concatenate
from lenscast.runtime.decoders.shapes import ConvexShape, MaskShape
from lenscast.runtime.metrics.evaluator import evaluator_for
from lenscast.runtime.metrics.keypoints import oks_sigmas
from support.ideal_outputs import instance_outputs, keypoint_outputs, rotated_outputs, signature_of

SIZE = 192, 128
CLASSES = ["a", "b"]


def evaluator(task, size=SIZE, **settings):
    return evaluator_for(
        signature_of(task, size, CLASSES, **settings).model_copy(update={"head_version": 1 + (task == "detect")})
    )


def record(shapes, size=SIZE):
    return Record("a.png", shapes=shapes, width=size[0], height=size[1])


def objects_in(task, outputs, size=SIZE, **settings):
    return evaluator(task, **settings).decoder.answers(outputs, [size])[0]["objects"]


def filled(polygons, size=SIZE):
    """By the even-odd rule."""
    return np.sum([region(Shape("", [], [line]), *size) for line in polygons], 0) % 2 == 1


def mask_of(box, size=SIZE):
    return filled([box.corners().ravel()], size)


def mask_iou(one, other):
    return (one & other).sum() / (one | other).sum()


def coco_scores(kind, labelled, found, sigmas=None):
    """pycocotools' mAP and mAP50. Each list has the annotations of each image."""

    def data(images):
        made, flat = COCO(), [item | {"image_id": image} for image, items in enumerate(images) for item in items]
        made.dataset = {
            "images": [{"id": number, "width": SIZE[0], "height": SIZE[1]} for number in range(len(images))],
            "categories": [{"id": name} for name in CLASSES],
            "annotations": [item | {"id": number} for number, item in enumerate(flat, 1)],
        }
        made.createIndex()
        return made

    oracle = COCOeval(data(labelled), data(found), kind)
    if sigmas:
        oracle.params.kpt_oks_sigmas = np.array(sigmas)
    oracle.evaluate(), oracle.accumulate(), oracle.summarize()
    assert 0.05 < oracle.stats[0] < oracle.stats[1] < 0.98
    return pytest.approx(oracle.stats[:2], abs=1e-9)


def annotation(label, box, **rest):
    left, top, right, bottom = box
    return {
        "category_id": label,
        "bbox": [left, top, right - left, bottom - top],
        "area": (right - left) * (bottom - top),
        **rest,
    }


def random_boxes(rng, count):
    return [
        RotatedBox(*rng.uniform(30, (162, 98)), *rng.uniform((30, 14), (60, 30)), rng.uniform(0, 180))
        for _ in range(count)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_mask_map_equals_pycocotools(seed):
    rng, records, outputs, scorer = np.random.default_rng(seed), [], [], evaluator("instance-segment")
    for count in (0, 1, 3, 5, 6, 6):
        boxes, labels = random_boxes(rng, count), rng.integers(2, size=count)
        masks = list(map(mask_of, boxes))
        records.append(
            record(
                [
                    Shape(CLASSES[at], rle.bounds(mask), rle=rle.encode(mask), ignore=rng.random() < 0.2)
                    for at, mask in zip(labels, masks, strict=True)
                ]
            )
        )
        said = [RotatedBox(*box + rng.normal(0, 2, 5)) for box in boxes] + random_boxes(rng, 2)
        outputs.append(
            instance_outputs(
                [(mask_of(box), at, rng.uniform(0.1, 0.9)) for box, at in zip(said, [*labels, 0, 1], strict=True)], SIZE
            )
        )

    def runs(mask):
        return coco_mask.encode(np.asfortranarray(mask, np.uint8))

    labelled = [
        [annotation(s.label, s.box, iscrowd=int(s.ignore), segmentation=runs(region(s, *SIZE))) for s in each.shapes]
        for each in records
    ]
    found = []
    for image in scorer.decoder.by_image(outputs, [SIZE] * len(outputs)):
        found.append([])
        for box, scores, _, shape in zip(*scorer.decoder.detections(image, 0.005), strict=True):
            mask = np.zeros(SIZE[::-1], bool)
            rle.Patch(*shape.bounds[:2], shape.inside).of(mask)[:] = shape.inside
            found[-1].append(annotation(CLASSES[scores.argmax()], box, score=scores.max(), segmentation=runs(mask)))
    metrics = scorer.evaluate(records, outputs).metrics
    assert [metrics["mask_map"], metrics["mask_map50"]] == coco_scores("segm", labelled, found)
    assert [metrics["map"], metrics["map50"]] == coco_scores("bbox", labelled, found)


@pytest.mark.parametrize(("count", "sigmas"), [(17, None), (3, [0.05] * 3), (2, [0.03, 0.1])])
def test_oks_map_equals_pycocotools(count, sigmas):
    details = {"points": [f"point {n}" for n in range(count)], "sigmas": sigmas if count == 2 else []}
    rng, records, outputs, scorer = np.random.default_rng(count), [], [], evaluator("detect", details=details)
    for objects in (0, 2, 4, 6, 6, 6):
        shapes, said = [], []
        for corner in rng.uniform(0, (140, 76), (objects, 2)):
            box, label = [*corner, *corner + rng.uniform(25, 50, 2)], int(rng.integers(2))
            places, flags = (
                rng.uniform(box[:2], box[2:], (count, 2)),
                rng.integers(3, size=count) * (rng.random() < 0.8),
            )
            shapes.append(
                Shape(CLASSES[label], box, points=np.column_stack([places, flags]).tolist(), ignore=rng.random() < 0.15)
            )
            said.append((box, label, rng.uniform(0.1, 0.9), places + rng.normal(0, 2, (count, 2))))
        for x, y in rng.uniform(0, (180, 116), (40 if objects == 4 else 3, 2)):  # more than the twenty that COCO heeds
            said.insert(0, ([x, y, x + 10, y + 10], 0, rng.uniform(0.1, 0.6), np.full((count, 2), (x, y))))
        records.append(record(shapes))
        outputs.append(keypoint_outputs(said, SIZE, count))
    labelled = [
        [
            annotation(
                s.label,
                s.box,
                iscrowd=int(s.ignore),
                keypoints=np.ravel(s.points),
                num_keypoints=sum(p[2] > 0 for p in s.points),
            )
            for s in each.shapes
        ]
        for each in records
    ]
    found = [
        [
            annotation(o["label"], o["box"], score=o["score"], keypoints=[v for p in o["points"] for v in (*p, 1)])
            for o in each["objects"]
        ]
        for each in scorer.decoder.answers(concatenate(outputs), [SIZE] * len(outputs), 0.005)
    ]
    metrics = scorer.evaluate(records, outputs).metrics
    assert [metrics["oks_map"], metrics["oks_map50"]] == coco_scores("keypoints", labelled, found, sigmas)


def test_only_cocos_points_have_cocos_tolerances():
    parts = "eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle"
    names, expected = (
        ["Nose", *(f"{side} {part}" for part in parts for side in "LR")],
        Params("keypoints").kpt_oks_sigmas,
    )
    assert oks_sigmas(names) == pytest.approx(expected)
    assert oks_sigmas(names[::-1]) == pytest.approx(expected[::-1])
    assert oks_sigmas(["tail", *names[1:]]) == [0.05] * 17


def test_a_point_moves_to_its_peak_unless_it_is_hidden_or_the_peak_is_anothers():
    outputs = keypoint_outputs([([16, 16, 96, 96], 0, 0.9, [[30, 30], [80, 80], [30, 80]])], SIZE, 3)
    outputs["points"][0, 5] = -4
    for point, (x, y) in (0, (4, 4)), (0, (10, 4)), (1, (8, 8)), (2, (20, 10)):
        outputs["point_maps"][0, 3 * point : 3 * point + 3, y, x] = 0, 0.25, -0.25
    (found,) = objects_in("detect", outputs, details={"points": list("abc")})
    assert found["points"] == [[38, 34], [80, 80], [30, 80]]
    assert [score > 0.5 for score in found["point_scores"]] == [True, False, True]


def test_misplaced_points_are_an_error_and_choose_the_model():
    scorer, box = evaluator("detect", details={"points": ["a", "b"]}), [0, 0, 50, 50]
    labelled = [record([Shape("a", box, points=[[10, 10, 2], [0, 0, 0]])])]
    outputs = [keypoint_outputs([(box, 0, 0.9, [place, [40, 40]])], SIZE, 2) for place in ([13, 14], [10, 30])]
    near, far = (scorer.evaluate(labelled, [each]) for each in outputs)
    assert [near.metrics["landmark_error"], far.metrics["landmark_error"]] == pytest.approx([0.1, 0.4])
    assert [each.outcomes[0].found[0].verdict for each in (near, far)] == ["right", "badly placed"]
    assert not scorer.agree(*outputs)[0] and scorer.agree(outputs[0], outputs[0])[0]
    assert np.argmax(scorer.fitness(near.metrics | {"map": 0.1}, far.metrics)) == 0
    before = {"map50": 0.9, "oks_map50": 0.8, "landmark_error": 0.05}
    for change, lost in ({"map50": 0.6}, 0.3), ({"oks_map50": 0.7}, 0.1), ({"landmark_error": 0.25}, 0.2):
        assert scorer.points_lost(before, before | change) == pytest.approx(lost)


def test_rotated_iou_is_that_of_the_pixels():
    rng = np.random.default_rng(0)
    for one, other in zip(random_boxes(rng, 40), random_boxes(rng, 40), strict=True):
        other = other._replace(x=one.x + rng.uniform(-20, 20), y=one.y)
        first, second = (ConvexShape.rectangle(*box) for box in (one, other))
        assert first.common(second) == pytest.approx((mask_of(one) & mask_of(other)).sum(), abs=12)
        assert first.common(first) == pytest.approx(one.width * one.height)


@pytest.mark.parametrize("angle", [-89.5, -45, 0, 0.3, 45, 70, 90])
@pytest.mark.parametrize("length", [21, 80])
def test_a_rotated_box_comes_back_at_every_angle(angle, length):
    box = RotatedBox(90, 61, length, 20, angle)
    (found,) = objects_in("rotated-detect", rotated_outputs([(box, 1, 0.9)], SIZE))
    assert (found["label"], found["angle"]) == ("b", pytest.approx(angle, abs=0.01))
    assert np.array(found["polygon"]) == pytest.approx(box.corners(), abs=0.02)


def test_a_rotated_box_stays_a_rectangle_in_a_stretched_picture():
    (found,) = objects_in(
        "rotated-detect", rotated_outputs([(RotatedBox(90, 61, 60, 20, 45), 1, 0.9)], SIZE), (384, 128)
    )
    box = RotatedBox.around(found["polygon"])
    assert (box.x, box.y, box.angle, box.width * box.height) == pytest.approx((180, 61, 26.57, 2400), rel=1e-3)
    assert np.array(found["polygon"]) == pytest.approx(box.corners(), abs=0.03)


def test_neighbours_whose_upright_boxes_coincide_stay_apart_and_a_second_peak_goes():
    first, second, again = (RotatedBox(x, y, 150, 12, 40) for x, y in ((92, 68), (103, 55), (110, 83)))
    outputs = rotated_outputs([(first, 0, 0.9), (second, 0, 0.8), (again, 0, 0.7)], SIZE)
    assert [each["score"] for each in objects_in("rotated-detect", outputs)] == pytest.approx([0.9, 0.8])
    scorer, labelled = evaluator("rotated-detect"), [box.shape("a", *SIZE) for box in (first, second)]
    assert scorer.evaluate([record(labelled)], [outputs]).metrics["map"] == 1
    crossed = [box._replace(angle=-40).shape("a", *SIZE) for box in (first, second)]
    assert scorer.evaluate([record(crossed)], [outputs]).metrics["map50"] == 0


def test_masks_may_overlap_and_have_holes_and_their_areas_decide_verdicts():
    ring = cv2.circle(np.zeros(SIZE[::-1], np.uint8), (60, 64), 30, 1, 18) > 0
    bar = mask_of(RotatedBox(100, 64, 120, 16, 20))
    outputs = instance_outputs([(ring, 0, 0.9), (bar, 0, 0.8)], SIZE)
    for found, mask in zip(objects_in("instance-segment", outputs), (ring, bar), strict=True):
        assert mask_iou(filled(found["polygons"]), mask) > 0.93
        assert found["area"] == pytest.approx(filled(found["polygons"]).sum(), rel=0.02)
        assert found["box"] == pytest.approx(rle.bounds(mask), abs=2)
    for least, passes in (ring.sum() * 1.1, True), (ring.sum() * 0.9, False):
        details = {"inspects": True, "rules": {"min_area": float(least)}}
        assert evaluator("instance-segment", details=details).decoder.answers(outputs, [SIZE])[0]["passes"] == passes


@pytest.mark.parametrize("side", [1, 2, 7])
def test_the_outline_of_a_speck_encloses_its_pixels(side):
    assert filled(MaskShape(5, 9, np.ones((side, 3), bool)).polygons()).sum() == 3 * side


@pytest.mark.parametrize("task", ["instance-segment", "rotated-detect"])
@pytest.mark.parametrize("overlap", [0.2, 0.5])
def test_tiles_give_touching_and_crossing_objects_once_and_whole(task, overlap):
    size, tile, rng = (320, 224), (128, 128), np.random.default_rng(0)
    decoder = evaluator(task, tile, tiles={"side": 128, "overlap": overlap}).decoder
    for _ in range(8):
        first = RotatedBox(*rng.uniform((110, 90), (210, 134)), rng.uniform(60, 150), 26, rng.uniform(0, 180))
        beside = first.corners()[3] - first.corners()[0] + first[:2]
        boxes = [
            first,
            first._replace(x=beside[0], y=beside[1]),
            RotatedBox(*first.corners()[0], 70, 16, first.angle + 90),
        ]
        masks, tiles = [mask_of(box, size) for box in boxes], []
        for left, top, right, bottom in decoder.layout.windows(size):
            parts = [
                (part, 0, 0.5 + 0.4 * part.sum() / mask.sum())
                for mask in masks
                if (part := mask[top:bottom, left:right]).sum() > 150
            ]
            if task == "rotated-detect":
                parts = [(RotatedBox.around(np.argwhere(part.T) + 0.5), *rest) for part, *rest in parts]
            tiles.append((rotated_outputs if task == "rotated-detect" else instance_outputs)(parts, tile))
        objects = decoder.answers(concatenate(tiles), [size], 0.3)[0]["objects"]
        found = [filled(each.get("polygons") or [np.ravel(each["polygon"])], size) for each in objects]
        assert len(found) == 3
        assert min(max(mask_iou(mask, each) for each in found) for mask in masks) > 0.75


@pytest.mark.parametrize("value", [np.nan, np.inf, 0, -50])
def test_outputs_without_sense_score_zero(value):
    shapes = [Shape("a", [0, 0, 90, 9], [[0, 0, 90, 0, 90, 9]], points=[[5, 5, 2]])]
    for task, outputs, details in (
        ("instance-segment", instance_outputs([], (64, 64)), {}),
        ("rotated-detect", rotated_outputs([], (64, 64)), {}),
        ("detect", keypoint_outputs([], (64, 64), 1), {"points": ["a"]}),
    ):
        rows = {name: np.full_like(array, value) for name, array in outputs.items()}
        assert evaluator(task, (64, 64), details=details).evaluate([record(shapes)], [rows]).metrics["map"] == 0
