import pytest
from PySide6.QtWidgets import QApplication

from lenscast.datasets.importing.verification import verify_samples
from lenscast.labels.records import Shape
from lenscast_ui.dataset import edit_queue
from support.data_gestures import click_cell, click_choice, open_tab, press
from support.drawn_projects import boxed, classified, make_project, scene, table
from support.gestures import click, words


@pytest.fixture
def health_tab(qtbot, data_page):
    def show(project):
        page = data_page(project)
        open_tab(page, "Health")
        qtbot.waitUntil(lambda: page.health.report is not None, timeout=60_000)
        QApplication.processEvents()  # the cards show on the next turn
        return page

    return show


@pytest.fixture
def conflicted(tmp_path):
    return make_project(tmp_path, classified(cat=5, dog=5), pictures={"dog/00.png": scene(0)})


def test_a_finding_opens_its_images_and_is_fixed_from_there(qtbot, conflicted, health_tab, settle):
    page = health_tab(conflicted)
    assert page.tabs.tabText(1) == "Health (1)"
    click(page.health.cards["conflicts"].buttons["Show"])
    settle(page)
    assert page.browser.view.ids.tolist() == [1, 6]
    click(page.browser.subset_banner.buttons["Exclude 2"])
    settle(page)
    assert page.browser.view.count() == 8
    qtbot.waitUntil(lambda: page.tabs.tabText(1) == "Health")


@pytest.mark.parametrize("large", [False, True])
def test_a_fix_clears_its_card_and_undo_brings_it_back(qtbot, conflicted, health_tab, monkeypatch, large):
    monkeypatch.setattr(edit_queue, "LARGE_PROJECT", 5 if large else 1000)
    page = health_tab(conflicted)
    click(page.health.cards["conflicts"].buttons["Exclude 2"])
    qtbot.waitUntil(lambda: "No problems were found" in words(page.health), timeout=30_000)
    press("Ctrl+Z")
    qtbot.waitUntil(lambda: "conflicts" in page.health.cards, timeout=30_000)


def test_a_bar_of_each_chart_opens_its_images(tmp_path, health_tab, settle):
    records = boxed(3)
    records[2].shapes.append(Shape("washer", [2, 2, 7, 7]))
    page = health_tab(make_project(tmp_path, records, "detect"))
    assert "All are 80 × 60 pixels." in words(page.health)
    for chart, bar in (("Class balance", 2), ("Object sizes", 0)):
        open_tab(page, "Health")
        click_cell(page.health.charts[chart], bar)
        settle(page)
        assert page.browser.isVisible() and page.browser.view.ids.tolist() == [3]


def test_copies_stand_side_by_side_under_one_number(tmp_path, data_page, settle):
    project = make_project(
        tmp_path, classified(cat=6), pictures={"cat/04.png": scene(0), "cat/05.png": scene(1, 160, 120)}
    )
    page = data_page(project)
    click_choice(page.browser.sidebar.states, "duplicates")
    settle(page)
    ids = page.browser.view.ids.tolist()
    assert sorted([ids[:2], ids[2:]]) == [[1, 5], [2, 6]]
    assert page.browser.view.groups_shown
    assert [project.index.duplicates.groups_of(ids)[sample] for sample in ids] == [1, 1, 2, 2]


def test_damaged_files_lead_to_their_list_and_to_another_import(qtbot, tmp_path, health_tab, settle):
    project = make_project(tmp_path, classified(cat=4, dog=4))
    (tmp_path / "source/cat/00.png").write_bytes(b"")
    verify_samples(project)
    page = health_tab(project)
    with qtbot.waitSignal(page.workspace.import_requested):
        click(page.health.cards["damaged"].buttons["Import again"])
    click(page.health.cards["damaged"].buttons["Show"])
    settle(page)
    model = page.imports.table.model()
    assert page.imports.table.isVisible()
    assert [model.index(0, place).data().replace("\\", "/") for place in (0, 1)] == ["cat/00.png", "the file is empty"]


def test_a_finding_of_a_table_opens_its_rows(tmp_path, health_tab, settle):
    records = table(12)
    records[7].values["size"] = None
    page = health_tab(make_project(tmp_path, records, "regress", target="price"))
    click(page.health.cards["blanks"].buttons["Show"])
    settle(page)
    assert page.browser.view.ids.tolist() == [8]
