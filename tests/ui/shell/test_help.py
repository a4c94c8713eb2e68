import subprocess
import sys
from importlib import metadata

from PySide6.QtWidgets import QApplication

from lenscast.self_test import Check, SelfTest
from lenscast_studio.diagnostics import log_file
from lenscast_studio.self_test_dialog import SelfTestDialog
from support.gestures import click, words


def test_diagnostics_give_versions_and_the_log_but_not_the_home_folder(window, project, until, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    log_file().parent.mkdir(parents=True)
    log_file().write_text("".join(f"line {number} in {tmp_path}/é.png\n" for number in range(500)), encoding="utf-8")
    window.open(project.folder)
    window.help.popup(window.pos())
    (action,) = (each for each in window.help.actions() if each.text() == "Copy diagnostics")
    click(window.help, window.help.actionGeometry(action).center())
    until(lambda: "copied" in words(window.banner))
    text = QApplication.clipboard().text()
    assert f"torch {metadata.version('torch')}" in text and "pytest" not in text
    assert "Project: ~/shapes.lenscast" in text and str(tmp_path) not in text
    assert "line 499 in ~/é.png" in text and "line 1 in" not in text


def test_the_self_tests_report_can_be_copied_once_it_is_there(window):
    dialog = SelfTestDialog(window)
    dialog.open()
    copy = dialog.buttons["Copy the report"]
    assert dialog.progress.isVisible() and not copy.isEnabled()
    dialog._show(SelfTest(checks=[Check(name="detect", device="cpu", passed=False, seconds=1)], report="<b>FAILED"))
    assert dialog.text.text().startswith("1 of 1 checks failed")
    click(copy)
    assert QApplication.clipboard().text() == "<b>FAILED"


def test_a_fault_reaches_the_log_whose_files_stay_few_and_small(tmp_path):
    script = """
import logging
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication
from lenscast_studio import app

def open_window(path, real=app.open_window):
    for _ in range(50):
        logging.info("x" * 100_000)
    window = real(path)
    QTimer.singleShot(0, lambda: 1 / 0)
    window._warming.ended.connect(lambda: QTimer.singleShot(0, QApplication.quit))
    return window

app.open_window = open_window
app.launch(None)
"""
    done = subprocess.run([sys.executable, "-c", script], check=True, timeout=120, capture_output=True, text=True)
    assert "ZeroDivisionError" in done.stderr and "xxx" not in done.stderr
    assert "Traceback" in log_file().read_text(encoding="utf-8")
    sizes = [path.stat().st_size for path in log_file().parent.iterdir()]
    assert len(sizes) == 3 and max(sizes) <= 1_000_000
