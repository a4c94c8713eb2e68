import numpy as np
import pytest
from PIL import Image, ImageDraw
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import lenscast
from lenscast.labels.records import Record, Shape
from lenscast.runtime.signature import Tiles
from support.drawing import COLOURS, draw_boxes, draw_lines, draw_masks, draw_scenes
from support.ideal_outputs import SingleOutput, colour_model, detector_row, signature_of

SIZE = (256, 192)


def decoder(**settings):
    return SingleOutput(signature_of("detect", SIZE, **settings))


def record(*shapes, size=SIZE):
    return Record("a.png", shapes=list(shapes), width=size[0], height=size[1])


def rows(*pictures, **layout):
    return np.stack([detector_row(objects, SIZE, **layout) for objects in pictures])


@pytest.mark.parametrize(
    ("draw", "task"),
    [(draw_boxes, "detect"), (draw_masks, "segment"), (draw_scenes, "text-detect"), (draw_lines, "text-recognize")],
)
def test_drawn_sets_are_imported_as_their_task(tmp_path, draw, task):
    project = lenscast.import_data(draw(tmp_path / "data", count=12), tmp_path / "project")
    assert (project.task, project.index.split_counts()) == (task, {"train": 10, "val": 2})


def test_boxes_and_landmarks_come_in_pixels_of_the_picture():
    outputs = rows([([16, 24, 80, 72], 1, 0.9, 30, 40), ([100, 100, 140, 160], 0, 0.4, 110, 110)], landmarks=1)
    [answer] = decoder().answers(outputs, [(512, 192)])
    assert answer == {
        "objects": [{"label": "square", "score": pytest.approx(0.9), "box": [32, 24, 160, 72], "points": [[60, 40]]}]
    }
    assert len(decoder().answers(outputs, [SIZE], threshold=0.3)[0]["objects"]) == 2


def test_neighbours_refine_a_box_unless_they_speak_of_another_object():
    [row] = rows([([40, 40, 112, 112], 0, 0.8)])
    row[0, 9, 10], row[3:, 9, 10] = np.log(0.4 / 0.6), np.log1p([(84 - 43) / 8, 4.5, (115 - 84) / 8, 4.5])
    row[0, 9, 8], row[3:, 9, 8] = 1, np.log1p([1, 1, 1, 1])
    [found] = decoder().answers(row[None], [SIZE])[0]["objects"]
    assert found["box"] == [41, 40, 113, 112]


def test_two_peaks_on_one_object_give_one_box():
    [row] = rows([([40, 40, 160, 160], 0, 0.9), ([60, 40, 180, 160], 0, 0.8)])
    assert [each["box"][0] for each in decoder().answers(row[None], [SIZE])[0]["objects"]] == [40]


@pytest.mark.parametrize("seed", range(4))
def test_map_equals_pycocotools(seed):
    rng, classes, records, outputs = np.random.default_rng(seed), list("abcd"), [], []
    for number in range(12):
        corners = rng.uniform(0, 120, (rng.integers(9) if number else 0, 2))
        boxes = np.hstack([corners, corners + rng.uniform(16, 70, corners.shape)]).round(3)
        labels = rng.integers(3, size=len(boxes))
        shapes = [
            Shape(classes[at], box, ignore=rng.random() < 0.2) for at, box in zip(labels, boxes.tolist(), strict=True)
        ]
        said = [
            (
                (box + rng.normal(0, 3, 4)).clip(0, 191).round(2),
                label if rng.random() < 0.8 else 3,
                rng.integers(1, 10) / 10,
            )
            for box, label in zip(boxes, labels, strict=True)
        ]
        small = rng.uniform(0, 170, (10, 2)).round(2)
        said = [([x, y, x + 12, y + 12], 0, rng.uniform(0.01, 0.99)) for x, y in small] + said
        records.append(record(*shapes))
        outputs.append(detector_row(said, SIZE, 4))
    outputs[1][0] = np.where((np.indices((24, 32)) % 2 == 0).all(0), rng.normal(2, 1, (24, 32)), -20)
    outputs[1][1], outputs[1][5:] = 99, 0.5  # more than the hundred of one class that COCO heeds
    reader = decoder(classes=classes)

    def coco(objects):
        made = COCO()
        made.dataset = {
            "images": [{"id": number} for number in range(12)],
            "categories": [{"id": number} for number in range(4)],
            "annotations": [
                {"id": at, "image_id": image, "category_id": classes.index(label), "bbox": [x, y, r - x, b - y]}
                | {"area": (r - x) * (b - y), **rest}
                for at, (image, label, (x, y, r, b), rest) in enumerate(objects, 1)
            ],
        }
        made.createIndex()
        return made

    answers = reader.answers(np.stack(outputs), [SIZE] * 12, 0.005)
    assert len(answers[1]["objects"]) > 100
    oracle = COCOeval(
        coco((n, s.label, s.box, {"iscrowd": int(s.ignore)}) for n, each in enumerate(records) for s in each.shapes),
        coco(
            (n, o["label"], o["box"], {"score": o["score"]}) for n, each in enumerate(answers) for o in each["objects"]
        ),
        "bbox",
    )
    oracle.evaluate(), oracle.accumulate(), oracle.summarize()
    evaluation = reader.evaluate(records, iter(outputs))
    assert 0.05 < oracle.stats[0] < oracle.stats[1] < 0.95
    assert [evaluation.metrics[name] for name in ("map", "map50")] == pytest.approx(oracle.stats[:2], abs=1e-9)
    by_class = oracle.eval["precision"][0, :, :3, 0, 2].mean(0)
    assert [figures.metrics["ap50"] for figures in evaluation.classes[:3]] == pytest.approx(by_class)


def test_a_class_that_came_second_counts_towards_map():
    outputs = rows([([16, 16, 64, 64], 0, 0.9)])
    outputs[0, 1:3, 5, 5] = 1, 0
    evaluation = decoder().evaluate([record(Shape("square", [16, 16, 64, 64]))], outputs)
    assert (evaluation.metrics["map50"], evaluation.metrics["recall"]) == (1, 0)


def test_errors_are_sorted_and_follow_the_threshold():
    places = [[x, y, x + 40, y + 40] for y in (8, 100) for x in (8, 70, 132, 194)]
    labelled = [*(Shape("disc", box) for box in places[:5]), Shape("disc", places[6], ignore=True)]
    said = [(places[0], 0, 0.9), (places[1], 1, 0.8), ([152, 8, 192, 48], 0, 0.7), (places[4], 0, 0.2)]
    said += [(places[5], 0, 0.6), (places[6], 0, 0.55)]
    evaluation = decoder().evaluate([record(*labelled), record()], rows(said, [(places[0], 1, 0.1)]))
    full, empty = evaluation.outcomes
    assert [m.verdict for m in full.labelled] == ["right", "wrong class", "badly placed", "missed", "missed", "ignored"]
    assert [m.verdict for m in full.found] == ["right", "wrong class", "badly placed", "false", "ignored", "right"]
    assert evaluation.errors == {"missed": 2, "false": 1, "wrong class": 1, "badly placed": 1}
    assert (evaluation.metrics["precision"], evaluation.metrics["recall"]) == (1 / 4, 1 / 5)
    assert (full.truth, full.answer, empty.answer, empty.loss) == ("5 disc", "3 disc, 1 square", "nothing", 0)
    assert [full.alarm, empty.alarm] == pytest.approx([0.9, 0.1], abs=2e-4)

    lower = decoder()
    lower.decoder.thresholds["score"] = 0.06
    scored_anew = lower.evaluate([record(*labelled), record()], rows(said, [(places[0], 1, 0.1)]))
    assert decoder().at_threshold(evaluation, 0.06) == scored_anew
    assert scored_anew.errors == {"missed": 1, "false": 2, "wrong class": 1, "badly placed": 1}


def test_the_points_of_a_head_of_version_1_are_scored_and_leave_its_verdicts_alone():
    shape = Shape("disc", [0, 0, 50, 50], points=[[10, 10, 2], [0, 0, 0]])
    outputs = rows([([0, 0, 50, 50], 0, 0.9, 19, 22, 40, 40)], landmarks=2)
    metrics = decoder(details={"points": ["a", "b"]}).evaluate([record(shape)], outputs).metrics
    assert [metrics[name] for name in ("landmark_error", "oks_map50", "recall")] == pytest.approx([0.3, 0, 1])


def test_labels_outside_the_region_do_not_count():
    reader = decoder(region=(0.5, 0, 1, 1))
    shapes = [Shape("disc", [x, 20, x + 50, 70]) for x in (10, 216, 300)]
    evaluation = reader.evaluate([record(*shapes, size=(512, 192))], rows([([44, 20, 94, 70], 0, 0.9)]))
    assert [mark.verdict for mark in evaluation.outcomes[0].labelled] == ["ignored", "right"]
    assert evaluation.metrics["map"] == 1


@pytest.mark.parametrize("overlap", [0, 0.2, 0.5])
def test_tiles_give_each_object_once_and_whole(overlap):
    model, rng = colour_model("detect", size=(96, 96), tiles=Tiles(side=96, overlap=overlap)), np.random.default_rng(0)
    for _ in range(25):
        picture, drawn = Image.new("RGB", (384, 288)), []
        for (left, top), kind in zip([(0, 0), (192, 0), (0, 144), (192, 144)], [*COLOURS] * 2, strict=True):
            side = rng.choice([12, 30, 60, 120])
            x, y = left + rng.integers(10, 182 - side), top + rng.integers(10, 134 - side)
            pen = ImageDraw.Draw(picture)
            (pen.ellipse if kind == "disc" else pen.rectangle)((x, y, x + side - 1, y + side - 1), COLOURS[kind])
            drawn.append((kind, [x, y, x + side, y + side]))
        found = sorted((each["label"], each["box"]) for each in model.predict(picture)["objects"])
        assert found == sorted(drawn)


def test_the_best_threshold_follows_the_data_only_when_there_is_enough():
    box, stray = [16, 16, 64, 64], [100, 100, 150, 150]

    def best(count):
        outputs = rows(*[[(box, 0, 0.9), (stray, 0, 0.7)]] * count)
        return decoder().best_thresholds(decoder().evaluate([record(Shape("disc", box))] * count, outputs))["score"]

    assert best(1) < 0.45 and 0.7 < best(150) < 0.9


def test_models_agree_unless_an_object_moves_changes_class_or_goes():
    box = [16, 16, 64, 64]
    others = [(box, 0, 0.8)], [([17, 16, 65, 64], 0, 0.9)], [([30, 16, 78, 64], 0, 0.9)], [(box, 1, 0.9)], []
    assert decoder().agree(rows(*[[(box, 0, 0.9)]] * 5), rows(*others)).tolist() == [True, True, False, False, False]


@pytest.mark.parametrize("value", [np.nan, np.inf, 0, -50])
def test_outputs_without_sense_and_pictures_without_objects_score_zero(value):
    evaluation = decoder().evaluate([record(Shape("cat", [0, 0, 9, 9]))], np.full((1, 7, 24, 32), value, np.float32))
    assert set(evaluation.metrics.values()) == {0}
    assert "no class 'cat'" in evaluation.notes[0]
