import numpy as np
from PySide6.QtWidgets import QApplication

from lenscast.datasets import good_only
from lenscast.labels.records import Mask, Record
from support.data_gestures import click_cell, open_tab, press, tile_colour
from support.drawn_projects import classified, make_project
from support.gestures import click


def test_good_and_bad_images_their_masks_and_the_suspects(qtbot, tmp_path, data_page, settle):
    mask = Mask(str(tmp_path / "source/mask.png"), "binary", "dent", areas={"dent": 4800})
    records = [Record("dent/00.png", label="dent", mask=mask), *classified(good=5)]
    pictures = {"dent/00.png": np.zeros((60, 80, 3), np.uint8), "mask.png": np.full((60, 80), 255, np.uint8)}
    project = make_project(tmp_path, records, "anomaly", ["good", "dent"], pictures)
    good_only.save_suspects(project, {3: 0.9})
    page = data_page(project)
    grid = page.browser.view
    assert page.subtitle.text() == "6 images · 5 good · 1 bad"
    assert tile_colour(qtbot, grid, 0) != (0, 0, 0)
    click_cell(grid, 0)
    press("H")
    assert tile_colour(qtbot, grid, 0) == (0, 0, 0)
    press("H", "1")  # a good image has no defect to show
    settle(page)
    assert tile_colour(qtbot, grid, 0) == (0, 0, 0)

    open_tab(page, "Health")
    qtbot.waitUntil(lambda: "suspects" in page.health.cards and not page.busy(), timeout=30_000)
    QApplication.processEvents()
    assert not page.health.check_button.isVisible()
    click(page.health.cards["suspects"].buttons["They are good"])
    qtbot.waitUntil(lambda: "suspects" not in page.health.cards, timeout=30_000)
    assert good_only.confirmed_good(project, [3]) == {3}
