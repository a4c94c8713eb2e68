"""Notices when the project's own Python files appear, change or go."""

from pathlib import Path

from PySide6.QtCore import QFileSystemWatcher, QObject, QTimer, Signal

from lenscast.project import Project, trust


class CodeWatch(QObject):
    changed = Signal()

    def __init__(self, project: Project, parent: QObject) -> None:
        super().__init__(parent)
        self._project = project
        self._watcher = QFileSystemWatcher(self)
        pause = QTimer(self, singleShot=True, interval=150)  # an editor saves in several moves
        self._watcher.fileChanged.connect(lambda: pause.start())
        self._watcher.directoryChanged.connect(lambda: pause.start())
        pause.timeout.connect(self._compare)
        self._stamps = self._look()

    def _look(self) -> dict[Path, int]:
        """Watches again each time, since saving by replacing ends the watch on a file."""
        stamps, folder = trust.code_stamps(self._project.folder), self._project.folder
        self._watcher.addPaths([str(path) for path in (folder, folder / "aug", *stamps) if path.exists()])
        return stamps

    def _compare(self) -> None:
        before, self._stamps = self._stamps, self._look()
        if before != self._stamps:
            self.changed.emit()
