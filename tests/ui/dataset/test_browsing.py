import subprocess
import sys

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLineEdit

from lenscast.labels.records import Record
from lenscast.labels.sample import Sample
from lenscast_ui.dataset import edit_queue
from lenscast_ui.dataset.browse import browser as browser_module
from lenscast_ui.dataset.overlay import draw_sample
from lenscast_ui.theme import theme
from support.data_gestures import CTRL, LEFT, SHIFT, click_cell, click_choice, press, tile_colour, type_text
from support.drawn_projects import by_name, classified, make_project, table
from support.gestures import choose, click, words


@pytest.fixture
def project(tmp_path):
    return make_project(tmp_path, [*classified(cat=5, dog=5), *(Record(f"new/{n}.png") for n in range(3))])


def labels(project, *ids):
    return [record.label for record in project.index.get(ids)]


def name_it(text):
    return lambda dialog: (
        QTest.keyClicks(dialog.findChild(QLineEdit), text) or dialog.findChild(QLineEdit).completer().popup().hide()
    )


def test_the_grid_shows_pictures_counts_and_what_an_import_adds(qtbot, tmp_path, data_page, settle):
    project = make_project(
        tmp_path, classified(cat=3, dog=2), pictures={"cat/00.png": np.full((60, 80, 3), (200, 10, 10), np.uint8)}
    )
    page = data_page(project)
    assert page.subtitle.text() == "5 images · 2 classes"
    assert [(choice.text, choice.figure) for choice in page.browser.sidebar.classes.choices] == [
        ("cat", "3"),
        ("dog", "2"),
    ]
    assert tile_colour(qtbot, page.browser.view, 0) == (200, 10, 10)
    click_cell(page.browser.view, 1)
    page.workspace.set_importing(True)
    project.index.db.execute("INSERT INTO samples (source, path, label) VALUES (1, 'cat/0.png', 'cat')")
    page.workspace.announce_data()
    settle(page)
    assert page.browser.view.count() == 6
    assert page.browser.view.selected_ids().tolist() == [2]
    assert page.minimumSizeHint().width() <= 1064 and page.minimumSizeHint().height() <= 680


def test_filters_search_and_sort(project, data_page, settle):
    page = data_page(project)
    browser = page.browser

    def shown():
        settle(page)
        return browser.view.ids.tolist()

    click_choice(browser.sidebar.classes, "dog")
    assert shown() == [6, 7, 8, 9, 10]
    click_choice(browser.sidebar.splits, "val")
    assert shown() == project.index.ids("val", "dog")
    click_choice(browser.sidebar.splits, "val")
    click(browser.order_button)
    assert shown() == [10, 9, 8, 7, 6]
    press("Ctrl+F")
    type_text("03")
    assert shown() == [9]
    type_text("x")
    assert shown() == [] and "No image matches" in words(page)
    click(browser.clear_button)
    choose(browser.sort, "class")
    assert shown()[:4] == [11, 12, 13, 1]


def test_several_images_are_labelled_moved_and_excluded_by_key_and_undone(project, data_page, settle):
    page = data_page(project)
    grid = page.browser.view
    click_cell(grid, 0)
    click_cell(grid, 3, SHIFT)
    click_cell(grid, 1, CTRL)
    assert page.browser.status.text() == "3 of 13 images selected"
    press("2", "Shift+T", "X")
    settle(page)
    assert [(r.label, r.split, r.excluded) for r in project.index.get([1, 3, 4])] == [("dog", "test", True)] * 3
    assert grid.count() == 10
    press("Ctrl+Z", "Ctrl+Z", "Ctrl+Z")
    settle(page)
    assert labels(project, 1, 3, 4) == ["cat"] * 3
    assert not page.undo_button.isEnabled()
    press("Ctrl+Shift+Z")
    settle(page)
    assert labels(project, 1, 2) == ["dog", "cat"]


@pytest.mark.parametrize("large", [False, True])
def test_fast_typing_labels_one_image_a_key_and_closing_waits_for_it(project, data_page, settle, monkeypatch, large):
    monkeypatch.setattr(edit_queue, "LARGE_PROJECT", 5 if large else 1000)
    page = data_page(project)
    click_choice(page.browser.sidebar.states, "unlabelled")
    settle(page)
    click_cell(page.browser.view, 0)
    press("2", "1", "2")
    assert page.may_close()
    assert labels(project, 11, 12, 13) == ["dog", "cat", "dog"]


def test_a_large_project_shows_its_first_samples_and_then_all(project, data_page, settle, monkeypatch):
    monkeypatch.setattr(browser_module, "LARGE_PROJECT", 5)
    monkeypatch.setattr(browser_module, "_FIRST_PAGE", 4)
    page, sizes = data_page(project), []
    assert page.browser.status.text() == "13 images"
    page.browser.view.selection_changed.connect(lambda: sizes.append(page.browser.view.count()))
    click_choice(page.browser.sidebar.splits, "train")
    settle(page)
    assert (sizes[0], page.browser.view.ids.tolist()) == (4, project.index.ids("train"))


def test_the_keyboard_alone_reaches_the_filters_and_the_grid(project, data_page, settle):
    page = data_page(project)
    page.tabs.setFocus()

    def tab_to(widget):
        for _ in range(40):
            if QApplication.focusWidget() is not widget:
                press("Tab")
        assert widget.hasFocus()

    tab_to(page.browser.sidebar.classes)
    press("Down", "Down")
    settle(page)
    tab_to(page.browser.view)
    press("Right", "Shift+Right", "Ctrl+Right", "Ctrl+Right", "Space")
    assert page.browser.view.selected_ids().tolist() == [6, 7, 9]
    press("Ctrl+A")
    assert len(page.browser.view.selected_ids()) == 5
    press("End", "Return")
    assert page.viewer.record.id == 10
    press("Esc")
    assert page.browser.view.hasFocus()


def test_classes_are_added_renamed_and_merged(project, data_page, settle, answer):
    page = data_page(project)
    sidebar = page.browser.sidebar
    click_cell(page.browser.view, 0)
    answer("OK", name_it("<b>fox & co"))
    press("L")
    settle(page)
    assert labels(project, 1) == ["<b>fox & co"]
    page.activateWindow()
    click_choice(sidebar.classes, "cat")
    answer("Rename", name_it("dog"))
    answer("Merge")
    QTest.keyClick(sidebar.classes, Qt.Key.Key_F2)
    settle(page)
    assert [(choice.text, choice.figure) for choice in sidebar.classes.choices] == [("dog", "9"), ("<b>fox & co", "1")]
    assert page.browser.view.count() == 13
    click_choice(sidebar.classes, "dog")
    sidebar.menu.actions()[2].trigger()
    settle(page)
    assert "still has samples" in page.banner.message.text()


def test_a_class_that_is_a_digit_has_that_key(tmp_path, data_page, settle):
    project = make_project(tmp_path, classified(**{"0": 2, "1": 2, "blank": 2}))
    page = data_page(project)
    assert [(choice.text, choice.key) for choice in page.browser.sidebar.classes.choices] == [
        ("0", "0"),
        ("1", "1"),
        ("blank", "2"),
    ]
    click_cell(page.browser.view, 0)
    press("1", "2", "0")
    settle(page)
    assert labels(project, 1, 2, 3) == ["1", "blank", "0"]


def split_dialog(qtbot, page, settle, answer, fill):
    seen = answer("Split", fill)
    click(page.browser.sidebar.split_button)
    qtbot.waitUntil(lambda: bool(seen) and page.browser.sidebar.split_button.isEnabled())
    settle(page)
    return [choice.figure for choice in page.browser.sidebar.splits.choices]


def test_the_split_dialog_deals_anew(qtbot, project, data_page, settle, answer):
    assert split_dialog(qtbot, data_page(project), settle, answer, lambda dialog: dialog.test.setValue(40)) == [
        "4",
        "2",
        "4",
    ]


def test_a_split_that_came_with_the_data_is_dealt_again_by_groups_that_the_dialog_foresees(
    qtbot, tmp_path, data_page, settle, answer
):
    records = [Record(f"p{n // 2}_{n}.png", label="a", split=("train", "val")[n % 2]) for n in range(10)]
    page, said = data_page(make_project(tmp_path, records)), []

    def fill(dialog):
        dialog.group.setCurrentIndex(dialog.group.count() - 1)
        for pattern in ("p(", "q", r"p\d"):
            dialog.pattern.setText(pattern)
            said.append((dialog.outcome.text(), dialog.buttons["Split"].isEnabled()))

    assert split_dialog(qtbot, page, settle, answer, fill) == ["8", "2", "0"]
    assert "not a regular expression" in said[0][0] and not said[0][1]
    assert "matches none" in said[1][0]
    assert said[2] == ("80% is left to train on. 5 groups in 10 images, such as “p0”.", True)
    assert len({record.path.rpartition("_")[0] for record in page.project.index.records("val")}) == 1


def test_a_speck_of_a_mask_shows_in_full_colour_on_its_thumbnail():
    mask = np.zeros((100, 100), np.uint8)
    mask[50, 50] = 2
    image = draw_sample(Sample(np.zeros((100, 100, 3), np.uint8), mask=mask), ["background", "a", "b"])
    assert image.pixelColor(51, 50).getRgb() == pytest.approx(theme.class_colour(2).getRgb(), abs=1)


def test_a_table_is_sorted_by_a_click_and_its_rows_are_excluded(tmp_path, data_page, settle):
    project = make_project(tmp_path, table(30), "regress", target="price")
    page = data_page(project)
    rows = page.browser.view
    assert rows.names == ["price", "size", "town"]
    QTest.mouseClick(rows.header.viewport(), LEFT, pos=QPoint(rows.header.sectionViewportPosition(2) + 20, 10))
    settle(page)
    assert rows.record(0).values["price"] == 971
    click_cell(rows, 0)
    click_cell(rows, 2, SHIFT)
    click(page.browser.exclude_button)
    settle(page)
    assert page.subtitle.text() == "27 rows · predicting price"


def test_words_are_typed_one_after_another(tmp_path, data_page, settle):
    project = make_project(
        tmp_path, [Record("a.png", text="0ld"), Record("b.png"), Record("c.png", text="x")], "text-recognize"
    )
    page = data_page(project)
    click_cell(page.browser.view, 0)
    press("F2")
    for word in ("old", "Exit 12"):
        type_text(word)
        press("Return")
    settle(page)
    assert [record.text for record in by_name(project).values()] == ["old", "Exit 12", "x"]


def test_other_pages_can_ask_for_samples(project, data_page, settle):
    page = data_page(project)
    page.reveal(ids=[7, 2], title="Confused")
    settle(page)
    assert page.browser.view.ids.tolist() == [7, 2]
    page.reveal(sample=4)
    assert page.viewer.isVisible() and page.viewer.title.text() == "03.png"


def test_a_samples_labels_are_drawn_on_its_picture():
    mask = np.zeros((300, 300), np.uint8)
    mask[200:] = 1
    boxes, numbers = np.array([[20, 20, 100, 100]], np.float32), np.array([0])
    image = draw_sample(
        Sample(np.zeros((300, 300, 3), np.uint8), boxes=boxes, box_labels=numbers, mask=mask), ["a", "b"]
    )
    assert image.pixelColor(20, 50) == theme.class_colour(0)
    assert image.pixelColor(150, 250).red() == theme.class_colour(1).red() // 2
    assert image.pixelColor(150, 150).value() == 0


def test_the_page_loads_no_torch():
    script = "import sys, lenscast_ui.dataset.page, lenscast.datasets.writing; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
