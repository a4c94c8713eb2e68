import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog

from lenscast import Run
from lenscast_ui.runs.panel import RunsPanel
from support.gestures import choose, click, words
from support.written_runs import waiting_queue, write_run


@pytest.fixture
def panel(window, project, open_page, until):
    write_run(project, range(20), {"core.seed": 1})
    write_run(project, range(4), {"core.seed": 2})
    page = open_page(window, project, "train")
    click(page.tabs.tabBar(), page.tabs.tabBar().tabRect(2).center())
    panel = page.findChild(RunsPanel)
    until(lambda: len(panel.comparison.plot.curves) == 2)
    return panel


def cells(table, *columns):
    return [[table.item(row, column).text() for column in columns] for row in range(table.rowCount())]


def test_ticked_runs_are_overlaid_with_their_differences(qtbot, panel, until):
    comparison = panel.comparison
    assert cells(panel.table, 0, 3) == [["002-balanced", "★ 96.0%"], ["001-balanced", "80.0%"]]
    assert cells(comparison.differences, 0, 1, 2) == [["Seed", "1", "2"]]
    assert "002-balanced is better" in words(comparison)
    assert until(comparison.plot.legend.accessibleName) == "001-balanced  80.0%, 002-balanced  96.0%"
    choose(comparison.curve, "loss")
    click(comparison.axis.buttons["second"])
    assert comparison.plot.curves["001-balanced"].series.x.tolist() == [step / 2 for step in range(1, 21)]
    qtbot.keyClick(panel.table, Qt.Key.Key_Space)
    until(lambda: list(comparison.plot.curves) == ["001-balanced"])


def test_a_run_gets_a_name_and_a_note_and_keeps_its_folder(qtbot, project, panel, until, answer):
    def describe(dialog):
        qtbot.keyClicks(dialog.title, " <b>Ring</b>  light")
        dialog.note.setPlainText("Less glare.\nKeep it.")

    answer("Save", describe)
    click(panel.rename)
    until(lambda: cells(panel.table, 0, 7)[0] == ["002 <b>Ring</b> light", "Less glare. Keep it."])
    assert Run.find(project, "002-balanced").notes.note == "Less glare.\nKeep it."


def test_other_data_is_named_in_words(project, panel, until):
    write_run(project, settings={"core.seed": 2}, digest="0f3a9c7e55")
    table = panel.comparison.differences
    until(lambda: table.columnCount() == 4)
    assert ["Samples and labels", "Version 1", "Version 1", "Version 2"] in cells(table, 0, 1, 2, 3)


def test_training_again_refuses_a_typo_and_then_queues(qtbot, project, panel, until, answer):
    def mistype(dialog):
        qtbot.keyClicks(dialog.changes, "core.sead=5")
        click(dialog.buttons["Train"])
        assert dialog.isVisible() and "core.seed" in dialog.problem.text()
        dialog.changes.setPlainText("core.ema=true\n\n")

    with waiting_queue(project) as queue:
        answer("Train", mistype)
        click(panel.again)
        until(panel.unqueue.isVisible)
        (made,) = queue.runs()
        assert (made.config.core.seed, made.config.core.ema) == (2, True)
        answer("Add to the queue")
        click(panel.again)
        until(panel.earlier.isEnabled)
        click(panel.earlier)
        until(lambda: cells(panel.table, 0, 1)[0] == ["004-balanced", "Queued, no. 1"])
        click(panel.unqueue)
        until(lambda: panel.table.rowCount() == 3)
        assert [run.name for run in queue.runs()] == [made.name]


def test_metrics_are_saved_and_a_run_is_deleted_only_after_asking(project, panel, until, answer, tmp_path, monkeypatch):
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "m.csv"), ""))  # the system's own
    click(panel.save)
    until(lambda: "Saved" in words(panel.banner))
    assert len((tmp_path / "m.csv").read_text().splitlines()) == 21
    answer("Cancel")
    panel.entries["Delete…"].trigger()
    answer("Delete")
    panel.entries["Delete…"].trigger()
    until(lambda: panel.table.rowCount() == 1)
    assert [run.name for run in Run.all(project)] == ["001-balanced"]
