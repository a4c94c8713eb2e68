"""The pages of a project that learns from good pictures alone."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lenscast
from lenscast.datasets import edits
from lenscast.project.trust import trust
from lenscast_ui.export.evidence import ExportEvidence
from lenscast_ui.status import step_statuses
from support.anomalies import PATCH_NET, draw_part, draw_parts
from support.data_gestures import open_tab
from support.gestures import click, drop, words

RED, GREEN = (220, 40, 0), (0, 200, 60)


def trained(folder):
    project = lenscast.import_data(folder, folder.with_suffix(".lenscast"), task="anomaly")
    (project.folder / "config.py").write_text(PATCH_NET)
    trust(project)
    return lenscast.train(project)


def hot_centre(heat):
    """Where a heat map is opaque, as fractions of its sides."""
    alpha = np.frombuffer(heat.constBits(), np.uint8).reshape(heat.height(), heat.width(), 4)[..., 3]
    return np.argwhere(alpha == alpha.max()).mean(0)[::-1] / (heat.width(), heat.height())


def has_green(image):
    colours = (image.pixelColor(x, y) for x in range(0, image.width(), 8) for y in range(0, image.height(), 8))
    return any(colour.green() - colour.red() > 120 for colour in colours)


def test_a_false_reject_shows_its_heat_and_its_good_patch_and_is_taught(tmp_path, window, open_page, until):
    draw_parts(tmp_path / "part" / "train" / "good", 16)
    draw_parts(tmp_path / "part" / "val" / "good", 4, 100)
    draw_parts(tmp_path / "part" / "val" / "bad", 3, 200, RED)
    stain = draw_part(tmp_path / "part" / "val" / "good" / "stamped.png", 300, GREEN)
    run = trained(tmp_path / "part")
    window.resize(1132, 640)
    page = open_page(window, run.project, "evaluate")
    until(page.subtitle.text)
    results = page.results
    view, inspector, detail = results.view, results.inspector, results.inspector.close_up
    assert view.figures.escapes.value.text() == "0 of 3" and [each.sum() for each in view.plot.counts] == [5, 3]
    assert inspector.name.text() == "stamped.png" and inspector.reason.text().startswith("Fail: anomaly scores")
    until(lambda: detail.findings and not detail.view.heat.isNull())
    centre = np.reshape(stain, (2, 2)).mean(0)
    assert 96 * hot_centre(detail.view.heat) == pytest.approx(centre, abs=10) and detail.findings[0].box.contains(
        *centre
    )
    assert list(map(has_green, detail.findings[0].patches)) == [True, False], "the stamp is, and no good part is"
    assert window.size().toTuple() == (1132, 640)

    click(detail.teach)
    assert page.progress.isVisible(), "the window is alive while the model learns"
    until(lambda: results.result.run.folder != run.folder)
    assert page.banner.tone == "success" and results.result.evaluation.samples == 7
    assert window.size().toTuple() == (1132, 640), "the banner and the note find room"
    assert step_statuses(run.project.folder)["train"] == ("2 runs", True)
    assert drop(inspector, tmp_path / "part" / "val" / "good" / "stamped.png")
    until(lambda: inspector.reason.text() == "Pass" and inspector.reason.isVisible() and not detail.view.heat.isNull())
    open_tab(results, "All pictures")
    assert [Path(each.file).parent.name for each in results.samples.outcomes[:3]] == ["bad"] * 3

    edits.exclude(run.project, run.project.index.ids("train")[:1])
    assert step_statuses(run.project.folder)["train"] == ("The data has changed", False)
    edits.undo(run.project)
    assert step_statuses(run.project.folder)["train"].done


def test_bad_pictures_are_added_and_scored_and_a_blank_is_not_taught_unasked(
    tmp_path, window, open_page, until, answer
):
    run = trained(draw_parts(tmp_path / "part" / "good", 20).parent)
    page = open_page(window, run.project, "evaluate")
    until(page.subtitle.text)
    results, detail = page.results, page.results.inspector.close_up
    scores, count = results.result.training_scores, results.result.evaluation.samples
    lenscast.import_data(draw_parts(tmp_path / "bad", 2, 200, RED), run.project.folder)
    page.workspace.announce_data()
    until(results.figures.rescore.isVisible)
    click(results.figures.rescore)
    until(lambda: results.result.evaluation.samples == count + 2 and not detail.view.heat.isNull())
    assert scores and results.result.training_scores == scores

    Image.new("RGB", (96, 96), "white").save(tmp_path / "blank.png")
    assert drop(results.inspector, tmp_path / "blank.png")
    until(lambda: "unfamiliar" in results.inspector.reason.text() and detail.teach.isEnabled())
    asked = answer("Cancel")
    click(detail.teach)
    assert "unfamiliar" in asked[0] and page.progress.isHidden()


def test_good_pictures_alone_go_through_every_page(tmp_path, window, open_page, until, answer):
    run = trained(draw_parts(tmp_path / "part" / "good", 20).parent)
    page = open_page(window, run.project, "train")
    monitor = until(lambda: page.panel.monitor)
    until(monitor.spread.plot.isVisible)
    assert not (monitor.loss.isVisible() or monitor.controls.isVisible()) and "Escapes: not measured" in words(monitor)
    assert until(lambda: monitor.val_preview.cells[0].sample).heat
    until(lambda: page.choices.input_settings.tile.isEnabled() or page.banner.isVisible())
    seen = answer("Cancel")
    click(page.choices.input_settings.tile)
    assert "tiles" in seen[0] and not page.banner.isVisible()
    page.tabs.setCurrentIndex(1)
    until(lambda: "cast.onnx" in page.expert.fields)
    assert "datasets.false_rejects" in page.expert.fields and not {"core.lr", "aug.chain"} & page.expert.fields.keys()
    assert "needs no augmentation" in words(window.view.go("augment"))
    steps = step_statuses(run.project.folder)
    assert (steps["train"], steps["evaluate"]) == (("1 run", True), ("Escapes not measured", False))

    lenscast.export(run, "onnx")
    page = window.view.go("export")
    table = page.history.table
    until(lambda: page.step == "model" and table.rowCount())
    assert page.form.run.value() == run.folder and table.item(0, 3).text().endswith("%")
    click(table.viewport(), table.visualItemRect(table.item(0, 1)).center())
    evidence = until(lambda: page.findChild(ExportEvidence))
    assert evidence.view.figures.escapes.note.text() == "No bad pictures" and evidence.samples.outcomes
