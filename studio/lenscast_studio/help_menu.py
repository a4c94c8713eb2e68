"""The Help menu, of the welcome page and of the rail."""

from typing import TYPE_CHECKING

from PySide6.QtWidgets import QApplication, QMenu

from lenscast_studio.diagnostics import diagnostics, log_file
from lenscast_ui.jobs import in_thread
from lenscast_ui.widgets.dialogs import show_in_folder

if TYPE_CHECKING:
    from lenscast_studio.window import MainWindow


class HelpMenu(QMenu):
    def __init__(self, window: "MainWindow") -> None:
        super().__init__(window)
        self._window = window
        self.addAction("Run the self-test", self._self_test)
        self.addAction("Copy diagnostics", self._gather)
        self.addAction("Show the log", lambda: show_in_folder(log_file()))

    def _self_test(self) -> None:
        from lenscast_studio.self_test_dialog import SelfTestDialog

        SelfTestDialog(self._window).open()

    def _gather(self) -> None:
        screen, view = self._window.screen(), self._window.view
        size = f"{screen.size().width()}×{screen.size().height()} at {screen.devicePixelRatio():.0%}"
        facts = f"{size}, {QApplication.platformName()}", view.workspace.project.folder if view else None
        job = in_thread(self, diagnostics, *facts)
        job.then(self._copy, lambda failure: self._window.banner.fail(failure))

    def _copy(self, text: str) -> None:
        QApplication.clipboard().setText(text)
        message = "The diagnostics are copied. They can name your files, so read them before you pass them on."
        self._window.banner.say(message, "success", details=text)
