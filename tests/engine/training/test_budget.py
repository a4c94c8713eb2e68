"""What a time budget decides. How well it keeps time is a benchmark."""

import pytest
import timm
import torch

import lenscast
from lenscast import Run
from lenscast.labels.records import Record
from lenscast.runs.plan import Plan
from lenscast.runs.presets import load_preset
from lenscast.training.recipes.linear_probe import LinearProbeRecipe
from support.drawing import QUICK
from support.training import events

FROZEN = {"backbones.name": "test_resnet", "core.image_size": 32}


@pytest.fixture
def resnet_weights(tmp_path):
    torch.manual_seed(0)
    torch.save(timm.create_model("test_resnet", zero_init_last=False).state_dict(), tmp_path / "weights.pth")
    return tmp_path / "weights.pth"


def stopping_when(project, due):
    return lambda event: due(event) and Run.all(project)[-1].request_stop()


def test_a_budget_decides_the_number_of_steps(shapes_project):
    settings = {key: value for key, value in QUICK.items() if key != "core.epoch_num"}
    run = lenscast.train(shapes_project, minutes=0.001, settings=settings)
    assert (run.status, run.has_model, len(events(run, "stepped"))) == ("finished", True, 1)


def test_cached_features_leave_the_budget_to_fine_tuning(shapes_project, resnet_weights):
    settings = FROZEN | {"backbones.weights": resnet_weights}
    lenscast.train(shapes_project, settings=settings | {"core.epoch_num": 0})
    stop = stopping_when(shapes_project, lambda event: getattr(event, "stage", "") == "fine-tune")
    run = lenscast.train(shapes_project, minutes=60, settings=settings, listener=stop)
    assert run.record.plan.fine_tuning.steps > 100


def test_a_run_that_starts_over_has_its_whole_budget_again(shapes_project, resnet_weights):
    settings = FROZEN | {"backbones.weights": resnet_weights, "core.epoch_num": 0, "aug.chain": ""}
    stop = stopping_when(shapes_project, lambda event: event.kind == "validated")
    run = lenscast.train(shapes_project, minutes=10, settings=settings, listener=stop)
    run.update(seconds=599)
    assert lenscast.resume(run).evaluation().samples == shapes_project.index.split_counts()["val"]


@pytest.mark.parametrize(("rarest", "seconds", "side"), [(500, 55, 168), (20, 55, 84), (500, 300, 224)])
def test_a_short_budget_takes_fewer_pictures_unless_a_class_needs_them_all(rarest, seconds, side):
    train = [Record("", label=str(number < rarest), width=500, height=400) for number in range(1000)]
    plan = Plan(backbone="dinov2-small", precision="fp32", batch_size=32, val_samples=250, speed=80)
    LinearProbeRecipe(lenscast.Config(), load_preset("fast", "classify", False)).adapt_to_time(plan, train, seconds)
    assert (plan.backbone, plan.image_size) == ("dinov2-small", side)
