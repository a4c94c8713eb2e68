import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtTest import QTest

import lenscast
from lenscast.cast.result import Exported
from lenscast.cast.targets import TARGETS
from lenscast.runs.queue import RunQueue
from lenscast.runs.run import Run
from lenscast.runs.threshold import choose_threshold
from lenscast.runtime.metrics.inspection import counts_for
from lenscast_ui.export.evidence import ExportEvidence
from lenscast_ui.export.results import ExportResults
from lenscast_ui.export.tradeoff import Dot, TradeoffPlot
from lenscast_ui.status import step_statuses
from support.drawing import QUICK
from support.gestures import click, words


@pytest.fixture
def run(project):
    return lenscast.train(project, settings=QUICK | {"core.epoch_num": 0})


def change(monkeypatch, name, **fields):
    monkeypatch.setitem(TARGETS._entries, name, replace(TARGETS[name], **fields))


def checkbox(page, *pick):
    box = page.form.options.checkboxes[pick]
    click(box, QPoint(8, box.height() // 2))


def click_row(table, row):
    click(table.viewport(), table.visualItemRect(table.item(row, 1)).center())


def test_without_a_model_the_page_says_what_to_do(window, project, open_page):
    page = open_page(window, project, "export")
    assert not page.primary.isEnabled() and "Train one first" in words(page)


def test_a_destination_or_an_expert_picks_and_refusals_come_first(window, project, run, open_page, monkeypatch):
    change(monkeypatch, "coreml", model_refusal=lambda *_: "It has <b>no</b> such layer.")
    page = open_page(window, project, "export")
    choice = page.form
    assert page.command()[2:] == ["--to", "onnx:fp32"] and not choice.loss.isVisible()
    click(choice.destinations.tiles["apple"])
    assert page.command()[3] == "onnx:fp16" and "It has <b>no</b> such layer." in words(page)
    click(choice.destinations.tiles["server"])
    choice.loss.selectAll()
    QTest.keyClicks(choice.loss, "3\t")
    assert page.command()[3:] == ["onnx:fp32,onnx:int8", "--set", "cast.max_loss=0.03"]

    click(choice.options_button)
    assert "no</b> such layer" in words(page) and TARGETS["torchscript"].lacks["fp16"] in words(page)
    assert not any(
        choice.options.checkboxes[pick].isEnabled() for pick in [("coreml", "fp32"), ("torchscript", "fp16")]
    )
    checkbox(page, "onnx", "int8")
    checkbox(page, "tnn", "fp32")
    assert page.command()[3:] == ["onnx:fp32,tnn:fp32"]
    checkbox(page, "onnx", "fp32")
    checkbox(page, "tnn", "fp32")
    assert not page.primary.isEnabled()
    click(page.back_button)
    assert page.command()[3] == "onnx:fp32,onnx:int8" and page.primary.isEnabled()


def test_what_is_missing_is_named_and_installed_on_a_click(
    window, project, run, open_page, until, monkeypatch, tmp_path
):
    """With the real pip, from a folder and into another."""
    for name, value in {"NO_INDEX": 1, "FIND_LINKS": tmp_path, "TARGET": tmp_path / "site"}.items():
        monkeypatch.setenv(f"PIP_{name}", str(value))
    monkeypatch.syspath_prepend(tmp_path / "site")
    change(monkeypatch, "openvino", needs={"converter_for_a_test": "converter-for-a-test"})
    page = open_page(window, project, "export")
    notice = page.form.notice
    click(page.form.destinations.tiles["intel"])
    assert "install converter-for-a-test" in words(notice) and page.primary.text() == "Install and export"
    click(page.primary)
    until(lambda: page.step == "model")
    assert "Installing converter-for-a-test failed" in words(page.banner)

    with zipfile.ZipFile(tmp_path / "converter_for_a_test-1-py3-none-any.whl", "w") as wheel:
        about = "converter_for_a_test-1.dist-info"
        wheel.writestr("converter_for_a_test.py", "")
        wheel.writestr(f"{about}/METADATA", "Metadata-Version: 2.1\nName: converter-for-a-test\nVersion: 1\n")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{about}/RECORD", "")
    click(notice.buttons["Install"])
    until(lambda: page.step == "model")
    assert not notice.isVisible() and not page.banner.isVisible() and page.primary.text() == "Export"


def test_an_export_can_be_cancelled_and_a_failed_int8_leads_to_training(window, project, run, open_page, until):
    (result,) = lenscast.export(run, "onnx")
    lost = {"status": "failed", "precision": "int8", "message": "It loses 9 points."}
    manifest = lenscast.Bundle(result.path).manifest
    manifest.verification |= lost
    (project.folder / "exports/int8").mkdir()
    (project.folder / "exports/int8/bundle.json").write_text(manifest.model_dump_json())
    page = open_page(window, project, "export")
    click(page.primary)
    click(page.progress_card.progress.cancel_button)
    until(lambda: page.step == "model")
    click_row(page.history.table, [each.status for each in page.history.results].index("failed"))
    assert "It loses 9 points." in words(page) and "Recommended: ONNX FP32" in words(page)

    until(page.results.proof.qat_button.isVisible)
    click(page.results.proof.qat_button)
    (made,) = (each for each in Run.all(project) if each.folder != run.folder)
    assert made.config.core.qat and made.config.core.model_path.endswith(run.name)
    until(lambda: window.view.page.key == "train")
    assert made.folder in [each.folder for each in RunQueue(project).runs()] or made.status != "new"


def test_the_proof_has_the_threshold_the_errors_and_the_pictures(window, project, run, open_page, until):
    def rail():
        return step_statuses(project.folder)["export"]

    choose_threshold(run, 0.4, good="disc")
    (result,) = lenscast.export(run, "onnx")
    assert rail() == ("ONNX, verified", True)
    counts = counts_for(run.record.signature, run.evaluation())
    choose_threshold(run, 0.9)
    assert rail() == ("Out of date", False)
    page = open_page(window, project, "export")
    click_row(page.history.table, 0)
    evidence = until(lambda: page.findChild(ExportEvidence))
    until(evidence.isVisible)
    assert "threshold of 0.4" in words(evidence), "it shows what the export carries, and not what the run has now"
    assert evidence.view.figures.escapes.value.text() == counts.escaped.counted and evidence.samples.outcomes
    assert not any(
        Path(run.evaluation().outcomes[0].file).name in path.read_text() for path in Path(result).glob("*.json")
    )

    newer = Run(shutil.copytree(run.folder, run.folder.with_name("002-newer")))
    newer.update(created="2100-01-01T00:00:00+00:00")
    assert rail() == ("Of an older run", False)


@pytest.mark.full
def test_several_exports_go_to_a_chosen_folder_and_a_damaged_run_is_named(
    window, project, run, open_page, until, tmp_path
):
    page = open_page(window, project, "export")
    click(page.form.options_button)
    checkbox(page, "torchscript", "fp32")
    checkbox(page, "tnn", "fp16")
    page.form.set_out(tmp_path / "out")
    click(page.primary)
    until(lambda: page.step != "working")
    assert [page.results.table.item(row, 1).text() for row in range(3)] == ["Verified", "Verified", "Converted"]
    assert len(list(tmp_path.glob("out/*/card.html"))) == 3

    run.model_path.write_bytes(b"junk")
    click(page.primary)
    click(page.primary)
    until(lambda: page.step == "model")
    assert "damaged" in words(page.banner) and "Details" not in page.banner.buttons


def test_dots_that_cover_each_other_share_a_label_until_there_is_room(qtbot):
    plot = TradeoffPlot()
    qtbot.addWidget(plot)
    plot.resize(300, 200)
    plot.show_dots({at: Dot(ms, 1, 100, "success", str(at + 1)) for at, ms in enumerate((10, 12, 80))}, "accuracy", 1)
    qtbot.waitUntil(lambda: [label.toPlainText() for label in plot.labels] == ["1, 2", "3"])
    low, high = plot.view.viewRange()[1]
    assert 1 - low > 3 * (high - 1)  # little room is spent above 100%
    plot.resize(1000, 200)
    qtbot.waitUntil(lambda: [label.toPlainText() for label in plot.labels] == ["1", "2", "3"])


def test_the_table_and_the_plot_compare_and_either_leads_to_a_proof(qtbot):
    def exported(target, precision, status, accuracy, latency, size):
        scores = {"metrics": {"accuracy": accuracy}, "checkpoint_metrics": {"accuracy": 0.9}, "agreement": 0.5}
        figures = {"latency_ms": latency, "bytes": size, "computer": "A <b>chip</b>", "message": f"Of {precision}."}
        return Exported(target=target, precision=precision, path="the/path", status=status, **scores, **figures)

    results = ExportResults("accuracy", rows=False)
    qtbot.addWidget(results)
    results.resize(1000, 600)
    results.show()
    slow, fast = exported("onnx", "fp32", "verified", 0.9, 20, 40e6), exported("mnn", "fp16", "verified", 0.9, 9, 20e6)
    failed, converted = (
        exported("onnx", "int8", "failed", 0.4, 5, 1e7),
        exported("tnn", "fp32", "converted", 1, None, 1),
    )
    results.fill([slow, fast, failed, converted], offer_qat=False)
    qtbot.waitUntil(results.proof.isVisible)
    assert all(text in words(results) for text in ("Recommended: MNN FP16", "on A <b>chip</b>", "Of fp16.", "the/path"))
    assert [results.table.item(2, place).text() for place in range(1, 5)] == ["Failed", "40.0%", "5.0 ms", "10.0 MB"]
    sizes = [spot.size() for spot in results.plot.dots.points()]
    assert len(sizes) == 3 and sizes[0] > sizes[1] > sizes[2]

    plot = results.plot
    plot.grab()  # which lays it out
    click(plot.viewport(), plot.mapFromScene(plot.view.mapViewToScene(QPointF(5, 0.4))))
    qtbot.waitUntil(lambda: "Of int8." in words(results))
    assert "The checkpoint: 90.0%" in words(results) and "the/path" not in words(results)
    QTest.keyClick(results.table, Qt.Key.Key_Down)
    assert results.proof.badge.text() == "Converted"
    results.fill([slow], offer_qat=False)
    qtbot.waitUntil(results.proof.isVisible)
    assert "Of fp32." in words(results) and "Recommended" not in words(results)
