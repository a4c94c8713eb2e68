import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from PIL import Image

import lenscast
from lenscast import LenscastError
from lenscast.cast import reference
from lenscast.cast.isolation import IsolatedCaller
from lenscast.cast.result import exports_of
from lenscast.cast.target import convert
from lenscast.cast.targets import TARGETS
from lenscast.cast.verification import measure
from lenscast.core.progress import silent
from lenscast.models import load
from lenscast.runtime.metrics.classification import ClassEvaluator
from lenscast.runtime.metrics.evaluation import Evaluation
from lenscast.runtime.model import Model
from support.drawing import QUICK


@pytest.fixture(scope="module")
def bundles(fitted_run, tmp_path_factory):
    return lenscast.export(fitted_run, "onnx, TorchScript", out=tmp_path_factory.mktemp("exports") / "für [tests]")


def test_each_target_is_reloaded_and_scored(fitted_run, bundles):
    checkpoint = lenscast.evaluate(fitted_run)
    assert [bundle.provider for bundle in bundles] == ["CPUExecutionProvider", "TorchScript on the CPU"]
    for bundle in bundles:
        assert (bundle.status, bundle.agreement, bundle.samples) == ("verified", 1, checkpoint.samples)
        assert bundle.max_abs_diff < 1e-3
        assert bundle.latency_ms > 0
        assert bundle.metrics == checkpoint.metrics == lenscast.evaluate(bundle.path).metrics


@pytest.mark.parametrize(("precision", "share"), [("fp16", 0.6), ("int8", 0.35)])
def test_lower_precisions_are_smaller_and_hold(fitted_run, bundles, tmp_path, precision, share):
    (bundle,) = lenscast.export(fitted_run, precision=precision, out=tmp_path)
    assert (bundle.status, bundle.precision) == ("verified", precision)
    assert bundle.bytes < share * bundles[0].bytes


def spoil(monkeypatch, change):
    """The real converter runs, and its file is then changed as a faulty converter would."""
    call = IsolatedCaller.call

    def faulty(self, doing, function, *arguments):
        result = call(self, doing, function, *arguments)
        if function is convert:
            model = onnx.load(arguments[-1])
            change(model)
            onnx.save(model, arguments[-1])
        return result

    monkeypatch.setattr(IsolatedCaller, "call", faulty)


def reorder(model, name, axis, order):
    """Puts a Gather behind the graph's input or before its output."""
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = ["inner" if each == name else each for each in names]
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(order), "order"))
    source, result = (name, "inner") if name == "input" else ("inner", name)
    gather = onnx.helper.make_node("Gather", [source, "order"], [result], axis=axis)
    model.graph.node.insert(0 if name == "input" else len(model.graph.node), gather)


def damage_a_weight(model):
    tensor = next(each for each in model.graph.initializer if len(each.dims) == 4)
    values = onnx.numpy_helper.to_array(tensor).copy()
    values.flat[0] += 1
    tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))


@pytest.mark.parametrize(
    ("change", "precision", "words"),
    [
        (lambda model: reorder(model, "input", 1, [2, 1, 0]), "fp32", "does not compute what the checkpoint does"),
        (lambda model: reorder(model, "output", 1, [1, 0, 2]), "fp32", "does not compute what the checkpoint does"),
        (lambda model: reorder(model, "output", 1, [1, 0, 2]), "int8", "INT8 loses"),
        (damage_a_weight, "fp32", "does not compute what the checkpoint does"),
        (lambda model: model.graph.node.pop(), "fp32", "its runtime cannot run it"),
    ],
)
def test_a_faulty_conversion_fails_in_plain_words(fitted_run, tmp_path, monkeypatch, change, precision, words):
    spoil(monkeypatch, change)
    (bundle,) = lenscast.export(fitted_run, precision=precision, out=tmp_path)
    assert bundle.status == "failed"
    assert words in bundle.message
    with pytest.raises(LenscastError, match="failed its check"):
        lenscast.load(bundle.path)


def test_a_metric_of_zero_does_not_excuse_a_broken_model(fitted_run, tmp_path, monkeypatch):
    monkeypatch.setitem(TARGETS._entries, "onnx", replace(TARGETS["onnx"], place="here"))  # where the patch holds
    monkeypatch.setattr(
        ClassEvaluator, "evaluate", lambda self, records, batches: list(batches) and nothing_right(records)
    )
    spoil(monkeypatch, lambda model: reorder(model, "output", 1, [1, 0, 2]))
    (bundle,) = lenscast.export(fitted_run, precision="int8", out=tmp_path)
    assert (bundle.status, bundle.metrics, bundle.checkpoint_metrics) == ("failed", {"accuracy": 0}, {"accuracy": 0})
    assert "strays from the checkpoint" in bundle.message


def nothing_right(rows):
    return Evaluation(samples=len(rows), metrics={"accuracy": 0})


def test_dense_outputs_are_compared_on_an_even_share_of_the_rows(fitted_run, bundles, monkeypatch):
    model, records = lenscast.load(bundles[0].path), list(fitted_run.project.index.records("val"))
    outputs = model.outputs([record.path for record in records])
    monkeypatch.setattr(reference, "KEPT_BYTES", sum(values[:4].nbytes for values in outputs.values()))
    kept = reference.Reference.of(model, records, records, silent)
    assert (kept.stride, kept.metrics) == (4, bundles[0].metrics)
    assert np.array_equal(kept.outputs["output"], outputs["output"][::4])
    inputs = np.zeros((1, *lenscast.load(bundles[0].path).signature.input.shape), np.float32)
    assert measure(Path(bundles[0].path), "onnx", [kept], inputs, bundles[0].model_copy(), "", silent).max_abs_diff == 0


def test_one_validation_sample_does_not_collapse_the_spread(fitted_run, bundles):
    model, index = lenscast.load(bundles[0].path), fitted_run.project.index
    train, val = list(index.records("train")), list(index.records("val"))
    one, every = (reference.Reference.of(model, records, train, silent).spreads["output"] for records in (val[:1], val))
    assert one > 0.7 * every


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_checkpoint_that_gives_no_numbers_is_refused(fitted_run, value):
    network, signature = load.load_network(fitted_run)
    network.head.bias.fill_(value)
    model, records = (
        Model(signature, load.TorchBackend(network, torch.device("cpu"))),
        list(fitted_run.project.index.records("val")),
    )
    with pytest.raises(LenscastError, match="NaN or infinite"):
        reference.Reference.of(model, records, records, silent)


def test_a_check_on_training_samples_says_so(fitted_run, tmp_path, monkeypatch):
    val = {record.path for record in fitted_run.project.index.records("val")}
    monkeypatch.setattr(ClassEvaluator, "can_score", lambda self, record: record.path not in val)
    (bundle,) = lenscast.export(fitted_run, out=tmp_path)
    assert (bundle.status, bundle.split) == ("verified", "train")
    for text in bundle.message, Path(bundle.path, "card.html").read_text(encoding="utf-8"):
        assert f"{bundle.samples} training samples" in text and "validation samples" not in text


def test_weights_that_do_not_fit_the_network_are_refused(fitted_run, tmp_path, monkeypatch):
    monkeypatch.setattr(load, "load_state", lambda path: {"other.weight": torch.zeros(1)})
    with pytest.raises(LenscastError, match="do not fit its network"):
        lenscast.export(fitted_run, out=tmp_path)


def test_a_moved_bundle_runs_without_torch(bundles, shapes, tmp_path):
    moved = shutil.copytree(bundles[0].path, tmp_path / "moved")
    code = (
        "import sys, lenscast; print(lenscast.load(sys.argv[1]).predict(sys.argv[2])['label'], 'torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, moved, shapes / "disc" / "0-000.png"], text=True)
    assert printed.split() == ["disc", "False"]


def test_a_changed_or_newer_bundle_is_refused(bundles, tmp_path):
    folder = shutil.copytree(bundles[0].path, tmp_path / "copy")
    with (folder / "model.onnx").open("ab") as file:
        file.write(b"\0")
    with pytest.raises(LenscastError, match="has changed"):
        lenscast.load(folder)
    manifest = json.loads((folder / "bundle.json").read_text())
    (folder / "bundle.json").write_text(json.dumps({**manifest, "format_version": 3}))
    with pytest.raises(LenscastError, match="newer Lenscast"):
        lenscast.load(folder)


def test_red_against_blue_in_wide_and_tall_pictures(tmp_path):
    """The colour lies at one end, which a centre crop would lose; and the names sort otherwise as numbers."""
    rng = np.random.default_rng(0)
    for name, colour in {"10": (200, 30, 30), "2": (30, 30, 200)}.items():
        (tmp_path / "data" / name).mkdir(parents=True)
        for number in range(12):
            pixels = rng.integers(90, 140, (30, 200, 3), np.uint8)
            pixels[:, :30] = colour
            Image.fromarray(pixels.swapaxes(0, number % 2)).save(tmp_path / "data" / name / f"{number}.png")
    project = lenscast.import_data(tmp_path / "data", tmp_path / "project")
    run = lenscast.train(project, settings=QUICK | {"core.epoch_num": 0, "cast.onnx": True, "cast.torchscript": True})
    expected = lenscast.predict(run, tmp_path / "data")
    assert [answer["label"] for answer in expected] == ["10"] * 12 + ["2"] * 12
    assert len(exports_of(project)) == 2
    for bundle in exports_of(project):
        answers = lenscast.predict(bundle.path, tmp_path / "data")
        assert [answer["scores"] for answer in answers] == [pytest.approx(e["scores"], abs=1e-4) for e in expected]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"targets": "onxx"}, "Did you mean 'onnx'"),
        ({"targets": " , "}, "Name a target"),
        ({"targets": "onnx,torchscript", "precision": "fp16"}, "as fp32 or int8, not as 'fp16'. Its bundles are made"),
        ({"targets": "onnx,coreml:int8"}, "only on a Mac"),
        ({"targets": "torchscript:int8", "settings": {"cast.torchscript_mode": "script"}}, "of a scripted model"),
        ({"settings": {"core.qat": True}}, "cannot change core.qat"),
        ({"settings": {"core": {"device": "cpu", "cast2cpu": True, "seed": 1}}}, "cannot change core.seed"),
        ({"targets": "onnx:int4"}, "not as 'int4'"),
        ({"targets": "tnn", "settings": {"cast.precision": "int8"}}, "TNN is exported as fp32 or fp16"),
    ],
)
def test_an_impossible_export_is_refused_beforehand(fitted_run, tmp_path, options, words):
    with pytest.raises(LenscastError, match=words):
        lenscast.export(fitted_run, **options, out=tmp_path)
    assert not list(tmp_path.iterdir())


def sides(value):
    return [side.dim_param or side.dim_value for side in value.type.tensor_type.shape.dim]


@pytest.mark.parametrize(
    ("settings", "precision", "shape"),
    [
        ({"opset": 14, "batch_size": 5}, "int8", [5, 3, 32, 32]),
        ({"opset": 20, "dynamic_size": True}, "fp32", ["batch", 3, "height", "width"]),
    ],
)
def test_opset_batch_and_size_are_as_chosen(fitted_run, tmp_path, settings, precision, shape):
    (bundle,) = lenscast.export(fitted_run, "onnx", precision, tmp_path, settings={"cast": settings})
    assert bundle.status == "verified", bundle.message
    model = onnx.load(f"{bundle.path}/model.onnx")
    onnx.checker.check_model(model)
    assert (model.opset_import[0].version, sides(model.graph.input[0])) == (settings["opset"], shape)


def test_the_command_takes_pairs_and_compares_them(fitted_run, tmp_path, lenscast_):
    status, printed, _ = lenscast_("export", fitted_run.folder, "--to", "onnx,onnx:int8", "--out", tmp_path)
    assert not status
    assert [line.split()[:4] for line in printed.splitlines()[-2:]] == [
        ["onnx", "fp32", "verified", "1"],
        ["onnx", "int8", "verified", "1"],
    ]
