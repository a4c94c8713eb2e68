import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from PIL import Image

import lenscast
from drawing import QUICK
from lenscast import LenscastError
from lenscast.cast.history import exports_of
from lenscast.cast.targets import onnx as onnx_target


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
    convert = onnx_target.convert

    def faulty(conversion, path):
        convert(conversion, path)
        model = onnx.load(path)
        change(model)
        onnx.save(model, path)

    monkeypatch.setattr(onnx_target, "convert", faulty)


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
        (lambda model: reorder(model, "output", 1, [1, 0, 2]), "int8", "INT8 loses 69.2 points"),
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
    (folder / "bundle.json").write_text(json.dumps({**manifest, "format_version": 2}))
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
    [({"targets": "onxx"}, "Did you mean 'onnx'"), ({"targets": "torchscript", "precision": "int8"}, "as fp32")],
)
def test_an_impossible_export_is_refused_beforehand(fitted_run, options, words):
    with pytest.raises(LenscastError, match=words):
        lenscast.export(fitted_run, **options)
