import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest

import lenscast
from lenscast.cast.candidates import Budget, Candidate, Shrunk
from lenscast.runs.run import Run
from support.drawing import QUICK
from support.gestures import click, words


@pytest.fixture
def run(project):
    return lenscast.train(project, settings=QUICK | {"core.epoch_num": 0, "core.image_size": 96})


def test_a_heavy_model_leads_to_a_budget_and_a_small_one_to_its_candidates(window, project, run, open_page, until):
    run.update(plan=run.record.plan.model_copy(update={"gflop": 11}))
    page = open_page(window, project, "export")
    assert not page.form.heavy.isVisible() and not page.candidates_button.isVisible()
    click(page.form.destinations.tiles["raspberry"])
    assert "heavy for a Raspberry Pi" in words(page.form.heavy)
    until(page.form.heavy.buttons["Shrink it"].isVisible)
    click(page.form.heavy.buttons["Shrink it"])
    assert page.command() == ["shrink", str(run.folder), "--for", "raspberry"] and page.primary.text() == "Shrink"
    page.shrink_form.max_ms.setValue(30)
    assert page.command()[4:] == ["--max-ms=30"]
    click(page.back_button)

    def candidate(accuracy, latency, **fields):
        figures = {"metrics": {"accuracy": accuracy}, "latency_ms": latency, "bytes": 10**7}
        return Candidate(backbone="mobilenetv3", image_size=96, meets_budget=latency < 30, **figures, **fields)

    Shrunk(
        teacher=str(run.folder),
        teacher_metrics={"accuracy": 0.96},
        teacher_latency_ms=200,
        teacher_bytes=10**8,
        metric="accuracy",
        samples=50,
        computer="A <b>chip</b>",
        budget=Budget(max_ms=30),
        candidates=[candidate(0.94, 20), candidate(0.7, 10, fault="INT8 loses 24 points."), candidate(0.95, 100)],
    ).choose(0, run)
    page.workspace.runs_changed.emit()
    until(page.candidates_button.isVisible)
    click(page.candidates_button)
    choice = page.candidates
    assert all(text in words(choice) for text in ("10.0 times as fast", "on A <b>chip</b>", "within 30 ms"))
    assert len(choice.plot.dots.points()) == 4 and page.primary.isEnabled()
    choice.plot.grab()  # which lays it out
    click(choice.plot.viewport(), choice.plot.mapFromScene(choice.plot.view.mapViewToScene(QPointF(2, 0.95))))
    until(lambda: "does not meet the budget" in words(choice))
    QTest.keyClick(choice.table, Qt.Key.Key_Up)
    assert "INT8 loses 24 points." in words(choice) and not page.primary.isEnabled()
    QTest.keyClick(choice.table, Qt.Key.Key_Up)
    click(page.primary)
    assert page.step == "model"


@pytest.mark.full
def test_shrinking_can_be_cancelled_and_ends_with_the_new_run_on_offer(window, project, run, open_page, until):
    """This teacher is so small that only the cheap ways apply, and nothing is downloaded."""
    page = open_page(window, project, "export")
    click(page.shrink_button)
    click(page.primary)
    click(page.progress_card.progress.cancel_button)
    until(lambda: page.step == "model")
    click(page.shrink_button)
    page.shrink_form.max_mb.setValue(1)
    click(page.primary)
    until(lambda: page.step != "working")
    assert page.step == "candidates", words(page.banner)
    page.candidates.table.selectRow(page.candidates.table.rowCount() - 1)
    click(page.primary)
    until(lambda: page.step == "model" and page.form.run.value() == Run.all(project)[-1].folder != run.folder)
    assert Run(page.form.run.value()).record.plan.image_size == 64
