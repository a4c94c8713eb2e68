"""Which model is deployed. A project, or any folder on a device, records this with the models before it."""

from os import PathLike
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel

from lenscast.core import storage
from lenscast.core.errors import LenscastError, explain_io_errors
from lenscast.core.filenames import user_path
from lenscast.runtime.bundle import Bundle
from lenscast.serve.chain import chain
from lenscast.serve.definition import Definition
from lenscast.serve.pipeline import Pipeline

FORMAT_VERSION = 1
FILE = "deployed.json"


class _DeployedFile(BaseModel):
    format_version: int = FORMAT_VERSION
    models: list[str]  # the last is deployed; those inside the folder are relative to it


@explain_io_errors()
def deploy(model: str | PathLike[str], to: str | PathLike[str] | None = None) -> Path:
    """Mark a bundle or a pipeline as deployed in the folder `to`, by default its project, and return that folder.

    A `watch` or `serve` that was started on the folder changes to it.
    """
    path = user_path(model)
    folder = user_path(to) if to else _project_around(path)
    Pipeline(_definition_at(path))
    folder.mkdir(parents=True, exist_ok=True)
    with _lock(folder):
        if (models := deployed_models(folder))[-1:] != [path]:
            _write(folder, [*models, path])
    return folder


@explain_io_errors()
def roll_back(folder: str | PathLike[str]) -> Path:
    """Deploy the previous model again, and return its path."""
    folder = user_path(folder)
    if len(deployed_models(folder)) < 2:
        raise LenscastError(f"{folder} has no earlier model to go back to.")
    with _lock(folder):
        models = deployed_models(folder)[:-1]
        Pipeline(_definition_at(models[-1]))
        _write(folder, models)
    return models[-1]


def deployed_models(folder: Path) -> list[Path]:
    """The models that were deployed in a folder, oldest first. The last is the one in use."""
    if not (folder / FILE).is_file():
        return []
    stored = storage.read_json(
        folder / FILE, FORMAT_VERSION, _DeployedFile.model_validate, "Delete it, and deploy again."
    )
    return [folder / name for name in stored.models]


def model_path(source: str | PathLike[str]) -> Path:
    """Follow links, and a folder's deployed model."""
    path = user_path(source)
    return next(reversed(deployed_models(path)), path)


def definition_of(source: str | PathLike[str]) -> Definition:
    """The pipeline of a bundle, a TOML file, an exported pipeline, or a folder where one of those is deployed."""
    return _definition_at(model_path(source))


def _definition_at(path: Path) -> Definition:
    if Bundle.exists(path):
        return chain([path])
    if (path / "project.toml").is_file():
        raise LenscastError(f"Nothing is deployed in {path} yet. Run 'lenscast deploy' on one of its exports.")
    if (path / "run.json").is_file():
        raise LenscastError(f"{path} is a run. Export it with 'lenscast export', and name its bundle.")
    if not (Definition.exists(path) or path.is_file()):
        raise LenscastError(f"{path} is not a bundle, a pipeline, or a folder where one of those is deployed.")
    return Definition.load(path)


def _project_around(path: Path) -> Path:
    if project := next((folder for folder in path.parents if (folder / "project.toml").is_file()), None):
        return project
    raise LenscastError(f"{path} lies in no project. Name the folder to deploy it in with --to.")


def _lock(folder: Path) -> FileLock:
    return FileLock(folder / f".{FILE}.lock")


def _write(folder: Path, models: list[Path]) -> None:
    names = [path.relative_to(folder).as_posix() if path.is_relative_to(folder) else str(path) for path in models]
    storage.write_text(folder / FILE, _DeployedFile(models=names).model_dump_json(indent=2))
