import os
import subprocess
import sys
from pathlib import Path

import pytest

from lenscast import self_test
from lenscast.core.registry import Registry
from lenscast.datasets.synthetic.trial_sets import trial_project
from lenscast.labels.task_spec import TASKS


@pytest.mark.parametrize("task", TASKS)
def test_every_task_has_drawn_data_that_imports_whole(task, tmp_path):
    project = trial_project(task, tmp_path)
    assert project.task == task
    assert all(record.has_labels for record in project.index.records())
    assert list(project.index.records("train")) and list(project.index.records("val"))


def test_a_failed_check_is_reported_and_the_others_go_on(lenscast_, monkeypatch):
    monkeypatch.setattr(self_test, "TASKS", Registry("task", dict.fromkeys(("unknown", "regress"), TASKS["regress"])))
    status, result, _ = lenscast_("doctor", "--self-test", "--json")
    failed, passed = (check for check in result["checks"] if check["device"] == "cpu")
    assert (status, failed["passed"], passed["passed"], passed["name"]) == (1, False, True, "regress")
    assert passed["seconds"] > 0
    assert "FAILED  unknown" in result["report"] and failed["message"] in result["report"]


@pytest.mark.full
def test_every_task_passes():
    result = self_test.self_test()
    assert {check.name for check in result.checks} == set(TASKS)
    assert result.passed, result.report


@pytest.mark.full
def test_every_task_trains_on_a_second_device_that_refuses_mixed_devices(tmp_path):
    command = [sys.executable, "-m", "support.second_device", tmp_path, *TASKS]
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    done = subprocess.run(command, cwd=Path(__file__).parents[1], env=offline, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
