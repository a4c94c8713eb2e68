import shutil
from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from sklearn.metrics import precision_score, recall_score

import lenscast
from lenscast.datasets import edits
from lenscast.runtime.metrics.rates import percent
from support.drawing import QUICK, draw_shape, draw_shapes
from support.gestures import choose, click, drop, words

MISLABELLED = "really a disc.png"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """One of its validation pictures lies in the wrong folder."""
    root = tmp_path_factory.mktemp("evaluated")
    for seed, (split, count) in enumerate({"train": 30, "val": 8, "test": 3}.items()):
        draw_shapes(root / "shapes" / split, count, seed)
    draw_shape("disc", np.random.default_rng(7)).save(root / "shapes" / "val" / "bar" / MISLABELLED)
    project = lenscast.import_data(root / "shapes", root / "project")
    lenscast.train(project, settings=QUICK | {"core.epoch_num": 12, "core.train_batch_size": 8})
    project.index.close()
    return project.folder


@pytest.fixture
def page(trained, window, open_page, until, tmp_path):
    page = open_page(window, lenscast.Project(shutil.copytree(trained, tmp_path / "copy")), "evaluate")
    until(page.subtitle.text)
    return page


def open_tab(results, title):
    tabs = results.tabs
    (number,) = (number for number in range(tabs.count()) if tabs.tabText(number).startswith(title))
    click(tabs, tabs.tabRect(number).center())
    return results.view


def files_shown(results):
    return [Path(outcome.file).name for outcome in results.samples.outcomes]


def test_without_a_model_the_page_leads_to_training(window, project, open_page, until):
    page = open_page(window, project, "evaluate")
    until(page.action.isVisible)
    assert not page.primary.isEnabled()
    click(page.action)
    assert window.view.page.key == "train"


def test_each_cell_of_the_matrix_opens_its_images(qtbot, page):
    results = page.results
    matrix, evaluation = results.view.matrix, results.result.evaluation
    assert f"{np.trace(evaluation.confusion)} of 25; {percent(evaluation.intervals['accuracy'][0])} to" in words(
        results
    )
    for truth, answer in np.ndindex(3, 3):
        click(matrix.viewport(), matrix.cell_rect(truth, answer).center())
        cell = [(outcome.truth, outcome.answer) for outcome in results.samples.outcomes]
        assert cell == [(matrix.names[truth], matrix.names[answer])] * evaluation.confusion[truth][answer]
    for key in (Qt.Key.Key_Up, Qt.Key.Key_Up, Qt.Key.Key_Up, Qt.Key.Key_Right):
        qtbot.keyClick(matrix, key)
    assert results.samples.heading.text() == "bar taken for disc" and MISLABELLED in files_shown(results)

    table = open_tab(results, "Classes").table
    scores = [float(table.item(number, 4).text().rstrip("%")) for number in range(3)]
    assert scores == sorted(round(100 * figures.f1, 1) for figures in evaluation.classes)
    assert len(files_shown(results)) == int(table.item(0, 1).text())


def test_a_wrong_label_is_found_fixed_in_place_and_undone(page, until):
    results, index = page.results, page.project.index
    open_tab(results, "Worst errors")
    assert files_shown(results)[0] == MISLABELLED
    open_tab(results, "Likely wrong labels")
    suspect, grid = results.samples.outcomes[0], results.samples.view
    click(grid.viewport(), grid.cell_rect(0).center())
    assert MISLABELLED in words(results.inspector)
    click(results.fixes.accept)
    until(lambda: "1 label changed" in words(results))
    assert index.get([suspect.id])[0].label == "disc" and Path(suspect.file).parent.name == "bar"
    click(results.fixes.undo)
    until(lambda: "changed" not in words(results))
    assert index.get([suspect.id])[0].label == "bar"


def test_the_threshold_gives_the_precision_and_recall_of_scikit_learn(page):
    view, outcomes = open_tab(page.results, "Threshold"), page.results.result.evaluation.outcomes
    choose(view.subject, "disc")
    for step in (2, 50):
        view.dial.slider.setValue(step)
        pairs = [o.truth == "disc" for o in outcomes], [o.scores["disc"] >= step / 100 for o in outcomes]
        assert view.precision.value.text() == f"{precision_score(*pairs):.1%}"
        assert view.recall.value.text() == f"{recall_score(*pairs):.1%}"


def test_a_classifier_passes_the_class_that_is_chosen_as_good(page, until):
    view, run = open_tab(page.results, "Pass or reject"), page.results.result.run
    choose(view.good, "disc")
    assert MISLABELLED in files_shown(page.results) and view.figures.escapes.value.text().endswith(" of 17")
    click(view.dial.keep)
    until(lambda: view.dial.keep.text() == "Kept")
    assert run.record.signature.details.good == view.good.value() == "disc"


def test_a_dropped_picture_is_answered_and_another_split_scored(window, page, until, tmp_path):
    inspector, close_up = page.results.inspector, page.results.inspector.close_up
    draw_shape("disc", np.random.default_rng(99)).save(tmp_path / "new.png")
    assert drop(inspector, tmp_path / "new.png")
    until(lambda: close_up.scores.bars and inspector.name.text() == "new.png" and not close_up.picture.image.isNull())
    assert inspector.verdict.text() == "Answer: disc" and not window.importer.busy
    plain = close_up.picture.image.copy()
    click(close_up.view.buttons["heat"])
    until(lambda: close_up.picture.image != plain)

    (tmp_path / "empty.jpg").touch()
    drop(inspector, tmp_path / "empty.jpg")
    until(lambda: inspector.problem.isVisible())
    assert "empty.jpg" in inspector.problem.text() and inspector.verdict.text() == "No answer"

    choose(page.split, "test")
    until(lambda: page.subtitle.text().startswith("9 images"))
    assert page.command()[2:] == ["--split", "test"]


def test_a_regression_is_plotted_against_the_truth(window, open_page, until, tmp_path):
    rows = "".join(f"{number % 17},{number % 5},{3 * (number % 17) + number / 100}\n" for number in range(200))
    (tmp_path / "houses.csv").write_text(f"rooms,floor,price\n{rows}")
    project = lenscast.import_data(tmp_path / "houses.csv", tmp_path / "houses", target="price")
    outcomes = lenscast.train(project, settings={"core.epoch_num": 3}).evaluation().outcomes
    page = open_page(window, project, "evaluate")
    until(page.subtitle.text)
    view = page.results.view
    assert np.array_equal(np.transpose(view.dots.getData()), [(o.truth, o.answer) for o in outcomes])
    dearest = max(outcomes, key=lambda outcome: outcome.truth)
    place = view.plot.view.mapViewToScene(QPointF(dearest.truth, dearest.answer))
    click(view.plot.viewport(), view.plot.mapFromScene(place))
    assert "houses.csv, row" in words(page.results.inspector) and page.results.inspector.close_up.values.rowCount() == 3
    open_tab(page.results, "Worst errors")
    assert page.results.samples.outcomes[0] == max(outcomes, key=lambda outcome: abs(outcome.truth - outcome.answer))


def test_pictures_that_were_moved_out_of_training_are_not_scored(page, until):
    edits.move_to_split(page.project, page.project.index.ids("train")[:5], "test")
    choose(page.split, "test")
    until(lambda: "kept aside" in page.subtitle.text())
    assert page.subtitle.text().startswith("9 images")
    assert "learnt from, or copies of them, are not scored: 5." in words(page.results)
    assert not page.results.figures.outdated.isVisible()
