"""The Train page for tasks that answer with places or texts."""

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import lenscast
from lenscast.config.layers import KEYS
from lenscast.labels.records import Record, Shape
from lenscast.runs.events import Validated
from lenscast.runs.run import write_val_preview
from lenscast.runtime.metrics.marks import evaluation_at_threshold
from lenscast_ui.training.page import TrainPage
from support.data_gestures import CTRL, SHIFT, drag
from support.drawing import draw_scenes
from support.drawn_projects import boxed, make_project
from support.gestures import click, words
from support.scored_runs import detector, reader
from support.written_runs import log


@pytest.fixture
def train_page(show_page, until):
    pages = []

    def show(project):
        pages.append(show_page(TrainPage, project))
        until(pages[-1].choices.input_settings.tile.isEnabled)
        return pages[-1]

    yield show
    for page in pages:
        page.workspace.closed.emit()


def saved(project):
    return lenscast.Project(project.folder).config.datasets


def test_the_answers_follow_each_validation_of_a_live_run(tmp_path, train_page, until, answer):
    run = detector(tmp_path)
    run.update(status="running")
    with run.claim():
        page = train_page(run.project)
        cells = until(lambda: page.panel.monitor).val_preview.cells
        until(lambda: cells[0].sample)
        captions = [cell.sample.verdict[1] for cell in cells if cell.isVisible()]
        assert captions == ["1 missed", "1 wrong class", "No mistakes", "No mistakes"]
        assert "Best mAP 50" in words(page) and "at step 20" in words(page)
        before, evaluation = cells[0].sample.image, run.evaluation()
        write_val_preview(run, evaluation_at_threshold(evaluation, 0.2))
        log(run, Validated(stage="fine-tune", step=30, loss=1, metrics=evaluation.metrics, best=False))
        until(lambda: cells[0].sample.verdict == (True, "No mistakes"))
        assert cells[0].sample.image != before and "at step 30" in words(page)
        page.workspace.set_training(False)  # or closing would ask
    seen = answer("Close")
    click(cells[1])
    assert "1 wrong class" in seen[0]


def test_a_region_is_dragged_moved_by_keys_tiled_and_saved(tmp_path, train_page, until, answer):
    page = train_page(make_project(tmp_path, boxed(5), "detect"))
    told = []

    def choose(dialog):
        until(lambda: dialog.canvas.shapes)
        drag(dialog.canvas, (8, 6), (20, 20), (40, 54))
        QTest.keyClick(dialog.canvas, Qt.Key.Key_Right, CTRL)
        QTest.keyClick(dialog.canvas, Qt.Key.Key_Right, CTRL | SHIFT)
        QTest.keyClick(dialog.tiled, Qt.Key.Key_Space)
        dialog.tile.selectAll()
        QTest.keyClicks(dialog.tile, "32")
        told.extend([dialog.canvas.tiles, words(dialog)])

    answer("Save", choose)
    click(page.choices.input_settings.tile)
    settings = saved(page.project)
    assert np.multiply(settings.region, (80, 60, 80, 60)) == pytest.approx([18, 6, 60, 54], abs=0.5)
    assert (settings.tile, settings.tile_overlap) == (32, 0.2) and not page.draft.overrides
    assert len(told[0]) == 4 and "4 tiles" in told[1]
    assert page.choices.input_settings.tile.note == "In tiles of 32 px"

    def clear(dialog):
        until(lambda: dialog.canvas.shapes)
        dialog.sides["Left"].setValue(50)
        told.append(words(dialog))
        QTest.keyClick(dialog.canvas, Qt.Key.Key_Delete)
        QTest.keyClick(dialog.tiled, Qt.Key.Key_Space)

    answer("Save", clear)
    click(page.choices.input_settings.tile)
    assert "50% of the labelled objects lie outside" in told[2]
    assert (saved(page.project).region, saved(page.project).tile) == (None, None)


@pytest.mark.parametrize(("side", "advised"), [(12, True), (200, False)])
def test_tiles_are_chosen_for_tiny_things_in_large_pictures(tmp_path, train_page, until, answer, side, advised):
    records = [Record("0.png", shapes=[Shape("pit", [50, 50, 50 + side, 50 + side])])]
    page = train_page(
        make_project(tmp_path, records, "detect", pictures={"0.png": np.zeros((1500, 2000, 3), np.uint8)})
    )
    subject = page.choices.input_settings
    assert ("Automatic tiles" in subject.tile.note) == advised and subject.advice.isHidden()
    if advised:
        answer("Save", lambda dialog: QTest.keyClick(dialog.tiled, Qt.Key.Key_Space))
        click(subject.tile)
        assert saved(page.project).tile == 0
        until(subject.advice.isVisible)
        answer("Save", lambda dialog: click(dialog.follow))
        click(subject.tile)
        assert saved(page.project).tile is None
        until(subject.advice.isHidden)


def test_a_reader_has_its_own_settings_and_no_others(tmp_path, train_page, until, answer):
    page, told = train_page(reader(tmp_path).project), []

    def choose(dialog):
        for text in ("[0-9", "]{3}", "[0-9]*"):
            QTest.keyClicks(dialog.pattern, text)
            told.append((dialog.fit.text(), dialog.buttons["Save"].isEnabled()))
        for box in (dialog.match_case, dialog.automatic):
            QTest.keyClick(box, Qt.Key.Key_Space)
        QTest.keyClick(dialog.rendered, Qt.Key.Key_Left)

    answer("Save", choose)
    click(page.choices.input_settings.text_tile)
    assert "not a regular expression" in told[0][0] and not told[0][1]
    assert "do not match" in told[1][0] and told[2] == ("All 16 labels tried match.", True)
    settings = saved(page.project)
    assert (settings.pattern, settings.match_case, settings.rendered) == ("[0-9]{3}[0-9]*", True, 0.45)
    cells = until(lambda: page.panel.monitor).val_preview.cells
    until(lambda: cells[0].sample)
    assert [cell.sample.verdict[0] for cell in cells] == [False, False] + [True] * 6
    click(page.choices.expert_button)
    until(lambda: list(KEYS)[-1] in page.expert.fields)
    assert "datasets.fonts" in page.expert.fields and not {"datasets.tile", "loss.margin"} & page.expert.fields.keys()


def test_a_text_detector_also_reads_unless_that_is_turned_off(tmp_path, train_page, until, answer):
    page = train_page(lenscast.import_data(draw_scenes(tmp_path / "data", 3), tmp_path / "project"))
    tile = page.choices.input_settings.text_tile
    assert tile.title == "Reads any text" and page.choices.input_settings.tile.isVisible()
    answer("Save", lambda dialog: QTest.keyClick(dialog.read_text, Qt.Key.Key_Space))
    click(tile)
    until(lambda: tile.title == "Only finds lines")
    assert saved(page.project).read_text is False
