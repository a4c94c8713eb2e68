"""A network with two outputs, in every target."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import lenscast
from lenscast import LenscastError
from lenscast.cast.isolation import IsolatedCaller
from lenscast.cast.target import convert
from lenscast.cast.targets import TARGETS


class TwoOutputs(nn.Module):
    """The extra output comes first, is much smaller than the main one, and is computed on the way to it."""

    def __init__(self, name="heat"):
        super().__init__()
        torch.manual_seed(0)
        self.name = name
        self.first, self.second, self.last = nn.Conv2d(3, 8, 3), nn.Conv2d(8, 4, 1), nn.Linear(4, 3)
        self.last.weight.data *= 1000

    def forward(self, images):
        heat = self.second(self.first(images).relu())
        return {self.name: heat, "output": self.last(heat.mean((2, 3)))}


@pytest.mark.full
def test_every_target_gives_both_outputs(shapes_project, tmp_path):
    import coremltools

    module, inputs = TwoOutputs(), torch.randn(3, 3, 8, 8) / 2
    targets = [*TARGETS, "onnx:fp16", "onnx:int8", "torchscript:int8", "ncnn:int8"]
    bundles = lenscast.export_module(
        module, shapes_project, targets, out=tmp_path, size=8, settings={"cast.max_loss": 1}
    )
    assert [bundle.message for bundle in bundles if bundle.status == "failed"] == []
    expected = {name: values.detach().numpy() for name, values in module(inputs).items()}
    for bundle in (bundle for bundle in bundles if TARGETS[bundle.target].runs_here()):
        outputs = lenscast.load(bundle.path).backend.run(inputs.numpy())
        assert outputs.keys() == expected.keys(), bundle.target
        for name, values in expected.items():
            allowed = (1e-4 if bundle.precision == "fp32" else 0.2) * float(np.abs(values).max())
            assert outputs[name] == pytest.approx(values, abs=allowed), (bundle.target, bundle.precision, name)

    folders = {bundle.target: Path(bundle.path) for bundle in bundles}
    assert (folders["tnn"] / "model.tnnproto").read_text().splitlines()[3] == '"heat output ,"'
    described = coremltools.utils.load_spec(str(folders["coreml"] / "model.mlpackage")).description.output
    shapes = {each.name: list(each.type.multiArrayType.shape) for each in described}
    assert shapes == {"heat": [1, 4, 6, 6], "output": [1, 3], "label": [], "label_probs": []}


@pytest.mark.parametrize(("precision", "offset"), [("fp32", 0.01), ("fp16", 0.1)])
def test_a_fault_in_the_extra_output_alone_fails(shapes_project, tmp_path, monkeypatch, precision, offset):
    def faulty(self, message, function, *arguments):
        result = call(self, message, function, *arguments)
        if function is convert:
            model = onnx.load(arguments[-1])
            for node in model.graph.node:
                for names in (node.input, node.output):
                    names[:] = ["exact" if name == "heat" else name for name in names]
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(offset, np.float32), "offset"))
            model.graph.node.append(onnx.helper.make_node("Add", ["exact", "offset"], ["heat"]))
            onnx.save(model, arguments[-1])
        return result

    call = IsolatedCaller.call
    monkeypatch.setattr(IsolatedCaller, "call", faulty)
    (bundle,) = lenscast.export_module(TwoOutputs(), shapes_project, "onnx", precision, out=tmp_path, size=8)
    assert (bundle.status, bundle.agreement) == ("failed", 1) and "outputs differ by" in bundle.message


@pytest.mark.parametrize("name", ["input", "heat map", 1])
def test_a_name_that_some_target_cannot_hold_is_refused(shapes_project, tmp_path, name):
    with pytest.raises(LenscastError, match="An output cannot be called"):
        lenscast.export_module(TwoOutputs(name), shapes_project, out=tmp_path, size=8)
