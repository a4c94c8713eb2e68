"""The tests that run TNN need its source built by hand: $TNN must hold include/ and build/libTNN.so."""

import os
import shutil
import struct
import subprocess
from pathlib import Path

import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional

import lenscast
from lenscast.backbones.dinov2 import Block
from lenscast.cast.bundle_files.filling import Case
from lenscast.cast.graph import fold_constants
from lenscast.cast.targets.tnn.converter import write
from lenscast.core.errors import ConversionError
from support.small_bundles import assert_alike, only, printed, small_bundle


class Everything(nn.Module):
    """Uses each kind of layer that is written, on a picture that is not square."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 8, (3, 5), (1, 2), (1, 2)),
            nn.LeakyReLU(0.1),
            nn.BatchNorm2d(8),
            nn.MaxPool2d(3, 2, 1),
            nn.ConvTranspose2d(8, 6, 2, 2),
            nn.Hardswish(),
            nn.Conv2d(6, 6, 3, padding=(2, 1), dilation=2, groups=3, bias=False),
            nn.Upsample(scale_factor=2),
            nn.ZeroPad2d((0, 1, 1, 0)),
            nn.AvgPool2d(3, (2, 1), 1),
            nn.Upsample((6, 5), mode="bilinear"),
            nn.Conv2d(6, 128, 2, padding="same"),
            nn.ReLU(),
        )
        self.stem[2].running_mean.normal_()
        self.token, self.block, self.last = nn.Parameter(torch.randn(1, 1, 128)), Block(128), nn.Linear(384, 5)

    def forward(self, pixels):
        maps = self.stem(pixels)
        maps = maps * functional.hardsigmoid(functional.adaptive_avg_pool2d(maps, 1))
        tokens = self.block(torch.cat([self.token, maps.flatten(2).transpose(1, 2)], 1))
        first, rest = tokens[:, 0], tokens[:, 1::2]
        odd = (1 - first.sin() * first.cos()).clamp(0.7, 1.2).sqrt().log() + torch.minimum(-first.abs(), first.tanh())
        parts = [odd.exp().sigmoid() ** 3, functional.normalize(rest.amax(1)), rest.mean(1) / (2 + rest.sum(1) ** 2)]
        return self.last(torch.cat(parts, 1))


def graph_of(network, example, folder):
    names = {"input_names": ["input"], "output_names": ["output"]}
    torch.onnx.export(network.eval(), (example,), folder / "net.onnx", opset_version=17, dynamo=False, **names)
    return fold_constants(onnx.load(folder / "net.onnx"), example.shape)


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    torch.manual_seed(0)
    network, example = Everything().eval(), torch.randn(1, 3, 12, 20)
    with torch.no_grad():
        return graph_of(network, example, tmp_path_factory.mktemp("graph")), example.numpy(), network(example).numpy()


@pytest.fixture
def build():
    home = Path(os.environ.get("TNN", "TNN"))
    if not ((home / "build/libTNN.so").is_file() and shutil.which("g++")):
        pytest.skip("TNN has no package; build it from its source, and set TNN to its folder")
    flags = [f"-I{home}/include", f"-L{home}/build", f"-Wl,-rpath,{home}/build", "-lTNN"]
    return lambda folder, *words: subprocess.run(["g++", "-std=c++11", *words, *flags], cwd=folder, check=True)


def test_every_tensor_is_made_before_it_is_read_and_the_weights_fill_their_file(everything, tmp_path):
    write(everything[0], tmp_path / "model.tnnproto")
    lines = [line.strip('" ,').split() for line in (tmp_path / "model.tnnproto").read_text().splitlines()]
    assert " ".join(lines[1]) == "input 4 1 3 12 20 0" and lines[4] == [str(len(lines) - 5)]
    stored, made = (tmp_path / "model.tnnmodel").read_bytes(), {"input"}
    for _, _, count, _, *rest in lines[5:]:
        assert all(name in made or name.encode() in stored for name in rest[: int(count)])
        made.add(rest[int(count)])
    kinds = [line[0] for line in lines[5:]]
    assert "output" in made and "GELU" in kinds and struct.unpack_from("<I", stored) == (int(lines[0][3]),)
    write(everything[0], tmp_path / "half.tnnproto", half=True)
    assert 0.5 < (tmp_path / "half.tnnmodel").stat().st_size / len(stored) < 0.53


@pytest.mark.parametrize(
    "layer, words",
    [(nn.Softplus(), "no TNN layer for the network's Softplus"), (nn.ReflectionPad2d(1), "Pad that is not constant")],
)
def test_a_layer_that_cannot_be_written_is_named(layer, words, tmp_path):
    with pytest.raises(ConversionError, match=words):
        write(graph_of(layer, torch.zeros(1, 3, 4, 4), tmp_path), tmp_path / "model.tnnproto")


@pytest.mark.full
def test_tnn_itself_computes_every_layer_and_its_check_can_fail(everything, build, tmp_path):
    graph, example, expected = everything
    bundle = small_bundle(
        tmp_path / "bundle", cases=[Case(example, {"output": expected}, {"output": 1e-5})], target="tnn"
    )
    build(bundle, "check.cpp", "runner.cpp", "-o", "check_model")

    def check(half):
        write(graph, bundle / "model.tnnproto", half)
        done = subprocess.run([bundle / "check_model", bundle], capture_output=True, text=True)
        assert "differ by" in done.stdout, done.stdout + done.stderr
        return done.returncode, float(done.stdout.split("differ by ")[1].split(",")[0])

    assert check(half=False) == (0, pytest.approx(0, abs=1e-5))
    assert check(half=True) == (1, pytest.approx(0, abs=2e-3))


@pytest.mark.full
def test_a_runs_bundle_is_converted_and_then_proven_and_used_with_tnn(fitted_run, shapes, build, tmp_path):
    (result,) = lenscast.export(fitted_run, "tnn", out=tmp_path)
    assert result.status == "converted"
    build(result.path, "-shared", "-fPIC", "runner.cpp", "-o", "runner.so")
    (tmp_path / "packages").mkdir()
    python, files = only(tmp_path / "packages", "numpy", "cv2"), sorted(shapes.glob("*/0-000.png"))
    assert "Verified on this device" in python(f"{result.path}/check.py").stdout
    assert_alike(printed(python(f"{result.path}/example.py", *files)), lenscast.predict(fitted_run, files))
