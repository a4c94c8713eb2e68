"""Today's code on the files of every release."""

from pathlib import Path

import numpy as np
import pytest

import lenscast
from lenscast.datasets import edits, health
from lenscast.datasets.loading.thumbnails import thumbnail
from lenscast.runs.report import write_report
from lenscast.serve import Client
from released import files, networks
from released.files import BUNDLE, FINISHED, STOPPED
from support.servers import running


@pytest.fixture(params=files.ZIPS, ids=lambda path: path.stem)
def release(request, tmp_path):
    return files.unpacked(request.param, tmp_path.resolve() / "release")


def assert_kept(now, then):
    """An answer may have gained keys."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_kept(now[key], value)
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_kept(*pair)
    else:
        assert now == (pytest.approx(then, rel=2e-3, abs=2e-3) if isinstance(then, float) else then)


def test_todays_formats_have_their_files(tmp_path):
    """If not: python tests/released/make.py files"""
    assert files.recorded(files.unpacked(files.ZIPS[-1], tmp_path))["formats"] == files.FORMATS


def test_browse_and_undo(release):
    project, then = lenscast.Project(release / "project"), files.recorded(release)
    assert (project.classes, files.samples_in(project)) == (then["classes"], then["samples"])
    assert all(thumbnail(record.path, project.cache).any() for record in project.index.records(None))
    health.examine(project)
    edits.undo(project)
    edits.undo(project)
    assert project.classes == ["bar", "dash", "disc"]
    assert not any(excluded for *_, excluded in files.samples_in(project))


def test_evaluate_and_report(release):
    metrics, run = files.recorded(release)["metrics"], lenscast.Run(release / FINISHED)
    for scored in lenscast.evaluate(run), lenscast.evaluate(release / BUNDLE), run.evaluation():
        assert_kept(scored.metrics, metrics)
    assert "tiré" in write_report(run).read_text(encoding="utf-8")


def test_resume_export_and_train_again(release):
    project, stopped = lenscast.Project(release / "project"), lenscast.Run(release / STOPPED)
    assert [run.status for run in lenscast.Run.all(project)] == ["finished", "stopped"]
    last_step, events = stopped.record.plan.fine_tuning.steps, []
    lenscast.resume(stopped, listener=events.append)
    steps = [event.step for event in events if event.kind == "validated"]
    assert (stopped.status, steps[0], steps[-1]) == ("finished", 6, last_step)  # it was stopped at step 3
    (bundle,) = lenscast.export(release / FINISHED, "onnx", out=release / "again")
    assert (bundle.status, Path(bundle.path).parent) == ("verified", release / "again")
    assert_kept(bundle.metrics, files.recorded(release)["metrics"])
    assert lenscast.train(project, settings={"core.epoch_num": 1}).status == "finished"


def test_predict(release):
    for model, answers in files.recorded(release)["answers"].items():
        assert_kept(files.answers_of(release, model), answers)


def test_every_tasks_weights_mean_what_they_did(release):
    for task, outputs in files.recorded(release)["outputs"].items():
        assert_kept(networks.outputs_of(release / "networks" / task), outputs)


def test_serve(release):
    with running(release / "pipeline", "--trust") as server, Client(server.url) as client:
        answer = client.predict(release / "scene.png")
    answer["mask"] = np.bincount(answer["mask"].ravel()).tolist()
    assert_kept([answer], files.recorded(release)["answers"]["pipeline"])
