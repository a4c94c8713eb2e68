"""The outline tool, with the real model in its worker process."""

import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest

from lenscast.backbones.download import DownloadError, download
from lenscast.core.progress import silent
from lenscast.labels import masks
from lenscast.labels.records import Record, Shape
from lenscast.models.outline import SOURCE
from support.data_gestures import SHIFT, click_image, drag, open_tab, press, spot
from support.drawn_projects import make_project, scene
from support.gestures import click

BALL, BAR = [70, 50, 190, 170], [250, 80, 360, 150]


def two_objects(width=400, height=240):
    image, (y, x) = scene(0, width, height) // 4, np.ogrid[:height, :width]
    image[(x - 129.5) ** 2 + (y - 109.5) ** 2 < 60**2], image[80:150, 250:360] = (230, 200, 40), (40, 200, 230)
    return image


def near(box, pixels=3):
    return pytest.approx(box, abs=pixels)


@pytest.fixture
def weights():
    try:
        download(SOURCE, silent)
    except DownloadError:
        pytest.skip("the weights of SAM 2.1 cannot be downloaded here")


@pytest.fixture
def opened(data_page, settle, qtbot):
    """Opens a project's first image. `saved` waits for every answer, and gives a record."""

    def open_first(project):
        page = data_page(project)
        page.browser.view.activated.emit(0)
        settle(page)

        def saved(sample=1):
            qtbot.waitUntil(lambda: not page.busy(), timeout=600_000)
            return project.index.get([sample])[0]

        return page, page.viewer.canvas, saved

    return open_first


@pytest.mark.full
def test_clicks_and_rough_boxes_become_tight_boxes(tmp_path, weights, opened):
    project = make_project(tmp_path, [Record("a.png")], "detect", ["ball", "bar"], {"a.png": two_objects()})
    page, canvas, saved = opened(project)
    tool = page.viewer.toolbox.outline
    press("O")
    drag(canvas, (62, 42), (198, 178))  # all before the model has loaded
    drag(canvas, (242, 72), (368, 158))
    press("2", "B")  # the other tool waits for them
    assert tool.status and canvas.tool is tool
    assert [(shape.label, shape.box) for shape in saved().shapes] == [("ball", near(BALL)), ("bar", near(BAR))]
    assert not tool.status and canvas.tool is page.viewer.toolbox.box
    press("Ctrl+Z", "Ctrl+Z", "O")
    assert saved().shapes is None

    click_image(canvas, 130, 110)
    assert saved().shapes is None  # until it is kept
    assert "Enter keeps it" in page.viewer.toolbox.hint.text()
    press("Esc")
    assert canvas.isVisible()
    for steps, expected in (([], [70, 50, 360, 170]), (["Ctrl+Z"], BALL)):
        click_image(canvas, 130, 110)
        click_image(canvas, 300, 115)
        press(*steps, "Return")
        assert saved().shapes[-1].box == near(expected)
    click_image(canvas, 300, 115)
    click_image(canvas, 130, 110, SHIFT)
    saved()
    press("S")  # an outline on show is not lost
    assert [shape.box for shape in saved().shapes[2:]] == [near(BAR)]
    press("O")
    for go_elsewhere in (page.may_close, page.hide, lambda: open_tab(page, "Health")):
        before = len(saved().shapes)
        click_image(canvas, 130 + before, 110)
        go_elsewhere()  # before the outline has come
        assert [shape.box for shape in saved().shapes[before:]] == [near(BALL)]
        page.show()
        page.reveal(sample=1)
    saved()
    click_image(canvas, 130, 110)
    QTest.keyClick(canvas, Qt.Key.Key_Return)
    page.viewer.leave()  # nor is one that has yet to come
    assert saved().shapes[-1].box == near(BALL) and not canvas.isVisible()


@pytest.mark.full
def test_zoomed_in_a_speck_is_outlined_into_the_mask_by_keyboard(tmp_path, weights, opened):
    image = scene(0, 3000, 2000) // 4 + 150
    image[995:1005, 1488:1512] = 20
    project = make_project(tmp_path, [Record("a.png")], "segment", ["background", "pit"], {"a.png": image})
    _, canvas, saved = opened(project)
    canvas.zoom(12, QPointF(spot(canvas, 1500, 1000)))
    press("O", "Space", "Space", "Return")
    found, speck = masks.class_mask(saved(), {"background": 0, "pit": 1}) == 1, image[..., 0] == 20
    assert (found & speck).sum() / (found | speck).sum() > 0.85


@pytest.mark.full
def test_among_polygons_an_outline_is_a_polygon_and_the_next_image_is_ready(tmp_path, weights, opened):
    given = Shape("part", [5, 5, 20, 20], polygons=[[5, 5, 20, 5, 20, 20]])
    records, pictures = [Record("a.png"), Record("b.png", shapes=[given])], {"b.png": two_objects()}
    _, canvas, saved = opened(make_project(tmp_path, records, "segment", ["background", "part"], pictures))
    press("O")
    saved()
    press("D")
    saved()
    click_image(canvas, 130, 110)
    press("Return")
    first, new = saved(2).shapes
    assert (first, new.box, len(new.polygons)) == (given, near(BALL), 1)


@pytest.mark.full
def test_offline_it_says_what_it_needs_and_works_once_the_file_is_there(tmp_path, weights, opened, monkeypatch):
    published = download(SOURCE, silent)
    for name, value in (("HF_HUB_OFFLINE", "1"), ("HF_HUB_CACHE", tmp_path / "empty"), ("LENSCAST_HOME", tmp_path)):
        monkeypatch.setenv(name, str(value))
    page, canvas, saved = opened(make_project(tmp_path, [Record("a.png")], "detect", ["a"], {"a.png": two_objects()}))
    banner, copied = page.viewer.toolbox.outline.banner, tmp_path / "weights" / SOURCE / "model.safetensors"
    press("O")
    saved()
    assert banner.isVisible() and "Connect to the internet once" in banner.message.text()
    copied.parent.mkdir(parents=True)
    copied.symlink_to(published)
    click(banner.buttons["Try again"])
    click_image(canvas, 130, 110)
    press("Return")
    assert saved().shapes[0].box == near(BALL)
    assert not banner.isVisible()
