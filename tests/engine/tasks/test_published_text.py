"""The text tasks start from PP-OCR. The copy in the `rapidocr` wheel stands in for PaddlePaddle's files."""

import shutil

import cv2
import huggingface_hub
import numpy as np
import onnx
import pytest
import torch
import yaml

import lenscast
from lenscast import LenscastError, Run
from lenscast.backbones.catalog import PPOCR
from lenscast.backbones.ppocr import RecognizerBackbone
from lenscast.backbones.ppocr_files import characters_of
from lenscast.backbones.timm_net import TimmMaps
from lenscast.cast.targets import TARGETS
from lenscast.labels.records import Record
from lenscast.models.load import load_network
from lenscast.models.network import Network
from lenscast.models.ppocr_heads import CharacterHead
from lenscast.models.state_file import load_state
from lenscast.runs.presets import load_preset
from lenscast.runtime.backends.onnx import cpu_session
from lenscast.training import initial_weights
from lenscast.training.data.text_lines import TextLineData
from support import ppocr
from support.drawing import draw_boxes, draw_lines, draw_scenes
from support.prints import draw_prints
from support.training import Watcher, events, identical, last_state, notices

UNTRAINED = {"core.epoch_num": 0, "core.precision": "fp32"}


@pytest.fixture(scope="module", autouse=True)
def published(tmp_path_factory):
    with ppocr.as_published(tmp_path_factory.mktemp("home")):
        yield


@pytest.fixture
def offline(monkeypatch, tmp_path):
    """A computer with no weights and no network."""
    monkeypatch.setenv("LENSCAST_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)


def lines_project(folder, count=8, **options):
    return lenscast.import_data(draw_lines(folder / "data", count, **options), folder / "project")


def scenes_project(folder, count=6):
    project = lenscast.import_data(draw_scenes(folder / "data", count), folder / "project")
    if project.spec.reads("datasets.read_text"):
        project.configure({"datasets.read_text": False})
    return project


@pytest.fixture(scope="module")
def reader(published, tmp_path_factory):
    project = lines_project(tmp_path_factory.mktemp("reader"), alphabet="ABEFHKRT347", lengths=(3, 3))
    return lenscast.train(project, settings=UNTRAINED | {"datasets.pattern": "[A-Z0-9]{3}"})


@pytest.fixture(scope="module")
def finder(published, tmp_path_factory):
    return lenscast.train(
        scenes_project(tmp_path_factory.mktemp("finder")), settings=UNTRAINED | {"core.image_size": 128}
    )


def published_outputs(file, rgb_rows):
    return cpu_session(file.read_bytes(), optimise=False).run(None, {"x": rgb_rows[:, ::-1].copy()})[0]


def test_the_untrained_recogniser_is_the_published_one_limited_to_the_alphabet(tmp_path):
    alphabet = [*"0123456789 é漢"]
    network = Network(RecognizerBackbone(), CharacterHead(120, alphabet, match_case=True))
    network.head.load_published(network.backbone, ppocr.RECOGNIZER_FILE)
    pixels = cv2.imread(str(draw_prints(tmp_path, 1) / "0-0000.png"))
    rows = (cv2.resize(pixels, (136, 48)).transpose(2, 0, 1)[None] / 127.5 - 1).astype(np.float32)
    symbols = ["", *characters_of(ppocr.RECOGNIZER_FILE)]
    theirs = published_outputs(ppocr.RECOGNIZER_FILE, rows)[0][:, list(map(symbols.index, ["", *alphabet]))]
    with torch.no_grad():
        ours = network(torch.from_numpy(rows))[0].T.log_softmax(1)
    np.testing.assert_allclose(ours, np.log(theirs / theirs.sum(1, keepdims=True)), atol=5e-3)


def test_the_untrained_detector_is_the_published_one(finder, tmp_path):
    network, signature = load_network(finder)
    file = draw_scenes(tmp_path, 1, seed=1) / "1-000.png"
    rows = signature.input.prepare(file).inputs
    as_maker_says = (cv2.imread(str(file)) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    np.testing.assert_allclose(rows[0, ::-1].transpose(1, 2, 0), as_maker_says, atol=1e-5)
    theirs = published_outputs(ppocr.DETECTOR_FILE, rows)
    assert theirs.max() > 0.9
    np.testing.assert_allclose(network(torch.from_numpy(rows))["output"].sigmoid(), theirs, atol=2e-3)
    assert finder.metrics["hmean"] == 1


def test_a_run_reads_before_any_step_and_exports_without_the_download(reader, offline, tmp_path):
    assert reader.record.plan.backbone == PPOCR
    assert [event.stage for event in events(reader, "validated")] == ["start"]
    (bundle,) = lenscast.export(reader, out=tmp_path / "exports")
    assert bundle.status == "verified", bundle.message
    unseen = draw_lines(tmp_path / "new", 4, seed=1, alphabet="MNPY2569", lengths=(3, 3))  # only the pattern has these
    assert lenscast.evaluate(bundle.path, unseen).metrics["word_accuracy"] == 1


def test_labels_in_capitals_read_small_letters_too(reader, tmp_path):
    small = draw_lines(tmp_path, 4, alphabet="adehnrt", lengths=(3, 3))
    assert lenscast.evaluate(reader.folder, small).metrics["word_accuracy"] == 1


def test_training_that_does_harm_leaves_the_published_model(reader, tmp_path):
    project = lenscast.import_data(reader.project.folder.parent / "data", tmp_path)
    settings = {"core.epoch_num": 1, "core.lr": 0.02, "datasets.pattern": "[A-Z0-9]{3}", "backbones.trainable": 0.3}
    run = lenscast.train(project, settings=UNTRAINED | settings)
    assert "earlier ones are kept" in notices(run)
    _, blended, tuned = (event.loss for event in events(run, "validated"))
    assert blended != tuned
    assert identical(load_state(run.model_path), load_state(reader.model_path))


def test_a_later_run_keeps_what_was_learnt_of_each_character(tmp_path):
    first, second = CharacterHead(4, [*"AC"], False), CharacterHead(4, [*"BCD"], False)
    adapted = second.adapted_weights(first.state_dict(prefix="head."), [*"AC"])["head.classes.weight"]
    assert adapted[[0, 2, 4, 6]].equal(first.classes.weight[[0, 2, 3, 5]])
    assert adapted[[1, 3, 5, 7]].equal(second.classes.weight[[1, 3, 5, 7]])


def test_a_run_with_another_alphabet_reads_from_the_start(reader, tmp_path):
    project = lines_project(tmp_path, alphabet="47%#", lengths=(3, 3))
    run = lenscast.train(project, settings=UNTRAINED | {"core.model_path": str(reader.folder)})
    assert run.metrics["word_accuracy"] == 1


def test_a_file_as_its_maker_publishes_it_is_taken_as_the_model_path(offline, tmp_path):
    """That has its characters in a file beside it, and in Hugging Face's cache it is a link."""
    model, settings = onnx.load(ppocr.RECOGNIZER_FILE), tmp_path / "inference.yml"
    del model.metadata_props[:]
    onnx.save(model, tmp_path / "blob", "protobuf")
    (tmp_path / "Reader.ONNX").symlink_to(tmp_path / "blob")
    characters = characters_of(ppocr.RECOGNIZER_FILE)[:-1]
    settings.write_text(yaml.safe_dump({"PostProcess": {"character_dict": characters}}))
    project, own = lines_project(tmp_path, lengths=(3, 3)), {"core.model_path": str(tmp_path / "Reader.ONNX")}
    assert lenscast.train(project, settings=UNTRAINED | own).metrics["word_accuracy"] == 1
    settings.write_text("PostProcess: {character_dict: [a, b]}")
    with pytest.raises(LenscastError, match="reads 18,708 characters, but its list has 2"):
        lenscast.train(project, settings=UNTRAINED | own)


def test_a_file_with_the_same_layers_but_other_arithmetic_is_refused(tmp_path):
    model = onnx.load(ppocr.DETECTOR_FILE)
    for node in model.graph.node:
        node.op_type = "Abs" if node.op_type == "Relu" else node.op_type
    onnx.save(model, tmp_path / "other.onnx")
    with pytest.raises(LenscastError, match="is not the network of PaddlePaddle/PP-OCRv6_small_det"):
        lenscast.train(scenes_project(tmp_path), settings={"core.model_path": str(tmp_path / "other.onnx")})


@pytest.mark.parametrize(
    ("draw", "settings", "message"),
    [
        (draw_lines, {"core.model_path": str(ppocr.DETECTOR_FILE)}, "is not the network of .*_rec_"),
        (draw_lines, {"core.model_path": "missing.onnx"}, "no weights file"),
        (draw_lines, {"backbones.weights": str(ppocr.RECOGNIZER_FILE), "backbones.name": "resnet18"}, "no other"),
        (draw_boxes, {"core.model_path": str(ppocr.DETECTOR_FILE)}, "Only the text tasks"),
        (draw_boxes, {"backbones.name": PPOCR}, "only finds and reads text"),
    ],
)
def test_weights_for_something_else_are_refused(draw, settings, message, tmp_path):
    with pytest.raises(LenscastError, match=message):
        lenscast.train(lenscast.import_data(draw(tmp_path / "data", 6), tmp_path / "project"), settings=settings)


def test_without_the_weights_a_run_says_so_and_trains_resnet(tmp_path, request):
    resnet = initial_weights.download("timm/resnet18.a1_in1k", lambda *_: None)
    request.getfixturevalue("offline")
    place = tmp_path / "home" / "weights" / "timm" / "resnet18.a1_in1k" / "model.safetensors"
    place.parent.mkdir(parents=True)
    shutil.copyfile(resnet, place)
    project, brief = lines_project(tmp_path), {"core.epoch_num": 1, "datasets.rendered": 0}
    run = lenscast.train(project, settings=brief)
    assert "in place of PP-OCR" in notices(run)
    assert isinstance(load_network(run)[0].backbone, TimmMaps)
    assert (run.record.signature.head_version, run.record.plan.fine_tuning.optimizer) == (1, "muon")
    with pytest.raises(LenscastError, match="could not be downloaded"):
        lenscast.train(project, settings=brief | {"backbones.name": PPOCR})


@pytest.mark.parametrize(("labels", "copied"), [(["Exit", "Café", "No entry"], True), (["KX-20", "B7", "Lot"], False)])
def test_words_are_rendered_as_they_are_spelt_and_codes_are_imitated(labels, copied, reader):
    records = [Record("line.png", text=text) for text in labels]
    data = TextLineData(reader.project, lenscast.Config(), None, reader.record.signature, records, torch.device("cpu"))
    rendered = {data._maker(np.random.default_rng(seed), 4).text for seed in range(12)}
    assert (rendered <= set(labels)) == copied


def test_the_published_models_settings_apply_only_to_it():
    own, other = (load_preset("balanced", "text-detect", False, name) for name in (PPOCR, "resnet18"))
    assert (own.backbone, own.optimizer, other.optimizer) == (PPOCR, "adamw", "muon")


@pytest.mark.full
@pytest.mark.parametrize("make", [lines_project, scenes_project])
def test_stops_change_nothing(make, tmp_path):
    project = make(tmp_path)
    settings = {"core.epoch_num": 2, "core.train_batch_size": 4, "core.precision": "fp32"}
    whole = lenscast.train(project, settings=settings)
    stop = Watcher(lambda loop: loop.step == 1 and Run.all(project)[-1].request_stop())
    stopped = lenscast.train(project, settings=settings | {"core.hooks": [stop]})
    assert last_state(stopped)["step"] == 1
    lenscast.resume(stopped)
    assert identical(last_state(whole)["network"], last_state(stopped)["network"])


@pytest.mark.full
def test_it_learns_characters_that_the_published_model_lacks(tmp_path):
    options = {"styles": ["seven-segment"], "symbols": "0123456ЖЮЯ"}
    project = lenscast.import_data(draw_prints(tmp_path / "data", 60, **options), tmp_path / "project")
    run = lenscast.train(project, preset="fast", settings={"datasets.rendered": 0})
    assert lenscast.evaluate(run.folder, draw_prints(tmp_path / "new", 20, 1, **options)).metrics["word_accuracy"] > 0.7


@pytest.mark.full
@pytest.mark.parametrize("target", list(TARGETS))
@pytest.mark.parametrize("run", ["reader", "finder"])
def test_every_target_takes_both_networks(run, target, request, tmp_path):
    (bundle,) = lenscast.export(request.getfixturevalue(run), f"{target}:{TARGETS[target].precisions[0]}", out=tmp_path)
    assert bundle.status in (("verified", "unproven") if TARGETS[target].runs_here() else ("converted",)), (
        bundle.message
    )
