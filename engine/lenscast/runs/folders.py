"""The folders that hold a project's runs: `runs`, and any that `core.output_dir` has named."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from lenscast.config import Config
from lenscast.core import storage
from lenscast.project import Project

FORMAT_VERSION = 1
_OUTPUT_DIRS_FILE = "runs/elsewhere.json"


class _OutputDirsFile(BaseModel):
    format_version: int = FORMAT_VERSION
    folders: list[Annotated[str, Field(pattern=r"^[^\x00]+$")]]


def run_places(project: Project) -> set[Path]:
    return {(project.folder / name).resolve() for name in ("runs", *_extra_dirs(project))}


def add_place(project: Project, output_dir: str) -> Path:
    directory = _resolve_output_dir(project, output_dir)
    directory.mkdir(parents=True, exist_ok=True)
    with project.transaction():
        if directory not in run_places(project):
            (project.folder / "runs").mkdir(exist_ok=True)
            stored = _OutputDirsFile(folders=[*_extra_dirs(project), from_project(project, directory)])
            storage.write_text(project.folder / _OUTPUT_DIRS_FILE, stored.model_dump_json())
    return directory


def misplaced(project: Project, folder: Path, config: Config) -> list[str]:
    """Return a warning if the run is not in `core.output_dir`, because only a Python file set that."""
    if folder.is_relative_to(_resolve_output_dir(project, config.core.output_dir)):
        return []
    return [
        f"This run is in {folder.parent}, since the window and the queue cannot take core.output_dir from a Python "
        "file. Set it on the Train page or in project.toml."
    ]


def from_project(project: Project, path: Path) -> str:
    """Return the path relative to the project if it lies inside, so that both can move together."""
    return path.relative_to(project.folder).as_posix() if path.is_relative_to(project.folder) else os.fspath(path)


def _resolve_output_dir(project: Project, output_dir: str) -> Path:
    return (project.folder / Path(output_dir).expanduser()).resolve()


def _extra_dirs(project: Project) -> list[str]:
    path = project.folder / _OUTPUT_DIRS_FILE
    if not path.is_file():
        return []
    remedy = f"Delete it; runs outside {path.parent} are listed again once another run goes to their folder."
    return storage.read_json(path, FORMAT_VERSION, _OutputDirsFile.model_validate, remedy).folders
