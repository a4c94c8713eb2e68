"""A detector of small objects trains on crops, which pays for a larger input."""

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from PIL import Image, ImageDraw

import lenscast
from lenscast import Config
from lenscast.backbones.base import Backbone
from lenscast.labels.records import Record, Shape
from lenscast.labels.task_spec import TASKS
from lenscast.models.load import load_network
from lenscast.training.recipes.cached_maps import CachedMapsRecipe
from lenscast.training.recipes.end_to_end import JointStage


def records_with(*classes, count=60):
    """Each class is a name, a side in pixels, the range of its left edges, and how many images have one."""
    rng, records = np.random.default_rng(0), []
    for number in range(count):
        places = [
            (name, side, rng.uniform(*lefts), rng.uniform(0, 640 - side))
            for name, side, lefts, n in classes
            if number < n
        ]
        shapes = [Shape(name, [x, y, x + side, y + side]) for name, side, x, y in places]
        records.append(Record(f"{number}.png", shapes=shapes, width=640, height=640))
    return records


SPECKS = "speck", 30, (0, 610), 60


def detector():
    return TASKS["detect"].task(Config(), ["speck", "other"])


@pytest.mark.parametrize(
    ("classes", "side", "crop"),
    [
        ([SPECKS], 512, 224),
        ([SPECKS], 288, None),  # a crop would save little
        ([SPECKS, ("other", 200, (0, 440), 60)], 512, 288),
        ([SPECKS, ("other", 400, (0, 240), 2)], 512, None),  # however rare, a large class has to fit
        ([SPECKS, ("other", 30, (0, 290), 60)], 512, None),  # it may be a speck that lies on the left
        ([], 512, None),
    ],
)
def test_a_crop_holds_the_objects_of_every_class(classes, side, crop):
    assert detector().crop_side(records_with(*classes), side) == crop


@pytest.fixture
def project(tmp_path):
    for folder in "images", "labels":
        (tmp_path / "data" / folder).mkdir(parents=True)
    for number in range(10):
        x, y, picture = 20 + 33 * number, 20 + 33 * (3 * number % 10), Image.new("RGB", (352, 352), (20 * number,) * 3)
        ImageDraw.Draw(picture).rectangle((x - 12, y - 12, x + 11, y + 11), "red")
        picture.save(tmp_path / "data" / "images" / f"{number}.png")
        (tmp_path / "data" / "labels" / f"{number}.txt").write_text(f"0 {x / 352} {y / 352} {24 / 352} {24 / 352}")
    safetensors.torch.save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "weights.safetensors")
    project = lenscast.import_data(tmp_path / "data", tmp_path / "project")
    backbone = {"backbones.name": "test_resnet", "backbones.weights": str(tmp_path / "weights.safetensors")}
    project.configure({"core.image_size": 352, **backbone})
    return project


@pytest.mark.parametrize(("epochs", "min_images", "is_fine_tuned"), [(2, 0, False), (4, 0, True), (4, 50, False)])
def test_fine_tuning_needs_a_budget_of_enough_whole_pictures(project, monkeypatch, epochs, min_images, is_fine_tuned):
    def budget(recipe, plan):
        return epochs * len([*project.index.records("train")]) * JointStage.cost(plan, 0.67).training / plan.seen

    monkeypatch.setattr(CachedMapsRecipe, "_budget_gflop", budget)
    monkeypatch.setattr(Backbone, "min_finetune_images", min_images)
    plan = lenscast.train(project).record.plan
    assert plan.seen < 0.5 and bool(plan.fine_tuning) == is_fine_tuned


def test_the_head_trains_on_cached_crops_and_validates_on_whole_pictures(project):
    run = lenscast.train(project, settings={"core.epoch_num": 1, "backbones.trainable": 0})
    assert (run.record.plan.crop, run.record.signature.input.shape) == ((224, 224), (3, 352, 352))
    sizes = {np.load(file).size for file in project.cache.glob("maps/*")}
    assert min(sizes) / max(sizes) == pytest.approx(run.record.plan.seen, abs=0.01)

    network, signature = load_network(run)
    inputs = signature.input.normalised([np.array(Image.open(each.path)) for each in project.index.records("train")])
    with torch.no_grad():
        deepest = network.eval().backbone(torch.from_numpy(inputs)).maps[-1]
        standardised = network.head.pyramid.makers["32"][0](deepest)
    assert standardised.mean((0, 2, 3)).abs().max() < 0.01
