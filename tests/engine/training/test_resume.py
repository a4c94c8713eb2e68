"""However a run is cut off, it ends bit for bit where an unbroken one does."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch

import lenscast
from lenscast import LenscastError, Run
from lenscast.datasets.edits import rename_class
from lenscast.models.state_file import load_state
from lenscast.runs.lifecycle import create_run
from lenscast.runs.run import training_command
from support.drawing import QUICK
from support.training import Watcher, checkpoints, events, identical, last_state, notices, tiny_net, train_tiny

EVERYTHING = {
    "core.epoch_num": 4,
    "core.train_batch_size": 8,
    "core.ema": True,
    "core.qat": True,
    "core.nominal_batch_factor": 2,
    "datasets.balance": True,
}


def same_end(first, second):
    return (
        identical(last_state(first), last_state(second))
        and identical(load_state(first.model_path), load_state(second.model_path))
        and first.metrics == second.metrics
    )


def stopping_at(project, *steps):
    return [Watcher(lambda loop: loop.step in steps and Run.all(project)[-1].request_stop())]


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_stops_within_epochs_change_nothing(shapes_project, precision):
    settings = {**EVERYTHING, "core.precision": precision}
    whole = train_tiny(shapes_project, {**settings, "core.hooks": stopping_at(shapes_project)}, norm=True)
    run = train_tiny(shapes_project, {**settings, "core.hooks": stopping_at(shapes_project, 1, 5, 6)}, norm=True)
    stops = 0
    while run.status == "stopped":
        assert run.has_model
        stops += 1
        lenscast.resume(run)
    assert stops == 3
    assert same_end(run, whole)


def test_a_stop_while_the_head_is_fitted_changes_nothing(shapes_project):
    settings = QUICK | {"backbones.trainable": 0, "core.epoch_num": 2}

    def stop(event):
        if event.kind == "validated":
            Run.all(shapes_project)[-1].request_stop()

    run = lenscast.train(shapes_project, settings=settings, listener=stop)
    assert (run.status, run.has_model) == ("stopped", True)
    lenscast.resume(shapes_project.folder)
    shutil.rmtree(shapes_project.cache)
    assert same_end(run, lenscast.train(shapes_project, settings=settings))


@pytest.mark.parametrize("damaged", [1, 2])
def test_a_damaged_checkpoint_falls_back_or_starts_over(shapes_project, damaged):
    whole = train_tiny(shapes_project, {**EVERYTHING, "core.hooks": stopping_at(shapes_project)}, norm=True)
    run = train_tiny(shapes_project, {**EVERYTHING, "core.hooks": stopping_at(shapes_project, 8)}, norm=True)
    assert len(checkpoints(run)) == 2
    for path in checkpoints(run)[-damaged:]:
        data = bytearray(path.read_bytes())
        data[-100] ^= 1
        path.write_bytes(data)
    run.live["core"]["hooks"] = stopping_at(shapes_project)
    lenscast.resume(run)
    assert "is damaged" in notices(run)
    assert events(run, "started")[-1].step == (6 if damaged == 1 else 0)
    assert same_end(run, whole)


@pytest.mark.skipif(os.name == "nt", reason="needs a limit on file size")
def test_a_full_disk_is_named_and_loses_nothing(shapes_project):
    import resource

    whole = train_tiny(shapes_project, {**EVERYTHING, "core.hooks": stopping_at(shapes_project)})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    filling = Watcher(lambda loop: loop.step == 4 and resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1])))
    run = lenscast.training.api.prepare(shapes_project, settings={**whole.record.overrides, **EVERYTHING})
    run.live = {**whole.live, "core": {"hooks": [filling]}}
    try:
        with pytest.raises(LenscastError, match="disk is full"):
            lenscast.resume(run)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert run.resumable
    run.live = whole.live
    assert same_end(lenscast.resume(run), whole)


def kill_and_resume(project, settings, pauses):
    run = create_run(project, settings)
    for pause in pauses:
        known = checkpoints(run)
        with subprocess.Popen(training_command(run)) as process:
            while checkpoints(run) == known and process.poll() is None:
                time.sleep(0.005)
            time.sleep(pause)
            process.kill()
        if run.status == "finished":
            break
        assert run.status == "interrupted"
    return lenscast.resume(run)


@pytest.mark.full
def test_a_kill_changes_nothing(shapes_project):
    settings = QUICK | EVERYTHING | {"core.epoch_num": 8, "core.save_seconds": 0.001}
    run = kill_and_resume(shapes_project, settings, [0.1])
    assert events(run, "started")[-1].step > 0
    assert same_end(run, lenscast.train(shapes_project, settings=settings))


@pytest.mark.full
def test_many_kills_change_nothing(shapes_project):
    settings = QUICK | EVERYTHING | {"core.epoch_num": 60, "core.save_seconds": 0.02}
    chance = random.Random(0)
    run = kill_and_resume(shapes_project, settings, [chance.uniform(0, 0.4) for _ in range(12)])
    assert len(events(run, "started")) > 6
    assert same_end(run, lenscast.train(shapes_project, settings=settings))


@pytest.mark.skipif(sys.platform == "win32", reason="SIGTERM cannot be caught there")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_shutdown_or_a_closed_terminal_saves_a_checkpoint_and_then_ends_the_program(shapes_project, name):
    number = getattr(signal, name)
    hooks = [Watcher(lambda loop: loop.step == 3 and os.kill(os.getpid(), number))]
    earlier = {each: signal.signal(each, lambda *_: sys.exit("terminated")) for each in {signal.SIGTERM, number}}
    try:
        with pytest.raises(SystemExit, match="terminated"):
            train_tiny(shapes_project, {"core.hooks": hooks})
    finally:
        for each, handler in earlier.items():
            signal.signal(each, handler)
    (run,) = Run.all(shapes_project)
    assert run.status == "stopped"
    assert last_state(run)["step"] == 3


def test_checkpoints_are_saved_by_time(shapes_project):
    steps = set()
    hooks = [Watcher(lambda loop: steps.update(path.stem for path in checkpoints(Run.all(shapes_project)[-1])))]
    train_tiny(shapes_project, {"core.save_seconds": 1e-6, "core.hooks": hooks})
    assert len(steps) == 11


def test_the_same_files_give_the_same_weights_anywhere(shapes, shapes_project, tmp_path):
    elsewhere = lenscast.import_data(shutil.copytree(shapes, tmp_path / "còpy [2]"), tmp_path / "other project")
    first = lenscast.train(shapes_project, settings=QUICK | {"core.num_workers": 0})
    assert same_end(first, lenscast.train(elsewhere, settings=QUICK | {"core.num_workers": 3}))
    assert not same_end(first, lenscast.train(elsewhere, settings=QUICK | {"core.seed": 1}))


def test_a_renamed_class_changes_nothing_and_a_merged_one_is_refused(shapes_project):
    whole = train_tiny(shapes_project, {"core.hooks": stopping_at(shapes_project)})
    renamed, merged = (train_tiny(shapes_project, {"core.hooks": stopping_at(shapes_project, 3)}) for _ in range(2))
    rename_class(shapes_project, "bar", "pole")
    assert same_end(lenscast.resume(renamed), whole)
    assert lenscast.evaluate(renamed).metrics == lenscast.export(renamed)[0].metrics == whole.metrics
    rename_class(shapes_project, "pole", "dash")
    with pytest.raises(LenscastError, match="'bar' has been merged"):
        lenscast.resume(merged)


def test_the_starting_weights_are_not_needed_again(shapes_project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.save(tiny_net().state_dict(), "start.pt")
    run = train_tiny(shapes_project, {"core.model_path": "start.pt", "core.hooks": stopping_at(shapes_project, 3)})
    assert run.config.core.model_path == str(tmp_path / "start.pt")
    (tmp_path / "start.pt").unlink()
    assert lenscast.resume(run).status == "finished"


def test_a_run_is_trained_by_one_process_at_a_time(shapes_project):
    run = create_run(shapes_project, QUICK)
    with run.claim(), pytest.raises(LenscastError, match="already being trained"):
        lenscast.resume(Run(run.folder))
    assert run.status == "new"
