import shutil

import pytest

from lenscast import Run
from lenscast.runs.folders import claim_export
from lenscast.runs.lifecycle import create_run, delete_run, discard_run


@pytest.mark.parametrize("delete", [delete_run, shutil.rmtree, lambda run: shutil.rmtree(run.folder.parent)])
def test_a_deleted_runs_name_is_not_given_again(shapes_project, delete):
    delete(create_run(shapes_project))
    assert create_run(shapes_project).name == "002-balanced"
    assert [run.name for run in Run.all(str(shapes_project.folder))] == ["002-balanced"]


def test_a_refused_run_leaves_no_gap(shapes_project):
    discard_run(create_run(shapes_project))
    assert create_run(shapes_project).name == "001-balanced"


def test_a_name_that_only_a_pipeline_remembers(shapes_project):
    (shapes_project.folder / "pipelines").mkdir()
    (shapes_project.folder / "pipelines" / "one.toml").write_text('model = "../exports/007-fast-onnx"')
    assert create_run(shapes_project).name == "008-balanced"
    assert claim_export(shapes_project, shapes_project.folder / "exports" / "007-fast-onnx").name == "007-fast-onnx-2"


def test_an_exports_name_is_given_once(shapes_project, tmp_path):
    folder = shapes_project.folder / "exports" / "a-onnx"
    assert [claim_export(shapes_project, folder).name for _ in range(3)] == ["a-onnx", "a-onnx-2", "a-onnx-3"]
    assert claim_export(shapes_project, tmp_path / "a-onnx") == tmp_path / "a-onnx"
