import cv2
import numpy as np
import pytest
from PySide6.QtWidgets import QApplication

from lenscast.datasets.importing.importer import import_data
from lenscast.project import Project
from lenscast_studio.window import MainWindow
from lenscast_ui.widgets.buttons import Select
from support.data_gestures import open_tab, tile_colour
from support.drawn_projects import boxed, classified, make_project, scene
from support.gestures import choose, click, words


@pytest.fixture
def import_tab(qtbot, settle):
    """Imports a source, and gives a function that waits for the window to rest and returns its Data page."""
    window = MainWindow()
    qtbot.addWidget(window)

    def rested():
        qtbot.waitUntil(lambda: not window.importer.busy and window.view.page is not None, timeout=60_000)
        assert window.banner.isHidden(), window.banner.message.text()
        open_tab(window.view.page, "Import")
        settle(window.view.page)
        QApplication.processEvents()
        return window.view.page

    def show(source, **choices):
        window.show()
        window.open(import_data(source, source.with_name("project"), **choices).folder)
        return rested

    return show


def draw(folder, count):
    folder.mkdir(parents=True)
    for number in range(count):
        cv2.imwrite(str(folder / f"{number}.png"), scene(number))
    return folder


def test_plain_images_are_read_again_for_another_task(qtbot, tmp_path, import_tab, answer):
    rested = import_tab(draw(tmp_path / "new", 3))
    page = rested()
    assert "Images without labels, in" in words(page)
    seen = answer("Change the task", lambda dialog: click(dialog.cards["detect"]))
    open_tab(page, "Browse")
    click(page.browser.first_step.buttons["Change the task…"])
    qtbot.waitUntil(lambda: bool(seen), timeout=60_000)
    page = rested()
    assert "Object detection" in words(page)
    page.reveal(sample=int(page.browser.view.ids[0]))
    assert page.viewer.toolbox.buttons["box"].isVisible()


def test_class_folders_are_read_again_as_plain_images(qtbot, tmp_path, import_tab, answer):
    rested = import_tab(draw(tmp_path / "new/day1", 3).parent)
    seen = answer("Import", lambda dialog: choose(dialog.findChild(Select), ("images", "detect")))
    rested().imports.format_requested.emit(str(tmp_path / "new"), "folders")
    qtbot.waitUntil(lambda: bool(seen), timeout=60_000)
    assert rested().project.task == "detect"


def test_the_reading_of_masks_is_shown_and_changed(tmp_path, import_tab):
    source = draw(tmp_path / "tiles/images", 4).parent
    (source / "masks").mkdir()
    mask = np.zeros((60, 80), np.uint8)
    mask[:10], mask[50:] = 1, 255
    for number in range(4):
        cv2.imwrite(str(source / f"masks/{number}.png"), mask)
    rested = import_tab(source)
    page = rested()
    assert page.imports.masks.value() == "indices"
    assert page.project.index.get([1])[0].mask.legend["255"] is None
    choose(page.imports.masks, "binary")
    assert rested().imports.masks.value() == page.project.index.get([1])[0].mask.reading == "binary"


def test_another_column_becomes_the_target(tmp_path, import_tab):
    (tmp_path / "houses.csv").write_text(
        "size,town,price\n" + "".join(f"{n},town {n % 3},{n * n}\n" for n in range(20))
    )
    rested = import_tab(tmp_path / "houses.csv", target="price")
    target = rested().imports.target
    assert [target.itemText(place) for place in range(target.count())] == ["size", "price"]
    choose(target, "size")
    page = rested()
    assert page.subtitle.text() == "20 rows · predicting size"
    assert page.browser.view.names[0] == "size"


def test_the_intensity_range_is_shown_and_changes_the_thumbnails(qtbot, tmp_path, data_page, settle):
    project = make_project(tmp_path, classified(a=1), pictures={"a/00.png": np.full((60, 80), 2048, np.uint16)})
    page = data_page(project)
    assert tile_colour(qtbot, page.browser.view, 0) == (128, 128, 128)
    open_tab(page, "Import")
    settle(page)
    assert page.imports.white.value() == 4095
    page.imports.white.setValue(0)
    click(page.imports.intensity_button)
    assert "must be below" in page.banner.message.text()
    page.imports.white.setValue(2048)
    click(page.imports.intensity_button)
    open_tab(page, "Browse")
    settle(page)
    assert Project(project.folder).config.datasets.intensity == (0, 2048)
    assert tile_colour(qtbot, page.browser.view, 0) == (255, 255, 255)


def test_the_data_is_written_in_another_format(qtbot, tmp_path, data_page, answer):
    page = data_page(make_project(tmp_path, boxed(5), "detect"))
    answer("Export")
    click(page.write_button)
    qtbot.waitUntil(page.banner.isVisible, timeout=60_000)
    assert page.banner.message.text().startswith("Wrote 5 images")
    (written,) = tmp_path.glob("project-*")
    assert [len(record.shapes) for record in import_data(written, tmp_path / "again").index.records()] == [2] * 5
