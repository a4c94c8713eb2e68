"""The base class of a project's pages."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication, QToolTip, QWidget

from lenscast.core.errors import explain
from lenscast_ui.failure import Failure
from lenscast_ui.formatting import command_line
from lenscast_ui.widgets.banner import Banner
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.layout import column, row
from lenscast_ui.widgets.text import ElidedLabel, Text
from lenscast_ui.workspace import Workspace


class Page(QWidget):
    """A title, one primary button, a banner for messages, and a `body` layout. A page is built when it is first
    shown.
    """

    key: ClassVar[str]  # as in `Workspace.go`
    title: ClassVar[str]

    def __init__(self, workspace: Workspace) -> None:
        place = workspace.parent()
        super().__init__(place if isinstance(place, QWidget) else None)  # a later move would style every part again
        self.workspace = workspace
        self.project = workspace.project
        self.subtitle = ElidedLabel("", "muted")
        self.tools = row()  # further buttons, left of the primary one
        self.primary = Button("", kind="primary")
        self.copy_button = Button(
            "", "terminal", "quiet", self.copy_command, tip="Copy the command line that does the same"
        )
        self.banner = Banner()
        self.body = column(gap=12)
        header = row(Text(self.title, "title"), 6, (self.subtitle, 1), self.copy_button, self.tools)
        header.addWidget(self.primary)
        self.setLayout(column(header, self.banner, (self.body, 1), gap=12, margin=(24, 18, 24, 20)))

    def command(self) -> list[str]:
        """The arguments after `lenscast` that do what the page is set up to do."""
        return ["open", str(self.project.folder)]

    def reveal(self, **request: Any) -> None:
        """Show what another page asked for through `Workspace.go`."""

    def take_focus(self) -> None:
        """Called when the page is shown. From the page itself, Tab goes to its first control."""
        self.setFocus()

    def may_close(self) -> bool:
        """Called before the project or the window closes. A page may ask the user."""
        return True

    def set_state(self, text: str) -> None:
        """Replace the page's line in the rail."""
        self.workspace.state_changed.emit(self.key, text)

    def copy_command(self) -> None:
        QApplication.clipboard().setText(command_line(["lenscast", *self.command()]))
        button = self.copy_button  # a label beside it would widen a small window
        button.set("", "check")
        QToolTip.showText(button.mapToGlobal(button.rect().bottomLeft()), "Command copied", button)
        QTimer.singleShot(2000, button, lambda: button.set("", "terminal"))

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Show in the banner any error of the block that the user can correct."""
        try:
            yield
        except Exception as error:
            if not (message := explain(error)):
                raise
            Failure(message).log()
            self.banner.say(message, "error")
