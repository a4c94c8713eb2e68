from PySide6.QtCore import QEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLineEdit

from lenscast.serve.definition import Definition
from support.gestures import choose, click, drop, pick, words
from support.serve_gestures import edges


def typing(text):
    return lambda dialog: QTest.keyClicks(dialog.findChild(QLineEdit), text)


def test_pipelines_are_made_renamed_and_deleted(window, page, project, answer, open_page):
    answer("Create", typing("../out"))
    pick(page.selector.more, "New")
    assert "letters, digits" in words(page.banner) and not page.files.paths()
    answer("Create", typing("Line 2"))
    pick(page.selector.more, "New")
    assert "An empty pipeline" in words(page) and not page.primary.isEnabled()
    pick(page.builder.add, "name")
    answer("Rename", typing("Line 3"))
    pick(page.selector.more, "Rename")
    (path,) = page.files.paths()
    assert path.name == "Line 3.toml" and Definition.load(path).name == "Line 3"
    pick(page.builder.add, "Rule")
    assert window.close_project()  # before the pause after which an edit is saved

    page = open_page(window, project, "serve")
    assert list(edges(page)) == ["classify", "rule"]
    choose(page.selector.select, None)
    assert list(edges(page)) == ["detect"]
    choose(page.selector.select, path)
    answer("Delete")
    pick(page.selector.more, "Delete")
    assert not path.exists() and list(edges(page)) == ["detect"]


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
    until(lambda: page.selector.select.count() == 2)
    choose(page.selector.select, path)
    assert "newer Lenscast" in words(page) and page.may_close() and path.read_text() == "format_version = 99"
    come_back_with('[[ops]]\nop = "join"\nafter = "odd"\n[[ops]]\nop = "odd"\n')
    until(lambda: "cycle" in words(page))
    come_back_with('# mine\n[[ops]]\nop = "python"\ncode = "own.py"\nclass = "Own"\narguments = {}\n')
    until(page.primary.isEnabled)

    answer("Not now")
    click(page.primary)
    answer("Not now")
    drop(page.preview, picture)
    until(lambda: "yet to trust" in words(page.preview))
    assert page.server.state == "stopped" and not marker.exists()
    answer("Trust")
    click(page.preview.again)
    until(lambda: "ZeroDivisionError" in page.builder.graph.nodes["python"].appearance.error)

    QTest.keyClicks(page.inspector.fields["gives"].entry, "size")
    until(lambda: "size" in path.read_text())
    assert "# mine" in path.read_text() and "arguments" in path.read_text()
