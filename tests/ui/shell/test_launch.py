import subprocess
import sys

SCRIPT = """
import sys, threading
from lenscast_studio import app

def open_window(path):
    from PySide6 import QtCore, QtGui, QtWidgets

    names = [(module, name) for module in (QtWidgets, QtGui) for name in dir(module)]
    threads = [threading.Thread(target=lambda: [getattr(*each, None) for each in names]) for _ in range(2)]
    sys.setswitchinterval(1e-5)
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    QtCore.QTimer.singleShot(0, QtWidgets.QApplication.quit)

app.open_window = open_window
sys.exit(app.launch(None))
"""


def test_two_threads_may_be_the_first_to_use_a_class_of_qt(monkeypatch):
    monkeypatch.delenv("PYSIDE6_OPTION_LAZY")
    assert subprocess.run([sys.executable, "-c", SCRIPT], timeout=120).returncode == 0
