"""Settings written in Python, from a run's start to its later use."""

import pytest

import lenscast
from lenscast import LenscastError, Run
from lenscast.project.trust import trust
from lenscast.runs.lifecycle import NAMED_SCRIPT, create_run, create_run_like
from support.training import TINY_NET, identical, last_state, notices, train_tiny

ONCE = {"core.epoch_num": 1}


def test_a_script_sees_its_neighbours_and_runs_once(shapes_project, tmp_path):
    (tmp_path / "beside_the_script.py").write_text("SIDE = 16")
    (tmp_path / "trial.py").write_text(
        f"{TINY_NET}import pathlib, beside_the_script\nconfig.core.image_size = beside_the_script.SIDE\n"
        "with open(pathlib.Path(__file__).with_name('marks'), 'a') as marks: marks.write('x')"
    )
    run = lenscast.train(shapes_project, config=tmp_path / "trial.py", settings=ONCE)
    assert (tmp_path / "marks").read_text() == "x"
    (tmp_path / "trial.py").unlink()
    again = lenscast.resume(create_run_like(Run(run.folder)))
    assert (tmp_path / "marks").read_text() == "xx"
    assert identical(last_state(run), last_state(again))  # so its network was seeded too


def test_a_fault_names_the_users_file_and_line(shapes_project, tmp_path):
    (tmp_path / "trial.py").write_text("x = 1\n1 / 0")
    with pytest.raises(LenscastError, match=r"trial\.py, line 2: ZeroDivisionError"):
        lenscast.train(shapes_project, config=tmp_path / "trial.py")
    assert Run.all(shapes_project) == []


def test_a_named_script_does_not_vouch_for_a_copy_in_another_project(shapes_project, tmp_path):
    (tmp_path / "trial.py").write_text(TINY_NET)
    lenscast.train(shapes_project, config=tmp_path / "trial.py", settings=ONCE)
    (shapes_project.folder / "config.py").write_text(TINY_NET)
    with pytest.raises(LenscastError, match="lenscast trust"):
        lenscast.train(shapes_project, settings=ONCE)


def test_runs_are_found_wherever_output_dir_put_them(shapes_project, tmp_path):
    (shapes_project.folder / "config.py").write_text(f"{TINY_NET}config.core.output_dir = 'output'")
    trust(shapes_project)
    (tmp_path / "deep" / "disk").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "deep" / "disk")
    first = lenscast.train(shapes_project, settings=ONCE)
    second = lenscast.train(
        shapes_project, settings=ONCE | {"core.output_dir": tmp_path / "link", "core.model_path": first.name}
    )
    assert [run.folder for run in Run.all(shapes_project)] == [
        shapes_project.folder / "output" / "001-balanced",
        tmp_path / "deep" / "disk" / "002-balanced",
    ]
    assert Run.find(shapes_project, "2").folder == second.folder


def test_a_run_made_before_its_script_ran_says_why_it_is_not_in_output_dir(shapes_project):
    (shapes_project.folder / "config.py").write_text(f"{TINY_NET}config.core.output_dir = 'output'")
    trust(shapes_project)
    run = lenscast.resume(create_run(shapes_project, ONCE))  # as the window and the queue make it
    assert run.folder.parent.name == "runs" and "cannot take core.output_dir" in notices(run)


def test_a_users_script_may_be_named_like_a_runs_copy(shapes_project, tmp_path):
    (tmp_path / NAMED_SCRIPT).write_text(TINY_NET)
    assert create_run(shapes_project, script=tmp_path / NAMED_SCRIPT).record.script == str(tmp_path / NAMED_SCRIPT)


def test_feature_is_free_form(shapes_project):
    config, seen = lenscast.config.new(), []
    config.feature.optics = lenscast.config.AttrDict(focus=3)
    config.feature.weights = {0: 1.5}

    class Reading(lenscast.Trainer):
        def hooks(self):
            seen.append((self.config.feature.optics.focus, self.config.feature.weights))
            return []

    train_tiny(shapes_project, {"core.trainer": Reading}, config=config)
    assert seen == [(3, {0: 1.5})]


def test_the_program_that_gave_a_network_can_use_the_run(shapes_project, shapes):
    run = train_tiny(shapes_project)
    assert lenscast.evaluate(run).metrics == run.metrics
    assert len(lenscast.predict(run, shapes / "disc")) == 20
