import contextlib

import psutil
import pytest
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication

import lenscast
from lenscast_studio.window import MainWindow
from support.drawing import draw_shapes


@pytest.fixture(autouse=True)
def fresh_home(tmp_path, monkeypatch):
    monkeypatch.setenv("LENSCAST_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # the networks are tiny, and threads only wait for each other


@pytest.fixture
def new_window(qtbot):
    """Makes main windows. At the end they go without a question, and so does any process that they started."""
    windows, before = [], set(psutil.Process().children(recursive=True))

    def make():
        windows.append(MainWindow())
        windows[-1].showNormal()  # the screen of the tests is small
        qtbot.waitExposed(windows[-1])
        return windows[-1]

    yield make
    for window in windows:
        if window.view:
            window.view.workspace.closed.emit()
        window.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    for process in set(psutil.Process().children(recursive=True)) - before:
        with contextlib.suppress(psutil.Error):
            if "lenscast." in " ".join(process.cmdline()):
                process.kill()


@pytest.fixture
def window(new_window):
    return new_window()


@pytest.fixture
def until(qtbot):
    """Waits as long as a slow computer may need, and gives what was waited for."""

    def wait(condition):
        qtbot.waitUntil(lambda: bool(condition()), timeout=180_000)
        return condition()

    return wait


@pytest.fixture
def project(tmp_path):
    return lenscast.import_data(draw_shapes(tmp_path / "shapes", 12), tmp_path / "shapes.lenscast")


@pytest.fixture
def open_page(until):
    def show(window, project, key):
        window.open(project.folder)
        until(lambda: window.view.page)
        page = window.view.go(key)
        until(lambda: getattr(page, "step", None) != "loading")
        return page

    return show
