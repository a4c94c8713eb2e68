import threading
from pathlib import Path

import pytest
import torch

import lenscast
from lenscast import LenscastError
from lenscast.config import AttrDict, fork, interpret, new, parse_assignments, reference, resolve
from lenscast.project.trust import NotTrusted, trust
from support.training import TINY_NET


def test_new_has_the_seven_sections_and_a_trainer_alias():
    config = new("MyTrain")
    assert set(dict(config)) == {"core", "datasets", "aug", "backbones", "loss", "cast", "feature"}
    config.core.MyTrain.epoch_num = 7
    config.core.MyTrain.device = torch.device("cpu")
    assert (config.core.epoch_num, config.core.device) == (7, "cpu")
    with pytest.raises(AttributeError):
        config.core.OtherTrain  # noqa: B018


def test_clone_is_deep_and_replaces_what_cannot_be_copied():
    original = AttrDict(numbers=[1], inner=AttrDict(lock=threading.Lock(), name="a"))
    twin = original.clone()
    twin.numbers.append(2)
    assert original.numbers == [1]
    assert twin.inner == {"lock": {}, "name": "a"}
    assert isinstance(twin.inner.lock, AttrDict)


def test_interpret_makes_the_path_exist():
    x = interpret("x.a.b")
    x.a.b.c = 1
    assert x == {"a": {"b": {"c": 1}}}


def test_fork_copies_only_the_named_sections():
    config = new()
    config.core.seed, config.aug.Rotate.degrees, config.datasets.balance = 3, 5, True
    forked = fork(config)
    forked.aug.Rotate.degrees = 9
    assert (forked.core.seed, forked.datasets.balance, config.aug.Rotate.degrees) == (0, True, 5)
    assert fork(config, sections=["core"]).core.seed == 3


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"core.epoch_nun": 1}, "Did you mean 'core.epoch_num'"),
        ({"aug.seed": 1}, "Did you mean 'core.seed'"),
        ({"seed": 1}, "Did you mean 'core.seed'"),
        ({"core.optimizer": "adam"}, "Did you mean 'adamw'"),
        ({"core.preset": "Fast"}, "Did you mean 'fast'"),
        ({"core.train_batch_size": 0}, "core.train_batch_size cannot be 0"),
        ({"core.minutes": float("nan")}, "core.minutes cannot be nan"),
    ],
)
def test_a_mistake_names_the_nearest_right_thing(settings, words):
    with pytest.raises(LenscastError, match=words):
        resolve(settings)


def test_a_mistyped_attribute_is_refused_at_once():
    with pytest.raises(LenscastError, match=r"core\.log_every"):
        new().core.log_evry = 3


def test_assignments_need_no_inner_quotes():
    layer = parse_assignments(["aug.chain=Rotate(degrees=5) => Flip@0.5", "core.ema=true", "core.checkpoint_suffix=12"])
    assert layer == {"aug.chain": "Rotate(degrees=5) => Flip@0.5", "core.ema": True, "core.checkpoint_suffix": "12"}


def test_each_layer_wins_over_those_before_it(shapes_project, tmp_path):
    shapes_project.configure({"core": {"seed": 1, "log_every": 1, "patience": 1, "warmup": 0.1}})
    script = TINY_NET + "config.core.log_every = config.core.patience = 2\nconfig.core.warmup = 0.2"
    (shapes_project.folder / "config.py").write_text(script)
    (tmp_path / "more.toml").write_text("\ufeff[core]\r\npatience = 3\r\nwarmup = 0.3\r\nepoch_num = 1\r\n", "utf-8")
    trust(shapes_project)
    core = lenscast.train(shapes_project, config=tmp_path / "more.toml", settings={"core.warmup": 0.4}).config.core
    assert (core.seed, core.log_every, core.patience, core.warmup) == (1, 2, 3, 0.4)


def test_a_projects_script_runs_only_once_trusted(shapes_project, tmp_path):
    (shapes_project.folder / "config.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(NotTrusted):
        lenscast.train(shapes_project)
    assert not (tmp_path / "ran").exists()


def test_a_fault_in_a_script_gives_its_line_and_leaves_no_run(shapes_project, tmp_path):
    (tmp_path / "own.py").write_text("from lenscast.config import new\nconfig = new()\nconfig.core.epochs_num = 1\n")
    with pytest.raises(LenscastError, match=r"line 3.*core\.epoch_num"):
        lenscast.train(shapes_project, config=tmp_path / "own.py")
    assert lenscast.Run.all(shapes_project) == []


def test_the_reference_page_is_current():
    assert (Path(__file__).parents[3] / "docs" / "settings.md").read_text(encoding="utf-8") == reference.page()
