"""The contract of the command line."""

import json
import re
from pathlib import Path

import pytest

from lenscast.backbones.catalog import CATALOG
from lenscast.core.tables.table import Table
from lenscast.runs.lifecycle import create_run
from lenscast.runs.run import Run
from support.drawing import QUICK
from support.training import command

SETS = [f"--set={key}={str(value).lower()}" for key, value in (QUICK | {"core.epoch_num": 0}).items()]


def test_the_whole_job(lenscast_, shapes, tmp_path):
    project = tmp_path / "my prøject [1]"
    assert lenscast_("import", shapes, "--project", project, "--json")[1]["samples"] == 60

    status, trained, said = lenscast_("train", project, "--preset", "fast", *SETS, "--json")
    assert (status, trained["metrics"]["accuracy"]) == (0, 1)
    assert min(trained["seconds"], trained["images_per_s"]) > 0
    assert re.search("CPU|cuda|mps", said)

    status, exported, _ = lenscast_("export", trained["run"], "--to", "onnx,torchscript", "--json")
    assert [(bundle["target"], bundle["status"]) for bundle in exported["bundles"]] == [
        ("onnx", "verified"),
        ("torchscript", "verified"),
    ]
    bundle = exported["bundles"][0]
    assert bundle.keys() >= {"precision", "path", "max_abs_diff", "metrics", "latency_ms", "bytes"}

    scored = lenscast_("eval", bundle["path"], "--json")[1]
    assert scored["metrics"] == bundle["metrics"]
    whole = lenscast_("eval", trained["run"], shapes, "--json")[1]
    assert (whole["samples"], whole["left_out"]) == (scored["samples"], 60 - scored["samples"])

    answers = lenscast_(
        "predict", bundle["path"], shapes / "disc", "--out", tmp_path / "out", "--threshold", "0.5", "--json"
    )[1]
    assert [(Path(answer["file"]).parent, answer["label"]) for answer in answers] == [(shapes / "disc", "disc")] * 20
    assert (
        len(list((tmp_path / "out").glob("*.jpg")))
        == len(list(Table(tmp_path / "out" / "predictions.csv").cells()))
        == 20
    )

    assert "Verified" in lenscast_("export", trained["run"])[1]
    assert "Precision" in lenscast_("eval", trained["run"])[1]
    assert "disc" in lenscast_("predict", trained["run"], shapes / "disc" / "0-000.png")[1]


def test_resume_takes_the_newest_run_or_the_named_one(lenscast_, shapes_project):
    older, newer = create_run(shapes_project, QUICK), create_run(shapes_project, QUICK)
    assert lenscast_("train", shapes_project.folder, "--resume", "--json")[1]["run"] == str(newer.folder)
    assert lenscast_("train", shapes_project.folder, "--resume", older.name, "--json")[1]["run"] == str(older.folder)


def test_what_a_script_prints_stays_out_of_the_json(lenscast_, shapes_project, tmp_path):
    script = tmp_path / "noisy.py"
    script.write_text("import os, lenscast.config\nprint('one')\nos.write(1, b'two')\nconfig = lenscast.config.new()")
    status, trained, said = lenscast_("train", shapes_project.folder, "--config", script, *SETS, "--json")
    assert (status, trained["status"]) == (0, "finished")
    assert all(word in said for word in ("one", "two"))


def test_split_keeps_a_test_split_aside(lenscast_, shapes_project, fitted_run):
    splits = lenscast_("split", shapes_project.folder, "--val", "0.1", "--test", "0.3", "--json")[1]["splits"]
    assert splits == pytest.approx({"train": 36, "val": 6, "test": 18}, abs=3)
    scored = lenscast_("eval", fitted_run.folder, shapes_project.folder, "--split", "test", "--json")[1]
    assert scored["samples"] + scored["left_out"] == splits["test"] > scored["samples"]


def test_an_empty_value_unsets_what_the_project_has_set(lenscast_, shapes_project):
    shapes_project.configure({"core.epoch_num": 7, "core.seed": 3, "aug.chain": "Flip"})
    arguments = "--create-only", "--set", "core.epoch_num=", "--set", "aug.chain=", "--json"
    config = Run(lenscast_("train", shapes_project.folder, *arguments)[1]["run"]).config
    assert (config.core.epoch_num, config.core.seed, config.aug.chain) == (None, 3, "")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["train", "{tmp}"], "not a Lenscast project"),
        (["train", "{project}", "--preset", "fastt"], "Did you mean 'fast'"),
        (["train", "{project}", "--minutes", "0"], "core.minutes"),
        (["train", "{project}", "--set", "core.sede=1"], "core.seed"),
        (["train", "{project}", "--set", "core.seed"], "KEY=VALUE"),
        (["train", "{project}", "--config", "{tmp}/absent.toml"], "absent.toml"),
        (["train", "{project}", "--config", "{tmp}/absent.py"], "absent.py"),
        (["train", "{project}", "--set", "datasets.test_fraction=0.2"], "lenscast split"),
        (["split", "{project}", "--val", "0.6", "--test", "0.5"], "nothing to train on"),
        (["train", "{project}", "--resume"], "no run yet"),
        (["train", "{project}", "--resume", "--minutes", "1"], "keeps its own settings"),
        (["eval", "{project}"], "neither a run's folder nor a bundle's"),
        (["predict", "{run}", "{tmp}/absent.jpg"], "does not exist"),
        (["predict", "{run}", "{tmp}", "--threshold", "50"], "between 0 and 1"),
        (["export", "{project}"], "not a run"),
        (["export", "{run}", "--precision", "int4"], "fp32 or fp16 or int8"),
    ],
)
def test_a_problem_in_what_was_given_is_one_message(lenscast_, shapes_project, fitted_run, tmp_path, arguments, words):
    names = {"tmp": tmp_path, "project": shapes_project.folder, "run": fitted_run.folder}
    status, printed, said = lenscast_(*(argument.format(**names) for argument in arguments))
    assert (status, printed, len(said.splitlines())) == (2, "", 1)
    assert words in said


def test_doctor_names_the_devices_and_runtimes():
    done = command("doctor", "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, found["devices"][-1]["name"]) == (0, "cpu")
    assert all(runtime["version"] for runtime in found["runtimes"])


@pytest.mark.full
def test_backbones_are_listed_with_their_latency_here(lenscast_):
    listed = {entry["name"]: entry for entry in lenscast_("backbones", "--json")[1]}
    assert list(listed) == list(CATALOG)
    assert all(entry["latency_ms"] > 0 and entry["licence"] for entry in listed.values())
