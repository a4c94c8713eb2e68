"""Text is found and read from the first picture, by the published pair."""

from pathlib import Path

import pytest
from PIL import Image, ImageDraw, ImageFont

import lenscast
from lenscast.backbones.download import DownloadError
from lenscast.datasets import edits, proposals
from lenscast.labelling.suggest import propose
from lenscast.labels.records import Shape
from support import ppocr, tiny_bundles
from support.reading import draw_signs


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    ppocr.install()
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def published(home):
    with ppocr.as_published(home):
        yield


def project_of(folder, signs, task):
    return lenscast.import_data(draw_signs(folder / "data", signs), folder / "project", task=task)


@pytest.mark.full
def test_lines_are_found_and_read_and_a_pattern_picks_among_them(published, tmp_path):
    project = project_of(tmp_path, [["KX-2048", "Garage"], ["Exit"], []], "text-detect")
    found = {Path(each["file"]).stem: each["lines"] for each in lenscast.suggest(project)}
    assert {name: [line["text"] for line in lines] for name, lines in found.items()} == {
        "0": ["KX-2048", "Garage"],
        "1": ["Exit"],
        "2": [],
    }
    assert not any(record.has_labels for record in project.index.records())

    project.configure({"datasets.pattern": r"[A-Z]{2}\d{4}", "datasets.region": (0.05, 0.02, 1, 1)})
    assert len(propose(project, limit=1).proposals) == 1  # as the window asks: the old proposals are outdated
    plate, other, _ = (each["lines"] for each in lenscast.suggest(project))
    assert [line["text"] for line in plate + other] == ["KX2048", "Exit"] and other[0]["score"] <= 0.5 < plate[0][
        "score"
    ]
    assert plate[0]["polygon"][0] == pytest.approx(found["0"][0]["polygon"][0], abs=6)
    proposals.accept(project, ids := project.index.ids()[:1])
    assert [shape.text for shape in project.index.get(ids)[0].shapes] == ["KX2048"]


@pytest.mark.full
def test_crops_get_their_texts(published, tmp_path):
    draw_signs(tmp_path / "data", [["Lot 17"], ["B-771"]], size=(200, 64))
    project = lenscast.import_data(tmp_path / "data", tmp_path / "project", task="text-recognize")
    assert [each["text"] for each in lenscast.suggest(project)] == ["Lot 17", "B-771"]


@pytest.mark.full
def test_it_reads_what_a_plain_detector_proposes(published, tmp_path):
    (tmp_path / "data").mkdir()
    for name in "ab":
        picture = Image.fromarray(tiny_bundles.scene())
        ImageDraw.Draw(picture).rectangle((30, 40, 170, 80), "white")
        ImageDraw.Draw(picture).text((45, 44), f"{name}1234", "red", ImageFont.load_default(28))
        picture.save(tmp_path / "data" / f"{name}.png")
    project = lenscast.import_data(tmp_path / "data", tmp_path / "project", task="text-detect")
    edits.set_shapes(project, project.index.ids()[:1], [Shape("text", [30, 40, 170, 80], text="a1234")], "Label")
    (answer,) = lenscast.suggest(project, tiny_bundles.line_finder(tmp_path / "finder"))
    assert [line["text"] for line in answer["lines"]] == ["b1234"]


def test_without_the_weights_it_says_how_to_get_them(tmp_path, monkeypatch):
    monkeypatch.setenv("LENSCAST_HOME", str(tmp_path / "home"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    with pytest.raises(DownloadError, match="fetch-weights"):
        lenscast.suggest(project_of(tmp_path, [["Exit"]], "text-detect"))
