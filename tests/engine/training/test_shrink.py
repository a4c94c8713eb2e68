"""A finished run becomes a small one, which is a run like any other."""

import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file

import lenscast
from lenscast import LenscastError, Run
from lenscast.backbones.dinov2 import Dinov2
from lenscast.backbones.download import DownloadError, download
from lenscast.backbones.shortcuts import count_blocks, fit_shortcuts, keep_blocks
from lenscast.backbones.weights import read_weights
from lenscast.cast.candidates import Budget, Candidate, Shrunk, preselect, too_heavy
from lenscast.core.errors import Cancelled
from lenscast.core.progress import silent
from lenscast.labelling.suggest import newest_run
from lenscast.models.load import load_network
from lenscast.models.state_file import load_state
from lenscast.runs.holdout import trained_on, unseen_validation
from lenscast.runs.student_threshold import carry_threshold
from lenscast.runtime.metrics.evaluator import evaluator_for
from lenscast.runtime.metrics.inspection import counts_for
from lenscast.runtime.signature import ImageInput, Signature
from lenscast.training.anomalies import teach
from lenscast.training.hooks.distillation import similarity_loss
from lenscast.training.process import train_run
from lenscast.training.recipes import student as student_recipe
from lenscast.training.shrinking.api import choose_candidate, shrink
from lenscast.training.shrinking.students import Design, create_student, settings_for, student_designs
from support.anomalies import PATCH_NET, draw_mvtec, draw_parts
from support.drawing import draw_boxes, draw_lines, draw_masks, draw_scenes, draw_shapes
from support.drawn_objects import draw_bars
from support.training import Watcher, events, identical, last_state

UNTRAINED = {"backbones.pretrained": False, "core.precision": "fp32"}
TEACHER = UNTRAINED | {"backbones.name": "test_resnet"}
STUDENT = UNTRAINED | {"backbones.name": "test_efficientnet", "core.epoch_num": 2}
LONG = 600  # minutes, so that no clock ends anything


def student_of(teacher, **changes):
    """Trains the student alone, without the exports that compare it."""
    design = Design("test_efficientnet", teacher.record.plan.image_size)
    given = {key.replace("__", "."): value for key, value in changes.items()}
    run = create_student(teacher, settings_for(teacher, design, trained=True) | STUDENT | given)
    train_run(run)
    return run


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    """It passes discs, and its project has unlabelled pictures, one of which is a smaller copy of a validation one."""
    folder = tmp_path_factory.mktemp("teacher")
    project = lenscast.import_data(draw_shapes(folder / "data", 12), folder / "project")
    run = lenscast.train(project, settings=TEACHER | {"core.image_size": 96, "core.epoch_num": 0})
    lenscast.choose_threshold(run, 0.6, good=project.classes[0], rules={"review_from": 0.2})
    (folder / "more").mkdir()
    for number, file in enumerate(draw_shapes(folder / "drawn", 2, seed=5).glob("*/*")):
        shutil.copy(file, folder / "more" / f"new-{number}{file.suffix}")
    Image.open(next(iter(project.index.records("val"))).path).resize((44, 44)).save(folder / "more" / "copy.png")
    lenscast.import_data(folder / "more", project.folder, format="images")
    return run


@pytest.fixture(scope="module")
def shrunk(teacher):
    """It is cancelled during the student's training, and goes on when it is called again."""

    def cancel(message, done, total):
        if message == "Learning from the teacher":
            raise Cancelled

    with pytest.raises(Cancelled):
        shrink(teacher, max_mb=5, minutes=LONG, settings=STUDENT, progress=cancel)
    assert [run.status for run in Run.all(teacher.project)] == ["finished", "stopped"]
    return shrink(teacher, max_mb=5, minutes=LONG, settings=STUDENT)


def test_it_goes_on_after_a_stop_and_compares_every_candidate(teacher, shrunk):
    student = Run.find(teacher.project, shrunk.candidates[0].run)
    assert (student.name, student.status, len(events(student, "started"))) == ("002-small", "finished", 2)
    assert [each.title() for each in shrunk.candidates][:5] == [
        "test_efficientnet, 128 px",
        "test_efficientnet, 128 px, INT8",
        "test_efficientnet, 96 px",
        "test_resnet, 96 px, INT8",
        "test_resnet, 64 px",
    ]
    assert all(each.latency_ms and each.bytes and each.metrics for each in shrunk.candidates)
    assert shrunk.meets_budget and shrunk.computer and shrunk.teacher_metrics == teacher.metrics
    assert Shrunk.of(Run(shrunk)) == shrunk
    assert newest_run(teacher.project).name == teacher.name


def test_a_chosen_candidate_exports_with_its_figures_and_the_teachers_rules(teacher, shrunk):
    other = choose_candidate(shrunk, 2)
    run = Run(other)
    (bundle,) = lenscast.export(run, place="here")
    assert (bundle.status, bundle.metrics) == ("verified", other.metrics)
    assert bundle.bytes == pytest.approx(other.bytes, rel=0.05)
    details, theirs = run.record.signature.details, teacher.record.signature.details
    assert 0 < details.rules.review_from < run.record.signature.thresholds["score"]
    moved = replace(theirs.rules, review_from=details.rules.review_from)
    assert details == theirs.model_copy(update={"rules": moved})
    assert run.record.signature.input.width == 96
    picture = next(iter(teacher.project.index.records("val"))).path
    assert {"passes", "unfamiliar"} <= lenscast.load(bundle.path).predict(picture).keys()

    quantised = choose_candidate(other, 1)
    assert Run(quantised).name == "002-small" and Run(quantised).config.cast.precision == "int8"
    assert Run(choose_candidate(quantised, 0)).config.cast.precision is None


def test_it_learns_from_unlabelled_pictures_but_from_no_copy_of_a_held_out_one(teacher, shrunk):
    student, records = Run.find(teacher.project, "002-small"), list(teacher.project.index.records())
    seen = {
        Path(each.path).stem for each, known in zip(records, trained_on(student).seen(records), strict=True) if known
    }
    new = {Path(each.path).stem for each in records if each.label is None and each.split not in ("val", "test")}
    assert new - {"copy"} <= seen and len(new) > 2 and "copy" not in seen
    assert shrunk.samples == len(teacher.evaluation().outcomes) and not student.record.val_left_out


@pytest.mark.parametrize(("threshold", "review_from"), [(0.01, None), (0.02, 0.01)])
def test_the_limits_move_until_no_more_escape_than_with_the_teacher(teacher, shrunk, tmp_path, threshold, review_from):
    folder = shutil.copytree(teacher.project_folder, tmp_path / "project")
    first, second = Run(folder / "runs" / teacher.name), Run(folder / "runs" / "002-small")
    lenscast.choose_threshold(first, threshold, rules={"review_from": review_from})
    second.update(signature=second.record.signature.model_copy(update={"details": first.record.signature.details}))
    evaluation, good = second.evaluation(), first.record.signature.details.good
    for outcome in evaluation.outcomes:  # a student that is right, but whose scores are far lower
        alarm, outcome.unfamiliar = 0.0005 if outcome.truth == good else 0.005, False
        outcome.scores = {name: 1 - alarm if name == good else alarm / 2 for name in first.classes}
    second.evaluation_path.write_text(evaluation.model_dump_json())
    assert counts_for(first.record.signature, unseen_validation(first)).escapes == 0
    assert "keeps the rules" in carry_threshold(second, first)
    counts = counts_for(second.record.signature, unseen_validation(second))
    assert (counts.escapes, counts.false_rejects) == (0, 0)
    assert 0.003 < (second.record.signature.details.rules.review_from or counts.threshold) <= 0.005


def test_an_impossible_budget_is_told_with_the_nearest(teacher, lenscast_):
    quick = [f"--set={key}={str(value).lower()}" for key, value in (STUDENT | {"core.image_size": 64}).items()]
    status, result, messages = lenscast_("shrink", teacher.folder, "--max-mb=0.001", "--minutes=0.01", *quick, "--json")
    assert status == 1 and "No model meets the budget of 0.001 MB" in messages and not result["meets_budget"]
    assert {"metrics", "teacher_metrics", "latency_ms", "teacher_latency_ms", "bytes"} <= result.keys()
    assert Run(result["run"]).status == "finished"


@pytest.mark.full
def test_the_teachers_int8_comes_last_if_it_cannot_meet_the_budget(teacher):
    shrunk = shrink(teacher, max_mb=0.001, minutes=LONG)
    assert [each.title() for each in shrunk.candidates] == ["test_resnet, 64 px", "test_resnet, 96 px, INT8"]


def test_an_export_takes_a_place_or_targets_and_its_bundle_is_checked_and_timed_on_the_device(teacher, lenscast_):
    status, _, messages = lenscast_("export", teacher.folder, "--for", "here", "--to", "onnx")
    assert status == 2 and "either --for or --to" in messages
    status, result, _ = lenscast_("export", teacher.folder, "--for", "here", "--json")
    assert (status, result["recommended"], result["too_heavy"]) == (0, result["bundles"][0]["path"], None)
    picture = next(iter(teacher.project.index.records("val"))).path
    command = [sys.executable, "-X", "importtime", Path(result["recommended"], "check.py"), picture]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(words in done.stdout for words in ("The network alone", "From file to answer", "Verified on this"))
    assert "torch" not in done.stderr


@pytest.mark.parametrize(
    "options, message",
    [
        ({"place": "rasberry"}, "Did you mean 'raspberry'"),
        ({"max_ms": 0}, "above 0"),
        ({"max_mb": float("nan")}, "above 0"),
        ({"minutes": -1}, "above 0"),
        ({"settings": {"datasets.tile": 64}}, "cannot change datasets.tile"),
    ],
)
def test_bad_options_are_refused_before_any_work(teacher, options, message):
    before = len(Run.all(teacher.project))
    with pytest.raises(LenscastError, match=message):
        shrink(teacher, **options)
    assert len(Run.all(teacher.project)) == before


def test_a_heavy_model_is_told_from_a_light_one(teacher, tmp_path):
    assert too_heavy(teacher, "raspberry") is None
    heavy = Run(shutil.copytree(teacher.folder, tmp_path / "heavy"))
    heavy.update(plan=heavy.record.plan.model_copy(update={"gflop": 11}))
    assert "heavy for a Raspberry Pi" in too_heavy(heavy, "raspberry")
    assert too_heavy(heavy, "android") is too_heavy(heavy, "server") is None


@pytest.mark.parametrize(
    "scores, sizes, chosen",
    [
        ((0.90, 0.91, 0.80), (9, 9, 9), 0),  # a lead within the noise
        ((0.90, 0.96, 0.99), (9, 9, 11), 1),
        ((0.90, 0.70, 0.80), (12, 9, 9), 2),
        ((0.90, 0.70, 0.80), (40, 21, 20), 1),  # none fits
    ],
)
def test_the_best_within_the_budget_is_preselected(scores, sizes, chosen):
    spec = ImageInput(width=8, height=8, mean=(0, 0, 0), std=(1, 1, 1))
    evaluator = evaluator_for(Signature(task="classify", classes=["a", "b"], input=spec))
    candidates = [
        Candidate(backbone="", image_size=8, metrics={"accuracy": score}, bytes=mb * 10**6, meets_budget=mb <= 10)
        for score, mb in zip(scores, sizes, strict=True)
    ]
    assert preselect(candidates, Budget(max_mb=10), evaluator, 200) == chosen


def test_a_classifiers_student_starts_at_its_pretrained_size_if_the_pictures_have_the_pixels(teacher, tmp_path):
    project = lenscast.import_data(draw_shapes(tmp_path / "data", 4, size=(160, 160)), tmp_path / "project")
    sharper = lenscast.train(project, settings=TEACHER | {"core.image_size": 96, "core.epoch_num": 0})
    sides = [student_designs(run, load_network(run)[0], {})[0].image_size for run in (teacher, sharper)]
    assert sides == [128, 224]


def test_a_pretrained_student_keeps_its_batch_norms(teacher, tmp_path):
    published = timm.create_model("test_efficientnet", num_classes=0).state_dict()
    save_file(published, tmp_path / "weights.safetensors")
    run = student_of(teacher, backbones__pretrained=True, backbones__weights=str(tmp_path / "weights.safetensors"))
    trained = last_state(run)["network"]
    changed = [name for name, value in published.items() if not torch.equal(value, trained[f"backbone.net.{name}"])]
    assert changed and not [name for name in changed if "bn" in name]


@pytest.mark.full
def test_a_pooled_teacher_sees_each_picture_once(teacher, monkeypatch):
    monkeypatch.setattr(student_recipe, "_TFLOP", 0.001)
    run = student_of(teacher)
    stage = run.record.plan.fine_tuning
    assert run.status == "finished" and stage.taught == 32 < stage.samples
    assert len(list((teacher.project.cache / "teacher").iterdir())) == 3  # batches, where it took many more steps


def test_a_detectors_student_on_cached_views_resumes_to_the_same_weights(tmp_path, monkeypatch):
    project = lenscast.import_data(draw_boxes(tmp_path / "data", 12), tmp_path / "project", task="detect")
    settings = {"backbones.name": "test_byobnet", "core.image_size": 64, "core.epoch_num": 1}  # normalised alike
    teacher = lenscast.train(project, settings=TEACHER | settings)
    lenscast.import_data(draw_parts(tmp_path / "more", 4), project.folder, format="images")
    monkeypatch.setattr(student_recipe, "_TFLOP", 0.0001)

    def stopping_at(step):
        return [Watcher(lambda loop: loop.step == step and Run.all(project)[-1].request_stop())]

    whole = student_of(teacher, core__epoch_num=2, core__hooks=stopping_at(0))
    run = student_of(teacher, core__epoch_num=2, core__hooks=stopping_at(2))
    assert run.status == "stopped" and run.record.plan.fine_tuning.views
    assert identical(load_state(lenscast.resume(run).model_path), load_state(whole.model_path))
    assert events(run, "started")[0].train_samples > events(teacher, "started")[0].train_samples


def test_an_anomaly_student_remembers_what_its_teacher_passes_and_can_be_taught(tmp_path):
    project = lenscast.import_data(draw_mvtec(tmp_path / "data", 12), tmp_path / "project", task="anomaly")
    (tmp_path / "net.py").write_text(PATCH_NET)
    teacher = lenscast.train(project, config=tmp_path / "net.py")
    stained = draw_parts(tmp_path / "stained", 3, 50, (220, 40, 0))
    lenscast.import_data(stained, project.folder, format="images")
    run = student_of(teacher)
    assert run.status == "finished" and run.record.plan.backbone == "test_efficientnet"
    assert events(run, "started")[0].train_samples == events(teacher, "started")[0].train_samples
    assert load_state(run.model_path)["head.memory.weight"].shape[0] == 2048

    shutil.rmtree(teacher.folder)
    taught = teach(run, [stained / "000.png"])
    assert lenscast.load(taught).predict(stained / "000.png")["score"] < 0.5


def test_shortcuts_come_closer_to_the_whole_network_than_leaving_blocks_out():
    torch.manual_seed(0)
    whole, cut, inputs = Dinov2(64, 56, "").eval(), Dinov2(64, 56, "").eval(), torch.randn(72, 3, 56, 56)
    cut.load_state_dict(whole.state_dict())
    assert count_blocks(keep_blocks(cut, 6)) == 6

    def error():
        return (cut(inputs[64:]).maps[-1] - whole(inputs[64:]).maps[-1]).square().mean()

    with torch.no_grad():
        without = error()
        fit_shortcuts(cut, whole, inputs[:64])
        assert error() < without / 2


@pytest.mark.full
def test_a_student_with_fewer_blocks_starts_from_the_published_weights_of_the_others(teacher):
    try:
        published = read_weights(download("facebook/dinov2-small", silent))
    except DownloadError:
        pytest.skip("the weights of DINOv2 cannot be downloaded here")
    design = Design("dinov2-small", 56, 3)
    run = create_student(
        teacher, settings_for(teacher, design, trained=True) | {"core.epoch_num": 0, "backbones.pretrained": True}
    )
    train_run(run)
    blocks = load_network(run)[0].backbone.blocks
    assert torch.equal(blocks[11].fc1.weight, published["encoder.layer.11.mlp.fc1.weight"])
    tokens = torch.randn(1, 4, 384)
    assert torch.equal(blocks[1](tokens), tokens)


def test_the_similarity_loss_ignores_the_basis_of_the_features():
    torch.manual_seed(0)
    features, rotation = torch.randn(16, 8), torch.linalg.qr(torch.randn(20, 8)).Q
    assert (
        similarity_loss(3 * features @ rotation.T + 1, features)
        < 1e-5
        < 0.3
        < similarity_loss(features.flip(0), features)
    )


@pytest.mark.full
@pytest.mark.parametrize(
    "task, draw, settings",
    [
        ("classify", draw_shapes, {"backbones.name": "dinov2-small", "core.image_size": 98, "core.epoch_num": 0}),
        ("detect", draw_boxes, {"core.image_size": 128}),
        ("segment", draw_masks, {"core.image_size": 128}),
        ("instance-segment", draw_bars, {"core.image_size": 128}),
        ("rotated-detect", draw_bars, {"core.image_size": 128}),
        ("detect", partial(draw_bars, points=True), {"core.image_size": 128}),
        ("multi-label", draw_shapes, {"core.image_size": 96}),
        ("text-detect", draw_scenes, {"core.image_size": 128}),
        ("text-recognize", draw_lines, {"datasets.rendered": 0}),
        ("anomaly", draw_mvtec, {"core.image_size": 128}),
    ],
)
def test_every_image_task_shrinks_to_a_verified_export(task, draw, settings, tmp_path):
    project = lenscast.import_data(draw(tmp_path / "data", 12), tmp_path / "project", task=task)
    teacher = lenscast.train(project, settings=TEACHER | {"core.epoch_num": 2} | settings)
    shrunk = shrink(teacher, max_ms=10**5, minutes=LONG, settings=STUDENT)
    assert not [note for note in shrunk.notes if "could not be made" in note]
    assert all(each.bytes < 0.8 * shrunk.teacher_bytes for each in shrunk.candidates if each.blocks)
    (bundle,) = lenscast.export(choose_candidate(shrunk, 0))
    expected = shrunk.candidates[0].metrics  # a text detector's bundle is also scored with its recogniser
    assert bundle.status == "verified"
    assert {name: bundle.metrics[name] for name in expected} == pytest.approx(expected, abs=0.01)
