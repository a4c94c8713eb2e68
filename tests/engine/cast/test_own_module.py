import pytest
import torch
from torch import nn

import lenscast
from lenscast import LenscastError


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


def test_scripting_keeps_the_branch_that_a_trace_loses(shapes, tmp_path):
    module, options = Branching(), {"out": tmp_path, "size": (24, 16), "classes": ["disc", "bar", "dash"]}
    (traced,) = lenscast.export_module(module, shapes, "torchscript", **options)
    (scripted,) = lenscast.export_module(
        module, shapes, "torchscript", **options, settings={"cast.torchscript_mode": "script"}
    )
    assert (traced.status, scripted.status) == ("failed", "verified")
    assert module.training and module.linear.weight.requires_grad
    model = lenscast.load(scripted.path)
    assert (model.classes, model.signature.input.shape) == (options["classes"], (3, 16, 24))


def test_a_branch_inside_a_trained_network_is_kept_too(shapes_project):
    settings = {"backbones.net": Branching(), "core.image_size": 16, "core.epoch_num": 0}
    run = lenscast.train(
        shapes_project, settings=settings | {"cast.torchscript": True, "cast.torchscript_mode": "script"}
    )
    assert [bundle["status"] for bundle in run.record.findings["bundles"]] == ["verified"]


@pytest.mark.parametrize(
    ("module", "options", "words"),
    [
        ("model.pt", {}, "should be a torch.nn.Module, not str"),
        (nn.Linear(5, 3), {}, r"fails on a batch of shape \(2, 3, 16, 16\)"),
        (nn.Flatten(), {}, r"shape \(2, 3\), and gives \(2, 768\)"),
        (Branching(), {"classes": ["x", "y", "z"]}, "no samples, of the classes of Branching"),
        (Branching(), {"classes": ["bar", "bar", "disc"]}, "named twice"),
    ],
)
def test_a_module_that_does_not_fit_its_data_is_refused(shapes_project, tmp_path, module, options, words):
    with pytest.raises(LenscastError, match=words):
        lenscast.export_module(module, shapes_project, out=tmp_path / "out", size=16, **options)
    assert not (tmp_path / "out").exists()
