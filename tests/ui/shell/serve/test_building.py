import json

import pytest
from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QPlainTextEdit

import lenscast
from lenscast.runtime.bundle import Bundle
from lenscast.serve.definition import Definition
from lenscast.serve.graph import validation_errors
from lenscast.serve.pipeline import Pipeline
from lenscast_ui.preferences import remember_project
from lenscast_ui.serve.graph_layout import arrange
from lenscast_ui.serve.trace_card import summarize_answer
from support import tiny_bundles as tiny
from support.drawing import draw_shapes
from support.gestures import click, drop, pick, words
from support.serve_gestures import edges, export

Key = Qt.Key


def test_without_a_bundle_the_page_says_what_to_do(window, project, open_page, until):
    page = open_page(window, project, "serve")
    assert not page.primary.isEnabled() and "Export a model" in words(page)
    export(project, "name", tiny.classifier)
    page.workspace.exports_changed.emit()
    until(page.primary.isEnabled)
    assert edges(page) == {"classify": []} and not (project.folder / "pipelines").exists()


def test_a_pipeline_is_built_tried_saved_and_exported(page, picture, until, tmp_path, monkeypatch):
    other = lenscast.import_data(draw_shapes(tmp_path / "R&D", 2), tmp_path / "R&D.lenscast")
    export(other, "grade", tiny.classifier)
    remember_project(other.folder)
    QApplication.sendEvent(page, QEvent(QEvent.Type.WindowActivate))
    until(lambda: page.builder.inventory.other_projects)
    pick(page.builder.add, "name")
    pick(page.builder.branch, "R&&D", "grade")
    pick(page.builder.add, "Filter")
    click(page.builder.graph.nodes["join"])
    pick(page.builder.add, "Rule")
    assert edges(page) == {
        "detect": [],
        "crop": ["detect"],
        "classify": ["crop"],
        "classify-2": ["crop"],
        "filter": ["classify-2"],
        "join": ["classify", "filter"],
        "rule": ["join"],
    }

    rule = page.builder.graph.nodes["rule"]
    assert (
        "never fail" in rule.appearance.error and "never fail" in words(page.inspector) and not page.primary.isEnabled()
    )
    assert drop(page.preview, picture)
    QTest.keyClicks(page.inspector.fields["each"].entry, "label != rde")
    assert "'red'" in rule.appearance.error
    QTest.keyClick(page.inspector.fields["each"].entry, Key.Key_A, Qt.KeyboardModifier.ControlModifier)
    QTest.keyClicks(page.inspector.fields["each"].entry, "label != red")
    assert not rule.appearance.error and page.primary.isEnabled()

    cards = {card.stage.name: card for card in until(lambda: page.preview.cards)}
    assert cards.keys() == edges(page).keys() and all(" ms" in words(card) for card in cards.values())
    assert len(cards["detect"].grid_view.images) == 1 and cards["rule"].summarize_answer.text().startswith("Fails")
    crops = cards["classify"].grid_view
    seen = {
        caption.split()[0]: image.pixelColor(8, 8).name()
        for caption, image in zip(crops.captions, crops.images, strict=True)
    }
    assert seen == {"red": "#ff0000", "green": "#00ff00"}
    QTest.keyClick(cards["detect"], Key.Key_Return)
    dialog = until(QApplication.activeModalWidget)
    assert json.loads(dialog.findChild(QPlainTextEdit).toPlainText()) == cards["detect"].stage.answer
    click(dialog.buttons["Close"])

    until(lambda: page.files.path and Definition.load(page.files.path) == page.document.definition)
    assert page.command()[1] == str(page.project.folder / "pipelines" / "pipeline.toml")
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    click(page.export)
    until(lambda: "Show the files" in page.banner.buttons)
    exported = Definition.load(tmp_path / "pipeline")
    assert not validation_errors(exported) and exported.steps[3].model.is_relative_to(tmp_path / "pipeline")
    assert (tmp_path / "pipeline" / "deploy" / "kubernetes.yaml").is_file()

    picture.write_bytes(b"junk")
    click(page.preview.again)
    until(lambda: picture.name in page.preview.problem.text())


@pytest.mark.parametrize("order", [("finder", "reader"), ("reader", "finder")])
def test_a_text_detector_and_a_reader_join_in_either_order(window, project, open_page, until, tmp_path, order):
    makers = {"finder": tiny.line_finder, "reader": tiny.line_reader}
    for name in reversed(order):
        export(project, name, makers[name])
    page = open_page(window, project, "serve")
    pick(page.builder.add, order[1])
    chain = {
        "text-detect": [],
        "crop": ["text-detect"],
        "text-recognize": ["crop"],
        "reading-order": ["text-recognize"],
    }
    assert edges(page) == chain
    assert Pipeline(page.document.definition).predict(tiny.encoded(tiny.page(["RGB", "BRG"])))["text"] == "RGB\nBRG"


def test_a_proof_leads_to_its_own_bundle_being_served(window, project, open_page, until):
    export(project, "find", tiny.detector)
    export(project, "name", tiny.classifier)
    page = open_page(window, project, "export")
    until(lambda: page.history.results)
    page.history.chosen.emit(next(each for each in page.history.results if each.path.endswith("find")))
    until(page.results.proof.isVisible)
    click(page.results.proof.serve_button)
    serve = window.view.page
    until(lambda: list(edges(serve)) == ["detect"])
    assert serve.selector.select.currentText() == "find" and serve.command()[2].endswith("find")
    own = Bundle(serve.files.bundle).manifest.thresholds["score"]
    assert float(serve.inspector.fields["threshold"].line.placeholderText()) == own


def test_a_failed_picture_says_what_was_found():
    assert (
        summarize_answer({"passes": False, "regions": [{"label": "crack"}], "mask": None}) == "Fails: 1 region: 1 crack"
    )
    assert summarize_answer({"passes": False}) == "Fails"


def test_the_graph_is_edited_by_keyboard_and_by_dragging(window, page, until):
    assert drop(page.builder, page.project.folder / "exports" / "name")
    until(lambda: len(edges(page)) == 3)
    window.activateWindow()
    until(window.isActiveWindow)
    nodes = page.builder.graph.nodes

    def press(key, modifier=Qt.KeyboardModifier.NoModifier):
        QTest.keyClick(QApplication.focusWidget(), key, modifier)
        QApplication.processEvents()

    def tab_to(widget):
        for _ in range(40):
            press(Key.Key_Tab)
            if widget.hasFocus():
                return
        pytest.fail("Tab never reaches it")

    page.selector.select.setFocus()
    head = page.selector.more, page.deploy, page.export, page.primary
    for widget in (*head, page.builder.undo, page.builder.add, page.builder.branch, nodes["classify"]):
        press(Key.Key_Tab)
        assert QApplication.focusWidget() is widget
    tab_to(page.preview.choose)
    tab_to(nodes["classify"])
    press(Key.Key_Left)
    assert nodes["crop"].hasFocus()
    tab_to(margin := page.inspector.fields["margin"].entry)
    QTest.keyClicks(margin, "0,25")
    assert page.document.step.settings == {"margin": 0.25} and margin.text() == "0,25"
    QTest.keyClicks(margin, "x")
    assert "margin" in nodes["crop"].appearance.error
    tab_to(nodes["crop"])
    press(Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert page.document.step.settings == {} and margin.text() == ""
    press(Key.Key_Delete)
    assert nodes["detect"].hasFocus() and "Put a crop op" in nodes["classify"].appearance.error

    def drag(source, target):
        QTest.mousePress(source, Qt.MouseButton.LeftButton)
        QTest.mouseRelease(source, Qt.MouseButton.LeftButton, pos=source.mapFromParent(target.geometry().center()))
        QApplication.processEvents()

    drag(nodes["classify"], nodes["detect"])
    assert "cannot also feed" in words(page.banner)
    drag(nodes["detect"], nodes["classify"])
    assert edges(page) == {"detect": [], "classify": []} and "goes nowhere" in nodes["detect"].appearance.error
    click(page.inspector.sources["detect"], page.inspector.sources["detect"].rect().topLeft() + QPoint(6, 10))
    page.inspector.name.selectAll()
    QTest.keyClicks(page.inspector.name, "colour")
    QTest.keyClick(page.inspector.name, Key.Key_Return)
    assert edges(page) == {"detect": [], "colour": ["detect"]}


def test_a_line_that_skips_a_column_runs_behind_no_op():
    positions, routes = arrange({"a": [], "b": ["a"], "c": ["b"], "d": ["a", "c"]})
    assert [position.column for position in routes["a", "d"]] == [1, 2, 3, 4]
    assert len({*positions.values(), *routes["a", "d"]}) == len(positions) + 2
