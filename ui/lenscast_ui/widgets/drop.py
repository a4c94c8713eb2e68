"""Drag and drop of files."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QDragEnterEvent, QDragLeaveEvent, QDropEvent
from PySide6.QtWidgets import QFrame, QWidget

from lenscast_ui.widgets.layout import column
from lenscast_ui.widgets.panels import EmptyState
from lenscast_ui.widgets.text import restyle


def dropped_paths(event: QDropEvent) -> list[Path]:
    return [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]


def accept_drop(event: QDropEvent) -> None:
    """Accept as a copy: after a move, the file browser would delete the user's files."""
    event.setDropAction(Qt.DropAction.CopyAction)
    event.accept()


class DropZone(QFrame):
    """Accepts the files that `wants` approves, and passes others to the window. Give it a button for keyboard use."""

    dropped = Signal(list)

    def __init__(
        self, heading: str, text: str, *buttons: QWidget, icon: str = "drop", wants: Callable[[Path], bool] = bool
    ) -> None:
        super().__init__()
        self._wants = wants
        self.invitation = EmptyState(icon, heading, text, *buttons)
        self.body = column((self.invitation, 1))
        self.setLayout(self.body)
        self.setAcceptDrops(True)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(map(self._wants, dropped_paths(event))):
            accept_drop(event)
            restyle(self, armed=True)

    def dragLeaveEvent(self, event: QDragLeaveEvent) -> None:
        restyle(self, armed=False)

    def dropEvent(self, event: QDropEvent) -> None:
        restyle(self, armed=False)
        accept_drop(event)
        paths = list(filter(self._wants, dropped_paths(event)))
        QTimer.singleShot(0, self, lambda: self.dropped.emit(paths))  # a dialog here would hang the drag's source
