"""Notices what another window or the command line has done to the open project."""

from contextlib import suppress
from pathlib import Path

from lenscast_ui.workspace import Workspace

_FILES = {
    "data": ("index.sqlite", "index.sqlite-wal", "project.toml"),
    "runs": ("runs", "runs/*/run.json"),
    "exports": ("exports", "pipelines"),
}


class Elsewhere:
    """Compares the project's files as the user left the window with how they are on the return."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._left: dict[str, list[int]] = {}

    def leave(self) -> None:
        self._left = self._stamps()

    def come_back(self) -> None:
        """A `project.toml` that has been spoilt meanwhile raises `LenscastError`."""
        workspace, left, self._left = self._workspace, self._left, {}
        changed = {part for part, stamps in self._stamps().items() if stamps != left.get(part, stamps)}
        if "data" in changed:
            settings = workspace.project.settings
            workspace.announce_data()
            if workspace.project.settings != settings:
                workspace.settings_changed.emit()
        if "runs" in changed:
            workspace.runs_changed.emit()
        if "exports" in changed:
            workspace.exports_changed.emit()

    def _stamps(self) -> dict[str, list[int]]:
        return {part: _times(self._workspace.project.folder, patterns) for part, patterns in _FILES.items()}


def _times(folder: Path, patterns: tuple[str, ...]) -> list[int]:
    with suppress(OSError):  # a file went while they were listed
        return sorted(path.stat().st_mtime_ns for pattern in patterns for path in folder.glob(pattern))
    return []
