"""A project on disk: `project.toml`, the index, and the folders for its cache, runs and exports."""

from os import PathLike
from pathlib import Path
from typing import Any

import tomlkit

from lenscast import storage
from lenscast.config import Config, Settings, merge, read_toml, resolve
from lenscast.datasets.index import Index
from lenscast.errors import LenscastError

FORMAT_VERSION = 1
FILE = "project.toml"


class Project:
    """Opens the project in a folder. `reload` picks up what another process has changed."""

    task: str
    classes: list[str]  # in the order that models number them
    details: dict[str, Any]  # what else the task needs, such as a table's target column
    warnings: list[str]  # from importing
    settings: dict[str, Any]  # the part of the config that the user has set

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder).expanduser().resolve()
        if not self.exists(self.folder):
            raise LenscastError(f"{self.folder} is not a Lenscast project. Make one with 'lenscast import'.")
        self.reload()
        if not (self.folder / "index.sqlite").is_file():
            raise LenscastError(f"{self.folder} has lost its index.sqlite. Restore it, or import into a new project.")
        self.index = Index(self.folder / "index.sqlite")

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / FILE).is_file()

    @classmethod
    def create(cls, folder: str | PathLike[str], task: str) -> "Project":
        folder = Path(folder).expanduser().resolve()
        if cls.exists(folder):
            raise LenscastError(f"{folder} already holds a project.")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "index.sqlite").unlink(missing_ok=True)  # left by a creation that was cut off
        Index.create(folder / "index.sqlite")
        storage.write_text(folder / FILE, tomlkit.dumps({"format_version": FORMAT_VERSION, "task": task}))
        return cls(folder)

    @property
    def name(self) -> str:
        return self.folder.name.removesuffix(".lenscast")

    @property
    def config(self) -> Config:
        """The project's settings over the defaults. Change them with `configure`."""
        return resolve(self.settings)

    @property
    def cache(self) -> Path:
        return self.folder / "cache"

    def reload(self) -> None:
        stored = read_toml(self.folder / FILE)
        storage.check_version(stored.get("format_version"), FORMAT_VERSION, self.folder / FILE)
        self.task = stored.get("task", "classify")
        self.classes = [str(name) for name in stored.get("classes", [])]
        self.details = stored.get("details", {})
        self.warnings = stored.get("warnings", [])
        self.settings = stored.get("config", {})

    def configure(self, settings: Settings) -> None:
        """Check and save settings, as in `configure({"core.seed": 1})`; None takes one back to its default."""
        self.reload()
        merged = merge(self.settings, settings)
        resolve(merged)
        self.update(config=merged)

    def update(self, **entries: Any) -> None:
        """Replace top-level entries of `project.toml`, keeping the others and their comments."""
        document = tomlkit.parse((self.folder / FILE).read_text(encoding="utf-8-sig"))
        document.update(entries)
        storage.write_text(self.folder / FILE, tomlkit.dumps(document))
        self.reload()

    def __repr__(self) -> str:
        return f"Project({str(self.folder)!r})"
