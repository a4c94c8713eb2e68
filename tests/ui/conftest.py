import pytest
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from lenscast_ui.theme import theme
from lenscast_ui.workspace import Workspace
from support.gestures import click, words


@pytest.fixture(autouse=True)
def themed(qapp):
    theme.apply("light")


@pytest.fixture
def show_page(qtbot):
    """Shows a page of a project on its own, at the size that it has in the smallest window."""

    def show(page_class, project):
        page = page_class(Workspace(project))
        page.workspace.setParent(page)
        qtbot.addWidget(page)
        page.resize(1064, 720)
        page.show()
        qtbot.waitExposed(page)
        return page

    return show


@pytest.fixture
def answer(qapp):
    """`answer("Remove")` presses that button in the next dialog. It gives a list that gets the dialog's words."""
    waiting = []

    def look():
        dialog = QApplication.activeModalWidget()
        if waiting and waiting[0][0] in getattr(dialog, "buttons", ()):
            button, before, seen = waiting.pop(0)
            seen.append(words(dialog))
            if before:
                before(dialog)
            click(dialog.buttons[button])

    def expect(button, before=None):
        waiting.append((button, before, []))
        return waiting[-1][2]

    timer = QTimer(interval=20, timeout=look)
    timer.start()
    yield expect
    timer.stop()
    assert not waiting, f"no dialog offered '{waiting[0][0]}'"
