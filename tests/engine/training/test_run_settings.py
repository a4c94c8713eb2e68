"""The keys that come from DeepVAC, and where a run's first weights come from."""

import subprocess

import pytest
import torch
from torch import nn

import lenscast
from lenscast import Hook, LenscastError
from support.drawing import QUICK, draw_shapes
from support.training import checkpoints, events, identical, last_state, tiny_net, train_tiny


def test_output_dir_log_dir_and_log_every(shapes_project):
    run = train_tiny(shapes_project, {"core.output_dir": "output", "core.log_dir": "log", "core.log_every": 4})
    assert run.folder.parent == shapes_project.folder / "output"
    assert "accuracy" in (shapes_project.folder / "log" / f"{run.name}.log").read_text(encoding="utf-8")
    assert [event.step for event in events(run, "stepped")] == [4, 8, 12]


def test_the_commit_and_a_dirty_tree_are_recorded(shapes_project):
    def git(*arguments):
        line = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.run(line, cwd=shapes_project.folder, check=True, capture_output=True, text=True).stdout

    git("init")
    git("add", "project.toml")
    git("commit", "-m", "Start")
    commit = git("rev-parse", "HEAD").strip()
    assert train_tiny(shapes_project).record.git == {"commit": commit, "dirty": False}
    shapes_project.configure({"core.seed": 5})
    assert train_tiny(shapes_project).record.git == {"commit": commit, "dirty": True}
    assert train_tiny(shapes_project, {"core.disable_git": True}).record.git is None


def test_save_num_keeps_that_many_in_each_epoch(shapes_project):
    run = train_tiny(shapes_project, {"core.save_num": 3})
    assert [path.stem.rpartition("_")[2] for path in checkpoints(run)] == ["2", "4", "6", "8", "10", "12"]


def test_checkpoint_suffix_goes_on_from_that_checkpoint(shapes_project):
    first = train_tiny(shapes_project, {"core.save_num": 3})
    second = train_tiny(shapes_project, {"core.checkpoint_suffix": f"{first.name}__step_4"})
    assert len(events(second, "stepped")) == 8
    assert identical(last_state(first)["network"], last_state(second)["network"])
    with pytest.raises(LenscastError, match=r"core\.lr cannot change"):
        train_tiny(shapes_project, {"core.checkpoint_suffix": f"{first.name}__step_4", "core.lr": 0.1})


def first_weights(project, settings):
    found = {}

    class First(Hook):
        def before_training(self, loop):
            found.update({name: value.clone() for name, value in loop.model.backbone.net.state_dict().items()})

    train_tiny(project, {**settings, "core.hooks": [First()], "core.epoch_num": 1})
    return found


@pytest.fixture
def stored(tmp_path):
    """Saves weights that differ from the tiny network's own, after a change."""

    def save(change=dict):
        values = {name: value + 0.01 for name, value in tiny_net().state_dict().items()}
        torch.save(change(values), tmp_path / "weights.pth")
        return {"core.model_path": tmp_path / "weights.pth"}, values

    return save


def test_model_path_loads_by_name(shapes_project, stored):
    settings, values = stored()
    assert identical(first_weights(shapes_project, settings), values)


def test_other_names_load_by_order_only_when_asked(shapes_project, stored):
    settings, values = stored(lambda values: {"extra": torch.ones(1), **{f"old.{k}": v for k, v in values.items()}})
    with pytest.raises(LenscastError, match="model_reinterpret_cast"):
        first_weights(shapes_project, settings)
    settings["core.model_reinterpret_cast"] = True
    with pytest.raises(LenscastError, match="cast_state_dict_strict"):
        first_weights(shapes_project, settings)
    assert identical(first_weights(shapes_project, {**settings, "core.model_path_omit_keys": ["extra"]}), values)


def test_a_shape_that_differs_can_be_passed_over(shapes_project, stored):
    settings, values = stored(lambda values: {**values, "3.bias": torch.ones(5)})
    found = first_weights(
        shapes_project, {**settings, "core.model_reinterpret_cast": True, "core.cast_state_dict_strict": False}
    )
    assert torch.equal(found["3.weight"], values["3.weight"])
    assert torch.equal(found["3.bias"], tiny_net()[3].bias)


@pytest.mark.parametrize(
    ("keys", "strict", "left"),
    [(["3.bias"], True, {"3.bias"}), (["3"], True, set()), (["3"], False, {"3.weight", "3.bias"})],
)
def test_net_omit_keys(shapes_project, stored, keys, strict, left):
    settings, values = stored()
    found = first_weights(shapes_project, {**settings, "core.net_omit_keys": keys, "core.net_omit_keys_strict": strict})
    assert {name for name in values if not torch.equal(found[name], values[name])} == left


def test_a_pickle_with_code_is_not_run(shapes_project, tmp_path):
    torch.save(nn.Linear(2, 2), tmp_path / "whole.pt")
    with pytest.raises(LenscastError, match="holds more than weights"):
        train_tiny(shapes_project, {"core.model_path": tmp_path / "whole.pt"})


def test_a_run_starts_from_another_with_its_backbone_and_size(shapes_project, fitted_run):
    run = lenscast.train(shapes_project, settings={"core.model_path": fitted_run.folder, "core.epoch_num": 1})
    assert (run.record.plan.backbone, run.record.plan.image_size) == ("test_resnet", 32)
    assert events(run, "validated")[0].metrics == fitted_run.metrics


def test_other_classes_get_a_new_head(fitted_run, tmp_path):
    project = lenscast.import_data(draw_shapes(tmp_path / "data", {"bar": 15, "disc": 15}), tmp_path / "project")
    run = lenscast.train(project, settings=QUICK | {"core.model_path": fitted_run.folder, "core.epoch_num": 0})
    assert (run.record.signature.classes, run.metrics["accuracy"]) == (["bar", "disc"], 1)
