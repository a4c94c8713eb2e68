"""An open project: the rail and its pages."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QEvent, Qt, QTimer
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QMenu, QStackedWidget, QTabBar, QWidget

from lenscast.core.errors import LenscastError
from lenscast_studio.pages import PAGES, preload
from lenscast_ui.external_changes import Elsewhere
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import Job, in_thread
from lenscast_ui.rail import Rail, task_title
from lenscast_ui.welcome.condition import pictures_changed
from lenscast_ui.widgets import Banner, column, row
from lenscast_ui.workspace import Workspace

if TYPE_CHECKING:
    from lenscast.project import Project
    from lenscast_ui.page import Page
    from lenscast_ui.status import Standing


class ProjectView(QWidget):
    def __init__(self, project: "Project", menu: QMenu, appearance: QMenu, help_menu: QMenu) -> None:
        super().__init__()
        self._stack = QStackedWidget()
        self.workspace = workspace = Workspace(project, self._stack)
        self._elsewhere = Elsewhere(workspace)
        self.task = project.task
        self.pages: dict[str, Page] = {}
        self.rail = Rail({key: page.title for key, page in PAGES.items()}, menu, appearance, help_menu)
        self.rail.project.say(project.name, task_title(project.task))
        self.banner = Banner()  # for what concerns the whole project, so it stays from page to page
        self.banner.setProperty("flush", True)
        self.setLayout(row(self.rail, (column(self.banner, (self._stack, 1), gap=0), 1), gap=0))
        self._wanted = ""
        self._standing: dict[str, Standing] = {}
        self._said: dict[str, str] = {}  # by the pages themselves
        self._reading: Job | None = None
        QTimer.singleShot(10, self, lambda: self.go_smoothly(self._wanted or "data"))
        self._stale = QTimer(self, singleShot=True, interval=50)
        self._stale.timeout.connect(self._read_standing)
        self._stale.start()
        for news in (workspace.data_changed, workspace.settings_changed, workspace.runs_changed):
            news.connect(self._stale.start)
        workspace.exports_changed.connect(self._stale.start)
        workspace.pipelines_changed.connect(self._stale.start)
        workspace.state_changed.connect(self._say_state)
        workspace.navigated.connect(self.go)
        self.rail.chosen.connect(self.go_smoothly)
        for number, key in enumerate(PAGES, 1):
            QShortcut(QKeySequence(f"Ctrl+{number}"), self).activated.connect(partial(self.go_smoothly, key))
        for keys, step in (("Ctrl+Tab", 1), ("Ctrl+Shift+Tab", -1)):
            QShortcut(QKeySequence(keys), self).activated.connect(partial(self._turn_tab, step))

    @property
    def page(self) -> "Page | None":
        return next((page for page in self.pages.values() if page is self._stack.currentWidget()), None)

    def go(self, key: str, request: dict[str, Any] | None = None) -> "Page":
        self._wanted = key
        page = self._build(key)
        if self._stack.indexOf(page) < 0:
            self._stack.addWidget(page)
        if not self.rail.steps[key].hasFocus():
            self.setFocus()  # or Qt would pass it to the new page's first button
        self._stack.setCurrentWidget(page)
        if self.hasFocus():
            page.take_focus()
        self.rail.steps[key].setChecked(True)
        if request:
            page.reveal(**request)
        return page

    def go_smoothly(self, key: str) -> None:
        """A new page is loaded, built and shown in separate turns of the event loop, since all at once can be felt."""

        def build() -> None:
            self._build(key)
            QTimer.singleShot(10, self, lambda: self._wanted == key and self.go(key))

        self._wanted = key
        if key in self.pages:
            self.go(key)
        else:
            preload(self, PAGES[key].page_class).then(lambda _: build(), self.banner.fail)

    def may_close(self) -> bool:
        return all(page.may_close() for page in self.pages.values())

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.WindowDeactivate:
            self._elsewhere.leave()
        elif event.type() == QEvent.Type.WindowActivate and not self.workspace.importing:
            try:
                self._elsewhere.come_back()
            except LenscastError as error:
                self.banner.fail(Failure.of(error))
            else:
                self.follow_pictures()
        return super().event(event)

    def follow_pictures(self) -> None:
        """Import again if pictures have changed on disk, or labels would be shown on, and given to, the wrong ones."""

        def answered(changed: bool) -> None:
            if changed and not self.workspace.importing:
                self.workspace.import_requested.emit([], {})

        in_thread(self, pictures_changed, self.workspace.project.folder).then(answered, self.banner.fail)

    def _build(self, key: str) -> "Page":
        if key not in self.pages:
            self.pages[key] = PAGES[key].page_class()(self.workspace)
            self.pages[key].hide()
        return self.pages[key]

    def _turn_tab(self, step: int) -> None:
        bars = self.page.findChildren(QTabBar) if self.page else []
        if bar := next((bar for bar in bars if bar.isVisible() and bar.count()), None):
            bar.setFocus(Qt.FocusReason.ShortcutFocusReason)
            bar.setCurrentIndex((bar.currentIndex() + step) % bar.count())

    def _read_standing(self) -> None:
        if self._reading and self._reading.running:
            self._stale.start()
        else:
            self._reading = in_thread(self, _read_status, self.workspace.project.folder).then(self._show_states)

    def _say_state(self, key: str, text: str) -> None:
        self._said[key] = text
        self._show_states(self._standing)

    def _show_states(self, standing: dict[str, "Standing"]) -> None:
        self._standing = standing
        for key in PAGES:
            text, done = standing.get(key, ("", False))
            self.rail.show_state(key, self._said.get(key) or text, done)


def _read_status(folder: Path) -> dict[str, "Standing"]:
    from lenscast_ui.status import standing  # it loads the engine, so it is imported on the thread

    return standing(folder)
