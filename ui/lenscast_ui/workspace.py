"""The state and signals that the pages of one open project share."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject, Signal

if TYPE_CHECKING:  # the welcome page does without the engine
    from lenscast.config import Settings
    from lenscast.project import Project
_FILES = {
    "data": ("index.sqlite", "index.sqlite-wal", "project.toml"),
    "runs": ("runs", "runs/*/run.json"),
    "exports": ("exports", "pipelines"),
}


class Workspace(QObject):
    """Lives as long as its project is open; another project gets a new workspace and new pages."""

    data_changed = Signal()  # samples, labels, splits or classes; also about twice a second during an import
    settings_changed = Signal()
    runs_changed = Signal()
    exports_changed = Signal()
    pipelines_changed = Signal()
    importing_changed = Signal(bool)
    training_changed = Signal(bool)
    state_changed = Signal(str, str)  # a page's key, and its line in the rail
    navigated = Signal(str, object)  # a page's key, and the arguments for its `reveal`
    source_requested = Signal()  # asks the window to let the user choose more data to import
    import_requested = Signal(object, object)  # sources to import again (none: all), and choices such as `masks`
    task_change_requested = Signal()
    removal_requested = Signal(Path)  # of a source
    import_undo_requested = Signal()
    closed = Signal()  # the project is being closed, and its pages are about to be deleted

    def __init__(self, project: "Project", parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.project = project
        self.importing = False
        self.training = False

    def announce_data(self) -> None:
        """Call after changing the index or the classes."""
        self.project.reload()
        self.data_changed.emit()

    def configure(self, settings: "Settings") -> None:
        """Check and save settings; a bad one raises `LenscastError`."""
        from lenscast.datasets.importing.warnings import refresh_warnings

        self.project.configure(settings)
        if "datasets.intensity" in settings:
            refresh_warnings(self.project)
        self.settings_changed.emit()

    def set_importing(self, importing: bool) -> None:
        self.importing = importing
        self.importing_changed.emit(importing)

    def set_training(self, training: bool) -> None:
        self.training = training
        self.training_changed.emit(training)

    def go(self, page: str, **request: Any) -> None:
        """Show 'data', 'augment', 'train', 'evaluate', 'export' or 'serve', and pass any request to its `reveal`."""
        self.navigated.emit(page, request)


class ExternalChanges:
    """Detects changes by other programs, from the files' modification times when the window loses and regains focus."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._snapshot: dict[str, list[int]] = {}

    def snapshot(self) -> None:
        self._snapshot = self._mtimes_by_part()

    def announce(self) -> None:
        """Emit the workspace's signals for what has changed. An invalid `project.toml` raises `LenscastError`."""
        workspace, before, self._snapshot = self._workspace, self._snapshot, {}
        changed = {part for part, mtimes in self._mtimes_by_part().items() if mtimes != before.get(part, mtimes)}
        if "data" in changed:
            settings = workspace.project.settings
            workspace.announce_data()
            if workspace.project.settings != settings:
                workspace.settings_changed.emit()
        if "runs" in changed:
            workspace.runs_changed.emit()
        if "exports" in changed:
            workspace.exports_changed.emit()

    def _mtimes_by_part(self) -> dict[str, list[int]]:
        return {part: _mtimes(self._workspace.project.folder, patterns) for part, patterns in _FILES.items()}


def _mtimes(folder: Path, patterns: tuple[str, ...]) -> list[int]:
    with suppress(OSError):  # a file went while they were listed
        return sorted(path.stat().st_mtime_ns for pattern in patterns for path in folder.glob(pattern))
    return []
