"""The Evaluate page for tasks that answer with places or texts."""

import shutil

import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest

import lenscast
from lenscast.datasets import proposals
from lenscast.datasets.journal import editing
from lenscast.runs.run import Run
from lenscast.runs.threshold import choose_threshold, tradeoff_of
from lenscast.runtime.decoders.verdict import VerdictRules
from lenscast_ui.evaluate.detail_views import TextDetail
from lenscast_ui.evaluate.page import EvaluatePage
from lenscast_ui.outcomes.differences import differences
from lenscast_ui.outcomes.marks import verdict_colour
from support.data_gestures import LEFT, PLAIN, click_cell, click_image, open_tab
from support.drawing import QUICK, draw_boxes
from support.gestures import click, drop, pick, words
from support.scored_runs import detector, reader, segmenter


@pytest.fixture
def evaluated(show_page, until):
    def show(run):
        page = show_page(EvaluatePage, run.project)
        until(page.subtitle.text)
        return page, page.results, list(page.project.index.records("val"))

    return show


def shown(results):
    return [outcome.id for outcome in results.samples.outcomes]


def has_colour(widget, verdict):
    image = widget.grab().toImage().convertToFormat(widget.grab().toImage().Format.Format_RGBX8888)
    pixels = np.frombuffer(image.constBits(), np.uint8).reshape(-1, 4)[:, :3].astype(int)
    return bool((np.abs(pixels - verdict_colour(verdict).getRgb()[:3]).max(1) < 25).any())


def test_each_kind_of_mistake_filters_the_pictures_and_is_drawn(tmp_path, evaluated, until):
    _, results, records = evaluated(detector(tmp_path))
    close_up, grid = results.inspector.close_up, results.samples.view
    assert len(shown(results)) == 12 and "mAP 50" in words(results)
    for verdict, numbers in {"missed": [0], "wrong class": [2], "badly placed": [3], "false": [1, 11]}.items():
        click(results.view.filters[verdict])
        assert results.view.filters[verdict].text() == f"{verdict.capitalize()} {len(numbers)}"
        assert shown(results) == [records[number].id for number in numbers]
        assert results.inspector.verdict.text() == f"1 {verdict}"
        until(lambda: has_colour(grid.viewport(), verdict) and has_colour(close_up.view, verdict))  # noqa: B023
    fitted = close_up.view.scale
    click_image(close_up.view, 4, 4)
    assert close_up.list.values() == [0] and close_up.view.chosen.verdict == "false"
    click(close_up.found)
    assert not has_colour(close_up.view, "false")
    click(results.inspector.enlarge)
    until(lambda: close_up.view.scale > fitted)
    click(results.inspector.next)
    assert results.inspector.name.text() in records[11].path and not results.tabs.isVisible()


def test_each_mistake_can_be_made_the_label_and_taken_back(tmp_path, evaluated, until):
    page, results, records = evaluated(detector(tmp_path))
    close_up, before = results.inspector.close_up, [record.shapes for record in records]
    for count, verdict in enumerate(("missed", "false", "wrong class", "badly placed"), 1):
        click(results.view.filters[verdict])
        click_cell(close_up.list, 0)
        click(close_up.correct)
        until(lambda: f"{count} label" in words(results.figures))  # noqa: B023
        assert close_up.correct.isHidden(), "it could be made twice"
    missed, false, wrong, misplaced = (record.shapes for record in page.project.index.get(r.id for r in records[:4]))
    assert missed == before[0][1:]
    assert (false[:-1], false[-1].label, false[-1].box) == (before[1], "disc", [0, 0, 9, 9])
    assert wrong[0].box == before[2][0].box and wrong[0].label != before[2][0].label
    assert misplaced[0].box[3] < before[3][0].box[3] and misplaced[1:] == before[3][1:]
    click(results.fixes.undo)
    until(lambda: "3 labels changed" in words(results.figures))
    assert page.project.index.get([records[3].id])[0].shapes == before[3]


def test_a_mistake_leads_to_its_label_on_the_data_page(tmp_path, window, open_page, until):
    page = open_page(window, detector(tmp_path).project, "evaluate")
    until(page.subtitle.text)
    close_up = page.results.inspector.close_up
    click(page.results.view.filters["badly placed"])
    click_cell(close_up.list, 0)
    click(close_up.edit)
    viewer = window.view.page.viewer
    assert until(lambda: viewer.canvas.selected) == [0] and viewer.record.id == shown(page.results)[0]


def test_a_threshold_is_dragged_kept_with_the_run_and_reset(tmp_path, evaluated, until):
    run = detector(tmp_path)
    page, results, records = evaluated(run)
    open_tab(results, "Threshold")
    evaluation = run.evaluation()
    assert results.view.precision.value.text() == f"{evaluation.metrics['precision']:.1%}"
    assert results.view.recall.value.text() == f"{evaluation.metrics['recall']:.1%}"
    open_tab(results, "Pass or reject")
    view, plot = results.view, results.view.dial.plot
    click(rejects := view.figures.rejects)
    assert (rejects.value.text(), rejects.note.text()) == ("1 of 3", "Could be as high as 91%")
    assert shown(results) == [records[11].id]

    start, end = (plot.mapFromScene(plot.view.mapViewToScene(QPointF(x, 0.3))) for x in (0.5, 0.7))
    plot.grab()
    QTest.mouseMove(plot.viewport(), start)
    QTest.mousePress(plot.viewport(), LEFT, PLAIN, start)
    until(
        lambda: (
            QTest.mouseMove(plot.viewport(), end)
            or QTest.mouseMove(plot.viewport(), end * 1.001)
            or view.dial.value > 0.6
        )
    )
    QTest.mouseRelease(plot.viewport(), LEFT, PLAIN, end)
    chosen = view.dial.value
    assert chosen == pytest.approx(0.7, abs=0.02) and rejects.value.text() == "0 of 3"
    until(lambda: results.samples.heading.text() == "Nearest to failing")
    click(view.dial.keep)
    until(lambda: view.dial.keep.text() == "Kept")
    assert run.record.signature.thresholds["score"] == chosen and f"{chosen:g}" in words(page.banner)
    assert results.result.evaluation.errors["false"] == 1
    assert f"threshold of {chosen:g}" in (run.folder / "report.html").read_text(encoding="utf-8")
    click(view.dial.reset)
    until(lambda: view.dial.value == 0.5)
    assert not run.record.signature.details.inspects


@pytest.mark.parametrize(("button", "carried"), [("Keep it and export", 0.8), ("Export without it", 0.5)])
def test_export_asks_about_a_threshold_that_is_not_kept(tmp_path, evaluated, answer, until, button, carried):
    run = detector(tmp_path)
    page, results, _ = evaluated(run)
    open_tab(results, "Pass or reject")
    results.view.dial.field.setValue(0.8)
    asked, opened = answer(button), []
    page.workspace.navigated.connect(lambda key, _: opened.append(key))
    click(page.primary)
    until(lambda: opened == ["export"])
    assert "threshold of 0.8" in asked[0] and run.record.signature.thresholds["score"] == carried


def test_export_waits_for_a_threshold_that_is_being_kept(tmp_path, evaluated, until):
    run = detector(tmp_path)
    page, results, _ = evaluated(run)
    open_tab(results, "Pass or reject")
    results.view.dial.field.setValue(0.8)
    carried = []
    page.workspace.navigated.connect(lambda *_: carried.append(run.record.signature.thresholds["score"]))
    results.view.dial.keep.click()
    page.primary.click()
    assert until(lambda: carried) == [0.8]


def test_a_threshold_is_found_from_a_limit_as_the_command_finds_it(tmp_path, evaluated):
    run = detector(tmp_path)
    _, results, _ = evaluated(run)
    open_tab(results, "Pass or reject")
    view, tradeoff = results.view, tradeoff_of(run)
    pick(view.find_button, "No false rejects")
    assert view.figures.rejects.value.text() == "0 of 3"
    assert view.dial.value == pytest.approx(tradeoff.for_false_rejects(0))
    pick(view.find_button, "The best balance")
    assert view.dial.value == pytest.approx(tradeoff.balanced())


def test_few_bad_pictures_prove_little_and_the_page_says_how_many_would(tmp_path, evaluated):
    _, results, _ = evaluated(detector(tmp_path))
    open_tab(results, "Pass or reject")
    view = results.view
    pick(view.find_button, "At most 5% escapes")
    assert (view.figures.escapes.value.text(), view.figures.escapes.note.text()) == (
        "0 of 9",
        "Could be as high as 34%",
    )
    assert "5% of escapes" in view.note.text() and "63 more bad parts" in view.note.text()  # 0.95 ** 72 < 0.025
    assert [counts.sum() for counts in view.plot.counts] == [3, 9]


def test_rules_are_tried_then_kept_and_a_review_is_no_pass(tmp_path, evaluated, answer, until):
    run = detector(tmp_path)
    _, results, records = evaluated(run)
    open_tab(results, "Pass or reject")
    view, effects = results.view, []

    def type_in(field, text):
        field.selectAll()
        QTest.keyClicks(field, f"{text}\t")

    def set_rules(dialog):
        type_in(dialog.min_area, 82)  # the false disc has 81 pixels
        effects.append(dialog.effect.text())
        type_in(dialog.min_area, 20)
        QTest.keyClick(dialog.review, Qt.Key.Key_Space)
        type_in(dialog.review_from, 0.55)
        effects.append(dialog.buttons["Apply"].isEnabled())
        type_in(dialog.thresholds["disc"], 0.7)

    answer("Apply", set_rules)
    click(view.rules_button)
    assert "False rejects: 0 of 3" in effects[0] and not effects[1], "review cannot start above every threshold"
    click(view.figures.reviews)
    assert shown(results) == [records[11].id] and results.inspector.reason.text().startswith("Review: disc")
    assert [mark.score for mark in results.samples.outcomes[0].found] == [pytest.approx(0.6, abs=0.01)]
    click(view.figures.escapes)
    assert all(mark.score >= 0.5 for each in results.samples.outcomes for mark in each.found), "weak ones are not drawn"
    assert view.dial.has_unsaved_change and not run.record.signature.details.inspects
    click(view.dial.keep)
    until(lambda: view.dial.keep.text() == "Kept")
    assert run.record.signature.details.rules == VerdictRules(20, 0.55, {"disc": 0.7}) == view.rules


def test_unfamiliar_pictures_are_pointed_out_and_never_pass(tmp_path, evaluated):
    run = detector(tmp_path)
    evaluation = run.evaluation()
    evaluation.outcomes[10].unfamiliar = True
    run.evaluation_path.write_text(evaluation.model_dump_json())
    _, results, records = evaluated(run)
    open_tab(results, "Unfamiliar")
    assert shown(results) == [records[10].id] and results.inspector.reason.text().startswith("Unfamiliar")
    assert results.samples.view.caption(records[10]) == "Unfamiliar"
    open_tab(results, "Pass or reject")
    results.view.dial.field.setValue(0.99)
    assert results.view.figures.rejects.value.text() == "1 of 3", "it fails at every threshold"


def test_labels_that_a_model_gave_are_counted(tmp_path, evaluated):
    run = detector(tmp_path)
    project, sample = run.project, run.evaluation().outcomes[5].id
    with editing(project, "Remove the labels") as change:
        change.annotate([sample], lambda record: setattr(record, "shapes", None))
    proposals.add(project, {sample: {"objects": [{"label": "disc", "score": 0.9, "box": [1, 1, 20, 20]}]}}, "a model")
    proposals.accept(project, [sample])
    assert "labels of 1 of these 12 images were accepted unchanged" in words(evaluated(run)[1].figures)


def test_every_tab_fits_a_small_window_and_a_newer_run_takes_over(tmp_path, window, open_page, until):
    run = detector(tmp_path)
    window.resize(1132, 640)
    page = open_page(window, run.project, "evaluate")
    until(page.subtitle.text)
    for title in ("Classes", "Threshold", "Pass or reject", "Mistakes"):
        open_tab(page.results, title)
        assert window.size().toTuple() == (1132, 640)
        if title == "Classes":
            table = page.results.view.table
            until(lambda table=table: table.horizontalHeader().length() <= table.viewport().width())
    export = window.view.go("export", {"run": run})
    until(lambda: export.step == "model")
    window.view.go("evaluate", {"run": run})
    until(lambda: not page._asked)
    newer = Run(shutil.copytree(reader(tmp_path / "other").folder, run.folder.with_name("002-newer")))
    newer.update(created="2100-01-01T00:00:00+00:00")
    page.workspace.runs_changed.emit()
    until(lambda: page.run.value() == export.form.run.value() == newer.folder)
    until(lambda: page.results and isinstance(page.results.inspector.close_up, TextDetail))  # of another task


def test_masks_have_figures_by_class_and_are_fixed_with_the_brush(tmp_path, evaluated):
    run = segmenter(tmp_path)
    page, results, records = evaluated(run)
    close_up = results.inspector.close_up
    assert shown(results)[0] == records[0].id and "missed" in results.inspector.verdict.text()
    click_cell(close_up.list, 0)
    assert close_up.correct.isHidden() and close_up.edit.isEnabled()
    open_tab(results, "Classes")
    table = results.view.table
    last = table.columnCount() - 1
    ious = sorted(figures.metrics["iou"] for figures in run.evaluation().classes)
    assert table.horizontalHeaderItem(last).text() == "IoU"
    assert [table.item(row, last).text() for row in range(3)] == [f"{iou:.1%}" for iou in ious]
    open_tab(results, "Pass or reject")
    assert results.view.figures.escapes.value.text() == "1 of 9" and shown(results) == [records[0].id]
    assert page.size().toTuple() == (1064, 720), "no tab may make the window grow"


def test_misread_lines_come_worst_first_and_their_labels_are_fixed(tmp_path, evaluated, until):
    page, results, records = evaluated(reader(tmp_path))
    lines, close_up = results.samples.view, results.inspector.close_up
    assert shown(results) == [records[1].id, records[0].id]
    click_cell(lines, 0)
    assert close_up.reading.accessibleName() == f"Labelled {records[1].text}, read as {records[1].text}77"
    click(results.fixes.accept)
    until(lambda: close_up.label.text() == f"{records[1].text}77")
    click_cell(lines, 1)
    QTest.keyClicks(close_up.label, "5\r")
    until(lambda: "2 labels changed" in words(results))
    assert page.project.index.get([records[0].id])[0].text == f"{records[0].text}5"
    open_tab(results, "Characters")
    assert [results.view.table.item(0, place).text() for place in (0, 1)] == ["“7” added", "2"]


@pytest.mark.parametrize(
    ("truth", "answer", "match_case", "expected"),
    [
        ("AB-100", "AB-1O0", True, [(4, 4)]),
        ("Lens", "lens", False, []),
        ("Lens", "lens", True, [(0, 0)]),
        ("ab", "", True, [(0, None), (1, None)]),
        ("𝔸b", "𝔸xb", True, [(None, 1)]),
    ],
)
def test_the_fewest_differences_are_shown(truth, answer, match_case, expected):
    assert differences(truth, answer, match_case) == expected


def test_a_dropped_picture_gets_its_answer_drawn(tmp_path, evaluated, until):
    project = lenscast.import_data(draw_boxes(tmp_path / "data", 10), tmp_path / "project")
    run = lenscast.train(project, settings=QUICK | {"core.image_size": 64, "core.epoch_num": 1})
    choose_threshold(run, 0.001)  # at which even this model finds something
    picture = draw_boxes(tmp_path / "new", 1, seed=5) / "images" / "5-000.png"
    (expected,) = lenscast.predict(run, picture)
    inspector = evaluated(run)[1].inspector
    assert expected["objects"] and drop(inspector, picture)
    until(
        lambda: inspector.reason.text() == f"Fail: {expected['reason']}" and not inspector.close_up.view.image.isNull()
    )
    drawn = [mark.box for mark, _ in inspector.close_up.view.marked.shown()]
    assert np.abs(np.subtract(drawn, expected["objects"][0]["box"])).max(1).min() < 0.5
