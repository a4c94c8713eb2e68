"""The main window: it opens projects, takes drops, and shows the welcome page or a project.

The welcome page does without the engine, so what needs it is imported where it is used; `warm_up` loads it beforehand.
"""

import logging
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QByteArray, QSize, Qt, QTimer
from PySide6.QtGui import QActionGroup, QCloseEvent, QDragEnterEvent, QDropEvent, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu, QStackedWidget

import lenscast
from lenscast_studio.help_menu import HelpMenu
from lenscast_studio.pages import PAGES, import_runs_panel, import_status, preload
from lenscast_studio.project_view import ProjectView
from lenscast_ui.failure import Failure
from lenscast_ui.icons import icon
from lenscast_ui.jobs import Job, in_thread
from lenscast_ui.preferences import preferences, remember, remember_project
from lenscast_ui.theme import theme
from lenscast_ui.welcome import project_changes
from lenscast_ui.welcome.dialogs import ADD, SourceDialog, choose_files, choose_folder
from lenscast_ui.welcome.importing import Importer
from lenscast_ui.welcome.page import WelcomePage
from lenscast_ui.welcome.project_state import ProjectState, project_state, relocate_to, save_cover
from lenscast_ui.widgets.banner import Banner
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.dialogs import ask, show_in_folder
from lenscast_ui.widgets.drop import accept_drop, dropped_paths
from lenscast_ui.widgets.layout import STRETCH, boxed, column, focus_next, row

_SIZE, _TITLE_BAR = QSize(1280, 720), 40  # pixels
_PRELOAD_DELAY_MS = 1500  # a project that is being opened has the processor first


class MainWindow(QMainWindow):
    def __init__(self) -> None:
        super().__init__()
        self.view: ProjectView | None = None
        self.welcome = welcome = WelcomePage()
        self.importer = Importer(self)
        self.menu, self._appearance = self._project_menu(), self._appearance_menu()
        self.help = HelpMenu(self)
        help_button = Button("Help", "info", "quiet")
        help_button.setMenu(self.help)
        self._stack = QStackedWidget()
        self._stack.addWidget(boxed(column((welcome, 1), row(help_button, STRETCH, margin=(12, 0, 0, 12)), gap=0)))
        self._import_step: tuple[Job, str] | None = None
        self._warming: Job | None = None
        welcome.opened.connect(lambda paths: self.open(*paths))
        welcome.rendered.connect(self._import_rendered)
        welcome.folder_button.clicked.connect(lambda: self.open(*choose_folder(self, "Choose a folder of images")))
        welcome.file_button.clicked.connect(lambda: self.open(*choose_files(self)))
        welcome.options_button.clicked.connect(self.add_data)
        welcome.project_button.clicked.connect(self._choose_project)
        welcome.example_button.clicked.connect(self._try_example)
        self.importer.began.connect(self._follow_import)
        self.importer.progressed.connect(self._show_import)
        self.importer.ended.connect(self._end_import)
        self.setCentralWidget(self._stack)
        self.setWindowTitle("Lenscast")
        self.setWindowIcon(icon("logo", size=64))
        self.setAcceptDrops(True)
        self._restore_geometry()
        self._stack.setFocus()

    @property
    def banner(self) -> Banner:
        return self.view.banner if self.view else self.welcome.banner

    def warm_up(self) -> None:
        """Load what opening a project needs, and a moment later the other pages."""

        def load_the_rest() -> None:
            if not self.importer.busy:  # or it would take the GIL from the grid that is filling
                settled.stop()
                preload(self, *others, import_runs_panel)

        first, *others = (page.page_class for page in PAGES.values())
        settled = QTimer(self, interval=_PRELOAD_DELAY_MS)
        settled.timeout.connect(load_the_rest)
        self._warming = preload(self, import_status, first)
        self._warming.ended.connect(settled.start)
        self.importer.ended.connect(lambda: settled.start() if settled.isActive() else None)

    def open(self, *paths: Path) -> None:
        """What a drop does: open a project, or import data."""
        if not paths or self._is_busy():
            return
        if self._warming and self._warming.running:
            self.welcome.progress.follow(self._warming, "Opening").succeeded.connect(lambda _: self.open(*paths))
            return
        self.banner.hide()
        if folder := _project_at(paths[0]):
            if not self._shows(folder) and self.close_project() and self._show_project(folder):
                self._check_project()
                assert self.view
                self.view.reimport_if_changed()
        elif self.view:
            self._ask_and_import(list(paths))
        else:
            self.importer.start(list(paths), {})

    def add_data(self) -> None:
        if not self._is_busy():
            self._ask_and_import([])

    def import_again(self, sources: list[Path] | None = None, choices: dict[str, str] | None = None) -> None:
        if self.view and not self._is_busy():
            project = self.view.workspace.project
            self.banner.hide()
            sources = sources or [source.origin for source in project.index.sources.all()]
            self.importer.start(sources, choices or {}, project.folder)

    def change_task(self) -> None:
        if project := self._project_to_change():
            project_changes.change_task(self, self.importer, project)

    def remove_source(self, origin: Path) -> None:
        if project := self._project_to_change():
            project_changes.remove_source(self, self.importer, project, origin, lambda text: self.banner.say(text))

    def undo_import(self) -> None:
        if project := self._project_to_change():
            project_changes.undo_import(self, self.importer, project, lambda text: self.banner.say(text))

    def close_project(self) -> bool:
        if self.importer.busy:
            text = "What has come in so far is kept. Open the project again to finish the import."
            if not ask(self, "Stop the import?", text, "Stop importing"):
                return False
        if self.view and not self.view.may_close():
            return False
        self.importer.abort()
        self._drop_view()
        return True

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if dropped_paths(event):
            accept_drop(event)

    def dropEvent(self, event: QDropEvent) -> None:
        accept_drop(event)
        QTimer.singleShot(0, self, partial(self.open, *dropped_paths(event)))  # a dialog here would hang the drag

    def focusNextPrevChild(self, next: bool) -> bool:
        return focus_next(self, next)

    def closeEvent(self, event: QCloseEvent) -> None:
        event.setAccepted(self.close_project())
        remember(geometry=bytes(self.saveGeometry().data()).hex())

    def _restore_geometry(self) -> None:
        if not self.restoreGeometry(QByteArray.fromHex(preferences().geometry.encode())):
            room = self.screen().availableSize() - QSize(0, _TITLE_BAR)
            self.resize(_SIZE)
            if _SIZE.boundedTo(room) != _SIZE:
                self.setWindowState(Qt.WindowState.WindowMaximized)

    def _is_busy(self) -> bool:
        if self.importer.busy:
            self.banner.say("An import is under way. Wait for it, or cancel it, and then try again.")
        return self.importer.busy

    def _project_to_change(self) -> "lenscast.Project | None":
        if not self.view or self._is_busy():
            return None
        if self.view.workspace.training:
            self.banner.say("A run is training on this data. Wait for it, or stop it, and then try again.")
            return None
        self.banner.hide()
        return self.view.workspace.project

    def _shows(self, folder: Path) -> bool:
        return self.view is not None and self.view.workspace.project.folder == folder.resolve()

    def _ask_and_import(self, sources: list[Path]) -> None:
        project = self.view.workspace.project if self.view else None
        dialog = SourceDialog(self, sources, project)
        answer = dialog.ask()
        sources, choices = dialog.sources, dialog.choices()
        if project and answer == ADD:
            self.importer.start(sources, choices, project.folder)
        elif answer and self.close_project():
            self.importer.start(sources, choices, new=bool(project or choices))

    def _import_rendered(self, folder: Path) -> None:
        if not self._is_busy():
            self.banner.hide()
            self.importer.start([folder], {})

    def _try_example(self) -> None:
        if not self._is_busy():
            self.banner.hide()
            self.importer.start_example()

    def _choose_project(self) -> None:
        self.open(*choose_folder(self, "Choose a project's folder"))

    def _show_folder(self) -> None:
        if self.view:
            show_in_folder(self.view.workspace.project.folder)

    def _show_project(self, folder: Path, importing: bool = False) -> bool:
        try:
            project = lenscast.Project(folder)
            (
                project.config,
                project.index.sources.roots(),
                project.spec,
            )  # each raises if the project cannot be used
        except Exception as error:
            failure = Failure.of(error)
            failure.log()
            self.banner.fail(failure)
            return False
        logging.getLogger(__name__).info("Opened %s (%s)", folder, project.task)
        self.view = ProjectView(project, self.menu, self._appearance, self.help)
        self.view.workspace.importing = importing
        self.view.workspace.source_requested.connect(self.add_data)
        self.view.workspace.import_requested.connect(self.import_again)
        self.view.workspace.task_change_requested.connect(self.change_task)
        self.view.workspace.removal_requested.connect(self.remove_source)
        self.view.workspace.import_undo_requested.connect(self.undo_import)
        self._stack.addWidget(self.view)
        self._stack.setCurrentWidget(self.view)
        self.setWindowTitle(f"{project.name.replace('[*]', '[*][*]')} - Lenscast")  # Qt reads [*] as a placeholder
        if importing and self._import_step:
            self.view.rail.progress.follow(*self._import_step)
        self.view.setFocus()
        return True

    def _drop_view(self) -> None:
        if view := self.view:
            self.view = None
            self._stack.removeWidget(view)
            view.workspace.closed.emit()
            view.workspace.project.index.close()
            view.deleteLater()
            self.setWindowTitle("Lenscast")
            self.welcome.list_recent()

    def _drop_outdated_view(self) -> bool:
        """Pages are built for one task, and an import can read the data as another."""
        assert self.view
        self.view.workspace.project.reload()
        if outdated := self.view.workspace.project.task != self.view.task:
            self._drop_view()
        return outdated

    def _follow_import(self, job: Job, message: str) -> None:
        self._import_step = (job, message)
        (self.view.rail.progress if self.view else self.welcome.progress).follow(job, message)
        if self.view:
            self.view.workspace.set_importing(True)

    def _show_import(self, folder: Path) -> None:
        if self.view and not self._drop_outdated_view():
            self.view.workspace.announce_data()
        else:
            self._show_project(folder, importing=True)

    def _end_import(self, folder: Path | None, failure: Failure | None) -> None:
        self._import_step = None
        if folder and not lenscast.Project.exists(folder):  # a first import that fails leaves nothing
            self._drop_view()
        elif self.view and not self._drop_outdated_view():
            self.view.workspace.set_importing(False)
            self.view.workspace.announce_data()
            self.view.workspace.settings_changed.emit()
        elif folder:
            self._show_project(folder)
        if failure:
            self.banner.fail(failure)
        elif self.view:
            self._check_project()

    def _check_project(self) -> None:
        assert self.view
        folder = self.view.workspace.project.folder
        remember_project(folder)
        in_thread(self, save_cover, folder)
        in_thread(self.view, project_state, folder).then(partial(self._report_state, self.view), self.banner.fail)

    def _report_state(self, view: ProjectView, state: ProjectState) -> None:
        from lenscast_ui.trust_dialog import may_run_code

        if view is not self.view:
            return
        if state.missing:
            message = f"The images are no longer in {state.missing[0]}. Connect its drive, or say where they went."
            view.banner.say(message, "warning", {"Find them": self._find_images})
        elif state.unfinished and not self.importer.busy:
            message = "The import has not finished, so some images are not yet checked or split."
            view.banner.say(message, "warning", {"Finish it": self.import_again})
        if state.training:
            view.go_deferred("train")
        may_run_code(self, view.workspace.project)

    def _find_images(self) -> None:
        if self.view and (chosen := choose_folder(self, "Choose the folder where the images are now")):
            job = in_thread(self.view, relocate_to, self.view.workspace.project.folder, chosen[0])
            job.then(
                self._show_found,
                lambda failure: self.banner.say(str(failure), "error", {"Find them": self._find_images}),
            )

    def _show_found(self, folder: Path) -> None:
        if self.close_project():  # every page has seen the files missing
            self.open(folder)

    def _project_menu(self) -> QMenu:
        menu = QMenu(self)
        entries: list[tuple[str, str, Callable[[], object]] | None] = [
            ("Add data…", "Ctrl+I", self.add_data),
            ("Import again", "F5", self.import_again),
            ("Undo the last import…", "", self.undo_import),
            ("Change the task…", "", self.change_task),
            ("Show the project's folder", "", self._show_folder),
            None,
            ("Open…", "Ctrl+O", self._choose_project),
            ("Close the project", "Ctrl+W", self.close_project),
            ("Quit", "Ctrl+Q", self.close),
        ]
        for entry in entries:
            action = menu.addAction(entry[0]) if entry else menu.addSeparator()
            if entry:
                action.setShortcut(QKeySequence(entry[1]))
                action.triggered.connect(lambda _=False, act=entry[2]: act())
                self.addAction(action)
        return menu

    def _appearance_menu(self) -> QMenu:
        menu, group = QMenu(self), QActionGroup(self)
        for scheme, text in ((None, "Follow the system"), ("light", "Light"), ("dark", "Dark")):
            action = group.addAction(menu.addAction(text))
            action.setCheckable(True)
            action.setChecked(scheme == preferences().scheme)
            action.triggered.connect(lambda _=False, scheme=scheme: _choose_scheme(scheme))
        return menu


def _choose_scheme(scheme: str | None) -> None:
    theme.apply(scheme)
    remember(scheme=scheme)


def _project_at(path: Path) -> Path | None:
    """A project's folder, its `project.toml`, or one of its runs or exports all stand for the project."""
    from lenscast.project import FILE, Project

    path = Path(os.path.realpath(path.expanduser()))
    inside = path.name == FILE or path.parent.name in ("runs", "exports")
    return next((folder for folder in [path, *(path.parents[:2] if inside else ())] if Project.exists(folder)), None)
