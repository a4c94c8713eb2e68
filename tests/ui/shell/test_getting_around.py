"""The window as a whole: its place on the screen, the keyboard, and changes made behind its back."""

import pytest
from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtWidgets import QApplication, QCompleter, QLineEdit

import lenscast
from lenscast.datasets import edits
from lenscast_studio.pages import PAGES
from lenscast_studio.window import MainWindow
from lenscast_ui.theme import theme
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.layout import boxed, clear, column
from support.data_gestures import press
from support.gestures import words
from support.written_runs import write_run


@pytest.fixture
def active(window, project, until):
    window.open(project.folder)
    window.activateWindow()
    until(lambda: window.isActiveWindow() and window.view.page)
    return window


def test_a_window_that_would_not_fit_the_screen_starts_maximised(qtbot):
    window = MainWindow()
    qtbot.addWidget(window)
    assert window.isMaximized() == (window.screen().availableSize().width() < 1280)


def test_tab_goes_through_a_page_as_it_is_laid_out(active, until):
    press("Ctrl+3")
    page = until(lambda: active.view.page.key == "train" and active.view.page)
    assert page.hasFocus()
    for stop in (page.copy_button, page.primary, page.tabs.tabBar(), page.choices.presets["balanced"]):
        press("Tab")
        assert QApplication.focusWidget() is stop
    press("Up")
    assert page.draft.config.core.preset == "fast"
    page.banner.say("News", actions={"Made last": print})
    until(page.banner.buttons["Made last"].isVisible)
    page.primary.setFocus()
    press("Tab")
    assert page.banner.buttons["Made last"].hasFocus()


def test_tab_starts_at_the_top_of_a_page_on_every_visit(active, until):
    for number, key in (("3", "train"), ("2", "augment")) * 2:
        press(f"Ctrl+{number}")
        page = until(lambda key=key: active.view.page.key == key and active.view.page)
        press("Tab")
        assert QApplication.focusWidget() is page.copy_button


def test_control_and_tab_turns_the_tabs_of_any_page(active):
    press("Ctrl+Tab")
    assert active.view.page.health.isVisible()
    press("Ctrl+Shift+Tab")
    assert active.view.page.browser.isVisible()


def test_the_focus_stays_near_a_button_that_goes(qtbot, until):
    findings = column(fix := Button("Fix"))
    window = boxed(column(Button("First"), part := boxed(findings)))
    qtbot.addWidget(window)
    window.show()
    window.activateWindow()
    fix.setFocus(Qt.FocusReason.TabFocusReason)
    until(fix.hasFocus)
    clear(findings)
    assert part.hasFocus()


def test_what_was_changed_elsewhere_shows_on_coming_back(active, project, until):
    steps = active.view.rail.steps
    until(lambda: steps["data"].note == "36 images")
    QApplication.sendEvent(active, QEvent(QEvent.Type.WindowDeactivate))
    other = lenscast.Project(project.folder)
    edits.exclude(other, other.index.ids("train")[:2])
    other.configure({"aug.chain": "Flip"})
    write_run(other, range(4))
    QApplication.sendEvent(active, QEvent(QEvent.Type.WindowActivate))
    until(lambda: [steps[key].note for key in ("data", "augment", "train")] == ["34 images", "Your own chain", "1 run"])
    until(lambda: "34 images" in words(active.view.page))


def test_a_list_of_completions_has_a_background(window):
    field = QLineEdit(window)
    field.setCompleter(completer := QCompleter(["roses"], field))
    completer.complete()
    picture = completer.popup().grab().toImage()
    completer.popup().hide()
    assert picture.pixelColor(picture.width() - 4, picture.height() // 2) == theme.colour("surface")


def test_no_part_of_a_page_flashes_up_as_a_window(active, project, qapp):
    write_run(project)
    seen = []

    class Watcher(QObject):
        def eventFilter(self, watched, event):
            if event.type() == QEvent.Type.Show and watched.isWidgetType() and watched.isWindow():
                seen.append(type(watched).__name__)
            return False

    qapp.installEventFilter(watcher := Watcher())
    for key in PAGES:
        active.view.go(key)
        qapp.processEvents()
    qapp.removeEventFilter(watcher)
    assert seen == []
