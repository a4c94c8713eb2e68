"""The text detector's decoder, on maps drawn as a perfect network would give them."""

import cv2
import numpy as np
import pytest

from lenscast.datasets.formats.icdar import text_shape
from lenscast.labels.records import Record
from lenscast.runtime.metrics.evaluation import Mark
from lenscast.runtime.metrics.text_detection import polygon_iou
from lenscast.runtime.signature import ImageInput, Signature, Tiles
from support.ideal_outputs import SingleOutput

SIZE = 640, 480
FINE = 8  # oracles count pixels at this many to one


def finder(width=640, height=480, **options):
    image = ImageInput(width=width, height=height, mean=(0, 0, 0), std=(1, 1, 1), **options)
    return SingleOutput(Signature(task="text-detect", classes=["text"], input=image, thresholds={"score": 0.5}))


def rectangle(x, y, width, height, degrees=0):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    flat = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (width, height) / 2
    return flat @ np.array([(cos, sin), (-sin, cos)]) + (x, y)


def filled(outline, width, height, fine):
    canvas = np.zeros((height * fine, width * fine), np.uint8)
    return cv2.fillPoly(canvas, [np.rint((outline * fine - 0.5) * 16).astype(np.int32)], 1, shift=4)


def outputs_for(decoder, outlines, sure=None):
    """In the input's frame, a kernel is what lies deeper in its line than half of the greatest depth."""
    image, rows = decoder.signature.input, []
    for window in image.windows(SIZE):
        scale = np.array([image.width / window.width, image.height / window.height])
        logits = np.full((image.height // 2, image.width // 2), -8, np.float32)
        for number, outline in enumerate(outlines):
            whole = np.ceil(SIZE * scale).astype(int) + 4
            depth = cv2.distanceTransform(filled(outline * scale, *whole, 2), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
            left, top = np.rint(2 * scale * window[:2]).astype(int)
            inside = (depth - depth.max() / 2)[top : top + 2 * image.height, left : left + 2 * image.width]
            inside = cv2.resize(inside, logits.shape[::-1], interpolation=cv2.INTER_AREA)
            logits = np.maximum(logits, np.minimum(2 * inside, sure[number] if sure else 8))
        rows.append([logits, np.zeros_like(logits)])
    return np.array(rows)


def polygons(decoder, outlines):
    return [np.array(line["polygon"]) for line in decoder.answers(outputs_for(decoder, outlines), [SIZE])[0]["lines"]]


def mark(outline):
    return Mark(label="", box=[*outline.min(0), *outline.max(0)], polygons=[outline.ravel().tolist()])


def record(*outlines, ignored=()):
    shapes = [
        text_shape(o.ravel().tolist(), text) for text, group in (("a", outlines), ("###", ignored)) for o in group
    ]
    return Record("scene.jpg", shapes=shapes, width=SIZE[0], height=SIZE[1])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"width": 320, "height": 480},
        {"width": 640, "height": 256},
        {"width": 256, "height": 256, "tiles": Tiles(side=256, overlap=0.25)},
        {"width": 512, "height": 416, "region": (0.1, 0.05, 0.9, 0.95)},
    ],
)
def test_kernels_grow_back_to_their_lines_with_corners_clockwise_from_the_top_left(options):
    lines = [rectangle(300, 60, 380, 24), rectangle(200, 200, 200, 40, 20), rectangle(440, 340, 180, 36, -50)]
    found = polygons(finder(**options), lines)
    assert len(found) == 3
    for line, polygon in zip(lines, found, strict=True):
        assert np.abs(polygon - line).max() < 4
        assert polygon_iou(mark(line), mark(polygon)) > 0.88


def test_curved_text_gets_an_outline():
    angles = np.radians(np.linspace(200, 340, 20))
    arc = np.column_stack([np.cos(angles), np.sin(angles)])
    band = np.concatenate([arc * 200, arc[::-1] * 164]) + np.array([320, 300])
    (polygon,) = polygons(finder(), [band])
    assert len(polygon) > 8
    assert cv2.contourArea(polygon.astype(np.float32), oriented=True) > 0
    assert polygon_iou(mark(band), mark(polygon)) > 0.85


def test_overlaps_of_concave_outlines_equal_those_from_counting_pixels():
    rng = np.random.default_rng(0)
    for _ in range(30):
        angles = np.linspace(0, 2 * np.pi, 9)[:-1] * rng.choice([-1, 1])
        stars = rng.uniform(8, 40, (2, 8, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
        first, second = stars + rng.uniform(40, 60, (2, 1, 2))
        a, b = filled(first, 100, 100, FINE), filled(second[::-1], 100, 100, FINE)
        assert polygon_iou(mark(first), mark(second[::-1])) == pytest.approx((a & b).sum() / (a | b).sum(), abs=0.01)
        assert polygon_iou(mark(first), mark(first)) == pytest.approx(1)


def test_lines_are_scored_as_icdar_scores_them():
    right, missed, false = rectangle(100, 40, 120, 24), rectangle(400, 40, 120, 24), rectangle(100, 120, 120, 24)
    half_found, unreadable = rectangle(300, 220, 400, 24), rectangle(300, 380, 300, 100)
    found = [right, false, rectangle(190, 220, 170, 24), rectangle(300, 380, 60, 20)]
    decoder = finder()
    evaluation = decoder.evaluate(
        [record(right, missed, half_found, ignored=[unreadable])], outputs_for(decoder, found)
    )
    assert 1 / 6 < evaluation.metrics.pop("hmean_iou") < 1 / 3
    assert evaluation.metrics == pytest.approx({"hmean": 1 / 3, "precision": 1 / 3, "recall": 1 / 3})
    assert evaluation.errors == {"missed": 1, "false": 1, "badly placed": 1}
    (outcome,) = evaluation.outcomes
    assert [each.verdict for each in outcome.labelled] == ["right", "missed", "badly placed", "ignored"]
    assert [each.verdict for each in sorted(outcome.found, key=lambda each: each.box[1])] == [
        "right",
        "false",
        "badly placed",
        "ignored",
    ]


def test_lines_outside_the_region_are_not_missed():
    decoder, lines = finder(320, 480, region=(0, 0, 0.5, 1)), [rectangle(100, 40, 120, 24), rectangle(500, 40, 120, 24)]
    evaluation = decoder.evaluate([record(*lines)], outputs_for(decoder, lines))
    assert evaluation.metrics["hmean"] == 1
    assert evaluation.outcomes[0].answer == evaluation.outcomes[0].truth


def test_the_best_threshold_drops_faint_false_lines():
    decoder, lines = finder(), [rectangle(100, 40, 120, 24), rectangle(400, 140, 120, 24)]
    outputs = outputs_for(decoder, lines, sure=[8, 0.5])
    evaluation = decoder.evaluate([record(lines[0])], outputs)
    threshold = decoder.best_thresholds(evaluation)["score"]
    assert (evaluation.metrics["hmean"], decoder.at_threshold(evaluation, threshold).metrics["hmean"]) == (2 / 3, 1)
    assert [len(decoder.answers(outputs, [SIZE], least)[0]["lines"]) for least in (None, threshold)] == [2, 1]


def test_two_models_agree_when_they_find_the_same_lines():
    decoder, lines = finder(), [rectangle(100, 40, 120, 24), rectangle(400, 140, 120, 24)]
    both, one = outputs_for(decoder, lines), outputs_for(decoder, lines[:1])
    others = np.concatenate([both + 0.05, one, both * np.nan])
    assert decoder.agree(np.concatenate([both] * 3), others).tolist() == [True, False, False]


def test_noise_gives_lines_inside_the_picture():
    noise = np.random.default_rng(0).normal(0, 3, (1, 2, 60, 80)).astype(np.float32)
    (answer,) = finder(160, 120).answers(noise, [SIZE])
    corners = np.concatenate([line["polygon"] for line in answer["lines"]])
    assert (corners >= 0).all() and (corners <= SIZE).all()
