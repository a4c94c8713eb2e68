"""Every target, with every task and with a transformer, in its real runtime."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from packaging.requirements import Requirement

import lenscast
from lenscast import LenscastError
from lenscast.backbones import dinov2
from lenscast.cast.targets import TARGETS
from lenscast.cast.tolerances import MIN_SAMPLES
from lenscast.config.schema import Cast
from lenscast.runtime.backends.coreml import denormalise
from lenscast.runtime.signature import ImageInput
from support.drawing import QUICK, draw_boxes, draw_lines, draw_masks, draw_scenes

FLOAT16, FLOAT32 = 10, 11  # in Core ML's MIL.proto
RUNNABLE = ["onnx", "pt2", "torchscript", "openvino", "ncnn", "mnn"]
EVERY_PAIR = [f"{name}:{precision}" for name in TARGETS for precision in TARGETS[name].precisions]
TILED = {"datasets.tile": 48, "datasets.region": (0.05, 0, 1, 0.9), "core.image_size": 64}
JOBS = {
    "detect": (draw_boxes, TILED),
    "segment": (draw_masks, TILED),
    "text-detect": (draw_scenes, {"core.image_size": 64, "datasets.read_text": False}),
    "text-recognize": (draw_lines, {"datasets.rendered": 0}),
}


def assert_proven(bundles):
    """As far as their samples can prove them."""
    ran = ["verified" if each.precision == "fp32" or each.samples >= MIN_SAMPLES else "unproven" for each in bundles]
    wanted = [own if TARGETS[each.target].runs_here() else "converted" for own, each in zip(ran, bundles, strict=True)]
    failures = [f"{each.target} {each.precision}: {each.message}" for each in bundles if each.status == "failed"]
    assert [bundle.status for bundle in bundles] == wanted, "\n".join(failures)


def assert_all_proven(run, pairs, max_loss):
    """A barely trained run may lose `max_loss` at a lower precision, but at fp32 only what any run may."""
    lower = [pair for pair in pairs if pair.endswith(("fp16", "int8"))]
    bundles = lenscast.export(run, [pair for pair in pairs if pair not in lower])
    bundles += lenscast.export(run, lower, settings={"cast.max_loss": max_loss})
    assert_proven(bundles)
    return bundles


def run_of(task, folder, **settings):
    if task == "regress":
        rows = np.random.default_rng(0).uniform(0, 9, (200, 2))
        (folder / "rows.csv").write_text("a,b,sum\n" + "".join(f"{a},{b},{a + b}\n" for a, b in rows))
        project = lenscast.import_data(folder / "rows.csv", folder / "project", target="sum")
        return lenscast.train(project, settings={"core.epoch_num": 10})
    draw, own = JOBS[task]
    project = lenscast.import_data(draw(folder / "data", 12), folder / "project", task=task)
    return lenscast.train(project, settings=QUICK | {"core.precision": "fp32", "core.epoch_num": 4} | own | settings)


@pytest.fixture
def two_blocks(monkeypatch):
    monkeypatch.setattr(dinov2, "_DEPTH", 2)
    monkeypatch.setattr(dinov2, "_TAPS", (0, 1))


@pytest.fixture(scope="module")
def reduced(fitted_run, tmp_path_factory):
    pairs = [pair for pair in EVERY_PAIR if not pair.startswith(("coreml", "tnn")) and not pair.endswith("fp32")]
    bundles = lenscast.export(fitted_run, ["onnx", *pairs], out=tmp_path_factory.mktemp("exports") / "für [a, b]")
    return {f"{bundle.target}:{bundle.precision}": bundle for bundle in bundles}


def test_lower_precisions_hold_and_are_smaller(reduced):
    assert_proven(list(reduced.values()))
    for bundle in reduced.values():
        share = {"fp32": 1, "fp16": 0.65, "int8": 0.5}[bundle.precision]
        share += 0.1 * (bundle.target == "openvino")  # its graph is text, and as large as these few weights
        assert bundle.bytes <= share * reduced["onnx:fp32"].bytes, bundle
        assert bundle.metrics["accuracy"] == bundle.checkpoint_metrics["accuracy"] > 0.9


def test_the_runtimes_load_no_torch_and_print_nothing(reduced, shapes):
    code = (
        "import json, sys, lenscast; labels = [lenscast.load(path).predict(sys.argv[1])['label'] for path in"
        " sys.argv[2:]]; print(json.dumps([labels, list({'torch', 'MNN.tools'} & set(sys.modules))]))"
    )
    paths = [reduced[f"{name}:int8"].path for name in ("openvino", "ncnn", "mnn")]
    printed = subprocess.check_output([sys.executable, "-c", code, shapes / "disc" / "0-000.png", *paths], text=True)
    assert json.loads(printed) == [["disc"] * 3, []]


@pytest.mark.skipif(TARGETS["tensorrt"].runs_here(), reason="this computer builds the engine")
def test_tensorrt_gets_its_precision_in_the_graph(reduced):
    bundle = reduced["tensorrt:int8"]
    assert (bundle.status, bundle.latency_ms, bundle.provider) == ("converted", None, "CPUExecutionProvider")
    graph = onnx.load(f"{bundle.path}/model.onnx").graph
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    zeros = [stored[node.input[2]] for node in graph.node if node.op_type.endswith("uantizeLinear")]
    assert len(zeros) > 30
    assert all(zero.dtype == np.int8 and not zero.any() for zero in zeros)  # all that TensorRT accepts
    with pytest.raises(LenscastError, match="cannot be run here"):
        lenscast.load(bundle.path)


@pytest.mark.full
@pytest.mark.parametrize("task", [*JOBS, "regress"])
def test_each_task_is_verified_in_each_runtime(task, tmp_path):
    run = run_of(task, tmp_path)
    assert_all_proven(run, [*RUNNABLE, "onnx:int8"], 1)
    assert_proven(lenscast.export(run, "torchscript", settings={"cast.torchscript_mode": "script"}))


@pytest.mark.parametrize("mean", [(0.485, 0.456, 0.406), (0.5, 0.5, 0.5), (0, 0, 0)])
def test_core_ml_turns_a_padded_lines_pixels_into_the_checkpoints_input(mean):
    from lenscast.cast.targets.coreml import WithNormalisation

    seen = ImageInput(width=64, height=16, mean=mean, std=(0.2, 0.25, 0.3), fit="line")
    row = seen.prepare(np.random.default_rng(0).integers(0, 256, (16, 40, 3), np.uint8)).inputs
    assert row[..., :40].any(2).all() and not row[..., 40:].any()
    image = torch.from_numpy(denormalise(row, seen)).permute(2, 0, 1)[None].float()
    assert WithNormalisation(torch.nn.Identity(), seen, False)(image)[0].numpy() == pytest.approx(row, abs=1e-5)


@pytest.fixture
def transformer_run(two_blocks, shapes_project):
    settings = {"backbones.name": "dinov2-small", "core.image_size": 42, "core.epoch_num": 0}
    return lenscast.train(shapes_project, settings=QUICK | settings)


@pytest.mark.full
def test_a_transformer_exports_to_every_target(transformer_run):
    run = transformer_run
    with pytest.raises(LenscastError, match="takes only its own"):
        lenscast.export(run, settings={"cast.dynamic_size": True})
    pairs = [*RUNNABLE, "tensorrt", "tnn", "onnx:int8", "torchscript:int8", "ncnn:int8"]
    bundles = assert_all_proven(run, pairs, 0.2)
    assert all(bundle.bytes < 0.4 * bundles[0].bytes for bundle in bundles if bundle.precision == "int8")


def float32_operations(makers, name):
    """The types of the operations that lead to a tensor, back to the casts from 16 bits.

    The last is the head's linear layer, or an addition where the run has also switched on the detail branch.
    """
    operation = makers[name]
    if operation.type in ("cast", "const"):
        return set()
    assert operation.outputs[0].type.tensorType.dataType == FLOAT32, name
    sources = [argument.name for each in operation.inputs.values() for argument in each.arguments]
    return {operation.type}.union(*(float32_operations(makers, source) for source in sources))


@pytest.mark.full
def test_core_ml_keeps_a_classifiers_head_in_float32(transformer_run):
    import coremltools

    run = transformer_run
    (bundle,) = lenscast.export(run, "coreml:fp16")
    assert_proven([bundle])
    spec = coremltools.utils.load_spec(f"{bundle.path}/model.mlpackage")
    (picture,), (block,) = spec.description.input, spec.mlProgram.functions["main"].block_specializations.values()
    assert (picture.name, picture.type.imageType.width, spec.description.predictedFeatureName) == ("image", 42, "label")
    makers = {result.name: operation for operation in block.operations for result in operation.outputs}
    assert "linear" in (head := float32_operations(makers, "output")) and "softmax" not in head
    assert {
        result.type.tensorType.dataType for each in block.operations if each.type == "gelu" for result in each.outputs
    } == {FLOAT16}
    names = makers["label"].inputs["classes"].arguments[0].value.immediateValue.list.values
    assert [name.immediateValue.tensor.strings.values[0] for name in names] == run.classes


def test_a_detector_on_a_transformer_exports(two_blocks, tmp_path):
    run = run_of("detect", tmp_path, **{"backbones.name": "dinov2-small", "core.epoch_num": 1})
    assert_all_proven(run, ["onnx", "ncnn", "onnx:int8"], 1)


@pytest.mark.full
@pytest.mark.parametrize("task", [*JOBS, "regress"])
def test_each_task_at_the_other_precisions_and_targets(task, tmp_path):
    done = [*(f"{name}:fp32" for name in (*RUNNABLE, "tensorrt")), "onnx:int8", "tnn:fp16"]
    assert_all_proven(run_of(task, tmp_path), [pair for pair in EVERY_PAIR if pair not in done], 1)


@pytest.mark.full
@pytest.mark.parametrize("task", ["detect", "segment"])
def test_the_presets_transformer_exports_to_every_target(task, two_blocks, tmp_path):
    run = run_of(task, tmp_path, **{"backbones.name": "dinov2-small", "core.epoch_num": 1})
    assert_all_proven(run, [*TARGETS, *(f"{name}:int8" for name in RUNNABLE if name != "pt2")], 1)


def test_each_target_has_a_switch_and_an_extra_that_the_tests_install():
    extras = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    for target in map(TARGETS.__getitem__, TARGETS):
        assert Cast.model_fields[target.name].default is False
        assert set(target.needs.values()) <= {Requirement(each).name for each in extras.get(target.name, [])}
        assert not target.needs or target.name in extras["desktop"][0]
    assert "lenscast[desktop]" in extras["test"]
