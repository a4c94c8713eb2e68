"""One project of scenes with transcribed lines gives one model that finds the lines and reads them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lenscast
from lenscast import LenscastError, Pipeline, Run
from lenscast.datasets.line_project import create_line_project
from lenscast.labels.records import Record, Shape
from lenscast.runtime.bundle import Bundle, write_manifest
from lenscast.runtime.line_crops import as_detected
from lenscast.serve.chain import chain
from lenscast.serve.deployed import definition_of
from lenscast.serve.export import export_pipeline
from support import tiny_bundles as tiny
from support.drawing import QUICK, draw_scenes
from support.drawn_projects import make_project
from support.reading import line, page_project, reading_bundle

SETTINGS = QUICK | {"core.image_size": 64, "core.epoch_num": 1, "core.precision": "fp32", "datasets.rendered": 0}


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return reading_bundle(tmp_path_factory.mktemp("reading") / "bundle")


def texts(answer):
    return [each["text"] for each in answer["lines"]]


def test_a_bundle_reads_wherever_it_runs(bundle, tmp_path):
    picture = tiny.page(["RGB", "BB"])
    Image.fromarray(picture).save(tmp_path / "page.png")
    answer = lenscast.load(bundle).predict(picture)
    assert texts(answer) == ["RGB", "BB"] and min(each["text_score"] for each in answer["lines"]) > 0.9
    assert Pipeline(chain([bundle])).predict(picture).items() >= (answer | {"text": "RGB\nBB"}).items()
    zipped = shutil.make_archive(tmp_path / "zipped", "zip", bundle)
    for model in zipped, export_pipeline(definition_of(bundle), tmp_path / "pipeline"):
        assert lenscast.predict(model, tmp_path / "page.png")[0]["lines"] == answer["lines"]
    assert texts(lenscast.load(bundle).predict(tiny.page())) == []


def test_a_recogniser_that_is_named_takes_the_place_of_its_own(bundle):
    definition = chain([bundle, bundle / "recognizer"])
    assert [step.op for step in definition.steps] == ["text-detect", "crop", "text-recognize", "reading-order"]
    (found,) = Pipeline(definition).predict(tiny.page(["GR"]))["lines"]
    assert found["text"] == "GR" and "text_score" not in found


def test_a_changed_or_missing_recogniser_is_refused(bundle, tmp_path):
    copy = Path(shutil.copytree(bundle, tmp_path / "copy"))
    (copy / "recognizer" / "model.onnx").write_bytes(b"other")
    with pytest.raises(LenscastError, match="has changed"):
        lenscast.load(copy)
    shutil.rmtree(copy / "recognizer")
    with pytest.raises(LenscastError, match="is missing"):
        lenscast.load(copy)


def test_a_line_counts_if_it_is_found_and_read_right(bundle, tmp_path):
    pages = [
        (["RGB", "BB"], [line("RGB", 0), line("BG", 1)]),  # right, and misread
        (["GG", "RR"], [line("GG", 0, text=None), line("RGBR", 3)]),  # without a text, false, and missed
        (["BR"], [line("BR", 0, ignore=True)]),
        (["GB"], [line("GB", 0, text=" GB ")]),
    ]
    result = lenscast.evaluate(bundle, page_project(tmp_path, pages))
    assert result.errors == {"missed": 1, "false": 1, "badly placed": 0, "misread": 1}
    expected = {"e2e_hmean": 0.5, "e2e_precision": 0.5, "e2e_recall": 0.5, "hmean": 0.8, "recall": 0.8}
    assert {name: result.metrics[name] for name in expected} == pytest.approx(expected)
    assert (result.outcomes[0].truth, result.outcomes[0].answer) == ("RGB | BG", "RGB | BB")
    evaluator = lenscast.load(bundle).evaluator
    assert evaluator.main_metric(result.metrics) == "e2e_hmean"
    assert evaluator.at_threshold(evaluator.at_threshold(result, 1.1), 0.5).metrics == result.metrics


@pytest.mark.parametrize("degrees", [0, 25, -40, 60])
def test_a_label_is_cut_out_upright_however_it_was_drawn(degrees):
    turn = np.exp(1j * np.radians(degrees))
    corners = np.array([0, 80, 80 + 20j, 20j]) * turn + (100 + 100j)
    corners = np.stack([corners.real, corners.imag], 1)
    for drawn in corners, corners[::-1], corners[[0, 1, 3, 2]]:
        for start in range(4):
            assert as_detected(np.roll(drawn, start, 0)) == pytest.approx(corners, abs=0.01)


def test_crops_keep_their_texts_and_splits_and_move_with_their_folder(tmp_path):
    shapes = [Shape("text", [5, 5, 45, 25], text='"007"'), Shape("text", [5, 30, 45, 50], text="x", ignore=True)]
    shapes += [Shape("text", [50, 5, 70, 25]), Shape("text", [50, 30, 51, 31], text="speck")]
    records = [Record(f"{split}.png", split=split, shapes=shapes) for split in ("train", "val")]
    scenes = make_project(tmp_path, records, "text-detect")
    create_line_project(tmp_path / "a", list(scenes.index.records()), None, lambda *_: None).index.close()
    lines = list(lenscast.Project((tmp_path / "a").rename(tmp_path / "b")).index.records())
    assert [(each.text, each.split, Image.open(each.path).size) for each in lines] == [
        ('"007"', split, (40, 20)) for split in ("train", "val")
    ]


def test_training_evaluating_and_exporting_with_the_defaults(tmp_path):
    project = lenscast.import_data(draw_scenes(tmp_path / "data", 10), tmp_path / "project")

    def stop_the_recogniser(event):
        if event.kind == "working" and "Recogniser" in event.message:
            Run.all(project)[-1].request_stop()

    run = lenscast.train(project, settings=SETTINGS | {"datasets.pattern": "[a-z]+"}, listener=stop_the_recogniser)
    assert (run.status, run.has_model) == ("stopped", False)
    run = lenscast.resume(run)
    recognizer = run.recognizer
    assert (run.status, recognizer.status, len(Run.all(project))) == ("finished", "finished", 1)
    assert recognizer.record.signature.details.pattern == "[a-z]+"
    splits = {record.id: record.split for record in project.index.records()}
    lines = list(recognizer.project.index.records())
    assert len(lines) == sum(len(record.shapes) for record in project.index.records())
    assert all(each.split == splits[int(Path(each.path).name.partition("-")[0])] for each in lines)

    project.index.close()
    run = Run(project.folder.rename(tmp_path / "moved") / "runs" / run.name)
    assert next(iter(run.metrics)) == "e2e_hmean" and lenscast.evaluate(run).metrics == pytest.approx(run.metrics)
    (exported,) = lenscast.export(run)
    assert (exported.status, exported.metric) == ("verified", "e2e_hmean"), exported.message
    assert exported.metrics == pytest.approx(exported.checkpoint_metrics, abs=1e-3)
    assert exported.bytes == sum(path.stat().st_size for path in Path(exported).rglob("*.onnx"))
    assert [path.name for path in Path(exported).parent.iterdir()] == [f"{run.name}-onnx"]
    assert json.loads((Path(exported) / "bundle.json").read_text())["recognizer"] == "recognizer"
    assert "word_accuracy" in lenscast.evaluate(Bundle(exported).recognizer()).metrics
    file = next((tmp_path / "data").glob("*.png"))
    ours, theirs = (lenscast.predict(model, file, threshold=0)[0] for model in (run, exported))
    assert texts(ours) == texts(theirs) and None not in texts(ours)


@pytest.mark.parametrize(("words", "settings"), [(["ab", "cd"], {"datasets.read_text": False}), (["TEMPORARY"], {})])
@pytest.mark.full
def test_without_texts_to_learn_only_the_detector_is_trained(tmp_path, words, settings):
    shapes = [[Shape("text", [5, 5, 65, 25], text=word)] for word in 4 * words]
    records = [Record(f"{number}.png", shapes=each) for number, each in enumerate(shapes)]
    run = lenscast.train(make_project(tmp_path, records, "text-detect"), settings=SETTINGS | settings)
    assert run.recognizer is None and next(iter(run.metrics)) == "hmean"


def test_a_deployed_pipeline_is_scored_and_compared(bundle, tmp_path):
    words = ["RGB", "GB", "BBR", "GRG", "RBG", "BG", "GGGB"]
    project = page_project(tmp_path, [([word], [line(word, 0)]) for word in words])
    manifest = Bundle(swapped := tiny.line_reader(tmp_path / "swapped")).manifest
    manifest.details.alphabet = list("RBG")
    write_manifest(swapped, manifest)
    chain([tiny.line_finder(tmp_path / "finder"), swapped]).save(old := tmp_path / "old.toml")
    metrics = lenscast.evaluate(old, project).metrics
    assert (metrics["hmean"], metrics["e2e_hmean"]) == (1, 0)
    lenscast.deploy(old, project)
    result = lenscast.compare_deployed(project, bundle)
    assert (result.metric, result.better, len(result.disagreements)) == ("e2e_hmean", "candidate", 7)
    assert (result.disagreements[0].deployed, result.disagreements[0].candidate) == ("RBG", "RGB")
    chain([tiny.classifier(tmp_path / "grader")]).save(old)
    with pytest.raises(LenscastError, match="finds lines of text"):
        lenscast.evaluate(old, project)


@pytest.mark.full
def test_later_runs_start_from_the_recogniser_or_keep_it(tmp_path):
    project = lenscast.import_data(draw_scenes(tmp_path / "data", 10), tmp_path / "project")
    first = lenscast.train(project, settings=SETTINGS)
    again = lenscast.train(project, settings=SETTINGS | {"core.model_path": first.name})
    assert Path(again.recognizer.config.core.model_path) == first.recognizer.folder
    as_shrink_does = {"core.teacher": first.name, "core.student": True, "core.teacher_control": False}
    student = lenscast.train(project, settings=SETTINGS | as_shrink_does)
    assert student.recognizer.model_path.read_bytes() == first.recognizer.model_path.read_bytes()
    assert "e2e_hmean" in student.metrics
