"""A lower precision is called verified only on enough samples, none of which go into its bundle."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import lenscast
from lenscast.cast.destinations import recommend
from support.drawing import QUICK


def redder_or_bluer():
    module = nn.Sequential(
        nn.Conv2d(3, 3, 1, bias=False), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2, False)
    )
    nn.init.dirac_(module[0].weight)
    module[3].weight.data = torch.tensor([[-1.0, 0, 1], [1, 0, -1]])
    return module


def draw(folder, count, red, faint=False):
    """Faint ones are red or blue by one level in one pixel, which is less than INT8 keeps."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng([count, red, faint])
    for _ in range(count):
        pixels = rng.integers(140, 200, (64, 64, 1), np.uint8).repeat(3, 2)
        if faint:
            pixels[0, 0, 0 if red else 2] += 1
        else:
            pixels[..., 0 if red else 2] += 50
        Image.fromarray(pixels).save(folder / f"{rng.integers(1 << 60):x}.png")


def data(folder, training):
    for split, count in {"train": training // 2, "val": 1}.items():
        for name in "blue", "red":
            draw(folder / split / name, count, name == "red")
    return folder


def export(project, precision, out):
    plain = {"mean": (0, 0, 0), "std": (1, 0.1, 1)}  # green sets the step to which red and blue are rounded
    return lenscast.export_module(redder_or_bluer(), project, "onnx", precision, out=out, size=64, **plain)[0]


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_a_few_samples_prove_nothing(precision, tmp_path):
    bundle = export(data(tmp_path / "data", 6), precision, tmp_path)
    assert (bundle.status, bundle.samples) == ("unproven", 8)
    assert f"{precision.upper()} is not proven" in bundle.message
    assert recommend([bundle])[0] is None
    assert lenscast.load(bundle.path).predict(next(tmp_path.glob("data/val/red/*")))["label"] == "red"


def test_training_samples_make_enough(tmp_path):
    bundle = export(data(tmp_path / "data", 40), "int8", tmp_path)
    assert (bundle.status, bundle.samples) == ("verified", 42)
    assert "on 2 validation and 40 training samples" in bundle.message


def test_a_loss_that_two_validation_samples_hide_is_found(tmp_path):
    for name in "blue", "red":
        draw(data(tmp_path / "data", 20) / "train" / name, 10, name == "red", faint=True)
    bundle = export(tmp_path / "data", "int8", tmp_path)
    assert (bundle.status, bundle.metrics["accuracy"]) == ("failed", 1)
    assert "points on 40 training samples" in bundle.message


@pytest.mark.parametrize(("faint", "status"), [(False, "verified"), (True, "unproven")])
def test_unlabelled_samples_count_if_their_answers_stay(faint, status, tmp_path):
    project = lenscast.import_data(data(tmp_path / "data", 6), tmp_path / "project")
    draw(tmp_path / "new", 15, True, faint)
    draw(tmp_path / "new", 15, False, faint)
    bundle = export(lenscast.import_data(tmp_path / "new", project.folder), "int8", tmp_path)
    assert (bundle.status, bundle.unlabelled_samples) == (status, 30), bundle.message


def test_validation_samples_that_were_trained_on_are_not_scored(shapes_project):
    run = lenscast.train(shapes_project, settings=QUICK | {"core.epoch_num": 0})
    unseen, moved = len(list(shapes_project.index.records("val"))), list(shapes_project.index.records("train"))[:5]
    with shapes_project.index.db as db:
        db.executemany("UPDATE samples SET split = 'val' WHERE id = ?", [(record.id,) for record in moved])
    (bundle,) = lenscast.export(run)
    assert (bundle.samples, bundle.left_out) == (unseen, 5)
    assert lenscast.evaluate(bundle.path).samples == unseen


def test_the_check_for_the_device_holds_none_of_the_samples(fitted_run, shapes, tmp_path):
    (bundle,) = lenscast.export(fitted_run, "tnn", out=tmp_path)
    model = lenscast.load(fitted_run)
    real = model.prepare(shapes.glob("*/*.png"))
    for number in range(3):
        inputs, expected = (
            np.fromfile(f"{bundle.path}/check/{name}-{number}.bin", "<f4") for name in ("input", "expected")
        )
        assert np.corrcoef(inputs, real.reshape(len(real), -1))[0, 1:].max() < 0.7
        assert model.run(inputs.reshape(1, *real.shape[1:]))["output"][0] == pytest.approx(expected, abs=1e-3)
