"""torch.export's format, and what happens on a PyTorch that has dropped TorchScript."""

import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import lenscast
from lenscast import LenscastError
from lenscast.doctor import converters
from lenscast.runtime.backends import availability


@pytest.fixture(scope="module")
def bundles(fitted_run, tmp_path_factory):
    return lenscast.export(fitted_run, "pt2,torchscript", out=tmp_path_factory.mktemp("exports") / "für [tests]")


@pytest.mark.parametrize("rows", [1, 2, 7])
def test_plain_torch_runs_a_batch_of_any_size(bundles, fitted_run, rows):
    assert bundles[0].status == "verified", bundles[0].message
    inputs = torch.rand(rows, *fitted_run.record.signature.input.shape)
    with Path(bundles[0].path, "model.pt2").open("rb") as file, torch.no_grad():
        outputs = torch.export.load(file).module()(inputs)
    for name, expected in lenscast.load(fitted_run).run(inputs.numpy()).items():
        assert np.allclose(outputs[name], expected, atol=1e-3)


def test_the_file_holds_no_sample_and_no_path(bundles):
    with zipfile.ZipFile(Path(bundles[0].path, "model.pt2")) as packed:
        assert not any(each.file_size for each in packed.infolist() if "sample_inputs" in each.filename)
        assert not any(b".py" in packed.read(name) for name in packed.namelist() if name.endswith(".json"))


def test_without_torchscript_that_target_alone_is_refused(bundles, fitted_run, tmp_path, monkeypatch):
    for name in "trace", "script", "freeze", "save", "load":
        monkeypatch.delattr(torch.jit, name)
    with pytest.raises(LenscastError, match=r"no longer has TorchScript\. Export to pt2"):
        lenscast.export(fitted_run, "onnx,torchscript", out=tmp_path)
    assert not list(tmp_path.iterdir())
    with pytest.raises(LenscastError, match=r"cannot be run here.*no longer has TorchScript"):
        lenscast.load(bundles[1].path)
    assert "torchscript" in (refused := {each.target for each in converters() if each.unavailable})
    assert not refused & {"onnx", "pt2"}


@pytest.mark.parametrize(("version", "present"), [("2.15", True), ("2.16", False), ("3.0", False)])
def test_the_window_knows_it_from_the_version(version, present, monkeypatch):
    monkeypatch.delitem(sys.modules, "torch.jit")
    monkeypatch.setattr(availability, "installed_version", lambda package: version)
    assert (availability.why_no_torchscript() is None) == present
