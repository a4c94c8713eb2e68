"""Exports a pipeline as one self-contained folder that can be moved to any machine."""

import shutil
from collections.abc import Callable
from os import PathLike
from pathlib import Path

from lenscast.core import storage
from lenscast.core.errors import LenscastError
from lenscast.core.filenames import user_path
from lenscast.serve.definition import FILE, Definition
from lenscast.serve.graph import validate


def export_pipeline(
    definition: Definition, folder: str | PathLike[str], fill: Callable[[Path], None] | None = None
) -> Path:
    """Write the folder atomically. `fill` may add more files to it before it appears."""
    validate(definition)
    target = user_path(folder)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise LenscastError(f"{target} is not empty. Choose a new folder for the pipeline.")
    sources = [(step, key, path) for step in definition.steps for key, path in step.files().items()]
    if any(target.is_relative_to(path) for _, _, path in sources):
        raise LenscastError(f"{target} lies inside one of the pipeline's bundles. Choose another folder.")
    with storage.atomic_folder(target) as draft:
        copies: dict[Path, Path] = {}  # what two ops share is copied once
        for step, key, path in sources:
            if path not in copies:
                copies[path] = _copied(path, draft / ("code" if key == "code" else "models") / step.name)
        steps = [
            step.with_files({key: copies[path] for key, path in step.files().items()}) for step in definition.steps
        ]
        Definition(name=definition.name, steps=steps).save(draft / FILE)
        if fill:
            fill(draft)
    return target


def _copied(source: Path, folder: Path) -> Path:
    if source.is_dir():  # copytree would hide the errno of a full disk in a list of strings
        for file in filter(Path.is_file, source.rglob("*")):
            (copy := folder / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        return folder
    for name in (source.name, *(_weight_files(source) if source.suffix.lower() == ".onnx" else ())):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source.parent / name, folder / name)
    return folder / source.name


def _weight_files(path: Path) -> set[str]:
    from lenscast.serve.external_onnx.network import read_graph

    tensors = read_graph(path).graph.initializer
    names = {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
    if any(Path(name).is_absolute() or ".." in Path(name).parts for name in names):
        raise LenscastError(f"{path} keeps weights outside its own folder.")
    return names
