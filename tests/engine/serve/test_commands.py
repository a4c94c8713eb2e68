"""Pipelines in `predict`, `trust` and `serve --export`."""

import csv
import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lenscast
from lenscast_studio.cli import main
from support.ppocr import MANUAL
from support.tiny_bundles import encoded, page, scene


@pytest.fixture
def command(monkeypatch, capfd):
    """The exit status, and what was printed."""
    monkeypatch.setattr("lenscast_studio.cli.raise_gc_threshold", lambda: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["lenscast", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code, *capfd.readouterr()

    return run


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for name, colour in ("a", "red"), ("b", "blue"):
        (folder / f"{name}.png").write_bytes(encoded(scene([(colour, (16, 16, 64, 48))])))
    return folder


def test_the_manuals_pipeline_over_a_folder(command, bundles, photos, tmp_path):
    path = tmp_path / "parts.toml"
    path.write_text(re.findall(r"```toml\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)[0])
    shutil.make_archive(tmp_path / "finder", "zip", bundles / "detector")
    path.write_text(path.read_text().replace('"finder"', '"finder.zip"'))
    shutil.copytree(bundles / "grader", tmp_path / "grader")
    (photos / "c.png").write_text("damaged")

    status, out, err = command("predict", path, photos, "--out", tmp_path / "out", "--json")
    answers = json.loads(out)
    assert (status, [(Path(each["file"]).name, each["passes"]) for each in answers]) == (
        0,
        [("a.png", True), ("b.png", False)],
    )
    assert "Skipped" in err
    assert answers[:1] == lenscast.predict(path, photos / "a.png")
    assert answers[0] == {"file": str(photos / "a.png")} | lenscast.load(path).predict(photos / "a.png")
    with (tmp_path / "out" / "objects.csv").open(encoding="utf-8-sig") as file:
        assert [row["label"] for row in csv.DictReader(file)] == ["ripe", "mouldy"]
    assert "Fail: " in command("predict", path, photos)[1]
    assert command("predict", path, photos / "c.png")[0] == 2
    assert "Name one of its bundles" in command("eval", path)[2]


def test_masks_become_files(command, written, photos, tmp_path):
    path = written({"op": "segment", "model": "segmenter"}, "crop", {"op": "classify", "model": "grader"})
    status, out, _ = command("predict", path, photos, "--out", tmp_path / "out")
    assert (status, "mouldy 1,5" in out) == (0, True)
    assert np.asarray(Image.open(tmp_path / "out" / "2-b.mask.png"))[30, 30] == 3
    for _ in range(2):  # what it wrote among the pictures is not taken for more of them
        assert len(json.loads(command("predict", path, photos, "--out", photos, "--json")[1])) == 2


def test_rows(written, tmp_path):
    (tmp_path / "rows.csv").write_text("a;B\n1,5;2\n5;1\n")
    path = written({"op": "regress", "model": "regressor"}, {"op": "rule", "require": ["value < 10"]})
    answers = lenscast.predict(path, tmp_path / "rows.csv")
    assert [(each["value"], each["passes"]) for each in answers] == [(9, True), (13, False)]


def test_trust(command, written, photos, tmp_path):
    (tmp_path / "own.py").write_text("class Own:\n    def answer(self, picture, found):\n        return {'one': 1}")
    path = written({"op": "python", "code": "own.py", "class": "Own"})
    assert "lenscast trust" in command("predict", path, photos)[2]
    assert json.loads(command("trust", path, "--json")[1])["files"] == [str(tmp_path / "own.py")]
    assert command("predict", path, photos)[0] == 0
    command("trust", path, "--revoke")
    assert command("predict", path, photos)[0] == 2


def test_a_chain_is_exported_whole_or_not_at_all(command, bundles, tmp_path):
    export = "serve", "--model", bundles / "line_finder", bundles / "line_reader", "--export", tmp_path / "out"
    assert command(*export, "--port", 0)[0] == 2
    assert not list(tmp_path.iterdir())
    assert json.loads(command(*export, "--json")[1]) == {"path": str(tmp_path / "out")}
    assert lenscast.load(tmp_path / "out").predict(page(["BG"]))["text"] == "BG"
    assert (tmp_path / "out" / "deploy").is_dir()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [((), "Name either"), (("a.toml", "--model", "b"), "Name either"), (("gone.toml",), "no pipeline file")],
)
def test_serve_without_a_pipeline(command, arguments, words):
    status, _, err = command("serve", *arguments)
    assert (status, words in err) == (2, True)
