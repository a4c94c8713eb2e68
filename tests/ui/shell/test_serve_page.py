import json
import os
import shlex
import socket
import subprocess
import sys
from ast import literal_eval
from contextlib import suppress

import psutil
import pytest
from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit, QPlainTextEdit

import lenscast
import tiny_bundles as tiny
from drawing import draw_shapes
from gestures import choose, click, drop, pick, words
from lenscast.runtime.bundle import Bundle, write_manifest
from lenscast.serve import Client
from lenscast.serve.definition import Definition
from lenscast.serve.graph import faults
from lenscast.serve.pipeline import Pipeline
from lenscast_ui.preferences import remember_project
from lenscast_ui.serve.arrangement import arrange
from lenscast_ui.serve.gist import gist

Key = Qt.Key
SCENE = [("red", (16, 16, 80, 64)), ("green", (112, 32, 176, 128))]


def export(project, name, make, status="verified"):
    bundle = Bundle(make(project.folder / "exports" / name))
    proof = {"target": "onnx", "precision": "fp32", "status": status, "message": ""}
    write_manifest(bundle.folder, bundle.manifest.model_copy(update={"verification": proof}))
    moment = 10**9 + len(list(bundle.folder.parent.iterdir()))
    os.utime(bundle.folder / "bundle.json", (moment, moment))
    return bundle.folder


def lines(page):
    return {name: node.look.after for name, node in page.builder.graph.nodes.items()}


def typing(text):
    return lambda dialog: QTest.keyClicks(dialog.findChild(QLineEdit), text)


@pytest.fixture
def page(window, project, open_page):
    export(project, "name", tiny.classifier)
    export(project, "find", tiny.detector)
    export(project, "newer but failed", tiny.segmenter, "failed")
    return open_page(window, project, "serve")


@pytest.fixture
def picture(tmp_path):
    path = tmp_path / """a 'b' "c" $HOME `d` @e,f;type=g [1] \\n é.png"""
    path.write_bytes(tiny.encoded(tiny.scene(SCENE)))
    return path


@pytest.fixture
def start(until):
    def press(page):
        page.monitor.port.setValue(0)
        click(page.primary)
        until(lambda: page.server.state != "starting")
        assert page.server.state == "running", words(page.banner)
        return psutil.Process(page.server.process.processId())

    return press


def run_copied(page):
    """The answers that the two copied calls get."""
    click(page.monitor.curl)
    proxied = os.environ | {"http_proxy": f"{page.server.url}/no-proxy"}
    curl = subprocess.check_output(["sh", "-c", QApplication.clipboard().text()], env=proxied, timeout=120)
    click(page.monitor.python)
    python = subprocess.check_output([sys.executable, "-c", QApplication.clipboard().text()], text=True, timeout=120)
    return json.loads(curl), literal_eval(python)


def test_without_a_bundle_the_page_says_what_to_do(window, project, open_page, until):
    page = open_page(window, project, "serve")
    assert not page.primary.isEnabled() and "Export a model" in words(page)
    export(project, "name", tiny.classifier)
    page.workspace.exports_changed.emit()
    until(page.primary.isEnabled)
    assert lines(page) == {"classify": []} and not (project.folder / "pipelines").exists()


def test_the_default_is_served_and_the_copied_calls_work(window, page, picture, start, until, answer):
    click(page.copy_button)
    newest = str(page.project.folder / "exports" / "find")
    assert shlex.split(QApplication.clipboard().text()) == ["lenscast", "serve", "--model", newest, "--port", "9292"]
    assert drop(page.trial, picture)
    until(lambda: page.trial.cards)
    process = start(page)
    for reply in run_copied(page):
        assert sorted(found["label"] for found in reply["objects"]) == ["green", "red"]
    until(lambda: page.monitor.answered.value.text() == "2")

    click(page.monitor.test)
    until(lambda: len(page.monitor.latencies.curves) == 2 and page.monitor.rates.curves["now"].series.y[-1] > 1)
    assert page.monitor.median.value.text().endswith(" ms") and page.monitor.failures.value.text() == "0"

    pick(page.builder.add, "Filter")
    click(page.outdated.buttons["Restart it"])
    until(lambda: page.server.state == "running")
    assert not process.is_running() and page.outdated.isHidden() and page.banner.isHidden()
    with Client(page.server.url) as client:
        assert list(client.predict(picture)["times_ms"]) == ["detect", "filter"]

    process = psutil.Process(page.server.process.processId())
    answer("Stop the server")
    assert window.close_project() and not process.is_running()


def test_a_table_is_tried_and_called_with_a_row(window, open_page, start, until, tmp_path):
    (tmp_path / "prices.csv").write_text("a,b,price\n" + "".join(f"{n + 0.5},1.5,{2 * n + 5.5}\n" for n in range(40)))
    project = lenscast.import_data(tmp_path / "prices.csv", tmp_path / "prices", target="price")
    export(project, "price", tiny.regressor)
    page = open_page(window, project, "serve")
    click(page.trial.own)
    (card,) = until(lambda: page.trial.cards)
    assert page.trial.example.keys() == {"a", "b"}
    price = 2 * page.trial.example["a"] + 4.5
    assert float(card.gist.text()) == price
    start(page)
    assert [reply["value"] for reply in run_copied(page)] == [price] * 2


def test_a_busy_port_and_a_crash_are_told(page, start, until):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        page.monitor.port.setValue(busy.getsockname()[1])
        click(page.primary)
        until(lambda: "is in use" in words(page.banner))
    start(page).kill()
    until(lambda: "was killed" in words(page.banner))
    assert page.primary.text() == "Start the server"


def test_a_pipeline_is_built_tried_saved_and_exported(page, picture, until, tmp_path, monkeypatch):
    other = lenscast.import_data(draw_shapes(tmp_path / "R&D", 2), tmp_path / "R&D.lenscast")
    export(other, "grade", tiny.classifier)
    remember_project(other.folder)
    QApplication.sendEvent(page, QEvent(QEvent.Type.WindowActivate))
    until(lambda: page.builder.stock.elsewhere)
    pick(page.builder.add, "name")
    pick(page.builder.branch, "R&&D", "grade")
    pick(page.builder.add, "Filter")
    click(page.builder.graph.nodes["join"])
    pick(page.builder.add, "Rule")
    assert lines(page) == {
        "detect": [],
        "crop": ["detect"],
        "classify": ["crop"],
        "classify-2": ["crop"],
        "filter": ["classify-2"],
        "join": ["classify", "filter"],
        "rule": ["join"],
    }

    rule = page.builder.graph.nodes["rule"]
    assert "never fail" in rule.look.fault and "never fail" in words(page.inspector) and not page.primary.isEnabled()
    assert drop(page.trial, picture)
    QTest.keyClicks(page.inspector.fields["each"].entry, "label != rde")
    assert "'red'" in rule.look.fault
    QTest.keyClick(page.inspector.fields["each"].entry, Key.Key_A, Qt.KeyboardModifier.ControlModifier)
    QTest.keyClicks(page.inspector.fields["each"].entry, "label != red")
    assert not rule.look.fault and page.primary.isEnabled()

    cards = {card.stage.name: card for card in until(lambda: page.trial.cards)}
    assert cards.keys() == lines(page).keys() and all(" ms" in words(card) for card in cards.values())
    assert len(cards["detect"].pictures.images) == 1 and cards["rule"].gist.text().startswith("Fails")
    crops = cards["classify"].pictures
    seen = {
        caption.split()[0]: image.pixelColor(8, 8).name()
        for caption, image in zip(crops.captions, crops.images, strict=True)
    }
    assert seen == {"red": "#ff0000", "green": "#00ff00"}
    QTest.keyClick(cards["detect"], Key.Key_Return)
    dialog = until(QApplication.activeModalWidget)
    assert json.loads(dialog.findChild(QPlainTextEdit).toPlainText()) == cards["detect"].stage.answer
    click(dialog.buttons["Close"])

    until(lambda: page.shelf.path and Definition.load(page.shelf.path) == page.document.definition)
    assert page.command()[1] == str(page.project.folder / "pipelines" / "pipeline.toml")
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    click(page.export)
    until(lambda: "Show the files" in page.banner.buttons)
    exported = Definition.load(tmp_path / "pipeline")
    assert not faults(exported) and exported.steps[3].model.is_relative_to(tmp_path / "pipeline")
    assert (tmp_path / "pipeline" / "deploy" / "kubernetes.yaml").is_file()

    picture.write_bytes(b"junk")
    click(page.trial.again)
    until(lambda: picture.name in page.trial.problem.text())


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
    assert lines(page) == chain
    assert Pipeline(page.document.definition).predict(tiny.encoded(tiny.page(["RGB", "BRG"])))["text"] == "RGB\nBRG"


def test_a_proof_leads_to_its_own_bundle_being_served(window, project, open_page, until):
    export(project, "find", tiny.detector)
    export(project, "name", tiny.classifier)
    page = open_page(window, project, "export")
    until(lambda: page.earlier.results)
    page.earlier.chosen.emit(next(each for each in page.earlier.results if each.path.endswith("find")))
    until(page.results.proof.isVisible)
    click(page.results.proof.serve_button)
    serve = window.view.page
    until(lambda: list(lines(serve)) == ["detect"])
    assert serve.chooser.select.currentText() == "find" and serve.command()[2].endswith("find")
    own = Bundle(serve.shelf.bundle).manifest.thresholds["score"]
    assert float(serve.inspector.fields["threshold"].line.placeholderText()) == own


def test_a_failed_picture_says_what_was_found():
    assert gist({"passes": False, "regions": [{"label": "crack"}], "mask": None}) == "Fails: 1 region: 1 crack"
    assert gist({"passes": False}) == "Fails"


def test_the_graph_is_edited_by_keyboard_and_by_dragging(window, page, until):
    assert drop(page.builder, page.project.folder / "exports" / "name")
    until(lambda: len(lines(page)) == 3)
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

    page.chooser.select.setFocus()
    head = page.chooser.more, page.export, page.primary
    for widget in (*head, page.builder.undo, page.builder.add, page.builder.branch, nodes["classify"]):
        press(Key.Key_Tab)
        assert QApplication.focusWidget() is widget
    tab_to(page.trial.choose)
    tab_to(nodes["classify"])
    press(Key.Key_Left)
    assert nodes["crop"].hasFocus()
    tab_to(margin := page.inspector.fields["margin"].entry)
    QTest.keyClicks(margin, "0,25")
    assert page.document.step.settings == {"margin": 0.25} and margin.text() == "0,25"
    QTest.keyClicks(margin, "x")
    assert "margin" in nodes["crop"].look.fault
    tab_to(nodes["crop"])
    press(Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert page.document.step.settings == {} and margin.text() == ""
    press(Key.Key_Delete)
    assert nodes["detect"].hasFocus() and "Put a crop op" in nodes["classify"].look.fault

    def drag(source, target):
        QTest.mousePress(source, Qt.MouseButton.LeftButton)
        QTest.mouseRelease(source, Qt.MouseButton.LeftButton, pos=source.mapFromParent(target.geometry().center()))
        QApplication.processEvents()

    drag(nodes["classify"], nodes["detect"])
    assert "cannot also feed" in words(page.banner)
    drag(nodes["detect"], nodes["classify"])
    assert lines(page) == {"detect": [], "classify": []} and "goes nowhere" in nodes["detect"].look.fault
    click(page.inspector.sources["detect"], page.inspector.sources["detect"].rect().topLeft() + QPoint(6, 10))
    page.inspector.name.selectAll()
    QTest.keyClicks(page.inspector.name, "colour")
    QTest.keyClick(page.inspector.name, Key.Key_Return)
    assert lines(page) == {"detect": [], "colour": ["detect"]}


def test_pipelines_are_made_renamed_and_deleted(window, page, project, answer, open_page):
    answer("Create", typing("../out"))
    pick(page.chooser.more, "New")
    assert "letters, digits" in words(page.banner) and not page.shelf.paths()
    answer("Create", typing("Line 2"))
    pick(page.chooser.more, "New")
    assert "An empty pipeline" in words(page) and not page.primary.isEnabled()
    pick(page.builder.add, "name")
    answer("Rename", typing("Line 3"))
    pick(page.chooser.more, "Rename")
    (path,) = page.shelf.paths()
    assert path.name == "Line 3.toml" and Definition.load(path).name == "Line 3"
    pick(page.builder.add, "Rule")
    assert window.close_project()  # before the pause after which an edit is saved

    page = open_page(window, project, "serve")
    assert list(lines(page)) == ["classify", "rule"]
    choose(page.chooser.select, None)
    assert list(lines(page)) == ["detect"]
    choose(page.chooser.select, path)
    answer("Delete")
    pick(page.chooser.more, "Delete")
    assert not path.exists() and list(lines(page)) == ["detect"]


def test_a_file_from_an_editor_is_shown_and_its_code_runs_only_once_trusted(page, picture, until, answer):
    (folder := page.project.folder / "pipelines").mkdir()
    path, marker = folder / "own.toml", folder / "ran"
    code = (
        f"open({str(marker)!r}, 'w').close()\nclass Own:\n    def answer(self, picture, found):\n        return 1 / 0\n"
    )
    (folder / "own.py").write_text(code)

    def come_back_with(text):
        path.write_text(text)
        QApplication.sendEvent(page, QEvent(QEvent.Type.WindowActivate))

    come_back_with("format_version = 99")
    until(lambda: page.chooser.select.count() == 2)
    choose(page.chooser.select, path)
    assert "newer Lenscast" in words(page) and page.may_close() and path.read_text() == "format_version = 99"
    come_back_with('[[ops]]\nop = "join"\nafter = "odd"\n[[ops]]\nop = "odd"\n')
    until(lambda: "cycle" in words(page))
    come_back_with('# mine\n[[ops]]\nop = "python"\ncode = "own.py"\nclass = "Own"\narguments = {}\n')
    until(page.primary.isEnabled)

    answer("Not now")
    click(page.primary)
    answer("Not now")
    drop(page.trial, picture)
    until(lambda: "yet to trust" in words(page.trial))
    assert page.server.state == "stopped" and not marker.exists()
    answer("Trust")
    click(page.trial.again)
    until(lambda: "ZeroDivisionError" in page.builder.graph.nodes["python"].look.fault)

    QTest.keyClicks(page.inspector.fields["gives"].entry, "size")
    until(lambda: "size" in path.read_text())
    assert "# mine" in path.read_text() and "arguments" in path.read_text()


def test_the_window_loads_no_runtime_and_its_server_ends_when_it_is_killed(project, picture, until):
    export(project, "find", tiny.detector)
    script = """
import os, sys, time
from pathlib import Path
from PySide6.QtWidgets import QApplication
from lenscast.project import Project
from lenscast_ui.serve.page import ServePage
from lenscast_ui.workspace import Workspace

def until(condition):
    while not condition():
        app.processEvents()
        time.sleep(0.05)

app = QApplication([])
page = ServePage(Workspace(Project(sys.argv[1])))
page.show()
until(page.primary.isEnabled)
page.trial.try_example(Path(sys.argv[2]))
page.monitor.port.setValue(0)
page.primary.click()
until(lambda: page.trial.cards and page.monitor.answered.value.text() == "0")
print({"torch", "onnx", "onnxruntime", "starlette"} & sys.modules.keys(), flush=True)
time.sleep(600)
"""
    with subprocess.Popen([sys.executable, "-c", script, project.folder, picture], stdout=subprocess.PIPE) as window:
        try:
            assert window.stdout.readline().strip() == b"set()"
            children = psutil.Process(window.pid).children()
            assert any("lenscast.serve" in child.cmdline() for child in children)
        finally:
            window.kill()

    def has_ended(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    until(lambda: all(map(has_ended, children)))


def test_a_line_that_skips_a_column_runs_behind_no_op():
    places, routes = arrange({"a": [], "b": ["a"], "c": ["b"], "d": ["a", "c"]})
    assert [place.column for place in routes["a", "d"]] == [1, 2, 3, 4]
    assert len({*places.values(), *routes["a", "d"]}) == len(places) + 2
