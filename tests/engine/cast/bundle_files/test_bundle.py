import gc
import html
import json
import shutil
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

import lenscast
from lenscast.cast.bundle_files.filling import Case
from lenscast.cast.result import Exported
from support.small_bundles import NAMES, scene, small_bundle


@pytest.fixture
def bundle(tmp_path):
    return small_bundle(tmp_path / "bundle")


def zipped(bundle, inside=None):
    root = bundle.parent if inside else bundle
    return Path(shutil.make_archive(bundle.parent / "sent ü", "zip", root, inside))


@pytest.mark.parametrize("inside", [None, "bundle"])
def test_a_zip_answers_as_its_folder_did_and_leaves_nothing_behind(inside, bundle, tmp_path, monkeypatch):
    expected, archive = lenscast.load(bundle).predict(scene()), zipped(bundle, inside)
    with zipfile.ZipFile(archive, "a") as packed:
        packed.writestr("__MACOSX/bundle/bundle.json", "junk")
    shutil.rmtree(bundle)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    model = lenscast.load(archive)
    gc.collect()
    assert model.predict(scene()) == expected and any(scratch.rglob("model.onnx"))
    del model
    gc.collect()
    assert not any(scratch.iterdir())


def test_a_zip_that_is_not_one_whole_bundle_is_named(bundle, tmp_path):
    def refused(archive, reason):
        with pytest.raises(lenscast.LenscastError, match=reason) as caught:
            lenscast.load(archive)
        assert str(archive) in str(caught.value)

    archive = zipped(bundle)
    archive.write_bytes(archive.read_bytes()[:-100])
    refused(archive, "cut short")
    (bundle / "model.onnx").write_bytes(b"junk")
    refused(zipped(bundle), "model.onnx is missing or has changed")
    small_bundle(bundle / "another")
    refused(zipped(bundle), "holds 2 bundles")
    for path in bundle.rglob("bundle.json"):
        path.unlink()
    refused(zipped(bundle), "has no bundle.json")


@pytest.mark.parametrize("name", ["model.onnx", "card.html"])
def test_a_changed_or_missing_file_is_caught(name, bundle):
    for damage in (lambda path: path.write_bytes(path.read_bytes() + b" "), Path.unlink):
        damage(bundle / name)
        with pytest.raises(lenscast.LenscastError, match=f"{name} is missing or has changed"):
            lenscast.load(bundle)


def test_reordered_classes_are_caught_but_another_layout_and_an_edited_example_are_not(bundle):
    path = bundle / "bundle.json"
    stored = json.loads(path.read_bytes())
    path.write_text(json.dumps(stored, indent=4), encoding="utf-8-sig", newline="\r\n")
    (bundle / "example.py").write_text("mine")
    assert lenscast.load(bundle).classes == NAMES
    path.write_text(json.dumps(stored | {"classes": NAMES[::-1]}))
    with pytest.raises(lenscast.LenscastError, match=r"bundle\.json is missing or has changed"):
        lenscast.load(bundle)


def test_a_bundle_that_only_runs_on_its_device_points_to_its_card(tmp_path):
    cases = [Case(np.zeros((1, 3, 64, 96), np.float32), {"output": np.zeros((1, 2), np.float32)}, {"output": 0.1})]
    with pytest.raises(lenscast.LenscastError, match=r"card\.html says how"):
        lenscast.load(small_bundle(tmp_path / "bundle", cases=cases, target="tnn"))


def test_the_card_gives_the_figures_and_keeps_names_as_text(tmp_path):
    figures = {"metrics": {"accuracy": 0.912}, "checkpoint_metrics": {"accuracy": 0.92}, "agreement": 0.985}
    figures |= {"samples": 1200, "latency_ms": 4.25, "computer": "A <chip>", "bytes": 44_700_000}
    card = (small_bundle(tmp_path / "bundle", **_verdict("verified", NAMES[0], **figures)) / "card.html").read_text()
    assert "<script" not in card and "<chip" not in card
    for text in (*NAMES, "Verified", "91.2%", "92.0%", "98.5%", "1,200", "4.25 ms", "A <chip>", "44.7 MB", "96 × 64"):
        assert text in html.unescape(card)


def test_a_failed_bundle_has_a_card_that_says_why_and_no_example(tmp_path):
    bundle = small_bundle(tmp_path / "bundle", **_verdict("failed", "It loses 9 points."))
    assert {path.name for path in bundle.iterdir()} == {"model.onnx", "bundle.json", "card.html"}
    assert "Failed</b><br>It loses 9 points." in (bundle / "card.html").read_text()


def _verdict(status, message, **figures):
    result = Exported(target="onnx", precision="fp32", path="", status=status, message=message, **figures)
    return {"verification": result.model_dump(exclude={"path"})}
