"""An open project: the rail and its pages."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QEvent, Qt, QTimer
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QMenu, QStackedWidget, QTabBar, QWidget

from lenscast.core.errors import LenscastError
from lenscast_studio.pages import PAGES, preload
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import Job, in_thread
from lenscast_ui.rail import Rail, task_title
from lenscast_ui.welcome.project_state import needs_reimport
from lenscast_ui.widgets.banner import Banner
from lenscast_ui.widgets.layout import column, row
from lenscast_ui.workspace import ExternalChanges, Workspace

if TYPE_CHECKING:
    from lenscast.project import Project
    from lenscast_ui.page import Page
    from lenscast_ui.status import StepStatus


class ProjectView(QWidget):
    def __init__(self, project: "Project", menu: QMenu, appearance: QMenu, help_menu: QMenu) -> None:
        super().__init__()
        self._stack = QStackedWidget()
        self.workspace = workspace = Workspace(project, self._stack)
        self._external_changes = ExternalChanges(workspace)
        self.task = project.task
        self.pages: dict[str, Page] = {}
        self.rail = Rail({key: page.title for key, page in PAGES.items()}, menu, appearance, help_menu)
        self.rail.project.say(project.name, task_title(project.task))
        self.banner = Banner()  # for what concerns the whole project, so it stays from page to page
        self.banner.setProperty("flush", True)
        self.setLayout(row(self.rail, (column(self.banner, (self._stack, 1), gap=0), 1), gap=0))
        self._wanted = ""
        self._statuses: dict[str, StepStatus] = {}
        self._page_texts: dict[str, str] = {}  # by the pages themselves
        self._status_job: Job | None = None
        QTimer.singleShot(10, self, lambda: self.go_deferred(self._wanted or "data"))
        self._stale = QTimer(self, singleShot=True, interval=50)
        self._stale.timeout.connect(self._refresh_statuses)
        self._stale.start()
        for signal in (workspace.data_changed, workspace.settings_changed, workspace.runs_changed):
            signal.connect(self._stale.start)
        workspace.exports_changed.connect(self._stale.start)
        workspace.pipelines_changed.connect(self._stale.start)
        workspace.state_changed.connect(self._set_page_text)
        workspace.navigated.connect(self.go)
        self.rail.chosen.connect(self.go_deferred)
        for number, key in enumerate(PAGES, 1):
            QShortcut(QKeySequence(f"Ctrl+{number}"), self).activated.connect(partial(self.go_deferred, key))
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

    def go_deferred(self, key: str) -> None:
        """Import, build and show a page in separate turns of the event loop, so that the window stays responsive."""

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
            self._external_changes.snapshot()
        elif event.type() == QEvent.Type.WindowActivate and not self.workspace.importing:
            try:
                self._external_changes.announce()
            except LenscastError as error:
                self.banner.fail(Failure.of(error))
            else:
                self.reimport_if_changed()
        return super().event(event)

    def reimport_if_changed(self) -> None:
        """Import again if pictures have changed on disk, or labels would be shown on, and given to, the wrong ones."""

        def answered(changed: bool) -> None:
            if changed and not self.workspace.importing:
                self.workspace.import_requested.emit([], {})

        in_thread(self, needs_reimport, self.workspace.project.folder).then(answered, self.banner.fail)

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

    def _refresh_statuses(self) -> None:
        if self._status_job and self._status_job.running:
            self._stale.start()
        else:
            self._status_job = in_thread(self, _read_status, self.workspace.project.folder).then(self._show_states)

    def _set_page_text(self, key: str, text: str) -> None:
        self._page_texts[key] = text
        self._show_states(self._statuses)

    def _show_states(self, statuses: dict[str, "StepStatus"]) -> None:
        self._statuses = statuses
        for key in PAGES:
            text, done = statuses.get(key, ("", False))
            activity = self._page_texts.get(key)
            self.rail.show_state(key, activity or text, done and not activity)


def _read_status(folder: Path) -> dict[str, "StepStatus"]:
    from lenscast_ui.status import step_statuses  # it loads the engine, so it is imported on the thread

    return step_statuses(folder)
