"""The Data page with the real quick model, on a small untrained backbone. Each test starts a worker."""

import numpy as np
import pytest
from PySide6.QtWidgets import QLineEdit

import lenscast
from lenscast.datasets import edits, proposals
from lenscast.datasets.queries import Query, select
from lenscast_ui.dataset.proposals import assistant
from support.data_gestures import CTRL, click_cell, click_choice, open_tab, press
from support.drawing import QUICK, draw_boxes, draw_shapes
from support.gestures import choose, click, words


@pytest.fixture
def until(qtbot):
    return lambda condition: qtbot.waitUntil(lambda: bool(condition()), timeout=180_000)


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(assistant, "_PAUSE_MS", 0)


def keys_of(project, sample):
    return [each.key for each in proposals.pending(project, [sample]).get(sample, [])]


def test_from_no_labels_to_proposals_that_follow_the_labelling(tmp_path, data_page, until, answer, monkeypatch):
    monkeypatch.setattr(assistant, "_FIRST_BATCH", 4)
    project = lenscast.import_data(draw_shapes(tmp_path / "shapes", 12), tmp_path / "project")
    everything = select(project)
    truth = {record.id: record.label for record in project.index.get(everything)}
    edits.set_label(project, everything, None)
    page = data_page(project)
    browser, controls = page.browser, page.proposals

    def done():
        until(lambda: not page.busy())

    click(browser.first_step.buttons["Group look-alikes"])
    done()
    assert "internet" in page.banner.message.text() and page.banner.tone == "warning"
    project.configure({name: value for name, value in QUICK.items() if name != "core.epoch_num"})

    click(browser.first_step.buttons["Group look-alikes"])
    done()
    group = browser.view.ids
    assert "Group 1 of" in words(page) and browser.view.chosen.all() and 1 < len(group) < len(everything)
    click_cell(browser.view, 0, CTRL)
    answer("OK", lambda dialog: dialog.findChild(QLineEdit).setText("odd"))
    click(browser.subset_banner.buttons["Name…"])
    done()
    assert sorted(select(project, Query(label="odd"))) == sorted(group[1:]) and browser.view.ids.tolist() == [group[0]]
    page.activateWindow()
    until(page.isActiveWindow)
    press("N")
    done()
    assert "Group 2 of" in words(page) and not np.isin(browser.view.ids, group).any()
    press("Ctrl+Z")
    done()

    click_cell(browser.view, 1)
    sample = browser.view.ids[1]
    press("G")
    done()
    assert "Most like" in words(page) and browser.view.ids[0] == sample and browser.view.count() == len(everything)
    click(browser.subset_banner.buttons["Show all"])
    choose(browser.sort, "next")
    done()
    assert browser.view.ids.tolist() == select(project, Query(sort="next")).tolist() != everything.tolist()

    click(controls.suggest_button)
    done()
    assert "Label a few images" in page.banner.message.text()
    for name in project.classes:
        page.editor.apply(edits.set_label, [each for each in truth if truth[each] == name][:3], name)
    until(lambda: len(select(project, Query(state="proposed"))) > 20)  # with no second press
    done()
    assert page.banner.tone == "success" and browser.sidebar.states.value() == "in use"

    click(controls.suggest_button)
    done()
    assert browser.sidebar.states.value() == "proposed" and not page.banner.isVisible()
    assert page.command()[0] == "suggest"
    click_cell(browser.view, 0)
    press("Return")
    done()
    looked_at, far = page.viewer.record.id, int(browser.view.ids[3])
    before = keys_of(project, looked_at), keys_of(project, far)
    page.editor.apply(edits.set_label, browser.view.ids[-6:], project.classes[0])
    until(lambda: keys_of(project, far) != before[1])
    done()
    assert keys_of(project, looked_at) == before[0] and page.viewer.isVisible()

    before = keys_of(project, far)
    click(controls.suggest_button)
    click(controls.assistant.progress.cancel_button)
    done()
    assert keys_of(project, far) == before and not controls.assistant.refitting and not page.banner.isVisible()


@pytest.mark.full
def test_objects_are_proposed_checked_and_searched_for(tmp_path, data_page, until):
    project = lenscast.import_data(draw_boxes(tmp_path / "boxes", 16), tmp_path / "project")
    lenscast.import_data(draw_shapes(tmp_path / "more", 1), project.folder, task="detect", format="images")
    project.configure({"backbones.name": "test_resnet", "backbones.pretrained": False, "core.image_size": 64})
    page = data_page(project)
    open_tab(page, "Health")
    click(page.health.check_button)
    until(lambda: not page.busy())
    assert page.banner.tone != "error" and not len(select(project, Query(state="proposed")))
    click(page.proposals.suggest_button)
    until(lambda: not page.busy())
    assert page.browser.isVisible() and page.browser.view.count() == 3
    click_choice(page.browser.sidebar.states, "in use")
    choose(page.browser.sort, "name")
    until(lambda: not page.busy())
    click_cell(page.browser.view, 0)
    press("Return")
    until(lambda: not page.busy())
    press("N", "G")
    until(lambda: not page.busy())
    assert "Most like the object in" in words(page) and len(page.browser.grid.places) == 19
