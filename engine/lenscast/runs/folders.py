"""The folders and names of a project's runs and exports.

Runs are in `runs`, or in a folder that `core.output_dir` has named. A name is never used twice in a project,
because bundles and pipelines refer to it.
"""

import itertools
import os
import re
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from lenscast.config import Config
from lenscast.core import storage
from lenscast.project import Project

FORMAT_VERSION = 1
_OUTPUT_DIRS_FILE = "runs/elsewhere.json"
_REFERENCE = re.compile(r"""(?:runs|exports)[/\\]+([^/\\"'\n]+)""")


class _OutputDirsFile(BaseModel):
    format_version: int = FORMAT_VERSION
    folders: list[Annotated[str, Field(pattern=r"^[^\x00]+$")]]


def output_dirs(project: Project) -> set[Path]:
    return {(project.folder / name).resolve() for name in ("runs", *_extra_dirs(project))}


def add_output_dir(project: Project, output_dir: str) -> Path:
    directory = _resolve_output_dir(project, output_dir)
    directory.mkdir(parents=True, exist_ok=True)
    with project.transaction():
        if directory not in output_dirs(project):
            (project.folder / "runs").mkdir(exist_ok=True)
            stored = _OutputDirsFile(folders=[*_extra_dirs(project), from_project(project, directory)])
            storage.write_text(project.folder / _OUTPUT_DIRS_FILE, stored.model_dump_json())
    return directory


def output_dir_warnings(project: Project, folder: Path, config: Config) -> list[str]:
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


def relative_path(path: Path, start: Path) -> str:
    try:
        return Path(os.path.relpath(path, start)).as_posix()
    except ValueError:  # on another drive
        return str(path)


def claim_run(project: Project, parent: Path, kind: str) -> Path:
    """Create a run's folder, with a higher number than any earlier run's."""
    with ExitStack() as undo:
        with project.transaction():  # keeps other processes from taking the same number
            folder = _next_run_folder(project, parent, kind)
            undo.callback(folder.rmdir)  # on a full disk, the name cannot be recorded
            if parent in output_dirs(project):  # a baseline run for distillation is not listed, and takes no number
                project.index.facts.reserve_names([folder.name])
        undo.pop_all()
    return folder


def _next_run_folder(project: Project, parent: Path, kind: str) -> Path:
    numbers = (name.partition("-")[0] for name in {*record_names(project), *(p.name for p in parent.glob("*"))})
    number = 1 + max((int(text) for text in numbers if text.isdecimal()), default=0)
    while True:
        with suppress(FileExistsError):  # another project may keep its runs here too
            (folder := parent / f"{number:03}-{kind}").mkdir(parents=True)
            return folder
        number += 1


def claim_export(project: Project, folder: Path) -> Path:
    """Reserve the first of NAME, NAME-2, ... that no export has had. A folder outside `exports` is returned as is."""
    if folder.parent != (project.folder / "exports").resolve():
        return folder
    with project.transaction():
        taken = record_names(project)
        names = itertools.chain([folder.name], (f"{folder.name}-{number}" for number in itertools.count(2)))
        name = next(name for name in names if name not in taken)
        project.index.facts.reserve_names([name])
    return folder.with_name(name)


def record_names(project: Project) -> set[str]:
    """Return every name used so far. Release 0.1.0 recorded none, so folders and pipelines are scanned too."""
    places = project.folder / "exports", *output_dirs(project)
    found = {path.name for place in places for path in place.glob("[!.]*") if path.is_dir()}
    for pipeline in filter(Path.is_file, project.folder.glob("pipelines/*.toml")):
        found.update(_REFERENCE.findall(pipeline.read_text("utf-8", errors="replace")))
    with project.transaction():
        project.index.facts.reserve_names(name.encode(errors="replace").decode() for name in found)
        return project.index.facts.reserved_names()


def release_name(project: Project, name: str) -> None:
    """Free the name of a run that never started, and so cannot be referred to."""
    with project.transaction():
        project.index.facts.release_name(name)
