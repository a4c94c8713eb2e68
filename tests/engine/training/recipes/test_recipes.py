"""A task chooses its recipe and its presets by its kinds, and a new recipe needs only a class and a registration."""

from dataclasses import replace

import pytest
import torch
from torch import nn

import lenscast
from lenscast.labels.task_spec import TASKS, InputKind, LabelKind, RecipeKind
from lenscast.models.network import Head
from lenscast.runs.presets import load_preset
from lenscast.tasks.regress import Regress
from lenscast.training.recipes import RECIPES
from lenscast.training.recipes.base import Recipe
from support.drawing import QUICK, draw_boxes
from support.training import checkpoints, events, last_state, train_tiny


@pytest.fixture
def register(monkeypatch):
    return lambda registry, name, entry: monkeypatch.setitem(registry._entries, name, entry)


@pytest.fixture
def table_project(tmp_path):
    rows = "\n".join(f"{size},{size * 7 % 11},{3 * size + size * 7 % 11}" for size in range(60))
    (tmp_path / "rows.csv").write_text(f"size,age,price\n{rows}")
    return lenscast.import_data(tmp_path / "rows.csv", tmp_path / "project", target="price")


class LeastSquares(Recipe):
    def fit(self, context, validator, initial):
        positions, linear = range(len(context.train)), context.network.eval().head.linear
        (inputs,) = context.train.inputs([positions])
        features = validator.inference(lambda part: context.network.backbone(part).summary, inputs)
        linear.weight.data = (features.double().pinverse(1e-3).float() @ context.train.targets(positions)).T
        linear.bias.data.zero_()
        validator.validate("head")
        return {}


def test_a_recipe_without_gradients_gives_a_model_that_predicts(table_project, register):
    register(RECIPES, "least squares", LeastSquares)
    register(TASKS, "regress", replace(TASKS["regress"], recipe="least squares"))
    run = lenscast.train(table_project, "fast")
    assert (run.status, events(run, "stepped"), checkpoints(run)) == ("finished", [], [])
    assert run.metrics["rmse"] < 10
    assert lenscast.load(run).predict({"size": 30, "age": 1})["value"] == pytest.approx(91, abs=15)


class TwoOutputs(Head):
    def __init__(self, width):
        super().__init__()
        self.linear = nn.Linear(width, 3)

    def forward(self, features, inputs):
        values = self.linear(features.summary)
        return {"output": values[:, :1], "bounds": values[:, 1:]}


def test_a_network_with_several_outputs_trains_and_validates(table_project, monkeypatch):
    forms = set()

    def criterion(outputs, targets):
        forms.add((torch.is_grad_enabled(), *((name, each.shape[1]) for name, each in outputs.items())))
        return (outputs["output"] - targets).square().mean() + (outputs["bounds"] - targets).abs().mean()

    monkeypatch.setattr(Regress, "head", lambda self, features, signature: TwoOutputs(features.summary.shape[1]))
    settings = {"loss.criterion": criterion, "core.epoch_num": 30, "core.val_batch_size": 4}
    run = lenscast.train(table_project, settings=settings)
    assert forms == {(training, ("output", 1), ("bounds", 2)) for training in (True, False)}
    assert run.metrics["rmse"] < events(run, "validated")[0].metrics["rmse"] / 2


@pytest.mark.parametrize("preset", ["fast", "balanced", "accurate"])
@pytest.mark.parametrize(
    ("kinds", "donor"),
    [
        ((RecipeKind.CACHED_MAPS, InputKind.IMAGE, LabelKind.MASK), "segment"),
        ((RecipeKind.CACHED_MAPS, InputKind.IMAGE, LabelKind.TEXT_LINES), "detect"),
        ((RecipeKind.END_TO_END, InputKind.IMAGE, LabelKind.BOXES), "text-detect"),
        ((RecipeKind.LINEAR_PROBE, InputKind.IMAGE, LabelKind.VALUE), "classify"),
        ((RecipeKind.LINEAR_PROBE, InputKind.TABLE, LabelKind.CLASS), "regress"),
        (("memory bank", InputKind.IMAGE, LabelKind.MASK), "segment"),
    ],
)
def test_a_task_without_presets_takes_those_of_the_most_similar_task(register, preset, kinds, donor):
    register(TASKS, "new", replace(TASKS["classify"], **dict(zip(("recipe", "input", "label"), kinds, strict=True))))
    own, donors = (load_preset(preset, task, on_gpu=True) for task in ("new", donor))
    assert own.model_dump(exclude={"backbone"}) == donors.model_dump(exclude={"backbone"})
    assert own.backbone == ("resnet18" if donor == "text-detect" else donors.backbone)  # PP-OCR is for text alone


def test_every_recipe_scales_its_default_rates_alike_for_sgd(shapes_project, tmp_path):
    boxes = lenscast.import_data(draw_boxes(tmp_path / "data", 8), tmp_path / "boxes")
    for project in shapes_project, boxes:
        sgd, adamw = (
            lenscast.train(project, settings=QUICK | {"core.optimizer": name, "core.epoch_num": 1, "aug.chain": ""})
            for name in ("sgd", "adamw")
        )
        assert sgd.record.plan.fine_tuning.lr == pytest.approx(10 * adamw.record.plan.fine_tuning.lr)


def test_checkpoints_name_the_hooks_as_earlier_releases_did(shapes_project):
    run = train_tiny(shapes_project, {"core.ema": True, "core.qat": True, "core.epoch_num": 1})
    names = "Pace0", "Reporter0", "Rounding0", "Averaging0", "Validation0", "Checkpoints0", "Resting0"
    assert tuple(last_state(run)["loop"]["hooks"]) == names
