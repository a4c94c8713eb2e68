"""A project's Python files run only once the user has trusted its folder.

The record is kept with the user's settings, so a project from somebody else cannot vouch for itself.
"""

import hashlib
import json
import os
from pathlib import Path

from lenscast.core import home, storage
from lenscast.core.errors import LenscastError
from lenscast.project import Project

FORMAT_VERSION = 1


class NotTrusted(LenscastError):
    """The work needs a project's own code, which the user has not allowed to run."""


def is_trusted(project: Project) -> bool:
    return _project_record(project).is_file()


def trust(project: Project) -> None:
    """Let the code in this folder run, now and after it is edited. A moved or copied project is asked about again."""
    _write(_project_record(project), project.folder)


def distrust(project: Project) -> None:
    _project_record(project).unlink(missing_ok=True)


def trust_script(path: Path) -> None:
    """Let a script that the user has named run, and any exact copy of it, such as the one that a run keeps."""
    _write(_script_record(path, path), path.resolve())


def distrust_script(path: Path) -> None:
    _script_record(path, path).unlink(missing_ok=True)


def is_script_trusted(path: Path, origin: Path | None = None) -> bool:
    """A copy counts only with its `origin`, since that is where its imports come from."""
    return _script_record(path, origin or path).is_file()


def require_script_trust(project: Project, script: Path, origin: Path | None = None) -> None:
    if not is_script_trusted(script, origin):
        require_trust(project)


def require_trust(project: Project) -> None:
    if not is_trusted(project):
        files = " and ".join(path.relative_to(project.folder).as_posix() for path in code_files(project))
        raise NotTrusted(
            f"The project's own Python code{f' ({files})' if files else ''} runs only once you trust the project. "
            f'Read the code, then run: lenscast trust "{project.folder}"'
        )


def code_files(project: Project) -> list[Path]:
    """The files that trusting the project lets Lenscast run."""
    return list(code_mtimes(project.folder))


def code_mtimes(folder: Path) -> dict[Path, int]:
    """Each of a project's code files, with the time of its last change."""
    paths = folder / "config.py", folder / "aug" / "aug.py"
    return {path: path.stat().st_mtime_ns for path in paths if path.is_file()}


def _write(record: Path, subject: Path) -> None:
    record.parent.mkdir(parents=True, exist_ok=True)
    storage.write_text(record, json.dumps({"format_version": FORMAT_VERSION, "path": str(subject)}))


def _project_record(project: Project) -> Path:
    name = hashlib.sha256(os.fsencode(os.path.normcase(project.folder))).hexdigest()
    return home.settings_folder() / "trusted" / f"{name}.json"


def _script_record(path: Path, origin: Path) -> Path:
    name = hashlib.sha256(os.fsencode(origin.resolve()) + b"\0" + path.read_bytes()).hexdigest()
    return home.settings_folder() / "trusted" / f"script-{name}.json"
