"""Boxes, masks and text, each from a folder to a verified export."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import lenscast
from lenscast import LenscastError, Run
from lenscast.models.state_file import load_state
from lenscast.runs.run import read_val_preview
from lenscast.tasks.text_recognize import fixed_length
from support.drawing import draw_boxes, draw_lines, draw_masks, draw_scenes
from support.training import Watcher, events, identical, last_state, notices

SMALL = {"backbones.name": "test_resnet", "backbones.pretrained": False, "core.precision": "fp32"}
JOBS = {  # how to draw it, its settings, its metric, and what that must reach on new pictures
    "detect": (draw_boxes, {"core.image_size": 96, "core.epoch_num": 16}, "map50", 0.8),
    "segment": (draw_masks, {"core.image_size": 96, "core.epoch_num": 12}, "miou", 0.7),
    "text-detect": (
        draw_scenes,
        {"core.image_size": 128, "core.epoch_num": 12, "datasets.read_text": False},
        "hmean",
        0.7,
    ),
    "text-recognize": (
        draw_lines,
        {"core.image_size": 32, "core.epoch_num": 25, "core.train_batch_size": 8, "datasets.rendered": 0},
        "word_accuracy",
        0.5,
    ),
}


def project_of(task, folder, count=40, **options):
    return lenscast.import_data(JOBS[task][0](folder / "data", count, **options), folder / "project", task=task)


def train(project, **settings):
    changes = {key.replace("__", "."): value for key, value in settings.items()}
    return lenscast.train(project, settings=SMALL | JOBS[project.task][1] | changes)


@pytest.mark.parametrize("task", JOBS)
def test_it_learns_and_its_export_answers_alike(task, tmp_path):
    draw, _, metric, least = JOBS[task]
    run = train(project_of(task, tmp_path, 80 if task == "text-recognize" else 40))
    (bundle,) = lenscast.export(run)
    assert bundle.status == "verified", bundle.message
    assert bundle.metrics[metric] == pytest.approx(run.metrics[metric], abs=0.02)
    assert lenscast.evaluate(bundle.path, draw(tmp_path / "new", 20, seed=1)).metrics[metric] >= least
    preview, kept = read_val_preview(run), run.evaluation()
    assert preview.threshold == kept.threshold and preview.outcomes
    assert all(outcome in kept.outcomes for outcome in preview.outcomes)


@pytest.mark.parametrize("task", JOBS)
def test_stops_change_nothing(task, tmp_path):
    project = project_of(task, tmp_path, 20)

    def stopping_at(*steps):
        return [Watcher(lambda loop: loop.step in steps and Run.all(project)[-1].request_stop())]

    settings = {"core__epoch_num": 2, "datasets__rendered": 0.5}
    whole = train(project, core__hooks=stopping_at(), core__num_workers=0, **settings)
    run = train(project, core__hooks=stopping_at(1, 3), **settings)
    for _ in range(2):
        assert (run.status, run.has_model) == ("stopped", True)
        lenscast.resume(run)
    assert identical(last_state(run), last_state(whole))
    assert identical(load_state(run.model_path), load_state(whole.model_path))


@pytest.fixture
def weights(tmp_path):
    """A file that passes for published weights."""
    import safetensors.torch
    import timm

    safetensors.torch.save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "weights.safetensors")
    return str(tmp_path / "weights.safetensors")


def test_the_head_learns_from_kept_features_and_then_the_backbone_joins(tmp_path, weights):
    project = project_of("detect", tmp_path, 20)
    settings = {"core__epoch_num": 2, "backbones__weights": weights}
    whole = train(project, **settings, core__hooks=[Watcher(lambda loop: None)])
    assert [event.stage for event in events(whole, "validated")] == ["head"] * 2 + ["fine-tune"] * 2
    assert len(list(project.cache.glob("maps/*"))) <= 20  # one view of each, however many epochs there are

    def stop_once_in_each_stage(loop):
        if loop.step == 3:
            Run.all(project)[-1].request_stop()

    run = train(project, **settings, core__hooks=[Watcher(stop_once_in_each_stage)])
    for stage in "head", "fine-tune":
        assert (run.status, events(run, "stepped")[-1].stage) == ("stopped", stage)
        shutil.rmtree(project.cache, ignore_errors=True)
        lenscast.resume(run)
    assert identical(last_state(run), last_state(whole))


def test_a_project_without_room_for_features_gives_the_same_model(tmp_path, weights):
    project = project_of("segment", tmp_path, 12)
    settings = {"core__epoch_num": 2, "backbones__trainable": 0, "backbones__weights": weights}
    without = train(project, **settings, datasets__disk_cache_mb=0)
    assert not list(project.cache.glob("maps/*"))
    assert identical(last_state(without), last_state(train(project, **settings)))


@pytest.mark.full
def test_landmarks_and_background_pictures_are_learnt(tmp_path):
    run = train(project_of("detect", tmp_path, landmarks=True, backgrounds=8))
    new = draw_boxes(tmp_path / "new", 12, seed=1, landmarks=True, backgrounds=4)
    assert lenscast.evaluate(run, new).metrics["landmark_error"] < 0.1
    answers = lenscast.predict(run, new, threshold=0.3)
    assert [answer["objects"] for answer in answers[-4:]] == [[]] * 4
    assert len(answers[0]["objects"][0]["points"]) == 2


@pytest.mark.full
def test_tiles_find_small_things_in_the_region_of_a_large_picture(tmp_path):
    def spread(folder, seed, count):
        """Each drawn picture lies somewhere in the left half of a large one; the right half is a decoy."""
        rng = np.random.default_rng(seed)
        draw_masks(folder, count, seed)
        for path in sorted((folder / "images").iterdir()):
            at = int(rng.integers(0, 96)), int(rng.integers(0, 128))
            for part in (path, folder / "masks" / path.name):
                small = Image.open(part)
                large = Image.new(small.mode, (384, 192))
                large.paste(small, at)
                if part == path:
                    large.paste(small, (250, 60))
                large.save(part)
        return folder

    project = lenscast.import_data(spread(tmp_path / "data", 0, 24), tmp_path / "project")
    run = train(project, datasets__tile=64, datasets__region=(0, 0, 0.5, 1), core__image_size=64, core__epoch_num=25)
    (bundle,) = lenscast.export(run)
    assert bundle.status == "verified", bundle.message
    new = spread(tmp_path / "new", 1, 6)
    assert lenscast.evaluate(bundle.path, new).metrics["defect_iou"] > 0.7
    mask = lenscast.load(bundle.path).predict(next((new / "images").iterdir()))["mask"]
    assert mask.shape == (192, 384)
    assert mask[:, :192].any()
    assert not mask[:, 192:].any()


def test_an_ignored_class_is_no_output(tmp_path):
    project = project_of("segment", tmp_path, 12)
    run = train(project, core__epoch_num=1, datasets__ignore_classes=["disc"])
    assert lenscast.load(run).classes == ["background", "square"]
    with pytest.raises(LenscastError, match="Did you mean 'disc'"):
        train(project, datasets__ignore_classes=["disk"])


def test_what_no_polygon_covers_is_not_scored_if_the_background_is_ignored(tmp_path):
    path = draw_boxes(tmp_path / "data", 12) / "annotations.json"
    content = json.loads(path.read_text())
    for each in content["annotations"]:
        x, y, side, _ = each["bbox"]
        each["segmentation"] = [[x, y, x + side, y, x + side, y + side, x, y + side]]
    path.write_text(json.dumps(content))
    project = lenscast.import_data(path.parent, tmp_path / "project", task="segment")
    run = train(project, core__epoch_num=1, datasets__ignore_classes=["background"])
    scored = run.evaluation()
    assert sum(map(sum, scored.confusion)) < 0.5 * scored.samples * 96 * 64


def test_a_checkpoint_of_the_head_is_gone_on_from(tmp_path, weights):
    project = project_of("detect", tmp_path, 12)
    first = train(project, core__epoch_num=1, backbones__trainable=0, backbones__weights=weights)
    second = train(project, core__epoch_num=2, core__checkpoint_suffix=f"{first.name}__head_3")
    assert [event.stage for event in events(second, "stepped")] == ["head"] * 3


def test_texts_that_cannot_be_learnt_or_read_are_reported_first(tmp_path):
    folder = draw_lines(tmp_path / "data" / "train", 12)
    with (folder / "gt.txt").open("a") as file:
        Image.new("RGB", (300, 32), "grey").save(folder / "long.png")
        file.write(f'\nlong.png, "{"1" * 200}"')
    draw_lines(tmp_path / "data" / "val", 4, seed=1, alphabet="éz")
    run = train(lenscast.import_data(tmp_path / "data", tmp_path / "project"), core__epoch_num=1)
    assert "left out: 1 (first: long.png)" in notices(run)
    assert "cannot be read: z é" in notices(run)
    assert all(event.loss > 0 for event in events(run, "stepped"))


@pytest.mark.parametrize(
    ("texts", "length"),
    [(["AB12-X", "CD34-Y"], 6), (["AB123", "CD3456", ""], 6), (["an", "orange"], None), (["AB12"] * 99 + ["A"], 4)],
)
def test_only_texts_of_about_one_length_count_as_codes(texts, length):
    assert fixed_length(texts) == length


def test_a_run_with_another_alphabet_lends_all_but_its_last_layer(tmp_path):
    first = train(project_of("text-recognize", tmp_path / "digits", 12), core__epoch_num=1)
    project = project_of("text-recognize", tmp_path / "letters", 12, alphabet="abc")
    second = train(project, core__epoch_num=1, core__model_path=str(first.folder), core__lr=1e-9)
    before, after = (load_state(run.model_path) for run in (first, second))
    assert after["head.classes.weight"].shape[0] == 4
    assert after["head.columns.0.weight"].allclose(before["head.columns.0.weight"], atol=1e-6)


@pytest.mark.parametrize(
    ("task", "setting", "message"),
    [
        ("text-recognize", {"datasets__tile": 64}, "Tiles are for"),
        ("detect", {"loss__name": "dice"}, "Unset loss.name"),
        ("detect", {"core__teacher": "001"}, "learn from a teacher"),
    ],
)
def test_settings_of_other_tasks_are_refused(tmp_path, task, setting, message):
    with pytest.raises(LenscastError, match=message):
        train(project_of(task, tmp_path, 8), **setting)
