"""A task that the window has never heard of is edited like the built-in one with its kind of label."""

import pytest
from PySide6.QtTest import QTest

from lenscast.labels.records import Record
from lenscast.labels.task_spec import TASKS
from lenscast_ui.dataset.shortcuts import show_shortcuts
from support.data_gestures import LEFT, drag, press, type_text
from support.drawn_projects import boxed, classified, make_project


@pytest.fixture
def open_as_new_task(tmp_path, monkeypatch, data_page, settle):
    """Gives the page with the first image open, and a function that reads that image's saved record."""

    pages = []

    def open_(built_in, records):
        monkeypatch.setitem(TASKS._entries, "new", TASKS[built_in])
        project = make_project(tmp_path, records, built_in)
        project.update(task="new")
        page = data_page(project)
        pages.append(page)
        grid = page.browser.view
        QTest.mouseDClick(grid.viewport(), LEFT, pos=grid.cell_rect(0).center())
        settle(page)

        def saved():
            settle(page)
            return project.index.get([1])[0]

        return page, saved

    yield open_
    for page in pages:  # a timer must not look the task up once it is gone
        page._debounce.stop()


def test_a_class_is_assigned_by_its_key(open_as_new_task):
    _, saved = open_as_new_task("classify", classified(cat=2, dog=1))
    press("2")
    assert saved().label == "dog"


def test_boxes_are_drawn_and_their_shortcuts_are_listed(open_as_new_task, answer):
    page, saved = open_as_new_task("detect", boxed(1))
    press("B")
    drag(page.viewer.canvas, (35, 30), (45, 40))
    assert saved().shapes[2].box == pytest.approx([35, 30, 45, 40], abs=0.3)
    seen = answer("Close")
    show_shortcuts(page, page.project)
    assert "Select, outline, box, polygon, keypoints" in seen[0] and "brush" not in seen[0]


def test_text_is_typed(open_as_new_task):
    _, saved = open_as_new_task("text-recognize", [Record("a.png", text="old"), Record("b.png", text="other")])
    press("F2")
    type_text("new")
    press("Return")
    assert saved().text == "new"
