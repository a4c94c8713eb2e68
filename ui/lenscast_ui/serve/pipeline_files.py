"""Opens and saves a project's pipelines, which are files in its `pipelines` folder."""

import re
from itertools import count
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from lenscast.core.errors import LenscastError
from lenscast.project import Project
from lenscast.serve.chain import chain
from lenscast.serve.definition import Definition
from lenscast_ui.failure import Failure
from lenscast_ui.serve.document import PipelineDocument


class PipelineFiles(QObject):
    """With no `path`, the pipeline is just `bundle`. The first edit creates a file, and every edit is saved."""

    changed = Signal()
    failed = Signal(Failure)

    def __init__(self, project: Project, document: PipelineDocument) -> None:
        super().__init__(document)
        self.path: Path | None = None
        self.folder = project.folder / "pipelines"
        self.newest: Path | None = None
        self._chosen: Path | None = None
        self.unreadable = ""  # why the open file cannot be shown; it is then never written
        self._project, self._document = project, document
        self._stored: Definition | None = None  # what the file is known to hold
        self._save_timer = QTimer(self, singleShot=True, interval=400)
        self._save_timer.timeout.connect(self.save)
        document.edited.connect(self._save_timer.start)

    @property
    def bundle(self) -> Path | None:
        """The bundle that was asked for, or else the newest export."""
        return self._chosen or self.newest

    def paths(self) -> list[Path]:
        return sorted(self.folder.glob("[!.]*.toml"))

    def open_last(self) -> None:
        self.open(max(self.paths(), key=lambda path: path.stat().st_mtime_ns, default=None))

    def open_bundle(self, folder: Path) -> None:
        self._chosen = None if folder == self.newest else folder
        self.open(None)

    def open(self, path: Path | None) -> None:
        if self.save():
            self.path, self._stored = path, None
        self.reload()

    def reload(self) -> None:
        """Pick up changes that an editor has made to the file, or a newer export."""
        if self.save():
            self._read()
        self.changed.emit()

    def create(self, name: str) -> None:
        path = self._free_path(name)
        path.parent.mkdir(exist_ok=True)
        Definition(name=name).save(path)
        self.open(path)

    def rename(self, name: str) -> None:
        assert self.path
        if name != self.path.stem and self.save():
            self.path = self.path.rename(self._free_path(name))
            self._document.definition.model_copy(update={"name": name}).save(self.path)
            self._stored = None
            self.reload()

    def delete(self) -> None:
        assert self.path
        self.path.unlink(missing_ok=True)
        self._stored = self._document.definition
        self.open_last()

    def file_to_run(self) -> Path:
        if self.save() and self.path:
            return self.path
        self._project.cache.mkdir(exist_ok=True)
        self._document.definition.save(path := self._project.cache / "served.toml")
        return path

    def save(self) -> bool:
        """Return False if an edit could not be saved."""
        self._save_timer.stop()
        definition = self._document.definition
        if self._stored is not None and definition != self._stored and not self.unreadable:
            path = self.path or self._unused_path()
            try:
                path.parent.mkdir(exist_ok=True)
                definition.save(path)
            except OSError as error:
                self.failed.emit(Failure.of(error))
                return False
            self.path, self._stored = path, definition
            self.changed.emit()
        return True

    def _read(self) -> None:
        if self.path and not self.path.exists():
            self.path = None
        if self._chosen and not self._chosen.exists():
            self._chosen = None
        try:
            default = chain([self.bundle] if self.bundle and not self.path else [])
            definition, self.unreadable = Definition.load(self.path) if self.path else default, ""
        except (LenscastError, OSError) as error:
            definition, self.unreadable = Definition(), Failure.of(error).message
        fresh, self._stored = definition != self._stored, definition
        if fresh:
            self._document.open(definition)
        else:
            self._document.revalidate()

    def _unused_path(self) -> Path:
        names = (f"pipeline-{number}" if number > 1 else "pipeline" for number in count(1))
        return next(path for name in names if not (path := self._path_of(name)).exists())

    def _free_path(self, name: str) -> Path:
        if not re.fullmatch(r"\w[\w -]{0,59}", name):
            raise LenscastError("A pipeline's name has up to 60 letters, digits, spaces, '-' and '_'.")
        if self._path_of(name).exists():
            raise LenscastError(f"The project already has a pipeline named '{name}'.")
        return self._path_of(name)

    def _path_of(self, name: str) -> Path:
        return self.folder / f"{name}.toml"
