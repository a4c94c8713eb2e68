"""A new run that is made like an earlier one."""

from pathlib import Path

from lenscast.config import Settings
from lenscast.config.layers import stack
from lenscast.errors import LenscastError
from lenscast.runs.places import add_place, from_project
from lenscast.runs.run import Run
from lenscast.runs.start import NAMED_SCRIPT, SCRIPT, create_run


def create_run_like(run: Run, changes: Settings | None = None, keep_weights: bool = False) -> Run:
    """A run on the project's data of today, with the settings that `run` had and then `changes`.

    With `keep_weights` it starts from that run's best model.
    """
    record, project, script = run.record, run.project, run.folder / NAMED_SCRIPT
    if record.live_keys and not (script.is_file() or (project.folder / SCRIPT).is_file()):
        raise LenscastError(
            f"{run.name} was given Python objects ({', '.join(record.live_keys)}) that were not saved with it. "
            "Train again from the program that gave them."
        )
    if keep_weights and not run.has_model:
        raise LenscastError(f"{run.name} has no model to start from.")
    start = {"core.model_path": from_project(project, run.folder)} if keep_weights else {}
    settings = stack(record.overrides, start, changes or {})
    parent = (
        None if "output_dir" in stack(changes or {}).get("core", {}) else add_place(project, run.config.core.output_dir)
    )
    origin = Path(record.script) if record.script else None
    return create_run(project, settings, script if script.is_file() else None, record.settings, parent, origin)
