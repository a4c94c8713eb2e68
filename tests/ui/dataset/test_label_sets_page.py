"""On the Data page of a multi-label project, a class's key adds its label or removes it."""

import pytest

from lenscast.datasets import proposals
from lenscast.labels.records import Record
from support.data_gestures import click_cell, click_choice, press
from support.drawn_projects import make_project


@pytest.fixture
def project(tmp_path):
    records = [Record(f"{number}.png", labels=labels) for number, labels in enumerate([["dent"], None, None, None])]
    return make_project(tmp_path, records, "multi-label", ["dent", "rust"])


def sets_in(project):
    return [record.labels for record in project.index.records()]


def test_an_image_stays_selected_while_it_gets_its_labels(project, data_page, settle):
    page = data_page(project)
    grid = page.browser.view
    click_choice(page.browser.sidebar.states, "unlabelled")
    settle(page)
    click_cell(grid, 0)
    for key in "2", "1", "Right", "E":
        press(key)
        settle(page)
    assert sets_in(project) == [["dent"], ["dent", "rust"], [], None]
    assert [grid.caption(grid.record(at)) for at in range(grid.count())] == ["None of them", "Not labelled"]


def test_the_editor_ticks_labels_and_corrects_a_proposal(project, data_page, settle):
    proposals.add(project, {2: {"labels": ["dent"], "scores": {"dent": 0.9, "rust": 0.2}}}, "model")
    page = data_page(project)
    click_cell(page.browser.view, 0)
    press("Return")
    settle(page)
    ticks = page.viewer.inspector.ticks
    assert ticks.values() == ["dent"]
    click_choice(ticks, "dent")
    settle(page)
    assert (sets_in(project)[0], ticks.values()) == ([], [None])
    for key in "D", "2":
        press(key)
        settle(page)
    assert sets_in(project)[1] == ticks.values() == ["dent", "rust"]
