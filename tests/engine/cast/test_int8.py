"""INT8 that loses too much: mended where a few layers are to blame, and failed where they are not."""

import itertools
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from torch import nn

import lenscast
from lenscast.cast.int8.calibration import QuantizableLayer
from lenscast.cast.int8.qdq import bias_correction
from lenscast.cast.int8.sensitivity import float_fallbacks
from lenscast.cast.isolation import IsolatedCaller
from lenscast.cast.target import convert
from lenscast.cast.targets.ncnn import quantize_files
from lenscast.core.errors import ConversionError
from support.drawing import QUICK, draw_shapes


@pytest.fixture
def colours(tmp_path):
    rng = np.random.default_rng(0)
    for name, colour in {"blue": (90, 90, 150), "red": (150, 90, 90)}.items():
        (tmp_path / "data" / name).mkdir(parents=True)
        for number in range(20):
            pixels = colour + rng.integers(-20, 20, (8, 8, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "data" / name / f"{number}.png")
    return tmp_path / "data"


class RedOrBlue(nn.Module):
    """One channel between `widen` and `narrow` is so large that INT8 leaves nothing of the others."""

    def __init__(self):
        super().__init__()
        self.first, self.widen, self.narrow = nn.Conv2d(3, 4, 5, padding=2), nn.Conv2d(4, 4, 1), nn.Conv2d(4, 4, 1)
        self.second, self.last = nn.Conv2d(4, 4, 5, padding=2), nn.Linear(4, 2)
        for layer in self.first, self.widen, self.narrow, self.second:
            nn.init.dirac_(layer.weight), nn.init.zeros_(layer.bias)
        self.widen.bias.data[3], self.narrow.weight.data[3] = 5000, 0
        self.last.weight.data = torch.tensor([[-1.0, 0, 1, 0], [1, 0, -1, 0]])
        nn.init.zeros_(self.last.bias)

    def forward(self, images):
        return self.last(self.second(self.narrow(self.widen(self.first(images)).clamp(min=-9))).mean((2, 3)))


def test_the_sensitive_layers_alone_stay_in_float(colours, tmp_path):
    bundles = lenscast.export_module(
        RedOrBlue(), colours, "onnx,torchscript,ncnn", "int8", out=tmp_path / "out", size=8
    )
    for bundle in bundles:
        assert (bundle.status, bundle.metrics["accuracy"]) == ("verified", 1), bundle.message
        assert {"narrow"} <= set(bundle.float_layers) <= {"narrow", "widen"}
        assert "in float" in bundle.message


def test_a_later_attempt_that_breaks_leaves_the_figure(colours, tmp_path, monkeypatch):
    def only_once(self, doing, function, *arguments):
        if function is convert and next(tries):
            raise ConversionError("It broke.")
        return call(self, doing, function, *arguments)

    call, tries = IsolatedCaller.call, itertools.count()
    monkeypatch.setattr(IsolatedCaller, "call", only_once)
    (bundle,) = lenscast.export_module(RedOrBlue(), colours, "onnx", "int8", out=tmp_path / "out", size=8)
    assert (bundle.status, bundle.metrics["accuracy"]) == ("failed", 0.5)
    assert bundle.message.startswith("INT8 loses 50.0 points") and bundle.message.endswith("It broke.")


class Functional(nn.Module):
    def __init__(self):
        super().__init__()
        self.kernel, self.last = nn.Parameter(torch.randn(4, 3, 3, 3)), nn.Linear(4, 2)

    def forward(self, images):
        return self.last(nn.functional.conv2d(images, self.kernel).mean((2, 3)))


def test_a_model_that_stays_in_float_is_no_int8(colours, tmp_path):
    (bundle,) = lenscast.export_module(Functional(), colours, "torchscript", "int8", out=tmp_path / "out", size=8)
    assert bundle.status == "failed" and "None of its layers" in bundle.message

    (tmp_path / "model.param").write_text("7767517\n1 1\nInput in0 0 1 in0\n")
    (tmp_path / "model.bin").touch()
    with pytest.raises(ConversionError, match="None of its layers"):
        quantize_files(tmp_path / "model.param", tmp_path / "model.bin", onnx.GraphProto(), SimpleNamespace(layers=[]))


def test_calibrating_on_black_images_fails_with_the_figure(tmp_path):
    project = lenscast.import_data(draw_shapes(tmp_path / "data"), tmp_path / "project")
    run = lenscast.train(project, settings=QUICK | {"core.epoch_num": 0})
    for record in project.index.records("train"):
        Image.new("RGB", (48, 48)).save(record.path)
    (bundle,) = lenscast.export(run, precision="int8")
    assert bundle.status == "failed"
    assert f"accuracy is {bundle.metrics['accuracy']:.1%}" in bundle.message
    assert "core.qat" in bundle.message and "all alike" in bundle.message


def test_at_most_half_of_the_work_goes_back_to_float():
    noise = {
        QuantizableLayer(name, "Conv", "", 0, work): size
        for name, work, size in [("a", 10, 6), ("b", 70, 3), ("c", 20, 0.5)]
    }
    assert [[layer.name for layer in kept] for kept in float_fallbacks(noise)] == [["a"], ["a", "c"]]


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_drift_is_what_the_error_in_the_weights_does_to_a_mean_input(groups):
    error, means = torch.randn(8, 4 // groups, 3, 3), torch.randn(4)
    moved = nn.functional.conv2d(means[None, :, None, None].expand(1, 4, 3, 3), error, groups=groups)
    assert bias_correction(error.numpy(), means.numpy()) == pytest.approx(moved.flatten().numpy(), abs=1e-4)
