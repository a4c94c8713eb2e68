"""What a later release wrote is refused, and left byte for byte as it was."""

import re
import shutil

import pytest

from lenscast import Run
from lenscast.core.storage import NewerVersion
from lenscast.datasets import edits
from lenscast.runs.lifecycle import create_run
from lenscast.serve.definition import Definition
from support import tiny_bundles
from support.written_runs import waiting_queue, write_run


def make_newer(path):
    text, count = re.subn(r'(format_version"? ?[=:] ?)\d+', r"\g<1>99", path.read_text())
    assert count == 1
    path.write_text(text)


def files(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def refused(lenscast_):
    def check(folder, *commands):
        before = files(folder)
        for command in commands:
            status, _, message = lenscast_(*command)
            assert status == 2 and "newer Lenscast" in message, (command, message)
            assert files(folder) == before, command

    return check


def test_a_project(shapes, shapes_project, tmp_path, refused):
    run = write_run(shapes_project)
    shapes_project.index.close()
    folder = shutil.copytree(shapes_project.folder, tmp_path / "newer", ignore=shutil.ignore_patterns("*lock"))
    (folder / ".project.toml.next").write_text("not ours to drop")
    make_newer(folder / "project.toml")
    refused(
        folder,
        *((name, folder) for name in ("train", "split", "runs", "compare", "queue", "trust")),
        ("train", folder, "--resume"),
        ("import", shapes, "--project", folder),
        ("relocate", folder, shapes),
        ("write", folder, "--format", "folders", "--out", tmp_path / "out"),
        ("export", folder / "runs" / run.name, "--to", "onnx"),
        ("train", shapes_project.folder, "--config", folder / "project.toml"),
    )


def test_a_project_that_became_newer_while_it_was_open(shapes_project):
    project, ids = shapes_project, shapes_project.index.ids()
    make_newer(project.folder / "project.toml")
    before = files(project.folder)
    changes = lambda: project.update(classes=[]), lambda: edits.exclude(project, ids), lambda: create_run(project)
    for change in changes:
        with pytest.raises(NewerVersion):
            change()
    assert files(project.folder) == before


def test_a_run(shapes, shapes_project, refused):
    folder, project = write_run(shapes_project).folder, shapes_project.folder
    make_newer(folder / "run.json")
    refused(
        folder,
        *((name, folder) for name in ("eval", "report")),
        ("export", folder, "--to", "onnx"),
        ("predict", folder, shapes),
        ("train", project, "--resume"),
        ("queue", project, "--like", "1"),
    )
    assert Run.all(shapes_project) == [] and create_run(shapes_project).name == "002-balanced"


def test_a_newer_run_keeps_its_place_in_the_queue(shapes_project, monkeypatch, refused):
    newer, ours = create_run(shapes_project), create_run(shapes_project)
    with waiting_queue(shapes_project) as queue:
        monkeypatch.setattr(queue, "start", lambda: None)
        queue.add(newer)
        make_newer(newer.folder / "run.json")
        queue.add(ours)
    path = shapes_project.folder / "runs/queue.json"
    assert newer.name in path.read_text()
    make_newer(path)
    refused(path.parent, ("queue", shapes_project.folder), ("queue", shapes_project.folder, "--remove", "2"))


def test_a_bundle_and_a_pipeline(shapes, tmp_path, refused):
    bundle, path = tiny_bundles.classifier(tmp_path / "bundle"), tmp_path / "line.toml"
    path.write_text('format_version = 1\n[[ops]]\nop = "classify"\nmodel = "bundle"\n')
    definition = Definition.load(path)
    make_newer(bundle / "bundle.json")
    packed = shutil.make_archive(tmp_path / "packed", "zip", bundle)
    refused(tmp_path, *(("predict", model, shapes) for model in (bundle, packed, path)))
    make_newer(path)
    with pytest.raises(NewerVersion, match=r"line\.toml"):
        definition.save(path)
    with pytest.raises(NewerVersion, match=r"line\.toml"):
        Definition.load(path)
