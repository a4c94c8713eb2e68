import importlib
import linecache
import sys

import numpy as np
import pytest
import torch
from torch import nn

import lenscast
from lenscast import LenscastError
from lenscast.cast.scripting import branches_on_input
from lenscast.config.script import read_script
from support.drawing import draw_boxes, draw_lines, draw_masks, draw_scenes


class Branching(nn.Module):
    """Takes one path for pictures with much in their middle row, and another for the rest."""

    def __init__(self):
        super().__init__()
        self.norm, self.linear = nn.BatchNorm2d(3), nn.Linear(3, 3)

    def forward(self, images):
        rows = []
        for image in self.norm(images):
            outputs = self.linear(image.mean((1, 2)))
            rows.append(outputs if bool(image[:, 8].mean() > -0.5) else -outputs)
        return torch.stack(rows)


@pytest.mark.parametrize("mode", ["trace", "script"])
def test_a_branch_that_a_trace_would_lose_is_kept(shapes, tmp_path, mode):
    module, options = Branching(), {"out": tmp_path, "size": (24, 16), "classes": ["disc", "bar", "dash"]}
    (bundle,) = lenscast.export_module(
        module, shapes, "torchscript", **options, settings={"cast.torchscript_mode": mode}
    )
    assert bundle.status == "verified"
    assert module.training and module.linear.weight.requires_grad
    model = lenscast.load(bundle.path)
    assert (model.classes, model.signature.input.shape) == (options["classes"], (3, 16, 24))


class RareBranch(nn.Module):
    """No picture takes the first branch, so verification cannot see that it is lost."""

    def forward(self, images):
        means = images.mean((2, 3))
        if bool(means.max() > 50):
            return -means
        return means


class RareBranchInNumpy(nn.Module):
    def forward(self, images):
        means = images.mean((2, 3))
        return -means if np.max(means.numpy()) > 50 else means


def test_a_branch_that_no_sample_takes_is_kept_or_refused(shapes_project, tmp_path):
    for bundle in lenscast.export_module(RareBranch(), shapes_project, "torchscript,onnx", out=tmp_path, size=8):
        assert bundle.status == "verified", bundle.message
        outputs = lenscast.load(bundle.path).backend.run(np.full((1, 3, 8, 8), 99, np.float32))
        assert outputs["output"].tolist() == [[-99] * 3]
    for bundle in lenscast.export_module(RareBranchInNumpy(), shapes_project, "torchscript,onnx", out=tmp_path, size=8):
        assert bundle.status == "failed" and "branches on the values of its input" in bundle.message


def written_into_zeros(images):
    zeros = torch.zeros(2)
    zeros[0] = images.sum()
    return zeros.tolist()


@pytest.mark.parametrize(
    ("forward", "branches"),
    [
        (lambda images: images * images.max().item(), True),
        (lambda images: torch.equal(images[0], images[1]), True),
        (lambda images: len(images[images > 0]), True),
        (lambda images: (images.nonzero() + 1).shape[0], True),
        (written_into_zeros, True),
        (lambda images: images if images.shape[1] == 3 and int(images.size(2)) > len(images) else None, False),
        (lambda images: images if torch.ones(1).sum() > 0 else None, False),
        (lambda images: torch.where(images > 0, images, 0)[images > 1].sum(), False),
    ],
)
def test_only_reading_the_inputs_values_counts_as_a_branch(forward, branches):
    assert branches_on_input(forward, torch.randn(2, 3, 4, 4)) == branches


def painter():
    """Red is a disc and blue a square, as they are drawn."""
    module = nn.Conv2d(3, 3, 1)
    module.weight.data = torch.tensor([[0.0, 0, 0], [9, 0, 0], [0, 0, 9]])[..., None, None]
    module.bias.data = torch.tensor([6.0, 0, 0])
    return module


def test_a_segmenter_is_scored_on_its_masks(tmp_path):
    data, plain = draw_masks(tmp_path / "data", 10), {"mean": (0, 0, 0), "std": (1, 1, 1)}
    (bundle,) = lenscast.export_module(painter(), data, out=tmp_path, size=(96, 64), **plain)
    assert (bundle.status, bundle.metrics["miou"]) == ("verified", 1)
    assert lenscast.load(bundle.path).predict(data / "images" / "0-000.png")["regions"]


@pytest.mark.parametrize(
    ("draw", "module", "metric"),
    [
        (draw_boxes, nn.Conv2d(3, 7, 8, 8), "map50"),
        (draw_scenes, nn.Conv2d(3, 1, 2, 2), "hmean"),
        (draw_lines, nn.Sequential(nn.Conv2d(3, 11, (32, 4), 4), nn.Flatten(2)), "word_accuracy"),
    ],
)
def test_other_tasks_take_a_module_with_their_outputs(draw, module, metric, tmp_path):
    project = lenscast.import_data(draw(tmp_path / "data", 20), tmp_path / "project")
    (bundle,) = lenscast.export_module(module, project, out=tmp_path, size=(96, 32))
    assert (bundle.status, bundle.metric) == ("verified", metric)
    with pytest.raises(LenscastError, match=r"shape \(2, \d+, (height, width|steps)\), and gives \(2, 3, 32, 96\)"):
        lenscast.export_module(nn.Identity(), project, out=tmp_path, size=(96, 32))


def test_a_tables_module_takes_its_numbers_as_they_stand(tmp_path):
    rows = np.random.default_rng(0).integers(0, 90, (50, 2))
    (tmp_path / "rows.csv").write_text("b,town,gap,a\n" + "".join(f"{b},Ely,{b - a},{a}\n" for a, b in rows))
    module = nn.Linear(2, 1, bias=False)
    module.weight.data = torch.tensor([[1.0, -1]])
    project = lenscast.import_data(tmp_path / "rows.csv", tmp_path / "project", target="gap")
    (bundle,) = lenscast.export_module(module, project, out=tmp_path)
    assert (bundle.status, bundle.metrics["rmse"]) == ("verified", 0)
    assert lenscast.load(bundle.path).predict({"a": 2, "b": 7}) == {"value": 5}


MEANS = """
import torch

class Means(torch.nn.Module):
    def forward(self, images):
        means = images.mean((2, 3))
        return {factor} * means if bool(means.sum() > {bar}) else -means
"""


@pytest.mark.full
def test_a_module_that_was_edited_and_loaded_again_is_exported_as_it_now_is(shapes_project, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for factor in 2, 30:
        (tmp_path / "edited.py").write_text(MEANS.format(factor=factor, bar=-1e9))
        importlib.invalidate_caches()
        module = importlib.import_module("edited").Means()
        assert lenscast.export_module(module, shapes_project, out=tmp_path, size=8)[0].status == "verified"
        del sys.modules["edited"]


def test_a_notebooks_module_is_scripted_from_its_cell(shapes_project, tmp_path, monkeypatch):
    source, names = MEANS.format(factor=2, bar=0), {"__name__": "__main__"}
    monkeypatch.setitem(linecache.cache, "<cell>", (len(source), None, source.splitlines(True), "<cell>"))
    exec(compile(source, "<cell>", "exec"), names)
    options = {"out": tmp_path, "size": 8, "settings": {"cast.torchscript_mode": "script"}}
    (bundle,) = lenscast.export_module(names["Means"](), shapes_project, "torchscript", **options)
    assert "prim::If" in str(torch.jit.load(f"{bundle.path}/model.pt").graph)


ELSEWHERE = """
import os, torch, lenscast

class Elsewhere(torch.nn.Module):
    maker = os.getpid()

    def forward(self, images):
        assert not (torch.jit.is_tracing() and os.getpid() == self.maker)
        return images.mean((2, 3))

config = lenscast.config.new()
config.backbones.net = Elsewhere()
"""


def test_a_class_from_config_py_is_traced_in_the_child(shapes_project, tmp_path):
    (tmp_path / "config.py").write_text(ELSEWHERE)
    module = read_script(tmp_path / "config.py", tmp_path)["backbones"]["net"]
    assert lenscast.export_module(module, shapes_project, out=tmp_path, size=8)[0].status == "verified"


def test_a_module_that_cannot_be_pickled_is_exported_all_the_same(shapes_project, tmp_path):
    module = nn.Sequential(nn.Flatten(), nn.utils.parametrizations.weight_norm(nn.Linear(192, 3)))
    assert lenscast.export_module(module, shapes_project, out=tmp_path, size=8)[0].status == "verified"


def test_a_branch_inside_a_trained_network_is_kept_too(shapes_project):
    settings = {"backbones.net": Branching(), "core.image_size": 16, "core.epoch_num": 0}
    run = lenscast.train(shapes_project, settings=settings | {"cast.torchscript": True})
    assert [bundle["status"] for bundle in run.record.findings["bundles"]] == ["verified"]


@pytest.mark.parametrize(
    ("module", "options", "words"),
    [
        ("model.pt", {}, "should be a torch.nn.Module, not str"),
        (nn.Linear(5, 3), {}, r"fails on a batch of shape \(2, 3, 16, 16\)"),
        (nn.Flatten(), {}, r"shape \(2, 3\), and gives \(2, 768\)"),
        (nn.AdaptiveMaxPool2d(1, return_indices=True), {}, "gives a tuple. Wrap it"),
        (Branching(), {"size": None}, "Give `size`"),
        (Branching(), {"classes": ["x", "y", "z"]}, "no samples, of the classes of Branching"),
        (Branching(), {"classes": ["bar", "bar", "disc"]}, "named twice"),
    ],
)
def test_a_module_that_does_not_fit_its_data_is_refused(shapes_project, tmp_path, module, options, words):
    with pytest.raises(LenscastError, match=words):
        lenscast.export_module(module, shapes_project, out=tmp_path / "out", **{"size": 16} | options)
    assert not (tmp_path / "out").exists()
