"""Instances, rotated boxes and keypoints, each from a folder to a verified export."""

import numpy as np
import pytest
import torch

import lenscast
from lenscast import Config, LenscastError, Run, Sample
from lenscast.backbones.base import Features
from lenscast.datasets.loading.samples import SampleReader
from lenscast.labels.records import Record, Shape
from lenscast.labels.rotated import RotatedBox
from lenscast.labels.task_spec import TASKS
from lenscast.models.box_targets import BOX_PLANES
from lenscast.runtime.metrics.evaluator import evaluator_for
from lenscast.tasks.rotated_detect import rectangle_errors
from support.drawn_objects import SIZE, draw_bars
from support.ideal_outputs import signature_of
from support.training import Watcher, events, identical, last_state

SMALL = {
    "backbones.name": "test_resnet",
    "backbones.pretrained": False,
    "core.precision": "fp32",
    "core.image_size": 96,
}
JOBS = {  # its main metric, what that must reach on new pictures, and the keys of an object
    "instance-segment": ("mask_map50", 0.7, {"area", "polygons"}),
    "rotated-detect": ("map50", 0.7, {"polygon", "angle"}),
    "detect": ("oks_map50", 0.6, {"points", "point_scores"}),
}


def project_of(task, folder, count):
    return lenscast.import_data(
        draw_bars(folder / "data", count, points=task == "detect"), folder / "project", task=task
    )


@pytest.mark.parametrize("task", JOBS)
def test_outputs_that_follow_the_loss_are_decoded_into_the_labels(task, tmp_path):
    """The outputs are optimised with no network, so this takes the targets, the loss and the decoder together."""
    project = project_of(task, tmp_path, 3)
    records, job = list(project.index.records()), project.spec.task(project.config, project.classes)
    fields = job.signature_fields(project, records) | {"head_version": project.spec.head_version}
    signature = signature_of(task, SIZE, project.classes).model_copy(update=fields)
    targets, criterion = job.targets(list(map(SampleReader(project), records)), signature), job.criterion()
    torch.manual_seed(0)
    features = Features(torch.zeros(3, 4), [torch.zeros(3, 4, 6, 6)])
    first = job.build_head(features, signature).eval()(features, torch.zeros(3, 3, *SIZE))
    outputs = {name: values.detach().requires_grad_() for name, values in first.items()}
    optimizer = torch.optim.Adam(outputs.values(), betas=(0.8, 0.9))
    for rate in np.geomspace(0.4, 0.01, 80):
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        criterion(outputs, targets).backward()
        optimizer.step()
    arrays = {name: values.detach().numpy() for name, values in outputs.items()}
    metrics = evaluator_for(signature).evaluate(records, [arrays]).metrics
    assert metrics[JOBS[task][0].removesuffix("50")] > 0.8
    assert metrics["precision"] == metrics["recall"] == 1
    empty = job.targets([Sample(np.zeros((*SIZE, 3), np.uint8))] * 3, signature)
    assert criterion(outputs, empty).isfinite()


@pytest.mark.parametrize("sides", [(60, 20), (30, 30)])
def test_the_loss_of_a_rotated_box_has_no_jump_at_any_angle(sides):
    task, signature = TASKS["rotated-detect"].task(Config(), ["a"]), signature_of("rotated-detect", SIZE, ["a"])
    samples = []
    for angle in range(-100, 101, 2):
        corners = RotatedBox(44, 44, *sides, angle).corners().astype(np.float32)
        boxes = np.concatenate([corners.min(0), corners.max(0)])[None]
        samples.append(
            Sample(np.zeros((*SIZE, 3), np.uint8), boxes=boxes, box_labels=np.zeros(1, int), polygons=[[corners]])
        )
    targets = task.targets(samples, signature)[:, BOX_PLANES:, 5, 5]
    errors = rectangle_errors(targets[:1].expand_as(targets), targets)
    assert errors.diff().abs().max() < 0.1 * errors.max()
    assert errors[90] < 0.01  # half a turn later


def test_instances_need_outlines():
    records = [Record(f"{number}.png", shapes=[Shape("a", [2, 2, 9, 9])], split="train") for number in range(2)]
    with pytest.raises(LenscastError, match="has an outline"):
        TASKS["instance-segment"].task(Config(), ["a"]).check_data(records)


@pytest.fixture(scope="module", params=JOBS)
def run(request, tmp_path_factory):
    project = project_of(request.param, tmp_path_factory.mktemp("bars"), 48)
    return lenscast.train(project, settings=SMALL | {"core.epoch_num": 20})


@pytest.mark.full
def test_it_learns_and_its_export_answers_alike(run, tmp_path):
    metric, least, keys = JOBS[run.task]
    (bundle,) = lenscast.export(run)
    assert (bundle.status, bundle.metric, events(run, "started")[0].metric) == ("verified", metric, metric)
    assert bundle.metrics[metric] == pytest.approx(run.metrics[metric], abs=0.02)
    new = draw_bars(tmp_path / "new", 20, seed=1, points=run.task == "detect")
    assert lenscast.evaluate(bundle.path, new).metrics[metric] >= least
    answers = lenscast.predict(bundle.path, new)
    assert {frozenset(each) for answer in answers for each in answer["objects"]} == {
        frozenset({"label", "score", "box"} | keys)
    }
    assert np.mean([len(answer["objects"]) for answer in answers]) == pytest.approx(2.5, abs=1)


@pytest.mark.full
@pytest.mark.parametrize("target", ["torchscript", "pt2", "openvino", "ncnn", "mnn", "tnn", "coreml"])
def test_every_target_holds_it(run, target, tmp_path):
    pytest.importorskip(
        {"openvino": "openvino", "ncnn": "ncnn", "mnn": "MNN", "coreml": "coremltools"}.get(target, "torch")
    )
    (bundle,) = lenscast.export(run, target, out=tmp_path)
    assert bundle.status == ("converted" if target in ("tnn", "coreml") else "verified"), bundle.message


@pytest.mark.full
@pytest.mark.parametrize("task", JOBS)
def test_stops_change_nothing(task, tmp_path):
    project, settings = project_of(task, tmp_path, 20), SMALL | {"core.epoch_num": 2}
    whole = lenscast.train(project, settings=settings | {"core.hooks": [Watcher(lambda loop: None)]})
    stop = Watcher(lambda loop: loop.step == 3 and Run.all(project)[-1].request_stop())
    run = lenscast.train(project, settings=settings | {"core.hooks": [stop]})
    assert run.status == "stopped"
    lenscast.resume(run)
    assert identical(last_state(run), last_state(whole))
