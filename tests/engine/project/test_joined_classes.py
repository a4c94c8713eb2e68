"""Release 0.1.0 learnt several labels from classes named 'a+b', with the binary loss. Its files open as multi-label.

That release made `joined_classes.zip`, with the answers that it gave. In its project, the folder `both` was renamed to
'burr+rust', and then one picture of 'dent' was labelled 'dent+rust'.
"""

import shutil
from pathlib import Path

import pytest

import lenscast
from lenscast.datasets import edits
from lenscast.project.index.database import Database
from lenscast.project.trust import trust
from lenscast.runs.report import write_report
from released import files
from released.test_releases import assert_kept
from support.data_files import reimport

CLASSES = {"burr", "dent", "fine", "rust"}


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("joined_classes.zip"), tmp_path.resolve())
    return tmp_path.resolve()


def opened(folder):
    trust(project := lenscast.Project(folder / "project"))
    return project


def labels_in(project):
    return {Path(each.path).name: (each.labels, each.split) for each in project.index.records()}


def recorded_labels(folder):
    samples = files.recorded(folder)["samples"]
    return {Path(path).name: (sorted(label.split("+")), split) for path, label, split, _ in samples}


def without_loss_setting(folder):
    path = folder / "project" / "project.toml"
    path.write_text(path.read_text("utf-8").replace('name = "binary"', ""), "utf-8")


def test_the_project_keeps_its_labels_splits_and_history(old):
    project, then = opened(old), recorded_labels(old)
    assert (project.task, set(project.classes), project.config.loss.name) == ("multi-label", CLASSES, None)
    assert labels_in(project) == then
    assert labels_in(reimport(project)) == then and project.task == "multi-label"
    edits.undo(project)
    assert [labels for name, (labels, _) in labels_in(project).items() if labels != then[name][0]] == [["dent"]]
    edits.undo(project)
    assert sum(labels == ["both"] for labels, _ in labels_in(project).values()) == 5


def test_a_project_whose_runs_alone_had_the_loss_is_converted_too(old):
    without_loss_setting(old)
    assert labels_in(opened(old)) == recorded_labels(old)


def test_a_classifier_whose_classes_have_a_plus_stays_as_it_is(old):
    without_loss_setting(old)
    shutil.rmtree(old / "project" / "runs")
    project, then = opened(old), files.recorded(old)
    assert (project.task, project.classes, files.samples_in(project)) == ("classify", then["classes"], then["samples"])


def test_a_read_only_project_is_converted_in_a_copy(old, monkeypatch):
    monkeypatch.setattr(Database, "writable", property(lambda index: not index.path.is_relative_to(old)))
    before = [(old / "project" / name).read_bytes() for name in ("project.toml", "index.sqlite")]
    project = lenscast.Project(old / "project")
    project.reload()
    assert (project.task, set(project.classes), labels_in(project)) == ("multi-label", CLASSES, recorded_labels(old))
    assert [(old / "project" / name).read_bytes() for name in ("project.toml", "index.sqlite")] == before


def test_runs_bundles_and_pipelines_answer_as_they_did(old):
    opened(old)
    then = files.recorded(old)
    pictures = [old / name for name in then["pictures"]]
    (again,) = lenscast.export(old / files.FINISHED, "onnx", out=old / "again")
    for model, answers in [*then["answers"].items(), (again.path, then["answers"][files.BUNDLE])]:
        assert_kept(lenscast.predict(old / model, pictures), answers)
    assert_kept(lenscast.predict(old / files.BUNDLE, pictures, threshold=0.999), then["at 0.999"])
    run = lenscast.Run(old / files.FINISHED)
    for scored in lenscast.evaluate(run), lenscast.evaluate(old / files.BUNDLE), run.evaluation():
        assert_kept(scored.metrics, then["metrics"])
        assert all(set(each.labels + each.named) <= CLASSES for each in scored.outcomes)
    assert "Macro F1" in write_report(run).read_text("utf-8")


def test_a_stopped_run_resumes(old):
    opened(old)
    run = lenscast.Run(old / files.STOPPED)
    assert run.status == "stopped"
    lenscast.resume(run)
    assert (run.status, run.task) == ("finished", "multi-label")
