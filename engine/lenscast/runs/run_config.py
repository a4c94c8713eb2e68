"""Resolves a run's config, including its Python files. Only processes that may load torch call this."""

from pathlib import Path
from typing import Any

from lenscast.config import Config, merge, resolve
from lenscast.config.layers import layer_of, split_live
from lenscast.config.script import read_script
from lenscast.core.errors import LenscastError
from lenscast.project import Project
from lenscast.project.trust import is_trusted, require_script_trust
from lenscast.runs.lifecycle import NAMED_SCRIPT, SCRIPT
from lenscast.runs.run import Run


def full_config(run: Run, needs: tuple[str, ...] | None = None) -> Config:
    """Once a run has started its stored values hold, and its Python files only give the objects that cannot be stored.

    With `needs`, those files are run only if the run used one of these objects.
    """
    record = run.record
    wanted = [key for key in record.live_keys if needs is None or key in needs]
    if record.config and not wanted:
        return resolve(record.config)
    scripts, run.scripts = run.scripts, None  # their objects serve once, since hooks keep state
    if scripts is None:
        origins = {SCRIPT: run.project_folder / SCRIPT, NAMED_SCRIPT: Path(record.script or run.folder / NAMED_SCRIPT)}
        seed = resolve(record.settings, record.overrides).core.seed
        copies = {name: run.folder / name for name in origins if (run.folder / name).is_file()}
        scripts = [run_script(run.project, copy, origins[name], seed) for name, copy in copies.items()]
    if not record.config:
        return resolve(record.settings, *scripts, record.overrides, run.live)
    live = merge(*(split_live(merge(script))[1] for script in scripts), run.live)
    if missing := [key for key in wanted if key not in _dotted_keys(live)]:
        raise LenscastError(
            f"{run.name} was trained with a Python object for {missing[0]}, which only the program that started it "
            "had. Give such objects in the project's config.py, and any process can load the run."
        )
    return resolve(record.config, live)


def run_script(project: Project, path: Path, origin: Path, seed: int) -> dict[str, Any]:
    """Runs a config script and returns its settings. `path` may be a run's copy of the file at `origin`."""
    import torch

    require_script_trust(project, path, origin)
    torch.manual_seed(seed)  # for the network that it may build
    return read_script(path, project.folder if is_trusted(project) else origin.parent, origin)


def stored_form(config: Config) -> dict[str, Any]:
    """Returns the entries of `run.json` that store a config."""
    given, live = split_live(merge(layer_of(config)))
    dumped = config.model_dump(exclude={"feature"})
    return {
        "config": split_live(merge(dumped, given))[0],
        "given_keys": _dotted_keys(given),
        "live_keys": _dotted_keys(live),
    }


def _dotted_keys(layer: dict[str, Any]) -> list[str]:
    return [f"{section}.{key}" for section, values in layer.items() for key in values]
