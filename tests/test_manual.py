"""The manual's examples run, and its links lead somewhere."""

import re
import shutil
from functools import partial
from pathlib import Path

import pytest

import lenscast
from drawing import QUICK

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_example(page):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    names = {}
    exec(code, names)
    return names


def test_the_readmes_five_lines(shapes, tmp_path, monkeypatch):
    shutil.copytree(shapes, tmp_path / "pictures")
    shutil.copytree(shapes / "disc", tmp_path / "new pictures")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lenscast, "train", partial(lenscast.train, settings=QUICK | {"core.epoch_num": 0}))
    names = run_example("README.md")
    assert names["bundle"].status == "verified"
    assert [answer["label"] for answer in names["answers"]] == ["disc"] * 20


def test_a_module_of_ones_own_is_exported(shapes, tmp_path, monkeypatch):
    shutil.copytree(shapes, tmp_path / "pictures")
    monkeypatch.chdir(tmp_path)
    assert [bundle.status for bundle in run_example("docs/export.md")["bundles"]] == ["verified"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.is_file(), name
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
