"""Source images are moved or deleted, and imports are cut off."""

import shutil

import pytest

import lenscast
from lenscast import LenscastError, Project, import_data
from lenscast.core.errors import Cancelled
from lenscast.datasets import edits
from lenscast.datasets.importing.verification import verify_samples
from lenscast.training.api import prepare
from support.data_files import reimport
from support.drawing import QUICK, draw_shapes
from support.drawn_projects import by_name, state
from support.killing import converting_here
from support.training import Watcher, notices


@pytest.fixture
def data(tmp_path):
    return draw_shapes(tmp_path / "data", 8)


@pytest.fixture
def project(data, tmp_path):
    return import_data(data, tmp_path / "project")


def test_each_command_asks_for_moved_images_and_works_once_they_are_found(data, project, tmp_path, lenscast_):
    run, before = lenscast.train(project, settings=QUICK | {"core.epoch_num": 0}), state(project)
    commands = [
        ("eval", run.folder),
        ("export", run.folder, "--to", "onnx"),
        ("write", project.folder, "--format", "folders", "--out", tmp_path / "out"),
    ]
    data.rename(tmp_path / "moved")
    for command in (*commands, ("train", project.folder)):
        status, _, message = lenscast_(*command)
        assert status == 2 and "lenscast relocate" in message
    assert lenscast_("report", run.folder)[0] == 0 and state(project) == before
    assert lenscast_("relocate", project.folder, tmp_path / "moved")[0] == 0
    with converting_here():
        assert [lenscast_(*command)[0] for command in commands] == [0, 0, 0]


def test_images_that_vanish_during_a_run_are_named_and_the_run_resumes(data, project):
    def delete(loop):
        for path in data.glob("bar/*[0-3].png"):
            path.unlink()

    uncached = {"datasets.memory_cache_mb": 0, "datasets.disk_cache_mb": 0, "core.epoch_num": 6, "core.num_workers": 0}
    run = prepare(project, settings=QUICK | uncached | {"core.hooks": [Watcher(delete)]})
    with pytest.raises(LenscastError, match=r"bar.0-00[0-3]\.png"):
        lenscast.resume(run)
    assert lenscast.resume(run).status == "finished" and "have changed" in notices(run)


@pytest.mark.parametrize(("change", "expected"), [(("pole", "post"), "post"), (("pole", "disc"), "disc"), ((), "pole")])
def test_an_edit_comes_back_with_its_file_under_todays_class(data, project, tmp_path, change, expected):
    edits.set_label(project, [by_name(project)["bar/0-000.png"].id], "pole")
    shutil.move(data / "bar/0-000.png", tmp_path)
    verify_samples(project)
    edits.rename_class(project, *change) if change else edits.remove_class(project, "pole")
    shutil.move(tmp_path / "0-000.png", data / "bar")
    assert by_name(reimport(project))["bar/0-000.png"].label == expected and expected in project.classes


def test_training_warns_of_an_import_that_read_only_a_part(tmp_path):
    def cancel(message, done, total):
        if message == "Reading labels":
            raise Cancelled

    data = draw_shapes(tmp_path / "data", 40, size=(16, 16))
    with pytest.raises(Cancelled):
        import_data(data, tmp_path / "project", progress=cancel)
    run = lenscast.train(tmp_path / "project", settings=QUICK | {"core.epoch_num": 0})
    assert "has not finished" in notices(run) and "has not finished" in run.project.warnings[0]
    project = reimport(Project(tmp_path / "project"))
    assert project.index.count() == 120 and "has not finished" not in str(project.warnings)
