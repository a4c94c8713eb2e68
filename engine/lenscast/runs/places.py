"""The folders that hold a project's runs: `runs`, and any that `core.output_dir` has named."""

import json
import os
from pathlib import Path

from lenscast import storage
from lenscast.errors import LenscastError
from lenscast.project import Project

FORMAT_VERSION = 1
_FILE = "runs/elsewhere.json"


def run_places(project: Project) -> set[Path]:
    return {(project.folder / name).resolve() for name in ("runs", *_elsewhere(project))}


def add_place(project: Project, output_dir: str) -> Path:
    place = (project.folder / Path(output_dir).expanduser()).resolve()
    place.mkdir(parents=True, exist_ok=True)
    if place not in run_places(project):
        (project.folder / "runs").mkdir(exist_ok=True)
        folders = [*_elsewhere(project), from_project(project, place)]
        storage.write_text(project.folder / _FILE, json.dumps({"format_version": FORMAT_VERSION, "folders": folders}))
    return place


def from_project(project: Project, path: Path) -> str:
    """Relative if the path lies in the project, so that both can move together."""
    return path.relative_to(project.folder).as_posix() if path.is_relative_to(project.folder) else os.fspath(path)


def _elsewhere(project: Project) -> list[str]:
    path = project.folder / _FILE
    if not path.is_file():
        return []
    try:
        stored = json.loads(path.read_bytes())
        storage.check_version(stored.get("format_version"), FORMAT_VERSION, path)
        return list(map(os.fspath, stored["folders"]))
    except (ValueError, AttributeError, KeyError, TypeError) as error:
        raise LenscastError(f"{path} is damaged. Delete it; runs outside {path.parent} are then not listed.") from error
