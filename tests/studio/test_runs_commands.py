import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from lenscast import Run
from lenscast.core.errors import LenscastError
from lenscast_studio.cli import app
from support.written_runs import waiting_queue, write_run


def say(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_runs_are_listed_and_compared(shapes_project):
    folder = shapes_project.folder
    assert "no runs yet" in say("runs", folder)
    write_run(shapes_project, range(20), {"core.seed": 1})
    with pytest.raises(LenscastError, match="two runs or more"):
        say("compare", folder)
    best = write_run(shapes_project, range(4), {"core.seed": 2})
    assert "96.0% (best)" in say("runs", folder)
    assert [row["metrics"] for row in json.loads(say("runs", folder, "--json"))] == [
        {"accuracy": a} for a in (0.8, 0.96)
    ]
    compared = json.loads(say("compare", folder, "2", "001-balanced", "--json"))
    assert (compared["differences"], compared["verdict"]["better"]) == ({"core.seed": [2, 1]}, best.name)
    assert "002-balanced is better than 001-balanced" in say("compare", folder)
    with pytest.raises(LenscastError, match="002-balanced"):
        say("compare", folder, "1", "002-balance")
    with pytest.raises(LenscastError, match="two runs or more"):
        say("compare", folder, "1", "001-balanced")


def test_a_report_is_written_on_request(shapes_project):
    paths = json.loads(say("report", write_run(shapes_project, range(4)).folder, "--json"))
    assert "96.0%" in Path(paths["report"]).read_text(encoding="utf-8") and Path(paths["metrics"]).is_file()


def test_the_queue_is_filled_and_emptied(shapes_project):
    folder = shapes_project.folder
    write_run(shapes_project, settings={"core.seed": 7})
    with pytest.raises(LenscastError, match="--add or --like"):
        say("queue", folder, "--set", "core.seed=1")
    with waiting_queue(shapes_project):
        say("queue", folder, "--add", "--set", "core.preset=fast")
        rows = json.loads(say("queue", folder, "--like", "1", "--set", "core.ema=true", "--json"))
        assert [(row["name"], row["status"]) for row in rows] == [("002-fast", "queued"), ("003-balanced", "queued")]
        core = Run(rows[1]["run"]).config.core
        assert (core.seed, core.ema) == (7, True)
        assert "002-fast" not in say("queue", folder, "--remove", "2")
        with pytest.raises(LenscastError, match="not in the queue"):
            say("queue", folder, "--remove", "2")
        assert "empty" in say("queue", folder, "--remove", "3")
