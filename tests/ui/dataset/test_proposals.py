import numpy as np
import pytest
from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QApplication

from lenscast.datasets import proposals
from lenscast.datasets.proposals import Batch, Kind, Proposal
from lenscast.labels import masks
from lenscast.labels.records import Record, Shape
from lenscast_ui.dataset.proposals import grids
from support.data_gestures import SHIFT, click_cell, click_choice, click_image, drag, open_tab, press, type_text
from support.drawn_projects import boxed, classified, make_project, state
from support.gestures import choose, click, words

NUT, BOLT, SPECK = [10, 10, 30, 30], [45, 20, 70, 50], [5, 45, 15, 55]


def unlabelled(count):
    return [Record(f"new/{number:02}.png") for number in range(count)]


def propose(project, found):
    labels = {record.id: record for record in project.index.get(found)}
    proposals.store(project, Batch("a run", project.classes, found, labels))
    return project


def objects(*scores):
    shapes = Shape("nut", NUT), Shape("bolt", BOLT), Shape("nut", SPECK)
    return [Proposal(score, shape.label, shape) for score, shape in zip(scores, shapes, strict=False)]


def labels(project, *ids):
    return [record.label for record in project.index.get(ids)]


def boxes(project, sample):
    (record,) = project.index.get([sample])
    return record.shapes and sorted((shape.label, list(map(round, shape.box))) for shape in record.shapes)


@pytest.fixture
def pets(tmp_path):
    """Samples 3 to 6 have proposals."""
    project = make_project(tmp_path, classified(cat=1, dog=1) + unlabelled(4))
    scored = {3: (0.6, "dog"), 4: (0.9, "cat"), 5: (0.3, "cat"), 6: (0.8, "dog")}
    return propose(project, {sample: [Proposal(*each)] for sample, each in scored.items()})


@pytest.fixture
def parts(tmp_path):
    """Samples 2 to 4 have a proposed nut, bolt and speck each."""
    project = make_project(tmp_path, boxed(1) + unlabelled(4), "detect")
    return propose(project, {2: objects(0.9, 0.7, 0.2), 3: objects(0.8, 0.6, 0.3), 4: objects(0.95, 0.5, 0.1)})


@pytest.fixture
def reviewing(data_page, settle):
    """Shows a project's proposals with the first selected, or opened. Gives the page and a `press` that waits."""

    def show(project, opened=False):
        page = data_page(project)
        click_choice(page.browser.sidebar.states, "proposed")
        settle(page)
        click_cell(page.browser.view, 0)

        def keys(*names):
            for name in names:
                press(name)
                settle(page)

        keys(*["Return"] * opened)
        return page, keys

    return show


def test_a_key_decides_on_an_image_and_selects_the_next_and_undo_takes_it_back(pets, reviewing, settle):
    before = state(pets)
    page, keys = reviewing(pets)
    grid = page.browser.view
    assert "dog" in grid.describe(0) and "60%" in grid.describe(0) and "a run" in grid.describe(0)
    press("Y", "R", "2")  # faster than they are saved
    settle(page)
    assert labels(pets, 3, 4, 5, 6) == ["dog", None, "dog", None]
    assert grid.ids.tolist() == grid.selected_ids().tolist() == [6]
    keys("Y")
    assert "Nothing is left to review" in words(page)
    keys(*["Ctrl+Z"] * 4)
    assert grid.ids.tolist() == [3, 4, 5, 6] and state(pets) == before


def test_a_held_key_decides_on_one_image(pets, reviewing, settle):
    page, keys = reviewing(pets)
    keys("Y")
    held = QKeyEvent(QEvent.Type.KeyPress, Qt.Key.Key_Y, Qt.KeyboardModifier.NoModifier, "y", autorep=True)
    QApplication.sendEvent(page.browser.view, held)
    settle(page)
    assert labels(pets, 3, 4) == ["dog", None]


def test_what_the_slider_hides_is_not_accepted(pets, reviewing, settle):
    page, keys = reviewing(pets)
    press(*"." * 14)
    settle(page)
    assert page.browser.view.ids.tolist() == [4, 6]
    assert [choice.figure for choice in page.browser.sidebar.classes.choices] == ["1", "1"]
    click_choice(page.browser.sidebar.states, "unlabelled")
    settle(page)
    assert page.browser.view.describe(0).startswith("No label")
    click_cell(page.browser.view, 0)
    keys("Ctrl+A", "Y")
    assert labels(pets, 3, 4, 5, 6) == [None, "cat", None, "dog"]
    assert sorted(proposals.pending(pets, range(7))) == [3, 5]


def test_new_scores_leave_the_order_in_view_as_it_is(pets, reviewing, settle):
    page, keys = reviewing(pets)
    choose(page.browser.sort, "score")
    settle(page)
    assert page.browser.view.ids.tolist() == [4, 6, 3, 5]
    propose(pets, {5: [Proposal(0.99, "cat")]})
    click_cell(page.browser.view, 0)
    keys("Y")
    assert page.browser.view.ids.tolist() == [6, 3, 5]
    choose(page.browser.sort, "score")
    settle(page)
    assert page.browser.view.ids.tolist() == [5, 6, 3]


def test_the_editor_accepts_what_is_shown_and_undo_returns_to_that_image(parts, reviewing):
    page, keys = reviewing(parts, opened=True)
    keys(*"." * 8)
    assert "2 of 3 shown" in words(page.viewer)
    keys("Y", "R")
    assert [boxes(parts, sample) for sample in (2, 3)] == [[("bolt", BOLT), ("nut", NUT)], None]
    assert page.viewer.record.id == 4 and list(proposals.pending(parts, range(5))) == [4]
    keys("Ctrl+Z", "Ctrl+Z")
    assert page.viewer.record.id == 2 and boxes(parts, 2) is None and len(page.viewer.proposals()) == 2


def test_an_image_that_is_not_on_show_yet_is_not_accepted(parts, reviewing, settle):
    page, _ = reviewing(parts, opened=True)
    press("Y", "Y", "Y")
    settle(page)
    assert [bool(boxes(parts, sample)) for sample in (2, 3, 4)] == [True, False, False]


def test_single_objects_are_rejected_relabelled_and_accepted_by_keyboard(parts, reviewing, settle):
    page, _ = reviewing(parts, opened=True)
    press("J", "R", "2", "Y")  # the most doubtful comes first
    settle(page)
    assert boxes(parts, 2) == [("nut", NUT), ("nut", BOLT)]
    assert page.viewer.record.id == 3
    press("J", "Right", "Ctrl+Up")
    settle(page)
    assert boxes(parts, 3) == [("nut", [6, 35, 16, 45])] and len(page.viewer.proposals()) == 2


def test_dragging_a_proposal_corrects_it_and_drawing_keeps_the_others(parts, reviewing, settle):
    page, keys = reviewing(parts, opened=True)
    canvas = page.viewer.canvas
    click_image(canvas, 20, 20)
    settle(page)
    assert page.viewer.selected.shape.box == NUT and boxes(parts, 2) is None
    drag(canvas, (30, 30), (33, 33), (36, 34))
    press("Esc")
    click_image(canvas, 60, 40)
    press("Y", "B")
    drag(canvas, (72, 2), (78, 12))  # before the bolt is saved
    settle(page)
    assert boxes(parts, 2) == [("bolt", BOLT), ("nut", [10, 10, 36, 34]), ("nut", [72, 2, 78, 12])]
    assert [each.shape.box for each in page.viewer.proposals()] == [SPECK]
    keys("H")
    hidden = canvas.grab().toImage()
    keys("H")
    assert canvas.grab().toImage() != hidden


def test_crops_are_accepted_many_at_once_and_open_their_image(qtbot, parts, reviewing, settle, monkeypatch):
    monkeypatch.setattr(grids, "MAX_CROPS", 8)
    propose(parts, {5: [Proposal(0.5)]})  # nothing in the image
    page, keys = reviewing(parts)
    browser, crops = page.browser, page.browser.crops
    click(browser.mode.buttons["objects"])
    settle(page)
    assert [crops.proposal(place).score for place in range(crops.count())] == [0.7, 0.6, 0.5, 0.95, 0.9, 0.8, 0.3, 0.2]
    click(browser.order_button)
    settle(page)
    assert [crops.proposal(place).score for place in (0, 7)] == [0.1, 0.6]
    click(browser.order_button)
    click_choice(browser.sidebar.classes, "nut")
    settle(page)
    crops.grab()
    qtbot.waitUntil(lambda: not crops.pictures.busy())
    click_cell(crops, 0)
    click_cell(crops, 2, SHIFT)
    keys("X", "Y")
    assert [boxes(parts, sample) for sample in (2, 3, 4)] == [[("nut", NUT)]] * 3
    assert not any(record.excluded for record in parts.index.get(range(5)))
    click_cell(crops, 0)
    keys("1", "R")
    assert boxes(parts, 3) == [("bolt", SPECK), ("nut", NUT)] and crops.count() == 1
    keys("Return")
    assert page.viewer.record.id == 4 and page.viewer.selected.shape.box == SPECK
    keys("Esc", "Esc")
    assert crops.hasFocus()


def test_a_crop_shows_the_pixels_of_its_object(qtbot, tmp_path, reviewing, settle):
    picture = np.zeros((1500, 2000, 3), np.uint8)
    picture[1440:1470, 30:70] = 250, 0, 0
    project = make_project(tmp_path, unlabelled(1), "detect", ["nut"], {"new/00.png": picture})
    page, _ = reviewing(propose(project, {1: [Proposal(0.9, "nut", Shape("nut", [30, 1440, 70, 1470]))]}))
    click(page.browser.mode.buttons["objects"])
    settle(page)
    crops = page.browser.crops
    crops.grab()
    qtbot.waitUntil(lambda: not crops.pictures.busy())
    (image,) = crops.pictures.get([crops.record(0)], crops.tiling.picture(), 1).values()
    assert image.pixelColor(image.rect().center()).getRgb()[:3] == (250, 0, 0)
    assert image.pixelColor(2, 2).getRgb()[:3] == (0, 0, 0)


def test_the_brush_corrects_a_proposed_mask_unless_that_was_rejected(tmp_path, reviewing, settle):
    project = make_project(tmp_path, unlabelled(2), "segment", ["background", "dent"])
    region = {"label": "dent", "score": 0.8, "box": NUT, "polygons": [[10, 10, 29, 10, 29, 29, 10, 29]]}
    proposals.add(project, {1: {"regions": [region]}, 2: {"regions": [region]}}, "a run")
    page, keys = reviewing(project, opened=True)
    drag(page.viewer.canvas, (60, 40), (65, 40))
    settle(page)
    mask = masks.class_mask(project.index.get([1])[0], {"background": 0, "dent": 1})
    assert mask[10:30, 10:30].all() and mask[40, 62] and not mask[50, 10]
    keys("D", "Shift+R")
    drag(page.viewer.canvas, (60, 40), (65, 40))
    settle(page)
    mask = masks.class_mask(project.index.get([2])[0], {"background": 0, "dent": 1})
    assert mask[40, 62] and not mask[10:30, 10:30].any()


@pytest.mark.parametrize("opened", [False, True])
def test_a_proposed_text_is_accepted_or_corrected_in_its_field(tmp_path, reviewing, opened):
    project = make_project(tmp_path, unlabelled(3), "text-recognize")
    _, keys = reviewing(propose(project, {n: [Proposal(0.9, text=f"LOT {n}")] for n in (1, 2, 3)}), opened)
    keys("F2", "Return", "End")
    type_text("Y")
    keys("Return")
    assert [record.text for record in project.index.get([1, 2, 3])] == ["LOT 1", "LOT 2Y", None]
    assert proposals.accepted_unchanged(project, [1, 2, 3]).tolist() == [1]


def test_a_proposed_line_is_corrected_in_the_text_field(tmp_path, reviewing, settle):
    project = make_project(tmp_path, unlabelled(1), "text-detect", ["text"])
    page, keys = reviewing(
        propose(project, {1: [Proposal(0.9, "text", Shape("text", BOLT, text="AB-1"))]}), opened=True
    )
    field = page.viewer.inspector.text
    click_image(page.viewer.canvas, 55, 35)
    assert (field.isEnabled(), field.text()) == (True, "AB-1")
    click(field)
    settle(page)
    keys("End")
    type_text("2")
    keys("Return")
    assert [shape.text for shape in project.index.get([1])[0].shapes] == ["AB-12"]


def test_health_leads_to_probably_wrong_labels_and_a_key_mends_each(qtbot, tmp_path, data_page, settle):
    project = make_project(tmp_path, classified(cat=4, dog=4))
    propose(project, {n: [Proposal(score, "dog", kind=Kind.MISLABELLED)] for n, score in ((1, 0.7), (2, 0.9))})
    page = data_page(project)
    open_tab(page, "Health")
    qtbot.waitUntil(lambda: "mislabelled" in page.health.cards and page.health.cards["mislabelled"].isVisible())
    click(page.health.cards["mislabelled"].buttons["Review"])
    settle(page)
    assert "cat → dog" in page.browser.view.describe(0)
    press("Right", "Y", "R")
    settle(page)
    assert labels(project, 1, 2) == ["cat", "dog"] and not proposals.pending(project, [1, 2])
