"""An anomaly model, from a folder of good pictures to a served verdict."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import lenscast
from lenscast.core.errors import LenscastError
from lenscast.datasets import edits, health
from lenscast.models.patch_memory import coreset, nearest_distance, sample_patches
from lenscast.models.state_file import load_state
from lenscast.project.trust import trust_script
from lenscast.runs.anomalies import stored_heat, suspects, training_scores
from lenscast.runs.holdout import validation_of
from lenscast.runs.threshold import choose_threshold
from lenscast.serve.client import Client
from lenscast.training.anomalies import similar_good, teach
from support.anomalies import PATCH_NET, draw_mvtec, draw_part, draw_parts
from support.servers import running
from support.training import identical, notices

RED, GREEN = (220, 40, 0), (0, 200, 60)


def project_of(source):
    project = lenscast.import_data(source, source.with_suffix(".lenscast"), task="anomaly")
    (project.folder / "config.py").write_text(PATCH_NET)
    trust_script(project.folder / "config.py")
    return project


def holds(outer, inner):
    x, y = (inner[0] + inner[2]) / 2, (inner[1] + inner[3]) / 2
    return outer[0] < x < outer[2] and outer[1] < y < outer[3]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return lenscast.train(project_of(draw_mvtec(tmp_path_factory.mktemp("anomaly") / "part")))


@pytest.fixture(scope="module")
def bundle(run):
    (exported,) = lenscast.export(run, "onnx")
    assert exported.status == "verified", exported.message
    return Path(exported.path)


def test_good_pictures_alone_claim_no_auroc(run):
    assert list(run.metrics) == ["specificity"]
    assert "aims to reject 2% of good pictures" in notices(run) and "rests on 20" in notices(run)
    assert len(training_scores(run)) == 20 - run.evaluation().samples and not suspects(run)
    for outcome in run.evaluation().outcomes:
        assert stored_heat(run, outcome.id).max() == pytest.approx(outcome.alarm, abs=0.05)


def test_the_export_catches_and_outlines_defects_that_it_never_saw(run, bundle, tmp_path):
    evaluation = lenscast.evaluate(bundle, run.project, "test")
    assert evaluation.samples == 12 and evaluation.metrics["auroc"] == 1 and evaluation.metrics["aupro"] > 0.9
    assert evaluation.rates["sensitivity"] == (8, 8) and evaluation.metrics["specificity"] >= 0.75

    box = draw_part(tmp_path / "bad.png", 7, GREEN)
    (answer,) = lenscast.predict(bundle, tmp_path / "bad.png", masks=tmp_path / "out")
    (region,), heat = answer["regions"], np.asarray(Image.open(answer["heat"]))
    assert (answer["passes"], answer["unfamiliar"], region["label"]) == (False, False, "anomaly")
    assert holds(region["box"], box) and region["score"] == answer["score"] and region["polygons"]
    assert heat.shape == (96, 96) and heat.max() == round(255 * answer["score"])
    assert lenscast.load(bundle).predict(tmp_path / "bad.png", threshold=1)["passes"]

    example = subprocess.run([sys.executable, bundle / "example.py", "bad.png"], cwd=tmp_path, capture_output=True)
    printed = json.loads(example.stdout)
    assert printed["score"] == pytest.approx(answer["score"], abs=1e-3) and printed["passes"] is False
    assert np.abs(np.asarray(Image.open(printed["heat"]), int) - heat).max() <= 1


@pytest.mark.full
@pytest.mark.parametrize("target", ["pt2", "torchscript", "openvino", "ncnn", "mnn", "tnn", "coreml"])
def test_every_target_holds_the_memory(run, target):
    if package := {"mnn": "MNN", "coreml": "coremltools", "openvino": "openvino", "ncnn": "ncnn"}.get(target):
        pytest.importorskip(package)
    (exported,) = lenscast.export(run, target)
    assert exported.status in ("verified", "converted"), exported.message


def test_a_blank_frame_is_unfamiliar_and_does_not_pass(bundle):
    answer = lenscast.load(bundle).predict(np.full((96, 96, 3), 60, np.uint8))  # each patch is like the background
    assert answer["unfamiliar"] and not answer["passes"]


def test_a_pipeline_gives_the_verdict_and_the_heat(bundle, tmp_path):
    (tmp_path / "line.toml").write_text(f'[[ops]]\nname = "look"\nop = "anomaly"\nmodel = {json.dumps(str(bundle))}\n')
    draw_part(tmp_path / "bad.png", 7, GREEN)
    (answer,) = lenscast.predict(tmp_path / "line.toml", tmp_path / "bad.png", masks=tmp_path)
    assert answer["verdict"] == "fail" and answer["score"] > 0.5 and len(answer["regions"]) == 1
    assert Image.open(answer["heat"]).size == (96, 96)
    with running(tmp_path / "line.toml") as server, Client(server.url) as client:
        served = client.predict(tmp_path / "bad.png")
    assert served["passes"] is False and np.array_equal(served["heat"], Image.open(answer["heat"]))


def test_a_finding_comes_with_a_good_patch_of_the_same_place(run, tmp_path):
    box = draw_part(tmp_path / "bad.png", 7, (140, 170, 170))
    match = similar_good(run, tmp_path / "bad.png")[0]
    left, top, right, bottom = match.good_box
    assert holds(box, match.box) and Path(match.file).parent.parts[-2:] == ("train", "good")
    assert Image.open(match.file).getpixel(((left + right) // 2, (top + bottom) // 2))[1] > 100  # on the part


def test_eight_pictures_are_enough_and_the_model_has_the_same_size(run, tmp_path):
    few = lenscast.train(project_of(draw_parts(tmp_path / "caps", 8)))
    assert few.model_path.stat().st_size == run.model_path.stat().st_size
    passes = [
        [answer["passes"] for answer in lenscast.predict(few, draw_parts(tmp_path / str(stain), 10, 500, stain))]
        for stain in (None, RED)
    ]
    assert sum(passes[0]) >= 9 and not any(passes[1])


def test_one_picture_is_refused(tmp_path):
    with pytest.raises(LenscastError, match="at least 2 good pictures"):
        lenscast.train(project_of(draw_parts(tmp_path / "caps", 1)))


def test_bad_pictures_among_the_good_are_not_learnt_and_can_be_taught(tmp_path):
    draw_parts(tmp_path / "good", 30)
    for number in range(3):
        draw_part(tmp_path / "good" / f"hidden-{number}.png", 40 + number, RED)
    project, stained = project_of(tmp_path / "good"), tmp_path / "stained.png"
    hidden = {each.id for each in project.index.records() if "hidden" in each.path}
    edits.move_to_split(project, [min(hidden)], "val")
    first = lenscast.train(project)
    draw_part(stained, 60, RED)
    assert set(suspects(first)) == set(health.examine(project).findings["suspects"].ids) == hidden
    assert not lenscast.load(first).predict(stained)["passes"]

    choose_threshold(first, 0.55, rules={"min_area": 4})
    draw_part(tmp_path / "new.png", 61, RED)
    second = teach(first, [*hidden, tmp_path / "new.png"])
    answers = lenscast.predict(second, [tmp_path / "new.png", *(each.path for each in project.index.get(hidden))])
    assert all(answer["passes"] for answer in answers) and "suspects" not in health.examine(project).findings
    assert second.record.signature.thresholds == {"score": 0.55} and second.record.signature.details.rules.min_area == 4
    assert hidden.isdisjoint(outcome.id for outcome in second.evaluation().outcomes)
    assert "taught as good are no longer scored" in " ".join(validation_of(second).notes)
    assert not lenscast.load(first).predict(tmp_path / "new.png")["passes"]
    draw_part(stained, 60, GREEN)
    assert not lenscast.load(second).predict(stained)["passes"]


def test_tiles_and_a_region_find_a_defect_only_inside_it(tmp_path):
    draw_parts(tmp_path / "data" / "good", 12, size=(300, 100))
    draw_parts(tmp_path / "data" / "bad", 2, 50, RED, size=(300, 100))
    settings = {"datasets.tile": 96, "datasets.region": (0, 0, 0.6, 1)}
    tiled = lenscast.train(project_of(tmp_path / "data"), settings=settings)
    model, inside = lenscast.load(tiled), []
    for seed in range(24):
        box = draw_part(tmp_path / "part.png", 100 + seed, RED, size=(300, 100))
        answer = model.predict(tmp_path / "part.png")
        assert not answer["heat"][:, 180:].any()
        if not 160 < box[0] < 180:
            inside.append(box[0] < 180)
            assert any(holds(region["box"], box) for region in answer["regions"]) == inside[-1]
    assert len(set(inside)) == 2 and "auroc" in tiled.metrics


def test_a_stopped_run_resumes_to_the_same_model(run):
    def stop(event):
        if event.kind == "working" and event.message.startswith("Reading the good"):
            lenscast.Run.find(run.project).request_stop()

    stopped = lenscast.train(run.project, listener=stop)
    assert stopped.status == "stopped" and not stopped.has_model
    assert identical(load_state(lenscast.resume(stopped).model_path), load_state(run.model_path))


def test_a_plain_background_takes_little_of_the_memory():
    patches = torch.randn(4000, 8, generator=torch.Generator().manual_seed(0))
    patches[400:] *= 0.01
    chosen = sample_patches(patches, 200, np.random.default_rng(0))
    assert len(set(chosen)) == 200 and (chosen < 400).mean() > 0.7


def test_the_coreset_keeps_rare_patches():
    patches = torch.randn(3000, 8, generator=torch.Generator().manual_seed(0))
    patches[-20:] *= 6
    chosen = coreset(patches, 200)
    assert len(chosen.unique()) == 200 and set(range(2980, 3000)) <= set(chosen.tolist())
    assert nearest_distance(patches, patches[chosen]).max() < nearest_distance(patches[:-20], patches[:200]).max()
